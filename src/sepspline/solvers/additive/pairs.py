"""The pairs of features along which an additive fit leaves a pattern in its residuals."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sepspline.kernels.layout import Array
from sepspline.solvers.constraints import Support

_MOST_FEATURES, _MOST_PAIRS, _MOST_ROWS = 40, 40, 20_000
_GRIDS = (8, 4, 2)  # bins along each feature; each grid's bins join those of the one before
_CLEAR = 0.5  # deviations above chance, from which a pair is worth a try


def _bins(keys: Array) -> Array:
    """Of about equal size, in the order of the keys."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if len(counts) <= _GRIDS[0]:
        return places * _GRIDS[0] // len(counts)
    return ((np.cumsum(counts) - counts / 2) * _GRIDS[0] / len(keys)).astype(int)[places]


def _surprise(slopes: Array, information: Array) -> Array:
    """Each pair's chi-square over its cells (pairs, K, bins, bins), as a normal deviate."""
    cells = (information > 0).sum(axis=(1, 2, 3))
    margins = sum((information.sum(axis) > 0).sum(axis=(1, 2)) for axis in (2, 3))
    freedom = np.maximum(cells - margins + slopes.shape[1], 1)
    for axis in (2, 3, 2, 3):  # what either feature explains alone is no interaction
        totals = information.sum(axis, keepdims=True) + 1e-300
        slopes = slopes - information * slopes.sum(axis, keepdims=True) / totals
    squares = (slopes**2 / (information + 1.0)).sum(axis=(1, 2, 3))
    return np.sqrt(2 * squares) - np.sqrt(2 * freedom - 1)


def find_pairs(
    keys: Sequence[Array], strengths: Array, slopes: Array, information: Array
) -> dict[Support, float]:
    """`keys` order the rows along each feature. The last two are (rows, K), over the noise."""
    features = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_FEATURES]).tolist()
    rows, size = slice(None, None, -(-len(slopes) // _MOST_ROWS)), _GRIDS[0]
    if not (pairs := list(combinations(features, 2))):
        return {}
    bins = {d: _bins(keys[d][rows]) for d in features}
    columns = np.vstack([slopes[rows].T, information[rows].T])
    sums = np.array(
        [[np.bincount(size * bins[a] + bins[b], own, size**2) for own in columns] for a, b in pairs]
    )
    surprises = []
    for count in _GRIDS:
        joined = sums.reshape(len(pairs), -1, *(count, size // count) * 2).sum(axis=(3, 5))
        surprises.append(_surprise(*np.split(joined, 2, axis=1)))
    best = np.max(surprises, axis=0)
    clearest = np.argsort(-best, kind="stable")[:_MOST_PAIRS]
    return {pairs[at]: float(best[at]) for at in clearest if best[at] > _CLEAR}
