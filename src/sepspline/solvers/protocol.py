"""The interface between the search and every solver.

A `SolverConfig` starts `Run`s. The search advances each run from checkpoint to checkpoint, and
validates the `FoldEnsemble` that it holds there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from sepspline.execution.shard import Chain, Folds, Shard, Task
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of, projected
from sepspline.features.planning.plan import BasisRule
from sepspline.kernels.layout import Array
from sepspline.solvers.constraints import Constraints, Support
from sepspline.solvers.problem import Problem, ScaledModel


class StopReason(Enum):
    """Why a solver stopped, and what to try if that is not what you wanted."""

    CONVERGED = "the objective fell by less than tol; lower tol for more precision"
    STALLED = "no step lowers the objective any further"
    MAX_ITER = "max_iter was reached; raise it, or raise smoothing"
    SCHEDULE_DONE = "validation or the budget ended the run; raise effort or max_iter for more"


@dataclass(frozen=True)
class Solution:
    """One fitted model, and how its optimizer progressed."""

    model: ScaledModel
    history: tuple[float, ...]  # the objective or training loss
    n_iter: int
    stop_reason: StopReason = StopReason.SCHEDULE_DONE
    smoothing: float | None = None


@dataclass(frozen=True)
class MainEffectStatistics:
    """What an additive fit measured of each feature."""

    chi_square: Array  # (D,) each main effect's sum of squares over the noise variance
    missing_precision_ratio: Array  # (D,) data precision / prior precision of a missing value
    level_precision_ratio: Array  # (D,) the same for a single row of any level
    pair_scores: Mapping[Support, float]  # z-scores of interactions, under a pairwise constraint


@dataclass(frozen=True, eq=False)
class FoldEnsemble:
    """The models of one cross-validated run."""

    features: Sequence[Feature]
    fold_models: Sequence[ScaledModel]  # model i never saw split i; later splits may have none
    members: Sequence[ScaledModel]  # their sum predicts new rows
    solution: Solution  # of one member, for the report
    noise_variance: float | None = None  # where the solver can tell it from its own error
    selection_bias: float = 0.0  # log likelihood gained by tuning on the held-out rows
    main_effects: Sequence[MainEffectStatistics] = ()  # for each of the training sets

    @classmethod
    def from_bagging(cls, context: SearchContext, solutions: Sequence[Solution]) -> FoldEnsemble:
        """Average one solution for each of `context.training_sets`."""
        models = [solution.model for solution in solutions]
        members = [model.scale_by(1 / len(models)) for model in models]
        return cls(context.features, models[: len(context.splits)], members, solutions[0])

    def map_coefficients(self, function: Callable[[Array], Array]) -> FoldEnsemble:
        """Apply a function that treats each term alike to the coefficients of every model."""
        models = [*self.fold_models, *self.members]
        tables = {id(model.coefficients): model.coefficients for model in models}  # some are shared
        ends = np.cumsum([table.shape[1] for table in tables.values()])
        mapped = np.hsplit(function(np.hstack([*tables.values()])), ends[:-1])
        by_id = dict(zip(tables, mapped, strict=True))
        models = [replace(model, coefficients=by_id[id(model.coefficients)]) for model in models]
        n_folds = len(self.fold_models)
        return replace(self, fold_models=models[:n_folds], members=models[n_folds:])

    def project_onto(self, features: Sequence[Feature]) -> FoldEnsemble:
        """The closest models on the bases of `features`."""
        if features is self.features:
            return self
        bases = bases_of(self.features)
        result = self.map_coefficients(lambda table: projected(table, bases, features))
        return replace(result, features=features)


@dataclass(frozen=True)
class SolverBudget:
    """Work is counted in approximate nanoseconds and never timed, so that fits are reproducible."""

    work: float  # the unit in which the direct solvers' shares are given
    step_factor: float  # multiplies Adam's default number of steps
    max_rank: int
    max_process_rank: int  # of Gaussian processes, whose terms cancel and so cannot be pruned
    max_iter: int | None = None


@dataclass(frozen=True, eq=False)
class SearchContext:
    """What all runs of one search share."""

    problem: Problem
    features: Sequence[Feature]
    plan_features: Callable[[BasisRule], list[Feature]]  # the same features on other bases
    splits: Sequence[Folds]  # disjoint sets of held-out folds; empty if no rows can be spared
    training_sets: Sequence[Folds]  # of the bagged fits: set i leaves out split i, if any
    budget: SolverBudget
    constraints: Constraints
    seed: int
    is_grouped: bool = False  # then the rows of a group may be nearly copies of each other
    _cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def masses(self) -> list[Array]:
        """For each feature, the fraction of the rows under each basis function."""
        return [feature.training_average for feature in self.features]

    def get_cached[T](self, build: Callable[..., T], *arguments: Any) -> T:
        """`build(self, *arguments)`, computed once for all runs."""
        if (key := (build, *arguments)) not in self._cache:
            self._cache[key] = build(self, *arguments)
        result: T = self._cache[key]
        return result


@dataclass(frozen=True)
class Incumbent:
    """What earlier runs tell the next ones."""

    main_effects: Sequence[MainEffectStatistics] = ()  # for each of the training sets
    loss: float = np.inf  # the validation loss to beat
    precision_factor: float = 1.0  # falls to 0 as the remaining error looks like noise


class Run(Protocol):
    """One configuration's fits to all training sets."""

    name: str
    solver: str

    @property
    def is_finished(self) -> bool:
        """Whether the last checkpoint within its budget has been planned."""

    @property
    def can_stop_early(self) -> bool:
        """Whether it has trained long enough for a lack of progress to be meaningful."""

    def plan_chains(self) -> Sequence[Chain]:
        """The independent work that leads to the next checkpoint."""

    def get_ensemble(self) -> FoldEnsemble | None:
        """The models at the current checkpoint, or None if the run has failed."""

    def report_validation(self, relative_losses: Array) -> None:
        """Receive each output's validation loss at the checkpoint, over that of the constant."""

    def extend_budget(self, factor: float) -> bool:
        """Multiply the budget by `factor`. Return whether the run can be resumed."""


