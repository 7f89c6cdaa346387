"""One feature's factor of a Gaussian process's kernel on its nodes, and the factor's gradient.

k(x, z) = s(x) s(z) (1 - t + t (profile((w(x) - w(z))^2 / l^2) + steps(x, z))), with the warp
w = x + a x^2 / 2 + (b + a^2 / 4) x^3 / 3 and the scale s = exp(c x + e x^2). The parameters are
logit t, log l, a, b, c and e.
"""

import math
from typing import NamedTuple

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.layout import Array


class NodeSet(NamedTuple):
    nodes: Array  # (n,) in [-1, 1]; a matrix with one more row has a missing value as its last
    steps: Array  # (n, n) added to the correlation, for jumps
    is_periodic: bool  # then distances are chords
    is_matern: bool  # of order 5/2; otherwise the profile is the squared exponential


@helper
def _transform_nodes(node_set: NodeSet, parameters: Array, warped: Array, scales: Array) -> None:
    a = parameters[2]
    for i in range(len(scales)):
        x = node_set.nodes[i] if i < len(node_set.nodes) else 0.0
        warped[i] = x + x * x * (a / 2 + (parameters[3] + a * a / 4) / 3 * x)
        scales[i] = math.exp(x * (parameters[4] + parameters[5] * x))


@helper
def _correlate_nodes(
    node_set: NodeSet, warped: Array, length: float, i: int, j: int
) -> tuple[float, float, float]:
    """For i >= j: the correlation, its derivative by the distance, and the signed distance."""
    if i == len(node_set.nodes):
        return 1.0 * (i == j), 0.0, 0.0
    distance = warped[i] - warped[j]
    if node_set.is_periodic:
        distance = math.sin(math.pi / 2 * distance)
    distance /= length
    if node_set.is_matern:
        scaled = math.sqrt(5.0) * abs(distance)
        decay = math.exp(-scaled)
        correlation = (1 + scaled + scaled * scaled / 3) * decay
        derivative = -5 / 3 * (1 + scaled) * decay * distance
    else:
        correlation = math.exp(-distance * distance / 2)
        derivative = -correlation * distance
    return correlation + node_set.steps[i, j], derivative, distance


@kernel
def fill_covariance(
    node_set: NodeSet, parameters: Array, warped: Array, scales: Array, matrix: Array
) -> None:
    """`warped` and `scales` are filled too, for `add_covariance_gradient`."""
    _transform_nodes(node_set, parameters, warped, scales)
    t = 1 / (1 + math.exp(-parameters[0]))
    length = math.exp(parameters[1])
    for i in range(len(matrix)):
        for j in range(i + 1):
            correlation = _correlate_nodes(node_set, warped, length, i, j)[0]
            matrix[i, j] = matrix[j, i] = scales[i] * scales[j] * (1 - t + t * correlation)


@kernel
def add_covariance_gradient(
    node_set: NodeSet,
    parameters: Array,
    warped: Array,
    scales: Array,
    matrix_gradient: Array,
    gradient: Array,
) -> None:
    """From a loss's symmetric gradient by the matrix to that by the parameters."""
    t = 1 / (1 + math.exp(-parameters[0]))
    length = math.exp(parameters[1])
    for i in range(len(scales)):
        for j in range(i + 1):
            x = node_set.nodes[i] if i < len(node_set.nodes) else 0.0
            z = node_set.nodes[j] if j < len(node_set.nodes) else 0.0
            correlation, derivative, distance = _correlate_nodes(node_set, warped, length, i, j)
            weight = (1 + (i != j)) * matrix_gradient[i, j] * scales[i] * scales[j]
            by_distance = weight * t * derivative
            by_log_scale = weight * (1 - t + t * correlation)
            cubes = (x * x * x - z * z * z) / 3
            gradient[0] += weight * t * (1 - t) * (correlation - 1)
            gradient[1] -= by_distance * distance
            gradient[2] += by_distance / length * (x * x - z * z + parameters[2] * cubes) / 2
            gradient[3] += by_distance / length * cubes
            gradient[4] += by_log_scale * (x + z)
            gradient[5] += by_log_scale * (x * x + z * z)
