"""`sepspline demo`: one regression and one classification on generated data."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import sepspline
from sepspline.atomic import replacing
from sepspline.cli.files import check_outputs
from sepspline.cli.terminal import say, say_table

TRAINING_ROWS = 2000
HELD_OUT_ROWS = 2000
NOISE = 0.1


def surface(points: np.ndarray) -> np.ndarray:
    """Ripples and a narrow peak: a sum of two products of curves."""
    x, y = points.T
    return np.sin(5 * x) * np.cos(3 * y) + 2 * np.exp(-12 * ((x - 0.3) ** 2 + (y + 0.4) ** 2))


def in_ring(points: np.ndarray) -> np.ndarray:
    radius = np.hypot(*points.T)
    return ((radius > 0.45) & (radius < 0.9)).astype(int)


def run(arguments: Namespace) -> None:
    check_outputs([arguments.out], [])
    random = np.random.default_rng(0)
    training, held_out = (random.uniform(-1, 1, (n, 2)) for n in (TRAINING_ROWS, HELD_OUT_ROWS))
    measured, unseen = (
        surface(points) + random.normal(0, NOISE, len(points)) for points in (training, held_out)
    )
    say(
        f"Fitting {TRAINING_ROWS:,} generated rows twice (the first run also compiles the kernels)."
    )
    verbose = sys.stderr.isatty()
    regressor = sepspline.SeparableSplineRegressor(verbose=verbose).fit(training, measured)
    classifier = sepspline.SeparableSplineClassifier(verbose=verbose).fit(
        training, in_ring(training)
    )

    rmse, rmse_of_mean = (
        f"{np.sqrt(np.mean((guess - unseen) ** 2)):.3f}"
        for guess in (regressor.predict(held_out), measured.mean())
    )
    errors, errors_of_majority = (
        f"{np.mean(guess != in_ring(held_out)):.1%}"
        for guess in (classifier.predict(held_out), np.bincount(in_ring(training)).argmax())
    )
    say(f"Errors on {HELD_OUT_ROWS:,} held-out rows:")
    say_table(
        [
            ["", "model", "baseline", "best possible"],
            ["noisy surface, RMSE", rmse, rmse_of_mean, f"{NOISE:.3f}"],
            ["ring, misclassified", errors, errors_of_majority, "0.0%"],
        ]
    )
    with replacing(arguments.out) as draft:
        figure = _draw(training, measured, regressor, classifier)
        figure.savefig(draft, dpi=110, format=draft.suffix[1:] or "png")
    say(f"Wrote {arguments.out}.")


def _draw(points: np.ndarray, measured: np.ndarray, regressor: Any, classifier: Any) -> Figure:
    figure = Figure(figsize=(8.6, 7.6), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True, sharey=True)
    ticks = np.linspace(-1, 1, 200)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    chances = classifier.predict_proba(grid)[:, 1]
    rows = [
        ("Noisy measurements", measured, "Fitted surface", regressor.predict(grid), "viridis"),
        ("Labelled points", in_ring(points), "Fitted probability", chances, "coolwarm"),
    ]
    for (left, right), (given, values, fitted, field, colours) in zip(axes, rows, strict=True):
        style: dict[str, Any] = {"cmap": colours, "vmin": values.min(), "vmax": values.max()}
        left.scatter(*points.T, c=values, s=9, **style)
        left.set(title=given, aspect="equal")
        image = right.imshow(
            field.reshape(200, 200), origin="lower", extent=(-1, 1, -1, 1), **style
        )
        right.set(title=fitted, xticks=[-1, 0, 1], yticks=[-1, 0, 1])
        figure.colorbar(image, ax=right, shrink=0.85)
    return figure
