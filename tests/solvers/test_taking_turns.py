"""How threads share out sequential runs."""

import threading
from functools import partial

import pytest

from sepspline.execution.threads import Threads


@pytest.mark.parametrize("n_jobs", [1, 2, 8])
def test_every_run_takes_all_of_its_steps(n_jobs):
    lengths = [1, 40, 7, 300, 2]
    taken = [0] * len(lengths)

    def step(run):
        taken[run] += 1
        return taken[run] < lengths[run]

    with Threads(n_jobs) as threads:
        threads.take_turns([partial(step, run) for run in range(len(lengths))])
    assert taken == lengths


def test_a_run_does_not_wait_for_another_runs_step():
    finished, steps, outcomes = threading.Event(), iter(range(20, -1, -1)), []

    def quick():
        if not (left := next(steps)):
            finished.set()
        return left > 0

    with Threads(2) as threads:
        threads.take_turns([lambda: outcomes.append(finished.wait(30)), quick])
    assert outcomes == [True]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_failure_stops_runs_that_would_never_end(n_jobs):
    with pytest.raises(ZeroDivisionError), Threads(n_jobs) as threads:
        threads.take_turns([lambda: True, lambda: 1 / 0, lambda: True])
