"""Dask arrays and data frames as blocks of whole rows, with y and the weights cut to match."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.task_spec import DataNode, TaskRef

from sepspline.execution.cluster import Call, TaskGraph
from sepspline.features.reading.table import Table, as_array, is_dask


@dataclass(frozen=True)
class DaskBlocks:
    tasks: dict[Any, Any]
    references: list[TaskRef]
    lengths: tuple[int, ...] | None  # None where only computing them can tell

    @classmethod
    def of(cls, collection: Any) -> DaskBlocks:
        lengths = None
        if isinstance(collection, da.Array):
            if math.prod(collection.numblocks[1:]) > 1:
                collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
            lengths = None if math.isnan(collection.shape[0]) else collection.chunks[0]
        # Dask's optimiser merges small files, and would merge those of X and y differently.
        blocks = collection.to_delayed(optimize_graph=False)
        blocks = blocks.ravel() if isinstance(blocks, np.ndarray) else blocks
        return cls(dict(blocks[0].dask), [TaskRef(block.key) for block in blocks], lengths)


def without_rows(X: Any) -> Any:
    """An array or a frame with X's columns. Nothing is computed."""
    if not isinstance(X, da.Array):
        from dask.dataframe.dispatch import make_meta  # arrays need no pandas

        return make_meta(X)
    if X.ndim != 2 or math.isnan(X.shape[1]):
        raise ValueError(
            f"X must be a table with a known number of columns, but it has shape {X.shape}. Use "
            "X.reshape(-1, 1) for a single feature, or X.compute_chunk_sizes()"
        )
    Table(meta_from_array(X))  # refuses sparse blocks
    return np.empty((0, X.shape[1]), X.dtype)


def _stretches(*blocks_and_rows: Any) -> Any:
    *blocks, rows = blocks_and_rows
    parts = [_rows(block, stretch) for block, stretch in zip(blocks, rows, strict=True)]
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    import pandas as pd

    return pd.concat(parts)


def _rows(values: Any, rows: slice) -> Any:
    return getattr(values, "iloc", values)[rows]


class Aligner:
    """Gives each block of X the same rows of other arguments, by position as scikit-learn does.

    `compute` is used only to count rows, where the arguments may be cut in different places.
    """

    def __init__(self, X: Any, compute: Callable[[TaskGraph, list[TaskRef]], list[Any]]) -> None:
        self._X, self._compute = DaskBlocks.of(X), compute
        self._lengths: Sequence[int] | None = None
        self.graph, self.references = TaskGraph(self._X.tasks), self._X.references

    def _counted(self, blocks: DaskBlocks) -> Sequence[int]:
        if blocks.lengths is not None:
            return blocks.lengths
        graph, call = TaskGraph(blocks.tasks), Call(len)
        return self._compute(graph, [graph.add(call, block) for block in blocks.references])

    def _stretches_of_X(self, name: str, n_rows: int) -> list[slice]:
        self._lengths = self._lengths or self._counted(self._X)
        if sum(self._lengths) != n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: "
                f"{sum(self._lengths)} and {n_rows}"
            )
        return [slice(*ends) for ends in pairwise(accumulate(self._lengths, initial=0))]

    def _literal(self, value: Any) -> TaskRef:
        key = f"sepspline_rows-{uuid4().hex}"
        self.graph.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def align(self, name: str, values: Any) -> Sequence[TaskRef | None]:
        if values is None:
            return [None] * len(self.references)
        if is_dask(values):
            return self._align_blocks(name, DaskBlocks.of(values))
        if np.isscalar(values):
            return [self._literal(values)] * len(self.references)
        values = values if hasattr(values, "iloc") else as_array(values)
        stretches = self._stretches_of_X(name, len(values))
        return [self._literal(_rows(values, rows)) for rows in stretches]

    def _align_blocks(self, name: str, blocks: DaskBlocks) -> list[TaskRef]:
        self.graph.tasks.update(blocks.tasks)
        if len(blocks.references) == len(self.references) and blocks.lengths == self._X.lengths:
            return blocks.references
        starts = np.cumsum([0, *self._counted(blocks)])
        aligned = []
        for rows in self._stretches_of_X(name, starts[-1]):
            first = min(int(np.searchsorted(starts, rows.start, "right")), len(starts) - 1) - 1
            stop = max(int(np.searchsorted(starts, rows.stop)), first + 1)
            within = [slice(max(rows.start - at, 0), rows.stop - at) for at in starts[first:stop]]
            aligned.append(self.graph.add(Call(_stretches, within), *blocks.references[first:stop]))
        return aligned
