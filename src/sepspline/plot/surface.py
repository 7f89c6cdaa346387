"""The surface over two features."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sepspline.function.naming import Key
from sepspline.plot import canvas
from sepspline.plot.canvas import PLAIN
from sepspline.plot.subject import Subject


def interaction(
    model: Any,
    features: Iterable[Key] | None = None,
    X: Any = None,
    *,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The joint effect of two features as a heat map; given rows `X`, only where there are some.

    By default, the pair that interacts most, and the first of several outputs.
    """
    subject = Subject.of(model, X, 0 if output is None else output)
    pair = _strongest_pair(subject) if features is None else features
    surface = subject.function.interaction(pair, subject.X)
    ax = canvas.one_axes(ax, (5.5, 4.2))
    x, y = map(
        canvas.place_feature, [ax.xaxis, ax.yaxis], surface.features, surface.encoded, strict=True
    )
    heights, norm = subject.heights(surface.effect.T), "log" if subject.relative else "linear"
    mesh = ax.pcolormesh(_edges(x), _edges(y), heights, norm=norm, rasterized=True)
    smooth = all(feature.levels is None for feature in surface.features) and min(len(x), len(y)) > 1
    if smooth and np.isfinite(surface.effect).any() and np.nanstd(surface.effect) > 0:
        levels = np.unique(
            np.linspace(np.nanmin(surface.effect), np.nanmax(surface.effect), 8)[1:-1]
        )
        ax.contour(x, y, surface.effect.T, levels, colors="white", linewidths=0.5, linestyles="-")
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(subject.quantity, **PLAIN)
    if subject.relative:
        canvas.plain_log_scale(bar.ax.yaxis)
    ax.set_title(surface.method, fontsize="small", color="0.35")
    return ax


def _edges(centres: Any) -> Any:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else max(0.5, abs(centres[0]) / 100)
    return np.append(centres - half, centres[-1] + half)


def _strongest_pair(subject: Subject) -> list[int]:
    ranked = subject.ranked_features()
    if len(ranked) < 2:
        raise ValueError(f"An interaction needs two features, but the model has {len(ranked)}")
    first, second = ranked[np.array(np.triu_indices(len(ranked), 1))]
    strongest = subject.function.interaction_strengths(subject.X)[first, second].argmax()
    return sorted([int(first[strongest]), int(second[strongest])])
