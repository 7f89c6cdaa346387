"""How much worse the leading candidate is on new clusters and later dates than on random rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, N_FOLDS, Shard
from sepspline.execution.threads import LocalShards
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of, recoded
from sepspline.features.planning.target import Target
from sepspline.kernels.layout import Array
from sepspline.search.budget import Budget
from sepspline.search.conversion import build_problem
from sepspline.search.successive_halving import Search
from sepspline.search.validation import ValidationSet
from sepspline.solvers.additive.solver import AdditiveConfig
from sepspline.solvers.constraints import Constraints
from sepspline.solvers.problem import ScaledModel, compute_link_mse
from sepspline.solvers.protocol import SearchContext, SolverBudget, SolverConfig
from sepspline.uncertainty.clusters import KnownClusters, cluster_hashes, find_clusters, marked_bits

_WORK_FRACTION = 0.1  # of the search's, for each refit
_N_CLUSTER_FOLDS = 4
_N_CLUSTER_REFITS = 2
_ORIGINS = (0.4, 0.55, 0.7, 0.85)  # fractions of the rows, in the order of their dates
_HORIZON = 0.2
_IID_FOLDS = frozenset(range(4))  # that each refit holds out as well
_MIN_ROWS = 30

type Splitter = Callable[[Shard], tuple[Array, Array]]  # masks of the training and the test rows


@dataclass(frozen=True)
class ShiftEstimates:
    """Variances are on the link scale, in the user's units."""

    clusters: KnownClusters | None = None
    date_index: int | None = None
    drift_variance: Array | None = None  # (K,)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _RefitSpec:
    """All that a refit of one candidate needs, in a form that can be sent to a worker."""

    config: SolverConfig
    name: str
    features: Sequence[Feature]  # on which the rows are encoded
    candidate_features: Sequence[Feature]
    target: Target
    fit_intercept: bool
    constraints: Constraints
    budget: SolverBudget

    def fit_model(self, rows: Shard) -> tuple[ScaledModel, Sequence[Feature]]:
        """Return a model that has not seen `_IID_FOLDS`, and its features."""
        problem = build_problem(LocalShards([rows]), self.features, self.target, self.fit_intercept)
        context = SearchContext(
            problem=problem,
            features=self.features,
            plan_features=lambda _: list(self.candidate_features),
            splits=[_IID_FOLDS],
            training_sets=[ALL_FOLDS - _IID_FOLDS],
            budget=self.budget,
            constraints=self.constraints,
            seed=0,
        )
        held_out = problem.shards.sample(_IID_FOLDS, 1)
        search = Search(context, ValidationSet(held_out, problem.bases, [_IID_FOLDS], self.target))
        search.run_pilot(AdditiveConfig(), is_candidate=True)
        search.run_stage(self.config, self.name)
        ensemble = search.candidates[-1].ensemble
        return ensemble.fold_models[0], ensemble.features


def _split_clusters(keys: Sequence[int], part: int, shard: Shard) -> tuple[Array, Array]:
    hashes = cluster_hashes(shard.rows.pieces[:, keys], shard.rows.positions[:, keys])
    tested = np.unique(hashes, return_inverse=True)[1] % _N_CLUSTER_FOLDS == part
    return ~tested, tested


def _split_dates(date: int, origin: float, shard: Shard) -> tuple[Array, Array]:
    """Missing dates sort last, so they are left out of the order."""
    positions = shard.rows.pieces[:, date] + shard.rows.positions[:, date].astype(float)
    dated = (
        positions[positions < np.floor(positions.max())] if not positions.max() % 1 else positions
    )
    start, stop = np.quantile(
        dated if len(dated) else positions, [origin, min(origin + _HORIZON, 1)]
    )
    return positions <= start, (start < positions) & (positions <= stop)


def _clamp_to_training_range(tested: Shard, trained: Shard, features: Sequence[Feature]) -> None:
    """A fit to the earlier rows alone would stay constant beyond them."""
    for d in (d for d, feature in enumerate(features) if feature.levels is None):
        missing = len(features[d].full_basis.pieces.starts) - 1
        test_positions, known = (
            np.where(rows.pieces[:, d] < missing, rows.pieces[:, d] + rows.positions[:, d], np.nan)
            for rows in (tested.rows, trained.rows)
        )
        for sign in (1, -1) if not np.isnan(known).all() else ():
            end = np.nanargmax(sign * known)
            beyond = sign * test_positions > sign * known[end]
            tested.rows.pieces[beyond, d] = trained.rows.pieces[end, d]
            tested.rows.positions[beyond, d] = trained.rows.positions[end, d]


