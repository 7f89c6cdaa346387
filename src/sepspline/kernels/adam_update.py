"""AdamW on a hierarchical parameterization with learned gains.

Feature d's coefficients are `1 + gain[d] * (H @ (scales * nodes))`, where the hierarchy H
interpolates coarse grids onto fine ones and
`gain[d] = initial_gains[d] * exp(log_term_gains[d] + log_feature_gains[d])`.

The *state* has shape (3, S, R): the trained values and Adam's two moments. Its S rows are the Q
nodes, D log term gains, D log feature gains (equal in all lanes), and then one row for each row of
term weights or intercepts in the parameters.
"""

from typing import Any, NamedTuple

from sepspline.kernels.compiler import helper
from sepspline.kernels.lanes import fill, item, load, maximum, minimum, sqrt, store, total, zeros
from sepspline.kernels.layout import Array, Layout
from sepspline.kernels.row import add_to, rank_of

_BETA1 = 0.9
_BETA2 = 0.98
_LOG_GAIN_RANGE = (-4.0, 2.0)


class NodeGraph(NamedTuple):
    """A node's value is its scaled state plus a weighted sum of earlier nodes' values."""

    first_node: Array  # (D + 1,)
    first_link: Array  # (Q + 1,)
    parents: Array  # (links,)
    link_weights: Array  # (links,)
    leaves: Array  # (Q,) the row of the parameters that the node sets, or -1


class UpdateRule(NamedTuple):
    """Constants of a run's optimizer."""

    initial_gains: Array  # (D, R), 0 where a term may not use a feature
    scales: Array  # (S,) factor from each row of the state to its node's value or parameter
    learning_rates: Array  # (S,)
    weight_decays: Array  # (S,)
    epsilon: float  # of the nodes; gradients below it take proportionally smaller steps


class UpdateWorkspace(NamedTuple):
    node_values: Array  # (Q, R)
    node_gradients: Array  # (Q, R), zero between steps
    gains: Array  # (D, R)
    parameters: Array
    gradient: Array  # of the parameters, zero between steps


@helper
def _approximate_exp(exponent: Any) -> Any:
    """(1 + x / 64) ** 64 in each lane."""
    power = exponent * (1 / 64) + 1.0
    for _ in range(6):
        power = power * power
    return power


@helper
def compute_parameters(
    layout: Layout, graph: NodeGraph, rule: UpdateRule, state: Array, work: UpdateWorkspace
) -> None:
    """Fill `work.parameters` and `work.gains` from the state."""
    rank = rank_of(layout)
    n_features = len(layout.wide)
    n_nodes = len(graph.leaves)
    zero = zeros(state, layout.lanes)
    for d in range(n_features):
        for term in range(0, rank, len(layout.lanes)):
            index = (n_nodes + d) * rank + term
            log_gain = load(zero, state, index) + load(zero, state, index + n_features * rank)
            gain = load(zero, rule.initial_gains, d * rank + term) * _approximate_exp(log_gain)
            store(work.gains, d * rank + term, gain)
            for node in range(item(graph.first_node, d), item(graph.first_node, d + 1)):
                value = load(zero, state, node * rank + term) * item(rule.scales, node)
                for link in range(item(graph.first_link, node), item(graph.first_link, node + 1)):
                    parent = load(zero, work.node_values, item(graph.parents, link) * rank + term)
                    value = value + parent * item(graph.link_weights, link)
                store(work.node_values, node * rank + term, value)
                leaf = item(graph.leaves, node)
                if leaf >= 0:
                    store(work.parameters, leaf * rank + term, value * gain + 1.0)
    first_row = n_nodes + 2 * n_features
    for row in range(first_row, state.shape[1]):
        for term in range(0, rank, len(layout.lanes)):
            value = load(zero, state, row * rank + term) * item(rule.scales, row)
            store(work.parameters, layout.weights_at + (row - first_row) * rank + term, value)


@helper
def _apply_adam(
    rule: UpdateRule,
    state: Array,
    row: int,
    term: int,
    gradient: Any,
    epsilon: float,
    corrections: tuple[float, float, float],
) -> None:
    """Update one vector of the state, with decoupled weight decay."""
    rate_factor, first_correction, second_correction = corrections
    index = row * state.shape[2] + term
    stride = state.shape[1] * state.shape[2]
    rate = rate_factor * item(rule.learning_rates, row)
    gradient = gradient + 1e-17  # keeps the moments of unused nodes clear of denormal numbers
    first = load(gradient, state, stride + index) * _BETA1 + gradient * (1 - _BETA1)
    second = load(gradient, state, 2 * stride + index) * _BETA2 + gradient * gradient * (1 - _BETA2)
    store(state, stride + index, first)
    store(state, 2 * stride + index, second)
    decayed = load(gradient, state, index) * (1 - rate * item(rule.weight_decays, row))
    step = first * (rate * first_correction) / (sqrt(second * second_correction) + epsilon)
    store(state, index, decayed - step)


@helper
def apply_gradient(
    layout: Layout,
    graph: NodeGraph,
    rule: UpdateRule,
    state: Array,
    work: UpdateWorkspace,
    rate_factor: float,
    step: int,
) -> None:
    """Backpropagate `work.gradient` through the hierarchy, take one step, and clear it."""
    rank = rank_of(layout)
    n_features = len(layout.wide)
    n_nodes = len(graph.leaves)
    zero = zeros(state, layout.lanes)
    corrections = rate_factor, 1 / (1 - _BETA1 ** (step + 1.0)), 1 / (1 - _BETA2 ** (step + 1.0))
    for d in range(n_features):
        feature_gradient = 0.0
        for term in range(0, rank, len(layout.lanes)):
            gain_gradient = zero
            for node in range(item(graph.first_node, d + 1) - 1, item(graph.first_node, d) - 1, -1):
                index = node * rank + term
                gradient = load(zero, work.node_gradients, index)
                store(work.node_gradients, index, zero)
                leaf = item(graph.leaves, node)
                if leaf >= 0:
                    leaf_gradient = load(zero, work.gradient, leaf * rank + term)
                    store(work.gradient, leaf * rank + term, zero)
                    gradient = gradient + leaf_gradient
                    node_value = load(zero, work.node_values, index)
                    gain_gradient = gain_gradient + leaf_gradient * node_value
                for link in range(item(graph.first_link, node), item(graph.first_link, node + 1)):
                    parent = item(graph.parents, link) * rank + term
                    add_to(work.node_gradients, parent, gradient * item(graph.link_weights, link))
                _apply_adam(rule, state, node, term, gradient, rule.epsilon, corrections)
            _apply_adam(rule, state, n_nodes + d, term, gain_gradient, 1e-10, corrections)
            feature_gradient += total(gain_gradient * load(zero, work.gains, d * rank + term))
        for term in range(0, rank, len(layout.lanes)):
            gradient = fill(zero, feature_gradient)
            _apply_adam(rule, state, n_nodes + n_features + d, term, gradient, 1e-10, corrections)
    first_row = n_nodes + 2 * n_features
    for index in range(n_nodes * rank, first_row * rank, len(layout.lanes)):
        log_gain = maximum(load(zero, state, index), _LOG_GAIN_RANGE[0])
        store(state, index, minimum(log_gain, _LOG_GAIN_RANGE[1]))
    for row in range(first_row, state.shape[1]):
        for term in range(0, rank, len(layout.lanes)):
            index = layout.weights_at + (row - first_row) * rank + term
            _apply_adam(rule, state, row, term, load(zero, work.gradient, index), 1e-8, corrections)
            store(work.gradient, index, zero)
