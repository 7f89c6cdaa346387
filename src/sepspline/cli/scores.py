"""A model's predictions beside the truth and a trivial baseline's, and their scores."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import optimize, special
from sklearn import metrics
from sklearn.base import is_classifier

from sepspline.cli.dataset import Dataset
from sepspline.cli.saved import SavedModel, added_columns
from sepspline.cli.tables import as_labels
from sepspline.cli.terminal import listed, quoted

_DEVIANCE_POWERS = {"poisson": 1.0, "gamma": 2.0}


@dataclass(frozen=True)
class Outcomes:
    """For a classifier, `actual` indexes `classes`, and predictions are (n, classes) chances."""

    actual: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray
    weights: np.ndarray
    classes: list[str] | None
    positive: str | None = None

    @classmethod
    def joined(cls, parts: list[Outcomes]) -> Outcomes:
        actual, predicted, baseline, weights = (
            np.concatenate([getattr(part, field) for part in parts])
            for field in ("actual", "predicted", "baseline", "weights")
        )
        return cls(actual, predicted, baseline, weights, parts[0].classes, parts[0].positive)


def class_labels(model: Any) -> list[str]:
    labels = pl.Series(model.classes_.tolist())
    if labels.dtype == pl.Object:  # pandas' bins and periods
        labels = pl.Series(list(map(str, model.classes_)))
    return as_labels(labels).to_list()


def positive_label(given: str | None, labels: list[str] | None) -> str | None:
    """The one of a classifier's `labels` that --positive names."""
    if given is None:
        return None
    if labels is None:
        raise ValueError("--positive is for classification, not regression")
    for label in (given, as_labels(pl.Series([given]))[0]):
        if label in labels:
            return str(label)
    raise ValueError(f"--positive {quoted(given)} is none of the classes {listed(labels)}")


def chosen_positive(saved: SavedModel, given: str | None) -> str | None:
    """What --positive names now, or else what it named at fitting."""
    labels = class_labels(saved.estimator) if is_classifier(saved.estimator) else None
    return positive_label(saved.record.get("positive") if given is None else given, labels)


def facing(model: Any, positive: str | None) -> Any:
    """For showing `function_`: of two classes, it then gives the log odds of the positive one."""
    if model.link_ != "logit" or positive != class_labels(model)[0]:
        return model
    turned = copy.copy(model)
    turned.function_, turned.classes_ = -model.function_, model.classes_[::-1]
    return turned


def variance_power(model: Any) -> float:
    """Under a log link, the power of the mean with which the variance grows."""
    return _DEVIANCE_POWERS.get(model.loss, model.power)


def added_values(model: Any, role: str, rows: Dataset) -> np.ndarray:
    """The rows' "exposure" or "offset"; neutral where the model has none."""
    if (name := added_columns(model).get(role)) is None:
        return np.full(len(rows), float(role == "exposure"))
    return rows.features[name].to_numpy()


def predict_outcomes(
    model: Any, scored: Dataset, known: Dataset, classes: list[str] | None = None
) -> Outcomes:
    """Predict `scored`. The baseline learns from `known`; `classes` covers both, and the model."""
    weights = scored.weight_array()
    if not is_classifier(model):
        baseline = _constant_prediction(model, scored, known)
        predicted = model.predict(scored.features)
        return Outcomes(scored.target.to_numpy(), predicted, baseline, weights, None)
    assert classes is not None
    chances = np.zeros((len(scored), len(classes)))
    positions = [classes.index(label) for label in class_labels(model)]
    chances[:, positions] = model.predict_proba(scored.features)
    totals = np.bincount(_codes(known, classes), known.weight_array(), len(classes))
    shares = np.broadcast_to(totals / totals.sum(), chances.shape)
    if "offset" in added_columns(model):
        shares = np.zeros_like(chances)
        shares[:, positions] = _offset_chances(model, scored, known, totals[positions])
    return Outcomes(_codes(scored, classes), chances, shares, weights, classes, scored.positive)


def score_table(model: Any, outcomes: Outcomes) -> list[list[str]]:
    """Rows of a measure's name, the model's score and the baseline's, below a heading row."""
    rows = [["", "model", f"baseline ({_baseline_name(model)})"]]
    for name, measure, style in _measures(model, outcomes):
        scores = (
            measure(outcomes.actual, predicted, sample_weight=outcomes.weights)
            for predicted in (outcomes.predicted, outcomes.baseline)
        )
        rows.append([name, *map(style, scores)])
    return rows + (_ranking_rows(model, outcomes) if outcomes.classes else [])


