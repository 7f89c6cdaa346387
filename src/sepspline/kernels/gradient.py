"""The value-and-gradient pass, and prediction for encoded rows."""

from sepspline.kernels.compiler import kernel
from sepspline.kernels.lanes import item, load, store, total, zeros
from sepspline.kernels.layout import Array, Layout, Rows, Workspace
from sepspline.kernels.loss import LossCode
from sepspline.kernels.row import backward, forward, row_weight, score, term_products, weigh_row


@kernel
def gradient_pass(
    layout: Layout,
    code: LossCode,
    rows: Rows,
    chosen: Array,
    work: Workspace,
    parameters: Array,
    gradient: Array,
) -> float:
    """The weighted loss of the chosen rows; adds its gradient, unless `gradient` is empty."""
    value, slots = 0.0, len(work.raw)
    for start in range(0, len(chosen), slots):
        count = min(slots, len(chosen) - start)
        for slot in range(count):
            weigh_row(layout, rows, chosen, start + slot, work, slot)
        for slot in range(count):
            forward(layout, parameters, work, slot)
        for slot in range(count):
            value += score(layout, code, rows, item(chosen, start + slot), work, slot)
        for slot in range(count if len(gradient) else 0):
            backward(
                layout,
                parameters,
                work,
                slot,
                row_weight(rows, item(chosen, start + slot)),
                gradient,
            )
    return value


@kernel
def prediction_pass(
    layout: Layout,
    rows: Rows,
    chosen: Array,
    work: Workspace,
    parameters: Array,
    raw: Array,
    terms: Array,
) -> None:
    """Add the terms' weighted sums to `raw` (chosen, K); fill `terms` (chosen, R) if not empty."""
    n_outputs, slots, like = layout.n_outputs, len(work.addresses), zeros(parameters, layout.lanes)
    for start in range(0, len(chosen), slots):
        count = min(slots, len(chosen) - start)
        for slot in range(count):
            weigh_row(layout, rows, chosen, start + slot, work, slot)
        for term in range(0, layout.rank, len(layout.lanes)):
            for at in range(start, start + count):
                product = term_products(layout, parameters, work, at - start, term)
                if len(terms):
                    store(terms, at * layout.rank + term, product)
                for k in range(n_outputs):
                    weights = load(like, parameters, layout.weights_at + k * layout.rank + term)
                    raw.flat[at * n_outputs + k] += total(weights * product)
