"""Rows that come in clusters: many that share the values of several features, as one run's do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.execution.shard import Shard
from sepspline.features.encoding.folds import row_hashes
from sepspline.kernels.layout import Array

_LEAST_MATES = 3.0  # the other rows of a row's cluster, on average
_LEAST_CLUSTERS, _LEAST_PAIRS = 6, 60
_BOUND, _LINKED = 0.9, 0.02  # how far, beyond chance, rows that agree so far agree on one more
_ALIKE, _IMPLIED = 0.8, 0.99
_ANCHORS, _MOST_FEATURES, _MOST_CELLS = 3, 64, 200_000
_STEPS = 1024  # within a knot span; values that are nearer count as one
_BITS_PER_CLUSTER, _PROBES, _MOST_BITS = 8, 4, 1 << 23


def cluster_hashes(pieces: Array, positions: Array, seed: int = 0) -> Array:
    """From the cells of the features that make a cluster."""
    rounded = np.round(np.clip(positions, -2, 2) * _STEPS) / np.float32(_STEPS)
    return row_hashes(np.ascontiguousarray(pieces), np.ascontiguousarray(rounded), seed)


def _agreeing_pairs(codes: Array) -> float:
    counts = np.unique(codes, return_counts=True)[1]
    return float(counts @ (counts - 1))


def _locked_together(codes: Sequence[Array], pairs: Array, anchor: int, least: float) -> list[int]:
    """From one feature on, those on which rows that share the others' values agree too."""
    chance, key, chosen, locked = pairs / len(codes[0]) ** 2, codes[anchor], [anchor], list[int]()
    others = [d for d in range(len(codes)) if d != anchor and pairs[d] >= least]
    while others:
        joint = np.array([_agreeing_pairs(key << 32 | codes[d]) for d in others])
        bonds = (joint / _agreeing_pairs(key) - chance[others]) / (1 - chance[others])
        bonds[joint < least] = 0.0
        if bonds.max() < _LINKED:
            break
        # Of features bound about alike, the most telling goes first, so that the last is implied.
        first = int(np.argmax(bonds >= _ALIKE * bonds.max()))
        taken = [d for at, d in enumerate(others) if at == first or bonds[at] >= _IMPLIED]
        others = [
            d for d, own in zip(others, joint, strict=True) if d not in taken and own >= least
        ]
        for d in taken:
            key = np.unique(key << 32 | codes[d], return_inverse=True)[1]
        chosen += taken
        locked = list(chosen) if bonds[first] >= _BOUND else locked
    return locked


def find_clusters(sample: Shard, n_rows: int) -> tuple[list[int], int]:
    """The features that a cluster's rows share, if any, and about how many clusters there are."""
    rows = sample.take(
        np.arange(0, len(sample.folds), -(-sample.rows.pieces.size // _MOST_CELLS))
    ).rows
    count, width = rows.pieces.shape
    least = max(_LEAST_MATES * count**2 / n_rows, _LEAST_PAIRS)
    cells = rows.pieces.T.astype(np.int64) << 16 | (rows.positions.T * _STEPS).astype(np.int64)
    pairs = np.array([_agreeing_pairs(column) for column in cells])
    usable = np.flatnonzero((pairs >= least) & (pairs < 0.9 * count**2))
    usable = usable[np.argsort(pairs[usable], kind="stable")][:_MOST_FEATURES]
    codes = [cells[d] for d in usable]
    found = [
        _locked_together(codes, pairs[usable], at, least) for at in range(len(codes))[:_ANCHORS]
    ]
    keys = np.sort(usable[max(found, key=len, default=[])]).tolist()
    if not 1 < len(keys) < width:  # identical rows stay together anyway
        return [], 0
    hashes = cluster_hashes(rows.pieces[:, keys], rows.positions[:, keys])
    sizes = np.unique(hashes, return_counts=True)[1]
    if sizes.max() * _LEAST_CLUSTERS > 2 * count or len(sizes) < _LEAST_CLUSTERS:
        return [], 0
    return keys, int(len(sizes) + np.count_nonzero(sizes == 1) * (n_rows / count - 1))


def _probes(hashes: Array, n_bits: int) -> Array:
    first = hashes.astype(np.uint64)
    second = (first * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    return (
        (first + second * np.arange(_PROBES, dtype=np.uint64)[:, None]) % np.uint64(n_bits)
    ).astype(int)


def marked_bits(shard: Shard, keys: Sequence[int], n_clusters: int) -> Array:
    """These add up over shards."""
    bits = np.zeros(min(16 * -(-_BITS_PER_CLUSTER * n_clusters // 16), _MOST_BITS), bool)
    hashes = cluster_hashes(shard.rows.pieces[:, keys], shard.rows.positions[:, keys])
    bits[_probes(np.unique(hashes), len(bits))] = True
    return bits


@dataclass(frozen=True, eq=False)
class KnownClusters:
    """A Bloom filter of one byte a cluster: it reveals no value, and 1 in 40 pass wrongly."""

    keys: Array  # the features' positions
    words: Array  # of 16 bits each
    variances: Array  # (K,) of the further error on a new cluster, on the link scale

    @classmethod
    def of(cls, keys: Sequence[int], bits: Array, variances: Array) -> KnownClusters:
        return cls(np.array(keys), bits.reshape(-1, 16) @ (1 << np.arange(16)), variances)

    def are_new(self, pieces: Array, positions: Array) -> Array:
        places = _probes(cluster_hashes(pieces, positions), 16 * len(self.words))
        return ~((self.words.astype(int)[places >> 4] >> (places & 15)) & 1).all(axis=0)
