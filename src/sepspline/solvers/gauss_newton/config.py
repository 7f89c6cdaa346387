"""Gauss-Newton as a solver of the search: the model sizes that its budget allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.execution.shard import ALL_FOLDS
from sepspline.features.planning.plan import BasisRule
from sepspline.solvers.gauss_newton.path import Path, follow_path
from sepspline.solvers.protocol import DirectRun, Incumbent, Run, SearchContext, SingleTask

_UNKNOWNS_RANGE = (250, 1000)  # the direct solve limits the maximum
_UNKNOWNS_PER_ROW = 0.6
_MIN_SAMPLE_SIZE = 1200
_MIN_VALIDATION_ROWS = 12  # on fewer, no gain could exceed the selection bias
_SELECTION_BIAS = 5.0  # log likelihood, from choosing the smoothing on the held-out rows
_ITERATION_RANGE = (6, 36)
_TYPICAL_PATH_LENGTH = 5  # in multiples of the iterations at one smoothing
# The name, the maximum rank, and the minimum and maximum number of basis functions.
_MODEL_SIZES = (("Gauss-Newton, high rank", 8, 6, 8), ("Gauss-Newton, fine bases", 4, 24, 48))


@dataclass(frozen=True)
class _ModelSize:
    name: str
    rule: BasisRule
    rank: int

    @classmethod
    def from_limits(
        cls, context: SearchContext, name: str, max_rank: int, min_basis: int, max_basis: int
    ) -> _ModelSize:
        n_unknowns = np.clip(_UNKNOWNS_PER_ROW * context.problem.n_rows, *_UNKNOWNS_RANGE)
        per_feature = n_unknowns / len(context.features)
        rank = min(int(np.clip(per_feature / min_basis, 1, max_rank)), context.budget.max_rank)
        return cls(name, BasisRule(int(np.clip(per_feature / rank, 6, max_basis)), 5), rank)

    def count_unknowns(self, context: SearchContext) -> int:
        return self.rank * sum(
            self.rule.n_basis if feature.levels is None else feature.basis.size
            for feature in context.features
        )

    def estimate_path_work(self, context: SearchContext, n_rows: int) -> float:
        """Of a path with one iteration at each smoothing."""
        n_features = len(context.features)
        gramian_work = n_rows * (n_features * (self.rule.degree + 1)) ** 2 * (1 + self.rank) / 4
        solve_work = (self.rank * self.rule.n_basis * n_features) ** 3 / 100
        return _TYPICAL_PATH_LENGTH * (gramian_work + solve_work)


@dataclass(frozen=True)
class GaussNewtonConfig:
    solver: str = "gauss_newton"
    work_fraction: float = 1.5

    def get_unsupported_reason(self, context: SearchContext) -> str | None:
        if context.problem.loss.classifies or context.constraints:
            return "a regression without constraints"  # labels carry noise that precision leaves
        if not context.splits or context.problem.count(context.splits[0]) < _MIN_VALIDATION_ROWS:
            return f"at least {_MIN_VALIDATION_ROWS} held-out rows"
        return None

    def start_runs(self, context: SearchContext, incumbent: Incumbent) -> Sequence[Run]:
        problem = context.problem
        sizes = [_ModelSize.from_limits(context, *limits) for limits in _MODEL_SIZES]
        sizes = [size for size in sizes if size.count_unknowns(context) <= 1.2 * _UNKNOWNS_RANGE[1]]
        work = self.work_fraction * context.budget.work * incumbent.precision_factor
        min_rows = min(problem.n_rows, _MIN_SAMPLE_SIZE)
        min_works = [_ITERATION_RANGE[0] * s.estimate_path_work(context, min_rows) for s in sizes]
        affordable = [
            (size, min_work)
            for size, min_work in zip(sizes, min_works, strict=True)
            if min_work <= work / len(sizes)
        ]
        # Rows within a group may be copies, which inflate any gain. This much halves the loss.
        selection_bias = max(
            _SELECTION_BIAS, context.is_grouped * problem.count(context.splits[0]) / 4
        )
        runs = []
        for index, (size, min_work) in enumerate(affordable):
            run_work = work / len(affordable)
            n_rows = min(int(_MIN_SAMPLE_SIZE * (run_work / min_work) ** 0.5), problem.n_rows)
            # With few rows, more iterations cost time and gain no accuracy.
            n_iter = min(run_work / size.estimate_path_work(context, n_rows), max(n_rows / 25, 12))
            path = Path(
                context.plan_features(size.rule),
                size.rank,
                n_rows,
                context.budget.max_iter or int(np.clip(n_iter, *_ITERATION_RANGE)),
                incumbent.loss,
                context.seed + index,
                selection_bias,
            )
            max_outputs = min(int(2 * run_work / min_work), context.budget.max_rank // size.rank)
            task = SingleTask(
                index % len(problem.shards),
                follow_path,
                problem.bases,
                problem.loss_spec,
                ALL_FOLDS - context.splits[0],
                path,
                max_outputs,
            )
            runs.append(DirectRun(size.name, self.solver, [task]))
        return runs
