"""Chooses the source for a user's rows. Dask is imported only if they are Dask's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sepspline.execution.threads import Threads
from sepspline.features.reading.table import is_dask
from sepspline.features.training.data import LocalSource, Source


@contextmanager
def open_source(
    X: Any, y: Any, sample_weight: Any, groups: Any, n_jobs: int | None, gradients: Any = None
) -> Iterator[Source]:
    if not is_dask(X):
        with Threads(n_jobs) as threads:
            yield LocalSource(X, y, sample_weight, groups, threads, gradients)
        return
    if gradients is not None:
        raise ValueError("gradients cannot be fitted on Dask; pass X.compute()")
    from sepspline.execution.cluster import Cluster
    from sepspline.features.training.dask_source import DaskSource

    with Cluster() as cluster:
        yield DaskSource(X, y, sample_weight, groups, cluster)
