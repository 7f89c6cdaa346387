"""Gradients, Hessians and Shapley values of raw rows.

Each is a sum over terms of products that leave features out. Those come from prefixes and
suffixes, never from division, one vector of terms at a time.

The layout's pieces are listed once for each order of derivative, and the workspace's slot of
that order holds a row's basis weights. Like `evaluate_block`, each kernel returns -1, or a
feature that has a value outside its limits.
"""

from typing import Any, NamedTuple

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.encode import MAX_PRODUCT, Block, locate
from sepspline.kernels.lanes import fill, item, load, maximum, minimum, store, total, zeros
from sepspline.kernels.layout import Array, Layout, Locator, Workspace
from sepspline.kernels.row import add_to, gather, weigh_cell

ORDERS = 3  # values, slopes and bends


class Sweep(NamedTuple):
    """Scratch for one row. Each entry is a vector of terms."""

    factors: Array  # (D, lanes)
    changes: Array  # (D, lanes) slopes of the factors, or their departures from the average
    partials: Array  # (D, lanes) products of the factors on one side of each
    shares: Array  # (D, lanes)
    sums: Array  # (a row's results, lanes), zero between rows


@helper
def weigh_raw_row(
    locator: Locator, layout: Layout, block: Block, row: int, work: Workspace, orders: int
) -> int:
    n_features = len(layout.wide)
    n_pieces = item(layout.first_piece, n_features)
    for d in range(n_features):
        value = item(block.values, row * block.row_stride + d * block.column_stride)
        if value < locator.limits[d, 0] or value > locator.limits[d, 1]:
            return d
        piece, position = locate(locator, d, value)
        for order in range(orders):
            weigh_cell(layout, work, order * n_features + d, order * n_pieces + piece, position)
    return -1


@helper
def saturated(product: Any) -> Any:
    return maximum(minimum(product, MAX_PRODUCT), -MAX_PRODUCT)


@helper
def credit(
    layout: Layout, parameters: Array, sweep: Sweep, entry: int, term: int, terms: Any
) -> None:
    """Add a vector of terms, weighted for each output, to one entry of the row's result."""
    for k in range(layout.n_outputs):
        weights = load(terms, parameters, layout.weights_at + k * layout.rank + term)
        add_to(sweep.sums, (entry * layout.n_outputs + k) * len(layout.lanes), weights * terms)


@helper
def finish_row(layout: Layout, sweep: Sweep, results: Array, row: int) -> None:
    nothing = zeros(sweep.sums, layout.lanes)
    for entry in range(len(sweep.sums)):
        results[row, entry] = total(load(nothing, sweep.sums, entry * len(layout.lanes)))
        store(sweep.sums, entry * len(layout.lanes), nothing)


@helper
def sweep_slopes(
    layout: Layout, parameters: Array, work: Workspace, sweep: Sweep, term: int
) -> None:
    """Fill the factors, their slopes, and the product of the factors after each."""
    n_features, lanes = len(layout.wide), len(layout.lanes)
    suffix = fill(zeros(parameters, layout.lanes), 1.0)
    for d in range(n_features - 1, -1, -1):
        factor = gather(layout, parameters, work, d, d, term)
        slope = gather(layout, parameters, work, n_features + d, d, term)
        store(sweep.factors, d * lanes, factor)
        store(sweep.changes, d * lanes, slope)
        store(sweep.partials, d * lanes, suffix)
        suffix = saturated(suffix * factor)


@kernel
def gradient_block(
    locator: Locator,
    layout: Layout,
    block: Block,
    work: Workspace,
    parameters: Array,
    sweep: Sweep,
    results: Array,
) -> int:
    """Fill `results` (n, D * K)."""
    n_features, lanes = len(layout.wide), len(layout.lanes)
    like = zeros(parameters, layout.lanes)
    for row in range(block.n_rows):
        refused = weigh_raw_row(locator, layout, block, row, work, 2)
        if refused >= 0:
            return refused
        for term in range(0, layout.rank, lanes):
            sweep_slopes(layout, parameters, work, sweep, term)
            prefix = fill(like, 1.0)
            for d in range(n_features):
                others = prefix * load(like, sweep.partials, d * lanes)
                slope = load(like, sweep.changes, d * lanes)
                credit(layout, parameters, sweep, d, term, saturated(others * slope))
                prefix = saturated(prefix * load(like, sweep.factors, d * lanes))
        finish_row(layout, sweep, results, row)
    return -1


