"""What the automatic choices must reach, against references that need no tuning."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse

from sepspline import BSplineBasis, Feature, Marginal
from sepspline import SeparableSplineClassifier as Classifier
from sepspline import SeparableSplineRegressor as Regressor
from sepspline.features.encoding.recode import projected


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]


def test_pure_noise_gives_about_the_mean(rng):
    X, y = rng.random((3000, 8)), rng.normal(5, 1, 3000)
    model = Regressor().fit(X[:500], y[:500])
    assert rmse(y[500:], model.predict(X[500:])) < 1.02 * y[500:].std()


def test_a_linear_target_is_as_good_as_least_squares(rng):
    X = rng.random((3100, 5))
    y = X @ [1.0, -2.0, 0.5, 0.0, 1.0] + rng.normal(0, 0.3, 3100)
    ours, linear = (m.fit(X[:100], y[:100]) for m in (Regressor(), LinearRegression()))
    assert rmse(y[100:], ours.predict(X[100:])) < 1.1 * rmse(y[100:], linear.predict(X[100:]))


def test_irrelevant_features_cost_little(rng):
    X = rng.random((4000, 60))
    y = friedman(X) + rng.normal(size=4000)
    narrow, wide = (
        rmse(y[2000:], Regressor().fit(X[:2000, :count], y[:2000]).predict(X[2000:, :count]))
        for count in (10, 60)
    )
    assert wide < 1.1 * narrow


def test_a_clean_function_is_fitted_precisely(rng):
    X = rng.uniform(-np.pi, np.pi, (2000, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    model = Regressor(bounds=(-np.pi, np.pi)).fit(X[:1000], y[:1000])
    assert model.report_.solver in ("gauss_newton", "kernel", "gauss_newton + kernel")
    assert rmse(y[1000:], model.predict(X[1000:])) < 5e-4 * y.std()


@pytest.mark.parametrize("other", ["noisy", "constant"])
def test_a_noisy_or_constant_output_spoils_no_other(rng, other):
    X = rng.random((1500, 2))
    exact = np.sin(4 * X[:, 0]) * X[:, 1]
    Y = np.column_stack([exact, (X[:, 0] + rng.normal(size=1500)) * (other == "noisy")])
    model = Regressor().fit(X[:500], Y[:500])
    assert rmse(exact[500:], model.predict(X[500:])[:, 0]) < 0.005


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rank", [1, 5, 70])
def test_a_given_rank_bounds_the_function(wave, rank, fit_intercept):
    model = Regressor(rank, effort="fast", fit_intercept=fit_intercept).fit(*wave)
    assert 1 <= model.function_.rank <= rank
    assert fit_intercept or model.function_.intercept == 0
    assert model.score(*wave) > 0.5


def test_many_classes_that_one_feature_decides(rng):
    X = rng.random((3000, 2))
    y = (40 * X[:, 0]).astype(int)
    assert Classifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95


def test_wide_small_table_has_bounded_memory(rng):
    X = rng.random((120, 300))
    y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=120)
    Regressor(n_jobs=1).fit(X[:, :2], y)  # compiles the kernels
    tracemalloc.start()
    try:
        Regressor(n_jobs=1).fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 400e6
    finally:
        tracemalloc.stop()


def test_a_given_basis_and_epochs_are_obeyed(wave):
    model = Regressor(n_basis=7, degree=2, solver="adam", max_iter=40).fit(*wave)
    assert [(basis.size, basis.degree) for basis in model.function_.bases] == [(7, 2)] * 2
    assert model.n_iter_ == 40


def test_intervals_follow_the_noise(rng):
    X = rng.random((9000, 2))
    deviation = 0.1 + 0.5 * X[:, 1]
    y = np.sin(6 * X[:, 0]) + rng.normal(0, deviation)
    low, high = Regressor().fit(X[:3000], y[:3000]).predict_interval(X[3000:]).T
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(0.9, abs=0.03)
    relative = (high - low) / (2 * stats.norm.ppf(0.95) * deviation[3000:])
    assert_allclose(np.quantile(relative, [0.1, 0.9]), 1, atol=0.3)


def test_probabilities_are_near_the_true_ones(rng):
    X = rng.normal(size=(6000, 4))
    truth = special.expit(2 * X[:, 0] + X[:, 1] * X[:, 2] - 1)
    model = Classifier().fit(X[:3000], rng.random(3000) < truth[:3000])
    assert np.abs(model.predict_proba(X[3000:])[:, 1] - truth[3000:]).mean() < 0.05


def test_a_factor_that_swings_between_few_values_is_carried_over_on_them():
    values = np.array([0.0, 0.1, 0.2, 0.3, 0.4, 1.0])
    quintic, cubic = BSplineBasis([0, 1], 5), BSplineBasis([0, 0.2, 0.3, 1])
    wanted = np.array([1.0, 2, 1, 2, 1, 2])[:, None]
    coefficients = np.linalg.solve(quintic.design(values).toarray()[:, :-1], wanted)
    feature = Feature("x", cubic, Marginal(values, np.full(6, 1 / 6)))
    carried = projected(coefficients, [quintic], [feature])
    assert_allclose(cubic.design(values)[:, :-1] @ carried, wanted, atol=0.01)


def test_a_missing_value_among_collinear_features_stays_near_the_targets(rng):
    load, wear = rng.random((2, 1000))
    X = np.column_stack([load, load**2 + 0.02 * wear, np.exp(load) - 0.03 * wear])
    model = Regressor().fit(X, wear)
    assert model.score(X, wear) > 0.9
    X[:, 0] = np.nan
    assert np.abs(model.predict(X) - 0.5).max() < 1.0


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_gross_outliers_do_not_count_as_noise(rng, loss):
    X = rng.random((1600, 3))
    truth = np.sin(4 * X[:, 0]) * X[:, 1]
    y = truth + rng.normal(0, 0.05, 1600) + 1e6 * (rng.random(1600) < 0.03)
    model = Regressor(loss=loss).fit(X[:600], y[:600])
    assert rmse(truth[600:], model.predict(X[600:])) < 0.04
