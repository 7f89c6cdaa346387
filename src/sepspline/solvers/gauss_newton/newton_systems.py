"""Two ways to solve the Gauss-Newton equations (G + damping * metric) step = -gradient."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from sepspline.execution import passes
from sepspline.kernels.layout import Array
from sepspline.solvers.gauss_newton.conjugate_gradients import conjugate_gradients
from sepspline.solvers.gauss_newton.objective import Objective

_MAX_DIRECT_UNKNOWNS = 1300
_MAX_DIRECT_PER_ROW = 512  # non-zero entries in a row of the Jacobian; the pass costs their square
_MAX_DIRECT_ENTRIES = 4_000_000  # of one shard's sum, whose terms are padded to whole vectors
_FEW_EQUATIONS = 128

_Effort = tuple[int, float]  # the most conjugate-gradient steps, and their tolerance
_ROUGH: _Effort = 64, 0.01
_PRECISE: _Effort = 256, 1e-4
_MAX_PRECISE_UNKNOWNS = 500  # small systems afford steps that rounding cannot sway


def _trace_damping(scale: float) -> float:
    return 1e-8 * scale + 1e-300


class DirectSystem:
    """The Gramian as a dense matrix, summed from each row's few non-zero entries."""

    def __init__(self, objective: Objective, parameters: Array) -> None:
        rank = objective.space.rank
        half = objective.problem.shards.reduce(
            passes.half_gramian, objective.over, parameters, rank
        )
        matrix = (half + half.T) / objective.total_weight
        # The free parameters come first, in order: only the last row, the intercept's, has others.
        self._size = size = int(objective.free.sum())
        self._rank, self._loss_matrix = rank, matrix[:size, :size]
        self._metric = self._flat(objective.metric)
        self.scale = float(np.mean(self._loss_matrix.diagonal() / self._metric))
        self._matrix = self._loss_matrix
        if objective.smoothing:
            self._matrix = matrix.copy()
            penalty = objective.penalty.tocoo()
            blocks = self._matrix.reshape(len(parameters), rank, len(parameters), rank)
            terms = np.arange(rank)[:, None]
            blocks[penalty.row, terms, penalty.col, terms] += (
                penalty.data * objective.metric[penalty.row, terms]
            )
            self._matrix = self._matrix[:size, :size]

    def _flat(self, vector: Array) -> Array:
        return vector[:, : self._rank].reshape(-1)[: self._size]

    def _shaped(self, flat: Array, like: Array) -> Array:
        vector = np.zeros_like(like)
        vector[:, : self._rank].flat[: self._size] = flat
        return vector

    def product(self, vector: Array) -> Array:
        return self._shaped(self._matrix @ self._flat(vector), vector)

    def _factorise(self, damping: float) -> tuple[Array, bool]:
        while True:
            damped = self._matrix.copy()
            damped.flat[:: self._size + 1] += damping * self._metric
            try:
                return linalg.cho_factor(damped.T, lower=True, overwrite_a=True, check_finite=False)
            except linalg.LinAlgError:  # rounding outweighed the damping
                damping = 100 * damping + 1e-15 * (self._matrix.diagonal() / self._metric).max()

    def solve(self, gradient: Array, damping: float) -> Array:
        step = linalg.cho_solve(self._factorise(damping), -self._flat(gradient), check_finite=False)
        return self._shaped(step, gradient)

    def degrees_of_freedom(self) -> float:
        """The trace of the linearised fit's hat matrix."""
        factor = self._factorise(_trace_damping(self.scale))
        return float(np.trace(linalg.cho_solve(factor, self._loss_matrix, check_finite=False)))


def factor_blocks(objective: Objective, parameters: Array) -> sparse.csc_array:
    """Each factor's own block of the loss's Gramian. Unknowns are ordered term by term."""
    blocks, diagonal = objective.problem.shards.reduce(
        passes.factor_blocks, objective.over, parameters
    )
    n_rows, padded = parameters.shape
    # Pieces for values that training lacks point past their feature; their blocks are zero.
    piece, j, i = np.nonzero(blocks.any(axis=3) & np.tri(blocks.shape[1], dtype=bool))
    places = objective.space.layout.offsets.astype(np.int64) // padded
    starts = np.arange(padded) * n_rows
    where = (places[piece, j, None] + starts).ravel(), (places[piece, i, None] + starts).ravel()
    values = blocks[piece, j, i] * np.where(i == j, 0.5, 1.0)[:, None]
    half = sparse.csc_array((values.ravel(), where), shape=(parameters.size,) * 2)
    return (half + half.T + sparse.diags_array(diagonal.T.ravel())) / objective.total_weight


