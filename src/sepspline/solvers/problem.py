"""The rows and the loss that a solver is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sepspline.basis import Basis
from sepspline.basis.product import ProductSpace
from sepspline.execution import passes
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard, Shards
from sepspline.kernels.layout import Array
from sepspline.losses import Loss

N_SAMPLES = 64
_PREDICTED_LANES = 16


@lru_cache(32)
def _prediction_space(bases: tuple[Basis, ...], rank: int, n_outputs: int) -> ProductSpace:
    return ProductSpace(bases, rank, n_outputs, float, 1, _PREDICTED_LANES)


@dataclass(frozen=True)
class ScaledModel:
    """Coefficients on the solvers' scale."""

    coefficients: Array  # (all features' basis functions, rank)
    weights: Array  # (K, rank)
    intercepts: Array  # (K,)
    samples: Array | None = None  # (N_SAMPLES, rank) weights of random errors, where they are known

    @property
    def rank(self) -> int:
        return int(self.weights.shape[1])

    @classmethod
    def unpack(cls, space: ProductSpace, parameters: Array) -> ScaledModel:
        return cls(*(part.astype(float) for part in space.split(parameters)))

    @classmethod
    def from_constant(
        cls, bases: Sequence[Basis], constant: Array, fit_intercept: bool
    ) -> ScaledModel:
        """A constant; without an intercept, one flat term carries it."""
        rank, size = int(not fit_intercept), sum(basis.size for basis in bases)
        return cls(
            np.ones((size, rank)), np.tile(constant[:, None], rank), constant * fit_intercept
        )

    def scale_by(self, factors: Array | float) -> ScaledModel:
        """Multiply all outputs by one factor, or each by its own. The coefficients are shared."""
        samples = None if self.samples is None else self.samples * np.mean(factors)
        weights = self.weights * np.reshape(factors, (-1, 1))
        return ScaledModel(self.coefficients, weights, self.intercepts * factors, samples)

    def pack(self, space: ProductSpace) -> Array:
        return space.pack(self.coefficients, self.weights, self.intercepts)

    def predict(self, shard: Shard, bases: Sequence[Basis], chosen: Array) -> Array:
        """For use on the shard's own worker: raw predictions (chosen, K), offsets included."""
        return self._sums(shard, bases, chosen, False)[0] + self.intercepts + shard.offsets(chosen)

    def terms(self, shard: Shard, bases: Sequence[Basis]) -> Array:
        """Likewise each row's products: (rows, rank)."""
        return self._sums(shard, bases, shard.chosen(ALL_FOLDS), True)[1][:, : self.rank]

    def _sums(
        self, shard: Shard, bases: Sequence[Basis], chosen: Array, keep_terms: bool
    ) -> tuple[Array, Array]:
        """A value that training never showed, as validation rows can have, gets the plain mean."""
        space = _prediction_space(tuple(bases), self.rank, len(self.intercepts))
        ends = space.first_rows[1:] - np.arange(1, len(bases) + 1)
        sizes = np.diff(ends, prepend=0)
        means = np.add.reduceat(self.coefficients, ends - sizes) / sizes[:, None]
        parameters = space.pack(
            np.insert(self.coefficients, ends, means, 0), self.weights, self.intercepts
        )
        return passes.term_sums(shard, space.layout, chosen, parameters, keep_terms)

    @classmethod
    def from_sum(cls, models: Sequence[ScaledModel]) -> ScaledModel:
        return cls.from_weighted_sum(models, np.ones(len(models)))

    @classmethod
    def from_weighted_sum(
        cls, models: Sequence[ScaledModel], shares: Sequence[float] | Array
    ) -> ScaledModel:
        """A weighted average on the link scale, which is one model of higher rank."""
        pairs = list(zip(models, shares, strict=True))
        samples = (
            [
                np.zeros((N_SAMPLES, model.rank))
                if model.samples is None
                else share * model.samples
                for model, share in pairs
            ]
            if any(model.samples is not None for model in models)
            else None
        )
        return cls(
            np.hstack([model.coefficients for model in models]),
            np.hstack([model.weights * share for model, share in pairs]),
            np.sum([model.intercepts * share for model, share in pairs], axis=0),
            np.hstack(samples) if samples else None,
        )


def out_of_fold(
    shard: Shard, bases: Sequence[Basis], splits: Sequence[Folds], models: Sequence[ScaledModel]
) -> Array:
    """Each split's raw predictions by its own model, in the order of `shard.in_order_of`."""
    pairs = zip(splits, models, strict=True)
    return np.vstack([model.predict(shard, bases, shard.chosen(split)) for split, model in pairs])


def compute_link_mse(rows: Shard, raw: Array, loss: Loss) -> Array:
    """The mean square of each output's residuals on the link scale."""
    _, slope, curvature = loss.quadratic(rows.rows.targets, raw)
    weights = rows.weights(rows.chosen(ALL_FOLDS))
    squares, curvatures = (np.average(part, 0, weights) for part in (slope**2, curvature))
    return squares / np.maximum(curvatures**2, 1e-300)


@dataclass(frozen=True)
class LossSpec:
    """What is minimised, apart from the rows. `constant` is the best raw prediction, (K,)."""

    loss: Loss
    constant: Array
    fit_intercept: bool

    def build_constant_model(self, bases: Sequence[Basis]) -> ScaledModel:
        return ScaledModel.from_constant(bases, self.constant, self.fit_intercept)


class Problem:
    """Encoded rows with their loss_spec."""

    def __init__(
        self, shards: Shards, bases: Sequence[Basis], loss_spec: LossSpec, n_classes: int = 0
    ) -> None:
        self.shards, self.bases, self.loss_spec = shards, tuple(bases), loss_spec
        self.loss, self.constant = loss_spec.loss, loss_spec.constant
        self.fit_intercept = loss_spec.fit_intercept
        totals = shards.reduce(passes.fold_totals, self.loss.constant_part, n_classes)
        self._counts, self._weights, self._constants, self.class_counts = totals
        self.n_rows = self.count(ALL_FOLDS)
        self._spaces: dict[tuple[int, type], ProductSpace] = {}

    def space(self, rank: int, dtype: type) -> ProductSpace:
        if (rank, dtype) not in self._spaces:
            self._spaces[rank, dtype] = ProductSpace(self.bases, rank, len(self.constant), dtype)
        return self._spaces[rank, dtype]

    def count(self, folds: Folds) -> int:
        return int(self._counts[list(folds)].sum())

    def weight(self, folds: Folds) -> float:
        return float(self._weights[list(folds)].sum())

    def mean_loss(self, total: float, folds: Folds) -> float:
        """The weighted mean loss, from a pass's total over these folds."""
        return float(total + self._constants[list(folds)].sum()) / self.weight(folds)

    def score(self, model: ScaledModel, folds: Folds, dtype: type = np.float64) -> float:
        space = self.space(model.rank, dtype)
        over = passes.Pass(space.layout, self.loss.code, folds)
        value = self.mean_loss(
            self.shards.reduce(passes.loss_value, over, model.pack(space)), folds
        )
        return value if np.isfinite(value) else np.inf
