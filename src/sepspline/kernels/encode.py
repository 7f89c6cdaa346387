"""From raw values to cells, and straight to predictions.

A block of raw values is a flat array with the strides of its rows and columns, so that one
compilation serves row-major arrays and the columns of a data frame.
"""

import math
from typing import NamedTuple

import numpy as np

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.lanes import count_reached, item, load, maximum, minimum, store, total, zeros
from sepspline.kernels.layout import SEARCH_PADDING, Array, Layout, Locator, Workspace
from sepspline.kernels.row import term_products, weigh_cell

# Linear extrapolation saturates, so that no finite input gives infinity minus infinity.
MAX_POSITION = 1e100
MAX_PRODUCT = 1e150
_ROWS_AT_ONCE = 256
_SEARCH_SPAN = 160
_SEARCH_LANES = (0,) * SEARCH_PADDING


class Block(NamedTuple):
    values: Array  # flat, read-only float64
    n_rows: int
    row_stride: int
    column_stride: int


@helper
def locate(locator: Locator, d: int, value: float) -> tuple[int, float]:
    """The piece of feature d that holds `value`, counted over all features, and the position."""
    piece = item(locator.first_piece, d)
    count = item(locator.first_piece, d + 1) - piece - 1
    if math.isnan(value):
        return piece + count, 0.0
    period = item(locator.periods, d)
    if period:
        start = item(locator.origins, piece)
        if not start <= value < start + period:
            value = start + (value - start) % period
    # Bisection's branches cannot be foreseen, so its last steps are one vector comparison.
    while count > _SEARCH_SPAN:
        half = count >> 1
        piece += half * (item(locator.starts, piece + half) <= value)
        count -= half
    like = zeros(locator.starts, _SEARCH_LANES)
    reached = 0
    for ahead in range(1, count, len(_SEARCH_LANES)):
        reached += count_reached(load(like, locator.starts, piece + ahead), value)
    piece += min(reached, count - 1)
    distance = min(max(value - item(locator.origins, piece), -1e308), 1e308)
    return piece, min(max(distance * item(locator.slopes, piece), -MAX_POSITION), MAX_POSITION)


@kernel
def scan_block(block: Block, weights: Array, low: Array, high: Array, missing: Array) -> None:
    """Widen each column's range, and add the weight of its missing values."""
    for start in range(0, block.n_rows, _ROWS_AT_ONCE):
        for d in range(len(low)):
            least, most = low[d], high[d]
            for row in range(start, min(start + _ROWS_AT_ONCE, block.n_rows)):
                value = item(block.values, row * block.row_stride + d * block.column_stride)
                least = value if value < least else least
                most = value if value > most else most
                if math.isnan(value):
                    missing[d] += weights[row] if len(weights) else 1.0
            low[d], high[d] = least, most


@kernel
def encode_block(
    locator: Locator, block: Block, places: Array, pieces: Array, positions: Array
) -> None:
    """Write the cells of row i to row `places[i]` of `pieces` and `positions`."""
    n_features = len(locator.periods)
    for start in range(0, block.n_rows, _ROWS_AT_ONCE):
        for d in range(n_features):
            first = locator.first_piece[d]
            for row in range(start, min(start + _ROWS_AT_ONCE, block.n_rows)):
                value = item(block.values, row * block.row_stride + d * block.column_stride)
                piece, position = locate(locator, d, value)
                cell = item(places, row) * n_features + d
                pieces.flat[cell] = piece - first
                positions.flat[cell] = position


@kernel
def hash_rows(pieces: Array, positions: Array, seed: int, hashes: Array) -> None:
    """A well-mixed number for each row, equal for rows with equal cells."""
    for row in range(len(pieces)):
        mixed = np.uint64(seed)
        for d in range(pieces.shape[1]):
            cell = (np.int64(pieces[row, d]) << 16) + np.int64(positions[row, d] * 65521.0)
            mixed = (mixed ^ np.uint64(cell)) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        hashes[row] = (mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)


@kernel
def evaluate_block(
    locator: Locator,
    layout: Layout,
    block: Block,
    work: Workspace,
    parameters: Array,
    raw: Array,
    terms: Array,
) -> int:
    """Fill `raw` (n, K), and `terms` (n, R) unless it is empty.

    Returns -1, or a feature that has a value outside its limits.
    """
    n_features, n_outputs, slots = len(layout.wide), layout.n_outputs, len(work.addresses)
    like = zeros(parameters, layout.lanes)
    for start in range(0, block.n_rows, slots):
        count = min(slots, block.n_rows - start)
        for d in range(n_features):
            for slot in range(count):
                at = (start + slot) * block.row_stride + d * block.column_stride
                value = item(block.values, at)
                if value < locator.limits[d, 0] or value > locator.limits[d, 1]:
                    return d
                piece, position = locate(locator, d, value)
                weigh_cell(layout, work, slot * n_features + d, piece, position)
        for slot in range(count):
            for k in range(n_outputs):
                raw[start + slot, k] = item(parameters, layout.intercepts_at + k)
        # Terms in the outer loop, so that one vector's coefficients stay in the cache.
        for term in range(0, layout.rank, len(layout.lanes)):
            for slot in range(count):
                product = term_products(layout, parameters, work, slot, term)
                product = maximum(minimum(product, MAX_PRODUCT), -MAX_PRODUCT)
                if len(terms):
                    store(terms, (start + slot) * layout.rank + term, product)
                for k in range(n_outputs):
                    weights = load(like, parameters, layout.weights_at + k * layout.rank + term)
                    raw.flat[(start + slot) * n_outputs + k] += total(weights * product)
    return -1


@kernel
def locate_values(locator: Locator, values: Array, pieces: Array, positions: Array) -> None:
    """Locate values of the locator's first feature, in full precision."""
    for row in range(len(values)):
        pieces[row], positions[row] = locate(locator, 0, values[row])
