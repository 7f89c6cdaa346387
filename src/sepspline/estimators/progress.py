"""The progress bar of `verbose=1`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sepspline.search.progress import ProgressCallback


class _Bar(ProgressCallback):
    def __init__(self, bar: Any) -> None:
        self._bar = bar

    def add_steps(self, n_steps: int) -> None:
        self._bar.total = self._bar.n + n_steps
        self._bar.refresh()

    def advance_step(self) -> None:
        self._bar.update()

    def report_score(self, metric: str, value: float) -> None:
        self._bar.set_postfix_str(f"best validation {metric} {value:.4g}")


@contextmanager
def monitored(verbose: Any) -> Iterator[ProgressCallback]:
    if not verbose:
        yield ProgressCallback()
        return
    from tqdm import tqdm

    with tqdm(desc="Fitting", total=1, unit=" steps") as bar:
        yield _Bar(bar)
        bar.total = bar.n  # a fit may end before its plan does
