"""Actual against expected along each feature, for models with a log link."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from sepspline.cli.dataset import Dataset, encoded_columns
from sepspline.cli.model_plots import feature_panels, uncrowd
from sepspline.cli.saved import added_columns
from sepspline.cli.scores import added_values
from sepspline.cli.terminal import counted
from sepspline.features import Feature
from sepspline.function.surfaces import commonest_levels
from sepspline.function.terms import marginal_of
from sepspline.plot import canvas

_GROUPS = 10


def draw_expectations(figure: Figure, model: Any, rows: Dataset, features: list[Feature]) -> str:
    weights, exposure = rows.weight_array(), added_columns(model).get("exposure")
    actual, expected = weights * rows.target.to_numpy(), weights * model.predict(rows.features)
    amounts = np.array([weights * added_values(model, "exposure", rows), actual, expected])
    panels = feature_panels(figure, features)
    columns = encoded_columns(rows.features, features)
    for axes, feature, values in zip(panels, features, columns, strict=True):
        lines = _draw_rates(axes, feature, *grouped_rates(feature, values, amounts))
        axes.set_ylabel("mean" if exposure is None else f"per {canvas.label(exposure)}")
        if axes is panels[0]:
            canvas.legend(axes, lines, ["actual", "expected"])
    uncrowd(figure)
    return (
        f"The target and the model's prediction in the {counted(len(rows), 'row')} at hand, by "
        "level or by tenths, without missing values. A bar reaches as far as chance would in nine "
        "cases of ten. Unlike a relativity, these include what the other features do. Rows that "
        "the model was fitted to agree better than new ones would."
    )


def grouped_rates(
    feature: Feature, values: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's encoded value, and its actual rate, expected rate and the error of the first.

    `amounts` are each row's exposure, target and prediction, times its weight.
    """
    kept = ~np.isnan(values) & (amounts[0] > 0)
    values, amounts = values[kept], amounts[:, kept]
    distinct, groups = np.unique(values, return_inverse=True)
    if feature.levels is None and len(distinct) > 2 * _GROUPS:
        edges = np.quantile(values, np.arange(1, _GROUPS) / _GROUPS)
        groups = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        distinct = np.bincount(groups, values) / np.bincount(groups)
    totals = [np.bincount(groups, amount) for amount in amounts]
    totals.append(np.sqrt(np.bincount(groups, np.square(amounts[1] - amounts[2]))))
    shown = np.arange(len(distinct))
    if feature.levels is not None and len(values):
        shown = np.searchsorted(distinct, commonest_levels(feature, marginal_of(values)))
    return distinct[shown], np.divide(totals[1:], totals[0])[:, shown]


def _draw_rates(axes: Axes, feature: Feature, encoded: np.ndarray, rates: np.ndarray) -> list[Any]:
    places = canvas.place_feature(axes.xaxis, feature, encoded)
    reach = special.ndtri(0.95) * rates[2]
    axes.vlines(places, (rates[0] - reach).clip(0), rates[0] + reach, color="0.7", zorder=1)
    return [
        *axes.plot(places, rates[0], "o", color="0.25", markersize=4, zorder=3),
        *axes.plot(places, rates[1], "-" if feature.levels is None else "_", ms=12, mew=2),
    ]
