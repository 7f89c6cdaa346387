"""Record a default fit's tasks on one thread, and replay them on simulated cores.

All time outside our own kernels counts as under the GIL, that of NumPy and LAPACK too.
"""

import argparse
import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from learner import sepspline, warm_up
from problems import NOISY
from report import Check, print_checks, print_table
from scoring import timed

from sepspline.execution.threads import INLINE, Threads
from sepspline.kernels import compiler

CORES = (2, 4, 16, 64)
Stretch = tuple[float, float]  # CPU seconds under the GIL, and then in a kernel
Chain = list[Stretch]  # runs on one core at a time, in order
Stage = list[Chain]  # all of these end before the next stage begins


class Recorder:
    """Stands in for the thread pool, and wraps every kernel that is defined after it."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._chain: Chain | None = None
        self._mark, self._nested = 0.0, False
        for name in ("kernel", "strict_kernel"):
            setattr(compiler, name, partial(self._timed_kernel, getattr(compiler, name)))

    def _lap(self) -> float:
        before, self._mark = self._mark, time.thread_time()
        return self._mark - before

    def _timed_kernel(self, build: Callable, *definition: Any, **options: Any) -> Callable:
        compiled = build(*definition, **options)

        def call(*arguments: Any) -> Any:
            if self._chain is None:
                return compiled(*arguments)
            held, result = self._lap(), compiled(*arguments)
            self._chain.append((held, self._lap()))
            return result

        return call

    def _switch(self, stage: Stage) -> None:
        if self._chain is not None:
            self._chain.append((self._lap(), 0.0))
        stage.append([])
        self._chain = stage[-1]

    def _new_stage(self) -> Stage:
        self.stages.append([])
        return self.stages[-1]

    def _stream(self, pool: Threads, function: Callable, items: Sequence) -> list:
        if pool is INLINE or self._nested:
            return [function(item) for item in items]
        self._nested, stage, results = True, self._new_stage(), []
        for item in items:
            self._switch(stage)
            results.append(function(item))
        self._nested = False
        self._switch(self._new_stage())
        return results

    def record(self, fit: Callable[[], Any]) -> list[Stage]:
        def finish(step: Callable[[], bool]) -> None:
            while step():
                pass

        real = Threads.stream, Threads.take_turns
        Threads.stream = lambda pool, function, items: iter(self._stream(pool, function, items))
        Threads.take_turns = lambda pool, steps: self._stream(pool, finish, steps)
        self.stages, self._mark = [], time.thread_time()
        self._switch(self._new_stage())
        fit()
        self._switch([])
        self._chain, (Threads.stream, Threads.take_turns) = None, real
        return self.stages


def replay(stage: Stage, cores: int) -> float:
    """Seconds until all chains end, where they take turns on the cores and queue for the GIL."""
    waiting, now, gil_free = deque(deque(chain) for chain in stage if chain), 0.0, 0.0
    running: list[tuple[float, int, deque]] = []
    while waiting or running:
        while waiting and len(running) < cores:
            held, free = (chain := waiting.popleft()).popleft()
            gil_free = max(gil_free, now) + held
            heapq.heappush(running, (gil_free + free, id(chain), chain))
        now, _, chain = heapq.heappop(running)
        if chain:
            waiting.append(chain)
    return now


def gains(recorder: Recorder, options: argparse.Namespace) -> Iterator[dict]:
    problem = NOISY[options.problem]
    for rows in options.rows:
        train = problem.sample(int(rows), seed=0)
        one, two = (partial(sepspline(problem.classify, n).fit, train.X, train.y) for n in (1, 2))
        two()  # the first use of memory is slow
        together = timed(two)[1]
        stages, alone = timed(recorder.record, one)
        seconds = {n: sum(replay(stage, n) for stage in stages) for n in (1, *CORES)}
        held = sum(stretch[0] for stage in stages for chain in stage for stretch in chain)
        known = {
            "rows": int(rows),
            "under the GIL": held / seconds[1],
            "2, measured": alone / together,
        }
        yield known | {f"{n}, simulated": seconds[1] / seconds[n] for n in CORES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problem", default="friedman1", choices=NOISY)
    parser.add_argument("--rows", type=float, nargs="+", default=[1e4, 1e5, 1e6, 1e7])
    options, recorder = parser.parse_args(), Recorder()
    warm_up(2)
    table = pd.DataFrame(gains(recorder, options))
    print_table(table, "Speed over one core's")
    print_checks([Check("16 cores, simulated, lowest", table["16, simulated"].min(), at_least=8)])


if __name__ == "__main__":
    main()
