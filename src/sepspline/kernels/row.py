"""The forward and backward sweeps over one row, from which every pass is put together."""

from typing import Any

from sepspline.kernels.compiler import helper
from sepspline.kernels.lanes import fill, item, load, prefetch, put, store, total, zeros
from sepspline.kernels.layout import CONSECUTIVE, SCATTERED, Array, Layout, Rows, Workspace
from sepspline.kernels.loss import LossCode, row_loss

_ROWS_AHEAD = 12


@helper
def rank_of(layout: Layout) -> int:
    """A constant in simple layouts, whose loops over terms and outputs then vanish."""
    return len(layout.lanes) if len(layout.simple) else layout.rank


@helper
def outputs_of(layout: Layout) -> int:
    return 1 if len(layout.simple) else layout.n_outputs


@helper
def weigh_cell(layout: Layout, work: Workspace, cell: int, piece: int, position: float) -> None:
    """Compute a cell's basis weights by Horner's rule. `cell` is slot * D + feature."""
    width = len(layout.width)
    weights = zeros(work.basis, layout.width)
    start = piece * width * width
    weights = load(weights, layout.polynomials, start + (width - 1) * width)
    for power in range(width - 2, -1, -1):
        weights = weights * position + load(weights, layout.polynomials, start + power * width)
    store(work.basis, cell * width, weights)
    put(work.addresses, cell, piece << 32 | item(layout.offsets, piece * width))


@helper
def piece_of(work: Workspace, cell: int) -> int:
    return item(work.addresses, cell) >> 32


@helper
def first_offset(work: Workspace, cell: int) -> int:
    return item(work.addresses, cell) & 0xFFFFFFFF


@helper
def look_ahead(layout: Layout, rows: Rows, chosen: Array, at: int) -> None:
    """Fetch a coming row, for an order that the CPU cannot foresee."""
    n_features = len(layout.wide)
    coming = item(chosen, min(at + _ROWS_AHEAD, len(chosen) - 1))
    prefetch(rows.pieces, coming * n_features)
    prefetch(rows.pieces, (coming + 1) * n_features - 1)
    prefetch(rows.positions, coming * n_features)
    prefetch(rows.positions, (coming + 1) * n_features - 1)
    prefetch(rows.targets, coming * rows.targets.shape[1])


@helper
def weigh_row(
    layout: Layout, rows: Rows, chosen: Array, at: int, work: Workspace, slot: int
) -> None:
    n_features = len(layout.wide)
    start = item(chosen, at) * n_features
    for d in range(n_features):
        piece = item(layout.first_piece, d) + item(rows.pieces, start + d)
        weigh_cell(layout, work, slot * n_features + d, piece, item(rows.positions, start + d))


@helper
def gather(layout: Layout, table: Array, work: Workspace, cell: int, d: int, term: int) -> Any:
    """One vector of terms of feature d's factor, with coefficients from `table`."""
    width = len(layout.width)
    like = zeros(table, layout.lanes)
    places, weights = piece_of(work, cell) * width, cell * width
    place, spread = first_offset(work, cell) + term, item(layout.wide, d)
    factor = load(like, table, place) * item(work.basis, weights)
    if spread == CONSECUTIVE:
        for j in range(1, width):
            coefficients = load(like, table, place + j * rank_of(layout))
            factor = factor + coefficients * item(work.basis, weights + j)
    elif spread == SCATTERED:
        for j in range(1, width):
            coefficients = load(like, table, item(layout.offsets, places + j) + term)
            factor = factor + coefficients * item(work.basis, weights + j)
    return factor


@helper
def term_products(layout: Layout, table: Array, work: Workspace, slot: int, term: int) -> Any:
    """One vector of a row's terms, with nothing kept for a way back."""
    product = fill(zeros(table, layout.lanes), 1.0)
    for d in range(len(layout.wide)):
        product = product * gather(layout, table, work, slot * len(layout.wide) + d, d, term)
    return product


@helper
def add_to(table: Array, index: int, vector: Any) -> None:
    store(table, index, load(vector, table, index) + vector)


@helper
def terms_at(layout: Layout, slot: int) -> int:
    """The flat index of a slot's terms in `Workspace.prefixes`."""
    return ((slot + 1) * (len(layout.wide) + 1) - 1) * rank_of(layout)


