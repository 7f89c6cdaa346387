"""Value, slope and curvature of each loss at one row."""

import math

from sepspline.kernels.compiler import helper, kernel
from sepspline.kernels.lanes import item, put
from sepspline.kernels.layout import Array

SQUARED, HUBER, PINBALL, TWEEDIE, LOGISTIC, SOFTMAX = range(6)
LossCode = tuple[int, float]  # the kind and its one parameter

_MAX_EXPONENT = 200.0
_PINBALL_CORNER = 1e-3


@helper
def _bounded_exp(exponent: float) -> float:
    return math.exp(min(exponent, _MAX_EXPONENT))


@helper
def _scalar_loss(code: LossCode, raw: float, target: float) -> tuple[float, float, float]:
    kind, parameter = code
    residual = raw - target
    if kind == SQUARED:
        return 0.5 * residual * residual, residual, 1.0
    if kind == HUBER:
        slope = min(max(residual, -parameter), parameter)
        return slope * (residual - 0.5 * slope), slope, parameter / max(abs(residual), parameter)
    if kind == PINBALL:
        slope = (residual > 0.0) - parameter
        # The curvature of the parabola that touches the loss here and at the mirrored residual.
        return slope * residual, slope, 0.5 / max(abs(residual), _PINBALL_CORNER)
    if kind == LOGISTIC:
        odds = math.exp(-abs(raw))
        likelier = 1.0 / (1.0 + odds)
        probability = 0.5 + math.copysign(likelier - 0.5, raw)
        value = max(raw, 0.0) - target * raw - math.log(likelier)
        return value, probability - target, odds * likelier * likelier
    # Half the Tweedie deviance, less its part that depends on the target alone.
    above, below = 2.0 - parameter, 1.0 - parameter
    push = _bounded_exp(above * raw) if above else 1.0
    pull = target * _bounded_exp(below * raw) if below else target
    value = (push / above if above else raw) - (pull / below if below else target * raw)
    return value, push - pull, above * push - below * pull


@helper
def row_loss(
    code: LossCode,
    targets: Array,
    row: int,
    raw: Array,
    slope: Array,
    curvature: Array,
    slot: int,
    n_outputs: int,
) -> float:
    """The loss of `raw[slot]`; fills `slope[slot]` and `curvature[slot]`.

    For softmax, `curvature` holds the probabilities: see `apply_curvature`.
    """
    value = 0.0
    if code[0] != SOFTMAX:
        for k in range(n_outputs):
            at = slot * n_outputs + k
            part, first, second = _scalar_loss(
                code, item(raw, at), item(targets, row * n_outputs + k)
            )
            put(slope, at, first)
            put(curvature, at, second)
            value += part
        return value
    largest = raw[slot, 0]
    for k in range(1, n_outputs):
        largest = max(largest, raw[slot, k])
    for k in range(n_outputs):
        curvature[slot, k] = math.exp(raw[slot, k] - largest)
        value += curvature[slot, k]
    share = 1.0 / value
    for k in range(n_outputs):
        curvature[slot, k] *= share
        slope[slot, k] = curvature[slot, k]
    label = int(targets[row, 0])
    slope[slot, label] -= 1.0
    return math.log(value) + largest - raw[slot, label]


@helper
def apply_curvature(code: LossCode, curvature: Array, direction: Array, slot: int) -> None:
    """Multiply `direction[slot]` by the curvature, which for softmax is diag(p) - p p'."""
    centre = 0.0
    if code[0] == SOFTMAX:
        for k in range(direction.shape[1]):
            centre += curvature[slot, k] * direction[slot, k]
    for k in range(direction.shape[1]):
        direction[slot, k] = curvature[slot, k] * (direction[slot, k] - centre)


@kernel
def evaluate_loss(
    code: LossCode, targets: Array, raw: Array, values: Array, slope: Array, curvature: Array
) -> None:
    for row in range(len(raw)):
        values[row] = row_loss(code, targets, row, raw, slope, curvature, row, raw.shape[1])
