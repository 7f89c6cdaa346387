"""One sweep of a Bayesian additive fit, on features that are cut into bins.

A feature's effect is a sum of *columns*, which come in *groups*. The weights of a group's columns
are normal with one variance, and that variance is averaged over a grid by its posterior.
"""

import math
from typing import NamedTuple

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.lanes import item, put
from sepspline.kernels.layout import Array


class Columns(NamedTuple):
    """Sparse columns over each feature's own bins. Those of one group are nearly orthogonal."""

    n_bins: Array  # (D,)
    first_group: Array  # (D + 1,)
    first_column: Array  # (groups + 1,)
    first_entry: Array  # (columns + 1,)
    bins: Array  # (entries,)
    values: Array
    lone_bins: Array  # (groups,) the bin of a group that must show its own noise, or -1
    is_dense: Array  # (groups,) whether its columns overlap, unlike the indicators of levels


class Posterior(NamedTuple):
    """Of one output."""

    weights: Array  # (columns,)
    credibility: Array  # (columns,) the share of a weight that comes from the rows
    chances: Array  # (groups, grid) the prior on the way in, and the posterior on the way out


class Sums(NamedTuple):
    """Scratch."""

    by_bin: Array  # (bins, 2) slope and curvature
    changes: Array  # (2, bins) by the feature, and by the group
    by_column: Array  # (columns, 4) pull, curvature, overlap with the constant, step
    by_variance: Array  # (grid, 2) log evidence, best intercept


@helper
def _project(columns: Columns, group: int, weights: Array, sums: Sums) -> float:
    """Each column's sums as if the group's weights were 0. Returns what they add to the slope."""
    added = 0.0
    for j in range(columns.first_column[group], columns.first_column[group + 1]):
        slope = curvature = overlap = 0.0
        for entry in range(columns.first_entry[j], columns.first_entry[j + 1]):
            at, value = 2 * item(columns.bins, entry), item(columns.values, entry)
            slope += value * item(sums.by_bin, at)
            overlap += value * item(sums.by_bin, at + 1)
            curvature += value * value * item(sums.by_bin, at + 1)
        sums.by_column[j, 0] = curvature * weights[j] - slope
        sums.by_column[j, 1], sums.by_column[j, 2] = curvature, overlap
        added += overlap * weights[j]
    return added


@helper
def _center_columns(first: int, last: int, pull: float, total: float, sums: Sums) -> None:
    """Remove each column's mean, or columns near the constant would be far from orthogonal."""
    for j in range(first, last):
        mean = sums.by_column[j, 2] / max(total, 1e-300)
        sums.by_column[j, 0] -= mean * pull
        sums.by_column[j, 1] = max(sums.by_column[j, 1] - mean * sums.by_column[j, 2], 0.0)
        sums.by_column[j, 2] = 0.0


@helper
def _own_noise(codes: Array, d: int, lone: int, slopes: Array, sums: Sums, j: int) -> float:
    """The noise that a bin's rows show among themselves. One row cannot vouch for itself."""
    count = first = second = 0.0
    for row in range(len(slopes)):
        if codes[d, row] == lone:
            count, first, second = count + 1, first + slopes[row], second + slopes[row] ** 2
    count, pull, total = max(count, 1.0), sums.by_column[j, 0], sums.by_column[j, 1]
    return (second - first * first / count + (pull / count) ** 2) / max(total, 1e-300)


@helper
def _weigh_variances(
    first: int, last: int, grid: Array, noise: float, pull: float, total: float, sums: Sums
) -> None:
    """The evidence for each variance, with the intercept integrated out."""
    for t in range(len(grid)):
        ratio, fit, logs, product = grid[t] / noise, 0.0, 0.0, 1.0
        rest, stiffness = pull, total
        for j in range(first, last):
            spread = 1 + ratio * sums.by_column[j, 1]
            gain, overlap = ratio / spread, sums.by_column[j, 2]
            fit += gain * sums.by_column[j, 0] ** 2
            rest -= gain * overlap * sums.by_column[j, 0]
            stiffness -= gain * overlap * overlap
            product *= spread
            if product > 1e200:
                logs, product = logs + math.log(product), 1.0
        stiffness = max(stiffness, 1e-9 * total + 1e-300)
        logs += math.log(product) + math.log(stiffness)
        sums.by_variance[t, 0] = ((fit + rest * rest / stiffness) / noise - logs) / 2
        sums.by_variance[t, 1] = rest / stiffness


