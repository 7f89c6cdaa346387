"""An additive model that distributes the outliers' excess, as an insurer loads large losses."""

from dataclasses import replace

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features.encoding.recode import Encodings, bases_of, recoded
from sepspline.kernels.layout import Array
from sepspline.search.portfolio import Portfolio, build_portfolio
from sepspline.search.progress import ProgressCallback
from sepspline.search.stacking import StackedEnsemble
from sepspline.search.successive_halving import run_search
from sepspline.search.target_outliers import OutlierDetector, TargetOutliers
from sepspline.solvers.problem import ScaledModel


def _split_targets(
    shard: Shard, detector: OutlierDetector, mean_excess: Array
) -> tuple[Array, Array]:
    """The imputed targets, and an excess that has the same size in every outlier."""
    imputed = detector.impute_targets(shard)
    return imputed, np.sign(shard.rows.targets - imputed) * mean_excess


def _get_excess_rows(shard: Shard, detector: OutlierDetector, mean_excess: Array) -> Shard:
    return shard.replace_rows(targets=_split_targets(shard, detector, mean_excess)[1])


def _get_offset_rows(
    shard: Shard,
    detector: OutlierDetector,
    mean_excess: Array,
    encodings: Encodings,
    model: ScaledModel,
) -> Shard:
    """Rows whose offsets hold the predictions of a model of one output."""
    raw = model.predict(recoded(shard, *encodings), encodings[1], shard.chosen(ALL_FOLDS))
    targets = np.add(*_split_targets(shard, detector, mean_excess))
    return shard.replace_rows(targets=targets, offsets=raw[:, 0].copy())


def fit_excess(outliers: TargetOutliers, stack: StackedEnsemble) -> tuple[list[ScaledModel], Array]:
    """The models to add to `stack`, and what they add to its out-of-fold predictions."""
    original = outliers.original
    target = outliers.imputed.target
    is_multiplicative = target.loss.link == "log"
    if not outliers.mean_excess.any() or (is_multiplicative and target.n_outputs > 1):
        return [], np.zeros_like(stack.predictions)
    if is_multiplicative:
        model = ScaledModel.from_sum(stack.list_members())
        model = replace(model, intercepts=model.intercepts + target.lift - original.target.lift)
        encodings = original.problem.bases, bases_of(stack.features)
        arguments = outliers.detector, outliers.mean_excess, encodings, model
        constant = np.log(original.target.scale / target.scale)
        dataset = original.transform_rows(
            replace(original.target, constant=constant), _get_offset_rows, *arguments
        )
    else:
        dataset = original.transform_rows(
            replace(original.target, shift=0 * target.shift),
            _get_excess_rows,
            outliers.detector,
            outliers.mean_excess,
        ).standardize_target()
    pilot = build_portfolio(target.loss, original.budget.config).pilot
    if pilot.get_unsupported_reason(dataset.build_context(1)):
        return [], np.zeros_like(stack.predictions)
    search = run_search(dataset, Portfolio(pilot, True, []), ProgressCallback())
    load = search.get_stack()
    # The load's own constant is left to the calibration of the intercept.
    factors = dataset.target.gain / target.gain * (outliers.mean_excess > 0)
    members = [
        candidate.project_onto(stack.features, search.validation).ensemble.members
        for candidate in load.weights
    ]
    weights = sum(load.weights.values()) * factors
    models = [member.scale_by(weights) for parts in members for member in parts]
    n_rows = len(stack.predictions)
    zero = ScaledModel.from_constant(original.problem.bases, 0 * factors, True)
    (offsets,) = search.validation.predict_rows([zero], original.problem.bases, n_rows)
    return models, (load.predictions[:n_rows] - offsets - load.intercepts) * factors
