"""A Gaussian process on one shard: the grouping of outputs, and the posterior mean as a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.features import Feature
from sepspline.features.encoding.recode import bases_of, cell_values, recoded
from sepspline.kernels.layout import Array
from sepspline.solvers.gaussian_process.covariance import Factor, SplineFactor, factor_of
from sepspline.solvers.gaussian_process.marginal_likelihood import Kernel, fit_kernels
from sepspline.solvers.gaussian_process.observations import Observations
from sepspline.solvers.gaussian_process.posterior import Posterior, posterior, spread_centres
from sepspline.solvers.outputs import distinct_outputs, joined_outputs
from sepspline.solvers.problem import LossSpec, ScaledModel
from sepspline.solvers.protocol import (
    FoldEnsemble,
    Solution,
    StopReason,
)
from sepspline.solvers.stability import has_bounded_predictions, has_correlated_features

_CENTRES_PER_OBSERVATION = 2
_MIN_CENTRES = 384
_MAX_DRAWS = 6  # of the hyperparameters
_DRAWN_OBSERVATIONS = 400  # draws times observations
_MIN_CENTRES_PER_DRAW = 200
_MAX_NUGGET_INCREASES = 6
_TRIAL_OBSERVATIONS = 400
_MAX_SEPARATE_OUTPUTS = 4  # more share one kernel


@dataclass(frozen=True, kw_only=True)
class ProcessSpec:
    profile: str  # "squared_exponential" or "matern"
    active_features: Sequence[int]
    features: Sequence[Feature]
    n_tuned: int  # observations that the hyperparameters are fitted to
    n_solved: int
    max_rank: int
    max_iter: int
    max_draws: int = _MAX_DRAWS
    rows_as_centres: bool
    is_only_solver: bool
    seed: int

    @cached_property
    def factors(self) -> list[Factor]:
        return [factor_of(self.features[d], self.profile) for d in self.active_features]


def _observed(
    shard: Shard, points: Array, factors: Sequence[Factor], outputs: Array, seed: int
) -> Observations:
    """The outputs' values, and the slopes that are known for all of them."""
    rows, along = np.arange(len(points)), np.full(len(points), -1)
    targets = shard.rows.targets[:, outputs]
    if shard.gradients is not None:
        units = np.array([one.unit if isinstance(one, SplineFactor) else np.nan for one in factors])
        slopes = shard.gradients[..., outputs] * units[:, None]
        known = np.nonzero(~np.isnan(slopes).any(axis=2) & ~np.isnan(points))
        rows, along = np.append(rows, known[0]), np.append(along, known[1])
        targets = np.vstack([targets, slopes[known]])
    order = np.random.default_rng(seed).permutation(len(points))
    return Observations(
        points[rows], along, targets, shard.weights(rows), shard.folds[rows], order[rows]
    )


def _groups(shard: Shard, loss_spec: LossSpec) -> tuple[list[Array], Array | None]:
    """The outputs that share a kernel; and, if each has its own, how all follow from these."""
    targets, count = shard.rows.targets - loss_spec.constant, len(loss_spec.constant)
    if shard.gradients is not None:
        unknown = np.isnan(shard.gradients)
        if count <= _MAX_SEPARATE_OUTPUTS or (unknown != unknown[..., :1]).any():
            return list(np.arange(count)[:, None]), np.eye(count)
        return [np.arange(count)], None
    outputs, mixing = distinct_outputs(targets, loss_spec)
    if len(outputs) <= _MAX_SEPARATE_OUTPUTS:
        return list(outputs[:, None]), mixing
    return [np.arange(count)], None


def _on_all_features(found: Posterior, bases: Sequence[Basis], along: Sequence[int]) -> Posterior:
    used = np.repeat(np.isin(range(len(bases)), along), [basis.size for basis in bases])

    def widened(model: ScaledModel) -> ScaledModel:
        coefficients = np.ones((len(used), model.rank))
        coefficients[used] = model.coefficients
        return replace(model, coefficients=coefficients)

    if used.all():
        return found
    return replace(found, by_split=list(map(widened, found.by_split)), whole=widened(found.whole))


