"""Preconditioned conjugate gradients that stay orthogonal in floating point."""

from collections.abc import Callable

import numpy as np

from sepspline.kernels.layout import Array

_MAX_KEPT_ENTRIES = 2_000_000


def conjugate_gradients(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right_side: Array,
    max_steps: int,
    tolerance: float,
) -> Array:
    """Solve from zero, until the preconditioned residual has shrunk by `tolerance`.

    Each residual is made orthogonal to the earlier ones again. Otherwise a truncated solve
    magnifies rounding, and the order of the rows changes the model.
    """
    solution, direction = np.zeros((2, *right_side.shape))
    n_kept = min(max_steps, _MAX_KEPT_ENTRIES // right_side.size)
    residuals, duals = np.empty((2, n_kept, right_side.size))
    residual, first, previous = right_side, 0.0, np.inf
    for step in range(max_steps):
        drift = (duals[:step] @ residual.ravel()) @ residuals[:step]
        residual = residual - drift.reshape(residual.shape)
        guess = precondition(residual)
        size = float(np.vdot(residual, guess))
        first = first or size
        if size <= tolerance**2 * first:
            break
        if step < n_kept:
            residuals[step], duals[step] = residual.ravel(), guess.ravel() / size
        direction = guess + (size / previous) * direction
        image = product(direction)
        curvature = float(np.vdot(direction, image))
        if not curvature > 0:  # only rounding is left
            break
        length = size / curvature
        solution, residual, previous = (
            solution + length * direction,
            residual - length * image,
            size,
        )
    return solution
