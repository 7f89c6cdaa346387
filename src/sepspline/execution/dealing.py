"""From encoded partitions of any size and order, to shards that are each a fair sample."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from dask.task_spec import TaskRef

from sepspline.execution.cluster import Call, TaskGraph, batches
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.kernels.layout import Array

LEAST_ROWS, MOST_ROWS = 100_000, 500_000  # of a shard: its task must outweigh a round trip
MOST_BYTES = 32 << 20  # of a shard, so that a worker can spill and fetch it in little memory
MOST_WAYS = 32  # that one shard is cut at a time; more would flood the scheduler with tasks
_TESTED_CELLS = 250_000
_BIAS, _CHANCE = 0.02, 5.0  # what a fair shard's mean may be off by: deviations, standard errors


def shard_rows(n_rows: int, row_bytes: int, n_threads: int) -> int:
    """The size of shards that keep every thread busy in every wave of a pass."""
    most = max(min(MOST_ROWS, MOST_BYTES // row_bytes), 1)
    waves = math.ceil(n_rows / (most * n_threads))
    return max(math.ceil(n_rows / (waves * n_threads)), min(LEAST_ROWS, most))


def _hands(graph: TaskGraph, shard: TaskRef, ways: int) -> list[TaskRef]:
    if ways == 1:
        return [shard]
    return [graph.add(Call(Shard.hand, ALL_FOLDS, which, ways), shard) for which in range(ways)]


def _joined(graph: TaskGraph, shards: Sequence[TaskRef]) -> TaskRef:
    return graph.add(Call(Shard.join), *shards) if len(shards) > 1 else shards[0]


def resized(
    graph: TaskGraph, shards: Sequence[TaskRef], sizes: Sequence[int], wanted: int
) -> list[TaskRef]:
    """Large shards cut and small ones joined; those of about the wanted size stay as they are."""
    pieces: list[tuple[float, TaskRef]] = []
    for shard, size in zip(shards, sizes, strict=True):
        ways = max(round(size / wanted), 1)
        pieces += [(size / ways, part) for part in _hands(graph, shard, ways)]
    pieces.sort(key=lambda piece: -piece[0])
    largest = pieces[0][0]
    count = max(round(sum(sizes) / (largest if 2 * largest > wanted else wanted)), 1)
    piles: list[list[TaskRef]] = [[] for _ in range(count)]
    lightest = [(0.0, index) for index in range(count)]
    for rows, piece in pieces:
        load, index = lightest[0]
        piles[index].append(piece)
        heapq.heapreplace(lightest, (load + rows, index))
    return [_joined(graph, pile) for pile in piles]


def dealt(graph: TaskGraph, shards: Sequence[TaskRef]) -> list[TaskRef]:
    """About as many shards, each with an equal share of every one of these."""
    stages = 1
    while MOST_WAYS**stages < len(shards):
        stages += 1
    ways = next(ways for ways in range(1, MOST_WAYS + 1) if ways**stages >= len(shards))
    piles = [list(shards)]
    for _ in range(stages):
        piles = [fair for pile in piles for fair in _dealt_once(graph, pile, ways)]
    return [shard for pile in piles for shard in pile]


def _dealt_once(graph: TaskGraph, pile: Sequence[TaskRef], ways: int) -> list[list[TaskRef]]:
    """`ways` piles that are each a fair sample of this one, and `ways` times shorter."""
    shares = zip(*(_hands(graph, shard, ways) for shard in pile), strict=True)
    return [[_joined(graph, batch) for batch in batches(share, ways)] for share in shares]


def profile(shard: Shard) -> Array:
    """Over a sample of the rows: the count, sum and sum of squares of some statistics, (3, S).

    They are every column, its square, and its product with the target, which shows drift.
    """
    stride = math.ceil(shard.rows.pieces.size / _TESTED_CELLS)
    sample = shard.hand(ALL_FOLDS, 0, max(min(stride, len(shard.folds) // 100), 1))
    rows = sample.rows
    targets = np.arcsinh(rows.targets)  # so that outliers hide nothing
    extras = [column for column in (rows.weights, rows.offsets) if len(column)]
    cells = rows.pieces + np.clip(rows.positions, 0, 1)
    columns = np.column_stack([targets, cells, sample.folds, *extras])
    values = np.hstack([columns, columns**2, columns * targets[:, :1]])
    squares = np.einsum("ns,ns->s", values, values)
    return np.array([np.full(values.shape[1], len(values)), values.sum(axis=0), squares])


def are_fair(profiles: Sequence[Array]) -> bool:
    """Whether no shard's means differ from the others' by more than chance and a trifle."""
    counts, sums, squares = np.moveaxis(np.array(profiles), 1, 0)
    mean, mean_square = (part.sum(axis=0) / counts.sum(axis=0) for part in (sums, squares))
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 1e-12 * mean_square))
    # A shard that drew a very rare value has a wider spread of its own.
    own = np.sqrt(np.maximum(squares / counts - (sums / counts) ** 2, 0.0))
    allowed = _BIAS * deviation + _CHANCE * np.maximum(deviation, own) / np.sqrt(counts)
    return bool((np.abs(sums / counts - mean) <= allowed).all())
