"""Knots from a column's distribution."""

import math

import numpy as np

from sepspline.kernels.layout import Array

_OUTLIER_GAP = 3.0  # a gap this many times the range of the values before it sets outliers apart
_FEW_VALUES = 6  # among fewer, none stands out


def uniform_knots(low: float, high: float, n_spans: int) -> Array:
    return np.linspace(low, high, n_spans + 1)


def _levelled(masses: Array, n_spans: int) -> Array:
    """Masses capped so that no single value draws more than one span to itself."""
    if np.count_nonzero(masses) <= n_spans:
        return np.ones(len(masses))
    if masses.max() * n_spans <= masses.sum():
        return masses
    ordered = np.sort(masses)[::-1]
    rest = np.cumsum(ordered[::-1])[::-1][:n_spans]
    return np.minimum(masses, (rest / (n_spans - np.arange(n_spans))).min())


def _shared_knots(values: Array, weights: Array, n_spans: int, degree: int) -> Array:
    count = len(values)
    if count == n_spans + degree and degree:
        # As many functions as values: these are the knots that interpolate them.
        ranks = np.arange(count)
        places = np.r_[0, np.arange(1, n_spans) + (degree - 1) / 2, count - 1]
    else:
        masses = _levelled(np.sqrt(weights), n_spans)
        ranks = np.cumsum(masses) - masses / 2
        places = np.linspace(ranks[0], ranks[-1], n_spans + 1)
    return np.asarray(np.interp(places, ranks, values))


def _count_highest_outliers(values: Array) -> int:
    quarter = len(values) // 4
    upper = values[-quarter - 1 :]
    wide = np.flatnonzero(np.diff(upper) / _OUTLIER_GAP > upper[:-1] - values[quarter])
    return int(quarter - wide[0]) if len(wide) else 0


def ordinary_values(values: Array) -> slice:
    """The sorted distinct values without those that a gross gap sets apart at either end."""
    if len(values) < _FEW_VALUES:
        return slice(0, len(values))
    below, above = _count_highest_outliers(-values[::-1]), _count_highest_outliers(values)
    return slice(below, len(values) - above)


def _outlier_knots(knots: Array, outliers: Array, n_spans: int, n_bridging: int) -> Array:
    """The knots that follow the ordinary ones, for outliers above them.

    Next to a vast span a spline must be flat. Short spans that bridge into the gap let it flatten
    there, and not among the ordinary values.
    """
    if not len(outliers):
        return outliers
    step = min(knots[-1] - knots[-2], (outliers[0] - knots[-1]) / (n_bridging + 1))
    ends = outliers[np.arange(1, n_spans + 1) * len(outliers) // n_spans - 1]
    return np.r_[knots[-1] + step * np.arange(1, n_bridging + 1), ends]


def quantile_knots(
    values: Array, weights: Array, n_spans: int, degree: int, grow: bool = False
) -> Array:
    """Knots that share the distinct values evenly, each counted by the root of its weight.

    The root keeps a spike, such as a column's zeros, from taking the knots of the other values.
    Gross outliers get spans of their own: out of `n_spans`, or besides them if it may `grow`.
    """
    ordinary = ordinary_values(values)
    below, above = values[: ordinary.start], values[ordinary.stop :]
    own = [min(math.ceil(n_spans * len(side) / len(values)), len(side)) for side in (below, above)]
    sides, bridging, left = np.count_nonzero(own), max(degree, 1), n_spans - sum(own)
    if not grow:
        if left < sides:
            return _shared_knots(values, weights, n_spans, degree)
        bridging = bridging - 1 if left > bridging * sides + 1 else 0
        n_spans = left - int(bridging * sides)
    knots = _shared_knots(values[ordinary], weights[ordinary], n_spans, degree)
    lower = -_outlier_knots(-knots[::-1], -below[::-1], own[0], bridging)[::-1]
    return np.r_[lower, knots, _outlier_knots(knots, above, own[1], bridging)]
