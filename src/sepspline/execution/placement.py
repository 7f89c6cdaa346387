"""Rows dealt out like cards, among a partition's shards or to make a sample."""

from itertools import pairwise

import numpy as np

from sepspline.kernels.layout import Array

_SHARD_ROWS = 65_536
_SHARD_CELLS = 2_000_000


def count_shards(n_rows: int, n_features: int) -> int:
    most = min(_SHARD_ROWS, _SHARD_CELLS // max(n_features, 1))
    return 1 if n_rows <= most else 2 * -(-n_rows // (2 * most))


def first_turns(n_rounds: int, ways: int) -> Array:
    """Where each round of dealing starts: at random, so that no cycle in the rows lines up."""
    return np.random.default_rng(n_rounds).integers(ways, size=n_rounds)


def dealt_to(rows: Array, which: int, ways: int) -> Array:
    """One of every `ways` rows."""
    starts = np.arange(0, len(rows), ways)
    places = starts + (first_turns(len(starts), ways) + which) % ways
    return rows[places[places < len(rows)]]


class Placement:
    """Makes each shard a fair sample, however the rows were sorted."""

    def __init__(self, n_rows: int, n_shards: int) -> None:
        size = n_rows // n_shards
        starts = np.arange(n_shards) * size
        self.shards = [slice(*ends) for ends in pairwise([*starts, n_rows])]
        self._hands = np.lib.stride_tricks.sliding_window_view(np.tile(starts, 2), n_shards)
        self._turns = first_turns(size, n_shards)

    def places(self, rows: slice) -> Array:
        """The indices of these rows among the encoded rows. The last shard gets the remainder."""
        n_shards, size = len(self.shards), len(self._turns)
        first, last = rows.start // n_shards, min(-(-rows.stop // n_shards), size)
        dealt = self._hands[self._turns[first:last]] + np.arange(first, last)[:, None]
        places = np.append(dealt, np.arange(size * n_shards, rows.stop))
        return places[rows.start - first * n_shards : rows.stop - first * n_shards]