@helper
def _average_over_variances(
    group: int, first: int, last: int, grid: Array, noise: float, posterior: Posterior, sums: Sums
) -> None:
    """Set the group's chances and credibilities, and each column's step to its posterior mean."""
    chances, best, mass = posterior.chances, sums.by_variance[0, 0], 0.0
    for t in range(len(grid)):
        best = max(best, sums.by_variance[t, 0])
    for t in range(len(grid)):
        chances[group, t] *= math.exp(sums.by_variance[t, 0] - best)
        mass += chances[group, t]
    for j in range(first, last):
        sums.by_column[j, 3], posterior.credibility[j] = -posterior.weights[j], 0.0
    for t in range(len(grid)):
        chances[group, t] /= mass
        ratio, intercept = grid[t] / noise, sums.by_variance[t, 1]
        for j in range(first, last if chances[group, t] > 1e-6 else first):
            gain = chances[group, t] * ratio / (1 + ratio * sums.by_column[j, 1])
            sums.by_column[j, 3] += gain * (sums.by_column[j, 0] - sums.by_column[j, 2] * intercept)
            posterior.credibility[j] += gain * sums.by_column[j, 1]


@helper
def _take_step(columns: Columns, group: int, n_bins: int, weights: Array, sums: Sums) -> float:
    """Move the group's weights, less far where its columns overlap. Returns the intercept's."""
    first, last = columns.first_column[group], columns.first_column[group + 1]
    expected = actual = shift = slope = total = 0.0
    for at in range(n_bins):
        sums.changes[1, at] = 0.0
    for j in range(first, last):
        expected += sums.by_column[j, 1] * sums.by_column[j, 3] ** 2
        for entry in range(columns.first_entry[j], columns.first_entry[j + 1]):
            sums.changes[1, columns.bins[entry]] += columns.values[entry] * sums.by_column[j, 3]
    for at in range(n_bins):
        actual += sums.by_bin[at, 1] * sums.changes[1, at] ** 2
        shift += sums.by_bin[at, 1] * sums.changes[1, at]
        total += sums.by_bin[at, 1]
    actual -= shift * shift / max(total, 1e-300)  # the intercept takes up the mean
    length = expected / actual if actual > max(expected, 1e-300) else 1.0
    for j in range(first, last):
        weights[j] += length * sums.by_column[j, 3]
    for at in range(n_bins):
        slope += sums.by_bin[at, 0] + length * sums.changes[1, at] * sums.by_bin[at, 1]
    intercept = -slope / max(total, 1e-300)
    for at in range(n_bins):
        change = length * sums.changes[1, at] + intercept
        sums.changes[0, at] += change
        sums.by_bin[at, 0] += change * sums.by_bin[at, 1]
    return intercept


@kernel
def backfit_sweep(
    codes: Array,
    columns: Columns,
    grid: Array,
    noise: float,
    slopes: Array,
    curvatures: Array,
    moves: Array,
    posterior: Posterior,
    sums: Sums,
) -> float:
    """Update each feature in turn on a quadratic loss; `codes` is (D, n).

    The rows' `slopes` follow, and `moves` gains the change in their raw predictions. Returns the
    change in the intercept.
    """
    n_rows, intercept = len(slopes), 0.0
    for d in range(len(codes)):
        n_bins = columns.n_bins[d]
        for at in range(n_bins):
            sums.by_bin[at, 0] = sums.by_bin[at, 1] = sums.changes[0, at] = 0.0
        for row in range(n_rows):
            at = 2 * item(codes, d * n_rows + row)
            put(sums.by_bin, at, item(sums.by_bin, at) + item(slopes, row))
            put(sums.by_bin, at + 1, item(sums.by_bin, at + 1) + item(curvatures, row))
        for group in range(columns.first_group[d], columns.first_group[d + 1]):
            first, last = columns.first_column[group], columns.first_column[group + 1]
            pull, total, own = _project(columns, group, posterior.weights, sums), 0.0, noise
            for at in range(n_bins):
                pull, total = pull - sums.by_bin[at, 0], total + sums.by_bin[at, 1]
            if columns.lone_bins[group] >= 0:
                shown = _own_noise(codes, d, columns.lone_bins[group], slopes, sums, first)
                own = max(noise, shown)
            if columns.is_dense[group]:
                _center_columns(first, last, pull, total, sums)
            _weigh_variances(first, last, grid, own, pull, total, sums)
            _average_over_variances(group, first, last, grid, own, posterior, sums)
            intercept += _take_step(columns, group, n_bins, posterior.weights, sums)
        for row in range(n_rows):
            change = item(sums.changes, item(codes, d * n_rows + row))
            put(moves, row, item(moves, row) + change)
            put(slopes, row, item(slopes, row) + change * item(curvatures, row))
    return intercept
