"""Results for each row of a Dask collection, as another lazy collection."""

import math
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from sepspline.execution.cluster import Call
from sepspline.features.reading.dask_blocks import DaskBlocks, without_rows
from sepspline.features.reading.table import is_dask
from sepspline.kernels.layout import Array


def _apply(X: Any, call: Call) -> Any:
    return call(X)


def _indexed(values: Array, X: Any) -> Any:
    import pandas as pd  # arrays need no pandas

    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, X.index)


def _apply_to_frame(X: Any, call: Call) -> Any:
    return _indexed(call(X), X)


def _as_array(X: Any, call: Call, like: Array) -> da.Array:
    blocks, name = DaskBlocks.of(X), f"{call.name}-{uuid4().hex}"
    shared = f"model-{name}"  # one copy for each worker, not for each task
    tasks = {**blocks.tasks, shared: DataNode(shared, call)}
    for index, block in enumerate(blocks.references):
        key = (name, index, *[0] * (like.ndim - 1))
        tasks[key] = Task(key, _apply, block, TaskRef(shared))
    lengths = blocks.lengths or (math.nan,) * len(blocks.references)
    return da.Array(tasks, name, (lengths, *((size,) for size in like.shape[1:])), meta=like)


def map_rows(function: Callable[..., Array], X: Any, *arguments: Any) -> Any:
    """`function(block, *arguments)`, which must give a row for each row, over all blocks.

    A data frame gives a series or a frame with its index, since Dask cannot reliably join an array
    to it. A call without rows shows the shape of the result, and raises what it can at once.
    """
    empty = without_rows(X)
    like, call = function(empty, *arguments), Call(function, *arguments)
    if isinstance(X, da.Array) or like.ndim > 2:
        return _as_array(X, call, like)
    shared = dask.delayed(call, name=f"model-{uuid4().hex}", traverse=False)
    meta = _indexed(like, empty)
    return X.map_partitions(_apply_to_frame, shared, meta=meta, enforce_metadata=False)


def collected(*columns: Any) -> Any:
    """The columns in this process's memory, computed together so that their rows stay aligned."""
    arrays = [
        _as_array(column, Call(np.asarray), np.asarray(without_rows(column)))
        if is_dask(column) and not isinstance(column, da.Array)
        else column
        for column in columns
    ]
    return dask.compute(*arrays, traverse=False)
