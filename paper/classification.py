"""Figures 8 to 15: case studies IV to VI."""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cases import (
    SHAPES,
    SMOOTHINGS,
    classifier,
    flower,
    load_table,
    points,
    residuals,
    shape_case,
)
from numpy.random import Generator
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from study import Study

Rows = tuple[np.ndarray, np.ndarray]
Draw = Callable[[Generator], tuple[Rows, Rows]]  # training and test rows

# A peer gets the best of its candidates, judged on a draw that no reported figure uses.
TUNING_SEED = 1000
CANDIDATES = {
    **{
        f"Splines, {name}": [classifier(rank=7, n_basis=16, smoothing=smoothing)]
        for name, smoothing in SMOOTHINGS.items()
    },
    "RBF SVM": [SVC(C=cost, gamma=gamma) for cost in (30, 1, 1000) for gamma in (8, 2, 24)],
    "Polynomial SVM": [
        SVC(C=cost, kernel="poly", degree=degree, gamma=1, coef0=1, max_iter=1_000_000)
        for cost in (30, 0.3)
        for degree in (9, 6)
    ],
    "50-node network": [
        MLPClassifier((50,), "tanh", solver="lbfgs", alpha=decay, max_iter=500, random_state=0)
        for decay in (1e-3, 2e-2, 0.2)
    ],
}
MEASURES = ["Training error (%)", "Test error (%)", "CPU seconds to fit"]


def shapes(study: Study) -> None:
    side = np.linspace(-1, 1, 120)
    grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    rows = []
    for number, (name, (shape, needed)) in enumerate(SHAPES.items(), 8):
        ranks = sorted({1, max(needed - 1, 2), needed, needed + 2})
        with study.figure(number, len(ranks), sharey=True) as axes:
            for ax, rank in zip(axes, ranks, strict=True):
                model, X, error = shape_case(shape, rank, "auto", 0)
                inside = model.decision_function(grid).reshape(len(side), -1)
                ax.contourf(side, side, inside, [-np.inf, 0, np.inf], colors=["#cdeccd", "#ffe680"])
                ax.scatter(*X.T, c=np.where(shape(X), "crimson", "black"), s=2, linewidths=0)
                ax.set(title=f"Rank {rank}: {error:.1%} wrong", aspect="equal")
        settings = [(needed - 1, "auto"), (needed, "auto"), (needed + 2, "auto"), (needed, 0)]
        errors = [
            [100 * shape_case(shape, *setting, seed)[2] for seed in study.seeds(10)]
            for setting in settings
        ]
        below, at, above, unsmoothed = np.median(errors, axis=1)
        rows.append([name, needed, at, max(errors[1]), below, above, unsmoothed])
    header = ["Shape", "Rank", "Median", "Worst", "Rank - 1", "Rank + 2", "No smoothing"]
    study.table("shapes-percent-wrong", header, rows)


def _measure(model: Any, training: Rows, test: Rows) -> list[float]:
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = clone(model).fit(*training)
    seconds = time.process_time() - start
    return [100 * (1 - model.score(*training)), 100 * (1 - model.score(*test)), seconds]


def _contest(draw: Draw, seeds: range, tune: bool) -> np.ndarray:
    """The median of each measure for each method."""
    tuning, *draws = (draw(np.random.default_rng(seed)) for seed in (TUNING_SEED, *seeds))
    medians = []
    for model, *others in CANDIDATES.values():
        if tune and others:
            model = min([model, *others], key=lambda candidate: _measure(candidate, *tuning)[1])
        medians.append(np.median([_measure(model, *rows) for rows in draws], axis=0))
    return np.array(medians)


