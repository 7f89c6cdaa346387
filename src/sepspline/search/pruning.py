"""Greedy selection of the terms that can stand in for all of an ensemble's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.features.encoding.recode import Encodings, recoded, split_by_feature
from sepspline.function.pruning import Pruner, merged_lone_terms
from sepspline.solvers.adam.supports import RANK_MULTIPLE
from sepspline.solvers.constraints import Constraints
from sepspline.solvers.problem import ScaledModel

_ROWS_PER_TERM = 8
_SWAP_NOISE_WEIGHT = 0.1


@dataclass(frozen=True)
class PruningLimits:
    max_rank: int
    max_variance: float  # of the error that fewer terms than `max_rank` may add
    fit_intercept: bool
    constraints: Constraints


def prune_terms(
    shard: Shard, encodings: Encodings, members: Sequence[ScaledModel], limits: PruningLimits
) -> ScaledModel:
    """Return the reweighted terms that come closest to the members' sum.

    The distance is measured on real rows, and on swap-noise rows, without which the weights could
    cancel on the real ones alone. `encodings` are the bases of the rows and of the members.
    """
    model = ScaledModel.from_sum(members)
    if limits.constraints:
        tables = split_by_feature(model.coefficients, encodings[1])
        tables, weights = merged_lone_terms(tables, model.weights.T)
        model = ScaledModel(np.vstack(tables), weights.T, model.intercepts)
    if model.rank <= min(limits.max_rank, RANK_MULTIPLE):
        return model
    rank = min(limits.max_rank, model.rank)
    n_rows = _ROWS_PER_TERM * max(rank, 150)
    real = shard.at_most(n_rows)
    n_real = len(real.folds)
    rows = Shard.join(real, real.mixed(ALL_FOLDS, max(n_rows - n_real, n_rows // 3), 0))
    terms = model.terms(recoded(rows, *encodings), encodings[1])
    row_weights = np.full(len(terms), _SWAP_NOISE_WEIGHT / (len(terms) - n_real))
    row_weights[:n_real] = (1 - _SWAP_NOISE_WEIGHT) / n_real
    means = row_weights @ terms * limits.fit_intercept
    terms = (terms - means) * np.sqrt(row_weights)[:, None]
    pruner = Pruner(terms.T @ terms, model.weights.T, bool(limits.constraints.shaped.any()))
    selected, weights = pruner.within(rank, limits.max_variance, RANK_MULTIPLE)
    if rank < 2 * max(member.rank for member in members) and not limits.constraints:
        # With so few terms, those that were fitted together can be a better start.
        ends = np.cumsum([member.rank for member in members])
        starts: list[Sequence[int]] = [
            selected.tolist(),
            *(range(end - member.rank, end) for member, end in zip(members, ends, strict=True)),
        ]
        selections = (pruner.order(len(selected), -np.inf, start) for start in starts)
        selected = min(selections, key=lambda pair: pair[1])[0]
        weights = pruner.weights(selected)[0]
    intercepts = model.intercepts + model.weights @ means - means[selected] @ weights
    return ScaledModel(model.coefficients[:, selected], weights.T, intercepts)