def _ranking_rows(model: Any, outcomes: Outcomes) -> list[list[str]]:
    """AUC and Gini: of the positive class against the rest, or else the mean over the classes."""
    classes, actual, weights = outcomes.classes or [], outcomes.actual, outcomes.weights
    present = ranked = np.unique(actual[weights > 0]).tolist()
    scope = ", mean over classes" if len(classes) > 2 else ""
    if scope and outcomes.positive is not None:
        ranked = [at for at in present if classes[at] == outcomes.positive]
        scope = f" of {quoted(outcomes.positive)}"
    if len(present) < 2 or not ranked:
        return []

    def area(chances: np.ndarray) -> float:
        own = (
            metrics.roc_auc_score(actual == at, chances[:, at], sample_weight=weights)
            for at in ranked
        )
        return float(np.mean(list(own)))

    # Class shares rank nothing, although they differ a little from fold to fold.
    baseline = area(outcomes.baseline) if "offset" in added_columns(model) else 0.5
    areas = area(outcomes.predicted), baseline
    return [
        [f"AUC{scope}", *(f"{value:.4f}" for value in areas)],
        [f"Gini{scope}", *(f"{2 * value - 1:z.4f}" for value in areas)],
    ]


def _codes(dataset: Dataset, classes: list[str]) -> np.ndarray:
    return as_labels(dataset.target).cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.intp)


def _constant_prediction(model: Any, scored: Dataset, known: Dataset) -> np.ndarray:
    """What no feature moves: one constant, besides any exposure and offset."""
    target, weights = known.target.to_numpy(), known.weight_array()
    before, after = (added_values(model, "offset", rows) for rows in (known, scored))
    if model.link_ == "log":
        rate = (
            weights @ target / (weights @ (added_values(model, "exposure", known) * np.exp(before)))
        )
        return rate * added_values(model, "exposure", scored) * np.exp(after)
    if model.loss == "quantile":
        rest = target - before
        return after + np.quantile(rest, model.quantile, weights=weights, method="inverted_cdf")
    return after + np.average(target - before, weights=weights)


def _offset_chances(model: Any, scored: Dataset, known: Dataset, totals: np.ndarray) -> np.ndarray:
    """The offset's own probabilities of two classes, shifted to meet the `totals` of `known`."""
    before, after = (added_values(model, "offset", rows) for rows in (known, scored))
    share, weights = np.clip(totals[1] / totals.sum(), 1e-12, 1 - 1e-12), known.weight_array()
    reach = np.abs(before).max() + abs(special.logit(share)) + 1
    shift = optimize.brentq(
        lambda by: np.average(special.expit(before + by), weights=weights) - share, -reach, reach
    )
    return special.expit((after + shift)[:, None] * [-1, 1])


def _baseline_name(model: Any) -> str:
    if "offset" in added_columns(model):
        return "the offset, relevelled"
    if is_classifier(model):
        return "class shares"
    if model.loss == "quantile":
        return f"the {model.quantile:g} quantile"
    return "the mean rate" if added_columns(model) else "the mean"


def _measures(model: Any, outcomes: Outcomes) -> list[tuple[str, Callable, Callable]]:
    if outcomes.classes is not None:
        return [("log loss", _log_loss, _figure), ("error rate", _error_rate, "{:.2%}".format)]
    if model.loss == "quantile":
        pinball = partial(metrics.mean_pinball_loss, alpha=model.quantile)
        return [("pinball loss", pinball, _figure), ("share below", _share_below, "{:.1%}".format)]
    measures: list[tuple[str, Callable, Callable]] = [
        ("RMSE", metrics.root_mean_squared_error, _figure),
        ("mean absolute error", metrics.mean_absolute_error, _figure),
        ("R-squared", metrics.r2_score, "{:z.4f}".format),
    ]
    if model.loss in ("poisson", "gamma", "tweedie"):
        deviance = partial(_deviance, power=variance_power(model))
        measures.insert(0, (f"{model.loss.title()} deviance", deviance, _figure))
    return measures


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e9 else f"{value:#.4g}"


def _log_loss(actual: np.ndarray, chances: np.ndarray, sample_weight: np.ndarray) -> float:
    # The floor keeps a class that the model never saw from making the loss infinite.
    given = np.maximum(chances[np.arange(len(actual)), actual], 1e-15)
    return np.average(-np.log(given), weights=sample_weight)


def _error_rate(actual: np.ndarray, chances: np.ndarray, sample_weight: np.ndarray) -> float:
    return np.average(chances.argmax(axis=1) != actual, weights=sample_weight)


def _share_below(actual: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray) -> float:
    return np.average(actual <= predicted, weights=sample_weight)


def _deviance(
    actual: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray, power: float
) -> float:
    positive = np.maximum(predicted, 1e-300)  # a row with no exposure is predicted as zero
    return metrics.mean_tweedie_deviance(actual, positive, sample_weight=sample_weight, power=power)