def _solved(
    features: Sequence[Feature],
    along: Sequence[int],
    factors: Sequence[Factor],
    seen: Observations,
    pool: Array,
    most_centres: int,
    splits: Sequence[Folds],
    seed: int,
    kernels: Sequence[Kernel],
    count: int,
) -> Posterior:
    """From the first `count` observations."""
    offered = Observations.at(pool if count >= len(seen) else pool[:count])
    rest = seen.first(count), offered, most_centres // len(kernels), splits, seed
    average = Posterior.average([posterior(factors, one, *rest) for one in kernels])
    return _on_all_features(average, bases_of(features), along)


def _tamed(
    solved: Callable[[Sequence[Kernel], int], Posterior],
    kernels: Sequence[Kernel],
    counts: tuple[int, int],
    stays_near: Callable[[ScaledModel], bool],
) -> Posterior:
    """The assumed noise rises until effects no longer cancel, on `counts[0]` observations.

    The second count gets one try, as each is dear.
    """
    more = 1.0
    for _ in range(_MAX_NUGGET_INCREASES):
        if stays_near((found := solved(kernels, counts[0])).whole):
            break
        kernels = [replace(one, nuggets=np.maximum(one.nuggets, 1e-8) * 30) for one in kernels]
        more = counts[1] / counts[0]
    if counts[0] == counts[1]:
        return found
    whole = solved([replace(one, nuggets=one.nuggets * more) for one in kernels], counts[1])
    return whole if stays_near(whole.whole) else found


def fit_process(
    shard: Shard,
    encoded: Sequence[Basis],
    spec: ProcessSpec,
    loss_spec: LossSpec,
    splits: Sequence[Folds],
) -> FoldEnsemble:
    features = spec.features
    seed = spec.seed
    shard = shard.hand(ALL_FOLDS, 0, max(len(shard.folds) // spec.n_solved, 1))
    cells = zip(encoded, shard.rows.pieces.T, shard.rows.positions.T, strict=True)
    along = list(spec.active_features)
    points = np.column_stack([cell_values(*column) for column in cells])[:, along]
    used = [features[d] for d in along]
    factors = spec.factors
    groups, mixing = _groups(shard, loss_spec)
    found: list[Posterior] = []
    dependent, rows = has_correlated_features(shard), recoded(shard, encoded, bases_of(features))

    def stays_near(model: ScaledModel) -> bool:
        return not dependent or has_bounded_predictions(rows, bases_of(features), model)

    for outputs in groups:
        seen = _observed(shard, points, factors, outputs, seed).first(spec.n_solved)
        seen = replace(
            seen, targets=seen.targets - np.outer(seen.along < 0, loss_spec.constant[outputs])
        )
        most = max(spec.max_rank // len(groups), 1)
        n_draws = min(
            _DRAWN_OBSERVATIONS // len(seen), most // _MIN_CENTRES_PER_DRAW, spec.max_draws
        )
        effort = spec.n_tuned, spec.max_iter, max(n_draws, 1)
        kernels = fit_kernels(factors, seen, *effort, seed)
        count = max(min(_CENTRES_PER_OBSERVATION * len(seen), spec.n_solved), _MIN_CENTRES)
        pool = spread_centres(used, count, seed)
        if spec.rows_as_centres:
            own = seen.points[seen.along < 0]
            pool = np.vstack([own, pool[: count - len(own)]])
        solved = partial(_solved, features, along, factors, seen, pool, most, splits, seed)
        trial = (
            len(seen)
            if spec.is_only_solver or not dependent
            else min(_TRIAL_OBSERVATIONS, len(seen))
        )
        found.append(_tamed(solved, kernels, (trial, len(seen)), stays_near))

    def joined(models: Sequence[ScaledModel]) -> ScaledModel:
        model = models[0] if mixing is None else joined_outputs(models, mixing)
        return replace(model, intercepts=loss_spec.constant)

    by_split = [joined(models) for models in zip(*(one.by_split for one in found), strict=True)]
    history = kernels[0].history
    settled = len(history) <= spec.max_iter
    model = joined([one.whole for one in found])
    stop_reason = StopReason.CONVERGED if settled else StopReason.MAX_ITER
    return FoldEnsemble(
        features=features,
        fold_models=by_split,
        members=[model],
        solution=Solution(model, history, len(history) - 1, stop_reason),
        noise_variance=float(np.mean([one.noise for one in found])),
    )
