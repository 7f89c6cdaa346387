"""The paper's model on Chebyshev polynomials, whose dense basis the package's kernels do not take.

It is fitted by the package's own trust region. Parameters are (features, basis functions, rank).
"""

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import linalg

from sepspline.solvers.gauss_newton.trust_region import minimise


def _leave_one_out(factors: np.ndarray) -> np.ndarray:
    return np.stack([np.delete(factors, d, axis=0).prod(axis=0) for d in range(len(factors))])


def evaluate(parameters: np.ndarray, X: np.ndarray) -> np.ndarray:
    return (chebvander(X.T, parameters.shape[1] - 1) @ parameters).prod(axis=0).sum(axis=1)


class ChebyshevObjective:
    """Half the mean squared error on points in [-1, 1]."""

    def __init__(self, X: np.ndarray, y: np.ndarray, n_basis: int, rank: int) -> None:
        self.designs, self._y = np.ascontiguousarray(chebvander(X.T, n_basis - 1)), y
        self.metric = np.ones((X.shape[1], n_basis, rank))

    def transposed_jacobian(self, others: np.ndarray, per_row: np.ndarray) -> np.ndarray:
        return self.designs.mT @ (others * per_row[:, None]) / len(per_row)

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        factors = self.designs @ parameters
        residuals = factors.prod(axis=0).sum(axis=1) - self._y
        gradient = self.transposed_jacobian(_leave_one_out(factors), residuals)
        return float(np.mean(residuals**2) / 2), gradient


class ChebyshevSystem:
    """Matrix-free products with the Gramian, and exact solves."""

    scale = 1.0  # polynomials and factors are of about this size

    def __init__(self, objective: ChebyshevObjective, parameters: np.ndarray) -> None:
        self._objective, self._others = objective, _leave_one_out(objective.designs @ parameters)

    def product(self, vector: np.ndarray) -> np.ndarray:
        change = np.einsum("dnr,dnr->n", self._objective.designs @ vector, self._others)
        return self._objective.transposed_jacobian(self._others, change)

    def solve(self, gradient: np.ndarray, damping: float) -> np.ndarray:
        jacobian = np.einsum("dnm,dnr->ndmr", self._objective.designs, self._others)
        jacobian = jacobian.reshape(-1, gradient.size)
        gramian = jacobian.T @ jacobian / len(jacobian)
        gramian.flat[:: gradient.size + 1] += damping + 1e-14 * gramian.trace()
        return linalg.cho_solve(linalg.cho_factor(gramian), -gradient.ravel()).reshape(
            gradient.shape
        )


def random_start(objective: ChebyshevObjective, seed: int) -> np.ndarray:
    """Smooth factors: higher degrees start smaller."""
    draws = np.random.default_rng(seed).standard_normal(objective.metric.shape)
    return 0.5 * draws / (1 + np.arange(draws.shape[1]))[:, None]


def fit(
    X: np.ndarray, y: np.ndarray, n_basis: int, rank: int, max_iter: int, seed: int
) -> np.ndarray:
    objective = ChebyshevObjective(X, y, n_basis, rank)
    return minimise(
        objective,
        lambda parameters: ChebyshevSystem(objective, parameters),
        random_start(objective, seed),
        max_iter,
        1e-5,
        lambda: None,
    )[0]
