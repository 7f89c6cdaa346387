"""Bands on effect curves and levels, from how much the rows say of each feature.

They are those of a smoothing spline's posterior, with a prior as rich as the fitted curve. So they
hold the true effect at the stated share of points on average, not at all points at once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from sepspline.execution.shard import ALL_FOLDS, N_FOLDS, Shard
from sepspline.features import Feature
from sepspline.features.encoding.recode import Encodings, bases_of, recoded
from sepspline.function import Effect
from sepspline.kernels.codes import code_totals
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.solvers.problem import Problem, ScaledModel

_WAVES, _FALLOFF, _LEAST_STRENGTH = 32, 3.0, 1.0
_N_SCORE_FREQUENCIES = 3
_ROWS, _MOST_FEATURES, _MOST_INFLATION = 2000, 200, 25.0


def _compute_variance_inflation(shard: Shard) -> Array:
    """For each feature, the factor by which similar ones raise its effect's variance."""
    if shard.n_features > _MOST_FEATURES:
        return np.ones(shard.n_features)
    rows = shard.at_most(_ROWS).rows
    ranks = rows.pieces + rows.positions.astype(float)
    ranks -= ranks.mean(axis=0)
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-300
    correlations = ranks.T @ ranks
    np.fill_diagonal(correlations, 1 + 1 / _MOST_INFLATION)
    return np.maximum(np.linalg.inv(correlations).diagonal(), 1.0)


def _sum_scores(shard: Shard, encodings: Encodings, model: ScaledModel, loss: Loss) -> Array:
    """The loss's gradient along a few low frequencies of each feature, summed by fold.

    The result is (2, D, frequencies, folds): the sums of the rows' gradients, and of their squares.
    """
    indices = shard.chosen(ALL_FOLDS)
    raw = model.predict(recoded(shard, *encodings), encodings[1], indices)
    gradients = loss.evaluate(shard.rows.targets, raw)[1][:, 0] * shard.weights(indices)
    sums = np.zeros((2, shard.n_features, _N_SCORE_FREQUENCIES, N_FOLDS))
    for d, basis in enumerate(encodings[0]):
        ranks = (shard.rows.pieces[:, d] + shard.rows.positions[:, d]) / len(basis.pieces.starts)
        for index in range(_N_SCORE_FREQUENCIES):
            wave = np.cos(np.pi * (index + 1) * ranks)
            scores = gradients * (wave - wave.mean())
            sums[:, d, index] = [code_totals(shard.folds, N_FOLDS, scores**p) for p in (1, 2)]
    return sums


def _compute_design_effects(
    model: ScaledModel, features: Sequence[Feature], problem: Problem
) -> Array:
    """Each feature's cluster-robust variance over that for independent rows.

    Groups are nested in folds, so the folds can serve as the clusters.
    """
    encodings = problem.bases, bases_of(features)
    sums, squares = problem.shards.reduce(_sum_scores, encodings, model, problem.loss)
    ratios = np.square(sums).sum(axis=(1, 2)) / (squares.sum(axis=(1, 2)) + 1e-300)
    n_clusters = max(int(squares.any(axis=(0, 1)).sum()), 3)
    return np.maximum(ratios * n_clusters / (n_clusters - 2), 1.0)


def compute_information(
    variances: Array,
    model: ScaledModel,
    features: Sequence[Feature],
    problem: Problem,
    is_grouped: bool,
) -> Array:
    """The precision (D, K) of all rows on each feature's effect, from the residual variances."""
    inflation = problem.shards.call(_compute_variance_inflation)
    if is_grouped:
        inflation = inflation * _compute_design_effects(model, features, problem)
    return problem.n_rows / np.maximum(variances, 1e-280) / inflation[:, None]


def _lone_variances(departures: Array, says: Array) -> Array:
    """Of levels, each of which only its own rows tell about. `says` are their precisions."""
    prior = np.square(departures).mean() + 1 / says.mean()
    return 1 / (says + 1 / prior)


def _curve_variances(places: Array, departures: Array, information: float) -> Array:
    """`places` run from 0 to 1 with the rows' precision, and waves in them are independent."""
    orders, even = np.arange(1, _WAVES + 1), (np.arange(4 * _WAVES) + 0.5) / (4 * _WAVES)
    sizes = np.interp(even, places, departures) @ np.cos(np.pi * even[:, None] * orders) / len(even)
    strengths = np.maximum.accumulate(2 * information * sizes[::-1] ** 2)[::-1]
    strengths[0] += _LEAST_STRENGTH
    for at in orders[:-1]:
        strengths[at] = max(
            strengths[at], min(strengths[at - 1], 4.0) * (at / (at + 1)) ** _FALLOFF
        )
    beliefs = (strengths / (1 + strengths))[: max(len(np.unique(places)) - 1, 1)]
    return 2 * np.cos(np.pi * places[:, None] * orders[: len(beliefs)]) ** 2 @ beliefs / information


def _variances(effect: Effect, heights: Array, information: float, link: str) -> Array:
    """For one output, whose `heights` end with that of a missing value."""
    marginal, count = effect.feature.marginal, len(effect.encoded)
    known, masses = ~np.isnan(marginal.values), np.zeros(count + 1)
    nearest = np.searchsorted(effect.encoded[:-1] / 2 + effect.encoded[1:] / 2, marginal.values)
    np.add.at(masses, np.where(known, nearest, count), marginal.probabilities)
    # Under these links a row says more where the mean, or the doubt, is greater.
    if link == "log":
        masses *= np.exp(heights - heights.max())
    elif link == "logit":
        masses *= special.expit(heights) * special.expit(-heights)
    masses = (masses + 1e-300) / (masses + 1e-300).sum()
    departures = heights - masses @ heights
    variances = 1 / (information * masses + 1 / (np.square(departures).max() + 1 / information))
    if count and effect.feature.levels is not None:
        variances[:-1] = _lone_variances(departures[:-1], information * masses[:-1])
    elif count:
        present = masses[:-1].sum()
        places = (np.cumsum(masses[:-1]) - masses[:-1] / 2) / present
        variances[:-1] = _curve_variances(places, departures[:-1], information * present)
        variances[:-1] += 1 / information
    return variances


def with_band(effect: Effect, information: Array, link: str, coverage: float) -> Effect:
    """`information` (K,) is the precision that all rows together have on this feature's effect."""
    heights = effect.effect.reshape(len(effect.encoded), len(information))
    missing = (
        heights.sum(axis=0) / max(len(heights), 1) if effect.missing is None else effect.missing
    )
    columns = zip(np.vstack([heights, np.ravel(missing)]).T, information, strict=True)
    variances = np.transpose([_variances(effect, *column, link) for column in columns])
    reach = special.ndtri((1 + coverage) / 2) * np.sqrt(variances[:-1]).reshape(effect.effect.shape)
    return replace(effect, lower=effect.effect - reach, upper=effect.effect + reach)
