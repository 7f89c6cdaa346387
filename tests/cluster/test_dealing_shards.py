"""The graphs that resize and deal shards, run in this process."""

import dask
import numpy as np
import pytest
from dask.task_spec import DataNode, TaskRef

from sepspline.execution import dealing
from sepspline.execution.cluster import TaskGraph
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.kernels.layout import Rows


def shard_of(targets, positions=None):
    count = len(targets)
    cells = np.zeros((count, 1), np.float32) if positions is None else positions[:, None]
    rows = Rows(np.zeros((count, 1), np.uint16), cells, targets[:, None], *np.zeros((2, 0)))
    return Shard(rows, np.zeros(count, np.uint8))


def rearranged(sizes, arrange):
    """The row numbers in each new shard, where the old ones hold consecutive rows."""
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    graph = TaskGraph(
        {f"in{at}": DataNode(f"in{at}", shard_of(part)) for at, part in enumerate(parts)}
    )
    wanted = arrange(graph, [TaskRef(key) for key in graph.tasks])
    shards = dask.get(graph.tasks, [reference.key for reference in wanted])
    numbers = [shard.rows.targets[:, 0] for shard in shards]
    np.testing.assert_array_equal(np.sort(np.concatenate(numbers)), np.arange(sum(sizes)))
    return numbers


@pytest.mark.parametrize("seed", range(20))
def test_resizing_keeps_every_row_in_shards_of_about_the_wanted_size(seed):
    random = np.random.default_rng(seed)
    sizes = [100, *np.ceil(random.lognormal(3, 2, random.integers(1, 30))).astype(int)]
    shards = rearranged(sizes, lambda graph, old: dealing.resized(graph, old, sizes, 100))
    assert all(25 <= len(shard) <= 300 for shard in shards)


def test_partitions_of_a_good_size_stay_as_they_are():
    old = [TaskRef(name) for name in "abc"]
    assert set(dealing.resized(TaskGraph(), old, [90, 101, 100], 100)) == set(old)


@pytest.mark.parametrize("count", [2, 4, 5, 14, 17])
def test_dealing_gives_each_shard_an_equal_share_of_every_partition(count, monkeypatch):
    monkeypatch.setattr(dealing, "MOST_WAYS", 4)
    shards = rearranged([2000] * count, dealing.dealt)
    shares = np.array([np.bincount(shard // 2000, minlength=count) for shard in shards])
    assert count <= len(shards) < 2 * count
    np.testing.assert_allclose(shares, 2000 / len(shards), atol=5)


def test_a_hand_does_not_line_up_with_a_cycle_in_the_rows():
    taken = shard_of(np.arange(40_000) % 4).hand(ALL_FOLDS, 0, 4)
    np.testing.assert_allclose(np.bincount(taken.rows.targets[:, 0]), 2500, rtol=0.1)


def test_only_biased_shards_are_called_unfair(rng):
    x, noise = rng.random(40_000, np.float32), rng.standard_normal(40_000)

    def fair(y, key):
        parts = np.split(np.argsort(key, kind="stable"), 40)
        return dealing.are_fair([dealing.profile(shard_of(y[part], x[part])) for part in parts])

    time = np.arange(len(x))
    assert fair(x + noise, time)
    assert fair(np.exp(3 * noise), time)
    assert fair(np.full(len(x), 0.1), time)
    assert fair(1.0 * (time == 7), time)
    assert not fair(noise, noise)
    assert not fair(noise, x)
    assert not fair(noise, np.abs(noise))
    assert not fair((x - 0.5) * np.where(time < 20_000, 1, -1), time)  # only the relation drifts
