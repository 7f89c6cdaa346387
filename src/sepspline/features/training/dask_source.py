"""Training rows in a Dask array or data frame.

The user's partitions are never kept: each pass computes them anew, unless the user has persisted
them. Only the encoded shards stay on the workers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from sepspline.execution.cluster import Call, Cluster, TaskGraph
from sepspline.execution.cluster_shards import ClusterShards
from sepspline.execution.shard import Shard, Shards
from sepspline.execution.threads import INLINE
from sepspline.features.planning.summary import SAMPLE_ROWS
from sepspline.features.planning.target import target_array
from sepspline.features.reading.dask_blocks import Aligner, without_rows
from sepspline.features.reading.table import Table
from sepspline.features.training.encoder import Encoder
from sepspline.features.training.partition import Partition, Schema
from sepspline.features.training.resampling import resample_rows
from sepspline.features.training.survey import Survey

_Tally = tuple[list[int], Survey | None]  # each partition's rows, and the survey of them all
_CELL_BYTES, _VALUE_BYTES = 6, 8
_LEAST_SAMPLE_ROWS = 10_000  # from one partition, which may hold nearly all of the rows


def _on_partition(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    reading: tuple[list[str], Schema, dict[Any, float]],
    function: Callable[..., Any],
    *arguments: Any,
) -> Any:
    """The function's result, or None for a partition without rows."""
    (names, schema, class_weights), table = reading, Table(X)
    for name, values in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
        if getattr(values, "shape", ())[:1] not in ((), (len(table),)):
            raise ValueError(
                f"X and {name} are cut differently: a partition has {len(table)} rows in one and "
                f"{len(values)} in the other. Take both from one data frame"
            )
    if not len(table):
        return None
    if table.names != names:
        raise ValueError(f"A partition of X has the columns {table.names}, but Dask says {names}")
    partition = resample_rows(Partition(table, y, sample_weight, groups, schema, class_weights))
    return function(partition, *arguments) if len(partition) else None


def _most_basis(schema: Schema) -> int:
    return max(options.n_basis or 0 for options in schema.features)


def _surveyed(partition: Partition, n_partitions: int) -> Survey:
    most_basis = _most_basis(partition.schema)
    least = min(max(_LEAST_SAMPLE_ROWS, 16 * most_basis), SAMPLE_ROWS)
    return Survey.of(partition, max(SAMPLE_ROWS // n_partitions, least)).coarsened(most_basis)


def _tally(survey: Survey | None) -> _Tally:
    return [0 if survey is None else survey.rows.count], survey


def _merged(*tallies_and_basis: Any) -> _Tally:
    *tallies, most_basis = tallies_and_basis
    surveys = [survey for _, survey in tallies if survey is not None]
    sizes = [size for part, _ in tallies for size in part]
    return sizes, Survey.merge(surveys).coarsened(most_basis) if surveys else None


def _encoded(partition: Partition, weighted: bool, encoder: Encoder) -> Shard:
    (shard,) = encoder.shards(partition, whole=False)
    if weighted and partition.weights is None:  # all are 1 here, but perhaps not elsewhere
        shard.rows = shard.rows._replace(weights=np.full(len(partition), 1 / encoder.mean_weight))
    return shard


class DaskSource:
    threads = INLINE

    def __init__(self, X: Any, y: Any, sample_weight: Any, groups: Any, cluster: Cluster) -> None:
        if y is None:
            target_array(y, classify=False)  # refuses it
        self.table, self._cluster = Table(without_rows(X)), cluster
        aligner = Aligner(X, cluster.compute)
        given = {"y": y, "sample_weight": sample_weight, "groups": groups}
        others = [aligner.align(name, values) for name, values in given.items()]
        self._partitions = list(zip(aligner.references, *others, strict=True))
        self._tasks, self._weighted = aligner.graph.tasks, sample_weight is not None
        self.grouped = groups is not None

    def read(self, schema: Schema, class_weights: dict[Any, float]) -> None:
        self._schema, self._class_weights = schema, class_weights

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Call:
        reading = self.table.names, self._schema, self._class_weights
        return Call(_on_partition, reading, function, *arguments)

    def _on_each(self, call: Call) -> tuple[TaskGraph, list[TaskRef]]:
        graph = TaskGraph(self._tasks)
        return graph, [graph.add(call, *partition) for partition in self._partitions]

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        results = self._cluster.compute(*self._on_each(self._call(function, *arguments)))
        return [result for result in results if result is not None]

    def survey(self) -> Survey | None:
        graph, surveys = self._on_each(self._call(_surveyed, len(self._partitions)))
        tallies = [graph.add(Call(_tally), survey) for survey in surveys]
        total = graph.combine(Call(_merged, _most_basis(self._schema)), tallies)
        ((self._sizes, survey),) = self._cluster.compute(graph, [total])
        return survey

    def encode(self, encoder: Encoder) -> Shards:
        features, target = encoder.features, encoder.target
        weighted = self._weighted or bool(self._class_weights) or self._schema.exposure is not None
        graph, shards = self._on_each(self._call(_encoded, weighted, encoder))
        shards = [shard for shard, size in zip(shards, self._sizes, strict=True) if size]
        sizes = [size for size in self._sizes if size]
        n_values = 1 if target.classes is not None else target.n_outputs
        row_bytes = _CELL_BYTES * len(features) + _VALUE_BYTES * (n_values + weighted)
        return ClusterShards.arranged(self._cluster, graph, shards, sizes, row_bytes)