def _count_equations(objective: Objective) -> int:
    return objective.problem.count(objective.over.folds) * objective.space.n_outputs


class IterativeSystem:
    """Conjugate gradients on matrix-free products, preconditioned by each factor's own block.

    With very few rows the penalty alone preconditions. The system is then the identity plus a
    matrix of low rank, which one step for each row and output solves exactly.
    """

    def __init__(self, objective: Objective, parameters: Array) -> None:
        self._objective, self._parameters = objective, parameters
        own, self._metric = factor_blocks(objective, parameters), objective.metric.T.ravel()
        self.scale = float((own.diagonal() / self._metric).sum() / objective.free.sum())
        terms = sparse.eye_array(parameters.shape[1])
        self._preconditioner = sparse.kron(terms, objective.penalty, "csc") * self._metric
        n_equations = _count_equations(objective)
        self._exact_effort = (n_equations + 1, 1e-10) if n_equations <= _FEW_EQUATIONS else None
        if self._exact_effort is None:
            self._preconditioner = self._preconditioner + own

    def _loss_product(self, vector: Array) -> Array:
        objective = self._objective
        total = objective.problem.shards.reduce(
            passes.gramian_product, objective.over, self._parameters, vector
        )
        return total * objective.free / objective.total_weight

    def product(self, vector: Array) -> Array:
        return self._loss_product(vector) + self._objective.penalty_product(vector)

    def _invert(self, vector: Array, damping: float, effort: _Effort) -> Array:
        floor = damping * self._metric + 1e-10 * self._preconditioner.diagonal()
        damped = sparse.csc_array(self._preconditioner + sparse.diags_array(floor))
        factor = splu(damped, permc_spec="NATURAL", diag_pivot_thresh=0.0)
        shift = damping * self._objective.metric
        return conjugate_gradients(
            lambda direction: self.product(direction) + shift * direction,
            lambda residual: factor.solve(residual.T.ravel()).reshape(residual.shape[::-1]).T,
            vector,
            *(self._exact_effort or effort),
        )

    def solve(self, gradient: Array, damping: float) -> Array:
        small = self._objective.free.sum() <= _MAX_PRECISE_UNKNOWNS
        step = self._invert(-gradient, damping, _PRECISE if small else _ROUGH)
        return self._objective.centred(step)

    def degrees_of_freedom(self) -> float:
        """Hutchinson's estimate of what `DirectSystem` computes, from one random probe."""
        free, units = self._objective.free, np.sqrt(self._objective.metric)
        probe = np.random.default_rng(0).choice([-1.0, 1.0], free.shape) * free
        image = self._loss_product(probe / units)
        trace = np.vdot(probe * units, self._invert(image, _trace_damping(self.scale), _PRECISE))
        return float(np.clip(trace, 1, min(free.sum(), _count_equations(self._objective))))


def newton_system(objective: Objective, parameters: Array) -> DirectSystem | IterativeSystem:
    """The faster way. It ignores the row count unless both ways are exact, so that repeated rows
    and integer weights take the same steps."""
    space = objective.space
    unknowns = space.shape[0] * space.rank
    per_row = len(space.bases) * len(space.layout.width) * space.rank
    direct = (
        space.n_outputs == 1
        and unknowns <= _MAX_DIRECT_UNKNOWNS
        and per_row <= _MAX_DIRECT_PER_ROW
        and unknowns * space.shape[0] * space.shape[1] <= _MAX_DIRECT_ENTRIES
    )
    if _count_equations(objective) <= _FEW_EQUATIONS and unknowns > _MAX_DIRECT_UNKNOWNS / 2:
        direct = False
    return (DirectSystem if direct else IterativeSystem)(objective, parameters)
