"""Coefficients moved to nearby ones that are monotone, convex or positive."""

from typing import NamedTuple

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.layout import Array

POOL_ROWS = 6
_VALUES, _WEIGHTS, _MEANS, _TOTALS, _ENDS, _RESULT = range(POOL_ROWS)
_LEAST_WEIGHT = 0.1  # a lighter term is held to its shape as firmly as one of this weight


class Shapes(NamedTuple):
    """What each factor of each term must be. A spline has the shape of its coefficients."""

    signs: Array  # (rank,) of each term's weights, or 0 for either; empty where nothing is shaped
    rises: Array  # (D, rank) 1 to rise, -1 to fall
    bends: Array  # (D, rank) 1 for convex, -1 for concave
    positive: Array  # (D, rank) whether it may never be negative, not even beyond the bounds
    rows: Array  # (D, 3) a feature's first row, the end of its spline, and that with missing values
    masses: Array  # each coefficient's share of the rows
    sites: Array  # where each coefficient of a spline lies


@helper
def _pool_violators(pool: Array, count: int) -> None:
    """Replace the values by their weighted isotonic regression."""
    top = 0
    for at in range(count):
        mean, total = pool[_VALUES, at], pool[_WEIGHTS, at]
        while top and pool[_MEANS, top - 1] > mean:
            top -= 1
            total += pool[_TOTALS, top]
            mean += (pool[_MEANS, top] - mean) * pool[_TOTALS, top] / total
        pool[_MEANS, top], pool[_TOTALS, top], pool[_ENDS, top] = mean, total, at + 1
        top += 1
    block = 0
    for at in range(count):
        block += at >= pool[_ENDS, block]
        pool[_VALUES, at] = pool[_MEANS, block]


@helper
def _make_monotone(shapes: Shapes, first: int, count: int, rise: int, pool: Array) -> None:
    for at in range(count):
        pool[_VALUES, at], pool[_WEIGHTS, at] = rise * pool[_RESULT, at], shapes.masses[first + at]
    _pool_violators(pool, count)
    for at in range(count):
        pool[_RESULT, at] = rise * pool[_VALUES, at]


@helper
def _make_convex(shapes: Shapes, d: int, term: int, pool: Array) -> None:
    """Its slopes are made monotone, and its mean stays."""
    first, count = shapes.rows[d, 0], shapes.rows[d, 1] - shapes.rows[d, 0]
    rise, bend = shapes.rises[d, term], shapes.bends[d, term]
    for at in range(count - 1):
        pool[_WEIGHTS, at] = gap = shapes.sites[first + at + 1] - shapes.sites[first + at]
        pool[_VALUES, at] = bend * (pool[_RESULT, at + 1] - pool[_RESULT, at]) / gap
    _pool_violators(pool, count - 1)
    if shapes.positive[d, term]:  # it goes on along its tangents, which must not lead down
        pool[_VALUES, 0] = min(pool[_VALUES, 0], 0.0)
        pool[_VALUES, count - 2] = max(pool[_VALUES, count - 2], 0.0) if count > 2 else 0.0
    height = shift = mass = lowest = 0.0
    for at in range(count):
        shift += shapes.masses[first + at] * (pool[_RESULT, at] - height)
        mass += shapes.masses[first + at]
        pool[_RESULT, at], lowest = height, min(lowest, height)
        if at < count - 1 and bend * pool[_VALUES, at] * rise >= 0:
            height += bend * pool[_VALUES, at] * pool[_WEIGHTS, at]
    shift = max(shift / mass, -lowest) if shapes.positive[d, term] else shift / mass
    for at in range(count):
        pool[_RESULT, at] += shift


@helper
def _firmness(shapes: Shapes, n_outputs: int, parameters: Array, term: int) -> float:
    firmness = _LEAST_WEIGHT**2
    for row in range(len(shapes.masses), len(shapes.masses) + n_outputs):
        firmness += parameters[row, term] ** 2
    return firmness


@kernel
def enforce_shapes(
    shapes: Shapes, n_outputs: int, parameters: Array, pull: Array, stiffness: float, pool: Array
) -> None:
    """Change `parameters` in place, and add to `pull` the slope of a penalty on each change.

    With that slope added to the loss's, steps on the free parameters come to rest where the changed
    ones are at a constrained optimum. `pool` is scratch of (POOL_ROWS, the largest basis).
    """
    for row in range(len(shapes.masses), len(shapes.masses) + n_outputs):
        for term in range(len(shapes.signs)):
            if parameters[row, term] * shapes.signs[term] < 0:
                pull[row, term] += stiffness * parameters[row, term]
                parameters[row, term] = 0.0
    for d in range(len(shapes.rows)):
        first, count = shapes.rows[d, 0], shapes.rows[d, 1] - shapes.rows[d, 0]
        for term in range(len(shapes.signs)):
            if not (shapes.rises[d, term] or shapes.bends[d, term]) or count < 2:
                continue
            for at in range(count):
                pool[_RESULT, at] = parameters[first + at, term]
            if shapes.bends[d, term]:
                _make_convex(shapes, d, term, pool)
            else:
                _make_monotone(shapes, first, count, shapes.rises[d, term], pool)
            firmness = stiffness * _firmness(shapes, n_outputs, parameters, term)
            for row in range(first, first + count):
                change = parameters[row, term] - pool[_RESULT, row - first]
                pull[row, term] += firmness * shapes.masses[row] * change
                parameters[row, term] = pool[_RESULT, row - first]
        for row in range(first, shapes.rows[d, 2]):
            negatives = 0  # they are rare, and counting them is vectorised
            for term in range(len(shapes.signs)):
                negatives += (parameters[row, term] < 0) & shapes.positive[d, term]
            for term in range(len(shapes.signs) if negatives else 0):
                if parameters[row, term] < 0 and shapes.positive[d, term]:
                    firmness = stiffness * _firmness(shapes, n_outputs, parameters, term)
                    pull[row, term] += firmness * shapes.masses[row] * parameters[row, term]
                    parameters[row, term] = 0.0
