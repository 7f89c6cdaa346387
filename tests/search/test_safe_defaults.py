"""Tables on which a default fit must not go wrong in silence."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.metrics import root_mean_squared_error as rmse

from sepspline import SeparableSplineClassifier as Classifier
from sepspline import SeparableSplineRegressor as Regressor


def smooth(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 5 * X[:, 2]


@pytest.fixture
def rows(rng):
    """Training rows with noise of deviation 1, and new rows."""
    X, new = rng.random((600, 4)), rng.random((2000, 4))
    return X, smooth(X) + rng.normal(size=len(X)), new


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_idle_levels_cost_little(rng, effort):
    X = pd.DataFrame(rng.random((4000, 3))).add_prefix("x")
    truth = smooth(X.to_numpy())
    y, wide = truth + rng.normal(size=4000), X.assign(code=rng.integers(400, size=4000).astype(str))
    without, with_code = (
        rmse(y[2000:], Regressor(effort=effort).fit(A[:2000], y[:2000]).predict(A[2000:]))
        for A in (X, wide)
    )
    assert with_code < 1.04 * without


def test_two_signals_among_more_features_than_rows(rng):
    X = rng.random((1150, 400))
    truth = 4 * X[:, 7] + 2 * np.cos(6 * X[:, 300])
    model = Regressor(effort="fast").fit(X[:150], truth[:150] + rng.normal(0, 0.3, 150))
    assert rmse(truth[150:], model.predict(X[150:])) < 0.2


def test_an_interaction_without_main_effects_is_found(rng):
    X = rng.uniform(-1, 1, (2500, 6))
    truth = 3 * X[:, 0] * X[:, 1] + X[:, 2]
    model = Regressor().fit(X[:1000], truth[:1000] + rng.normal(0, 0.3, 1000))
    assert rmse(truth[1000:], model.predict(X[1000:])) < 0.12


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("column", [2, 3])
def test_a_rare_missing_value_with_an_odd_target_stays_near_the_average(rows, count, column):
    X, y, new = rows
    X[:count, column], y[0] = np.nan, y[0] + 20
    model, expected = Regressor().fit(X, y), smooth(new).mean()
    new[:, column] = np.nan
    assert model.predict(new).mean() == pytest.approx(expected, abs=0.7)


def test_a_missing_value_with_an_effect_is_believed(rows):
    X, y, new = rows
    X[:15, 3], y[:15], new[:, 3] = np.nan, y[:15] + 8, np.nan
    assert (Regressor().fit(X, y).predict(new) - smooth(new)).mean() == pytest.approx(8, abs=1.5)


@pytest.mark.parametrize("solver", ["auto", "gauss_newton"])
@pytest.mark.parametrize("edges", [[13], [5, 13]])
def test_each_class_keeps_its_weighted_share(rows, rng, solver, edges):
    (X, y, _), weights = rows, rng.uniform(0.5, 2, 600)
    labels = np.digitize(y, edges)
    model = Classifier(solver=solver, effort="fast", max_iter=4).fit(X, labels, weights)
    assert_allclose(weights @ model.predict_proba(X), np.bincount(labels, weights), rtol=1e-5)


def test_a_rare_class_keeps_its_share_across_shards(rng):
    X = rng.normal(size=(140_000, 2))
    y = rng.random(len(X)) < special.expit(X[:, 0] * X[:, 1] - 5)
    expected = Classifier(effort="fast").fit(X, y).predict_proba(X)[:, 1].sum()
    assert expected == pytest.approx(y.sum(), rel=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "quantile"])
def test_the_intercept_is_what_the_loss_implies(rows, loss):
    X, y = rows[0], np.exp(rows[1] / 5)
    predicted = Regressor(loss=loss, quantile=0.8, effort="fast").fit(X, y).predict(X)
    if loss == "quantile":
        assert np.mean(y <= predicted) == pytest.approx(0.8, abs=0.003)
    else:
        assert predicted.mean() == pytest.approx(y.mean(), rel=1e-6)


@pytest.mark.parametrize(
    ("loss", "extremes"),
    [("squared_error", [9999]), ("squared_error", [-999, 500, 7e4]), ("poisson", [3000])],
)
def test_extreme_targets_keep_the_shape_and_count_in_the_mean(rows, loss, extremes):
    X, y, new = rows
    y = y + 5
    y[: len(extremes)] = extremes
    with pytest.warns(UserWarning, match=f"{max(extremes):,.0f}.*huber"):
        model = Regressor(loss=loss, effort="fast").fit(X, y)
    assert np.corrcoef(model.predict(new), smooth(new))[0, 1] > 0.98
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=1e-6)


@pytest.mark.filterwarnings("error")
def test_extreme_targets_that_a_feature_explains_are_fitted(rows):
    X, y, _ = rows
    X[:, 3] = np.arange(len(X)) < 12
    y = y + 1000 * X[:, 3]
    assert Regressor().fit(X, y).predict(X[:12]) == pytest.approx(y[:12], rel=0.1)


@pytest.mark.parametrize("options", [{}, {"smoothing": 1e6}])
def test_a_fit_that_ends_as_a_constant_warns(rows, options):
    X, y = np.tile(rows[0][:100], (2, 1)), np.repeat([0.0, 1.0], 100)
    with pytest.warns(UserWarning, match="constant"):
        assert_allclose(Regressor(**options).fit(X, y).predict(X), 0.5, atol=1e-3)


def test_a_threshold_is_fitted_as_sharply_as_the_rows_allow(rng):
    X = rng.normal(size=(12_000, 5))
    y = (X[:, 0] > 0.6) | (X[:, 3] < -1.1)
    model = Classifier().fit(X[:2000], y[:2000] ^ (rng.random(2000) < 0.01))
    assert np.mean(model.predict(X[2000:]) != y[2000:]) < 0.003
    assert "jump in 'x0', 'x3'" in str(model.report_)


def test_a_step_in_a_regression_is_sharp(rows):
    X, y, new = rows
    model = Regressor().fit(X, y + 12 * (X[:, 3] > 0.4))
    new[:, 3] = np.resize([0.39, 0.41], len(new))
    assert rmse(smooth(new) + 12 * (new[:, 3] > 0.4), model.predict(new)) < 0.8


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("shape", [np.tanh, np.sin, np.abs, np.exp])
def test_a_smooth_target_gets_no_jump(rng, shape, noise):
    X = rng.uniform(-6, 6, (1000, 2))
    model = Regressor(effort="fast").fit(X, shape(X[:, 0]) + noise * rng.normal(size=1000))
    assert "jump" not in str(model.report_)


@pytest.mark.parametrize("twice", ["column", "output"])
def test_a_copy_in_other_units_costs_no_precision(rng, twice):
    X, new = rng.random((800, 2)), rng.uniform(0.05, 0.95, (500, 2))
    y, truth = (np.sin(4 * A[:, 0]) * np.exp(A[:, 1]) for A in (X, new))
    if twice == "column":
        X, new = (np.c_[A, 3 - 2 * A[:, 0]] for A in (X, new))
    model = Regressor().fit(X, y if twice == "column" else np.c_[y, 1 - 5 * y])
    assert rmse(truth, model.predict(new).reshape(500, -1)[:, 0]) < 1e-4


@pytest.mark.parametrize("kind", ["RMSE", "pinball loss", "log loss"])
def test_the_report_and_the_bar_give_the_error_in_the_targets_units(rng, capsys, kind):
    X = rng.random((6000, 3))
    y, options = 1000 * (smooth(X) + 2 * rng.normal(size=6000)), {"effort": "fast", "verbose": 1}
    if kind == "log loss":
        model = Classifier(**options).fit(X[:3000], y[:3000] > 8000)
        error = log_loss(y[3000:] > 8000, model.predict_proba(X[3000:]))
    else:
        loss, metric = (
            ("squared_error", rmse) if kind == "RMSE" else ("quantile", mean_pinball_loss)
        )
        model = Regressor(loss=loss, **options).fit(X[:3000], y[:3000])
        error = metric(y[3000:], model.predict(X[3000:]))
    assert model.report_.validation_metric == kind
    assert model.report_.validation_error == pytest.approx(error, rel=0.1)
    shown = f"{kind} {model.report_.validation_error:.4g}"
    assert re.search(rf"(\d+)/\1 .*{re.escape(shown)}", capsys.readouterr().err)


def test_gauss_newton_does_not_overfit_noisy_classes(rng):
    X = rng.normal(size=(4500, 8))
    chances = special.expit(X[:, 0] + X[:, 1] * X[:, 2])
    y = rng.random(4500) < chances
    model = Classifier(solver="gauss_newton").fit(X[:500], y[:500])
    assert log_loss(y[500:], model.predict_proba(X[500:])) < 1.2 * log_loss(y[500:], chances[500:])


def test_gauss_newton_does_not_explode_off_the_data(rng):
    load, wear = rng.random((2, 600))
    X = np.column_stack([load, load**2 + 0.02 * wear, np.exp(load) - 0.03 * wear])
    model = Regressor(solver="gauss_newton").fit(X, wear)
    assert np.quantile(np.abs(model.predict(rng.permuted(X, axis=0)) - 0.5), 0.95) < 1.2


@pytest.mark.parametrize(("smoothing", "n_rows", "warns"), [(0, 40, 1), (0, 600, 0), (1e-6, 40, 0)])
def test_more_unknowns_than_rows_need_a_penalty(rows, smoothing, n_rows, warns):
    with warnings.catch_warnings(record=True, action="always") as caught:
        Regressor(2, smoothing=smoothing, max_iter=2).fit(rows[0][:n_rows], rows[1][:n_rows])
    assert sum("unknowns" in str(warning.message) for warning in caught) == warns


def test_few_noisy_rows_match_ridge_and_report_their_error(rng):
    """With hyperparameters shared by the folds, a Gaussian process gave 1.4 and 0.45."""
    ratios = []
    for _ in range(4):
        X = rng.random((2080, 10))
        y = X[:, :4] @ [4, 3, 2, 1] + 2 * X[:, 0] ** 2 + rng.normal(size=len(X))
        model = Regressor().fit(X[:80], y[:80])
        error = rmse(y[80:], model.predict(X[80:]))
        ridge_error = rmse(y[80:], RidgeCV().fit(X[:80], y[:80]).predict(X[80:]))
        ratios.append([error / ridge_error, model.report_.validation_error / error])
    over_ridge, reported_over_actual = np.mean(ratios, axis=0)
    assert over_ridge < 1.15
    assert reported_over_actual == pytest.approx(1, abs=0.25)


@pytest.mark.filterwarnings("ignore:No fit predicted")
def test_standard_deviation_covers_an_undetected_signal(rng):
    X = rng.random((1030, 8))
    y = np.sin(9 * X.sum(axis=1))
    mean, std = Regressor(effort="fast").fit(X[:30], y[:30]).predict(X[30:], return_std=True)
    assert np.mean(np.abs(mean - y[30:]) < 2 * std) > 0.7


def test_noise_that_a_process_interpolates_is_not_extrapolated():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(2050, 12))
    y = 1.5 * X[:, 0] + X[:, 1] + rng.normal(size=len(X))
    model = Regressor(solver="kernel").fit(X[:50], y[:50])
    clipped = X[50:].clip(X[:50].min(axis=0), X[:50].max(axis=0))
    assert_allclose(model.predict(X[50:]), model.predict(clipped))


def test_intervals_cover_new_groups_with_group_level_features(rng):
    groups = np.append(np.arange(800) // 20, 40 + np.arange(2000))
    coverages = []
    for _ in range(5):
        X = np.column_stack([rng.normal(size=(2040, 4))[groups], rng.normal(size=len(groups))])
        y = X[:, 0] + X[:, 4] + rng.normal(size=2040)[groups] + rng.normal(0, 0.3, len(X))
        model = Regressor().fit(X[:800], y[:800], groups=groups[:800])
        lower, upper = model.predict_interval(X[800:], coverage=0.9).T
        coverages.append(np.mean((lower <= y[800:]) & (y[800:] <= upper)))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.06)


def test_copies_within_groups_do_not_flatter_the_reported_error():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2150, 5))
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=len(X))
    groups = np.repeat(np.arange(150), rng.integers(1, 7, 150))
    model = Regressor().fit(X[groups], y[groups], groups=groups)
    assert model.report_.validation_error > 0.9
    assert rmse(y[150:], model.predict(X[150:])) < 1.25


@pytest.mark.filterwarnings("ignore:.*extreme values")
def test_standard_deviation_of_heavy_tailed_claims_matches_the_error(rng):
    X = pd.DataFrame({"age": rng.random(6000), "years": np.exp(rng.uniform(-6, 0, 6000))})
    frequency = np.exp(1 - 2 * X["age"]) * X["years"]
    y = np.array([rng.lognormal(7, 1.5, count).sum() for count in rng.poisson(frequency)])
    model = Regressor(loss="tweedie", exposure="years").fit(X[:3000], y[:3000])
    mean, std = model.predict(X[3000:], return_std=True)
    error = rmse(frequency[3000:] * np.exp(7 + 1.5**2 / 2), mean)
    assert 1 / 3 < np.sqrt(np.mean(std**2)) / error < 3
