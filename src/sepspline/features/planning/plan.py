"""From a column's summary and the user's wishes to a feature."""

from dataclasses import dataclass, replace

import numpy as np

from sepspline.basis import Basis, BSplineBasis, CategoricalBasis, PeriodicBasis
from sepspline.basis.base import MAX_BASIS_SIZE
from sepspline.features.feature import Feature, Marginal
from sepspline.features.planning.knots import ordinary_values, quantile_knots, uniform_knots
from sepspline.features.planning.summary import LevelSummary, NumberSummary, Summary, coarsen, tally
from sepspline.kernels.layout import Array

MAX_MAGNITUDE = 1e300
_LEAST_SPAN = 1e-290  # the slopes of a spline on less would overflow
_MARGINAL_VALUES = 256
_ROWS_PER_MARGINAL_VALUE = 4


@dataclass(frozen=True, eq=False)
class FeatureOptions:
    """What the user asked of one feature; None is automatic."""

    name: str
    position: int
    categorical: bool = False
    n_basis: int | None = None
    degree: int | None = None
    knots: str | Array | None = None
    bounds: tuple[float, float] | None = None
    period: float | None = None
    extrapolation: str | None = None
    column_label: int | None = None

    @property
    def adaptive(self) -> bool:
        return isinstance(self.knots, str) and self.knots == "adaptive"


@dataclass(frozen=True)
class BasisRule:
    """The automatic size and degree. A column with fewer distinct values gets less."""

    n_basis: int
    degree: int = 3
    even: bool = False  # whether it has its full size on uniform knots, whatever the values


@dataclass(frozen=True)
class RowTotals:
    count: int
    weight: float
    unit_weight: float | None  # set where all weights are multiples of it, as for repeated rows
    input_count: int = 0  # the user's rows, before any were split or merged

    @property
    def repeated_count(self) -> int:
        """The number of rows, were whole weights written out as repeats."""
        return self.count if self.unit_weight is None else round(self.weight / self.unit_weight)


def plan_feature(
    summary: Summary, options: FeatureOptions, rule: BasisRule, rows: RowTotals
) -> Feature:
    try:
        if summary.kind == "empty":
            nothing = Marginal(np.zeros(1), np.ones(1))
            feature = Feature(options.name, CategoricalBasis(1), nothing, "empty", ())
        elif isinstance(summary, LevelSummary):
            feature = _plan_levels(summary, options, rows)
        else:
            feature = _plan_numbers(summary, options, rule, rows)
    except ValueError as error:
        raise ValueError(f"Column {options.name!r}: {error}") from None
    return replace(feature, column_label=options.column_label)


def _marginal(values: Array, weights: Array, missing_weight: float) -> Marginal:
    if missing_weight:
        values, weights = np.append(values, np.nan), np.append(weights, missing_weight)
    return Marginal(values, weights / weights.sum())


def _plan_levels(summary: LevelSummary, options: FeatureOptions, rows: RowTotals) -> Feature:
    if options.bounds is not None or options.period is not None:
        raise ValueError("it is categorical, so bounds and periodic_features do not apply")
    if any(isinstance(label, float) and np.isinf(label) for label in summary.labels):
        raise ValueError("it contains infinity")
    repeated = summary.counts > 1
    if rows.unit_weight is not None:
        repeated |= summary.weights > 1.5 * rows.unit_weight
    weights = summary.weights[repeated]
    if not repeated.all():
        weights = np.append(weights, summary.weights[~repeated].sum())
    if len(weights) > MAX_BASIS_SIZE:
        raise ValueError(f"it has {len(weights):,} levels, and the limit is {MAX_BASIS_SIZE:,}")
    return Feature(
        options.name,
        CategoricalBasis(len(weights)),
        _marginal(np.arange(len(weights)), weights, summary.missing_weight),
        summary.kind,
        tuple(label for label, kept in zip(summary.labels, repeated, strict=True) if kept),
        summary.missing_weight > 0,
    )


