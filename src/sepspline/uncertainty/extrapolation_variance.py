"""What a fit cannot know along each feature: beyond its range, between few values, at new ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.basis import BSplineBasis
from sepspline.features import Feature
from sepspline.function import SeparableSpline
from sepspline.function.moments import products_of_others
from sepspline.kernels.layout import Array

_ROWS, _MOST_OUTPUTS = 48, 8
_RISE = np.sqrt(12)  # of a straight line over its range, in its own deviations
_SMOOTH_REACH = 0.3  # of the range; a smooth continuation is good for less than this
_HALVED_SPACING = 0.55  # the error between nodes, over that at a node which is left out
_FIRST_DRIFT, _DRIFT_GROWTH = (
    0.35,
    3.0,
)  # of the measured drift: at once, and for each range further


def _left_out_errors(nodes: Array, heights: Array) -> Array:
    """Each node's RMS error under a cubic through its neighbours. `heights` is (nodes, rows)."""
    if len(nodes) < 3:
        return np.full(len(nodes), np.sqrt(np.square(np.diff(heights, axis=0)).mean()) / 2)
    errors, count = [], min(len(nodes), 5)
    for at in range(1, len(nodes) - 1):
        near = np.setdiff1d(np.clip(at - 2, 0, len(nodes) - count) + np.arange(count), at)
        gaps = nodes[near, None] - nodes[near] + np.diag(nodes[at] - nodes[near])
        shares = ((nodes[at] - nodes[near]) / gaps).prod(axis=1)
        errors.append(np.sqrt(np.square(shares @ heights[near] - heights[at]).mean()))
    return np.pad(errors, 1, mode="edge")


@dataclass(frozen=True)
class _Gap:
    """One feature's. Sizes are deviations, over that of the output."""

    feature: Feature
    size: float  # of its whole effect
    drift: float  # a variance, measured on later dates
    between: tuple[Array, Array] | None  # at and between the nodes of a grid

    def variance(self, values: Array) -> Array | float:
        feature, basis = self.feature, self.feature.basis
        total: Array | float = 0.0
        least, most, (low, high) = values.min(), values.max(), basis.bounds
        if self.between is not None:
            total = np.nan_to_num(np.interp(values, *self.between)) ** 2
        if low <= least and most <= high:
            return total
        unknown = np.isnan(values) & (not feature.has_missing)
        if not isinstance(basis, BSplineBasis):
            return total + self.size**2 * (unknown | (values < low) & (feature.levels is not None))
        beyond = np.fmax(np.fmax(low - values.astype(float), values - high), 0) / (high - low)
        beyond = np.minimum(beyond, 1e30)
        slope = np.minimum(beyond / _SMOOTH_REACH, 1) ** 2 if basis.extrapolation == "smooth" else 1
        total = total + self.size**2 * (unknown + np.square(_RISE * slope * beyond))
        return total + self.drift * (beyond > 0) * (_FIRST_DRIFT + _DRIFT_GROWTH * beyond)


class Gaps:
    """From the function alone, and for each feature whether it is `gridded`, and its `drift`."""

    def __init__(
        self, function: SeparableSpline, spreads: Array, gridded: Array, drifts: Array
    ) -> None:
        weights = function.weights.reshape(function.rank, len(spreads)) / spreads
        weights = weights[:, :: -(-len(spreads) // _MOST_OUTPUTS)]
        factors = np.array([_drawn(function, d) for d in range(len(drifts))])
        self._gaps = []
        for d, others in enumerate(products_of_others(factors)):
            feature, between = function.features[d], None
            moved = (factors[d] - function.tables[d][-1]) * others @ weights
            if gridded[d]:
                nodes = feature.marginal.values[~np.isnan(feature.marginal.values)]
                own = feature.full_basis.design(nodes) @ function.tables[d]
                heights = np.hstack([own @ (others * column).T for column in weights.T])
                between = _bumps(nodes, _HALVED_SPACING * _left_out_errors(nodes, heights))
            size = min(float(np.sqrt(np.square(moved).mean())), 1.0)
            self._gaps.append(_Gap(feature, size, drifts[d], between))

    def variance(self, columns: Sequence[Array]) -> Array | float:
        """For each row, over the output's own."""
        pairs = zip(self._gaps, columns, strict=True)
        return sum(gap.variance(column) for gap, column in pairs if len(column))


def _drawn(function: SeparableSpline, d: int) -> Array:
    """A feature's factors at quantiles of its distribution, in an order of its own."""
    feature, shares = function.features[d], (np.arange(_ROWS) + 0.5) / _ROWS
    places = np.searchsorted(np.cumsum(feature.marginal.probabilities), shares)
    values = feature.marginal.values[
        places[np.argsort(shares * _ROWS * np.sqrt(2 + d * np.pi) % 1)]
    ]
    return feature.full_basis.design(values) @ function.tables[d]


def _bumps(nodes: Array, errors: Array) -> tuple[Array, Array]:
    """Nothing at the nodes, and their errors' mean from a quarter of the way between them."""
    places = nodes[:-1, None] + np.diff(nodes)[:, None] * [0, 0.25, 0.75]
    heights = (errors[:-1] + errors[1:])[:, None] / 2 * [0, 1, 1]
    return np.append(places, nodes[-1]), np.append(heights, 0.0)
