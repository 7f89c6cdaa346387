"""Shards that stay on the workers of a Dask cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dask.task_spec import TaskRef
from distributed import Future

from sepspline.execution import dealing
from sepspline.execution.cluster import Call, Cluster, TaskGraph
from sepspline.execution.shard import Chain, Folds, Shard, Shards, Task, add_up

_CLIENT_SUMS = 4  # the client adds this many results itself, sooner than wait for one more task
_TOUR_SHARDS = 8


def _sum(*results: Any) -> Any:
    return add_up(results)


def _by_home(homes: Sequence[str]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, home in enumerate(homes):
        indices[home].append(index)
    return indices


def _alternating(homes: Sequence[str]) -> list[int]:
    """An order that spreads each worker's shards evenly, as Adam's runs visit neighbours."""
    places = {
        index: (turn + 0.5) / len(indices)
        for indices in _by_home(homes).values()
        for turn, index in enumerate(indices)
    }
    return sorted(places, key=places.__getitem__)


class ClusterShards(Shards):
    """`homes` say where the shards were first seen. They guide the speed, never the result."""

    def __init__(
        self, cluster: Cluster, futures: list[Future], homes: list[str], threads: dict[str, int]
    ) -> None:
        self._cluster, self._futures, self._homes, self._threads = cluster, futures, homes, threads

    @classmethod
    def arranged(
        cls,
        cluster: Cluster,
        graph: TaskGraph,
        encoded: Sequence[TaskRef],
        sizes: Sequence[int],
        row_bytes: int,
    ) -> ClusterShards:
        """Fair shards of a good size from the `encoded` partitions, moving rows only if needed."""
        threads = cluster.threads()
        wanted = dealing.shard_rows(sum(sizes), row_bytes, max(sum(threads.values()), 1))
        futures, fair = _persist(cluster, graph, dealing.resized(graph, encoded, sizes, wanted))
        if not fair:
            graph = TaskGraph()
            dealt = dealing.dealt(graph, futures)
            futures.clear()
            futures, _ = _persist(cluster, graph, dealt)
        homes = cluster.homes(futures)
        order = _alternating(homes)
        return cls(cluster, [futures[i] for i in order], [homes[i] for i in order], threads)

    def __len__(self) -> int:
        return len(self._futures)

    @property
    def breadth(self) -> int:
        return min(sum(self._threads.values()), len(self))

    def _on_each(self, graph: TaskGraph, call: Call) -> list[TaskRef]:
        return [graph.add(call, future) for future in self._futures]

    def _places(self, tasks: Sequence[Task]) -> list[str]:
        """Tasks go to their shards' homes, which keeps neighbours apart though Dask moves some.

        With fewer shards than workers, shards are copied instead.
        """
        if len(self) >= len(self._threads) or len(tasks) <= len(self):
            return [self._homes[shard] for shard, _, _ in tasks]
        seats = [worker for worker, count in self._threads.items() for _ in range(count)]
        return [seats[index % len(seats)] for index in range(len(tasks))]

    def _tour(self, shard: int) -> list[int]:
        """Several shards of this shard's worker. Its neighbours' tours go on where this ends."""
        near = _by_home(self._homes)[self._homes[shard]]
        first = near.index(shard) * _TOUR_SHARDS
        return [near[(first + step) % len(near)] for step in range(min(_TOUR_SHARDS, len(near)))]

    def _run_along(self, tasks: Sequence[Task], tours: Sequence[Sequence[int]]) -> list[Any]:
        """Each task on the shards of its tour in turn; a result is the next first argument."""
        futures = []
        for task, tour, worker in zip(tasks, tours, self._places(tasks), strict=True):
            (_, function, arguments), graph = task, TaskGraph()
            result = graph.add(Call(function, *arguments), self._futures[tour[0]])
            if len(tour) > 1:
                onward = Call(function, *arguments[1:])
                for shard in tour[1:]:
                    result = graph.add(onward, self._futures[shard], result)
            futures += self._cluster.start(graph, [result], worker)
        return self._cluster.gather(futures)

    def run(self, tasks: Sequence[Task]) -> Iterable[Any]:
        return self._run_along(tasks, [[shard] for shard, _, _ in tasks])

    def follow(self, chains: Sequence[Chain]) -> None:
        """Chains share each round trip. One with no replicas to average visits several shards."""
        while running := [chain for chain in chains if not chain.done]:
            groups = [chain.tasks() for chain in running]
            tours = [
                self._tour(shard) if chain.n_replicas == 1 else [shard]
                for chain, group in zip(running, groups, strict=True)
                for shard, _, _ in group
            ]
            results = iter(self._run_along([task for group in groups for task in group], tours))
            for chain, group in zip(running, groups, strict=True):
                chain.take([next(results) for _ in group])

    def reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        graph = TaskGraph()
        parts = self._on_each(graph, Call(function, *arguments))
        sums = [
            graph.combine(Call(_sum), [parts[index] for index in indices])
            for indices in _by_home(self._homes).values()
        ]
        wanted = sums if len(sums) <= _CLIENT_SUMS else [graph.combine(Call(_sum), sums)]
        return add_up(self._cluster.compute(graph, wanted))

    def sample(self, folds: Folds, stride: int) -> Shards:
        graph = TaskGraph()
        parts = self._on_each(graph, Call(Shard.hand, folds, 0, stride))
        futures = self._cluster.start(graph, [graph.combine(Call(Shard.join), parts)])
        return ClusterShards(self._cluster, futures, [""], self._threads)

    def transform(self, function: Callable[..., Shard], *arguments: Any) -> Shards:
        graph = TaskGraph()
        futures = self._cluster.start(graph, self._on_each(graph, Call(function, *arguments)))
        return ClusterShards(self._cluster, futures, self._homes, self._threads)


def _persist(
    cluster: Cluster, graph: TaskGraph, shards: Sequence[TaskRef]
) -> tuple[list[Future], bool]:
    """The shards, and whether they are fair. Each is looked at before it can be spilled."""
    call = Call(dealing.profile)
    futures = cluster.start(graph, [*shards, *(graph.add(call, shard) for shard in shards)])
    graph.tasks.clear()  # or its inputs would stay on the workers until all of these are made
    return futures[: len(shards)], dealing.are_fair(cluster.gather(futures[len(shards) :]))
