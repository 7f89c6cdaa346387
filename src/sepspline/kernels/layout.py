"""The arrays that kernels work on. Their shapes are stated here, once.

With n rows, D features, K outputs, and the rank padded to R, a multiple of the lane count:

- A *piece* is an interval of one feature on which `width` basis functions are polynomials.
- A *cell* is a feature's value as a piece (2 bytes) and a position within it (4 bytes).
- *Parameters* are one matrix of R columns: every feature's coefficients, then K rows of term
  weights, then the K intercepts, padded to whole rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
CACHE_LINE = 64
_LINE_PAIR = 2 * CACHE_LINE  # CPUs fetch lines two at a time
SEARCH_PADDING = 32
SINGLE, SCATTERED, CONSECUTIVE = range(3)
_WORKSPACE_BYTES = 12_000
_MAX_SLOTS = 4
_PREDICTED_CELLS = 8192


class Locator(NamedTuple):
    """Finds the piece and the position of a raw value. A feature's last piece holds NaN."""

    first_piece: Array  # (D + 1,)
    starts: Array  # (pieces + SEARCH_PADDING,) the lowest value in each piece
    origins: Array  # (pieces,) the value at position 0
    slopes: Array  # (pieces,) position per unit of value
    periods: Array  # (D,) 0 where not periodic
    limits: Array  # (D, 2) values outside are refused


class Layout(NamedTuple):
    """Turns cells into basis weights and places in the parameters.

    The lengths of the three tuples are part of their types, so kernels see them as constants.
    """

    lanes: tuple[int, ...]
    width: tuple[int, ...]
    simple: tuple[int, ...]  # empty unless there is one output and one vector holds all terms
    first_piece: Array  # (D + 1,)
    wide: Array  # (D,) SINGLE (0), SCATTERED or CONSECUTIVE: the basis functions of each piece
    offsets: Array  # (pieces, width) flat index of each basis function's coefficients
    polynomials: Array  # (pieces, power, width)
    rank: int  # R
    n_outputs: int
    weights_at: int  # flat index of the term weights
    intercepts_at: int


class Rows(NamedTuple):
    """Encoded training rows."""

    pieces: Array  # (n, D) uint16
    positions: Array  # (n, D) float32
    targets: Array  # (n, K), or (n, 1) class indices
    weights: Array  # (n,), or empty where all are 1
    offsets: Array  # (n,) added to the raw prediction, or empty


class Workspace(NamedTuple):
    """Scratch for a few rows, one in each slot, so that the CPU can overlap their work."""

    addresses: Array  # (slots, D) a cell's piece and its first offset, in one word for one store
    basis: Array  # (slots, D, width)
    factors: Array  # (slots, D, R)
    prefixes: Array  # (slots, D + 1, R) products of the factors before each; the last is the terms
    raw: Array  # (slots, K) raw predictions
    slope: Array  # (slots, K) derivative of the loss
    curvature: Array  # (slots, K)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros on cache lines of their own, for every array that a kernel writes to often.

    A vector that straddles two lines costs twice as much, and two threads that write to one line
    stall each other.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 2 * _LINE_PAIR, np.uint8)
    start = -buffer.ctypes.data % _LINE_PAIR
    return buffer[start : start + size].view(dtype).reshape(shape)


def aligned_copy(values: Array, dtype: DTypeLike | None = None) -> Array:
    copy = aligned_zeros(values.shape, dtype or values.dtype)
    copy[...] = values
    return copy


def new_workspace(layout: Layout) -> Workspace:
    dtype, n_features = layout.polynomials.dtype, len(layout.wide)
    row_bytes = 2 * (n_features + 1) * layout.rank * dtype.itemsize
    slots = min(max(_WORKSPACE_BYTES // row_bytes, 2), _MAX_SLOTS)
    return Workspace(
        aligned_zeros((slots, n_features), np.int64),
        aligned_zeros((slots, n_features, len(layout.width)), dtype),
        aligned_zeros((slots, n_features, layout.rank), dtype),
        aligned_copy(np.ones((slots, n_features + 1, layout.rank), dtype)),
        *aligned_zeros((3, slots, layout.n_outputs), float),
    )


def cell_workspace(layout: Layout) -> Workspace:
    """Room for the basis weights of many rows, and for nothing else."""
    n_features, unused = len(layout.wide), np.zeros((0, 0))
    slots = max(_PREDICTED_CELLS // max(n_features, 1), 1)
    basis = aligned_zeros((slots, n_features, len(layout.width)), layout.polynomials.dtype)
    return Workspace(aligned_zeros((slots, n_features), np.int64), basis, *[unused] * 5)
