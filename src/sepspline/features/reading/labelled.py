"""Rows and parameters whose entries carry labels, which must never be read by position."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_series

from sepspline.kernels.layout import Array


def by_label(values: Any) -> Mapping[Any, Any] | None:
    """The entries of a dict, a Series, a named tuple or a record; None for anything else."""
    if isinstance(values, Mapping):
        return values
    if isinstance(values, np.void) and values.dtype.names:
        return {name: values[name] for name in values.dtype.names}
    if hasattr(type(values), "_fields"):
        return dict(zip(values._fields, values, strict=True))
    if not is_pandas_like_series(values):
        return None
    if not values.index.is_unique:
        raise ValueError(f"A Series has the label {values.index.value_counts().index[0]!r} twice")
    return dict(zip(values.index, values.array, strict=True))


def are_labels(keys: Sequence[Any]) -> bool:
    """0, 1, 2, ... in order is what pandas calls columns and entries that have no labels."""
    return any(key != position for position, key in enumerate(keys))


def are_names(keys: Sequence[Any]) -> bool:
    return not all(isinstance(key, int | np.integer) for key in keys)


def by_feature(values: Any, parameter: str) -> Any:
    """A parameter with an entry for each feature: as a dict if it has labels, else as it is."""
    if isinstance(values, Mapping) or (entries := by_label(values)) is None:
        return values
    if not are_labels(list(entries)):
        return list(entries.values())
    if not are_names(list(entries)):
        raise ValueError(
            f"{parameter} is a Series whose integer labels may or may not be positions; "
            "pass a list, or a dict by name or position"
        )
    return entries


def labelled_rows(rows: Any) -> tuple[list[Any], Array] | None:
    """The labels of the first row, and all rows in that order; None if the rows have no labels."""
    if isinstance(rows, np.ndarray):
        if rows.dtype.names is None or rows.ndim != 1 or not len(rows):
            return None
    elif not isinstance(rows, list | tuple) or all(
        by_label(row) is None for row in dict(zip(map(type, rows), rows, strict=True)).values()
    ):
        return None
    entries = [by_label(row) or {} for row in rows]
    keys = list(entries[0])
    for at, row in enumerate(entries):
        if row.keys() != entries[0].keys():
            raise ValueError(f"Row {at} of X has the labels {list(row)}, but row 0 has {keys}")
    cells = chain.from_iterable(map(row.__getitem__, keys) for row in entries)
    return keys, np.fromiter(cells, object).reshape(len(entries), len(keys))
