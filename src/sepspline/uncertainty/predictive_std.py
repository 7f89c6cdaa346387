"""The deviation of a prediction's error, noise apart, as the spread of random errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy import linalg

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features import Feature
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.encoding.recode import encode_matrix
from sepspline.function import SeparableSpline
from sepspline.function.digits import rounded_samples
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.solvers.problem import ScaledModel
from sepspline.uncertainty.clusters import KnownClusters
from sepspline.uncertainty.extrapolation_variance import Gaps

_ROWS, _DRAWS = 1500, 16  # each draw costs a prediction a few percent
_LEAST_PRIOR = 1e-10
_TELLING_ROWS = 20
_USUAL_REACH = 2.0  # times the usual variance, which the spread of held-out residuals covers


@dataclass(frozen=True, eq=False)
class DeviationModel:
    """On the link scale, output k errs by `scales[k]` times a random one of `errors`.

    It errs more where features take values that training left open, and on a new cluster.
    """

    samples: Array  # (rank, samples) weights on the fitted function's own terms
    scales: Array  # (K,)
    usual: Array  # (K,) the variance on rows like the held-out ones, whose residuals include it
    spreads: Array  # (K,) each output's deviation
    floors: Array  # (K,) 0 for an amount, which is never negative, and else minus infinity
    gridded: Array  # (D,) 1 where training showed a few values only, each many times
    drifts: Array  # (D,) the further variance on later dates, over the output's own
    clusters: KnownClusters | None = None
    _made: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, one.name) for one in fields(self) if one.init)

    def _for(self, function: SeparableSpline) -> tuple[SeparableSpline, Gaps]:
        if (made := self._made.get(function)) is None:  # it takes longer than a few rows do
            level = float(not function.rank)  # a constant errs alike everywhere
            errors = SeparableSpline(function.features, function.coefficients, self.samples, level)
            made = self._made[function] = (
                errors,
                Gaps(function, self.spreads, self.gridded, self.drifts),
            )
        return made

    def errors(self, function: SeparableSpline) -> SeparableSpline:
        """A function with each random error as an output."""
        return self._for(function)[0]

    def of_outputs(self, sources: Array, ratios: Array, floors: Array) -> DeviationModel:
        """For outputs that each err like one of these, times a ratio."""
        clusters = self.clusters and replace(
            self.clusters, variances=self.clusters.variances[sources] * ratios**2
        )
        return replace(
            self,
            scales=self.scales[sources] * ratios,
            usual=self.usual[sources] * ratios**2,
            spreads=self.spreads[sources] * ratios,
            floors=floors,
            clusters=clusters,
        )

    def variances(
        self,
        function: SeparableSpline,
        encoded: Sequence[Feature],
        values: NumericColumns,
        n_jobs: int | None,
    ) -> tuple[Array, Array, Array]:
        """The function's values, their variance, and its part beyond the usual: (n, K).

        `encoded` are the features on which the clusters were marked.
        """
        gaps = self._for(function)[1]
        raw, unit = function.evaluate_with_spread(values, self.samples, n_jobs)
        own = (unit if function.rank else np.ones(values.n_rows))[:, None] * self.scales**2
        unknown = np.reshape(gaps.variance(values.columns), (-1, 1)) * self.spreads**2
        if (known := self.clusters) is not None:
            keys = known.keys.astype(int).tolist()
            matrix = np.column_stack([values.columns[d] for d in keys])
            cells = encode_matrix([encoded[d].full_basis for d in keys], matrix)
            unknown = np.maximum(unknown, known.are_new(*cells)[:, None] * known.variances)
        return raw, np.maximum(own, unknown), np.maximum(own - _USUAL_REACH * self.usual, unknown)


def unit_samples(
    shard: Shard, bases: Sequence[Basis], model: ScaledModel, loss: Loss, n_rows: int
) -> Array:
    """Draws from the posterior of the term weights, scaled to a mean square of 1 on the rows.

    With the factors held, the fit is a linear model. What no row pins down shows off the data.
    """
    rows = shard.at_most(_ROWS)
    terms, chosen = model.terms(rows, bases), rows.chosen(ALL_FOLDS)
    raw = model.intercepts + terms @ model.weights.T + rows.offsets(chosen)
    _, slope, curvature = loss.quadratic(rows.rows.targets, raw)
    noise = loss.dispersion(slope, curvature)
    say = (curvature / noise).mean(axis=1) * rows.weights(chosen) * n_rows / len(chosen)
    sizes = np.sqrt(np.square(terms).mean(axis=0)) + 1e-150
    scaled = terms / sizes * np.sqrt(say)[:, None]
    precision, typical = scaled.T @ scaled, np.median(np.square(model.weights * sizes))
    precision += np.eye(model.rank) * (1 / (typical + 1e-30) + _LEAST_PRIOR * say.sum())
    draws = np.random.default_rng(0).standard_normal((model.rank, _DRAWS))
    samples = linalg.solve_triangular(linalg.cholesky(precision), draws) / sizes[:, None]
    return rounded_samples(samples / np.sqrt(np.square(terms @ samples).mean() + 1e-300), terms)


def floors_of(lowest: Array, n_rows: int) -> Array:
    """From each output's lowest value in training."""
    return np.where((lowest >= 0) & (n_rows >= _TELLING_ROWS), 0.0, -np.inf)
