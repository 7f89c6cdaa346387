"""The runs that a surrogate would gain most from."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.stats import qmc
from sklearn.utils.validation import check_is_fitted

from sepspline.estimators import SeparableSplineRegressor, parameters
from sepspline.estimators.regressor import NO_DEVIATION
from sepspline.features import Feature
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.function import SeparableSpline
from sepspline.function.naming import decode
from sepspline.kernels.layout import Array

GOALS = ("explore", "minimize", "maximize")
MAX_SUGGESTIONS = 10_000
_CANDIDATES, _CANDIDATES_PER_RUN = 2048, 8
_JUDGED = 512  # points over which a run's gain is summed
_BOLDNESS = 2.0  # deviations that a run may hope to gain
_NEIGHBOURS, _REFINEMENTS = 128, 6
_FEW_VALUES = 12
_STEP, _LIVELY = 0.05, 1.0

Merit = Callable[[Array], Array]


def _choices(feature: Feature) -> Array | None:
    """The only values that a run can have: levels, or the few whole numbers of training."""
    if feature.levels is not None:
        return np.arange(len(feature.levels), dtype=float) if feature.levels else np.array([np.nan])
    values = feature.marginal.values[~np.isnan(feature.marginal.values)]
    spanned = (values.min(), values.max()) == feature.basis.bounds
    whole = spanned and len(values) <= _FEW_VALUES and not (values % 1).any()
    return values if whole or len(values) == 1 else None


class _Domain:
    """Points in the unit cube, as encoded rows within the bounds."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features, self._choices = features, list(map(_choices, features))

    def columns(self, points: Array) -> list[Array]:
        return [
            np.interp(column, [0, 1], feature.basis.bounds)
            if choices is None
            else choices[np.minimum((column * len(choices)).astype(int), len(choices) - 1)]
            for feature, choices, column in zip(
                self._features, self._choices, points.T, strict=True
            )
        ]

    def values(self, function: SeparableSpline, points: Array) -> Array:
        rows = NumericColumns(len(points), self.columns(points), None)
        return function.evaluate_encoded(rows).reshape(len(points), -1)


def _directions(errors: Array) -> tuple[Array, Array]:
    """Unit vectors whose products are the correlations between points, and the deviations."""
    lengths = np.linalg.norm(errors, axis=1) + 1e-300
    return errors / lengths[:, None], lengths / np.sqrt(errors.shape[1])


def _liveliness(function: SeparableSpline, domain: _Domain, points: Array) -> Array:
    """How much the function bends near each point. A fit errs most where it bends most."""
    steps = _STEP * np.random.default_rng(0).choice([-1, 1], (4, points.shape[1]))
    middle, bends = np.clip(points, _STEP, 1 - _STEP), np.zeros(len(points))
    centre = domain.values(function, middle)
    for step in steps:
        bend = (
            domain.values(function, middle + step)
            + domain.values(function, middle - step)
            - 2 * centre
        )
        bends += np.square(bend / (centre.std(axis=0) + 1e-300)).mean(axis=1)
    return (1 + np.sqrt(bends / (bends.mean() + 1e-300))) ** _LIVELY


