"""The dogleg trust region, for any objective with a positive semidefinite quadratic model."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from sepspline.kernels.layout import Array
from sepspline.solvers.protocol import StopReason

_FIRST_DAMPING = 0.1  # relative to the Gramian's mean diagonal
_LEAST_DAMPING, _MOST_DAMPING = 1e-13, 1e3
_MAX_REJECTIONS = 25
_QUIET_STEPS = 3  # steps in a row that must gain less than tol
_NEGLIGIBLE_GAIN = 1e-22


class NewtonSystem(Protocol):
    """The Gramian G at one point."""

    scale: float  # its mean diagonal, in the metric

    def product(self, vector: Array) -> Array: ...

    def solve(self, gradient: Array, damping: float) -> Array:
        """The step for which (G + damping * metric) step = -gradient."""


class Differentiable(Protocol):
    metric: Array  # a step's squared length is sum(metric * step**2)

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]: ...


class Dogleg:
    """The path from 0 through the Cauchy point to the Newton point. Any radius costs no solve."""

    def __init__(
        self, system: NewtonSystem, metric: Array, gradient: Array, damping: float
    ) -> None:
        shift = damping * system.scale + 1e-300
        # Every step is a mix of these two, so 2 x 2 matrices describe the whole path.
        self._ends = np.stack([gradient / metric, system.solve(gradient, shift)])
        images = np.stack([system.product(end) for end in self._ends])
        flat = self._ends.reshape(2, -1)
        self._products = (flat * metric.ravel()) @ flat.T
        self._curvature = flat @ images.reshape(2, -1).T
        steepness = self._products[0, 0]
        self._cauchy = np.array([-steepness / (self._curvature[0, 0] + shift * steepness), 0.0])
        self.newton_length = float(np.sqrt(self._products[1, 1]))

    def propose(self, radius: float) -> tuple[Array, float]:
        """The step on the path within `radius`, and its predicted reduction."""
        mix, cauchy = np.array([0.0, 1.0]), self._cauchy
        if self.newton_length > radius:
            reach = cauchy @ self._products @ cauchy
            if reach >= radius**2:
                mix = cauchy * radius / np.sqrt(reach)
            else:
                leg = mix - cauchy
                a, b = leg @ self._products @ leg, cauchy @ self._products @ leg
                mix = cauchy + leg * (np.sqrt(b * b + a * (radius**2 - reach)) - b) / a
        predicted_reduction = -(self._products[0] @ mix) - 0.5 * mix @ self._curvature @ mix
        return np.tensordot(mix, self._ends, 1), float(predicted_reduction)


def _next_damping(damping: float, agreement: float) -> float:
    """`agreement` is a step's actual reduction over its predicted one."""
    if agreement < 0.25:
        return min(damping * 2.5, _MOST_DAMPING)
    if agreement > 0.6:
        return max(damping / (10 if abs(agreement - 1) < 0.05 else 4), _LEAST_DAMPING)
    return damping


def _has_converged(history: list[float], tol: float, whole_step: bool) -> bool:
    """Whether the last gains were all small. Gains that grow again mark a saddle, not a minimum."""
    if len(history) <= _QUIET_STEPS:
        return False
    gains = -np.diff(history[-_QUIET_STEPS - 1 :])
    # Problems have unit scale, so more than 1 is the loss of outliers, which no step removes.
    small = tol * min(abs(history[-1]), 1.0)
    settled = gains.max() <= small and gains[-1] <= gains.min()
    # Where little loss is left, convergence is quadratic and one small gain is enough.
    quadratic = whole_step and history[-1] <= history[0] / 100
    quadratic = quadratic and gains[-1] <= min(small, gains[-2] / 100)
    return bool(settled or quadratic or gains.max() <= _NEGLIGIBLE_GAIN)


def minimise(
    objective: Differentiable,
    linearise: Callable[[Array], NewtonSystem],
    parameters: Array,
    max_iter: int,
    tol: float,
    on_iteration: Callable[[], object],
) -> tuple[Array, list[float], StopReason]:
    """The last parameters, the objective at the start and after each iteration, and why it ended.

    The Gramian may be singular, so the Newton point is damped. The damping carries the trust from
    one iteration to the next: each region starts out just large enough for its Newton point, and
    shrinks along the dogleg until a step lowers the objective.
    """
    value, gradient = objective.value_and_gradient(parameters)
    history, damping = [value], _FIRST_DAMPING
    for _ in range(max_iter):
        if not 1e-60 < np.vdot(gradient, gradient) < 1e200:
            return parameters, history, StopReason.STALLED
        path = Dogleg(linearise(parameters), objective.metric, gradient, damping)
        for rejections in range(_MAX_REJECTIONS):
            step, predicted_reduction = path.propose(path.newton_length / 4**rejections)
            new_value, new_gradient = objective.value_and_gradient(parameters + step)
            sound = np.isfinite(new_value) and predicted_reduction > 0
            agreement = (value - new_value) / predicted_reduction if sound else -1.0
            damping = _next_damping(damping, agreement)
            if agreement > 0:
                break
        else:
            return parameters, history, StopReason.STALLED
        parameters, value, gradient = parameters + step, new_value, new_gradient
        history.append(value)
        on_iteration()
        if _has_converged(history, tol, whole_step=not rejections):
            return parameters, history, StopReason.CONVERGED
    return parameters, history, StopReason.MAX_ITER
