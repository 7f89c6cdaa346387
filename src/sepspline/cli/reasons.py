"""Reason codes: the features that move each row's prediction most."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from sepspline.cli.scores import class_labels, facing

_VALUES_AT_ONCE = 1 << 22


def reasons(model: Any, inputs: pl.DataFrame, count: int, positive: str | None) -> pl.DataFrame:
    """The names and the sizes of each row's `count` largest Shapley values, on the link scale."""
    function = model.function_
    per_row = len(function.features) * max(len(function.output_names), 1)
    parts = list(inputs.iter_slices(max(_VALUES_AT_ONCE // per_row, 1))) or [inputs]
    return pl.concat(_largest(model, rows, count, positive) for rows in parts)


def _largest(model: Any, rows: pl.DataFrame, count: int, positive: str | None) -> pl.DataFrame:
    function = facing(model, positive).function_
    names, suffixes = pl.Series(function.feature_names), [""]
    if not is_classifier(model) and function.output_names:
        suffixes = [f"_{name}" for name in function.output_names]
    values = np.empty((0, len(names), len(suffixes)))
    if rows.height:
        values = np.atleast_3d(function.shap_values(rows).values)
    if rows.height and model.link_ == "softmax":
        explained = (
            model.predict_proba(rows).argmax(axis=1)
            if positive is None
            else np.full(rows.height, class_labels(model).index(positive))
        )
        # What moves all classes' scores alike moves no probability.
        own = np.take_along_axis(values, explained[:, None, None], axis=2)
        values = own - values.mean(axis=2, keepdims=True)
    columns = {}
    for suffix, own in zip(suffixes, np.moveaxis(values, 2, 0), strict=True):
        order = np.argsort(-np.abs(own), axis=1, kind="stable")[:, :count]
        for place, features in enumerate(order.T, 1):
            sizes = pl.Series(own[np.arange(rows.height), features])
            columns[f"reason_{place}{suffix}"] = names.gather(features).set(sizes == 0, None)
            columns[f"contribution_{place}{suffix}"] = sizes
    return pl.DataFrame(columns)
