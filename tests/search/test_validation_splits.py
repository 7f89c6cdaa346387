"""What the internal validation may and may not hold out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sepspline import SeparableSplineRegressor


def get_held_out_masks(dataset):
    """For each split, which rows it holds out; and the rows' targets in the user's units."""
    shard = dataset.problem.shards.call(lambda shard: shard)
    targets = shard.rows.targets * dataset.target.scale + dataset.target.shift
    return [np.isin(shard.folds, list(split)) for split in dataset.splits], targets[:, 0]


def test_groups_stay_together_even_if_they_share_rows(rng, build_dataset):
    groups = rng.integers(60, size=600)
    masks, targets = get_held_out_masks(
        build_dataset(rng.integers(3, size=(600, 2)), groups, groups)
    )
    assert len(masks) == 5
    for mask in masks:
        assert not set(targets[mask].round()) & set(targets[~mask].round())


@pytest.mark.parametrize("seed", range(5))
def test_every_class_stays_in_training(seed, build_dataset):
    labels = np.r_[np.zeros(90, int), np.ones(90, int), 2 + np.arange(12)]
    X = np.random.default_rng(seed).random((192, 2))
    masks, targets = get_held_out_masks(build_dataset(X, labels, loss=None, random_state=seed))
    assert len(masks) == 5
    for mask in masks:
        assert len(set(targets[~mask])) == 14


def test_splits_are_stratified_and_cover_a_small_table(rng, build_dataset):
    labels = rng.permutation(np.arange(1000) < 64)
    masks, targets = get_held_out_masks(build_dataset(rng.random((1000, 2)), labels, loss=None))
    assert (np.sum(masks, axis=0) == 1).all()
    assert_allclose([targets[mask].mean() for mask in masks], 0.064, rtol=0.02)


@pytest.mark.parametrize("one_hot", [False, True])
def test_balanced_noise_free_lookup_table_is_learnt(one_hot):
    X = pd.DataFrame({"kind": np.tile(list("abcdef"), 100)})
    means = X["kind"].map(dict(zip("abcdef", [0.0, 3, -1, 1, 7, 2], strict=True)))
    X = pd.get_dummies(X) if one_hot else X
    model = SeparableSplineRegressor(effort="fast").fit(X, means)
    assert np.abs(model.predict(X) - means).max() < 0.05
