"""Positive stacking weights, by Newton's method on the out-of-fold log posterior.

The raw prediction is `baseline + shift + weights @ deltas`, where a delta is a candidate's
prediction minus the baseline. The log prior, `strength * (mean(log w) - sum(w))`, has its mode at
equal weights that sum to 1. So noise cannot give all weight to one candidate, and the sum acts as
an inverse temperature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepspline.execution.shard import Shard
from sepspline.features.planning.target import Target
from sepspline.kernels.layout import Array
from sepspline.losses import Loss

PRIOR_STRENGTH = 2.0  # in units of the log likelihood
_MAX_ITER = 60
_TOL = 0.01  # on the log posterior
_MAX_DELTA = 1e12


@dataclass(frozen=True)
class StackingProblem:
    loss: Loss
    targets: Array  # (n, K), or (n, 1) class indices
    row_weights: Array  # (n,)
    baseline: Array  # (n, K) the best constant, with the rows' offsets

    @classmethod
    def from_shard(cls, shard: Shard, target: Target, n_rows: int) -> StackingProblem:
        """For the shard's first `n_rows` rows."""
        rows = np.arange(n_rows)
        baseline = target.constant + shard.offsets(rows)
        return cls(target.loss, shard.rows.targets[:n_rows], shard.weights(rows), baseline)

    def compute_deltas(self, predictions: Sequence[Array]) -> Array:
        """(candidates, n, K), finite even for a candidate that has diverged."""
        deltas = np.array([raw[: len(self.baseline)] - self.baseline for raw in predictions])
        return np.clip(np.nan_to_num(deltas, nan=_MAX_DELTA), -_MAX_DELTA, _MAX_DELTA)

    def predict(self, deltas: Array, weights: Array, shift: Array) -> Array:
        return self.baseline + shift + np.tensordot(weights, deltas, 1)

    def compute_row_losses(self, raw: Array) -> Array:
        """The weighted loss of each target column and row."""
        if self.targets.shape[1] == 1:
            return (self.row_weights * self.loss.evaluate(self.targets, raw)[0])[None]
        pairs = zip(self.targets.T[..., None], raw.T[..., None], strict=True)
        return self.row_weights * np.array([self.loss.evaluate(*pair)[0] for pair in pairs])

    @cached_property
    def baseline_losses(self) -> Array:
        return self.compute_row_losses(self.baseline).sum(axis=1)

    @cached_property
    def is_informative(self) -> Array:
        """False for a target column that the baseline fits exactly, such as a constant one."""
        return self.baseline_losses > 1e-14 * self.row_weights.sum()

    def compute_relative_losses(self, raw: Array) -> Array:
        # Rounding can leave an exact fit's deviance below 0.
        losses = np.maximum(self.compute_row_losses(raw).sum(axis=1), 0.0)
        return np.divide(
            losses, self.baseline_losses, np.ones(len(losses)), where=self.is_informative
        )

    def compute_newton_terms(self, raw: Array) -> tuple[Array, Array, Array]:
        """The weighted gradient and curvature (n, K), and each target column's precision."""
        _, gradient, curvature = self.loss.quadratic(self.targets, raw)
        gradient = gradient * self.row_weights[:, None]
        curvature = curvature * self.row_weights[:, None]
        dispersions = self.loss.dispersion(gradient, curvature)[: self.targets.shape[1]]
        return gradient, curvature, self.is_informative / dispersions

    def _compute_objective(self, weights: Array, raw: Array, precisions: Array) -> float:
        log_prior = PRIOR_STRENGTH * (np.log(weights).mean() - weights.sum())
        with np.errstate(over="ignore", invalid="ignore"):  # such a step is rejected
            return float(self.compute_row_losses(raw).sum(axis=1) @ precisions - log_prior)

    def fit_weights(self, deltas: Array) -> tuple[Array, Array]:
        """Return the weights and the shift. Each output is weighted by its own precision."""
        n_candidates = len(deltas)
        # A candidate with huge predictions on some row must not dominate the starting point.
        norms = np.sqrt(np.square(deltas).mean(axis=(1, 2))) + 1e-300
        weights = np.minimum(10.0 / norms, 1.0) / n_candidates
        shift = np.zeros(self.baseline.shape[1])
        raw = self.predict(deltas, weights, shift)
        for _ in range(_MAX_ITER):
            row_gradient, curvature, precisions = self.compute_newton_terms(raw)
            # Eliminate the shift, by centering each delta under the curvature.
            total_curvature = curvature.sum(axis=0) + 1e-300
            means = np.einsum("cnk,nk->ck", deltas, curvature) / total_curvature
            centered = deltas - means[:, None]
            if self.loss.link == "softmax":  # a change that is common to all classes has no effect
                probabilities = curvature / self.row_weights[:, None]
                centered -= np.einsum("cnk,nk->cn", centered, probabilities)[..., None]
            gradient = centered.reshape(n_candidates, -1) @ (row_gradient * precisions).ravel()
            gradient += PRIOR_STRENGTH * (1 - 1 / n_candidates / weights)
            scaled = (centered * np.sqrt(curvature * precisions)).reshape(n_candidates, -1)
            hessian = scaled @ scaled.T
            prior_curvature = PRIOR_STRENGTH / n_candidates / weights**2
            hessian += np.diag(prior_curvature + 1e-14 * hessian.diagonal())
            step = -np.linalg.solve(hessian, gradient)
            shift_step = -row_gradient.sum(axis=0) / (total_curvature + 1e-9) - step @ means
            raw_step = np.tensordot(step, deltas, 1) + shift_step
            step_size = 0.9 / max((-step / weights).max(), 0.9)  # keeps the weights positive
            before = self._compute_objective(weights, raw, precisions)
            for _ in range(12):
                new_raw = raw + step_size * raw_step
                after = self._compute_objective(weights + step_size * step, new_raw, precisions)
                if after < before:
                    break
                step_size /= 2
            else:
                break
            weights = weights + step_size * step
            shift = shift + step_size * shift_step
            raw = new_raw
            if before - after < _TOL * step_size:
                break
        return weights, shift
