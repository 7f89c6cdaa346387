"""Backfitting, with a prior on the effects' variances that the features teach each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.features.encoding.recode import split_by_feature
from sepspline.kernels.backfit import Posterior, Sums, backfit_sweep
from sepspline.kernels.layout import Array, aligned_zeros
from sepspline.solvers.additive.design import Design, Kind
from sepspline.solvers.additive.pairs import find_pairs
from sepspline.solvers.constraints import Constraints, Support, project_onto_constraints
from sepspline.solvers.problem import LossSpec, ScaledModel
from sepspline.solvers.protocol import (
    DirectRun,
    FoldEnsemble,
    Incumbent,
    MainEffectStatistics,
    Run,
    SearchContext,
    SingleTask,
    Solution,
)

_CELL_WORK = 2.5  # of one cell and output in one sweep
_LEAST_ROWS = 2000
_GRID_SIZE, _MOST_VARIANCE = 14, 10.0
_PRIOR_GROUPS = 2.0  # the weight of the first guess at a kind's variances, in groups
_PRIOR_IDLE = 0.3  # the least share of that guess on a variance of 0
_SOFTMAX_STEP = 2 / 3  # classes move at once, and two that compete would overshoot
_HALVINGS, _SLACK = 8, 1.05
_FLATNESS = 1e-3
_MAX_UNIVARIATE_TERMS = 2000


@dataclass(frozen=True)
class AdditiveConfig:
    solver: str = "backfitting"
    work_fraction: float = 0.1
    n_sweeps: int = 8
    max_modes: int = 16  # the outputs share this many additive functions, of two terms each

    def get_unsupported_reason(self, context: SearchContext) -> str | None:
        problem = context.problem
        if context.constraints:
            is_small = len(problem.constant) * len(problem.bases) <= _MAX_UNIVARIATE_TERMS
            return None if is_small else "fewer features or outputs"
        n_terms = 2 * min(len(problem.constant), self.max_modes) + (not problem.fit_intercept)
        return None if n_terms <= context.budget.max_rank else f"a rank of at least {n_terms}"

    def start_runs(self, context: SearchContext, incumbent: Incumbent) -> Sequence[Run]:
        """The run measures the main effects even where the solver is unsupported."""
        problem = context.problem
        work = self.work_fraction * context.budget.work / len(context.training_sets)
        row_work = _CELL_WORK * self.n_sweeps * len(problem.bases) * len(problem.constant)
        spec = _FitSpec(
            config=self,
            designs=_build_designs(context),
            bases=problem.bases,
            masses=context.masses,
            constraints=context.constraints,
            loss_spec=problem.loss_spec,
            max_rows=max(int(work / row_work), _LEAST_ROWS),
            is_supported=self.get_unsupported_reason(context) is None,
        )
        tasks = [
            SingleTask(
                index % len(problem.shards), _fit_additive, spec, folds, problem.count(folds)
            )
            for index, folds in enumerate(context.training_sets)
        ]

        def combine_fits(*fits: tuple[Solution, MainEffectStatistics]) -> FoldEnsemble:
            solutions, main_effects = zip(*fits, strict=True)
            return replace(FoldEnsemble.from_bagging(context, solutions), main_effects=main_effects)

        return [DirectRun("additive", self.solver, tasks, combine_fits)]


@dataclass(frozen=True)
class _FitSpec:
    config: AdditiveConfig
    designs: Sequence[Design]  # tried in order
    bases: Sequence[Basis]
    masses: Sequence[Array]
    constraints: Constraints
    loss_spec: LossSpec
    max_rows: int
    is_supported: bool


def _build_designs(context: SearchContext) -> list[Design]:
    """Where interactions are limited, the main effects carry the fit and get more detail."""
    details = [False] if context.constraints.sets is None else [True, False]
    return [Design(context.features, detailed) for detailed in details]


class _Backfit:
    """The state of one fit."""

    def __init__(self, shard: Shard, design: Design, loss_spec: LossSpec) -> None:
        chosen, columns = shard.chosen(ALL_FOLDS), design.columns
        self._design, self._loss, self._targets = design, loss_spec.loss, shard.rows.targets
        self._codes, self._row_weights = design.codes(shard.rows, chosen), shard.weights(chosen)
        self._grid = np.r_[0, np.geomspace(0.1 / len(chosen), _MOST_VARIANCE, _GRID_SIZE)]
        n_outputs, n_columns = len(loss_spec.constant), len(design.indicated)
        self.weights, self.credibility = np.zeros((2, n_outputs, n_columns))
        self.intercepts, self.information = loss_spec.constant.copy(), np.zeros(n_outputs)
        # Among many features, few can have a large effect.
        active = (1 - _PRIOR_IDLE) / _GRID_SIZE / (1 + shard.n_features * self._grid[1:])
        self._guess = np.r_[1 - active.sum(), active]
        self._priors = np.tile(self._guess, (len(Kind), 1))
        most_bins = columns.n_bins.max()
        shapes = (most_bins, 2), (2, most_bins), (n_columns, 4), (len(self._grid), 2)
        self._sums = Sums(*(aligned_zeros(shape, float) for shape in shapes))
        self._raw = loss_spec.constant + shard.offsets(chosen)
        self.value, self._slopes, self._curvatures = self._quadratic(self._raw)

    def _quadratic(self, raw: Array) -> tuple[float, Array, Array]:
        values, slopes, curvatures = self._loss.quadratic(self._targets, raw)
        weights = self._row_weights[:, None]
        with np.errstate(over="ignore"):  # a step that long is refused
            value = float(np.average(values, weights=self._row_weights))
        return value, slopes * weights, curvatures * weights

    def _noise(self) -> Array:
        noise, n_rows = self._loss.dispersion(self._slopes, self._curvatures), len(self._raw)
        if self._loss.classifies:
            return noise
        return noise * n_rows / np.maximum(n_rows - self.credibility.sum(axis=1) - 1, 1)

    def sweep(self) -> None:
        design, noise, weights = self._design, self._noise(), self.weights.copy()
        moves, shifts = np.zeros(self._raw.shape[::-1]), np.zeros(len(noise))
        tallies = np.zeros((len(design.kinds), len(self._grid)))
        for k, own in enumerate(noise):
            posterior = Posterior(weights[k], self.credibility[k], self._priors[design.kinds])
            rows = self._slopes[:, k].copy(), self._curvatures[:, k].copy(), moves[k]
            shifts[k] = backfit_sweep(
                self._codes, design.columns, self._grid, own, *rows, posterior, self._sums
            )
            tallies += posterior.chances
        self._priors = np.eye(len(Kind))[design.kinds].T @ tallies + _PRIOR_GROUPS * self._guess
        self._priors /= self._priors.sum(axis=1, keepdims=True)
        self.information = self._curvatures.sum(axis=0) / noise
        length = _SOFTMAX_STEP if self._loss.link == "softmax" else 1.0
        for _ in range(_HALVINGS):
            raw = self._raw + length * moves.T
            if (found := self._quadratic(raw))[0] <= _SLACK * self.value:
                self._raw, (self.value, self._slopes, self._curvatures) = raw, found
                self.weights += length * (weights - self.weights)
                self.intercepts += length * shifts
                return
            length /= 2

    def pairs(
        self, rows: Shard, bases: Sequence[Basis], effects: Sequence[Array], strengths: Array
    ) -> dict[Support, float]:
        """Levels have no order of their own, so they take that of their effects."""
        keys = [
            np.append(effect[:, 0], 0.0)[basis.pieces.columns[pieces, 0]]
            if basis.pieces.columns.shape[1] == 1
            else codes
            for basis, effect, pieces, codes in zip(
                bases, effects, rows.rows.pieces.T, self._codes, strict=True
            )
        ]
        noise = self._noise()
        return find_pairs(keys, strengths, self._slopes / noise, self._curvatures / noise)


def _as_lone_terms(
    effects: Sequence[Array],
    intercepts: Array,
    bases: Sequence[Basis],
    masses: Sequence[Array],
    constraints: Constraints,
) -> ScaledModel:
    """A term for each feature and output, which is exactly additive and can take a shape."""
    count = len(intercepts)
    used = np.repeat(np.eye(len(effects), dtype=bool), count, axis=1)
    factors = 1 + linalg.block_diag(*effects)
    model = ScaledModel(factors, np.tile(np.eye(count), len(effects)), intercepts - len(effects))
    signs = np.repeat(constraints.shaped * 1, count)
    return project_onto_constraints(model, bases, constraints.shapes(signs, used, bases, masses))


def _as_products(effects: Array, intercepts: Array, most_modes: int) -> ScaledModel:
    """A sum of effects g is (prod(1 + e g) - prod(1 - e g)) / 2e, but for a part in 1 / e^2."""
    shapes, sizes, outputs = np.linalg.svd(effects, full_matrices=False)
    shapes, sizes, outputs = shapes[:, :most_modes], sizes[:most_modes], outputs[:most_modes]
    steps = _FLATNESS / np.abs(shapes).max(axis=0)
    weights = outputs.T * sizes / (2 * steps)
    factors = 1 + np.hstack([steps * shapes, -steps * shapes])
    return ScaledModel(factors, np.hstack([weights, -weights]), intercepts)


def _fit_additive(
    shard: Shard, spec: _FitSpec, folds: Folds, n_rows: int
) -> tuple[Solution, MainEffectStatistics]:
    """Fit a sample of this shard. `n_rows` counts the rows of `folds` on all shards."""
    masses = spec.masses
    constraints = spec.constraints
    rows = shard.hand(folds, 0, max(-(-len(shard.chosen(folds)) // spec.max_rows), 1))
    if not len(rows.folds):
        constant = ScaledModel.from_constant(spec.bases, spec.loss_spec.constant, True)
        zeros = np.zeros(len(masses))
        return Solution(constant, (), 0), MainEffectStatistics(zeros, zeros, zeros, {})
    # High frequencies can overlap on few distinct values, so that no step lowers the loss.
    for design in spec.designs:
        fit = _Backfit(rows, design, spec.loss_spec)
        history = []
        for _ in range(spec.config.n_sweeps):
            fit.sweep()
            history.append(fit.value)
        if fit.weights.any():
            break
    tables = design.tables(fit.weights.T)
    means = [mass @ table for mass, table in zip(masses, tables, strict=True)]
    effects = [table - mean for table, mean in zip(tables, means, strict=True)]
    variances = [mass @ np.square(effect) for mass, effect in zip(masses, effects, strict=True)]
    chi_square = variances @ fit.information / len(fit.information)
    credibility = np.zeros(sum(map(len, masses)))
    is_indicator = design.indicated >= 0
    credibility[design.indicated[is_indicator]] = fit.credibility.mean(axis=0)[is_indicator]
    ratios = split_by_feature(credibility / np.maximum(1 - credibility, 1e-9), spec.bases)
    missing_ratios = np.array([ratio[-1] for ratio in ratios]) * n_rows / len(rows.folds)
    level_ratios = np.array([ratio.sum() for ratio in ratios]) / len(rows.folds)
    pair_scores = fit.pairs(rows, spec.bases, effects, chi_square) if constraints.pairwise else {}
    intercepts = fit.intercepts + np.sum(means, axis=0)
    if constraints and spec.is_supported:
        model = _as_lone_terms(effects, intercepts, spec.bases, masses, constraints)
    else:
        model = _as_products(np.vstack(effects), intercepts, spec.config.max_modes)
    solution = Solution(model, tuple(history), spec.config.n_sweeps)
    return solution, MainEffectStatistics(chi_square, missing_ratios, level_ratios, pair_scores)
