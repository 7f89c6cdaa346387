"""Cuts numeric features into bands, so that no lookup is further than a tolerance from the parts.

Tables hold the model's own values at one point of each band, so they keep its order. Moving one
feature to its point changes the model by at most the integral of its steepest slope over all
values of the others. That integral is the feature's *travel*, and the features' errors add up.
"""

import math

import numpy as np

from sepspline.exports.bands import Bands
from sepspline.exports.decomposition import Decomposition
from sepspline.features import Feature
from sepspline.kernels.layout import Array

MAX_BANDS, MAX_CELLS = 10_000, 1_000_000
SLIGHT = 0.1  # of the tolerance: pairs that do less are not worth their tables
_STEPS = 32  # in each piece of a spline
_MARGIN = 1.02  # a slope can peak between two steps
_LEAST_FILL = 0.8  # of its allowance, which a band gives up for a round edge
_ENTRIES_AT_ONCE = 2_000_000
_DAY, _CLOCK = 86_400.0, (3600.0, 60.0)


class TooLargeError(ValueError):
    """The tables would pass a limit on their size."""


def cut_into_bands(parts: Decomposition, tol: float, whole_numbers: bool) -> list[Bands]:
    """The slightest pairs are removed from `parts`, out of the same tolerance."""
    features = parts.function.features
    tol -= _drop_slight_pairs(parts, SLIGHT * tol)
    bands = {d: _exact_bands(one) for d, one in enumerate(features) if _is_stepped(one)}
    _check_size(parts, [len(bands[d]) if d in bands else 2 for d in range(len(features))])
    travels = {
        d: _Travel(parts, d, whole_numbers and _is_whole(feature))
        for d, feature in enumerate(features)
        if d not in bands
    }
    # These shares give about the fewest bands. What one feature leaves goes to the next.
    shares = {d: math.sqrt(one.total * (1 + len(parts.partners(d)))) for d, one in travels.items()}
    for d in sorted(travels, key=lambda d: not travels[d].whole):
        allowance = tol * shares[d] / (sum(shares.values()) or 1.0)
        bands[d], error = travels[d].cut(allowance)
        tol -= error
        del shares[d]
    ordered = [bands[d] for d in range(len(features))]
    _check_size(parts, list(map(len, ordered)))
    return ordered


def _drop_slight_pairs(parts: Decomposition, allowance: float) -> float:
    """Remove pairs that cannot together move a result by this much, and say by how much."""
    pairs = [part for part in parts.weights if len(part) == 2]
    reach = {d: np.abs(_hull(parts, d)).max(axis=0) for d in set().union(*pairs)}
    sizes = {(d, e): np.abs(parts.weights[d, e]) @ (reach[d] * reach[e]) for d, e in pairs}
    error = 0.0
    for pair, size in sorted(sizes.items(), key=lambda item: item[1]):
        if error + size <= allowance:
            error += size
            del parts.weights[pair]
    return error


def _check_size(parts: Decomposition, lengths: list[int]) -> None:
    sizes = {part: math.prod(lengths[d] for d in part) for part in parts.weights}
    if sum(sizes.values()) > MAX_CELLS:
        largest = max(sizes, key=sizes.__getitem__)
        names = " by ".join(repr(parts.function.feature_names[d]) for d in largest)
        raise TooLargeError(
            f"The tables would pass the limit of {MAX_CELLS:,} cells; the largest is {names}. "
            "Raise tol, or allow fewer pairs with interaction_cst"
        )


def _is_stepped(feature: Feature) -> bool:
    return feature.basis.pieces.columns.shape[1] == 1


def _is_whole(feature: Feature) -> bool:
    values = feature.marginal.values[~np.isnan(feature.marginal.values)]
    numbers = np.r_[values, feature.basis.bounds]
    return feature.kind == "number" and not (numbers % 1).any() and np.abs(numbers).max() < 1e15


def _levels_off(feature: Feature) -> bool:
    return getattr(feature.basis, "extrapolation", None) in ("constant", "smooth")


def _breaks(feature: Feature) -> Array:
    """The ends of the pieces on which the feature's factors change."""
    starts, (low, high) = feature.basis.pieces.starts, feature.basis.bounds
    own = np.isfinite(starts) & (starts != np.nextafter(high, np.inf))
    return np.unique(np.r_[low, starts[own], high])


def _steps(breaks: Array) -> Array:
    inner = breaks[:-1, None] + np.diff(breaks)[:, None] * np.arange(_STEPS) / _STEPS
    return np.unique(np.append(inner, breaks[-1]))


