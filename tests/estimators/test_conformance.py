"""The estimators among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

KINDS = (SeparableSplineRegressor, SeparableSplineClassifier)
FIXED = [kind(rank=2, smoothing=1e-3, max_iter=10, n_jobs=1) for kind in KINDS]


@parametrize_with_checks(FIXED)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", FIXED)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], [2024, 2023], ["a", 1], [0.5, 1.5]])
def test_reordered_columns_are_named(regressor, wave, names):
    X = pd.DataFrame(wave[0], columns=names)
    model = regressor().fit(X, wave[1])
    with pytest.raises(ValueError, match=f"Column '?{names[1]}'? stands where '?{names[0]}"):
        model.predict(X[names[::-1]])


def test_a_refit_forgets_the_old_columns(regressor, wave):
    X, y = wave
    model = regressor().fit(pd.DataFrame(X, columns=["a", "b"]), y)
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_a_failed_fit_leaves_the_estimator_as_it_was(regressor, wave):
    (X, y), model = wave, regressor()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y * np.nan)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X[:, :1] + np.inf, y)
    assert_array_equal(model.predict(X), expected)


def test_grid_search_over_a_pipeline_in_two_processes(regressor, wave):
    pipeline = make_pipeline(StandardScaler().set_output(transform="polars"), regressor())
    grid = {"separablesplineregressor__smoothing": [1e3, 1e-4]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(*wave)
    assert search.best_index_ == 1
    assert search.best_score_ > 0.95
    serial = clone(search).set_params(n_jobs=1).fit(*wave)
    assert search.best_score_ == serial.best_score_


def test_calibration_and_partial_dependence(classifier, wave):
    X, labels = wave[0], np.where(wave[1] > 0.2, "high", "low")
    assert CalibratedClassifierCV(classifier(), cv=2).fit(X, labels).score(X, labels) > 0.9
    [chance_of_low] = partial_dependence(classifier().fit(X, labels), X, [1])["average"]
    assert chance_of_low[0] > chance_of_low[-1]


def test_a_pickle_predicts_the_same_and_holds_no_rows(regressor, rng):
    X = rng.random((20_000, 2))
    model = regressor(max_iter=2).fit(X, X.prod(axis=1))
    expected = model.predict(X), model.predict_interval(X)
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes / 4
    assert_array_equal(pickle.loads(stored).predict(X), expected[0])
    assert_array_equal(pickle.loads(stored).predict_interval(X), expected[1])
