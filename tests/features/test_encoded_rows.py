"""What solvers are handed: cells, shards and folds."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sepspline.execution.placement import Placement
from sepspline.execution.threads import INLINE
from sepspline.features.planning.plan import BasisRule, FeatureOptions
from sepspline.features.training.data import LocalSource, TrainingData
from sepspline.features.training.partition import Schema
from sepspline.losses import Loss


def encode(X, groups=None):
    """The features, and each shard with the numbers of its rows, which travel as the target."""
    schema = Schema([FeatureOptions(f"x{d}", d) for d in range(X.shape[1])], None, None, "identity")
    source = LocalSource(X, np.arange(len(X)), None, groups, INLINE)
    data = TrainingData(source, schema, Loss(), None, True)
    features = data.plan(BasisRule(12))
    encoded = data.encode(features, 0)
    shards = encoded.run([(at, lambda shard: shard, ()) for at in range(len(encoded))])
    shift, scale = data.target.shift, data.target.scale
    return features, [
        (s, (s.rows.targets[:, 0] * scale + shift).round().astype(int)) for s in shards
    ]


def test_shards_are_fair_samples_that_hold_every_row_once_in_six_bytes_a_cell(rng):
    X = np.c_[np.sort(rng.standard_normal(150_001)), np.arange(150_001) % 4]
    features, shards = encode(X)
    assert len(shards) > 1
    assert_array_equal(np.sort(np.concatenate([rows for _, rows in shards])), np.arange(len(X)))
    assert features[0].basis.bounds == (X[0, 0], X[-1, 0])
    table = features[0].basis.pieces
    for shard, rows in shards:
        pieces, positions = shard.rows.pieces, shard.rows.positions
        assert pieces.nbytes + positions.nbytes == 6 * X[rows].size
        decoded = table.origins[pieces[:, 0]] + positions[:, 0] / table.slopes[pieces[:, 0]]
        assert_allclose(decoded, X[rows, 0], atol=1e-6)
        assert_allclose(X[rows].mean(axis=0), X.mean(axis=0), atol=0.03)


@pytest.mark.parametrize("grouped", [False, True])
def test_only_groups_share_a_fold(rng, grouped):
    X = rng.random((200, 2)).repeat(3, axis=0)
    [(shard, rows)] = encode(X, (np.arange(600) // 3).astype(str) if grouped else None)[1]
    folds = shard.folds[np.argsort(rows)]
    assert (np.ptp(folds.reshape(-1, 3), axis=1) == 0).all() == grouped
    assert len(set(folds)) > 20


@pytest.mark.parametrize(("n_rows", "n_shards"), [(1, 1), (50, 1), (60, 6), (65, 6), (29, 10)])
def test_any_stretch_of_rows_finds_the_places_that_all_rows_do(n_rows, n_shards):
    placement = Placement(n_rows, n_shards)
    places = placement.places(slice(0, n_rows))
    assert_array_equal(np.sort(places), np.arange(n_rows))
    size = n_rows // n_shards
    rounds = places[: size * n_shards].reshape(size, n_shards) // size
    assert_array_equal(np.sort(rounds), np.tile(np.arange(n_shards), (size, 1)))
    for start, stop in combinations(range(n_rows + 1), 2):
        assert_array_equal(placement.places(slice(start, stop)), places[start:stop])
