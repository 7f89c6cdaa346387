"""The intercept at which a model reproduces the training mean or base rates."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features import Feature
from sepspline.features.encoding.recode import Encodings, bases_of, recoded, split_by_feature
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.solvers.problem import Problem, ScaledModel

EXACT_TOL = 1e-9
_MIN_CLASS_CURVATURE = 4.0  # the sum of p (1 - p); with less, the intercept's error exceeds 0.5


def _predict_shard(
    shard: Shard, encodings: Encodings, model: ScaledModel
) -> tuple[Array, Array, Array]:
    """Return the targets, the raw predictions and the weights."""
    rows = recoded(shard, *encodings)
    indices = shard.chosen(ALL_FOLDS)
    return rows.rows.targets, model.predict(rows, encodings[1], indices), rows.weights(indices)


def _sum_residuals(loss: Loss, targets: Array, raw: Array, weights: Array) -> tuple[Array, Array]:
    """Return the residuals' sum (K,) and its derivative (K, K), which add up over shards."""
    if loss.robust:
        shifts = [loss.best_constant(column, weights)[0] for column in (targets - raw).T]
        return weights.sum() * np.array(shifts), weights.sum() * np.eye(len(shifts))
    if loss.link == "softmax":
        probabilities = special.softmax(raw, axis=1)
        expected = weights @ probabilities
        observed = np.bincount(targets[:, 0].astype(int), weights, len(expected))
        return observed - expected, np.diag(expected) - (probabilities.T * weights) @ probabilities
    means = loss.inverse_link(raw)
    slopes = {"identity": np.ones_like(means), "log": means, "logit": means * (1 - means)}
    return weights @ (targets - means), np.diag(weights @ slopes[loss.link])


def _sum_shard_residuals(
    shard: Shard, encodings: Encodings, model: ScaledModel, loss: Loss
) -> tuple[Array, Array]:
    return _sum_residuals(loss, *_predict_shard(shard, encodings, model))


def _solve_shift(
    loss: Loss, sum_residuals: Callable[[Array], tuple[Array, Array]], n_outputs: int, tol: float
) -> Array:
    """One step is exact under the identity and log links. Classes take Newton's method."""
    shift = np.zeros(n_outputs)
    residuals, derivative = sum_residuals(shift)
    if not loss.classifies:
        step = residuals / np.maximum(derivative.diagonal(), 1e-300)
        return np.log(np.maximum(1 + step, 1e-300)) if loss.link == "log" else step
    # A class that the model separates in training says nothing of its intercept, which then stays.
    is_free = derivative.diagonal() >= _MIN_CLASS_CURVATURE
    for _ in range(40 if is_free.any() else 0):
        step = np.linalg.lstsq(derivative[np.ix_(is_free, is_free)], residuals[is_free], 1e-10)[0]
        shift[is_free] += step / max(np.abs(step).max() / 2, 1.0)
        if np.abs(step).max() < tol:
            break
        residuals, derivative = sum_residuals(shift)
    return shift - shift.mean() if loss.link == "softmax" else shift


def _solve_shift_on_shard(
    shard: Shard, encodings: Encodings, model: ScaledModel, loss: Loss
) -> Array:
    """With all rows on one shard, the steps need no new predictions."""
    targets, raw, weights = _predict_shard(shard, encodings, model)
    return _solve_shift(
        loss,
        lambda shift: _sum_residuals(loss, targets, raw + shift, weights),
        raw.shape[1],
        EXACT_TOL,
    )


def _average_pooled_levels(model: ScaledModel, features: Sequence[Feature]) -> ScaledModel:
    """Levels that were seen once are predicted as unseen, even in the training rows."""
    tables = split_by_feature(model.coefficients.copy(), bases_of(features))
    for table, feature in zip(tables, features, strict=True):
        if feature.levels is not None and len(feature.levels) < feature.basis.size:
            table[len(feature.levels)] = feature.training_average @ table
    return replace(model, coefficients=np.vstack(tables))


def calibrate_intercept(
    model: ScaledModel, features: Sequence[Feature], problem: Problem, tol: float = 0.03
) -> ScaledModel:
    """Make the predictions sum to the targets, or under a robust loss minimize it.

    On several shards, Newton's method ends at a step below `tol`, which leaves about its square.
    """
    loss = problem.loss
    encodings = problem.bases, bases_of(features)
    averaged = _average_pooled_levels(model, features)

    def sum_residuals(shift: Array) -> tuple[Array, Array]:
        shifted = replace(averaged, intercepts=model.intercepts + shift)
        residuals, derivative = problem.shards.reduce(
            _sum_shard_residuals, encodings, shifted, loss
        )
        return residuals, derivative

    if len(problem.shards) == 1:
        shift = problem.shards.call(_solve_shift_on_shard, encodings, averaged, loss)
    else:
        shift = _solve_shift(loss, sum_residuals, len(model.intercepts), tol)
    return replace(model, intercepts=model.intercepts + shift)
