"""Pictures of predictions beside the truth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sepspline.cli.scores import Outcomes
from sepspline.plot.canvas import label

MOST_POINTS = 4000
MOST_CLASSES = 12
_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 1, "linestyle": "--"}


def draw_quality(figure: Figure, outcomes: Outcomes, target: str) -> str:
    """Returns the caption."""
    if outcomes.classes is not None:
        return _draw_classes(figure, outcomes, outcomes.classes)
    left, right = figure.subplots(1, 2)
    if _is_rare(outcomes):
        return _draw_rare(left, right, outcomes)
    step = -(-len(outcomes.actual) // MOST_POINTS)
    actual, predicted = outcomes.actual[::step], outcomes.predicted[::step]
    dots: dict[str, Any] = {"s": 9, "alpha": 0.5, "linewidths": 0, "rasterized": True}
    left.scatter(actual, predicted, **dots)
    _diagonal(left)
    left.set(xlabel=f"actual {target}", ylabel="predicted", title="Predicted against actual")
    if len(np.unique(actual)) <= 10 <= len(actual) // 20:  # counts: errors would only form stripes
        _mean_calibration(right, outcomes)
    else:
        right.scatter(predicted, actual - predicted, **dots)
        right.axhline(0, **_GUIDE)
        right.set(xlabel="predicted", ylabel="actual - predicted", title="Errors")
    shown = f" One row in {step:,} is drawn." if step > 1 else ""
    return f"A perfect model would lie on the dashed lines.{shown}"


def _mean_calibration(axes: Axes, outcomes: Outcomes) -> None:
    axes.plot(*_binned_means(outcomes.predicted, outcomes.actual, outcomes.weights), "o-")
    _diagonal(axes)
    axes.set(xlabel="mean prediction, by tenths", ylabel="mean actual", title="Calibration")


def _is_rare(outcomes: Outcomes) -> bool:
    """Claims and the like: most rows have none, so single rows show nothing."""
    sizes = outcomes.weights * outcomes.baseline
    amounts = (outcomes.actual >= 0).all() and (sizes >= 0).all() and sizes.any()
    return bool(amounts and np.mean(outcomes.actual == 0) > 0.5)


def _draw_rare(lift: Axes, calibration: Axes, outcomes: Outcomes) -> str:
    sizes = outcomes.weights * outcomes.baseline
    kept = sizes > 0
    ratios = (
        part[kept] / outcomes.baseline[kept] for part in (outcomes.predicted, outcomes.actual)
    )
    expected, actual = _binned_means(next(ratios), next(ratios), sizes[kept])
    places = np.arange(1, len(actual) + 1)
    lift.bar(places, actual, color="0.8", label="actual")
    lift.plot(places, expected, "o-", label="predicted")
    lift.axhline(1, **_GUIDE)
    lift.set(xticks=places, xlabel="tenth of the rows, by predicted lift", title="Lift")
    lift.set_ylabel("over the baseline")
    lift.legend(fontsize="small", loc="upper left")
    _mean_calibration(calibration, outcomes)
    return (
        "Lift: the steeper the bars rise, the better the model tells risks apart. Calibration: "
        "points on the dashed line mean that the predictions can be taken at face value."
    )


def _draw_classes(figure: Figure, outcomes: Outcomes, classes: list[str]) -> str:
    figure.set_figheight(2 * figure.get_figheight() - 0.6)
    lift, gains, calibration, confusion = figure.subplots(2, 2).flat
    totals = np.bincount(outcomes.actual, outcomes.weights, len(classes))
    rarest = int(np.where(totals > 0, totals, np.inf).argmin())
    chosen = 1 if len(classes) == 2 else rarest
    if outcomes.positive is not None:
        chosen = classes.index(outcomes.positive)
    name = label(classes[chosen])
    caption = f"None of these rows is {name}."
    if totals[chosen]:
        _lift(lift, gains, *gains_curve(outcomes, chosen), name)
        caption = (
            f"Rows are ranked by their probability of {name}. Lift: how many times commoner it is "
            "in each tenth than in all. Gains: how much of it the leading rows hold."
        )
    _calibration(calibration, outcomes, classes, chosen)
    _confusion(confusion, outcomes, classes)
    return (
        f"{caption} Calibration: points on the dashed line mean that the probabilities can be "
        "taken at face value. Confusion: what the rows of each class were predicted as."
    )


def gains_curve(outcomes: Outcomes, chosen: int) -> tuple[np.ndarray, np.ndarray]:
    """The shares of all rows and of one class, from the likeliest down. Ties enter together."""
    ranks = np.unique(-outcomes.predicted[:, chosen], return_inverse=True)[1]
    rows, found = (
        np.r_[0, np.bincount(ranks, outcomes.weights * counts).cumsum()]
        for counts in (1, outcomes.actual == chosen)
    )
    return rows / rows[-1], found / found[-1]


def _lift(lift: Axes, gains: Axes, rows: np.ndarray, found: np.ndarray, name: str) -> None:
    tenths, shares = np.arange(1, 11), np.linspace(0, 1, 201)
    heights = 10 * np.diff(np.interp(np.arange(11) / 10, rows, found))
    lift.bar_label(lift.bar(tenths, heights), fmt="%.1f", fontsize=8)
    lift.axhline(1, **_GUIDE)
    lift.set(xticks=tenths, xlabel="tenth of the rows, likeliest first", ylabel=f"lift of {name}")
    lift.set_title("Lift")
    gains.plot(100 * shares, 100 * np.interp(shares, rows, found))
    _diagonal(gains)
    gains.set(xlabel="% of the rows, likeliest first", ylabel=f"% of {name} found", title="Gains")


def _diagonal(axes: Axes) -> None:
    limits = (*axes.get_xlim(), *axes.get_ylim())
    span = min(limits), max(limits)
    axes.plot(span, span, **_GUIDE)
    axes.set(xlim=span, ylim=span)


def _binned_means(
    predicted: np.ndarray, actual: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both means in each tenth of the rows, ordered by prediction."""
    edges = np.quantile(predicted, np.arange(1, 10) / 10)
    bins = np.searchsorted(edges, predicted)
    totals = np.bincount(bins, weights)
    mean_predicted, mean_actual = (
        np.bincount(bins, weights * values)[totals > 0] / totals[totals > 0]
        for values in (predicted, actual)
    )
    return mean_predicted, mean_actual


