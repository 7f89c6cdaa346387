"""Missing values, periods, bounds, extrapolation and knots."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sepspline.features.planning.knots import quantile_knots
from sepspline.features.planning.summary import EXACT_ROWS


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize(
    "options", [{}, {"periodic_features": {0: 10}}, {"categorical_features": [0]}]
)
def test_missing_values_are_learnt(regressor, rng, options):
    level, x = rng.integers(10, size=500).astype(float), rng.random(500)
    missing = rng.random(500) < 0.2
    X, y = np.c_[np.where(missing, np.nan, level), x], np.where(missing, 5 * x, level / 10)
    model = regressor(**options).fit(X, y)
    assert_allclose(model.predict([[np.nan, 0.2], [np.nan, 0.8]]), [1, 4], atol=0.05)


def test_missing_values_that_training_lacked_are_averaged_over(regressor, wave, rng):
    X, y = wave
    X[:, 0] **= 3
    weights = rng.random(len(y)) + 3 * X[:, 0]
    model = regressor().fit(X, y, weights)
    average = np.average(model.predict(np.c_[X[:, 0], np.full(len(y), 0.7)]), weights=weights)
    assert_allclose(model.predict([[np.nan, 0.7]]), average, atol=2e-3)


@pytest.mark.parametrize("filler", [np.nan, 7.0, 0.0, 1e200])
def test_an_empty_or_constant_column_has_no_effect(regressor, wave, filler):
    X, y = wave
    model = regressor().fit(np.c_[X, np.full(len(y), filler)], y)
    first, *others = (model.predict(np.c_[X, np.full(len(y), v)]) for v in (filler, -3, np.nan))
    assert rmse(first, y) < 0.06
    for other in others:
        assert_allclose(other, first)


@pytest.mark.parametrize("options", [{}, {"n_basis": 8}, {"degree": 0}, {"knots": "uniform"}])
def test_a_two_valued_column(regressor, rng, options):
    X = rng.integers(2, size=(100, 2))
    y = X[:, 0] ^ X[:, 1]
    assert_allclose(regressor(**options).fit(X, y).predict(X), y, atol=0.01)


@pytest.mark.parametrize("knots", ["auto", "quantile", [6, 12, 15, 18, 21]])
def test_a_periodic_feature_is_smooth_across_the_seam(regressor, rng, knots):
    hours = rng.uniform(-48, 48, (400, 1))
    model = regressor(periodic_features={0: 24}, knots=knots)
    model.fit(hours, np.sin(hours[:, 0] * np.pi / 12))
    before, at, after = model.predict([[24 - 1e-4], [0.0], [48 + 1e-4]])
    assert_allclose([at - before, after - at], 1e-4 * np.pi / 12, rtol=0.05)
    assert_allclose(at - before, after - at, rtol=1e-3)


def test_dates_take_periods_and_bounds_in_their_own_terms(regressor, rng):
    seconds = rng.integers(300 * 86_400, size=400)
    X, y = pd.DataFrame({"when": seconds.astype("M8[s]")}), np.cos(seconds * np.pi / 43_200)
    daily = regressor(periodic_features={"when": dt.timedelta(days=1)}).fit(X, y)
    assert_allclose(daily.predict(X + pd.Timedelta(days=5000)), y, atol=0.01)
    bounded = regressor(bounds={"when": (dt.date(1970, 1, 1), pd.Timestamp("1971-01-01"))})
    assert bounded.fit(X, y).function_.bounds == [(0, 365 * 86_400)]


def test_extrapolation(regressor):
    X = pd.DataFrame({"depth": np.linspace(0, 1, 50)})
    y, far = 2 * X["depth"], pd.DataFrame({"depth": [-1.0, 1.0, 3.0]})
    assert_allclose(regressor().fit(X, y).predict(far), [-0.6, 2, 2.6], atol=0.01)
    assert_allclose(
        regressor(extrapolation="constant").fit(X, y).predict(far), [0, 2, 2], atol=0.01
    )
    noisy = regressor().fit(X, y + 0.1 * (-1) ** np.arange(50))
    assert_allclose(noisy.predict(far), noisy.predict(far.clip(0, 1)))
    assert_allclose(regressor(extrapolation="linear").fit(X, y).predict(far), [-2, 2, 6], atol=0.1)
    strict = regressor(extrapolation="error").fit(X, y)
    assert_allclose(strict.predict(X), y, atol=0.01)
    with pytest.raises(ValueError, match=r"'depth'.*outside its bounds \(0, 1\)"):
        strict.predict(far)
    assert np.isfinite(strict.set_params(bounds=(-1, 3)).fit(X, y).predict(far)).all()


def test_sizes_degrees_and_knots_may_differ_by_feature(regressor, rng):
    X = pd.DataFrame(rng.uniform(0, 10, (200, 3)), columns=list("abc"))
    model = regressor(
        n_basis={"a": 6, 1: 5},
        degree=[2, 1, "auto"],
        knots=["uniform", "quantile", [2, 5]],
        bounds={"a": (0, 20), "c": (0, 10)},
    )
    a, b, c = model.fit(X, X["a"]).function_.bases
    assert [(basis.size, basis.degree) for basis in (a, b, c)] == [(6, 2), (5, 1), (6, 3)]
    assert_array_equal(a.knots, [0, 5, 10, 15, 20])
    assert_allclose(b.knots, X["b"].quantile([0, 0.25, 0.5, 0.75, 1]))
    assert_array_equal(c.knots, [0, 2, 5, 10])


@pytest.mark.parametrize(
    ("outliers", "options"),
    [
        ([1e9], {}),
        ([-1e12, -1e3, 1e4, 1e6, 1e9], {}),
        ([-999.0] * 200, {}),
        (np.linspace(1e6, 2e6, 150), {}),
        ([-1e9, 1e9], {"n_basis": 22}),
        ([], {"bounds": (-1e9, 1e9)}),
    ],
)
def test_gross_outliers_cost_the_other_values_nothing(regressor, rng, outliers, options):
    x = rng.uniform(-2, 2, 1000)
    X, y = np.r_[x, outliers][:, None], np.r_[np.sin(2 * x), np.zeros(len(outliers))]
    clean = regressor(smoothing=1e-9, n_basis=16).fit(X[:1000], y[:1000]).predict(X[:1000])
    soiled = regressor(smoothing=1e-9, **options).fit(X, y).predict(X[:1000])
    assert rmse(soiled, y[:1000]) < 1.5 * rmse(clean, y[:1000])


def test_a_code_for_no_answer_leaves_a_short_scale_intact(regressor):
    X = np.tile([1.0, 2, 3, 4, 5, 9999], 30)[:, None]
    y = np.tile([0.0, 3, 1, 4, 0, 2], 30)
    assert_allclose(regressor(smoothing=1e-7).fit(X, y).predict(X), y, atol=0.02)


def test_a_skewed_column(regressor, rng):
    z = rng.standard_normal(2000)
    X = np.exp(3 * z)[:, None]
    assert rmse(regressor(n_basis=20).fit(X, np.tanh(z)).predict(X), np.tanh(z)) < 0.02


def test_a_column_of_99_percent_zeros(regressor, rng):
    x = np.r_[np.zeros(9900), rng.uniform(1, 7, 100)]
    model = regressor(smoothing=1e-8).fit(x[:, None], np.sin(x))
    assert rmse(model.predict(x[9900:, None]), np.sin(x[9900:])) < 0.02


@pytest.mark.parametrize("filler", [0.0, np.nan])
def test_a_long_sparse_column_keeps_the_knots_of_its_few_values(regressor, filler):
    x = np.full(2 * EXACT_ROWS, filler)
    x[np.arange(12) * 1001] = np.arange(1, 13)
    model = regressor(rank=1, max_iter=1).fit(x[:, None], np.nan_to_num(x))
    assert np.diff(model.function_.bases[0].knots).max() < 3


@pytest.mark.parametrize("seed", range(5))
def test_quantile_knots_rise_from_end_to_end_in_the_spans_asked_for(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        values = np.unique(rng.standard_cauchy(rng.integers(2, 60)) ** rng.choice([1, 3]))
        weights = rng.pareto(0.5, len(values)) + 1
        n_spans, degree = rng.integers(1, 30), rng.integers(6)
        knots = quantile_knots(values, weights, n_spans, degree)
        assert len(knots) == n_spans + 1
        assert (np.diff(knots) > 0).all()
        assert_allclose(knots[[0, -1]], values[[0, -1]])
