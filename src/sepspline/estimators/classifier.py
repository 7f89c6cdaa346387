"""The classifier."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from sepspline.estimators.base import SeparableSplineEstimator
from sepspline.estimators.lazy import lazy_on_dask, score_with
from sepspline.estimators.report import FitResult
from sepspline.execution.threads import INLINE
from sepspline.features.planning.target import read_classes, target_array
from sepspline.features.reading.levels import LevelIndex
from sepspline.features.reading.table import read_array
from sepspline.features.reading.values import common_kind
from sepspline.features.training.data import TrainingData
from sepspline.kernels.layout import Array

_LEAST_PROBABILITY = 1e-300  # never 0, so that its logarithm is what predict_log_proba gives


class SeparableSplineClassifier(ClassifierMixin, SeparableSplineEstimator):
    """Classification with a sum of separable splines: logistic for two classes, else softmax.

    Classes share their terms, and differ in the weight that they give to each.

    Parameters
    ----------
    class_weight : `"balanced"`, or a dict from labels to factors on the rows' weights.
    The others are those of `SeparableSplineRegressor`.

    Attributes
    ----------
    classes_ : the sorted labels.
    function_ : the fitted `SeparableSpline`: the log odds of `classes_[1]`, or one output a class.
    report_ : what was chosen and how the fit went; print it.
    """

    classes_: Array

    def __init__(
        self,
        rank: int | str = "auto",
        *,
        n_basis: Any = "auto",
        degree: Any = "auto",
        knots: Any = "auto",
        smoothing: float | str = "auto",
        solver: str = "auto",
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        effort: str = "balanced",
        offset: int | str | None = None,
        monotonic_cst: Any = None,
        convex_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = None,
        periodic_features: Any = None,
        bounds: Any = None,
        extrapolation: Any = "auto",
        fit_intercept: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _keep(self, data: TrainingData, fit: FitResult) -> None:
        super()._keep(data, fit)
        assert data.target.classes is not None
        self.classes_ = data.target.classes

    def _raw_prediction(self, X: Any) -> Array:
        table, values = self._read(X)
        raw = self.function_.evaluate_encoded(values, self.n_jobs)
        return raw if self.offset_position_ is None else raw + np.ravel(self._offsets(table))

    def _class_scores(self, X: Any) -> Array:
        raw = self._raw_prediction(X)
        return raw if raw.ndim == 2 else np.column_stack([np.zeros_like(raw), raw])

    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """The raw prediction: log odds (n,) for two classes, else softmax scores (n, K)."""
        return self._raw_prediction(X)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`: (n, K)."""
        raw = self._raw_prediction(X)
        probabilities = (
            special.softmax(raw, axis=1) if raw.ndim == 2 else special.expit(raw[:, None] * [-1, 1])
        )
        return np.maximum(probabilities, _LEAST_PROBABILITY, out=probabilities)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, finite however small the probability."""
        logs = special.log_softmax(self._class_scores(X), axis=1)
        return np.maximum(logs, np.log(_LEAST_PROBABILITY), out=logs)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        likeliest = self._class_scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right."""
        return score_with(self._accuracy, y, self.predict(X), sample_weight)

    def _accuracy(self, y: Any, predicted: Any, sample_weight: Any) -> float:
        """From the classes' positions, as scikit-learn's metrics take only numbers and text."""
        known = read_array("y", self.classes_, as_labels=True)
        index, sides = LevelIndex("y", known.kind, known.labels or ()), []
        for labels in (y, predicted):
            classes, codes = read_classes(target_array(labels, classify=True)[0], "y", INLINE)
            given = read_array("y", classes, as_labels=True)
            common_kind([known.kind, given.kind], "y")
            places = [index.code(label, -1) for label in given.labels or ()]
            sides.append(given.look_up(places).astype(int)[codes])
        return float(accuracy_score(*sides, sample_weight=sample_weight))