def _plan_numbers(
    summary: NumberSummary, options: FeatureOptions, rule: BasisRule, rows: RowTotals
) -> Feature:
    values, weights = summary.values, summary.weights
    if np.isinf(values[[0, -1]]).any():
        raise ValueError("it contains infinity")
    if np.abs(values[[0, -1]]).max() >= MAX_MAGNITUDE:
        raise ValueError(f"it contains a value too large; the limit is {MAX_MAGNITUDE:g}")
    if 0 < (span := values[-1] - values[0]) <= _LEAST_SPAN:
        raise ValueError(
            f"its values span only {span:.3g}, and the least is {_LEAST_SPAN:g}; rescale it"
        )
    low, high = options.bounds or (values[0], values[-1])
    if values[0] < low or values[-1] > high:
        raise ValueError(
            f"it runs from {values[0]:g} to {values[-1]:g}, outside its bounds ({low:g}, {high:g})"
        )
    if options.period is not None:
        low = low if options.bounds else 0.0
        high = low + options.period
        values, weights = tally(low + (values - low) % options.period, weights)
    basis = _spline_basis(values, weights, float(low), float(high), options, rule)
    count = np.clip(rows.repeated_count // _ROWS_PER_MARGINAL_VALUE, 16, _MARGINAL_VALUES)
    marginal = _marginal(*coarsen(values, weights, count), summary.missing_weight)
    return Feature(options.name, basis, marginal, summary.kind, None, summary.missing_weight > 0)


def _spline_basis(
    values: Array, weights: Array, low: float, high: float, options: FeatureOptions, rule: BasisRule
) -> Basis:
    periodic = options.period is not None
    if isinstance(options.knots, np.ndarray):
        degree = 3 if options.degree is None else options.degree
        knots = _completed(options.knots, low, high, periodic or options.bounds is not None)
        size = len(knots) - 1 + (0 if periodic else degree)
        if options.n_basis not in (None, size):
            raise ValueError(
                f"its knots give {size} basis functions, but n_basis is {options.n_basis}"
            )
    elif high - low <= _LEAST_SPAN:
        knots, degree = np.array([low, low + max(abs(low), 1.0) * 1e-12]), 0
    else:
        if rule.even and options.knots is None:
            options = replace(options, knots="uniform")
        if options.bounds and not periodic:  # far bounds must squeeze no values either
            values, weights = tally(np.r_[low, values, high], np.r_[0.0, weights, 0.0])
        size, degree = _size_and_degree(len(values[ordinary_values(values)]), options, rule)
        knots = _placed(
            values, weights, low, high, size - (0 if periodic else degree), degree, options
        )
    return (
        PeriodicBasis(knots, degree)
        if periodic
        else BSplineBasis(knots, degree, options.extrapolation or "constant")
    )


def _size_and_degree(n_distinct: int, options: FeatureOptions, rule: BasisRule) -> tuple[int, int]:
    degree, size = options.degree, options.n_basis
    if size is None:
        size = rule.n_basis if rule.even else min(rule.n_basis, n_distinct)
        degree = min(rule.degree, size - 1) if degree is None else degree
        if options.period is not None and options.degree is None:
            degree = rule.degree
        return max(size, degree + 1), degree
    degree = 3 if degree is None else degree
    if size <= degree:
        raise ValueError(f"n_basis ({size}) must be larger than degree ({degree})")
    return size, degree


def _placed(
    values: Array,
    weights: Array,
    low: float,
    high: float,
    n_spans: int,
    degree: int,
    options: FeatureOptions,
) -> Array:
    automatic_periodic = options.knots is None and options.period is not None
    if options.knots == "uniform" or automatic_periodic or len(values) < 2:
        knots = uniform_knots(low, high, n_spans)
    else:
        knots = quantile_knots(values, weights, n_spans, degree, grow=options.n_basis is None)
    # Knots that rounding cannot tell apart are merged.
    inner = np.unique(knots[1:-1])
    apart = np.diff(inner, prepend=low) > _LEAST_SPAN
    return np.r_[low, inner[apart & (high - inner > _LEAST_SPAN)], high]


def _completed(knots: Array, low: float, high: float, fixed_range: bool) -> Array:
    """Given positions, with the ends of the range added where they do not reach them."""
    if fixed_range and (knots[0] < low or knots[-1] > high):
        raise ValueError(f"its knots reach outside its bounds or period ({low:g}, {high:g})")
    return np.r_[[low] if low < knots[0] else [], knots, [high] if high > knots[-1] else []]
