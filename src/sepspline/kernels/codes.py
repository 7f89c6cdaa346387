"""Loops over integer codes, for which NumPy would widen a copy and hold the GIL."""

import numpy as np

from sepspline.kernels.compiler import kernel
from sepspline.kernels.layout import Array, aligned_zeros


@kernel
def _add_by_code(codes: Array, weights: Array, totals: Array) -> None:
    for row in range(len(codes)):
        totals[codes[row]] += weights[row] if len(weights) else 1.0


def code_totals(codes: Array, size: int, weights: Array | None = None) -> Array:
    """The weight, or else the rows, of each of `size` codes. Code -1 is the last."""
    totals = aligned_zeros((size,), float)
    _add_by_code(codes, np.zeros(0) if weights is None else weights, totals)
    return totals


@kernel
def _renumber(codes: Array, numbers: Array, seen: Array) -> int:
    count = 0
    for row in range(len(codes)):
        code = codes[row]
        if code >= 0:
            if numbers[code] < 0:
                numbers[code], seen[count] = count, code
                count += 1
            codes[row] = numbers[code]
    return count


def by_first_appearance(codes: Array, size: int) -> tuple[Array, Array]:
    """Codes below `size` numbered as they appear, and the old code of each new one. -1 stays."""
    renumbered, seen = codes.copy(), np.empty(size, np.int64)
    return renumbered, seen[: _renumber(renumbered, np.full(size, -1), seen)]


@kernel
def _list_rows(codes: Array, wanted: Array, rows: Array) -> int:
    count = 0
    for row in range(len(codes)):
        rows[count] = row
        count += wanted[codes[row]]
    return count


def rows_with(codes: Array, wanted: Array) -> Array:
    """The int32 indices of the rows whose code is True in `wanted`."""
    rows = np.empty(len(codes), np.int32)
    return rows[: _list_rows(codes, wanted, rows)]
