"""How much of a fit's residual variance is its own error, and how much is noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features import Feature
from sepspline.features.encoding.folds import row_hashes
from sepspline.features.encoding.recode import Encodings, bases_of, recoded
from sepspline.features.planning.target import Target
from sepspline.features.training.data import TrainingData
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.solvers.problem import Problem, ScaledModel, compute_link_mse
from sepspline.uncertainty.held_out import HeldOutPredictions
from sepspline.uncertainty.predictive_std import DeviationModel, floors_of, unit_samples
from sepspline.uncertainty.shift_validation import ShiftEstimates

_SAMPLE_SIZE = 3000
_MIN_POSTERIOR_WEIGHT = 0.3  # of the candidates with posterior samples, for these to be used
_MAX_NOISELESS_LOSS = 0.02  # cross-validated, over the constant's
_MIN_ROWS_PER_GRID_NODE = 3


def _compute_scaled_deviance(rows: Shard, raw: Array, loss: Loss) -> Array:
    """Each output's mean square on the link scale, as its mean deviance implies."""
    weights = rows.weights(rows.chosen(ALL_FOLDS))
    pairs = zip(rows.rows.targets.T[..., None], raw.T[..., None], strict=True)
    losses = np.array([weights @ loss.evaluate(*pair)[0] for pair in pairs]).clip(0)
    return 2 * losses / (weights @ loss.quadratic(rows.rows.targets, raw)[2] + 1e-300)


def _summarize_residuals(
    rows: Shard, out_of_fold: Array, in_sample: Array, loss: Loss
) -> tuple[Array, Array, Array, Array]:
    """Mean squares on the link scale: Pearson's, the median residual's, and two to compare.

    The last is in sample, and the others are out of fold. Under a log link a few large targets
    would dominate a comparison of Pearson's residuals, so the deviance is compared.
    """
    _, gradient, curvature = loss.quadratic(rows.rows.targets, out_of_fold)
    median = np.median(np.abs(gradient), axis=0) / (curvature.mean(axis=0) + 1e-300)
    compute_mse = _compute_scaled_deviance if loss.link == "log" else compute_link_mse
    return (
        compute_link_mse(rows, out_of_fold, loss),
        (median / special.ndtri(0.75)) ** 2,
        compute_mse(rows, out_of_fold, loss),
        compute_mse(rows, in_sample, loss),
    )


def _compute_train_mse(
    shard: Shard, bases: Sequence[Basis], model: ScaledModel, loss: Loss
) -> Array:
    return compute_link_mse(shard, model.predict(shard, bases, shard.chosen(ALL_FOLDS)), loss)


def _count_distinct_rows(shard: Shard) -> int:
    return len(np.unique(row_hashes(shard.rows.pieces, shard.rows.positions, 0)))


def _draw_samples(
    shard: Shard, encodings: Encodings, model: ScaledModel, loss: Loss, n_rows: int
) -> Array:
    if not model.rank:
        return np.zeros((0, 1))
    rows = recoded(shard.at_most(_SAMPLE_SIZE), *encodings)
    return unit_samples(rows, encodings[1], model, loss, n_rows)