@kernel
def hessian_block(
    locator: Locator,
    layout: Layout,
    block: Block,
    work: Workspace,
    parameters: Array,
    sweep: Sweep,
    results: Array,
) -> int:
    """Fill `results` (n, D * (D + 1) / 2 * K) with upper triangles."""
    n_features, lanes = len(layout.wide), len(layout.lanes)
    like = zeros(parameters, layout.lanes)
    for row in range(block.n_rows):
        refused = weigh_raw_row(locator, layout, block, row, work, ORDERS)
        if refused >= 0:
            return refused
        for term in range(0, layout.rank, lanes):
            sweep_slopes(layout, parameters, work, sweep, term)
            prefix, entry = fill(like, 1.0), 0
            for i in range(n_features):
                before = prefix
                for j in range(i, n_features):
                    slope = load(like, sweep.changes, j * lanes)
                    if j == i:
                        change = gather(layout, parameters, work, 2 * n_features + i, i, term)
                        passed = slope
                    else:
                        change, passed = slope, load(like, sweep.factors, j * lanes)
                    others = before * load(like, sweep.partials, j * lanes)
                    credit(layout, parameters, sweep, entry, term, saturated(others * change))
                    before, entry = saturated(before * passed), entry + 1
                prefix = saturated(prefix * load(like, sweep.factors, i * lanes))
        finish_row(layout, sweep, results, row)
    return -1


@helper
def add_shares(layout: Layout, sweep: Sweep, node: float, weight: float) -> None:
    """One node of the integral over t of prod_{k != d} (average_k + t * departure_k)."""
    n_features, lanes = len(layout.wide), len(layout.lanes)
    like = zeros(sweep.factors, layout.lanes)
    product = fill(like, weight)
    for d in range(n_features):
        store(sweep.partials, d * lanes, product)
        departure = load(like, sweep.changes, d * lanes)
        product = product * (load(like, sweep.factors, d * lanes) + departure * node)
    product = fill(like, 1.0)
    for d in range(n_features - 1, -1, -1):
        add_to(sweep.shares, d * lanes, product * load(like, sweep.partials, d * lanes))
        departure = load(like, sweep.changes, d * lanes)
        product = product * (load(like, sweep.factors, d * lanes) + departure * node)


@kernel
def shapley_block(
    locator: Locator,
    layout: Layout,
    block: Block,
    work: Workspace,
    parameters: Array,
    sweep: Sweep,
    results: Array,
    averages: Array,
    rule: Array,
) -> int:
    """Fill `results` (n, D * K). `averages` is (D, R); `rule` holds nodes and their weights."""
    n_features, lanes = len(layout.wide), len(layout.lanes)
    like = zeros(parameters, layout.lanes)
    for row in range(block.n_rows):
        refused = weigh_raw_row(locator, layout, block, row, work, 1)
        if refused >= 0:
            return refused
        for term in range(0, layout.rank, lanes):
            for d in range(n_features):
                average = load(like, averages, d * layout.rank + term)
                factor = gather(layout, parameters, work, d, d, term)
                store(sweep.factors, d * lanes, average)
                store(sweep.changes, d * lanes, factor - average)
                store(sweep.shares, d * lanes, like)
            for node in range(len(rule)):
                add_shares(layout, sweep, rule[node, 0], rule[node, 1])
            for d in range(n_features):
                share = load(like, sweep.shares, d * lanes) * load(like, sweep.changes, d * lanes)
                credit(layout, parameters, sweep, d, term, share)
        finish_row(layout, sweep, results, row)
    return -1
