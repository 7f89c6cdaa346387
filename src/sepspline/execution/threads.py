"""Shards in this process, worked on by a pool of threads.

Kernels are serial and release the GIL. Numba's own threads would kill forked children, and
would make sums depend on the thread count.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, Self

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from sepspline.execution.shard import Chain, Folds, Shard, Shards, Task

_REMEMBERING_SHARDS = 8  # more shards than this recompute their row lists, to save memory
_FEW_ROWS = 20_000


@cache
def _usable_cores() -> int:
    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """-1 means every core that the process may use, and -2 leaves one free.

    None is -1 within OMP_NUM_THREADS, by which joblib gives each of its workers a share.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if n_jobs is None and limit.isdecimal() and int(limit):
        return min(int(limit), _usable_cores())
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(_usable_cores() + 1 + (n_jobs or -1), 1)


class Threads:
    """A pool that lives for one call, so that no thread is left behind at a fork."""

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=failure is None, cancel_futures=True)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._pool = self._pool or ThreadPoolExecutor(self.count)
        return self._pool.submit(function, *arguments)

    def for_rows(self, n_rows: int) -> Threads:
        """These threads, unless handing work to them would cost more than it saves."""
        return self if n_rows > _FEW_ROWS else INLINE

    def begin(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """Start work beside the caller's, which calls what this returns for the result."""
        return work if self.count == 1 else self._submit(work).result

    def stream(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Results in order, with only a few of them waiting at any time."""
        if self.count == 1 or len(items) <= 1:
            yield from map(function, items)
            return
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(self._submit(function, item))
            if len(pending) > 4 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(self.stream(function, items))

    def take_turns(self, steps: Sequence[Callable[[], bool]]) -> None:
        """Call each step until it returns False. No thread waits while a step is free."""
        waiting, stopped = SimpleQueue[Callable[[], bool]](), threading.Event()
        for step in steps:
            waiting.put(step)

        def work(_: int) -> None:
            try:
                while not stopped.is_set():
                    if (step := waiting.get_nowait())():
                        waiting.put(step)
            except Empty:
                pass
            except BaseException:
                stopped.set()
                raise

        try:
            self.map(work, range(min(self.count, len(steps))))
        finally:
            stopped.set()


INLINE = Threads(1)


class LocalShards(Shards):
    def __init__(self, shards: Sequence[Shard], threads: Threads = INLINE) -> None:
        self._shards, self._threads = shards, threads
        for shard in shards:
            shard.remember = len(shards) <= _REMEMBERING_SHARDS

    def __len__(self) -> int:
        return len(self._shards)

    @property
    def breadth(self) -> int:
        # Not the thread count, on which the model must not depend. Threads share out whole runs.
        return 1

    def _result(self, task: Task) -> Any:
        index, function, arguments = task
        return function(self._shards[index], *arguments)

    def run(self, tasks: Sequence[Task]) -> Iterable[Any]:
        return self._threads.stream(self._result, tasks)

    def follow(self, chains: Sequence[Chain]) -> None:
        def step(chain: Chain) -> bool:
            chain.take([self._result(task) for task in chain.tasks()])
            return not chain.done

        self._threads.take_turns([partial(step, chain) for chain in chains])

    def sample(self, folds: Folds, stride: int) -> Shards:
        parts = self._threads.map(lambda shard: shard.hand(folds, 0, stride), self._shards)
        return LocalShards([Shard.join(*parts)], self._threads)

    def transform(self, function: Callable[..., Shard], *arguments: Any) -> Shards:
        shards = self._threads.map(lambda shard: function(shard, *arguments), self._shards)
        return LocalShards(shards, self._threads)


class _BlasLimit:
    """One BLAS thread while any fit runs. The limit is the process's, so fits must share it."""

    def __init__(self) -> None:
        self._controller: ThreadpoolController | None = None
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


single_blas_thread = _BlasLimit()
