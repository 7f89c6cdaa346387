"""Whether a fit stays near its own predictions where features never occur together."""

from collections.abc import Sequence

import numpy as np

from sepspline.basis import Basis
from sepspline.execution.shard import ALL_FOLDS, Folds, Shard
from sepspline.solvers.problem import ScaledModel

_ROWS = 4000
_BY_CHANCE = 3  # of as many mixed rows as real ones, this many may lie anywhere
_MARGIN = 0.5  # of the range on real rows
_RANK_SIGNIFICANCE = 5.0  # standard errors


def has_correlated_features(shard: Shard) -> bool:
    """Whether any two features correlate beyond chance. Pieces act as ranks."""
    ranks = shard.rows.pieces + shard.rows.positions.astype(float)
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    strongest = np.abs(np.triu(np.corrcoef(ranks.T), 1)).max() if ranks.shape[1] > 1 else 0.0
    return bool(strongest * len(ranks) ** 0.5 > _RANK_SIGNIFICANCE)


def has_bounded_predictions(shard: Shard, bases: Sequence[Basis], model: ScaledModel) -> bool:
    """Precision that comes from effects which cancel is undone by one missing value."""
    real = shard.at_most(_ROWS)
    seen, mixed = (
        model.predict(rows, bases, rows.chosen(ALL_FOLDS)) - rows.offsets(rows.chosen(ALL_FOLDS))
        for rows in (real, real.mixed(ALL_FOLDS, _ROWS, 0))
    )
    low, high = seen.min(axis=0), seen.max(axis=0)
    reach = _MARGIN * (high - low) + 1e-9
    inside = ((low - reach <= mixed) & (mixed <= high + reach)).all(axis=1)
    return bool(np.mean(~inside) * len(seen) <= _BY_CHANCE)


def add_swap_noise_rows(shard: Shard, folds: Folds, share: float, seed: int) -> Shard:
    """The rows of these folds, and mixed copies of them that have `share` of their weight."""
    real = shard.take(shard.chosen(folds))
    count = max(len(real.folds) // 2, min(2 * len(real.folds), _ROWS // 4))
    mixed = real.mixed(folds, count, seed)
    for part, factor in (real, 1.0), (mixed, share * len(real.folds) / count):
        part.rows = part.rows._replace(weights=factor * part.weights(part.chosen(ALL_FOLDS)))
    return Shard.join(real, mixed)