class SolverConfig(Protocol):
    @property
    def solver(self) -> str:
        """The value of the estimators' `solver` parameter that selects it."""

    def get_unsupported_reason(self, context: SearchContext) -> str | None:
        """What the solver needs and the problem lacks, if anything."""

    def start_runs(self, context: SearchContext, incumbent: Incumbent) -> Sequence[Run]:
        """The runs that the budget allows, which may be none."""


def _solve_once(shard: Shard, result: Any, solve: Callable[..., Any], *arguments: Any) -> Any:
    return solve(shard, *arguments) if result is None else result


class SingleTask:
    """A chain of one task, for solvers that need few rows. Any shard is a fair sample."""

    n_replicas = 1

    def __init__(self, shard_index: int, solve: Callable[..., Any], *arguments: Any) -> None:
        self._task: Task = shard_index, _solve_once, (None, solve, *arguments)
        self.done = False
        self.result: Any = None

    def tasks(self) -> list[Task]:
        return [self._task]

    def take(self, results: list[Any]) -> None:
        (self.result,) = results
        self.done = True


@dataclass
class DirectRun:
    """A run with a single checkpoint. `combine` turns its tasks' results into the ensemble."""

    name: str
    solver: str
    chains: Sequence[SingleTask]
    combine: Callable[..., FoldEnsemble | None] = lambda ensemble: ensemble
    is_finished: bool = False
    can_stop_early: bool = False

    def plan_chains(self) -> Sequence[Chain]:
        self.is_finished = True
        return self.chains

    def get_ensemble(self) -> FoldEnsemble | None:
        return self.combine(*(chain.result for chain in self.chains))

    def report_validation(self, relative_losses: Array) -> None:
        pass

    def extend_budget(self, factor: float) -> bool:
        return False
