"""`knots="adaptive"`: start with few spans, and keep halving those with the largest residuals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepspline.basis import BSplineBasis, PeriodicBasis
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.execution.threads import LocalShards
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of, projected, recoded
from sepspline.features.training.data import TrainingData
from sepspline.kernels.layout import Array
from sepspline.search.config import FitConfig
from sepspline.search.conversion import encode_problem
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.gauss_newton.solver import gauss_newton, random_start
from sepspline.solvers.problem import LossSpec, Problem

_SAMPLE_ROWS = 20_000
_INITIAL_FRACTION = 0.25  # of the spans, placed at quantiles
_GROWTH = 0.12  # the share of spans that a round halves
_RANK, _ITERATIONS, _TOL = 4, 6, 1e-3
_MIN_SPAN_ROWS = 4  # in a span that is halved


def _replace_knots(feature: Feature, knots: Array) -> Feature:
    assert isinstance(feature.basis, BSplineBasis | PeriodicBasis)
    return replace(feature, basis=replace(feature.basis, knots=knots))


def _get_knots(feature: Feature) -> Array:
    assert isinstance(feature.basis, BSplineBasis | PeriodicBasis)
    return feature.basis.knots


def _bisect_spans(
    feature: Feature, pieces: Array, squares: Array, weights: Array, max_spans: int
) -> Feature:
    knots, table = _get_knots(feature), feature.full_basis.pieces
    spans = np.searchsorted(table.starts, knots[:-1])
    errors, masses, counts = (
        np.bincount(pieces, w, len(table.starts))[spans] for w in (weights * squares, weights, None)
    )
    # Noise, and what the other features lack, raise every span's residuals alike.
    level = (
        np.quantile((errors / np.maximum(masses, 1e-300))[counts > 0], 0.25)
        if counts.any()
        else 0.0
    )
    middles = knots[:-1] / 2 + knots[1:] / 2
    need = np.where(
        counts >= _MIN_SPAN_ROWS, errors - 0.9 * level * masses, -errors.sum() - 1 / (1 + counts)
    )
    order = np.argsort(-need, kind="stable")
    order = order[((middles > knots[:-1]) & (middles < knots[1:]))[order]]
    count = min(max_spans - len(middles), int(np.ceil(_GROWTH * len(middles))))
    return _replace_knots(feature, np.sort(np.r_[knots, middles[order[:count]]]))


def _refine_knots(
    shard: Shard,
    loss_spec: LossSpec,
    planned: list[Feature],
    adaptive: list[int],
    config: FitConfig,
) -> list[Feature]:
    features, span_counts = list(planned), {d: len(_get_knots(planned[d])) - 1 for d in adaptive}
    for d, spans in span_counts.items():
        kept = (
            np.linspace(0, spans, int(np.ceil(_INITIAL_FRACTION * spans)) + 1).round().astype(int)
        )
        features[d] = _replace_knots(planned[d], _get_knots(planned[d])[kept])
    model, noise = None, 0.01
    while True:
        bases = bases_of(features)
        rows = recoded(shard, bases_of(planned), bases)
        problem = Problem(LocalShards([rows]), bases, loss_spec)
        model = model or random_start(problem, min(config.rank or _RANK, 2 * _RANK), config.seed)
        objective = Objective(problem, model.rank, noise / len(rows.folds), ALL_FOLDS)
        model = gauss_newton(objective, model, _ITERATIONS, _TOL, lambda: None).model
        indices = rows.indices(ALL_FOLDS)
        raw = model.predict(rows, bases, indices)
        squares, weights = (
            np.square(loss_spec.loss.evaluate(rows.rows.targets, raw)[1]).sum(axis=1),
            rows.weights(indices),
        )
        noise = float(np.average(squares, weights=weights))
        for d, spans in span_counts.items():
            features[d] = _bisect_spans(
                features[d], rows.rows.pieces[:, d], squares, weights, spans
            )
        finer = bases_of(features)
        if all(old.size == new.size for old, new in zip(bases, finer, strict=True)):
            return features
        model = replace(model, coefficients=projected(model.coefficients, bases, features))


def adapt_knots(
    data: TrainingData, features: Sequence[Feature], config: FitConfig
) -> list[Feature]:
    """The same features with as many knots, placed where those that ask for it need them."""
    adaptive = [
        d
        for d, (feature, options) in enumerate(zip(features, data.schema.features, strict=True))
        if feature.levels is None and options.adaptive
    ]
    if not adaptive:
        return list(features)
    problem = encode_problem(data, features, config)
    sample = problem.shards.sample(ALL_FOLDS, -(-data.rows.count // _SAMPLE_ROWS))
    return list(sample.call(_refine_knots, problem.loss_spec, list(features), adaptive, config))
