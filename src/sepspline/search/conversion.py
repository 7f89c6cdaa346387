"""Between the solvers' unit-free models and functions in the user's units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepspline.basis import BSplineBasis
from sepspline.execution.shard import Shard, Shards
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of, split_by_feature
from sepspline.features.planning.target import Target
from sepspline.features.training.data import TrainingData
from sepspline.function import SeparableSpline
from sepspline.search.config import FitConfig
from sepspline.solvers.problem import LossSpec, Problem, ScaledModel

_MAX_NOISELESS_FRACTION = 5e-5


def build_problem(
    shards: Shards, features: Sequence[Feature], target: Target, fit_intercept: bool
) -> Problem:
    n_classes = 0 if target.classes is None else len(target.classes)
    loss_spec = LossSpec(target.loss, target.constant, fit_intercept)
    return Problem(shards, bases_of(features), loss_spec, n_classes)


def encode_problem(data: TrainingData, features: Sequence[Feature], config: FitConfig) -> Problem:
    shards = data.encode(features, config.seed)
    return build_problem(shards, features, data.target, config.fit_intercept)


def convert_rows(shard: Shard, old: Target, new: Target) -> Shard:
    """The same rows, with their targets on another scale."""
    ratio = old.scale / new.scale
    targets = shard.rows.targets * ratio + (old.shift - new.shift) / new.scale
    gradients = None if shard.gradients is None else shard.gradients * ratio
    return replace(shard, rows=shard.rows._replace(targets=targets), gradients=gradients)


def _get_output_names(data: TrainingData) -> tuple[object, ...]:
    classes = data.target.classes
    return (
        ()
        if data.target.n_outputs == 1
        else tuple(data.target_names if classes is None else classes.tolist())
    )


def resolve_extrapolation(
    features: Sequence[Feature], data: TrainingData, noise_fraction: float
) -> list[Feature]:
    """Noise in a fit's slope at the edge would grow beyond it, so only a clean fit carries on.

    `noise_fraction` is the noise variance over the target's variance.
    """
    rule = (
        "smooth"
        if noise_fraction < _MAX_NOISELESS_FRACTION and data.target.classes is None
        else "constant"
    )
    return [
        replace(feature, basis=replace(feature.basis, extrapolation=rule))
        if isinstance(feature.basis, BSplineBasis) and options.extrapolation is None
        else feature
        for feature, options in zip(features, data.schema.features, strict=True)
    ]


def to_function(
    model: ScaledModel, features: Sequence[Feature], data: TrainingData, target: Target
) -> SeparableSpline:
    """`target` gives the model's scale."""
    constrained = data.schema.constrained
    tables = split_by_feature(model.coefficients, bases_of(features))
    weights = model.weights.T * target.gain
    intercept = model.intercepts * target.gain + target.lift
    if names := _get_output_names(data):
        return SeparableSpline(features, tables, weights, intercept, names, constrained)
    return SeparableSpline(features, tables, weights[:, 0], intercept[0], None, constrained)


def to_model(function: SeparableSpline, data: TrainingData, fit_intercept: bool) -> ScaledModel:
    target = data.target
    weights = function.weights.reshape(function.rank, -1) / target.gain
    intercepts = (np.atleast_1d(function.intercept) - target.lift) / target.gain
    return ScaledModel(np.vstack(function.coefficients), weights.T, intercepts * fit_intercept)
