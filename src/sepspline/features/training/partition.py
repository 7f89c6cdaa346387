"""One in-memory part of the training data: read once, checked and summarised."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sepspline.execution.threads import INLINE, Threads
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.encoding.folds import group_hashes
from sepspline.features.planning.plan import FeatureOptions
from sepspline.features.planning.summary import (
    LevelSummary,
    NumberSummary,
    Summary,
    common_unit,
)
from sepspline.features.planning.target import (
    OutputSummary,
    read_classes,
    read_numbers,
    target_array,
)
from sepspline.features.reading.table import Table, as_array, read_array, read_exposure, read_offset
from sepspline.features.reading.values import EXACT_INTEGERS, merged_integers
from sepspline.features.training.gradients import check_gradients, read_gradients
from sepspline.kernels.codes import code_totals
from sepspline.kernels.encode import scan_block
from sepspline.kernels.layout import Array

MAX_TOTAL_WEIGHT = 1e305


@dataclass(frozen=True)
class Schema:
    """How to read the training data."""

    features: Sequence[FeatureOptions]
    exposure: int | None  # the column's position
    offset: int | None
    link: str  # "logit" for any number of classes
    constrained: bool = False
    is_cross_validated: bool = False  # whether rows are resampled to count as independent
    has_counts: bool = False  # whether the loss is Poisson's

    @property
    def classify(self) -> bool:
        return self.link == "logit"


def _per_row(values: Any, name: str, n_rows: int) -> Array:
    array = as_array(values)
    if array.shape != (n_rows,):
        raise ValueError(
            f"{name} must have shape ({n_rows},), like the rows of X, not {array.shape}"
        )
    return array


def _read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    column = read_array("sample_weight", _per_row(given, "sample_weight", n_rows))
    weights = column.values.astype(float)
    if column.kind != "number" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must hold finite numbers, none of them negative")
    if np.sum(weights / MAX_TOTAL_WEIGHT) > 1:
        raise ValueError(f"sample_weight sums to more than the limit of {MAX_TOTAL_WEIGHT:g}")
    return weights


class Partition:
    """Rows of zero weight are gone before anything else looks at them."""

    def __init__(
        self,
        table: Table,
        y: Any,
        sample_weight: Any,
        groups: Any,
        schema: Schema,
        class_weights: dict[Any, float],
        threads: Threads = INLINE,
        gradients: Any = None,
    ) -> None:
        values, self.target_names = target_array(y, schema.classify)
        if len(values) != len(table):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {len(table)} and {len(values)}"
            )
        weights = _read_weights(sample_weight, len(table))
        groups = None if groups is None else _per_row(groups, "groups", len(table))
        if gradients is not None:
            gradients = read_gradients(gradients, table, len(self.target_names))
        kept = np.True_ if weights is None else weights > 0
        exposure = None
        if schema.exposure is not None:
            exposure = np.zeros(len(table))
            rows = np.flatnonzero(np.broadcast_to(kept, len(table)))
            exposure[rows] = read_exposure(
                table if kept.all() else table.take(rows), schema.exposure
            )
            if read_numbers(values[kept & (exposure == 0)], self.target_names).any():
                name = table.names[schema.exposure]
                raise ValueError(f"The exposure column {name!r} is 0 in a row whose target is not")
            kept = kept & (exposure > 0)
        if dropped := [label for label, weight in class_weights.items() if weight == 0]:
            kept = kept & ~np.isin(values, dropped)
        if not kept.all():
            rows = np.flatnonzero(kept)
            table, values = table.take(rows), values[rows]
            weights, groups, exposure, gradients = (
                a if a is None else a[rows] for a in (weights, groups, exposure, gradients)
            )
        if weights is not None and (weights == 1).all():
            weights = None  # so that a mask gives the model of the kept rows to the last bit
        offsets = None if schema.offset is None else read_offset(table, schema.offset, schema.link)
        if offsets is not None and schema.link != "identity":  # a factor on the mean, or the odds
            exposure = np.exp(offsets) * (1.0 if exposure is None else exposure)
        self.schema, self.table, self.weights, self.exposure = schema, table, weights, exposure
        self.groups = None if groups is None else group_hashes(groups)
        self.threads = threads.for_rows(len(table))
        self.columns = self.threads.map(
            lambda options: table.column(options.position, options.categorical), schema.features
        )
        self.gradients: Array | None = gradients
        if gradients is not None:
            check_gradients(gradients, self.columns)
        self.classes: Array | None = None
        self.sample_weights = weights  # without the class weights
        self.input_count = len(table)
        self.lowest_targets = np.zeros(0)
        if schema.classify:
            self.classes, self.targets = read_classes(values, self.target_names[0], self.threads)
            if class_weights:
                factors = np.array(
                    [class_weights.get(label, 1.0) for label in self.classes.tolist()]
                )
                self.weights = factors[self.targets] * (1.0 if weights is None else weights)
        else:
            self.targets = read_numbers(values, self.target_names)
            self.lowest_targets = self.targets.min(axis=0, initial=np.inf)
            if offsets is not None and schema.link == "identity":
                self.targets = self.targets - offsets[:, None]

    def __len__(self) -> int:
        return len(self.table)

    def select_rows(self, rows: Array, weight_factors: Array | None = None) -> Partition:
        """These rows, which may repeat, with their weights multiplied by `weight_factors`."""
        result = copy(self)
        result.table = self.table.take(rows)
        result.columns = [replace(column, values=column.values[rows]) for column in self.columns]
        for name in ("targets", "weights", "sample_weights", "exposure", "groups", "gradients"):
            if (values := getattr(self, name)) is not None:
                setattr(result, name, values[rows])
        if weight_factors is not None:
            result.weights = weight_factors * (1.0 if result.weights is None else result.weights)
        return result

    def weigh(self, values: Array) -> Array:
        """The weighted sum over rows."""
        return np.asarray(values.sum(axis=0) if self.weights is None else self.weights @ values)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def total_exposure(self) -> float:
        """For classes, whose exposure multiplies the odds, the total of its probabilities."""
        if self.exposure is None:
            return self.total_weight
        return float(self.weigh(self.exposure / (1 + self.schema.classify * self.exposure)))

    def unit_weight(self) -> float | None:
        return 1.0 if self.weights is None else common_unit(self.weights)

    def class_totals(self) -> tuple[Array, Array]:
        """The sorted labels, and the weight of each."""
        assert self.classes is not None
        return self.classes, code_totals(self.targets, len(self.classes), self.weights)

    def summarise_outputs(self, sample: Array | slice) -> list[OutputSummary]:
        return [OutputSummary.of(column, self.weights, sample) for column in self.targets.T]

    def _check_integers_apart(self, position: int, floats: Array) -> None:
        _, which, counts = np.unique(floats, return_inverse=True, return_counts=True)
        rows = np.flatnonzero((counts[which] > 1) & (np.abs(floats) >= EXACT_INTEGERS))
        exact = self.table.take(rows).column(position, as_labels=True).labels if len(rows) else []
        if pair := merged_integers(exact or []):
            raise ValueError(
                f"Column {self.table.names[position]!r} holds {pair[0]} and {pair[1]}, which are "
                "one number in floating point; name it in categorical_features if they are "
                "labels, or else subtract its least value"
            )

    def summarise_features(self, sample: Array | slice) -> list[Summary]:
        numeric = [column for column in self.columns if column.labels is None]
        values = NumericColumns.of(self.table, [column.values for column in numeric])

        def scan(slices: list[slice]) -> Array:
            found = np.array([np.inf, -np.inf, 0.0])[:, None] * np.ones(len(numeric))
            for rows in slices:
                weights = np.zeros(0) if self.weights is None else self.weights[rows]
                scan_block(values.block(rows), weights, *found)
            return found

        scans = np.array(self.threads.map(scan, values.tasks()))
        ranges = np.column_stack(
            [scans[:, 0].min(axis=0), scans[:, 1].max(axis=0), scans[:, 2].sum(axis=0)]
        )
        found = {column.name: row for column, row in zip(numeric, ranges, strict=True)}
        for options, column in zip(self.schema.features, self.columns, strict=True):
            if column.labels is None and np.abs(found[column.name][:2]).max() >= EXACT_INTEGERS:
                self._check_integers_apart(options.position, column.values.astype(float))
        total = self.total_weight
        weights = None if self.weights is None else self.weights[sample]

        def summarise(column: Any) -> Summary:
            if column.labels is not None:
                return LevelSummary.of(column, self.weights)
            span, missing = found[column.name][:2], found[column.name][2]
            totals = span, max(total - missing, 1e-15 * total), missing  # whatever the rounding
            summary = NumberSummary.of_sample(column.kind, column.values[sample], weights, *totals)
            if isinstance(sample, slice) or not summary.is_sparse:
                return summary
            return NumberSummary.of_sample(column.kind, column.values, self.weights, *totals)

        return self.threads.map(summarise, self.columns)
