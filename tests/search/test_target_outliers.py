"""Extreme targets, and the agreement of the reported error with the returned model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error as rmse

from sepspline import SeparableSplineRegressor as Regressor


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("typo_in_spike", [False, True])
def test_outlier_leaves_an_explained_spike(rng, typo_in_spike):
    X = pd.DataFrame({"x": rng.random(1500), "promotion": 1 * (np.arange(1500) < 50)})
    y = 10 + 5 * X["x"].to_numpy() + 200 * X["promotion"].to_numpy() + rng.normal(size=1500)
    y[0 if typo_in_spike else -1] = 30_000
    with pytest.warns(UserWarning, match=r"extreme values \(30,000\)"):
        model = Regressor().fit(X, y)
    baseline, promoted = model.predict(pd.DataFrame({"x": 0.5, "promotion": [0, 1]}))
    assert promoted - baseline == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize("loss", ["squared_error", "tweedie"])
def test_large_claims_count_in_their_own_segment(rng, loss):
    is_truck = np.arange(4000) < 800
    X = pd.DataFrame({"age": rng.uniform(18, 80, 4000), "kind": np.where(is_truck, "truck", "car")})
    y = (rng.random(4000) < 0.2) * rng.gamma(2, 500, 4000)
    y[:14] = rng.uniform(1e5, 1e6, 14)
    with pytest.warns(UserWarning, match="extreme values"):
        predictions = Regressor(loss=loss).fit(X, y).predict(X)
    assert predictions.mean() == pytest.approx(y.mean(), rel=1e-6)
    assert predictions[is_truck].mean() > 5 * predictions[~is_truck].mean()


def test_report_and_intervals_include_the_outlier_shift(rng):
    X = rng.random((3000, 2))
    y = 10 + 5 * X[:, 0] + rng.normal(size=3000)
    y[3] = 9999
    with pytest.warns(UserWarning, match="9,999"):
        model = Regressor(effort="fast").fit(X[:1000], y[:1000])
    assert compute_coverage(model, X[1000:], y[1000:]) > 0.85
    expected = rmse(y[:1000], model.predict(X[:1000]))
    assert model.report_.validation_error == pytest.approx(expected, rel=0.01)


def test_outlier_in_validation_rows_leaves_the_fit(rng):
    X = rng.random((1500, 2))
    mean = 10 + 5 * X[:, 0]
    y = mean + rng.normal(size=1500)
    y[-1] = -9999
    with pytest.warns(UserWarning, match="-9,999"):
        model = Regressor().fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    assert rmse(mean, model.predict(X)) < 0.25


@pytest.mark.parametrize("rank", ["auto", 1])
def test_validation_error_is_that_of_the_returned_model(rng, rank):
    X = rng.random((1500, 2))
    y = np.sin(6 * X.sum(axis=1)) + 0.1 * rng.normal(size=1500) + 2 * (np.arange(1500) >= 1000)
    model = Regressor(rank, effort="fast").fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    expected = rmse(y[1000:], model.predict(X[1000:]))
    assert model.report_.validation_error == pytest.approx(expected, rel=1e-5)
    assert compute_coverage(model, X[1000:], y[1000:]) > 0.85


def test_cross_validated_error_includes_the_cost_of_a_low_rank(rng):
    X = rng.random((4000, 2))
    y = np.sin(9 * X.sum(axis=1)) + 0.1 * rng.normal(size=4000)
    model = Regressor(1).fit(X[:1000], y[:1000])
    expected = rmse(y[1000:], model.predict(X[1000:]))
    assert model.report_.validation_error == pytest.approx(expected, rel=0.15)
