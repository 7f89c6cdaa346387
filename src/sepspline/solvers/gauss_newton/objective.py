"""The penalised objective that Gauss-Newton minimises."""

import numpy as np
from scipy import sparse

from sepspline.basis.product import ProductSpace
from sepspline.execution import passes
from sepspline.execution.shard import Folds
from sepspline.kernels.layout import Array
from sepspline.solvers.problem import Problem

WEIGHT_COST = 0.01
MAX_COEFFICIENTS = 2_000_000


def checked_space(problem: Problem, rank: int) -> ProductSpace:
    n_functions = sum(basis.size for basis in problem.bases)
    if rank * n_functions > MAX_COEFFICIENTS:
        raise ValueError(
            f"rank {rank} times {n_functions:,} basis functions is more than Gauss-Newton's limit "
            f"of {MAX_COEFFICIENTS:,} coefficients; lower rank or n_basis"
        )
    return problem.space(rank, np.float64)


def first_term_size(problem: Problem) -> float:
    """How much the first term magnifies a change in its factors."""
    return 1.0 if problem.fit_intercept else max(float(np.abs(problem.constant).max()), 1.0)


class Objective:
    """mean loss + smoothing / 2 * (sum_rd (c_rd - 1)' P_d (c_rd - 1) + WEIGHT_COST * |w|^2).

    The term weights w pay too, or shrinking the factors and growing w would escape the penalty.
    Without an intercept the first term carries the best constant m: its weight pays for leaving
    m, and its factors, which m magnifies, count max(1, m^2) times. That is `metric`, which also
    measures the length of a step.

    Vectors have the shape of the parameters, and are zero where `free` is.
    """

    def __init__(self, problem: Problem, rank: int, smoothing: float, folds: Folds) -> None:
        self.problem, self.smoothing = problem, smoothing
        self.space = space = checked_space(problem, rank)
        self.over = passes.Pass(space.layout, problem.loss.code, folds)
        self.total_weight = problem.weight(folds)
        self.free = space.pack(1.0, 1.0, float(problem.fit_intercept))
        self._neutral, self.metric = space.pack(1.0, 0.0, 0.0), np.ones(space.shape)
        if not problem.fit_intercept:
            space.split(self._neutral)[1][:, 0] = problem.constant
            space.split(self.metric)[0][:, 0] = first_term_size(problem) ** 2
        n_rows = space.shape[0]
        self.penalty = sparse.csr_array((n_rows, n_rows))  # acts on each column of the parameters
        if smoothing:
            costs = np.zeros(n_rows - space.n_coefficients)
            costs[: space.n_outputs] = WEIGHT_COST
            blocks = [*(basis.penalty() for basis in problem.bases), sparse.diags_array(costs)]
            self.penalty = sparse.csr_array(sparse.block_diag(blocks)) * smoothing

    def centred(self, vector: Array) -> Array:
        """Without the part common to all outputs where, as in softmax, that changes no loss."""
        if self.problem.loss.link == "softmax":
            vector = vector.copy()
            for part in self.space.split(vector)[1:]:
                part -= part.mean(axis=0)
        return vector

    def penalty_product(self, vector: Array) -> Array:
        return self.metric * (self.penalty @ vector)

    def penalty_value(self, parameters: Array) -> float:
        departure = parameters - self._neutral
        return 0.5 * float(np.vdot(departure, self.penalty_product(departure)))

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        total, gradient = self.problem.shards.reduce(
            passes.loss_and_gradient, self.over, parameters
        )
        departure = parameters - self._neutral
        pull = self.penalty_product(departure)
        value = self.problem.mean_loss(total, self.over.folds) + 0.5 * float(
            np.vdot(departure, pull)
        )
        with np.errstate(invalid="ignore", over="ignore"):  # an overflowing step is rejected
            return value, (gradient / self.total_weight + pull) * self.free
