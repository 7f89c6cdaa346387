"""Targets: read, checked, summarised, and put on a unit-free scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from sepspline.execution.threads import Threads
from sepspline.features.planning.summary import NumberSummary, merge_summaries, tally
from sepspline.features.reading.table import Table, as_array, read_array
from sepspline.features.reading.values import KIND_WORDS
from sepspline.kernels.layout import Array
from sepspline.losses import Loss, classification_loss, weighted_quantile

MAX_OUTPUTS = 1000
MAX_TARGET = 1e150
_MAD_TO_DEVIATION = 1.4826
_NEGLIGIBLE = 1e-12
_BLOCK_ROWS = 100_000


def target_array(y: Any, classify: bool, limit: int = MAX_OUTPUTS) -> tuple[Array, list[str]]:
    """The targets as (n,) labels or (n, K) values, and a name for each column."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    values = as_array(y)
    if classify:
        values = column_or_1d(values, warn=True)
    if values.ndim not in (1, 2) or 0 in values.shape[1:] or np.prod(values.shape[1:]) > limit:
        more = "; more need loss='squared_error' and rows in memory" * (limit == MAX_OUTPUTS)
        raise ValueError(f"y must have 1 to {limit} columns, but its shape is {values.shape}{more}")
    if values.ndim == 2:
        table = Table(y)
        return values, table.names if table.named else [f"y{k}" for k in range(values.shape[1])]
    name = getattr(y, "name", None)
    return values if classify else values[:, None], [
        name if isinstance(name, str) and name else "y"
    ]


def check_output_order(y: Any, fitted: Sequence[Any]) -> None:
    """Outputs are compared by position, so a frame must not have them in another order."""
    given = list(map(str, getattr(y, "column_names", getattr(y, "columns", ()))))
    if given != list(fitted) and set(given) == set(fitted):
        raise ValueError(f"y must have its columns in the order of training: {list(fitted)}")


def subject(name: str) -> str:
    return "The target y" if name == "y" else f"The target y ({name!r})"


def read_numbers(values: Array, names: Sequence[str]) -> Array:
    if values.dtype.kind not in "biuf":
        columns = [read_array(name, column) for name, column in zip(names, values.T, strict=True)]
        for column in columns:
            if column.kind not in ("number", "empty"):
                raise ValueError(
                    f"{subject(column.name)} holds {KIND_WORDS[column.kind]}, not numbers"
                )
        values = np.column_stack([column.numbers() for column in columns])
    values = values.astype(float, copy=False)
    sizes = np.maximum(-values.min(axis=0, initial=0), values.max(axis=0, initial=0))
    for k in np.flatnonzero(~(sizes <= MAX_TARGET)).tolist():
        raise ValueError(
            f"{subject(names[k])} contains NaN, infinity or a value above {MAX_TARGET:g}"
        )
    return values


def read_classes(values: Array, name: str, threads: Threads) -> tuple[Array, Array]:
    """The sorted labels, and each row's index into them."""
    missing = ValueError(f"{subject(name)} contains NaN, infinity or missing labels")
    if values.dtype == object:
        column = read_array(name, values, as_labels=True)
        if (column.values < 0).any():
            raise missing
        distinct = values[np.unique(column.values, return_index=True)[1]]
        if column.kind == "number":
            whole = all(isinstance(label, int) for label in column.labels or ())
            distinct = (as_array if whole else np.array)(distinct.tolist())
        try:
            order = np.argsort(distinct)
        except TypeError as error:
            raise ValueError(f"{subject(name)} has labels that cannot be sorted: {error}") from None
        classes, codes = distinct[order], np.argsort(order)[column.values]
    else:
        blocks = np.array_split(values, len(values) // _BLOCK_ROWS + 1)
        classes = np.unique(np.concatenate(threads.map(np.unique, blocks)))
        narrow = np.min_scalar_type(-len(classes))
        codes = np.concatenate(
            threads.map(lambda block: np.searchsorted(classes, block).astype(narrow), blocks)
        )
    if classes.dtype.kind in "fMm" and not np.isfinite(classes).all():
        raise missing
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(
            f"Unknown label type: continuous. {subject(name)} holds fractions: use "
            "SeparableSplineRegressor, or give the labels as text"
        )
    return classes, codes


@dataclass(frozen=True)
class OutputSummary:
    """One output's exact weighted moments, and its distribution."""

    weight: float
    mean: float
    deviation: float
    distribution: NumberSummary

    @classmethod
    def of(cls, values: Array, weights: Array | None, sample: Array | slice) -> OutputSummary:
        weight = float(len(values) if weights is None else weights.sum())
        span = np.array([values.min(), values.max()])
        shares = None if weights is None else weights / weight
        mean = float(np.clip(np.average(values, weights=shares), *span))
        unit = float(span[1] - span[0]) or 1.0  # squares of tiny values would underflow
        variance = np.average(np.square((values - mean) / unit), weights=shares)
        sampled = None if weights is None else weights[sample]
        distribution = NumberSummary.of_sample("number", values[sample], sampled, span, weight, 0.0)
        return cls(weight, mean, unit * float(np.sqrt(variance)), distribution)

    @classmethod
    def merge(cls, parts: Sequence[OutputSummary]) -> OutputSummary:
        if len(parts) == 1:
            return parts[0]
        weights, means, deviations = np.array([(p.weight, p.mean, p.deviation) for p in parts]).T
        mean = np.average(means, weights=weights)
        variance = np.average(deviations**2 + (means - mean) ** 2, weights=weights)
        distribution = merge_summaries([part.distribution for part in parts], "y")
        assert isinstance(distribution, NumberSummary)
        return cls(weights.sum(), mean, np.sqrt(variance), distribution)


@dataclass(frozen=True)
class Target:
    """Solvers fit (y - shift) / scale. A user's raw prediction is theirs * gain + lift."""

    loss: Loss
    shift: Array
    scale: Array
    gain: Array
    lift: Array
    constant: Array  # the best constant raw prediction, on the solvers' scale
    exposure_unit: float = 1.0
    classes: Array | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.constant)

    def offset_by(self, probability: float, fit_intercept: bool) -> Target:
        """For two classes, under offsets whose probabilities have this mean."""
        if self.loss.link != "logit":
            raise ValueError(f"offset needs two classes, but y has {self.n_outputs}")
        centre = self.loss.best_constant(np.array([probability]), np.ones(1))
        if fit_intercept:
            return replace(self, lift=-centre, exposure_unit=float(np.exp(centre[0])))
        return replace(self, constant=self.constant - centre)

    @property
    def metric(self) -> str:
        """The name of `error`."""
        if self.loss.classifies:
            return "log loss"
        return "pinball loss" if self.loss.name == "quantile" else "RMSE"

    def error(self, targets: Array, raw: Array, weights: Array) -> float:
        """In the user's units, from targets and raw predictions on the solvers' scale."""
        if self.loss.classifies:
            return float(np.average(self.loss.evaluate(targets, raw)[0], weights=weights))
        unit = self.scale.max()  # squares of the user's values could overflow
        pair = (part * (self.scale / unit) for part in (targets, self.loss.inverse_link(raw)))
        if self.metric == "RMSE":
            squares = np.square(np.subtract(*pair)).mean(axis=1)
            return float(unit * np.average(squares, weights=weights) ** 0.5)
        losses = self.loss.evaluate(*pair)[0] / self.n_outputs
        return float(unit * np.average(losses, weights=weights))


