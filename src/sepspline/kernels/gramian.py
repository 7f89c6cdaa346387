"""Passes for the Gramian J' H J of the Jacobian J and the loss's curvature H. None stores J."""

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.lanes import item, load, store, zeros
from sepspline.kernels.layout import Array, Layout, Rows, Workspace
from sepspline.kernels.loss import LossCode, apply_curvature
from sepspline.kernels.row import (
    add_to,
    backward,
    forward,
    gather,
    piece_of,
    row_weight,
    score,
    terms_at,
    weigh_row,
    weighted_sum,
)


@helper
def _linearise(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    chosen: Array,
    at: int,
    work: Workspace,
    parameters: Array,
) -> float:
    """Fill slot 0 for one row, and return the row's weight."""
    weigh_row(layout, rows, chosen, at, work, 0)
    forward(layout, parameters, work, 0)
    score(layout, code, rows, chosen[at], work, 0)
    return row_weight(rows, chosen[at])


@kernel
def gramian_product_pass(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    chosen: Array,
    work: Workspace,
    parameters: Array,
    direction: Array,
    product: Array,
) -> None:
    """Add the Gramian times `direction` to `product`."""
    rank, like = layout.rank, zeros(parameters, layout.lanes)
    changes_at = terms_at(layout, 1)
    for at in range(len(chosen)):
        weight = _linearise(layout, code, rows, chosen, at, work, parameters)
        for term in range(0, rank, len(layout.lanes)):
            change = like
            for d in range(len(layout.wide)):
                before = load(like, work.prefixes, d * rank + term)
                change = change * load(like, work.factors, d * rank + term)
                change = change + before * gather(layout, direction, work, d, d, term)
            store(work.prefixes, changes_at + term, change)
        for k in range(layout.n_outputs):
            work.slope[0, k] = (
                weighted_sum(layout, parameters, k, work.prefixes, changes_at)
                + weighted_sum(layout, direction, k, work.prefixes, terms_at(layout, 0))
                + item(direction, layout.intercepts_at + k)
            )
        apply_curvature(code, work.curvature, work.slope, 0)
        backward(layout, parameters, work, 0, weight, product)


@kernel
def factor_blocks_pass(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    chosen: Array,
    work: Workspace,
    parameters: Array,
    blocks: Array,
    diagonal: Array,
) -> None:
    """Add each factor's own block of the Gramian, with the curvature taken as diagonal.

    `blocks` is (pieces, width, width, R), of which the lower triangles are filled. `diagonal` has
    the parameters' shape, and is filled for term weights and intercepts.
    """
    rank, width, like = layout.rank, len(layout.width), zeros(parameters, layout.lanes)
    for at in range(len(chosen)):
        weight = _linearise(layout, code, rows, chosen, at, work, parameters)
        for k in range(layout.n_outputs):
            diagonal.flat[layout.intercepts_at + k] += weight * work.curvature[0, k]
        for term in range(0, rank, len(layout.lanes)):
            terms = load(like, work.prefixes, terms_at(layout, 0) + term)
            suffix = like
            for k in range(layout.n_outputs):
                curvature = weight * work.curvature[0, k]
                index = layout.weights_at + k * rank + term
                term_weights = load(like, parameters, index)
                suffix = suffix + term_weights * term_weights * curvature
                add_to(diagonal, index, terms * terms * curvature)
            for d in range(len(layout.wide) - 1, -1, -1):
                before = load(like, work.prefixes, d * rank + term)
                factor = load(like, work.factors, d * rank + term)
                others = suffix * before * before
                suffix = suffix * factor * factor
                block = piece_of(work, d) * width * width
                for j in range(width if layout.wide[d] else 1):
                    for i in range(j + 1):
                        share = others * (work.basis[0, d, j] * work.basis[0, d, i])
                        add_to(blocks, (block + j * width + i) * rank + term, share)


@kernel
def dense_gramian_pass(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    chosen: Array,
    work: Workspace,
    parameters: Array,
    entries: Array,
    places: Array,
    tiles: Array,
) -> None:
    """Add T, where T + T' is the whole Gramian of a model with one output.

    `tiles` is (parameter rows, parameter rows, used terms, R). `entries` (D * width + 2, R) and
    `places` are scratch for the few rows of the parameters that one data row depends on.
    """
    rank, width, like = layout.rank, len(layout.width), zeros(parameters, layout.lanes)
    n_places, used = tiles.shape[0], tiles.shape[2]
    entries[0, 0] = 1.0
    places[0], places[1] = layout.intercepts_at // rank, layout.weights_at // rank
    for at in range(len(chosen)):
        weight = _linearise(layout, code, rows, chosen, at, work, parameters)
        weight *= work.curvature[0, 0]
        count = 2
        for term in range(0, rank, len(layout.lanes)):
            store(entries, rank + term, load(like, work.prefixes, terms_at(layout, 0) + term))
            suffix = load(like, parameters, layout.weights_at + term)
            count = 2
            for d in range(len(layout.wide) - 1, -1, -1):
                others = suffix * load(like, work.prefixes, d * rank + term)
                suffix = suffix * load(like, work.factors, d * rank + term)
                for j in range(width if layout.wide[d] else 1):
                    store(entries, count * rank + term, others * work.basis[0, d, j])
                    places[count] = layout.offsets[piece_of(work, d), j] // rank
                    count += 1
        for term in range(0, rank, len(layout.lanes)):
            for a in range(count):
                right = load(like, entries, a * rank + term) * weight
                for b in range(a + 1):
                    if b == a:
                        right = right * 0.5
                    tile = (item(places, b) * n_places + item(places, a)) * used * rank + term
                    for r in range(used):
                        add_to(tiles, tile + r * rank, right * item(entries, b * rank + r))