def _measure_shift(shard: Shard, spec: _RefitSpec, splitter: Splitter, clamp: bool) -> Array:
    """The mean squared errors (2, K) on the test rows and on random ones; NaN if too few."""
    train, test = (shard.take(np.flatnonzero(mask)) for mask in splitter(shard))
    folds = np.random.default_rng(0).permutation(len(train.folds)) % N_FOLDS
    train.folds = folds.astype(np.uint8)
    if len(train.folds) < _MIN_ROWS / 2 or not len(test.folds):
        return np.full((2, spec.target.n_outputs), np.nan)
    if clamp:
        _clamp_to_training_range(test, train, spec.features)
    model, features = spec.fit_model(train)
    bases = bases_of(features)
    errors = []
    for rows in (test, train.take(train.chosen(_IID_FOLDS))):
        rows = recoded(rows, bases_of(spec.features), bases)
        raw = model.predict(rows, bases, rows.chosen(ALL_FOLDS))
        errors.append(compute_link_mse(rows, raw, spec.target.loss))
    return np.array(errors) * spec.target.gain**2


def _find_date_feature(features: Sequence[Feature]) -> int | None:
    """Of several dates, that of the event is the one that reaches furthest."""
    indices = [
        d
        for d, feature in enumerate(features)
        if "datetime" in feature.kind and feature.basis.size > 2 and not feature.basis.pieces.period
    ]
    return max(indices, key=lambda d: features[d].basis.bounds[1], default=None)


def _describe_error_ratio(errors: Array) -> str:
    ratio = np.sqrt(np.mean(errors[0] / (errors[1] + 1e-300)))
    return f"the error is {ratio:,.1f} times as large, and intervals allow for that."


def _plan_refit(search: Search) -> _RefitSpec:
    """For the best of the candidates that cover every split."""
    context = search.context
    lead = min(
        search.candidates,
        key=lambda c: (-len(c.evaluation.predictions), c.evaluation.relative_loss),
    )
    budget = context.budget
    return _RefitSpec(
        config=lead.config,
        name=lead.name,
        features=context.features,
        candidate_features=lead.ensemble.features,
        target=search.validation.target,
        fit_intercept=context.problem.fit_intercept,
        constraints=context.constraints,
        budget=replace(budget, work=_WORK_FRACTION * budget.work),
    )


def estimate_shifts(search: Search, budget: Budget, is_grouped: bool) -> ShiftEstimates:
    """Rows that the user has chosen, or grouped, already resemble those that will be predicted."""
    problem = search.context.problem
    features = search.context.features
    estimates = ShiftEstimates()
    if search.validation.is_user_defined or problem.n_rows < _MIN_ROWS:
        return estimates
    sample = problem.shards.sample(
        ALL_FOLDS, -(-problem.n_rows // (2 * budget.max_validation_rows))
    )
    spec = _plan_refit(search)

    def measure_errors(splitters: Sequence[Splitter], clamp: bool) -> Array | None:
        results = sample.run([(0, _measure_shift, (spec, split, clamp)) for split in splitters])
        errors = [result for result in results if np.isfinite(result).all()]
        return np.mean(errors, axis=0) if errors else None

    keys, n_clusters = ([], 0) if is_grouped else sample.call(find_clusters, problem.n_rows)
    splitters = [partial(_split_clusters, keys, part) for part in range(_N_CLUSTER_REFITS)]
    if keys and (errors := measure_errors(splitters, clamp=False)) is not None:
        bits = problem.shards.reduce(marked_bits, keys, n_clusters)
        names = ", ".join(repr(features[d].name) for d in keys)
        note = (
            f"Rows come in about {n_clusters:,} clusters that share {names}. "
            f"On a new cluster {_describe_error_ratio(errors)}"
        )
        clusters = KnownClusters.of(keys, bits, np.maximum(errors[0] - errors[1], 0))
        estimates = ShiftEstimates(clusters, notes=(note,))
    if (date := _find_date_feature(features)) is None:
        return estimates
    splitters = [partial(_split_dates, date, origin) for origin in _ORIGINS]
    if (errors := measure_errors(splitters, clamp=True)) is None:
        return estimates
    note = f"On later dates in {features[date].name!r} {_describe_error_ratio(errors)}"
    drift_variance = np.maximum(errors[0] - errors[1], 0)
    return ShiftEstimates(estimates.clusters, date, drift_variance, (*estimates.notes, note))
