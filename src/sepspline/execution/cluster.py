"""Pure tasks on a Dask cluster. The scheduler can repeat any of them when a worker is lost."""

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Self, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

import cloudpickle
from dask.task_spec import Task, TaskRef
from distributed import Future, get_client

from sepspline.execution.shard import Shard
from sepspline.execution.threads import single_blas_thread

_FAN_IN = 8
Item = TypeVar("Item")


def batches[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


class Call:
    """A function with its last arguments, pickled once.

    Dask then neither searches nor hashes them, and every array arrives as writable as it left,
    where Dask's own transport could hand Numba a new type to compile for.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.name = "sepspline_" + function.__name__.strip("_")
        self._pickled = cloudpickle.dumps((function, arguments), protocol=5)

    def __call__(self, *inputs: Any) -> Any:
        function, arguments = pickle.loads(self._pickled)
        for shard in inputs:
            if isinstance(shard, Shard):
                shard.remember = False  # Dask would not count the memory
        with single_blas_thread():
            return function(*inputs, *arguments)


class TaskGraph:
    """Tasks that go to the scheduler in one message. `given` are those of the user's data."""

    def __init__(self, given: Mapping[Any, Any] | None = None) -> None:
        self.tasks: dict[Any, Any] = dict(given or {})
        self._token, self._numbers = uuid4().hex, count()

    def add(self, call: Call, *inputs: TaskRef | Future | None) -> TaskRef:
        key = f"{call.name}-{self._token}", next(self._numbers)
        self.tasks[key] = Task(key, call, *inputs)
        return TaskRef(key)

    def combine(self, call: Call, parts: Sequence[TaskRef]) -> TaskRef:
        """One result from many, a few at a time, so that no worker has to hold them all."""
        while len(parts) > 1:
            parts = [
                self.add(call, *batch) if len(batch) > 1 else batch[0]
                for batch in batches(parts, _FAN_IN)
            ]
        return parts[0]


class Cluster:
    """The active client, for one fit. Whatever the fit left on the workers goes when it ends."""

    def __init__(self) -> None:
        try:
            self._client = get_client()
        except ValueError:
            raise ValueError(
                "X is a Dask collection, but no dask.distributed client is active. Start one with "
                "Client() or Client(address), or pass X.compute()"
            ) from None
        self._futures: WeakValueDictionary[Any, Future] = WeakValueDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in list(self._futures.values()):
            future.release()

    def threads(self) -> dict[str, int]:
        """Each worker's address and thread count."""
        return dict(self._client.nthreads())

    def homes(self, futures: Sequence[Future]) -> list[str]:
        """A worker that holds each finished result; "" where it has just been lost."""
        holders = self._client.who_has(futures)
        return [min(holders.get(future.key) or [""]) for future in futures]

    def start(self, graph: TaskGraph, wanted: Iterable[TaskRef], worker: str = "") -> list[Future]:
        """Results that stay on the workers. `worker` is a preference, which its death ends."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        keys = [reference.key for reference in wanted]
        futures: list[Future] = self._client.get(graph.tasks, keys, sync=False, **place)
        self._futures.update(zip(keys, futures, strict=True))
        return futures

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return list(self._client.gather(futures))

    def compute(self, graph: TaskGraph, wanted: Iterable[TaskRef]) -> list[Any]:
        return self.gather(self.start(graph, wanted))
