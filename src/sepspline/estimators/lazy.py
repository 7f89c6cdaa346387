"""Predictions for Dask collections, which are computed only when they are asked for."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

from sepspline.features.reading.table import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Makes a prediction method return a Dask collection where X is one."""

    @wraps(method)
    def predict(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *arguments, **options)
        from sepspline.features.reading.dask_results import map_rows

        on_workers = copy(self)
        on_workers.n_jobs = 1  # Dask gives each task one thread
        return map_rows(_predict, X, on_workers, method.__name__, arguments, options)

    return cast(Method, predict)


def score_with(metric: Callable[..., float], y: Any, prediction: Any, sample_weight: Any) -> float:
    """The metric, from columns that are first brought to this process if they are Dask's."""
    columns = y, prediction, sample_weight
    if is_dask(prediction):
        from sepspline.features.reading.dask_results import collected

        columns = collected(*columns)
    return float(metric(*columns[:2], sample_weight=columns[2]))


def _predict(
    X: Any, estimator: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    return getattr(estimator, name)(X, *arguments, **options)
