"""Minibatch steps with feature dropout, term dropout, input noise and weight averaging.

The raw prediction is `intercept + weights @ (term_mask * (products - 1) + term_offsets)`. Centered
terms keep the intercept out of the noise.
"""

from typing import NamedTuple

from sepspline.kernels.adam_update import (
    NodeGraph,
    UpdateRule,
    UpdateWorkspace,
    apply_gradient,
    compute_parameters,
)
from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.lanes import fill, item, load, put, store, zeros
from sepspline.kernels.layout import Array, Layout, Rows, Workspace
from sepspline.kernels.loss import LOGISTIC, SOFTMAX, LossCode
from sepspline.kernels.mixing import advance_generator, draw, pick_donors
from sepspline.kernels.row import (
    backward,
    look_ahead,
    multiply_factors,
    outputs_of,
    rank_of,
    row_weight,
    score,
    sum_terms,
    terms_at,
    weigh_cell,
    weigh_row,
)
from sepspline.kernels.shapes import Shapes, enforce_shapes

MASK_TABLE_SIZE = 4096  # a row's term mask starts at a random index below this
_GRADIENT_CLIP = 20.0  # times 1 + |target|; only a diverging prediction reaches it


class Regularization(NamedTuple):
    feature_dropout: float  # probability that a row's factor is 1 in every term
    term_masks: Array  # (MASK_TABLE_SIZE + R,) of mean 1
    term_offsets: Array  # (R,) 1 for each term of a model without an intercept, otherwise 0
    input_noise: float  # standard deviation, as a fraction of a feature's knot spans
    span_ranges: Array  # (D, 2) the interval of piece + position that gets input noise
    label_smoothing: float
    output_weights: Array  # (K,) factors on each output's loss
    range_penalty: float  # on swap-noise predictions outside the range of the real ones
    n_swap_rows: int  # in each batch
    shapes: Shapes
    constraint_penalty: float  # on the distance to the parameters that have those shapes
    averaging_window: float  # as a fraction of the steps taken


class BatchWorkspace(NamedTuple):
    row_order: Array  # the training rows, shuffled as they are used
    counters: Array  # the generator's state, and the next index into `row_order`
    factor_shifts: Array  # (slots, D)
    prediction_range: Array  # (2, K) the lowest and highest raw prediction on real rows
    source_rows: Array  # (1, D) of a swap-noise row's cells
    shape_buffer: Array  # for `enforce_shapes`


@helper
def _load_noisy_row(
    layout: Layout,
    rows: Rows,
    index: int,
    work: Workspace,
    noise: Regularization,
    batch: BatchWorkspace,
    slot: int,
) -> None:
    """Fill a slot's basis weights for the row `batch.row_order[index]`, with noise."""
    n_features = len(layout.wide)
    start = item(batch.row_order, index) * n_features
    bits = batch.counters[0]
    threshold = int(noise.feature_dropout * 65536)
    inverse_keep = 1 / (1 - noise.feature_dropout)
    noise_unit = noise.input_noise * 6**0.5 / 65536  # the noise is triangular
    for d in range(n_features):
        bits = advance_generator(bits)
        piece = int(item(rows.pieces, start + d))
        position = float(item(rows.positions, start + d))
        low = item(noise.span_ranges, 2 * d)
        high = item(noise.span_ranges, 2 * d + 1)
        if piece < high:
            shift = (((bits >> 32) & 0xFFFF) - ((bits >> 16) & 0xFFFF)) * noise_unit * (high - low)
            position = min(max(piece + position + shift, low), high - 1e-9)
            piece = int(position)
            position -= piece
        cell = slot * n_features + d
        weigh_cell(layout, work, cell, item(layout.first_piece, d) + piece, position)
        # Inverted dropout of the factor's difference from 1, which keeps the factor's mean.
        scale = (((bits >> 48) & 0xFFFF) >= threshold) * inverse_keep
        basis = load(zeros(work.basis, layout.width), work.basis, cell * len(layout.width))
        store(work.basis, cell * len(layout.width), basis * scale)
        put(batch.factor_shifts, cell, 1 - scale)
    batch.counters[0] = bits


@helper
def _load_swap_noise_row(
    layout: Layout, rows: Rows, work: Workspace, batch: BatchWorkspace, slot: int
) -> None:
    n_features = len(layout.wide)
    pick_donors(batch.counters, batch.row_order, batch.source_rows, 0)
    for d in range(n_features):
        row = batch.source_rows[0, d]
        piece = layout.first_piece[d] + rows.pieces[row, d]
        weigh_cell(layout, work, slot * n_features + d, piece, rows.positions[row, d])
        put(batch.factor_shifts, slot * n_features + d, 0.0)


@helper
def _predict_slot(
    layout: Layout,
    parameters: Array,
    work: Workspace,
    noise: Regularization,
    batch: BatchWorkspace,
    slot: int,
    is_real: bool,
) -> None:
    """Fill a slot's raw prediction. Only a real row gets a term mask."""
    zero = zeros(parameters, layout.lanes)
    masks_at = slot * (len(layout.wide) + 1) * rank_of(layout)
    first_mask = draw(batch.counters, MASK_TABLE_SIZE)
    for term in range(0, rank_of(layout), len(layout.lanes)):
        mask = load(zero, noise.term_masks, first_mask + term) if is_real else fill(zero, 1.0)
        store(work.prefixes, masks_at + term, mask)
    multiply_factors(layout, parameters, work, slot, batch.factor_shifts)
    for term in range(0, rank_of(layout), len(layout.lanes)):
        index = terms_at(layout, slot) + term
        centered = load(zero, work.prefixes, index) - load(zero, work.prefixes, masks_at + term)
        store(work.prefixes, index, centered + load(zero, noise.term_offsets, term))
    sum_terms(layout, parameters, work, slot)


