"""Losses, exposure and several outputs, through the regressor."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import cross_val_predict

from sepspline.losses import REGRESSION_LOSSES

LOG_LOSSES = ["poisson", "gamma", "tweedie"]


@pytest.fixture
def policies(rng):
    X = pd.DataFrame({"years": rng.uniform(0.1, 3, 1500), "area": rng.choice(list("abc"), 1500)})
    return X, rng.poisson(X["years"] * X["area"].map({"a": 0.5, "b": 1.0, "c": 3.0}))


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_quantiles_follow_uneven_noise(regressor, rng, level):
    x = rng.random(3000)
    model = regressor(loss="quantile", quantile=level).fit(x[:, None], x + x * rng.random(3000))
    assert_allclose(model.predict([[0.2], [0.8]]), np.array([0.2, 0.8]) * (1 + level), atol=0.04)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_robust_losses_ignore_gross_errors(regressor, wave, loss):
    X, y = wave
    soiled = np.where(np.arange(len(y)) % 20, y, 1e6)
    assert regressor(loss=loss, smoothing=1e-3).fit(X, soiled).score(X, y) > 0.95


@pytest.mark.parametrize("loss", LOG_LOSSES)
def test_counts_of_a_million_converge(regressor, rng, loss):
    X = rng.random((500, 2))
    mean = 1e6 * np.exp(3 * X[:, 0] * X[:, 1])
    model = regressor(loss=loss, smoothing=1e-8).fit(X, rng.poisson(mean))
    assert_allclose(model.predict(X), mean, rtol=3e-3)
    assert_allclose(model.function_(X), np.log(model.predict(X)))


@pytest.mark.parametrize("loss", LOG_LOSSES)
@pytest.mark.parametrize("exposure", [None, "years"])
def test_weighted_predictions_sum_to_weighted_targets(regressor, policies, rng, loss, exposure):
    (X, claims), weights = policies, rng.random(1500)
    X.loc[:20, "area"] = [f"seen once {row}" for row in range(21)]
    y = np.c_[claims + 0.1, rng.gamma(2, size=1500)]
    model = regressor(loss=loss, exposure=exposure, max_iter=2).fit(X, y, weights)
    assert_allclose(weights @ model.predict(X), weights @ y)


@pytest.mark.parametrize(
    ("loss", "lowest"), [("poisson", -1), ("tweedie", -1e-9), ("gamma", 0), ("gamma", -1)]
)
def test_a_target_outside_the_domain_is_named(regressor, loss, lowest):
    with pytest.raises(ValueError, match=r"'claims'.* must be .*positive"):
        regressor(loss=loss).fit([[0], [1]], pd.Series([lowest, 2], name="claims"))


def test_exposure_matches_a_poisson_glm_and_is_no_feature(regressor, policies):
    X, claims = policies
    model = regressor(loss="poisson", exposure="years", smoothing=0).fit(X, claims)
    dummies = pd.get_dummies(X["area"], drop_first=True)
    glm = PoissonRegressor(alpha=0, tol=1e-10).fit(dummies, claims / X["years"], X["years"])
    assert_allclose(model.predict(X), glm.predict(dummies) * X["years"], rtol=1e-4)
    assert model.function_.feature_names == ("area",)
    assert_allclose(model.predict(X.assign(years=1.0)), np.exp(model.function_(X)))
    assert not model.predict(X.assign(years=0)).any()


def test_exposure_works_in_cross_validation_and_in_any_unit(regressor, policies):
    X, claims = policies
    model = regressor(loss="poisson", exposure=0)
    expected = cross_val_predict(model, X, claims, cv=3)
    assert_allclose((expected / X["years"]).groupby(X["area"]).mean(), [0.5, 1, 3], rtol=0.1)
    in_seconds = X.assign(years=X["years"] * 3.15e7)
    assert_allclose(cross_val_predict(model, in_seconds, claims, cv=3), expected, rtol=1e-6)


def test_a_row_without_exposure_or_claims_is_dropped(regressor, policies):
    (X, claims), model = policies, regressor(loss="poisson", exposure="years")
    expected = model.fit(X[1:], claims[1:]).predict(X[1:])
    X.loc[0, "years"] = claims[0] = 0
    assert_array_equal(model.fit(X, claims).predict(X[1:]), expected)


@pytest.mark.parametrize("years", [-1.0, np.nan, np.inf, "long", 0.0])
def test_a_bad_exposure_is_named(regressor, policies, years):
    (X, claims), model = policies, regressor(loss="poisson", exposure="years")
    with pytest.raises(ValueError, match="exposure column 'years'"):
        model.fit(X.assign(years=years), claims)
    if years != 0:
        with pytest.raises(ValueError, match="exposure column 'years'"):
            model.fit(X, claims).predict(X.assign(years=years))


def test_exposure_alone_is_refused(regressor, policies):
    with pytest.raises(ValueError, match="besides its exposure"):
        regressor(loss="poisson", exposure="years").fit(policies[0][["years"]], policies[1])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_outputs_share_terms_and_keep_their_names(regressor, wave, make):
    X = wave[0]
    first, second = np.sin(4 * X[:, 0]) * X[:, 1], X[:, 0] ** 2
    outputs = {"lift": first, "drag": second, "sum": first + second, "fixed": 0 * first + 7}
    model = regressor(smoothing=1e-7, max_iter=100).fit(X, make(outputs))
    assert (model.function_.output_names, model.function_.rank) == (tuple(outputs), 2)
    assert_allclose(model.predict(X), np.column_stack(list(outputs.values())), atol=0.01)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_one_output_s_units_change_no_other(regressor, wave, loss):
    X, model = wave[0], regressor(loss=loss, smoothing=1e-3, max_iter=8)
    y, units = np.exp(np.c_[wave[1], X.sum(axis=1)]), np.array([1, 1e9])
    expected = model.fit(X, y).predict(X), model.predict_interval(X)
    assert_allclose(model.fit(X, y * units).predict(X) / units, expected[0], rtol=1e-5)
    assert_allclose(model.predict_interval(X) / units, expected[1], rtol=1e-3)
