"""Importances, and the course of a fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from sepspline.function import Importances
from sepspline.plot import canvas
from sepspline.plot.canvas import PLAIN
from sepspline.plot.subject import Subject


def importances(
    model: Any,
    X: Any = None,
    *,
    output: Any = None,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each feature: the RMS change that it makes. Several outputs are stacked.

    Give rows `X` wherever features are correlated: see `SeparableSpline.importances`.
    """
    if max_features < 1:
        raise ValueError(f"max_features must be at least 1, not {max_features!r}")
    subject = Subject.of(model, X, output)
    found = subject.function.importances(subject.X)
    ax = canvas.one_axes(ax, (5.5, 1.3 + 0.25 * min(len(found.values), max_features)))
    draw_importances(ax, subject, found, max_features)
    return ax


def draw_importances(ax: Axes, subject: Subject, found: Importances, max_features: int) -> None:
    values, quantity = np.atleast_2d(found.values.T), f"RMS change in {subject.quantity}"
    if subject.relative:
        values, quantity = 100 * np.expm1(values), f"typical change in {subject.quantity}, %"
    order = np.argsort(-values.sum(axis=0), kind="stable")[:max_features]
    places, shown = np.arange(len(order)), values[:, order]
    starts = np.cumsum(shown, axis=0) - shown
    bars = [ax.barh(places, own, left=start) for own, start in zip(shown, starts, strict=True)]
    ax.set_yticks(places, [canvas.label(found.feature_names[d]) for d in order], **PLAIN)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(quantity, **PLAIN)
    hidden = values.shape[1] - len(order)
    note = f"\n{len(order)} largest of {values.shape[1]} features" if hidden else ""
    ax.set_title(found.method + note, fontsize="small", color="0.35")
    if subject.function.output_names:
        canvas.legend(ax, bars, subject.function.output_names)


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted estimator's `history_`: its objective, or its training loss, as the fit went."""
    if not hasattr(model, "fit"):
        raise TypeError("convergence needs a fitted estimator: a function keeps no history")
    check_is_fitted(model)
    history = np.array(model.history_)
    ax = canvas.one_axes(ax)
    ax.plot(history, marker="." if len(history) <= 50 else "")
    if len(history) and 0 < 5 * history.min() < history.max():
        ax.set_yscale("log")
        canvas.plain_log_scale(ax.yaxis)
    exact = model.report_.solver == "gauss_newton"
    ax.set(
        xlabel="iteration" if exact else "round", ylabel="objective" if exact else "training loss"
    )
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax
