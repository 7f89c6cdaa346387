"""The automatic fit as one pipeline.

Encode and split the rows, train candidates, stack them, merge the stack into one function, predict
out of fold, and calibrate the uncertainty.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepspline.estimators.report import FitReport, FitResult
from sepspline.estimators.single_fit import build_in_sample_result
from sepspline.features import Feature
from sepspline.features.training.data import TrainingData
from sepspline.search.budget import Budget
from sepspline.search.config import FitConfig
from sepspline.search.conversion import encode_problem, resolve_extrapolation, to_function
from sepspline.search.dataset import Dataset
from sepspline.search.early_stopping import train_without_validation
from sepspline.search.merging import merge_members
from sepspline.search.outlier_excess import fit_excess
from sepspline.search.portfolio import Portfolio, build_portfolio
from sepspline.search.progress import ProgressCallback
from sepspline.search.successive_halving import Search, run_search
from sepspline.search.target_outliers import OUTLIER_ADVICE, TargetOutliers
from sepspline.solvers.problem import ScaledModel
from sepspline.solvers.protocol import Incumbent, Solution
from sepspline.uncertainty.confidence_bands import compute_information
from sepspline.uncertainty.error_variance import ErrorVariance
from sepspline.uncertainty.held_out import HeldOutPredictions
from sepspline.uncertainty.interval_calibration import calibrate_intervals
from sepspline.uncertainty.shift_validation import estimate_shifts


def _build_report(
    model: ScaledModel,
    features: Sequence[Feature],
    solvers: Sequence[str],
    solution: Solution,
    data: TrainingData,
    notes: Sequence[str],
) -> FitReport:
    if stepped := [repr(f.name) for f in features if getattr(f.basis, "jumps", ())]:
        notes = [*notes, f"Knots allow for a jump in {', '.join(stepped)}."]
    return FitReport(
        solver=" + ".join(sorted(set(solvers))) or "constant",
        rank=model.rank,
        n_basis={feature.name: feature.basis.size for feature in features},
        smoothing=solution.smoothing,
        n_rows=data.rows.input_count,
        n_iter=max(solution.n_iter, 1),
        stop_reason=solution.stop_reason,
        history=solution.history,
        validation_loss=None,
        notes=tuple(notes),
    )


def _fit_without_holdout(dataset: Dataset, portfolio: Portfolio, data: TrainingData) -> FitResult:
    """Train the first run of the first solver."""
    context = dataset.build_context(1)
    run = portfolio.stages[0].start_runs(context, Incumbent())[0]
    if (ensemble := train_without_validation(run, context)) is None:
        raise ValueError(f"The fit diverged on {data.rows.input_count} rows; give more rows")
    features = ensemble.features
    config = dataset.budget.config
    model = merge_members(ensemble.members, features, context, 0.0, bool(config.rank))
    notes = ["No rows could be held out, so one configuration was trained without validation."]
    report = _build_report(model, features, [run.solver], ensemble.solution, data, notes)
    problem = dataset.problem
    if features is not dataset.features:
        problem = encode_problem(data, features, config)
    return build_in_sample_result(model, features, problem, data, np.inf, report)


def _calibrate_uncertainty(
    held_out: HeldOutPredictions,
    search: Search,
    dataset: Dataset,
    data: TrainingData,
    report: FitReport,
) -> FitResult:
    model = held_out.model
    target = dataset.target
    features = held_out.stack.features
    variance = ErrorVariance.from_held_out(held_out, dataset.problem)
    information = compute_information(
        variance.total * target.gain**2, model, features, dataset.problem, data.source.grouped
    )
    if target.classes is not None:
        return FitResult(to_function(model, features, data, target), (), None, information, report)
    shifts = estimate_shifts(search, dataset.budget, data.source.grouped)
    extrapolating = resolve_extrapolation(features, data, variance.noise_fraction)
    return FitResult(
        to_function(model, extrapolating, data, target),
        calibrate_intervals(held_out, dataset.features, dataset.budget),
        variance.build_std_model(model, features, dataset.problem, data, target, shifts),
        information,
        replace(report, notes=(*report.notes, *shifts.notes)),
    )


def fit_automatically(
    data: TrainingData, config: FitConfig, progress: ProgressCallback
) -> FitResult:
    budget = Budget(config, data.rows.count, len(data.summaries), data.target.n_outputs)
    dataset = Dataset.from_training_data(data, budget)
    portfolio = build_portfolio(data.target.loss, config)
    if reason := portfolio.stages[0].get_unsupported_reason(dataset.build_context(1)):
        request = "gradients" if config.has_gradients else f"solver={config.solver!r}"
        raise ValueError(f"A fit with {request} needs {reason}")
    if not dataset.splits and dataset.user_rows is None:
        return _fit_without_holdout(dataset, portfolio, data)

    outliers = TargetOutliers.detect(dataset, data)
    search = run_search(outliers.imputed if outliers else dataset, portfolio, progress)
    stack = search.get_stack()
    members = stack.list_members()
    terms = ", ".join(f"{weight:.2f} x {c.name}" for c, weight in stack.weights.items())
    notes = [f"Stack: {terms}." if terms else "No fit beat a constant."]
    context = search.context
    validation = search.validation
    if outliers:
        effect = (
            "The features do not predict them, so they count only in the mean: that of all rows, "
            "or of the segments where they are clearly more frequent."
        )
        warnings.warn(f"{outliers.description} {effect} {OUTLIER_ADVICE}", stacklevel=4)
        notes.append(f"{outliers.description} {effect}")
        excess_members, excess_predictions = fit_excess(outliers, stack)
        members += excess_members
        stack = replace(stack, predictions=stack.predictions + excess_predictions)
        dataset = outliers.restore_targets()
        context = replace(context, problem=dataset.problem)
        validation = dataset.build_validation_set() or validation

    residual_variance = stack.score.residual_variance
    model = merge_members(members, stack.features, context, residual_variance, bool(config.rank))
    if not model.rank or not any(member.rank for member in members):
        warnings.warn(
            "No fit predicted held-out rows better than a constant, so the model is that constant.",
            stacklevel=4,
        )
    held_out = HeldOutPredictions.from_merged_model(model, members, stack, validation)
    loss, error = held_out.compute_errors()
    progress.report_score(dataset.target.metric, error)
    solvers = [candidate.config.solver for candidate in stack.weights]
    solution = next((c.ensemble.solution for c in stack.weights), Solution(model, (), 1))
    report = replace(
        _build_report(model, stack.features, solvers, solution, data, notes),
        validation_loss=loss,
        validation_metric=dataset.target.metric,
        validation_error=error,
    )
    return _calibrate_uncertainty(held_out, search, dataset, data, report)
