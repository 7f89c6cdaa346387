"""Thresholds at which the target jumps get knots of their own, close enough together for a step.

A small tree proposes thresholds. Each is placed and tested on the rows that meet the other
conditions of its branch, and kept only if a step fits there better than any smooth curve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sepspline.basis import Basis, BSplineBasis
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features import Feature
from sepspline.features.encoding.recode import cell_values
from sepspline.features.planning.plan import FeatureOptions
from sepspline.kernels.layout import Array
from sepspline.search.budget import Budget
from sepspline.solvers.problem import LossSpec, Problem

_CELL_WORK, _MIN_SAMPLE_SIZE = 3333.0, 3000
_MIN_SIDE_ROWS = 6  # rows
_SMOOTH_DEGREE = 5
_MIN_STEP_GAIN = 12.0  # of the step over the smooth curve, in variances of the noise
_MIN_STEP_HEIGHT = 0.5  # in deviations of the noise
_MARGIN = 0.1  # of the gap between two values, at each end of the step


@dataclass(frozen=True)
class _Condition:
    column: int
    threshold: float
    above: bool

    def is_satisfied(self, values: Array) -> Array:
        return (values[self.column] > self.threshold) == self.above


@dataclass(frozen=True)
class _Jump:
    column: int
    low: float  # the values on either side
    high: float
    neighborhood: tuple[float, float]  # the values a few rows further out
    gain: float


Branch = tuple[_Condition, ...]


def _select_max_variance_output(gradients: Array) -> Array:
    column = gradients[:, gradients.var(axis=0).argmax()]
    return column - column.mean()


def _find_best_cut(ordered: Array, gradients: Array) -> tuple[int, int, float]:
    """From sorted values and their centred gradients (columns, rows): column, rows below, gain."""
    count = ordered.shape[1]
    below = np.arange(1, count)
    gains = np.cumsum(gradients[:, :-1], axis=1) ** 2 * (count / below / (count - below))
    gains *= ordered[:, 1:] > ordered[:, :-1]  # never at NaN, which sorts last
    gains[:, : _MIN_SIDE_ROWS - 1] = gains[:, count - _MIN_SIDE_ROWS :] = 0.0
    column, index = np.unravel_index(gains.argmax(), gains.shape)
    return int(column), int(index) + 1, float(gains[column, index])


def _select_rows(branch: Branch, values: Array) -> Array:
    return np.flatnonzero(
        np.all([np.ones(values.shape[1], bool), *(c.is_satisfied(values) for c in branch)], 0)
    )


def _fit_tree(values: Array, gradients: Array, n_splits: int) -> list[Branch]:
    """The leaves of a tree that is grown best first."""

    def propose_split(branch: Branch) -> tuple[float, _Condition | None]:
        rows = _select_rows(branch, values)
        if len(rows) < 2 * _MIN_SIDE_ROWS:
            return 0.0, None
        subset = values[:, rows]
        order = np.argsort(subset, axis=1)
        ordered = np.take_along_axis(subset, order, axis=1)
        column, below, gain = _find_best_cut(
            ordered, _select_max_variance_output(gradients[rows])[order]
        )
        return gain, _Condition(column, ordered[column, below - 1], True) if gain > 1e-12 else None

    leaves: dict[Branch, tuple[float, _Condition | None]] = {(): propose_split(())}
    for left in reversed(range(n_splits)):
        branch = max(leaves, key=lambda leaf: leaves[leaf][0])
        if (condition := leaves[branch][1]) is None:
            break
        del leaves[branch]
        for side in (*branch, condition), (*branch, replace(condition, above=False)):
            leaves[side] = propose_split(side) if left else (0.0, None)
    return list(leaves)


def _fit_step(
    ranks: Array, gradients: Array, cut: int, half_width: int
) -> tuple[float, float, float]:
    """Within `half_width` rows of the cut: the height, noise and gain of a step over a curve."""
    window = slice(max(cut - half_width, 0), cut + half_width)
    positions, values = ranks[window] - (ranks[cut - 1] + ranks[cut]) / 2, gradients[window]
    columns = np.vander(positions / np.abs(positions).max(), _SMOOTH_DEGREE + 1, increasing=True)
    columns = np.column_stack([positions > 0, columns])
    gramian, rhs = columns.T @ columns + 1e-9 * np.eye(columns.shape[1]), values @ columns
    stepped = np.linalg.solve(gramian[:4, :4], rhs[:4])  # a step and a parabola
    explained, smooth = stepped @ rhs[:4], np.linalg.solve(gramian[1:, 1:], rhs[1:]) @ rhs[1:]
    noise = max(values @ values - explained, 1e-6 * (values @ values)) / (len(values) - 4)
    return float(stepped[0]), float(noise), float((explained - smooth) / (noise + 1e-300))


def _test_jump(column: int, values: Array, gradients: Array) -> _Jump | None:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if len(order) < 4 * _MIN_SIDE_ROWS:
        return None
    ordered, gradients = values[order], _select_max_variance_output(gradients[order])
    _, cut, gain = _find_best_cut(ordered[None], gradients[None])
    if not gain:
        return None
    ranks = np.searchsorted(ordered, ordered) + np.searchsorted(ordered, ordered, "right")
    half_width = max(len(order) // 3, 2 * _MIN_SIDE_ROWS)
    height, noise, gain = _fit_step(ranks, gradients, cut, half_width)
    if gain < _MIN_STEP_GAIN or height**2 < _MIN_STEP_HEIGHT**2 * noise:
        return None
    # A steep slope flattens out on a closer look.
    while (half_width := half_width // 4) >= _MIN_SIDE_ROWS:
        near, near_noise, _ = _fit_step(ranks, gradients, cut, half_width)
        if near * np.sign(height) + 2 * np.sqrt(8 * near_noise / half_width) < abs(height) / 2:
            return None
    spread = max(_MIN_SIDE_ROWS, len(order) // 100)
    neighborhood = ordered[max(cut - spread, 0)], ordered[min(cut + spread, len(order) - 1)]
    return _Jump(column, ordered[cut - 1], ordered[cut], neighborhood, gain)


def _propose_jumps(values: Array, gradients: Array, n_splits: int) -> Iterator[_Jump | None]:
    tests = {
        (branch[:index] + branch[index + 1 :], condition.column): None
        for branch in _fit_tree(values, gradients, n_splits)
        for index, condition in enumerate(branch)
    }
    for others, column in tests:
        rows = _select_rows(others, values)
        yield _test_jump(column, values[column, rows], gradients[rows])


def _find_jumps(
    shard: Shard,
    bases: Sequence[Basis],
    columns: Sequence[int],
    loss_spec: LossSpec,
    n_rows: int,
    n_splits: int,
) -> dict[int, list[tuple[float, float]]]:
    sample = shard.hand(ALL_FOLDS, 0, max(len(shard.folds) // n_rows, 1))
    rows, base = sample.rows, loss_spec.constant + sample.offsets(sample.chosen(ALL_FOLDS))
    values = np.array(
        [cell_values(bases[d], rows.pieces[:, d], rows.positions[:, d]) for d in columns]
    )
    gradients = loss_spec.loss.evaluate(rows.targets, base)[1]
    kept: list[_Jump] = []
    for jump in sorted(
        filter(None, _propose_jumps(values, gradients, n_splits)), key=lambda j: -j.gain
    ):
        neighbors = [other for other in kept if other.column == jump.column]
        if all(
            jump.neighborhood[1] < other.low or other.high < jump.neighborhood[0]
            for other in neighbors
        ):
            kept.append(jump)
    return {
        columns[index]: sorted((jump.low, jump.high) for jump in kept if jump.column == index)
        for index in sorted({jump.column for jump in kept})
    }


def _add_step_knots(basis: BSplineBasis, gaps: Sequence[tuple[float, float]]) -> BSplineBasis:
    knots = basis.knots
    ends: list[float] = []
    for low, high in gaps:
        step = low + (high - low) * np.linspace(_MARGIN, 1 - _MARGIN, basis.degree + 1)
        outside = (knots <= low) | (knots >= high)
        inside = knots[0] < step[0] and step[-1] < knots[-1]
        if inside and (np.diff(step) > 1e-290).all():
            knots, ends = np.unique(np.r_[knots[outside], step]), [*ends, step[-1]]
    return replace(basis, knots=knots, jumps=tuple(np.searchsorted(knots, ends).tolist()))


def add_jump_knots(
    features: Sequence[Feature],
    options: Sequence[FeatureOptions],
    problem: Problem,
    budget: Budget,
) -> list[Feature] | None:
    """The features with knots at the jumps, or None if there are none. Given bases are obeyed."""
    free = {
        d: feature.basis
        for d, (feature, feature_options) in enumerate(zip(features, options, strict=True))
        if isinstance(feature.basis, BSplineBasis)
        and feature_options.knots is None
        and not feature_options.n_basis
    }
    if not free:
        return None
    n_rows = max(int(budget.work / _CELL_WORK / len(free)), _MIN_SAMPLE_SIZE)
    arguments = list(free), problem.loss_spec, n_rows, budget.effort.n_tree_splits
    if not (gaps := problem.shards.call(_find_jumps, problem.bases, *arguments)):
        return None
    return [
        replace(feature, basis=_add_step_knots(free[d], gaps[d])) if d in gaps else feature
        for d, feature in enumerate(features)
    ]
