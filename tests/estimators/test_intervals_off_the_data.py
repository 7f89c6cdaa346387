"""Intervals on rows unlike those of training, rows given for validation, and bands on effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sepspline import SeparableSplineRegressor, load, save


def fast():
    return SeparableSplineRegressor(effort="fast", n_jobs=1)


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def width(model, X):
    return np.diff(model.predict_interval(X)).mean()


def test_new_clusters_are_covered_and_known_ones_stay_narrow(rng, tmp_path):
    def runs(count):
        settings, times = rng.random((count, 3)).repeat(25, 0), np.tile(np.arange(25) / 25, count)
        luck = 0.3 * rng.normal(size=count).repeat(25) + 0.03 * rng.normal(size=len(times))
        return np.column_stack([settings, times]), settings[:, 0] * np.sin(3 * times) + luck

    (X, y), (new, truth) = runs(40), runs(100)
    model = fast().fit(X, y)
    assert "clusters" in str(model.report_)
    assert covered(model, new, truth) > 0.8
    assert width(model, X) < width(model, new) / 2
    save(model, tmp_path / "model")
    both = np.vstack([X, new])
    assert_array_equal(
        load(tmp_path / "model").predict_interval(both), model.predict_interval(both)
    )


def test_later_dates_are_covered(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=700), "price": rng.random(700)})
    y = 0.1 * rng.normal(size=700).cumsum() + X["price"].to_numpy() + 0.1 * rng.normal(size=700)
    model = fast().fit(X[:600], y[:600])
    assert "later dates in 'day'" in str(model.report_)
    assert covered(model, X[600:], y[600:]) > 0.75
    assert width(model, X[:600]) < width(model, X[600:620]) < width(model, X[680:])


@pytest.fixture(scope="module")
def holed():
    """A model, and the new rows in and around a hole in its design."""
    rng = np.random.default_rng(0)
    X = rng.random((1500, 2))
    y = np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + 0.02 * rng.normal(size=len(X))
    hole, seen = np.hypot(*(X - 0.5).T) < 0.3, np.arange(len(X)) < 500
    model = SeparableSplineRegressor(n_jobs=1).fit(X[seen & ~hole], y[seen & ~hole])
    return model, (X[hole], y[hole]), (X[~seen & ~hole], y[~seen & ~hole])


def test_intervals_widen_in_a_hole(holed):
    model, inside, around = holed
    assert 0.85 < covered(model, *around) < 0.97
    assert width(model, inside[0]) > 1.5 * width(model, around[0])


@pytest.mark.xfail(reason="the deviation leaves out the error of a blend's low-rank members")
def test_a_hole_is_covered(holed):
    assert covered(holed[0], *holed[1]) > 0.7


def test_an_amount_gets_a_skewed_interval_that_is_never_negative(rng):
    X = rng.random((3000, 2))
    y = np.exp(2 * X[:, 0] + rng.normal(size=len(X)))
    model = fast().fit(X[:1000], y[:1000])
    (low, high), mean = model.predict_interval(X).T, model.predict(X)
    assert (low >= 0).all() and (low <= mean).all() and (mean <= high).all()
    assert np.median((high - mean) / (mean - low)) > 1.5
    assert 0.86 < covered(model, X[1000:], y[1000:]) < 0.95


def test_validation_rows_set_the_intervals_and_are_not_trained_on(rng):
    X, training = rng.random((3000, 2)), np.arange(3000) < 500
    truth = np.sin(4 * X[:, 0]) + X[:, 1]
    y = truth + np.where(training, 0.05, 0.5) * rng.normal(size=len(X))
    model = fast().fit(X[:500], y[:500], X_val=X[500:1000], y_val=y[500:1000])
    assert model.report_.n_rows == 500
    assert np.std(model.predict(X) - truth) < 0.1
    assert 0.85 < covered(model, X[1000:], y[1000:]) < 0.95


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"X_val": np.ones((5, 2))}, "together"),
        ({"X_val": np.ones((5, 3)), "y_val": np.ones(5)}, "X_val has 3 columns"),
        ({"X_val": np.ones((5, 2)), "y_val": np.ones(4)}, "X_val and y_val.*5 and 4"),
        ({"X_val": np.ones((5, 2)), "y_val": np.full(5, np.nan)}, "X_val and y_val.*NaN"),
    ],
)
def test_bad_validation_rows_are_named(wave, given, cause):
    with pytest.raises(ValueError, match=cause):
        fast().fit(*wave, **given)


def test_band_of_a_group_level_feature_has_the_cluster_standard_error(rng):
    groups = np.repeat(np.arange(200), 20)
    X = pd.DataFrame({"urban": (np.arange(200) % 2)[groups].astype(str), "age": rng.random(4000)})
    y = X["age"] + (X["urban"] == "1") + rng.normal(size=200)[groups] + 0.3 * rng.normal(size=4000)
    band = fast().fit(X, y, groups=groups).effect_interval("urban")
    assert np.mean(band.upper - band.lower) == pytest.approx(2 * 1.645 / np.sqrt(100), rel=0.35)


def test_offset_keeps_the_bound_of_a_non_negative_target(rng):
    X = pd.DataFrame({"x": rng.random(600), "baseline": rng.uniform(0.2, 5, 600)})
    y = np.maximum(X["baseline"] + X["x"] + rng.normal(size=600), 0)
    model = fast().set_params(offset="baseline").fit(X, y)
    assert model.predict_interval(X)[:, 0].min() == 0


def test_bands_hold_the_true_effects_and_are_wider_for_a_rare_level(rng):
    level, x = rng.permutation(np.repeat(["common", "rare"], [2000, 50])), rng.random(2050)
    y = np.sin(4 * x) + (level == "rare") + 0.5 * rng.normal(size=len(x))
    model = fast().fit(pd.DataFrame({"level": level, "x": x}), y)
    curve, half = model.effect_interval("x"), model.effect_interval("x", coverage=0.5)
    truth = np.sin(4 * curve.values) + 50 / 2050
    assert np.mean((curve.lower < truth) & (truth < curve.upper)) > 0.75
    assert (half.upper < curve.upper).all() and np.mean(curve.upper - curve.lower) < 0.25
    levels = model.effect_interval("level")
    widths = dict(zip(levels.values, levels.upper - levels.lower, strict=True))
    assert widths["rare"] == pytest.approx(2 * 1.645 * 0.5 / np.sqrt(50), rel=0.5)
    assert widths["rare"] > 3 * widths["common"]