def _calibration(axes: Axes, outcomes: Outcomes, classes: list[str], chosen: int) -> None:
    if len(classes) == 2 or outcomes.positive is not None:
        chances, happened = outcomes.predicted[:, chosen], outcomes.actual == chosen
        axes.set(
            xlabel=f"predicted probability of {label(classes[chosen])}", ylabel="observed share"
        )
    else:
        chances = outcomes.predicted.max(axis=1)
        happened = outcomes.predicted.argmax(axis=1) == outcomes.actual
        axes.set(xlabel="probability of the predicted class", ylabel="share that was right")
    axes.plot(*_binned_means(chances, happened, outcomes.weights), "o-")
    _diagonal(axes)
    axes.set_title("Calibration")


def _confusion(axes: Axes, outcomes: Outcomes, classes: list[str]) -> None:
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (outcomes.actual, outcomes.predicted.argmax(axis=1)), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_CLASSES])
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts[np.ix_(shown, shown)]):
        if count:
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=8)
    labels = [classes[at] if len(classes[at]) <= 16 else classes[at][:15] + "…" for at in shown]
    crowded = sum(map(len, labels)) > 36
    axes.set_xticks(range(len(shown)), labels, rotation=90 if crowded else 0)
    axes.set_yticks(range(len(shown)), labels)
    scope = f", {MOST_CLASSES} largest classes" if len(shown) < len(classes) else ""
    axes.set(xlabel="predicted", ylabel="actual", title=f"Confusion{scope}")
