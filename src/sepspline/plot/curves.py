"""Curves along one feature: its effect, and its factor in each term."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sepspline.function import Effect
from sepspline.function.effects import GRID_POINTS, grid_of
from sepspline.function.naming import MISSING_LABEL, Key, positions_of
from sepspline.function.surfaces import commonest_levels
from sepspline.kernels.layout import Array
from sepspline.plot import canvas
from sepspline.plot.canvas import PLAIN
from sepspline.plot.subject import Subject

MAX_EFFECTS = 12
MAX_FACTORS = 5  # terms, and features
_DENSITY_HEIGHT = 0.15
_DENSITY_BINS = 24


def effect(
    model: Any, feature: Key, X: Any = None, *, output: Any = None, ax: Axes | None = None
) -> Axes:
    """One feature's effect above its density, for one output or all.

    An estimator's has a 90% band, and under a log link is a factor on a typical prediction.
    Give rows `X` wherever features are correlated: see `SeparableSpline.effects`.
    """
    subject = Subject.of(model, X, output)
    (curve,) = subject.effects([feature])
    ax = canvas.one_axes(ax)
    draw_effect(ax, subject, curve, with_legend=True)
    return ax


def effects(
    model: Any,
    X: Any = None,
    *,
    features: Iterable[Key] | None = None,
    output: Any = None,
    axes: Any = None,
) -> Any:
    """`effect` for several features on one scale; by default the 12 most important."""
    subject = Subject.of(model, X, output)
    if features is None:
        features = subject.ranked_features()[: MAX_EFFECTS if axes is None else np.size(axes)]
    curves = subject.effects(features)
    if not curves:
        raise ValueError("There are no features to plot")
    if axes is None:
        rows = -(-len(curves) // (3 if len(curves) <= 9 else 4))
        axes = canvas.new_grid(rows, -(-len(curves) // rows))
    panels = canvas.panels(axes, len(curves))
    for ax, curve in zip(panels, curves, strict=True):
        draw_effect(ax, subject, curve, with_legend=ax is panels[0])
    canvas.share_heights(panels)
    return axes


def draw_effect(ax: Axes, subject: Subject, curve: Effect, with_legend: bool) -> None:
    feature, marginal = curve.feature, curve.marginal
    encoded = curve.encoded if feature.levels is None else commonest_levels(feature, marginal)
    shown = np.searchsorted(curve.encoded, encoded)
    places = canvas.place_feature(ax.xaxis, feature, encoded)
    if subject.relative:
        ax.set_yscale("log")
        ax.axhline(1, color="0.75", linewidth=0.8, zorder=1)
    heights = subject.heights(curve.effect[shown])
    lines = _draw_lines(ax, places, heights, dots=feature.levels is not None)
    if curve.lower is not None and curve.upper is not None:
        ends = (np.atleast_2d(subject.heights(end[shown]).T) for end in (curve.lower, curve.upper))
        for line, *band in zip(lines, *ends, strict=True):
            if feature.levels is None:
                ax.fill_between(places, *band, color=line.get_color(), alpha=0.2, linewidth=0)
            else:
                ax.vlines(places, *band, color=line.get_color(), alpha=0.45)
    handles, names = (lines, subject.function.output_names) if with_legend else ([], ())
    handles = handles[: len(names)]
    if curve.missing is not None:
        for line, height in zip(lines, np.ravel(subject.heights(curve.missing)), strict=True):
            mark = ax.axhline(height, color=line.get_color(), linestyle=":", linewidth=1)
        handles, names = [*handles, mark], (*names, MISSING_LABEL)
    if handles:
        canvas.legend(ax, handles, names)
    _draw_density(ax, curve, encoded, places)
    if subject.relative:
        canvas.plain_log_scale(ax.yaxis)
    ax.set_ylabel(subject.quantity, **PLAIN)
    hidden = len(curve.encoded) - len(encoded)
    note = f"\n{len(encoded)} commonest of {len(curve.encoded):,} levels" if hidden else ""
    ax.set_title(curve.method + note, fontsize="small", color="0.35")


def _draw_lines(ax: Axes, places: Array, heights: Array, dots: bool) -> list[Any]:
    return ax.plot(places, heights, "o" if dots or len(places) == 1 else "-", markersize=5)


def _draw_density(ax: Axes, curve: Effect, encoded: Array, places: Array) -> None:
    """Grey bars along the bottom, on a scale of their own."""
    values, masses = curve.marginal.values, curve.marginal.probabilities
    if curve.feature.levels is not None:
        shares, width = (encoded[:, None] == values) @ masses, 0.8
    elif len(encoded) > 1:
        shown = (encoded[0] <= values) & (values <= encoded[-1])
        bins = (values[shown] - encoded[0]) / (encoded[-1] - encoded[0]) * (_DENSITY_BINS - 1)
        distinct = np.count_nonzero(shown)
        if distinct <= 2 * _DENSITY_BINS:
            shares, width = masses[shown], 0.6 * np.ptp(places) / max(distinct, _DENSITY_BINS)
            places = canvas.coordinates(curve.feature, values[shown])
        else:
            shares = np.bincount(np.rint(bins).astype(int), masses[shown], _DENSITY_BINS)
            shares[[0, -1]] *= 2  # the end bins are half as wide
            edges = np.linspace(places[0], places[-1], 2 * _DENSITY_BINS - 1)
            edges = np.r_[edges[0], edges[1::2], edges[-1]]
            places, width = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    else:
        return
    heights = _DENSITY_HEIGHT * shares / max(shares.max(initial=0), 1e-300)
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.bar(places, heights, width, color="0.86", zorder=0, transform=ax.get_xaxis_transform())
    low -= (high - low) * _DENSITY_HEIGHT / (1 - _DENSITY_HEIGHT)
    ax.set_ylim(*scale.inverted().transform(np.array([low, high])))


def factors(
    model: Any,
    *,
    terms: Iterable[int] | None = None,
    features: Iterable[Key] | None = None,
    output: Any = None,
    axes: Any = None,
) -> Any:
    """A row of factors for each term, whose weight times their product is its part of the sum.

    By default, the first 5 terms and the 5 most important features. `compress` the function
    first: it puts the important terms first, and an ensemble's own terms mean little alone.
    """
    subject = Subject.of(model, None, output)
    function = subject.function
    shape = (MAX_FACTORS, MAX_FACTORS) if np.ndim(axes) != 2 else np.shape(axes)
    if features is None:
        features = np.sort(subject.ranked_features()[: shape[1]])
    columns = positions_of(features, function.feature_names)
    every_term = range(function.rank)
    rows = positions_of(every_term[: shape[0]] if terms is None else terms, every_term, "term")
    if not rows or not columns:
        raise ValueError("There are no terms or no features to plot")
    axes = canvas.new_grid(len(rows), len(columns), (2.6, 1.9)) if axes is None else axes
    if np.ndim(axes) == 2 and shape[0] >= len(rows) and shape[1] >= len(columns):
        lines = [
            canvas.panels(line, len(columns) * (at < len(rows))) for at, line in enumerate(axes)
        ]
        panels = [ax for line in lines for ax in line]
    else:
        panels = canvas.panels(axes, len(rows) * len(columns))
    grid = np.reshape(np.array(panels, object), (len(rows), len(columns)))
    for d, column in zip(columns, grid.T, strict=True):
        feature = function.features[d]
        dots = feature.levels is not None
        encoded = (
            commonest_levels(feature, feature.marginal)
            if dots
            else grid_of(feature, feature.marginal, GRID_POINTS)
        )
        heights = feature.full_basis.design(encoded) @ function.tables[d]
        for term, ax in zip(rows, column, strict=True):
            _draw_lines(
                ax, canvas.place_feature(ax.xaxis, feature, encoded), heights[:, term], dots
            )
    for term, line in zip(rows, grid, strict=True):
        weight = "" if function.output_names else f", weight {function.weights[term]:.3g}"
        line[0].set_title(f"term {term}{weight}", loc="left", fontsize="medium")
        canvas.share_heights(line)
    return axes