@helper
def weighted_sum(layout: Layout, table: Array, k: int, terms: Array, start: int) -> float:
    """The dot product of output k's term weights in `table` with `terms.flat[start:]`."""
    result = zeros(table, layout.lanes)
    for chunk in range(rank_of(layout) // len(layout.lanes)):
        term = chunk * len(layout.lanes)
        weights = load(result, table, layout.weights_at + k * rank_of(layout) + term)
        result = result + weights * load(result, terms, start + term)
    return total(result)


@helper
def sum_terms(layout: Layout, parameters: Array, work: Workspace, slot: int) -> None:
    for k in range(outputs_of(layout)):
        terms = weighted_sum(layout, parameters, k, work.prefixes, terms_at(layout, slot))
        put(
            work.raw,
            slot * outputs_of(layout) + k,
            terms + item(parameters, layout.intercepts_at + k),
        )


@helper
def multiply_factors(
    layout: Layout, parameters: Array, work: Workspace, slot: int, shifts: Array | None
) -> None:
    """Fill a slot's factors and prefixes. The first prefix scales each term.

    `shifts` (slots, D) is added to each feature's factor in every term.
    """
    n_features, rank = len(layout.wide), rank_of(layout)
    like = zeros(parameters, layout.lanes)
    for chunk in range(rank // len(layout.lanes)):
        term = chunk * len(layout.lanes)
        product = load(like, work.prefixes, slot * (n_features + 1) * rank + term)
        for d in range(n_features):
            cell = slot * n_features + d
            factor = gather(layout, parameters, work, cell, d, term)
            if shifts is not None:
                factor = factor + item(shifts, cell)
            product = product * factor
            store(work.factors, cell * rank + term, factor)
            store(work.prefixes, (cell + slot + 1) * rank + term, product)


@helper
def forward(layout: Layout, parameters: Array, work: Workspace, slot: int) -> None:
    """Fill a slot's factors, prefixes and raw prediction."""
    multiply_factors(layout, parameters, work, slot, None)
    sum_terms(layout, parameters, work, slot)


@helper
def score(
    layout: Layout, code: LossCode, rows: Rows, row: int, work: Workspace, slot: int
) -> float:
    """A slot's weighted loss; fills its unweighted slope and curvature."""
    if len(rows.offsets):
        for k in range(outputs_of(layout)):
            work.raw[slot, k] += item(rows.offsets, row)
    value = row_loss(
        code, rows.targets, row, work.raw, work.slope, work.curvature, slot, outputs_of(layout)
    )
    return value * row_weight(rows, row)


@helper
def row_weight(rows: Rows, row: int) -> float:
    return item(rows.weights, row) if len(rows.weights) else 1.0


@helper
def backward(
    layout: Layout, parameters: Array, work: Workspace, slot: int, weight: float, gradient: Array
) -> None:
    """Add `weight` times the transposed Jacobian times the slot's slope to `gradient`.

    Leave-one-out products are prefix times suffix, so a zero factor does no harm.
    """
    n_features, rank, width = len(layout.wide), rank_of(layout), len(layout.width)
    like = zeros(parameters, layout.lanes)
    for k in range(outputs_of(layout)):
        at, index = slot * outputs_of(layout) + k, layout.intercepts_at + k
        put(work.slope, at, item(work.slope, at) * weight)
        put(gradient, index, item(gradient, index) + item(work.slope, at))
    for chunk in range(rank // len(layout.lanes)):
        term = chunk * len(layout.lanes)
        terms = load(like, work.prefixes, terms_at(layout, slot) + term)
        suffix = like
        for k in range(outputs_of(layout)):
            slope = item(work.slope, slot * outputs_of(layout) + k)
            index = layout.weights_at + k * rank + term
            suffix = suffix + load(like, parameters, index) * slope
            add_to(gradient, index, terms * slope)
        for d in range(n_features - 1, -1, -1):
            cell = slot * n_features + d
            others = suffix * load(like, work.prefixes, (cell + slot) * rank + term)
            suffix = suffix * load(like, work.factors, cell * rank + term)
            places, weights = piece_of(work, cell) * width, cell * width
            place, spread = first_offset(work, cell) + term, item(layout.wide, d)
            add_to(gradient, place, others * item(work.basis, weights))
            if spread == CONSECUTIVE:
                for j in range(1, width):
                    add_to(gradient, place + j * rank, others * item(work.basis, weights + j))
            elif spread == SCATTERED:
                for j in range(1, width):
                    share = others * item(work.basis, weights + j)
                    add_to(gradient, item(layout.offsets, places + j) + term, share)
