"""How well a model's settings do on rows that they were not fitted to."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone, is_classifier

from sepspline.cli.dataset import Dataset
from sepspline.cli.scores import Outcomes, class_labels, predict_outcomes, score_table
from sepspline.cli.tables import as_labels
from sepspline.cli.terminal import counted, quoted

FOLDS = 5
FEWEST_ROWS = 10
# Small tables hold out further folds until this many rows are scored, or drawn.
ENOUGH_SCORED_ROWS, ENOUGH_DRAWN_ROWS = 200, 100
# Above this size a second full fit would double a long wait, so a sample stands in.
LARGE_TABLE_ROWS = 100_000
SAMPLE_ROWS = 25_000
FORECAST = "Forecast score"


@dataclass(frozen=True)
class Quality:
    """Scores, the words that say what they measure, and the predictions behind them."""

    method: str
    scores: list[list[str]]
    outcomes: Outcomes | None = None


def trial_copy(model: Any) -> Any:
    """An unfitted copy that accepts held-out rows, some of which lie outside the others' range."""
    trial = clone(model)
    return trial.set_params(extrapolation="constant") if model.extrapolation == "error" else trial


def trial_outcomes(model: Any, trial: Any, scored: Dataset, known: Dataset) -> Outcomes:
    """What a fitted trial copy predicts, over `model`'s classes and any others of the rows."""
    classes = None
    if is_classifier(model):
        classes = class_labels(model)
        present = as_labels(pl.concat([scored.target.unique(), known.target.unique()]))
        classes += sorted(set(present).difference(classes))
    return predict_outcomes(trial, scored, known, classes)


def scored_quality(model: Any, outcomes: Outcomes, grouped: bool, origin: str) -> Quality:
    method = f"Held-out score on {counted(len(outcomes.actual), 'row')}"
    method += ", in whole groups" if grouped else ""
    return Quality(f"{method}, from {origin}.", score_table(model, outcomes), outcomes)


def _trial(model: Any, dataset: Dataset, mode: str) -> tuple[Any, Dataset, bool]:
    """The copy to fit, the rows to split, and whether those are only a sample."""
    trial, usable = trial_copy(model), np.flatnonzero(dataset.weight_array() > 0)
    if sampled := mode == "auto" and len(usable) > LARGE_TABLE_ROWS:
        usable = np.random.default_rng(0).choice(usable, SAMPLE_ROWS, replace=False)
        trial.set_params(effort="fast")
    return trial, dataset.take(np.sort(usable)), sampled


def _refitted_outcomes(model: Any, trial: Any, rows: Dataset, held: np.ndarray) -> Outcomes:
    known, scored = (rows.take(np.flatnonzero(side)) for side in (~held, held))
    with warnings.catch_warnings(action="ignore"):  # the real fit has given its own
        return trial_outcomes(model, known.fit(clone(trial)), scored, known)


def held_out_quality(model: Any, dataset: Dataset, mode: str, to_draw: bool = False) -> Quality:
    """Refit copies of the fitted `model` without some rows, and score them on those.

    Rows that are only `to_draw` can be fewer, and so take fewer fits.
    """
    if mode == "none":
        return Quality("No held-out score was asked for.", [])
    trial, rows, sampled = _trial(model, dataset, mode)
    if len(rows) < FEWEST_ROWS:
        return Quality(f"No held-out score: it takes at least {FEWEST_ROWS} rows.", [])
    folds = _assign_folds(rows, is_classifier(model), np.random.default_rng(model.random_state))

    parts: list[Outcomes] = []
    for fold in np.unique(folds):
        if not (n_known := np.count_nonzero(folds != fold)):
            return Quality("No held-out score: all rows are in one group.", [])
        try:
            parts.append(_refitted_outcomes(model, trial, rows, folds == fold))
        except ValueError as error:
            return Quality(f"No held-out score: a fit without some rows failed: {error}", [])
        if np.count_nonzero(folds <= fold) >= (
            ENOUGH_DRAWN_ROWS if to_draw else ENOUGH_SCORED_ROWS
        ):
            break

    if sampled:
        origin = (
            f"a quick fit to a sample of {n_known:,} others. A model of all rows "
            "usually does better; --holdout full measures that"
        )
    elif len(parts) == 1:
        origin = f"a fit to the other {n_known:,}"
    else:
        origin = f"{len(parts)} fits that each left some of them out"
    return scored_quality(model, Outcomes.joined(parts), dataset.groups is not None, origin)


def latest_quality(model: Any, dataset: Dataset, mode: str) -> Quality | None:
    """With a date among the features: the latest fifth of the rows, as a forecast of the others."""
    dates = [one.name for one in model.function_.features if one.kind.endswith("datetime")]
    dates = [name for name in dates if dataset.features[name].drop_nulls().n_unique() > 1]
    if mode == "none" or not dates:
        return None
    # Of a birth and a purchase, the later tells when the row arose.
    name = max(dates, key=lambda name: _microseconds(dataset.features[name]).median())  # type: ignore[arg-type, return-value]
    dated = dataset.take(dataset.features[name].is_not_null().arg_true().to_numpy())
    trial, rows, sampled = _trial(model, dated, mode)
    if len(rows) < FEWEST_ROWS:
        return None
    times = _microseconds(rows.features[name]).to_numpy()
    cut = np.quantile(times, 1 - 1 / FOLDS, method="lower")
    held = times > cut if cut < times.max() else times == cut  # rows of one date stay together
    try:
        outcomes = _refitted_outcomes(model, trial, rows, held)
    except ValueError as error:
        return Quality(f"No score on the latest rows: a fit to the earlier failed: {error}", [])
    start = str(rows.features[name].filter(held).min()).removesuffix(" 00:00:00")
    method = (
        f"{FORECAST} on the latest {counted(int(held.sum()), 'row')} ({quoted(name)} from "
        f"{start}), from a {'quick ' * sampled}fit to {np.count_nonzero(~held):,} earlier ones."
    )
    return Quality(method, score_table(model, outcomes), outcomes)


def _microseconds(dates: pl.Series) -> pl.Series:
    return dates.dt.epoch("us")


def validation_quality(model: Any, validation: Dataset, known: Dataset) -> Quality:
    try:
        outcomes = trial_outcomes(model, model, validation, known)
    except ValueError as error:
        return Quality(f"No score on the validation rows: {error}", [])
    method = (
        f"Score on {counted(len(validation), 'validation row')}. They steered the fit's choices, "
        "so it is a little too good."
    )
    return Quality(method, score_table(model, outcomes), outcomes)


def _assign_folds(rows: Dataset, stratify: bool, generator: np.random.Generator) -> np.ndarray:
    """Deal out whole groups, or else single rows with each class spread evenly."""
    if rows.groups is not None:
        groups, codes = np.unique(rows.groups.to_numpy(), return_inverse=True)
        return generator.permutation(len(groups))[codes] % FOLDS
    order = generator.permutation(len(rows))
    if stratify:
        order = order[np.argsort(rows.target.rank("dense").to_numpy()[order], kind="stable")]
    return np.argsort(order) % FOLDS
