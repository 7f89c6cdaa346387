"""One Gauss-Newton fit to all rows."""

import warnings
from collections.abc import Sequence

import numpy as np

from sepspline.basis import Basis
from sepspline.estimators.report import FitReport, FitResult
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.execution.threads import LocalShards
from sepspline.features import Feature
from sepspline.features.planning.plan import BasisRule
from sepspline.features.training.data import TrainingData
from sepspline.function import SeparableSpline
from sepspline.search.adaptive_knots import adapt_knots
from sepspline.search.config import FitConfig
from sepspline.search.conversion import encode_problem, resolve_extrapolation, to_function, to_model
from sepspline.search.intercept import EXACT_TOL, calibrate_intercept
from sepspline.search.progress import ProgressCallback
from sepspline.search.smoothing import MAX_SMOOTHING_ITERATIONS, choose_smoothing
from sepspline.search.target_outliers import OUTLIER_ADVICE, describe_outliers, find_inlier_bounds
from sepspline.solvers.gauss_newton.newton_systems import newton_system
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.gauss_newton.solver import gauss_newton, random_start
from sepspline.solvers.problem import LossSpec, Problem, ScaledModel
from sepspline.solvers.protocol import Solution
from sepspline.solvers.stability import add_swap_noise_rows, has_bounded_predictions
from sepspline.uncertainty.confidence_bands import compute_information
from sepspline.uncertainty.error_variance import ErrorVariance
from sepspline.uncertainty.interval_calibration import calibrate_in_sample_intervals
from sepspline.uncertainty.shift_validation import ShiftEstimates

BASIS_RULE = BasisRule(16)
_RANK = 5
_MAX_ITER = 100
_TOL = 1e-5
_RANK_ONE_STARTS = 3  # a single term has no other to pick up what its start misses
_CLEAR_GAIN = 1e-3  # so that rounding never chooses between starts
_MIXED_SHARES, _TAMED_ROWS = np.geomspace(1e-5, 0.5, 7), 200_000
_FLAT = 1e-4  # the range of predictions, on the solvers' scale, that is as good as constant


def _warn_if_underdetermined(objective: Objective) -> None:
    problem = objective.problem
    unknowns, n_values = int(objective.free.sum()), problem.n_rows * len(problem.constant)
    if not objective.smoothing and unknowns > n_values:
        warnings.warn(
            f"With smoothing=0, {n_values:,} target values cannot settle {unknowns:,} unknowns, so "
            "the fit is arbitrary between the rows. Give some smoothing, or lower rank or n_basis.",
            stacklevel=6,
        )


