"""The training data as a whole: what its partitions say together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Protocol

import numpy as np

from sepspline.execution.shard import Shard, Shards
from sepspline.execution.threads import LocalShards, Threads
from sepspline.features.feature import Feature
from sepspline.features.planning.plan import BasisRule, plan_feature
from sepspline.features.planning.target import check_output_order, plan_classes, plan_outputs
from sepspline.features.reading.table import Table
from sepspline.features.training.encoder import Encoder
from sepspline.features.training.given import ValidationRows
from sepspline.features.training.partition import Partition, Schema
from sepspline.features.training.resampling import remove_copies, resample_rows, truncate_weights
from sepspline.features.training.survey import Survey, merge_classes
from sepspline.kernels.layout import Array
from sepspline.losses import Loss

_LEAST_VALIDATION_ROWS = 5
_NO_ROWS = "No rows are left to fit: X has 0 samples, or every sample_weight is zero"


class Source(Protocol):
    """The user's rows, wherever they are."""

    table: Table  # shows the columns; it may have no rows
    threads: Threads  # for work in this process
    grouped: bool

    def read(self, schema: Schema, class_weights: dict[Any, float]) -> None: ...

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(partition, *arguments)` for every partition that has rows."""

    def survey(self) -> Survey | None:
        """Of all rows, in one pass; None if there are none."""

    def encode(self, encoder: Encoder) -> Shards:
        """The shards of all rows."""


class LocalSource:
    """Rows in this process's memory: one partition, worked on by several threads."""

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        threads: Threads,
        gradients: Any = None,
    ) -> None:
        self.table, self._rest, self.threads = Table(X), (y, sample_weight, groups), threads
        self._gradients, self.grouped = gradients, groups is not None

    def read(self, schema: Schema, class_weights: dict[Any, float]) -> None:
        partition = Partition(
            self.table, *self._rest, schema, class_weights, self.threads, self._gradients
        )
        self._partition = resample_rows(remove_copies(partition))

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [function(self._partition, *arguments)] if len(self._partition) else []

    def survey(self) -> Survey | None:
        return Survey.of(self._partition) if len(self._partition) else None

    def encode(self, encoder: Encoder) -> Shards:
        return LocalShards(encoder.shards(self._partition, whole=True), self.threads)


class TrainingData:
    """Checked and summarised rows, ready to be encoded on any bases. `loss` None classifies."""

    def __init__(
        self,
        source: Source,
        schema: Schema,
        loss: Loss | None,
        class_weight: Any,
        fit_intercept: bool,
        validation: ValidationRows | None = None,
    ) -> None:
        self.source, self.schema, class_weights = source, schema, {}
        source.read(schema, {})
        classes = None
        if class_weight is not None:
            if not (parts := source.each(Partition.class_totals)):
                raise ValueError(_NO_ROWS)
            labels, totals = merge_classes(parts)
            factors = _class_weights(class_weight, labels, totals)
            class_weights = dict(zip(labels.tolist(), factors, strict=True))
            source.read(schema, class_weights)
            classes = labels, totals * factors  # a class without weight is still a class
        if (survey := source.survey()) is None:
            raise ValueError(_NO_ROWS)
        self.rows, self.target_names = survey.rows, survey.target_names
        self.outputs, self.summaries = survey.outputs, survey.summaries
        self.n_distinct = survey.n_distinct
        self.lowest_targets = survey.lowest_targets
        if loss is None:
            assert survey.classes is not None
            self.target = plan_classes(*(classes or survey.classes), self.target_names[0])
            if schema.offset is not None:
                self.target = self.target.offset_by(
                    survey.exposure / self.rows.weight, fit_intercept
                )
        else:
            mean_exposure = survey.exposure / self.rows.weight
            self.target = plan_outputs(
                self.outputs, self.target_names, loss, fit_intercept, mean_exposure
            )
        self.validation = None if validation is None else self._read(validation, class_weights)
        if self.validation is not None:
            self.lowest_targets = np.minimum(self.lowest_targets, self.validation.lowest_targets)

    def _read(self, given: ValidationRows, class_weights: dict[Any, float]) -> Partition:
        with _naming_validation():
            check_output_order(given.y, self.target_names)
            rest = given.y, given.sample_weight, None, self.schema, class_weights
            rows, target = Partition(Table(given.X), *rest), self.target
            if len(rows) < _LEAST_VALIDATION_ROWS:
                raise ValueError(
                    f"at least {_LEAST_VALIDATION_ROWS} rows with a weight above zero are needed, "
                    f"not {len(rows)}"
                )
            if rows.classes is not None and target.classes is not None:
                if strays := set(rows.classes.tolist()) - set(target.classes.tolist()):
                    raise ValueError(f"y lacks the class {min(strays, key=str)!r}")
            elif rows.targets.shape[1] != target.n_outputs:
                raise ValueError(f"y has {target.n_outputs} outputs, not {rows.targets.shape[1]}")
            elif fault := target.loss.domain_fault(rows.targets.min()):
                raise ValueError(f"the target must be {fault} under this loss")
            for column in (column for column in rows.columns if column.labels is None):
                if np.isinf(column.values).any():
                    raise ValueError(f"Column {column.name!r} contains infinity")
        return truncate_weights(rows)

    def encode_validation(self, features: Sequence[Feature]) -> Shard:
        """Its rows may hold values that training never showed."""
        rows = self.validation
        assert rows is not None
        encoder = Encoder(features, self.target, rows.total_weight / len(rows), 0, False)
        with _naming_validation():
            return Shard.join(*encoder.shards(rows, whole=False))

    def plan(self, rule: BasisRule) -> list[Feature]:
        pairs = list(zip(self.summaries, self.schema.features, strict=True))
        threads = self.source.threads.for_rows(self.rows.count)
        return threads.map(lambda pair: plan_feature(pair[0], pair[1], rule, self.rows), pairs)

    def encode(self, features: Sequence[Feature], seed: int) -> Shards:
        mean_weight = self.rows.weight / self.rows.count
        return self.source.encode(Encoder(features, self.target, mean_weight, seed))


@contextmanager
def _naming_validation() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In X_val and y_val: {error}") from None


def _class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    if (unknown := set(class_weight) - set(labels)) and not set(labels) <= set(class_weight):
        raise ValueError(
            f"class_weight names classes that y does not hold: {sorted(unknown, key=str)}"
        )
    factors = [class_weight.get(label, 1.0) for label in labels]
    if not all(isinstance(factor, Real) and 0 <= float(factor) < np.inf for factor in factors):
        raise ValueError("class_weight must hold finite numbers, none of them negative")
    if np.count_nonzero(factors) < min(len(factors), 2):
        raise ValueError("class_weight must leave two or more classes with a positive weight")
    return np.array(factors, float)
