"""Axes and labels. Users' names and levels are drawn as plain text, never as mathematics."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator

from sepspline.features import Feature
from sepspline.function.naming import decode
from sepspline.kernels.layout import Array

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
PANEL_INCHES = (3.3, 2.6)
_LONGEST_LABEL = 32
_DAY = 86_400


def label(value: Any) -> str:
    """One short line. The middle goes first, since names often differ only at their end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def new_grid(rows: int, columns: int, inches: tuple[float, float] = PANEL_INCHES) -> Array:
    from matplotlib import pyplot  # only here, so that callers with a Figure need no backend

    size = inches[0] * columns, inches[1] * rows
    return pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1]


def one_axes(ax: Axes | None, inches: tuple[float, float] = (5.5, 3.8)) -> Axes:
    return new_grid(1, 1, inches)[0, 0] if ax is None else ax


def panels(axes: Any, count: int) -> list[Axes]:
    """The first `count` of the axes; the rest are hidden."""
    flat = list(np.ravel(axes))
    if len(flat) < count:
        raise ValueError(f"axes holds {len(flat)} axes, but the plot needs {count}")
    for spare in flat[count:]:
        spare.set_axis_off()
    return flat[:count]


def share_heights(axes: Iterable[Axes]) -> None:
    limits = np.array([ax.get_ylim() for ax in axes])
    for ax in axes:
        ax.set_ylim(limits.min(), limits.max())
        if ax.get_yscale() == "log":
            plain_log_scale(ax.yaxis)


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[Any]) -> None:
    # Matplotlib hides labels that begin with an underscore, so the text is set afterwards.
    box = ax.legend(handles, ["-"] * len(handles), fontsize="small", ncols=1 + len(handles) // 9)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=label(name), **PLAIN)


def place_feature(axis: Any, feature: Feature, encoded: Array) -> Array:
    """Label an x or y axis for a feature, and return where its encoded values lie on it."""
    unit = {"duration": " (seconds)", "zoned_datetime": " (UTC)"}.get(feature.kind, "")
    axis.set_label_text(label(feature.name) + unit, **PLAIN)
    if feature.levels is not None:
        names = [label(level) for level in decode(feature, encoded)]
        style: dict[str, Any] = {"fontsize": "small", **PLAIN}
        if axis.axis_name == "x" and len(names) * max(map(len, names), default=0) > 30:
            style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(np.arange(len(names)), names, **style)
        return np.arange(len(names))
    if feature.kind.endswith("datetime"):
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 3, 5, 10]))
    return coordinates(feature, encoded)


def coordinates(feature: Feature, encoded: Array) -> Array:
    """Where a numeric feature's values lie on its axis."""
    if feature.kind.endswith("datetime"):
        return encoded / _DAY + dates.date2num(np.datetime64(0, "s"))
    return encoded


def plain_log_scale(axis: Any) -> None:
    """Ticks of a logarithmic axis that read the same whether or not mathtext is on."""
    axis.set_major_formatter(FormatStrFormatter("%g"))
    low, high = axis.get_view_interval()
    axis.set_minor_formatter("")
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
