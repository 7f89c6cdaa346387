"""The joint effect of two features."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage

from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.feature import Feature, Marginal
from sepspline.function.effects import CONDITIONAL, MAX_ROWS, PARTIAL, cancels, grid_of
from sepspline.function.naming import decode
from sepspline.function.tabular import Tabular, by_output, crossed, joined
from sepspline.function.terms import Terms, marginal_of, sampled
from sepspline.kernels.layout import Array

MAX_LEVELS = 30
_POINTS = 60
_PAIR_ROWS = 500
_TAIL = 0.005
_REACH = 3  # grid steps from a row, in a thousand rows


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Tabular):
    """The function over a grid of two features, averaged over the others.

    Attributes
    ----------
    values : each feature's values or commonest levels; `encoded` has them as numbers.
    effect : (first, second), with a last axis for several outputs. NaN where no row is near.
    method : how the surface was made, in words.
    """

    features: tuple[Feature, ...] = field(repr=False)
    encoded: tuple[Array, ...] = field(repr=False)
    effect: Array
    method: str

    @property
    def values(self) -> tuple[Array, ...]:
        return tuple(map(decode, self.features, self.encoded, strict=True))

    def columns(self) -> dict[str, Any]:
        names = [feature.name for feature in self.features]
        effect = self.effect.reshape(-1, *self.effect.shape[2:])
        outputs = range(effect.shape[1]) if effect.ndim == 2 else ()
        return joined(crossed(names, self.values), by_output({"effect": effect}, outputs))


def interaction_strengths(terms: Terms, X: NumericColumns | None) -> Array:
    """See `SeparableSpline.interaction_strengths`: (D, D, K)."""
    if X is None:
        moments = terms.moments(terms.marginals)
        return np.sqrt(moments.sobol()[2]) * moments.deviation()
    rows, count = sampled(X, _PAIR_ROWS), len(terms.features)
    terms.evaluator(rows, None)  # refuses what the function would
    means = [terms.factors(d, column).mean(axis=0) for d, column in enumerate(rows.columns)]
    squares = np.zeros((count, count, len(terms.intercepts)))
    for _, factors in terms.factor_blocks(rows):
        departures, after = factors - np.array(means)[:, None], np.ones(factors.shape[1:])
        closing = np.empty_like(factors)  # each departure times the factors that follow it
        for j in reversed(range(count)):
            closing[j], after = departures[j] * after, after * factors[j]
        before = np.ones_like(after)
        for i in range(count):
            between, before = before * departures[i], before * factors[i]
            for j in range(i + 1, count):
                squares[i, j] += np.square((between * closing[j]) @ terms.weights).sum(axis=0)
                between *= factors[j]
    return np.sqrt((squares + squares.swapaxes(0, 1)) / rows.n_rows)


def commonest_levels(feature: Feature, marginal: Marginal) -> Array:
    """The codes of as many levels as one axis can show, in the order of their labels."""
    commonest = marginal.values[np.argsort(-marginal.probabilities, kind="stable")]
    codes = commonest[np.isin(commonest, grid_of(feature, marginal, 0))][:MAX_LEVELS]
    labels = feature.levels or ()
    named = (codes >= 0) & (codes < len(labels))
    return np.r_[sorted(codes[named], key=lambda code: labels[int(code)]), codes[~named]]


def _axis(feature: Feature, column: Array | None) -> Array:
    marginal = feature.marginal if column is None else marginal_of(column)
    grid = grid_of(feature, marginal, _POINTS, _TAIL)
    if not len(grid):
        raise ValueError(f"Column {feature.name!r} has no values")
    if feature.levels is None:
        return np.unique(np.linspace(grid[0], grid[-1], _POINTS))
    return commonest_levels(feature, marginal)


def _cells(feature: Feature, axis: Array, column: Array) -> Array:
    """Each row's place on the axis, or -1 where it has none."""
    if feature.levels is not None or len(axis) == 1:
        matches = column[:, None] == axis
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
    places = np.rint((column - axis[0]) / (axis[-1] - axis[0]) * (len(axis) - 1))
    return np.where((places >= 0) & (places < len(axis)), places, -1).astype(int)


def surface(terms: Terms, pair: list[int], X: NumericColumns | None) -> Surface:
    """See `SeparableSpline.interaction`."""
    if len(pair) != 2:
        raise ValueError(f"An interaction needs two features, not {len(pair)}")
    rows = None if X is None else sampled(X, MAX_ROWS)
    features = tuple(terms.features[d] for d in pair)
    axes = tuple(_axis(terms.features[d], None if rows is None else rows.columns[d]) for d in pair)
    predictions = None if rows is None else terms.evaluator(rows, None)
    if rows is None:
        others = np.delete(terms.means(terms.marginals), pair, axis=0).prod(axis=0)
    else:
        others = terms.products(rows, without=pair).mean(axis=0)
    first, second = map(terms.factors, pair, axes, strict=True)
    planes = [(first * (others * weights)) @ second.T for weights in terms.weights.T]
    effect = terms.intercepts + np.stack(planes, axis=-1)
    if rows is None or predictions is None:
        return Surface(features, axes, effect, PARTIAL)

    cells = np.array(
        list(map(_cells, features, axes, (rows.columns[d] for d in pair), strict=True))
    )
    shown = (cells >= 0).all(axis=0)
    reach = _REACH * (1000 / rows.n_rows) ** 0.25
    widths = [reach * (feature.levels is None) for feature in features]

    def nearby(weights: Array) -> Array:
        sums = np.zeros(effect.shape[:2])
        np.add.at(sums, tuple(cells[:, shown]), weights[shown])
        return ndimage.gaussian_filter(sums, widths, mode="constant", truncate=1.5)

    counts = nearby(np.ones(rows.n_rows))
    counts[counts == 0] = np.nan
    effect[np.isnan(counts)] = np.nan
    if not cancels(effect[counts > 0], predictions):
        return Surface(features, axes, effect, "partial dependence where there are rows")
    means = np.stack([nearby(output) / counts for output in predictions.T], axis=-1)
    return Surface(features, axes, means, CONDITIONAL)
