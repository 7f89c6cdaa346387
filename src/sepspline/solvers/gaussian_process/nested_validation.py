"""Cross-validation of a Gaussian process, nested where its hyperparameters can overfit.

Fold models that share hyperparameters fitted to all rows gain up to one unit of log likelihood for
each hyperparameter. On few noisy rows that hides over half of the error. So unless the rows are
many, or the gain over the other solvers is far beyond that bias, each fold fits its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.features.encoding.recode import bases_of, recoded
from sepspline.solvers.gaussian_process.covariance import PARAMETERS_PER_FEATURE
from sepspline.solvers.gaussian_process.fit import ProcessSpec, fit_process
from sepspline.solvers.problem import LossSpec, out_of_fold
from sepspline.solvers.protocol import FoldEnsemble

_MIN_ROWS_PER_PARAMETER = 5  # for shared hyperparameters to be accepted at any gain
_MAX_FOLD_ITER = 20
_MIN_GAIN_PER_PARAMETER = 1.5  # in log likelihood, for them to be accepted on fewer rows


def _compute_held_out_loss(
    shard: Shard,
    bases: Sequence[Basis],
    ensemble: FoldEnsemble,
    loss_spec: LossSpec,
    splits: Sequence[Folds],
) -> float:
    own_bases = bases_of(ensemble.features)
    rows = recoded(shard.in_order_of(splits), bases, own_bases)
    raw = out_of_fold(rows, own_bases, splits, ensemble.fold_models)
    losses = loss_spec.loss.evaluate(rows.rows.targets, raw)[0]
    return float(np.average(losses, weights=rows.weights(rows.chosen(ALL_FOLDS))))


def cross_validate_process(
    shard: Shard,
    bases: Sequence[Basis],
    spec: ProcessSpec,
    loss_spec: LossSpec,
    splits: Sequence[Folds],
    incumbent_loss: float,
    is_grouped: bool,
) -> FoldEnsemble:
    """An `incumbent_loss` of infinity rules out nesting, and 0 leaves it to the rows."""
    ensemble = fit_process(shard, bases, spec, loss_spec, splits)
    n_rows = len(shard.folds)
    n_parameters = PARAMETERS_PER_FEATURE * len(spec.active_features)
    biased = replace(ensemble, selection_bias=min(5 + n_parameters / 2, n_rows / 20))
    if incumbent_loss == np.inf or not all(0 < len(shard.chosen(s)) < n_rows for s in splits):
        return biased
    if not is_grouped:  # rows within a group may add nothing, so their number is no evidence
        n_observations = n_rows * (1 + (shard.gradients is not None) * len(spec.active_features))
        if n_observations >= _MIN_ROWS_PER_PARAMETER * n_parameters:
            return biased
        loss = _compute_held_out_loss(shard, bases, ensemble, loss_spec, splits)
        if loss < incumbent_loss * np.exp(-2 * _MIN_GAIN_PER_PARAMETER * n_parameters / n_rows):
            return biased
    fold_spec = replace(spec, max_draws=1, max_iter=min(spec.max_iter, _MAX_FOLD_ITER))
    fold_models = []
    for split in splits:
        training = shard.take(shard.chosen(ALL_FOLDS - split))
        (model,) = fit_process(training, bases, fold_spec, loss_spec, []).members
        fold_models.append(replace(model, samples=None))
    return replace(ensemble, fold_models=fold_models)