def _compare(
    study: Study, number: int, label: str, draws: dict[Any, Draw], repeats: int, timed: bool
) -> None:
    levels = study.sweep(list(draws))
    results = np.array([_contest(draws[x], study.seeds(repeats), not study.quick) for x in levels])
    rows = []
    with study.figure(number, 3 if timed else 2, aspect=1.25) as axes:
        for ax, measure, values in zip(axes, MEASURES, results.T, strict=False):
            ax.plot(levels, values.T, "o-", markersize=4, label=list(CANDIDATES))
            ax.set(xlabel=label, ylabel=measure)
            rows += [[measure, name, *line] for name, line in zip(CANDIDATES, values, strict=True)]
            if timed:
                ax.set_xscale("log")
                ax.set_xticks(levels, map(str, levels))
                ax.set_xticks([], minor=True)
        if timed:
            axes[2].set_yscale("log")
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    study.table(f"figure-{number}", ["Measure", label, *map(str, levels)], rows)


def _clean(random: Generator, count: int) -> Rows:
    X = points(random, count)
    return X, flower(X)


def _sized(count: int, random: Generator) -> tuple[Rows, Rows]:
    return _clean(random, count), _clean(random, 5000)


def _jittered(distance: float, random: Generator) -> Rows:
    X, y = _clean(random, 1000)
    angles = random.uniform(0, 2 * np.pi, len(X))
    return X + distance * np.column_stack([np.cos(angles), np.sin(angles)]), y


def _mislabelled(percent: int, random: Generator) -> Rows:
    X, y = _clean(random, 1000)
    return X, y ^ (np.arange(len(y)) < len(y) * percent / 100)


def _twice(sample: Callable[..., Rows], level: float, random: Generator) -> tuple[Rows, Rows]:
    return sample(level, random), sample(level, random)


def peers(study: Study) -> None:
    draws = {count: partial(_sized, count) for count in (250, 500, 1000, 2000)}
    _compare(study, 12, "Training rows", draws, 50, timed=True)


def noise(study: Study) -> None:
    draws = {x: partial(_twice, _jittered, x) for x in (0.02, 0.05, 0.1, 0.2)}
    _compare(study, 13, "Noise strength", draws, 10, timed=False)
    draws = {x: partial(_twice, _mislabelled, x) for x in (2, 5, 10, 20)}
    _compare(study, 14, "Mislabelled (%)", draws, 10, timed=False)


def _percent_wrong(table: Rows, seeds: range, **parameters: Any) -> np.ndarray:
    """The median over splits, in training and test."""
    fits = [residuals(classifier(**parameters), table, seed) for seed in seeds]
    return 100 * np.median([[np.mean(part != 0) for part in fit] for fit in fits], axis=0)


def banknote(study: Study) -> None:
    X, y = table = load_table("banknote", study.data)
    names, ranks = ["Variance", "Skewness", "Kurtosis", "Entropy"], study.sweep([1, 2, 3])
    rows = []
    with study.figure(15, 3, 2, aspect=1.2) as axes:
        panels = axes.reshape(2, 3)
        for ax, (a, b) in zip(panels[:, :2].flat, [(0, 1), (0, 2), (1, 2), (0, 3)], strict=True):
            ax.scatter(X[:, a], X[:, b], c=np.where(y == y.max(), "crimson", "black"), s=3)
            ax.set(xlabel=names[a], ylabel=names[b])
        for (name, smoothing), n_basis in itertools.product(SMOOTHINGS.items(), (8, 16)):
            settings = {"n_basis": n_basis, "smoothing": smoothing}
            errors = [_percent_wrong(table, study.seeds(20), rank=r, **settings) for r in ranks]
            label = f"{n_basis} functions, {name}"
            for ax, measure, line in zip(
                panels[:, 2], MEASURES, np.transpose(errors), strict=False
            ):
                ax.plot(ranks, line, "o-" if smoothing else "x:", label=label)
                ax.set(xlabel="Rank", ylabel=measure, xticks=ranks)
            rows.append([label, *np.transpose(errors)[1]])
        panels[0, 2].legend(fontsize="small")
    study.table("banknote-percent-wrong", ["Rank", *map(str, ranks)], rows)
