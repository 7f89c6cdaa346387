"""A random problem with its Jacobian, gradient and Gramian written out from the definitions."""

import numpy as np
from scipy.linalg import block_diag

from sepspline.basis import BSplineBasis, CategoricalBasis, PeriodicBasis, WithMissing
from sepspline.basis.base import build_locator
from sepspline.execution.shard import N_FOLDS, Shard
from sepspline.execution.threads import LocalShards
from sepspline.kernels.encode import locate_values
from sepspline.kernels.layout import Rows
from sepspline.losses import Huber, Logistic, Loss, Pinball, Softmax, Tweedie
from sepspline.solvers.problem import LossSpec, Problem, ScaledModel

KNOTS = np.array([0, 0.25, 0.5, 1])  # with values in 1024ths, positions are exact in float32
BASES = {
    "cubic": [BSplineBasis(KNOTS)] * 2,
    "one feature": [BSplineBasis(KNOTS, 2)],
    "low degrees": [BSplineBasis(KNOTS, degree) for degree in (0, 1, 2)],
    "high degrees": [BSplineBasis(KNOTS, degree) for degree in (4, 1, 5)],
    "periodic": [PeriodicBasis(KNOTS), PeriodicBasis(KNOTS[[0, 2, 3]]), PeriodicBasis(KNOTS, 1)],
    "mixed": [
        CategoricalBasis(4),
        WithMissing(BSplineBasis(KNOTS)),
        WithMissing(CategoricalBasis(2)),
    ],
}
LOSSES = {  # with the number of outputs
    "squared": (Loss(), 1),
    "huber": (Huber(), 1),
    "quantile": (Pinball(0.8), 1),
    "poisson": (Tweedie(1.0), 1),
    "tweedie": (Tweedie(1.5), 1),
    "gamma": (Tweedie(2.0), 1),
    "logistic": (Logistic(), 1),
    "softmax": (Softmax(), 3),
    "nine outputs": (Loss(), 9),
}


def _values(basis, count, random):
    if isinstance(basis, WithMissing):
        return np.where(random.random(count) < 0.2, np.nan, _values(basis.present, count, random))
    if isinstance(basis, CategoricalBasis):
        return random.integers(basis.size, size=count).astype(float)
    return np.r_[0, 1, random.integers(1025, size=count - 2) / 1024]


def _cells(basis, values):
    pieces, positions = np.empty(len(values), np.int64), np.empty(len(values))
    locate_values(build_locator([basis.pieces]), values, pieces, positions)
    return pieces, positions


def flat(model):
    return np.concatenate([model.coefficients.ravel(), model.weights.ravel(), model.intercepts])


class NaiveProblem:
    """Sums are over the rows in `folds`. Vectors are ordered as by `flat`."""

    folds = frozenset(range(3, N_FOLDS))

    def __init__(self, bases, loss, rank=3, n_rows=53, fit_intercept=True):
        self.random = random = np.random.default_rng(0)
        self.bases, (self.loss, self.n_outputs), self.rank = BASES[bases], LOSSES[loss], rank
        columns = [_values(basis, n_rows, random) for basis in self.bases]
        targets = random.uniform(0.1, 2, (n_rows, self.n_outputs))
        if self.loss.link in ("logit", "softmax"):
            targets = random.integers(max(self.n_outputs, 2), size=(n_rows, 1)).astype(float)
        weights, offsets = random.uniform(0.5, 2, n_rows), random.normal(0, 0.2, n_rows)
        folds = random.integers(N_FOLDS, size=n_rows).astype(np.uint8)
        pieces, positions = np.array(list(map(_cells, self.bases, columns, strict=True))).transpose(
            1, 2, 0
        )
        cells = pieces.astype(np.uint16, "C"), positions.astype(np.float32, "C")
        shards = [
            Shard(Rows(*(part[rows] for part in (*cells, targets, weights, offsets))), folds[rows])
            for rows in (slice(20), slice(20, None))
        ]
        constant = np.full(self.n_outputs, 3.0)
        self.problem = Problem(
            LocalShards(shards), self.bases, LossSpec(self.loss, constant, fit_intercept)
        )
        self.model = self.random_model()
        self.model.coefficients[: self.bases[0].size, 0] = 0  # no pass may divide by a factor

        kept = np.isin(folds, list(self.folds))
        self.designs = [
            basis.design(column[kept]).toarray()[:, :-1]
            for basis, column in zip(self.bases, columns, strict=True)
        ]
        self.total_weight, weights = weights[kept].sum(), weights[kept]
        raw = self._raw(flat(self.model)) + offsets[kept, None]
        # Complex steps give derivatives that are exact to rounding.
        steps = flat(self.model) + 1e-30j * np.eye(len(flat(self.model)))
        jacobian = np.stack([self._raw(step).imag.ravel() * 1e30 for step in steps], axis=1)
        values, slopes, curvatures = self.loss.evaluate(targets[kept], raw)
        curvatures = curvatures * weights[:, None]
        self.value = weights @ values
        self.gradient = (slopes * weights[:, None]).ravel() @ jacobian
        self.diagonal_gramian = self.gramian = (jacobian.T * curvatures.ravel()) @ jacobian
        if self.loss.link == "softmax":
            outer = block_diag(*(np.outer(row, row) / row.sum() for row in curvatures))
            self.gramian = self.gramian - jacobian.T @ outer @ jacobian

    def random_model(self):
        size, normal = sum(basis.size for basis in self.bases), self.random.normal
        return ScaledModel(
            normal(1, 0.4, (size, self.rank)),
            normal(0, 1 / self.rank, (self.n_outputs, self.rank)),
            normal(0, 1, self.n_outputs),
        )

    def _raw(self, vector):
        table = vector[: -self.n_outputs].reshape(-1, self.rank)
        *tables, weights = np.split(table, np.cumsum([basis.size for basis in self.bases]))
        factors = [design @ table for design, table in zip(self.designs, tables, strict=True)]
        return np.prod(factors, axis=0) @ weights.T + vector[-self.n_outputs :]