@dataclass(frozen=True)
class ErrorVariance:
    """Variances are on the solvers' scale, one for each output."""

    total: Array  # of the residuals on new rows
    epistemic: Array  # the part of that which is the fit's error
    noise_fraction: float  # of the target's variance
    typical: Array | float = np.inf  # of the median residual, where the error varies by row
    samples: Array | None = None  # (rank, samples) of the error, where a solver provides them
    sample_scales: Array | None = None  # (K,) factors on these

    @classmethod
    def from_held_out(cls, held_out: HeldOutPredictions, problem: Problem) -> ErrorVariance:
        """A fit's error adds to the noise on rows that it never saw, and hides it on the others."""
        stack = held_out.stack
        model = held_out.model
        if problem.loss.classifies:  # the noise of a label follows from its probability
            variance = stack.score.residual_variance / (2 * stack.score.loss + 1e-300)
            total = np.full(len(problem.constant), variance)
            return cls(total, 0 * total, 1.0)
        total, typical, test_mse, train_mse = held_out.call_on_rows(
            _summarize_residuals, held_out.in_sample, problem.loss
        )
        relative = total / (total.mean() + 1e-300)
        estimates = [c.ensemble.noise_variance for c in stack.weights]
        max_noise = min((noise for noise in estimates if noise is not None), default=1e300)
        noise = np.minimum(
            np.sqrt(np.minimum(train_mse, test_mse) * test_mse), max_noise * relative
        )
        noise_fraction = stack.score.mean_relative_loss
        # A process can interpolate noise, so only a precise fit shows that there is none.
        if noise_fraction < _MAX_NOISELESS_LOSS:
            noise_fraction *= float(np.mean(noise / (test_mse + 1e-300)))
        weights = np.array(
            [w for c, w in stack.weights.items() if c.ensemble.members[0].samples is not None]
        )
        posterior_weight = weights.sum() / (sum(stack.weights.values()) or 1.0)
        if model.samples is None or posterior_weight < _MIN_POSTERIOR_WEIGHT:
            # Even a constant may miss each feature's slope and curvature, by their standard errors.
            n_parameters = 1 + 2 * len(problem.bases) + model.rank / 10
            lower_bound = test_mse * min(n_parameters / problem.n_rows, 1)
            return cls(total, np.maximum(test_mse - noise, lower_bound), noise_fraction)
        # The candidates' errors are drawn independently, but in truth they are correlated.
        scales = np.sqrt(relative * posterior_weight) / np.linalg.norm(weights)
        stack_loss = stack.score.mean_relative_loss + 1e-300
        # A random constant represents the errors of the other candidates.
        other_variance = sum(
            weight**2 * (total * candidate.evaluation.relative_loss / stack_loss - noise).clip(0)
            for candidate, weight in stack.weights.items()
            if candidate.ensemble.members[0].samples is None
        )
        other_variance = np.maximum(np.minimum(other_variance, total - noise), train_mse - noise)
        bias = np.sqrt(np.mean(other_variance / (scales**2 + 1e-300)))
        samples = model.samples.T.copy()
        signs = np.random.default_rng(0).choice([-1.0, 1.0], samples.shape[1])
        samples[np.flatnonzero(np.isclose(model.coefficients, 1).all(axis=0))[:1]] += bias * signs
        return cls(total, total - noise, noise_fraction, typical, samples, scales)

    @classmethod
    def from_training_rows(
        cls, model: ScaledModel, problem: Problem, degrees_of_freedom: float
    ) -> ErrorVariance:
        """Generalized cross-validation. Without spare rows, the target's variance stands in."""
        n_outputs = len(problem.constant)
        leverage = min(degrees_of_freedom / (problem.n_rows * n_outputs), 1.0)
        train_mse, constant_mse = (
            problem.shards.call(_compute_train_mse, problem.bases, fitted, problem.loss)
            for fitted in (model, problem.loss_spec.build_constant_model(problem.bases))
        )
        total = constant_mse
        if leverage < 0.9:
            total = np.minimum(train_mse / (1 - leverage) ** 2, constant_mse)
        noise_fraction = float(np.mean(total / (constant_mse + 1e-300)))
        # Repeated rows are no evidence that a fit which interpolates them is free of noise.
        if degrees_of_freedom >= 0.5 * problem.shards.call(_count_distinct_rows) * n_outputs:
            noise_fraction = 1.0
        return cls(total, total * leverage, noise_fraction)

    def build_std_model(
        self,
        model: ScaledModel,
        features: Sequence[Feature],
        problem: Problem,
        data: TrainingData,
        target: Target,
        shifts: ShiftEstimates,
    ) -> DeviationModel:
        samples = self.samples
        scales = self.sample_scales
        if samples is None or scales is None:
            encodings = problem.bases, bases_of(features)
            samples = problem.shards.call(
                _draw_samples, encodings, model, problem.loss, problem.n_rows
            )
            scales = np.sqrt(self.epistemic)
        is_gridded = [
            feature.levels is None
            and 1 < n_distinct == np.count_nonzero(~np.isnan(feature.marginal.values))
            and n_distinct * _MIN_ROWS_PER_GRID_NODE <= problem.n_rows
            for feature, n_distinct in zip(features, data.n_distinct, strict=True)
        ]
        drifts = np.zeros(len(features))
        if shifts.drift_variance is not None:
            drifts[shifts.date_index] = np.mean(shifts.drift_variance / target.gain**2)
        return DeviationModel(
            samples,
            target.gain * scales,
            target.gain**2 * np.minimum(self.epistemic, self.typical),
            target.gain,
            floors_of(data.lowest_targets, data.rows.input_count),
            1.0 * np.array(is_gridded),
            drifts,
            shifts.clusters,
        )