@helper
def _compute_row_gradient(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    row: int,
    work: Workspace,
    noise: Regularization,
    prediction_range: Array,
    slot: int,
) -> float:
    """Fill `work.slope[slot]`, and return the row's weighted loss."""
    n_outputs = outputs_of(layout)
    for k in range(n_outputs):
        prediction_range[0, k] = min(prediction_range[0, k], work.raw[slot, k])
        prediction_range[1, k] = max(prediction_range[1, k], work.raw[slot, k])
    loss = score(layout, code, rows, row, work, slot)
    for k in range(n_outputs):
        gradient = work.slope[slot, k]
        if code[0] == SOFTMAX:
            gradient += noise.label_smoothing * ((rows.targets[row, 0] == k) - 1 / n_outputs)
        elif code[0] == LOGISTIC:
            gradient += noise.label_smoothing * (rows.targets[row, 0] - 0.5)
        else:
            limit = _GRADIENT_CLIP * (1 + abs(rows.targets[row, k]))
            gradient = min(max(gradient, -limit), limit) * noise.output_weights[k]
        work.slope[slot, k] = gradient
    return loss


@helper
def _compute_range_gradient(
    layout: Layout, work: Workspace, prediction_range: Array, slot: int
) -> bool:
    """Fill `work.slope[slot]` for a Huber loss outside the range. Return whether it is nonzero."""
    is_outside = False
    for k in range(outputs_of(layout)):
        raw = work.raw[slot, k]
        excess = raw - min(max(raw, prediction_range[0, k]), prediction_range[1, k])
        work.slope[slot, k] = min(max(excess, -1.0), 1.0)
        is_outside |= excess != 0
    return is_outside


@helper
def _draw_batch(batch: BatchWorkspace, batch_size: int) -> int:
    """Continue a Fisher-Yates shuffle by `batch_size` rows, and return the index of the first."""
    order = batch.row_order
    start = batch.counters[1] if batch.counters[1] + batch_size <= len(order) else 0
    for index in range(start, start + batch_size):
        other = index + draw(batch.counters, len(order) - index)
        order[index], order[other] = order[other], order[index]
    batch.counters[1] = start + batch_size
    return start


@helper
def _accumulate_gradient(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    work: Workspace,
    noise: Regularization,
    batch: BatchWorkspace,
    update: UpdateWorkspace,
    batch_size: int,
) -> float:
    """Add one minibatch's gradient to `update.gradient`, and return its mean loss."""
    first = _draw_batch(batch, batch_size)
    end = first + batch_size
    has_noise = noise.feature_dropout > 0 or noise.input_noise > 0
    loss = 0.0
    for start in range(first, end + noise.n_swap_rows, len(work.raw)):
        n_slots = min(len(work.raw), end + noise.n_swap_rows - start)
        for slot in range(n_slots):
            if start + slot >= end:
                _load_swap_noise_row(layout, rows, work, batch, slot)
                continue
            look_ahead(layout, rows, batch.row_order, start + slot)
            if has_noise:
                _load_noisy_row(layout, rows, start + slot, work, noise, batch, slot)
            else:
                weigh_row(layout, rows, batch.row_order, start + slot, work, slot)
        for slot in range(n_slots):
            _predict_slot(layout, update.parameters, work, noise, batch, slot, start + slot < end)
        for slot in range(min(n_slots, end - start)):
            row = item(batch.row_order, start + slot)
            loss += _compute_row_gradient(
                layout, code, rows, row, work, noise, batch.prediction_range, slot
            )
        for slot in range(n_slots):
            if start + slot < end:
                weight = row_weight(rows, item(batch.row_order, start + slot)) / batch_size
            elif _compute_range_gradient(layout, work, batch.prediction_range, slot):
                weight = noise.range_penalty / noise.n_swap_rows
            else:
                continue
            backward(layout, update.parameters, work, slot, weight, update.gradient)
    return loss / batch_size


@kernel
def run_adam_steps(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    work: Workspace,
    graph: NodeGraph,
    rule: UpdateRule,
    noise: Regularization,
    batch: BatchWorkspace,
    update: UpdateWorkspace,
    state: Array,
    average: Array,
    rate_factors: Array,
    first_step: int,
    batch_size: int,
) -> float:
    """Take one step for each of `rate_factors`, and return the mean training loss.

    `state` and `average`, the moving average of the parameters, change in place.
    """
    zero = zeros(state, layout.lanes)
    loss = 0.0
    for step in range(first_step, first_step + len(rate_factors)):
        compute_parameters(layout, graph, rule, state, update)
        if len(noise.shapes.signs):
            enforce_shapes(
                noise.shapes,
                layout.n_outputs,
                update.parameters,
                update.gradient,
                noise.constraint_penalty,
                batch.shape_buffer,
            )
        weight = min(1 / (noise.averaging_window * (step + 1)), 1.0)
        for index in range(0, average.size, len(layout.lanes)):
            old = load(zero, average, index)
            store(average, index, old + (load(zero, update.parameters, index) - old) * weight)
        loss += _accumulate_gradient(layout, code, rows, work, noise, batch, update, batch_size)
        apply_gradient(layout, graph, rule, state, update, rate_factors[step - first_step], step)
    return loss / len(rate_factors)