def _tamed(
    shard: Shard,
    bases: Sequence[Basis],
    loss_spec: LossSpec,
    wild: Solution,
    max_iter: int,
    tol: float,
) -> Solution:
    """Go on with mixed rows, whose weight rises until the fit no longer explodes off the data."""
    solution, smoothing = wild, wild.smoothing or 0.0
    for seed, share in enumerate(_MIXED_SHARES, 1):
        rows = LocalShards([add_swap_noise_rows(shard, ALL_FOLDS, share, seed)])
        objective = Objective(
            Problem(rows, bases, loss_spec), wild.model.rank, smoothing, ALL_FOLDS
        )
        solution = gauss_newton(objective, solution.model, -(-max_iter // 4), tol, lambda: None)
        if has_bounded_predictions(shard, bases, solution.model):
            break
    return solution


def _solve(
    problem: Problem, settings: FitConfig, start: ScaledModel | None, progress: ProgressCallback
) -> tuple[Objective, Solution]:
    """Fit from `start`, which then sets the rank, or else from a random start."""
    model = start or random_start(problem, settings.rank or _RANK, settings.seed)
    smoothing, max_iter = settings.smoothing, settings.max_iter or _MAX_ITER
    tol = _TOL if settings.tol is None else settings.tol
    if smoothing is None:
        progress.add_steps(MAX_SMOOTHING_ITERATIONS + max_iter)
        smoothing, model = choose_smoothing(problem, model, max_iter, progress.advance_step)
    objective, starts = Objective(problem, model.rank, smoothing, ALL_FOLDS), [model]
    _warn_if_underdetermined(objective)
    if model.rank == 1 and start is None:
        starts += [random_start(problem, 1, settings.seed + k) for k in range(1, _RANK_ONE_STARTS)]
    progress.add_steps(len(starts) * max_iter)
    best, *others = (
        gauss_newton(objective, one, max_iter, tol, progress.advance_step) for one in starts
    )
    for solution in others:
        if best.history[-1] - solution.history[-1] > _CLEAR_GAIN * abs(best.history[-1]):
            best = solution
    if settings.smoothing is None and not problem.shards.call(
        has_bounded_predictions, problem.bases, best.model
    ):
        sample = problem.shards.sample(ALL_FOLDS, -(-problem.n_rows // _TAMED_ROWS))
        best = sample.call(_tamed, problem.bases, problem.loss_spec, best, max_iter, tol)
    return objective, best


def _is_constant(shard: Shard, bases: Sequence[Basis], model: ScaledModel) -> bool:
    chosen = shard.chosen(ALL_FOLDS)
    return bool(
        np.ptp(model.predict(shard, bases, chosen) - shard.offsets(chosen), 0).max() < _FLAT
    )


def build_in_sample_result(
    model: ScaledModel,
    features: Sequence[Feature],
    problem: Problem,
    data: TrainingData,
    degrees_of_freedom: float,
    report: FitReport,
) -> FitResult:
    """Calibrate the uncertainty on the training residuals, allowing for `degrees_of_freedom`."""
    target = data.target
    variance = ErrorVariance.from_training_rows(model, problem, degrees_of_freedom)
    information = compute_information(
        variance.total * target.gain**2, model, features, problem, data.source.grouped
    )
    if target.classes is not None:
        return FitResult(to_function(model, features, data, target), (), None, information, report)
    extrapolating = resolve_extrapolation(features, data, variance.noise_fraction)
    return FitResult(
        to_function(model, extrapolating, data, target),
        calibrate_in_sample_intervals(problem, model, features, target, degrees_of_freedom),
        variance.build_std_model(model, features, problem, data, target, ShiftEstimates()),
        information,
        report,
    )


def _warn_of_outliers(data: TrainingData) -> None:
    if (bounds := find_inlier_bounds(data)) is not None:
        columns = [output.distribution.values for output in data.outputs]
        values = [v[(v < low) | (v > high)] for v, low, high in zip(columns, *bounds, strict=True)]
        warnings.warn(
            f"{describe_outliers(data, bounds, values)} Under solver='gauss_newton' they affect "
            f"the whole fit. {OUTLIER_ADVICE}",
            stacklevel=5,
        )


def fit_once(
    data: TrainingData,
    settings: FitConfig,
    previous: SeparableSpline | None,
    progress: ProgressCallback,
) -> FitResult:
    """`previous` is the function to go on from, under `warm_start`."""
    if previous is None:
        features, start = adapt_knots(data, data.plan(BASIS_RULE), settings), None
    else:
        features, start = list(previous.features), to_model(previous, data, settings.fit_intercept)
    problem = encode_problem(data, features, settings)
    objective, solution = _solve(problem, settings, start, progress)
    model = solution.model
    _warn_of_outliers(data)
    if problem.shards.call(_is_constant, problem.bases, model):
        warnings.warn("The fit ended as a constant: no feature moves it.", stacklevel=4)
    report = FitReport(
        solver="gauss_newton",
        rank=model.rank,
        n_basis={feature.name: feature.basis.size for feature in features},
        smoothing=objective.smoothing,
        n_rows=problem.n_rows,
        n_iter=solution.n_iter,
        stop_reason=solution.stop_reason,
        history=solution.history,
        validation_loss=None,
        notes=(),
    )
    if settings.fit_intercept and not problem.loss.robust:  # else the solver's own is the best
        model = calibrate_intercept(model, features, problem, EXACT_TOL)
    freedom = 0.0
    if data.target.classes is None:
        freedom = newton_system(
            objective, solution.model.pack(objective.space)
        ).degrees_of_freedom()
    return build_in_sample_result(model, features, problem, data, freedom, report)
