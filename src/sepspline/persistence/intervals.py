"""A regressor's intervals and deviation to and from a file's header."""

from dataclasses import fields
from typing import Any

import numpy as np

from sepspline.estimators import DeviationModel, IntervalModel, KnownClusters, Proxies
from sepspline.function import SeparableSpline
from sepspline.persistence.functions import describe_function, restore_function
from sepspline.persistence.records import ArrayStore, Record

_MOST_SAMPLES = 1024


def _describe_arrays(part: Any, arrays: ArrayStore) -> dict[str, Any] | None:
    """A record of arrays, and of such records."""
    return part and {
        name: arrays.add(value.T)  # the samples pack well with a column for each term
        if isinstance(value, np.ndarray)
        else _describe_arrays(value, arrays)
        for name, value in ((f.name, getattr(part, f.name)) for f in fields(part) if f.init)
    }


def describe_uncertainty(model: Any, arrays: ArrayStore) -> dict[str, Any]:
    return {
        "intervals": [_describe_interval(part, arrays) for part in model.intervals_],
        "deviation": _describe_arrays(model.deviation_, arrays),
        "interval_proxies": _describe_arrays(model.interval_proxies_, arrays),
    }


def restore_uncertainty(model: Any, record: Record) -> None:
    function, parts = model.function_, record.records("intervals")
    count, model.interval_proxies_, model.deviation_ = np.size(function.intercept), None, None
    if record.get("interval_proxies") is not None:
        model.interval_proxies_ = _restore_proxies(record.record("interval_proxies"), count)
        count = len(model.interval_proxies_.positions)
    if len(parts) != count or not count:
        raise ValueError("there must be one interval model for each output")
    if record.get("deviation") is not None:
        model.deviation_ = _restore_deviation(record.record("deviation"), function)
    model.intervals_ = tuple(_restore_interval(part, function) for part in parts)


def _describe_interval(interval: IntervalModel, arrays: ArrayStore) -> dict[str, Any]:
    return {
        "log_spread": describe_function(interval.log_spread, arrays),
        "levels": arrays.add(interval.levels),
        "quantiles": arrays.add(interval.quantiles),
    }


def _restore_interval(record: Record, function: SeparableSpline) -> IntervalModel:
    log_spread = restore_function(record.record("log_spread"))
    # Its kernel reads the model's encoded columns and one more, without counting them.
    if len(log_spread.features) != len(function.features) + 1 or log_spread.output_names:
        raise ValueError(f"{record.place} does not match the function's features")
    levels, quantiles = record.array("levels", 1), record.array("quantiles", 1)
    rising = len(levels) > 1 and (np.diff(np.r_[0, levels, 1]) >= 0).all()
    if not (rising and levels.shape == quantiles.shape and np.isfinite(quantiles).all()):
        raise ValueError(f"{record.place} needs a finite quantile at each of its rising levels")
    return IntervalModel(log_spread, levels, quantiles)


def _restore_proxies(record: Record, n_outputs: int) -> Proxies:
    positions, lenders, ratios = (record.array(field.name, 1) for field in fields(Proxies))
    placed = (
        np.isin(positions, range(n_outputs)).all() and np.isin(lenders, range(len(positions))).all()
    )
    if not (placed and len(lenders) == len(ratios) == n_outputs and np.isfinite(ratios).all()):
        raise ValueError(f"{record.place} does not match the function's outputs")
    return Proxies(positions.astype(int), lenders.astype(int), ratios)


def _sizes(record: Record, name: str, count: int) -> Any:
    values = record.array(name, 1)
    if len(values) != count or not (values >= 0).all():
        raise ValueError(f"{record.place}.{name} must be {count} numbers, none of them negative")
    return values


def _restore_clusters(record: Record, n_features: int, n_outputs: int) -> KnownClusters:
    keys, words = record.array("keys", 1), record.array("words", 1)
    placed = 0 < len(keys) <= n_features and np.isin(keys, range(n_features)).all()
    if not (placed and len(words) and ((words >= 0) & (words < 2**16)).all()):
        raise ValueError(f"{record.place} does not match the function's features")
    return KnownClusters(
        keys.astype(int), words.astype(int), _sizes(record, "variances", n_outputs)
    )


def _restore_deviation(record: Record, function: SeparableSpline) -> DeviationModel:
    samples, floors = record.array("samples", 2).T, record.array("floors", 1)
    n_features, n_outputs = len(function.features), np.size(function.intercept)
    shaped = len(samples) == function.rank and 0 < samples.shape[1] <= _MOST_SAMPLES
    if not (shaped and len(floors) == n_outputs and np.isin(floors, [0, -np.inf]).all()):
        raise ValueError(f"{record.place} does not match the function's terms and outputs")
    scales, usual, spreads = (
        _sizes(record, key, n_outputs) for key in ("scales", "usual", "spreads")
    )
    gridded, drifts = (_sizes(record, key, n_features) for key in ("gridded", "drifts"))
    if not (np.isfinite(samples).all() and spreads.all()):
        raise ValueError(f"{record.place} is not finite")
    clusters = record.get("clusters") and _restore_clusters(
        record.record("clusters"), n_features, n_outputs
    )
    return DeviationModel(
        samples, scales, usual, spreads, floors, gridded, drifts, clusters or None
    )