def _thinned(function: SeparableSpline) -> SeparableSpline:
    """A few of very many outputs show as well where it bends."""
    if len(function.output_names) <= _JUDGED:
        return function
    weights = function.weights[:, :: len(function.output_names) // _JUDGED]
    return SeparableSpline(function.features, function.coefficients, weights)


def _exploring(
    function: SeparableSpline, errors: SeparableSpline, domain: _Domain, points: Array, count: int
) -> Array:
    """Each run is the one that removes most of the error that is left, over the whole domain."""
    directions, deviations = _directions(domain.values(errors, points))
    left = np.square(deviations / deviations.max() * _liveliness(function, domain, points))
    # The fourth power keeps chance correlations, of which a few samples show many, from counting.
    reach, settled = (directions @ directions[:_JUDGED].T) ** 4, np.ones(len(points))
    chosen: list[int] = []
    for _ in range(count):
        gains = (reach @ (left * settled)[:_JUDGED] + left) * settled
        gains[chosen] = -1.0
        chosen.append(best := int(gains.argmax()))
        settled *= 1 - (directions @ directions[best]) ** 2
    return points[chosen]


def _refined(merit: Merit, point: Array, random: np.random.Generator) -> Array:
    for radius in 0.1 * 0.3 ** np.arange(_REFINEMENTS):
        near = np.clip(point + radius * random.standard_normal((_NEIGHBOURS, len(point))), 0, 1)
        near[0] = point
        point = near[merit(near).argmax()]
    return point


def _optimising(
    function: SeparableSpline, errors: SeparableSpline, domain: _Domain, points: Array, count: int
) -> Array:
    """Each run has the highest hope. Those before it settle their neighbourhoods' errors."""
    random, chosen = np.random.default_rng(0), np.zeros((0, points.shape[1]))
    taken = np.zeros((0, len(errors.output_names)))
    means, (directions, deviations) = (
        domain.values(function, points)[:, 0],
        _directions(domain.values(errors, points)),
    )
    floor = np.median(means)

    def hopes(means: Array, directions: Array, deviations: Array) -> Array:
        settled = np.prod(1 - (directions @ taken.T) ** 2, axis=1).clip(0)
        # A run next to an earlier one would tell nothing new, however good it is.
        return (means + _BOLDNESS * deviations - floor) * np.minimum(4 * settled, 1)

    def merit(near: Array) -> Array:
        return hopes(domain.values(function, near)[:, 0], *_directions(domain.values(errors, near)))

    fresh = np.ones(len(points), bool)
    for _ in range(count):
        start = np.where(fresh, hopes(means, directions, deviations), -np.inf).argmax()
        best, fresh[start] = _refined(merit, points[start], random)[None], False
        chosen, taken = (
            np.vstack([chosen, best]),
            np.vstack([taken, _directions(domain.values(errors, best))[0]]),
        )
    return chosen


def _decoded(feature: Feature, encoded: Array) -> Array:
    if feature.value_kind == "empty":
        return np.full(len(encoded), np.nan)
    few = feature.kind == "number" and _choices(feature) is not None
    if few and not (encoded % 1).any() and np.abs(encoded).max() < 2**53:
        return encoded.astype(np.int64)
    values = decode(feature, encoded)
    return np.array(values.tolist()) if values.dtype == object else values


def _as_table(model: Any, columns: list[Array]) -> Any:
    features = model.function_.features
    columns = list(map(_decoded, features, columns, strict=True))
    zoned = [feature.value_kind == "zoned_datetime" for feature in features]
    neutral = {model.exposure_position_: 1.0, model.offset_position_: 0.0}
    for at in sorted(at for at in neutral if at is not None):
        columns.insert(at, np.full(len(columns[0]), neutral[at]))
        zoned.insert(at, False)
    if model.frame_library_ is None:
        plain = all(column.dtype.kind in "biuf" for column in columns)
        return np.column_stack([column.astype(float if plain else object) for column in columns])
    names = list(map(str, model.column_labels_))
    frame = nw.from_dict(dict(zip(names, columns, strict=True)), backend=model.frame_library_)
    in_utc = [nw.col(name).dt.replace_time_zone("UTC") for name in np.array(names)[zoned].tolist()]
    frame = frame.with_columns(in_utc) if in_utc else frame
    return frame.rename(dict(zip(names, model.column_labels_, strict=True))).to_native()


def suggest(model: SeparableSplineRegressor, n: int = 1, goal: str = "explore") -> Any:
    """The `n` rows to run next, within the bounds: an array, or the kind of frame used in training.

    A feature that training showed at a few whole numbers only, such as a flag, keeps to them.

    Parameters
    ----------
    model : a fitted regressor.
    n : how many runs will be made before the next fit. They keep apart from each other.
    goal : `"explore"` for the best fit everywhere, or `"minimize"` or `"maximize"` the one output.
    """
    if not isinstance(model, SeparableSplineRegressor):
        raise TypeError(f"model must be a SeparableSplineRegressor, not {type(model).__name__}")
    check_is_fitted(model)
    if not (parameters.is_integer(n) and 1 <= n <= MAX_SUGGESTIONS):
        raise ValueError(f"n must be an integer from 1 to {MAX_SUGGESTIONS:,}, not {n!r}")
    function, deviation = model.function_, model.deviation_
    if parameters.choice("goal", goal, GOALS) != "explore" and function.output_names:
        raise ValueError(f"goal={goal!r} needs a model of one output, and this has several")
    if deviation is None:
        raise ValueError(NO_DEVIATION)
    domain, errors = _Domain(function.features), deviation.errors(function)
    # Another fit gets other points, or a sequence of fits could only ever pick from these.
    halton = qmc.Halton(len(function.features), seed=model.report_.n_rows)
    points = halton.random(max(_CANDIDATES, _CANDIDATES_PER_RUN * n))
    rows = np.nan_to_num(np.column_stack(domain.columns(points)))
    points = points[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
    if len(points) < n:
        raise ValueError(f"n is {n}, but the features allow only {len(points)} different runs")
    if goal == "explore":
        chosen = _exploring(_thinned(function), errors, domain, points, n)
    else:
        sign = 1.0 if goal == "maximize" else -1.0
        chosen = _optimising(sign * function, deviation.scales[0] * errors, domain, points, n)
    return _as_table(model, domain.columns(chosen))
