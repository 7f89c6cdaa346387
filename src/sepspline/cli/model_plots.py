"""Pictures of what a model has learnt. Each function draws on a figure and returns its caption."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sepspline import SeparableSpline, plot
from sepspline.cli.dataset import Dataset
from sepspline.cli.pairs import LEADING_FEATURES, evident_pairs
from sepspline.cli.scores import class_labels, facing
from sepspline.features import Feature
from sepspline.plot import canvas
from sepspline.plot.subject import Subject
from sepspline.plot.summaries import draw_importances

WIDTH = 9.6  # inches
MOST_BARS = 20
MOST_CURVES = 12
MOST_CLASSES = 8
MOST_SURFACES = 3


class ModelPlots:
    """Given rows keep the curves and surfaces where there is data."""

    def __init__(self, model: Any, rows: Dataset) -> None:
        self._model, self._rows = model, rows
        self._facing = self._shown = facing(model, rows.positive)
        self._importances = self._facing.function_.importances(rows.features)
        by_output = np.atleast_2d(self._importances.values.T)
        self._ranked = np.argsort(-by_output.sum(axis=0), kind="stable").tolist()
        self._largest, self._scope = by_output.max(), ""
        self.leading = [model.function_.features[at] for at in self._ranked[:MOST_CURVES]]
        if len(by_output) > MOST_CLASSES:  # more lines could not be told apart
            others = np.array(class_labels(model)) != rows.positive
            kept = np.sort(np.lexsort([-by_output.sum(axis=1), others])[:MOST_CLASSES])
            self._shown = _with_classes(model, kept)
            self._importances = replace(self._importances, values=by_output[kept].T)
            self._scope = f" Of {len(by_output)} classes, {len(kept)} that vary most."

    def importances(self, figure: Figure) -> str:
        figure.set_size_inches(WIDTH, max(1.1 + 0.25 * min(len(self._ranked), MOST_BARS), 1.8))
        subject = Subject.of(self._shown, None, None)
        draw_importances(figure.subplots(), subject, self._importances, MOST_BARS)
        return f"How far each feature moves the model's output, interactions included.{self._scope}"

    def effects(self, figure: Figure) -> str:
        names, axes = [one.name for one in self.leading], feature_panels(figure, self.leading)
        plot.effects(self._shown, self._rows.features, features=names, axes=axes)
        uncrowd(figure)
        caption = "How the output changes along each feature, on one scale."
        if self._model.link_ == "log":
            caption = "The factor by which each feature multiplies a typical prediction."
        if self._model.information_ is not None:
            caption += " Bands hold the true effect at about 90% of the points."
        if len(names) < len(self._ranked):
            caption += (
                f" These are the {len(names)} most important of {len(self._ranked)} features."
            )
        return (
            f"{caption}{self._scope} Grey bars show where the rows lie. A curve describes the "
            "model, and need not be a cause."
        )

    def interactions(self, figure: Figure) -> str:
        pairs = evident_pairs(self._model, self._rows, self._ranked, self._largest)[:MOST_SURFACES]
        if not pairs:
            among = f"{LEADING_FEATURES} leading " * (len(self._ranked) > LEADING_FEATURES)
            return f"In these rows, no two of the {among}features interact beyond noise."
        function = self._model.function_
        across = [function.features[function.feature_names.index(one.names[0])] for one in pairs]
        figure.set_size_inches(WIDTH, (2.9 if len(pairs) == 3 else 3.6) + _room_for_labels(across))
        panels = canvas.panels(figure.subplots(1, max(len(pairs), 2)), len(pairs))
        for pair, axes in zip(pairs, panels, strict=True):
            rows = self._rows.features
            plot.interaction(self._facing, pair.names, rows, output=pair.output, ax=axes)
        uncrowd(figure)
        relative = self._model.link_ == "log"
        sizes = "; ".join(
            f"{' and '.join(one.names)}, "
            + (f"{np.expm1(one.strength):.1%}" if relative else f"{one.strength:.3g}")
            for one in pairs
        )
        return (
            "The joint effect of two features, blank where no rows lie. The RMS of what each pair "
            f"does beyond the {'product' if relative else 'sum'} of its two effects: {sizes}."
        )


def _with_classes(model: Any, kept: np.ndarray) -> Any:
    """A copy for drawing, with only these classes."""
    fewer, function = copy.copy(model), model.function_
    parts = function.features, function.coefficients, function.weights[:, kept]
    names = [function.output_names[at] for at in kept]
    fewer.function_ = SeparableSpline(*parts, function.intercept[kept], names)
    fewer.information_ = None if model.information_ is None else model.information_[:, kept]
    return fewer


def feature_panels(figure: Figure, features: Sequence[Feature]) -> list[Axes]:
    n_columns = 2 if len(features) in (1, 2, 4) else 3
    n_rows = -(-len(features) // n_columns)
    figure.set_size_inches(WIDTH, (2.7 + _room_for_labels(features)) * n_rows)
    return canvas.panels(figure.subplots(n_rows, n_columns), len(features))


def _room_for_labels(features: Sequence[Feature]) -> float:
    """Inches for the slanted names of levels below a panel."""
    levels = [level for feature in features for level in feature.levels or ()]
    return 0.05 * min(max((len(str(level)) for level in levels), default=0), 20)


def uncrowd(figure: Figure) -> None:
    """Panels here are narrower than a plot of their own, so many levels need smaller type."""
    for axes in figure.axes:
        if len(axes.get_xticks()) > 12:
            for label in axes.get_xticklabels():
                label.set(rotation=90, fontsize=6, va="center")
        if axes.get_yscale() == "linear" and len(axes.get_yticks()) > 12:
            axes.tick_params("y", labelsize=6)
