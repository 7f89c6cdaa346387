"""Fits the interval models, from residuals on rows that the predictions never saw."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from sepspline.basis import BSplineBasis
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.execution.threads import LocalShards
from sepspline.features import Feature, Marginal
from sepspline.features.encoding.recode import bases_of, encode_matrix, split_by_feature
from sepspline.features.planning.plan import BasisRule, FeatureOptions, RowTotals, plan_feature
from sepspline.features.planning.summary import NumberSummary, tally
from sepspline.features.planning.target import Target
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array, Rows
from sepspline.losses import Tweedie
from sepspline.search.budget import Budget
from sepspline.search.successive_halving import Search
from sepspline.search.validation import ValidationSet
from sepspline.solvers.adam.config import AdamConfig
from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.constraints import Constraints
from sepspline.solvers.problem import LossSpec, Problem, ScaledModel
from sepspline.solvers.protocol import SearchContext, SolverBudget
from sepspline.uncertainty.held_out import HeldOutPredictions
from sepspline.uncertainty.intervals import IntervalModel

_SPREAD_HYPERPARAMETERS = AdamHyperparameters(
    rank=16, n_basis=12, depth_exponent=1.0, init_std=0.2, weight_decay=0.03, batch_size_factor=0.5
)
_SPREAD_STEP_FRACTION = 0.15  # of the effort's steps
_LEAST_ROWS = 40  # fewer cannot tell where the noise is greater
_QUANTILES = 401
_TAIL_FREEDOM, _SHAPE_ROWS, _FLATTERY = 10, 10, 1.0
_SIZE_FLOOR = 0.02  # of the mean size of a residual, so that exact fits do not dominate
_MOST_USED = 0.9
_SAMPLE_ROWS = 20_000
_LOSS = Tweedie(2.0)


def _spare_name(features: Sequence[Feature]) -> str:
    name = "raw prediction"
    while any(feature.name == name for feature in features):
        name += "_"
    return name


def _with_quantiles(log_spread: SeparableSpline, noise: Array, weights: Array) -> IntervalModel:
    """Of n residuals, the k-th lies at level k / (n + 1), as a new one's rank is uniform."""
    order = np.argsort(noise)
    ranks = (np.cumsum(weights[order]) - (weights[order] - weights.mean()) / 2) / (
        weights.sum() + weights.mean()
    )
    levels = (1 - np.cos(np.linspace(0, np.pi, _QUANTILES))) / 2  # densest in the tails
    count = weights.sum() ** 2 / (weights @ weights)
    # On Student's scale the tails go on straight, so levels that no residual reaches get their due.
    places, known = (
        special.stdtrit(min(count, _TAIL_FREEDOM), np.clip(shares, 1e-7, 1 - 1e-7))
        for shares in (levels, ranks)
    )
    values, size = noise[order], np.sqrt(np.average(noise**2, weights=weights))
    quantiles = np.interp(places, known, values) + size * (
        places - np.clip(places, *known[[0, -1]])
    )
    # Few residuals tell their size better than their shape, and flatter the fit that they chose.
    quantiles += (size * places - quantiles) * _SHAPE_ROWS / (_SHAPE_ROWS + count)
    return IntervalModel(log_spread, levels, quantiles * (1 + _FLATTERY / count))


def _residuals(rows: Shard, raw: Array, target: Target) -> tuple[Array, Array]:
    """The raw predictions, offsets included, and the residuals, both in the user's units."""
    residuals = (rows.rows.targets - target.loss.inverse_link(raw)) * target.scale
    return raw * target.gain + target.lift + np.log(target.exposure_unit), residuals


def _simple_model(
    features: Sequence[Feature], raw: Array, residuals: Array, weights: Array, target: Target
) -> IntervalModel:
    """Noise as the loss assumes it: constant, or under a log link a power of the mean."""
    ends = (
        np.array([raw.min() - 1, raw.max() + 1])
        if target.loss.link == "log"
        else np.array([0.0, 1.0])
    )
    power = target.loss.parameter / 2 * (target.loss.link == "log")
    marginal = Marginal(ends[:1], np.ones(1))
    inputs = [
        *features,
        Feature(
            _spare_name(features),
            BSplineBasis(ends, 1, "linear" if power else "constant"),
            marginal,
        ),
    ]
    tables = [*(np.ones((basis.size, 1)) for basis in bases_of(features)), power * ends[:, None]]
    return _with_quantiles(
        SeparableSpline(inputs, tables), residuals / np.exp(power * raw), weights
    )


def _with_known_cells(rows: Rows, features: Sequence[Feature]) -> tuple[Array, Array]:
    """Pieces and positions, with random values in place of those that training never showed."""
    pieces, positions, random = rows.pieces.copy(), rows.positions.copy(), np.random.default_rng(0)
    for d, (feature, basis) in enumerate(zip(features, bases_of(features), strict=True)):
        if len(unknown := np.flatnonzero((basis.pieces.columns[:, 0] == basis.size)[pieces[:, d]])):
            drawn = random.choice(
                feature.marginal.values, len(unknown), p=feature.marginal.probabilities
            )
            pieces[unknown, d], positions[unknown, d] = np.squeeze(
                encode_matrix([basis], drawn[:, None]), 2
            )
    return pieces, positions


