"""The targets' known derivatives, which a user may give beside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepspline.features.reading.labelled import labelled_rows
from sepspline.features.reading.table import Column, Table, as_array, read_array
from sepspline.kernels.layout import Array


def _numbers(column: Column) -> Array:
    if column.kind not in ("number", "empty"):
        raise ValueError(f"gradients must be numbers, but those of {column.name!r} are not")
    return column.numbers().astype(float)


def read_gradients(given: Any, table: Table, n_outputs: int) -> Array:
    """(n, D, K). A frame with names goes by them, and may leave features out."""
    (n_rows, width), names = table.shape, table.names
    own = Table(given) if np.ndim(given) == 2 or labelled_rows(given) else None
    numbered = own is not None and own.keys and table.labelled and not table.named
    if own is not None and (own.labelled or numbered) and len(own) == n_rows:
        keys: list[Any] = own.names if own.named else own.keys
        known: list[Any] = names if own.named else table.keys or list(range(width))
        if strays := [key for key in keys if key not in known]:
            raise ValueError(f"gradients has the column {strays[0]!r}, which X lacks")
        values = np.full((n_rows, width), np.nan)
        for at, key in enumerate(keys):
            values[:, known.index(key)] = _numbers(own.column(at))
    else:
        values = as_array(given)
    wanted = (n_rows, width, n_outputs)
    if values.shape != wanted and (n_outputs > 1 or values.shape != wanted[:2]):
        raise ValueError(
            f"gradients must have shape {wanted if n_outputs > 1 else wanted[:2]}, with a column "
            f"for each of X's ({names[0]!r} to {names[-1]!r}), not {values.shape}. "
            "Give NaN where one is unknown"
        )
    columns = np.moveaxis(values.reshape(wanted), 1, 0).reshape(width, -1)
    numbers = [_numbers(read_array(*pair)) for pair in zip(names, columns, strict=True)]
    return np.moveaxis(np.reshape(numbers, (width, n_rows, n_outputs)), 0, 1)


def check_gradients(gradients: Array, columns: Sequence[Column]) -> None:
    for column, own in zip(columns, np.moveaxis(gradients, 1, 0), strict=True):
        if np.isinf(own).any():
            raise ValueError(f"The gradients of {column.name!r} contain infinity")
        if column.labels is not None and not np.isnan(own).all():
            raise ValueError(f"{column.name!r} is a category, so its gradients must be NaN")