def plan_classes(classes: Array, weights: Array, name: str) -> Target:
    if len(classes) < 2:
        raise ValueError(f"{subject(name)} has only one class; a classifier needs two or more")
    if len(classes) > MAX_OUTPUTS:
        raise ValueError(
            f"{subject(name)} has {len(classes):,} classes; the limit is {MAX_OUTPUTS}"
        )
    loss = classification_loss(len(classes))
    constant = loss.best_constant(np.arange(len(classes)), weights)
    ones = np.ones_like(constant)
    return Target(loss, np.zeros(1), np.ones(1), ones, 0 * ones, constant, classes=classes)


def _centre_and_spread(output: OutputSummary, robust: bool, centred: bool) -> tuple[float, float]:
    centre, spread = output.mean, output.deviation
    if robust:
        values, weights = output.distribution.values, output.distribution.weights
        centre = weighted_quantile(values, weights, 0.5 + 1e-9)
        distances, weights = tally(np.abs(values - centre), weights)
        if distances[-1]:  # ties at the median say nothing of the scale
            apart = distances > 0
            spread = _MAD_TO_DEVIATION * weighted_quantile(
                distances[apart], weights[apart], 0.5 + 1e-9
            )
    # An intercept fits a constant target alone: whatever a solver adds must not show.
    return centre, spread or (abs(centre) or 1.0) * (_NEGLIGIBLE if centred else 1.0)


def plan_outputs(
    outputs: Sequence[OutputSummary],
    names: Sequence[str],
    loss: Loss,
    fit_intercept: bool,
    mean_exposure: float,
) -> Target:
    for output, name in zip(outputs, names, strict=True):
        if fault := loss.domain_fault(output.distribution.values[0]):
            lowest = output.distribution.values[0]
            raise ValueError(
                f"{subject(name)} must be {fault} under this loss, but it holds {lowest:g}"
            )
        if loss.link == "log" and output.mean == 0:
            raise ValueError(f"{subject(name)} is all zero, which a log link cannot fit")
    means, zeros = np.array([output.mean for output in outputs]), np.zeros(len(outputs))
    if loss.link == "log":
        level = np.log(means / mean_exposure)
        if fit_intercept:
            return Target(loss, zeros, means, zeros + 1, level, zeros, mean_exposure)
        return Target(loss, zeros, zeros + 1, zeros + 1, zeros, level)
    centres, scale = np.array(
        [_centre_and_spread(output, loss.robust, fit_intercept) for output in outputs]
    ).T
    shift = centres if fit_intercept else zeros
    constant = (means - shift) / scale
    if loss.robust:
        for k, output in enumerate(outputs):
            values = (output.distribution.values - shift[k]) / scale[k]
            constant[k] = loss.best_constant(values, output.distribution.weights)[0]
    return Target(loss, shift, scale, scale, shift, constant)