def _opened(feature: Feature, edges: Array) -> Array:
    return np.r_[-np.inf, edges[1:-1], np.inf] if _levels_off(feature) else edges


def _exact_bands(feature: Feature) -> Bands:
    if feature.levels is not None:
        return Bands.of_levels(feature)
    breaks, (low, high) = _breaks(feature), feature.basis.bounds
    knots = breaks[(low <= breaks) & (breaks <= high)]
    flat = getattr(feature.basis, "extrapolation", None) == "linear"  # a step's tangent is level
    edges = np.r_[-np.inf, knots[1:-1], np.inf] if flat else _opened(feature, knots)
    return Bands(feature, edges, knots[:-1])


def _hull(parts: Decomposition, d: int) -> Array:
    """Factors of which those at any value are a weighted average."""
    feature = parts.function.features[d]
    if feature.levels is not None:
        return parts.tables[d]
    steps, (low, high) = _steps(_breaks(feature)), feature.basis.bounds
    return np.vstack([parts.tables[d], parts.factors(d, steps[(steps < low) | (steps > high)])])


def _steepest(parts: Decomposition, d: int, values: Array) -> Array:
    hulls = [(_hull(parts, other) * weights).T for other, weights in parts.partners(d)]
    widest = max([parts.function.rank, 1, *(hull.shape[1] for hull in hulls)])
    found = []
    for some in np.array_split(values, len(values) * widest // _ENTRIES_AT_ONCE + 1):
        slopes = parts.factors(d, some, derivative=1)
        least = most = slopes @ parts.weights[d,]
        for joint in (slopes @ hull for hull in hulls):
            least, most = least + joint.min(axis=1), most + joint.max(axis=1)
        found.append(np.maximum(-least, most))
    return np.concatenate(found)


class _Travel:
    def __init__(self, parts: Decomposition, d: int, whole: bool) -> None:
        self.feature, self.whole = parts.function.features[d], whole
        self._values = values = _steps(_breaks(self.feature))
        ends = np.nextafter(values[:-1], np.inf), np.nextafter(values[1:], -np.inf)
        slopes = np.maximum(*(_steepest(parts, d, end) for end in ends))
        self._travelled = np.append(0.0, np.cumsum(_MARGIN * slopes * np.diff(values)))
        self.total = float(self._travelled[-1])

    def _at(self, value: float) -> float:
        return float(np.interp(value, self._values, self._travelled))

    def _reaching(self, travel: float) -> float:
        return float(np.interp(travel, self._travelled, self._values))

    def cut(self, allowance: float) -> tuple[Bands, float]:
        """The bands, and the largest error that they make."""
        low, high = self._values[[0, -1]].tolist()
        if self.whole:
            low, high = math.floor(low), math.ceil(high) + (not self.feature.basis.pieces.period)
        edges, points, error = [low], list[float](), 0.0
        while edges[-1] < high:
            if len(points) == MAX_BANDS:
                raise TooLargeError(
                    f"{self.feature.name!r} would pass the limit of {MAX_BANDS:,} bands; raise tol"
                )
            start = edges[-1]
            edges.append(min(self._next_edge(start, 2 * allowance), high))
            last = edges[-1] - self.whole
            before, after = self._at(start), self._at(last)
            points.append(min(max(self._reaching((before + after) / 2), start), last))
            error = max(error, (after - before) / 2)
        opened = _opened(self.feature, np.array(edges, float))
        return Bands(self.feature, opened, np.array(points, float), self.whole), error

    def _next_edge(self, start: float, width: float) -> float:
        before = self._at(start)
        if before + width >= self.total:
            return math.inf
        near, far = (max(self._reaching(before + x * width), start) for x in (_LEAST_FILL, 1))
        if self.whole:
            return _roundest(math.floor(near) + 1, math.floor(far) + 1, ())
        if self.feature.kind != "number" and (midnight := far // _DAY * _DAY) > start:
            return midnight
        near = max(near, math.nextafter(start, math.inf))
        return _roundest(near, max(near, far), () if self.feature.kind == "number" else _CLOCK)


def _roundest(low: float, high: float, units: tuple[float, ...]) -> float:
    """A number from low to high: a multiple of one of the units, or else with few digits."""
    for unit in units:
        if high // unit * unit >= low:
            return high // unit * unit
    top = math.ceil(math.log10(max(abs(low), abs(high), 1e-280)))
    for power in range(top, top - 15, -1):
        for step in (10.0**power, 10.0**power / 2):
            if low <= (found := round(math.floor(high / step) * step, 1 - power)) <= high:
                return found
    return high
