"""The automatic smoothing of a single Gauss-Newton fit."""

from collections.abc import Callable, Sequence

import numpy as np

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.kernels.layout import Array
from sepspline.losses import Loss
from sepspline.search.splits import choose_splits
from sepspline.solvers.gauss_newton.newton_systems import newton_system
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.gauss_newton.solver import gauss_newton
from sepspline.solvers.problem import Problem, ScaledModel

_FIRST_PRECISION = 30.0  # the search starts smooth, since a fit seldom recovers from overfitting
_MAX_ROUNDS, _ROUND_ITERATIONS, _ROUND_TOL = 12, 10, 1e-3
MAX_SMOOTHING_ITERATIONS = _MAX_ROUNDS * _ROUND_ITERATIONS
_MAX_CHANGE, _CHANGE_TOL = 10.0, 1.15  # as factors on the smoothing
_SPLITS, _SPLIT_SHARE = 2, 0.25
_MAX_PRECISION, _PLATEAU = 10.0, 1.005
_SMOOTHING_STEP_FACTOR, _MAX_STEPS, _TRIAL_ITERATIONS = 1.7, 14, 20

StepCallback = Callable[[], object]


def _sum_loss_derivatives(
    shard: Shard, bases: Sequence[Basis], loss: Loss, model: ScaledModel
) -> Array:
    chosen = shard.chosen(ALL_FOLDS)
    _, slope, curvature = loss.evaluate(shard.rows.targets, model.predict(shard, bases, chosen))
    return np.array([(shard.weights(chosen) @ part).sum() for part in (slope**2, curvature)])


def _update_smoothing_mackay(objective: Objective, model: ScaledModel) -> float:
    """MacKay's update towards the smoothing under which the rows are likeliest."""
    problem, parameters = objective.problem, model.pack(objective.space)
    n_rows = problem.count(ALL_FOLDS)
    freedom = newton_system(objective, parameters).degrees_of_freedom()
    noise = 1.0  # that of class labels follows from their probabilities
    if not problem.loss.classifies:
        # The mean squared residual for squared error. Outliers cannot inflate it for robust losses.
        slopes, curvatures = problem.shards.reduce(
            _sum_loss_derivatives, problem.bases, problem.loss, model
        )
        n_values = n_rows * objective.space.n_outputs
        noise = slopes / curvatures * n_values / max(n_values - freedom, 1.0)
    roughness = 2 * objective.penalty_value(parameters) / objective.smoothing
    return float(noise * freedom / (n_rows * max(roughness, 1e-100)))


def _maximize_evidence(
    problem: Problem, model: ScaledModel, max_iter: int, on_step: StepCallback
) -> tuple[float, ScaledModel]:
    """Alternate short fits with updates of the smoothing."""
    smoothing = _FIRST_PRECISION / problem.count(ALL_FOLDS)
    for _ in range(_MAX_ROUNDS):
        objective = Objective(problem, model.rank, smoothing, ALL_FOLDS)
        iterations = min(max_iter, _ROUND_ITERATIONS)
        model = gauss_newton(objective, model, iterations, _ROUND_TOL, on_step).model
        change = _update_smoothing_mackay(objective, model) / smoothing
        smoothing *= float(np.clip(change, 1 / _MAX_CHANGE, _MAX_CHANGE))
        if 1 / _CHANGE_TOL < change < _CHANGE_TOL:
            break
    return smoothing, model


def _minimize_validation_loss(
    problem: Problem,
    start: ScaledModel,
    splits: Sequence[Folds],
    max_iter: int,
    on_step: StepCallback,
) -> tuple[float, ScaledModel]:
    """Stride to less smoothing for as long as held-out rows do no worse."""

    def validate_precision(precision: float) -> tuple[float, float, ScaledModel]:
        loss, iterations = 0.0, min(max_iter, _TRIAL_ITERATIONS)
        for split in splits:
            smoothing = precision / problem.count(ALL_FOLDS - split)
            objective = Objective(problem, start.rank, smoothing, ALL_FOLDS - split)
            model = gauss_newton(objective, start, iterations, _ROUND_TOL, lambda: None).model
            loss += problem.score(model, split)
        on_step()
        return loss, precision, model

    # The most smoothing gives the constant, and so may the next few.
    best = last = validate_precision(_MAX_PRECISION * problem.n_rows**0.5)
    stride = _SMOOTHING_STEP_FACTOR
    for _ in range(_MAX_STEPS):
        before, last = last, validate_precision(last[1] / stride)
        if last[0] > _PLATEAU * best[0]:
            break
        stride = (
            _SMOOTHING_STEP_FACTOR * min(before[0] / max(last[0], 1e-300), 2.0) ** 2
        )  # longer while classes separate
        best = min(best, last, key=lambda point: point[0])
    return best[1] / problem.n_rows, best[2]


def choose_smoothing(
    problem: Problem, start: ScaledModel, max_iter: int, on_step: StepCallback
) -> tuple[float, ScaledModel]:
    """The smoothing, and a model to go on from.

    The evidence counts on the loss's curvature, which vanishes at every label that a fit has
    memorised. So classes go by held-out rows, where there are enough.
    """
    if problem.loss.classifies and (splits := choose_splits(problem, _SPLITS, _SPLIT_SHARE)):
        return _minimize_validation_loss(problem, start, splits, max_iter, on_step)
    return _maximize_evidence(problem, start, max_iter, on_step)
