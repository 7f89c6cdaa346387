"""What open and periodic splines share."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sepspline.basis.base import MAX_BASIS_SIZE, frozen
from sepspline.kernels.layout import Array

MAX_DEGREE = 5
_SLOPE_COST = 0.1
_BEND_COST = 0.001


def checked_knots(knots: ArrayLike, degree: int) -> Array:
    if not (isinstance(degree, int | np.integer) and 0 <= degree <= MAX_DEGREE):
        raise ValueError(f"degree must be an integer from 0 to {MAX_DEGREE}, not {degree!r}")
    positions = frozen(knots)
    if positions.ndim != 1 or not 2 <= len(positions) <= MAX_BASIS_SIZE:
        raise ValueError(f"knots must be a list of 2 to {MAX_BASIS_SIZE} positions")
    if not (np.abs(positions) < 1e300).all() or not (np.diff(positions) > 1e-300).all():
        raise ValueError("knots must be finite and strictly increasing")
    return positions


def span_polynomials(knot_vector: Array, degree: int) -> Array:
    """The B-splines on each span as polynomials in a position from 0 to 1: (span, power, spline).

    This is the Cox-de Boor recursion on polynomials. It sees only ratios of distances, so the
    feature's units do not matter. `knot_vector` has `degree` extra knots at each end.
    """
    spans = np.arange(degree, len(knot_vector) - degree - 1)
    left, length = knot_vector[spans], knot_vector[spans + 1] - knot_vector[spans]
    result = np.zeros((len(spans), degree + 1, degree + 1))
    result[:, 0, 0] = 1.0
    for level in range(1, degree + 1):
        lower, result = result, np.zeros_like(result)
        for j in range(level):
            low, high = knot_vector[spans - level + j + 1], knot_vector[spans + j + 1]
            rising = lower[:, :, j] * ((left - low) / (high - low))[:, None]
            rising[:, 1:] += lower[:, :-1, j] * (length / (high - low))[:, None]
            result[:, :, j] += lower[:, :, j] - rising
            result[:, :, j + 1] += rising
    return result


def roughness_penalty(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """Mean squares of the coefficients, and of their first and second divided differences."""
    size = first.shape[1]
    squares = sparse.eye_array(size) + _SLOPE_COST * first.T @ first
    return sparse.csr_array((squares + _BEND_COST * second.T @ second) / size)