def _assign_halves(folds: Array) -> Array:
    """Whole folds, so that a group stays in one half; alternate rows if there is only one fold."""
    distinct, indices = np.unique(folds, return_inverse=True)
    return ((indices if len(distinct) > 1 else np.arange(len(folds))) % 2).astype(np.uint8)


def _learnt_model(
    rows: Shard, features: Sequence[Feature], raw: Array, residuals: Array, budget: Budget
) -> IntervalModel | None:
    """Two fits to the residuals' sizes, each validated and calibrated on the other's half.

    The result is None if the residuals are too few, or the fits diverge.
    """
    if len(residuals) < _LEAST_ROWS or not residuals.any():
        return None
    weights = rows.weights(rows.chosen(ALL_FOLDS))
    unit = float(np.average(np.abs(residuals), weights=weights))
    summary = NumberSummary("number", *tally(raw, None), 0.0)
    extra = plan_feature(
        summary,
        FeatureOptions(_spare_name(features), 0),
        BasisRule(12),
        RowTotals(len(raw), len(raw), 1.0),
    )
    inputs = [*features, extra]
    pieces, positions = encode_matrix([extra.basis], raw[:, None])
    sizes = np.abs(residuals)[:, None] / unit + _SIZE_FLOOR
    known = _with_known_cells(rows.rows, features)
    cells = np.hstack([known[0], pieces]), np.hstack([known[1], positions])
    shard = Shard(Rows(*cells, sizes, rows.rows.weights, np.zeros(0)), _assign_halves(rows.folds))
    bases = bases_of(inputs)
    halves = [frozenset([0]), frozenset([1])]
    order = np.argsort(shard.folds, kind="stable")
    shards = LocalShards([shard.take(order)])
    zero = np.zeros(1)
    step_factor = _SPREAD_STEP_FRACTION * budget.effort.step_factor**0.5
    context = SearchContext(
        problem=Problem(shards, bases, LossSpec(_LOSS, zero, True)),
        features=inputs,
        plan_features=lambda _: inputs,
        splits=halves,
        training_sets=halves[::-1],
        budget=SolverBudget(0.0, step_factor, _SPREAD_HYPERPARAMETERS.rank, 0),
        constraints=Constraints.none(len(inputs)),
        seed=budget.config.seed,
    )
    target = Target(_LOSS, zero, zero + 1, zero + 1, zero, zero)
    search = Search(context, ValidationSet(shards, bases, halves, target))
    search.run_stage(AdamConfig({1: _SPREAD_HYPERPARAMETERS}))
    if not search.candidates:
        return None
    stack = search.get_stack()
    model = ScaledModel.from_sum(stack.list_members())
    tables = split_by_feature(model.coefficients, bases)
    intercept = model.intercepts[0] + np.log(unit)
    log_spread = SeparableSpline(inputs, tables, model.weights[0], intercept)
    noise = residuals[order] / unit / np.exp(stack.predictions[:, 0])
    return _with_quantiles(log_spread, noise, weights[order])


def _calibrate_on_rows(
    rows: Shard, raw: Array, features: Sequence[Feature], target: Target, budget: Budget
) -> tuple[IntervalModel, ...]:
    raw, residuals = _residuals(rows, raw, target)
    weights = rows.weights(rows.chosen(ALL_FOLDS))
    return tuple(
        _learnt_model(rows, features, output_raw, output_residuals, budget)
        or _simple_model(features, output_raw, output_residuals, weights, target)
        for output_raw, output_residuals in zip(raw.T, residuals.T, strict=True)
    )


def calibrate_intervals(
    held_out: HeldOutPredictions, features: Sequence[Feature], budget: Budget
) -> tuple[IntervalModel, ...]:
    """The held-out rows are encoded on `features`, of which the noise is a function."""
    target = held_out.validation.target
    return tuple(held_out.call_on_rows(_calibrate_on_rows, features, target, budget))


def _from_training_rows(
    shard: Shard,
    model: ScaledModel,
    features: Sequence[Feature],
    target: Target,
    used: float,
) -> tuple[IntervalModel, ...]:
    """From training residuals, where nothing was held out.

    `used` is the degrees of freedom over the rows. As in generalised cross-validation, residuals
    are divided by 1 - used. Near 1 they tell nothing, and the target's own spread stands in.
    """
    chosen = shard.chosen(ALL_FOLDS)
    raw, residuals = _residuals(shard, model.predict(shard, bases_of(features), chosen), target)
    if used < _MOST_USED:
        residuals /= 1 - used
    else:
        residuals = (shard.rows.targets - shard.rows.targets.mean(axis=0)) * target.scale
    return tuple(
        _simple_model(features, *output, shard.weights(chosen), target)
        for output in zip(raw.T, residuals.T, strict=True)
    )


def calibrate_in_sample_intervals(
    problem: Problem,
    model: ScaledModel,
    features: Sequence[Feature],
    target: Target,
    freedom: float,
) -> tuple[IntervalModel, ...]:
    n_rows = problem.n_rows
    sample = problem.shards.sample(ALL_FOLDS, -(-n_rows // _SAMPLE_ROWS))
    used = freedom / (n_rows * target.n_outputs)
    return tuple(sample.call(_from_training_rows, model, features, target, used))
