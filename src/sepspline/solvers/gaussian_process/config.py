"""Gaussian processes as a solver of the search: which ones run, and their budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sepspline.execution.shard import ALL_FOLDS
from sepspline.features import Feature
from sepspline.features.planning.plan import BasisRule
from sepspline.solvers.gaussian_process.fit import ProcessSpec
from sepspline.solvers.gaussian_process.nested_validation import cross_validate_process
from sepspline.solvers.protocol import (
    DirectRun,
    Incumbent,
    Run,
    SearchContext,
    SingleTask,
)

_MAX_NODES = 2000  # basis functions of one feature
_BASIS_RULE = BasisRule(32, 5, even=True)
_MAX_ITER = 60
_ENTRY_WORK = 900.0  # of one feature in one entry of the matrix, over all of the iterations
_MIN_TUNED = 120
_MIN_CHI_SQUARE = 3.0  # beyond what the strongest of many irrelevant features has by chance
_SOLVED_PER_ROOT_WORK = 1.8  # observations, for the cube root of the work
_PROCESS_NAMES = {"squared_exponential": "squared-exponential kernel", "matern": "Matern kernel"}


@dataclass(frozen=True)
class GaussianProcessConfig:
    solver: str = "kernel"
    work_fraction: float = 2.0
    rows_as_centres: bool = False
    is_only_solver: bool = False  # then it runs whatever it costs, on every row that it can use

    def get_unsupported_reason(self, context: SearchContext) -> str | None:
        if context.problem.loss.name != "squared_error":
            return "a regression with loss='squared_error'"
        if context.constraints:
            return "no constraints"
        for feature in context.features:
            if feature.basis.size > _MAX_NODES:
                limit = f"at most {_MAX_NODES:,} levels or basis functions"
                return f"{limit}, but {feature.name!r} has more"
        if context.budget.max_rank == 1 and not context.problem.fit_intercept:
            return "a rank above 1, or an intercept"
        return None

    def _select_processes(
        self, context: SearchContext, incumbent: Incumbent, work: float
    ) -> list[tuple[str, tuple[int, ...]]]:
        """The profile and the features of each process that `work` can pay for."""
        n_features = len(context.features)
        processes = [(profile, tuple(range(n_features))) for profile in _PROCESS_NAMES]
        if self.is_only_solver:
            return processes[: context.budget.max_process_rank]
        if incumbent.main_effects:
            threshold = 2 * np.log(n_features) + _MIN_CHI_SQUARE
            active = np.flatnonzero(incumbent.main_effects[0].chi_square > threshold).tolist()
            if 0 < 2 * len(active) < n_features:
                processes.append((processes[0][0], tuple(active)))
        feature_work = _ENTRY_WORK * min(context.problem.n_rows, _MIN_TUNED) ** 2
        processes = [pair for pair in processes if feature_work * len(pair[1]) <= 2 * work]
        return processes if len(processes) <= context.budget.max_process_rank else []

    def start_runs(self, context: SearchContext, incumbent: Incumbent) -> Sequence[Run]:
        budget = context.budget
        problem = context.problem
        work = self.work_fraction * budget.work * incumbent.precision_factor
        processes = self._select_processes(context, incumbent, work)
        rng = np.random.default_rng([context.seed, len(processes)])
        incumbent_loss = 0.0 if self.is_only_solver else incumbent.loss
        if context.training_sets[0] == ALL_FOLDS:  # the splits are not used for validation
            incumbent_loss = np.inf
        runs = []
        for index, (profile, active) in enumerate(processes):
            run_work = work / len(processes)
            n_tuned = max(int((run_work / _ENTRY_WORK / len(active)) ** 0.5), _MIN_TUNED)
            spec = ProcessSpec(
                profile=profile,
                active_features=active,
                features=context.get_cached(_plan_features, active),
                n_tuned=n_tuned,
                n_solved=max(int(_SOLVED_PER_ROOT_WORK * run_work ** (1 / 3)), n_tuned),
                max_rank=budget.max_process_rank // len(processes),
                max_iter=budget.max_iter or _MAX_ITER,
                rows_as_centres=self.rows_as_centres,
                is_only_solver=self.is_only_solver,
                seed=int(rng.integers(2**31)),
            )
            name = _PROCESS_NAMES[profile]
            if len(active) < len(context.features):
                name += f" on {len(active)} features"
            task = SingleTask(
                index % len(problem.shards),
                cross_validate_process,
                problem.bases,
                spec,
                problem.loss_spec,
                context.splits or [frozenset()],
                incumbent_loss,
                context.is_grouped,
            )
            # A worker returns a copy of the features, which runs must share by identity.
            runs.append(
                DirectRun(name, self.solver, [task], partial(replace, features=spec.features))
            )
        return runs


def _plan_features(context: SearchContext, active_features: tuple[int, ...]) -> list[Feature]:
    """Unused features, and those with knots for a jump, keep the bases that they have."""
    pairs = zip(context.plan_features(_BASIS_RULE), context.features, strict=True)
    return [
        uniform if d in active_features and not getattr(default.basis, "jumps", ()) else default
        for d, (uniform, default) in enumerate(pairs)
    ]
