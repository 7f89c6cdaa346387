"""Scores and stopwatches shared by the benchmarks."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import Split

PREDICTION_ROWS = 200_000


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """The call's result and its wall seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def predict(model: BaseEstimator, X: Any) -> np.ndarray:
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def prediction_error(y: np.ndarray, prediction: np.ndarray) -> float:
    """RMSE of values, or log loss of a matrix of class probabilities."""
    if prediction.ndim == 1:
        return float(root_mean_squared_error(y, prediction))
    return float(log_loss(y, prediction, labels=np.arange(prediction.shape[1])))


def calibration_error(y: np.ndarray, probabilities: np.ndarray, n_bins: int = 10) -> float:
    """Expected calibration error of the likeliest class, over bins of equal width."""
    confidence = probabilities.max(axis=1)
    gap = (probabilities.argmax(axis=1) == y) - confidence
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, weights=gap)).sum() / len(y))


def fit_and_score(model: BaseEstimator, split: Split) -> dict[str, float]:
    """Fit `model` in place; return its test score, fit times and calibration error."""
    cpu_start = time.process_time()
    _, fit_seconds = timed(model.fit, split.X_train, split.y_train)
    figures = {"fit_seconds": fit_seconds, "cpu_seconds": time.process_time() - cpu_start}
    prediction = predict(model, split.X_test)
    figures["score"] = prediction_error(split.y_test, prediction)
    if is_classifier(model):
        figures["ece"] = calibration_error(split.y_test, prediction)
    return figures


def prediction_microseconds(model: BaseEstimator, split: Split) -> float:
    """Wall microseconds a row, on a large batch resampled from the test rows."""
    batch = split.X_test.sample(PREDICTION_ROWS, replace=True, random_state=0)
    return timed(predict, model, batch)[1] * 1e6 / PREDICTION_ROWS
