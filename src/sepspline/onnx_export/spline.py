"""A `SeparableSpline` as ONNX nodes: the steps of the prediction kernel, on blocks of rows.

Scanning over blocks keeps the runtime's memory independent of the number of rows. With B rows in
a block, and W basis functions on each piece, values are (D, B).
"""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, numpy_helper

from sepspline.basis import MAX_POSITION, MAX_PRODUCT, Locator, Pieces, build_locator
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array
from sepspline.onnx_export.graph import DOUBLE, GraphBuilder

_BLOCK_TERMS = 65_536  # rows times rank: a block's coefficients stay in the cache
_MAX_BLOCK_ROWS = 1024
_DENSE_SIZE = 128  # up to here one dense product beats a small one for each row


def add_function(
    graph: GraphBuilder, function: SeparableSpline, values: list[str], n_rows: str
) -> str:
    """Raw predictions (n, K), from each feature's encoded values (n,). `n_rows` is (1,)."""
    intercepts = np.atleast_1d(function.intercept)
    weights = function.weights.reshape(function.rank, len(intercepts))
    if not (values and function.rank):
        shape = graph("Concat", n_rows, [len(intercepts)], axis=0)
        return graph("Expand", weights.sum(axis=0) + intercepts, shape)
    stacked = graph("Concat", *(graph("Unsqueeze", column, [0]) for column in values), axis=0)
    most = int(np.clip(_BLOCK_TERMS // function.rank, 1, _MAX_BLOCK_ROWS))
    sums = graph(
        "Scan",
        _cut_into_blocks(graph, stacked, len(values), n_rows, most),
        body=_block_graph(graph.body(), function, weights),
        num_scan_inputs=1,
        scan_input_axes=[1],
    )
    padded = graph("Reshape", sums, [-1, len(intercepts)])
    return graph("Add", graph("Slice", padded, [0], n_rows, [0]), intercepts)


def _cut_into_blocks(
    graph: GraphBuilder, stacked: str, n_features: int, n_rows: str, most: int
) -> str:
    """(D, n) padded to (D, blocks, B). Even no rows make one block, which a scan needs."""
    rows = graph("Max", n_rows, 1)
    blocks = graph("Div", graph("Add", rows, most - 1), most)
    length = graph("Add", graph("Div", graph("Sub", rows, 1), blocks), 1)
    spare = graph("Sub", graph("Mul", blocks, length), n_rows)
    filler = graph("Expand", np.nan, graph("Concat", [n_features], spare, axis=0))
    padded = graph("Concat", stacked, filler, axis=1)
    return graph("Reshape", padded, graph("Concat", [n_features], blocks, length, axis=0))


def _block_graph(graph: GraphBuilder, function: SeparableSpline, weights: Array) -> GraphProto:
    values = graph.new_name()
    pieces = [feature.full_basis.pieces for feature in function.features]
    locator = build_locator(pieces)
    piece, position = _locate(graph, locator, values)
    columns, polynomials = _stack_pieces(pieces)
    # Runtimes broadcast slowly along a short last axis.
    position = graph("MatMul", graph("Unsqueeze", position, [2]), np.ones((1, columns.shape[1])))
    basis = graph("Gather", polynomials[:, -1], piece)
    for power in reversed(range(polynomials.shape[1] - 1)):
        lower = graph("Gather", polynomials[:, power], piece)
        basis = graph("Add", graph("Mul", basis, position), lower)
    rows, terms, reach = graph("Gather", columns, piece), "", 0.0
    for d, (own, table) in enumerate(zip(pieces, function.tables, strict=True)):
        if own.polynomials[:, 1:].any():
            factors = _factors(graph, table, graph("Gather", rows, d), graph("Gather", basis, d))
        else:
            levels = np.einsum("pw,pwr->pr", own.polynomials[:, 0], table[own.columns])
            places = graph("Sub", graph("Gather", piece, d), locator.first_piece[d])
            factors = graph("Gather", levels, places)
        terms = graph("Mul", terms, factors) if terms else factors
        if (reach := reach + _log_reach(own, table)) > np.log(MAX_PRODUCT):
            terms = graph("Clip", terms, -MAX_PRODUCT, MAX_PRODUCT)
    sums = graph("MatMul", terms, weights)
    return graph.finish("block", [(values, DOUBLE, [None] * 2)], [(sums, DOUBLE, [None] * 2)])


def _log_reach(pieces: Pieces, table: Array) -> float:
    """The logarithm of about the largest size of a factor, where that is more than 1."""
    if not pieces.period and pieces.polynomials[[0, -2], 1:].any():
        return np.inf
    gain = np.abs(pieces.polynomials[:, 0]).sum(axis=1).max()  # over 1 after a smooth stretch
    return float(np.log(max(np.abs(table).max(), 1.0)) + np.log(gain))


def _factors(graph: GraphBuilder, table: Array, rows: str, basis: str) -> str:
    """(B, R), from each value's `rows` of the table and their shares, both (B, W)."""
    if len(table) > _DENSE_SIZE:
        near = graph("MatMul", graph("Unsqueeze", basis, [1]), graph("Gather", table, rows))
        return graph("Squeeze", near, [1])
    shape = graph("Concat", graph("Shape", rows, end=1), [len(table)], axis=0)
    zeros = graph("ConstantOfShape", shape, value=numpy_helper.from_array(np.zeros(1)))
    design = graph("ScatterElements", zeros, rows, basis, axis=1, reduction="add")
    return graph("MatMul", design, table)


def _locate(graph: GraphBuilder, locator: Locator, values: str) -> tuple[str, str]:
    """Each value's piece, counted over all features, and its position there."""
    first, for_nan = locator.first_piece[:-1, None], locator.first_piece[1:, None] - 1
    present = graph("Equal", values, values)
    values = graph("Where", present, values, 0.0)
    if locator.periods.any():
        values = _wrap(graph, values, locator.origins[first], locator.periods[:, None])
    piece = graph(
        "Where", present, graph.search(locator.starts, first, for_nan - 1, values), for_nan
    )
    distance = graph("Sub", values, graph("Gather", locator.origins, piece))
    distance = graph("Clip", distance, -1e308, 1e308)
    position = graph("Mul", distance, graph("Gather", locator.slopes, piece))
    return piece, graph("Clip", position, -MAX_POSITION, MAX_POSITION)


def _wrap(graph: GraphBuilder, values: str, starts: Array, periods: Array) -> str:
    """Values already within the period are left alone, so that rounding moves none over a knot."""
    low, high = np.where(periods > 0, [starts, starts + periods], [[[-np.inf]], [[np.inf]]])
    inside = graph("And", graph("LessOrEqual", low, values), graph("Less", values, high))
    rest = graph("Mod", graph("Sub", values, starts), np.where(periods > 0, periods, 1.0), fmod=1)
    rest = graph("Where", graph("Less", rest, 0.0), graph("Add", rest, periods), rest)
    return graph("Where", inside, values, graph("Add", rest, starts))


def _stack_pieces(pieces: Sequence[Pieces]) -> tuple[Array, Array]:
    """Each piece's rows in its feature's table (pieces, W), and polynomials (pieces, power, W)."""
    width = max(table.columns.shape[1] for table in pieces)
    rows, polynomials = [], []
    for table in pieces:
        padding = (0, width - table.columns.shape[1])
        rows.append(np.pad(table.columns, [(0, 0), padding], mode="edge"))
        polynomials.append(np.pad(table.polynomials, [(0, 0), padding, padding]))
    return np.vstack(rows), np.concatenate(polynomials)
