"""What must hold for every solver, and with nothing chosen by the user."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor

FAST = {"effort": "fast", "n_jobs": 1}


@pytest.fixture(params=["auto", "adam", "gauss_newton"])
def options(request):
    few = {"rank": 2, "n_basis": 8, "max_iter": 10} if request.param == "gauss_newton" else {}
    return {"solver": request.param, **few, **FAST}


@pytest.fixture(params=["regression", "classes"])
def task(request, options, wave):
    X, y = wave
    if request.param == "classes":
        return SeparableSplineClassifier(**options), X, np.digitize(y, [0, 0.3])
    return SeparableSplineRegressor(**options), X, y


def test_zero_weights_their_scale_and_n_jobs_change_nothing(task, rng):
    model, X, y = task
    weights = rng.random(len(y)) * (rng.random(len(y)) < 0.8)
    kept = weights > 0
    expected = model.fit(X[kept], y[kept], weights[kept]).function_(X)
    assert model.score(X, y) > 0.8
    assert_array_equal(model.set_params(n_jobs=2).fit(X, y, weights).function_(X), expected)
    assert_allclose(model.fit(X, y, weights * 3.7e9).function_(X), expected, atol=1e-6)


def test_adaptive_knots_find_a_kink_and_a_narrow_peak(regressor, rng):
    X = rng.random((4000, 2))
    y = (np.abs(X[:, 0] - 0.317) + np.exp(-(((X[:, 0] - 0.71) / 0.015) ** 2))) * (1 + X[:, 1])
    errors = {}
    for knots in ("uniform", "adaptive"):
        model = regressor(n_basis=20, knots=knots, smoothing=1e-8).fit(X[:3000], y[:3000])
        assert [basis.size for basis in model.function_.bases] == [20, 20]
        errors[knots] = metrics.root_mean_squared_error(y[3000:], model.predict(X[3000:]))
    assert errors["adaptive"] < errors["uniform"] / 3


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_warm_start_goes_on_from_the_last_fit(regressor, wave, loss):
    X, y = wave[0], 1000 * np.exp(wave[1])
    model = regressor(loss=loss, max_iter=3, warm_start=True)
    first, knots = model.fit(X, y).history_, model.function_.bases[0].knots
    second = model.fit(X, y).history_
    assert second[0] < 1.001 * first[-1]
    assert second[-1] < first[-1]
    assert model.fit(X[:100], y[:100]).score(X, y) > 0.9
    assert_array_equal(model.function_.bases[0].knots, knots)
    assert clone(model).fit(X, y).history_ == first


def test_a_warm_start_refuses_what_it_cannot_go_on_from(classifier, wave):
    X, labels = wave[0], np.digitize(wave[1], [0, 0.3])
    model = classifier(warm_start=True, max_iter=2).fit(X, labels)
    with pytest.raises(ValueError, match="features"):
        model.fit(X[:, :1], labels)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X, labels + 1)


@pytest.mark.parametrize(
    "change",
    [
        {"rank": 3},
        {"n_basis": 5},
        {"degree": 1},
        {"knots": [0.5]},
        {"bounds": (-1, 2)},
        {"periodic_features": {0: 1}},
        {"categorical_features": [0]},
        {"extrapolation": "error"},
        {"loss": "gamma"},
    ],
    ids=str,
)
def test_a_warm_start_ignores_no_changed_parameter(regressor, wave, change):
    X, y = wave[0], np.exp(wave[1])
    model = regressor(warm_start=True, max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(**change).fit(X, y)
    assert model.set_params(warm_start=False).fit(X, y).set_params(warm_start=True).fit(X, y)


def test_a_warm_start_holds_new_rows_to_the_bounds(regressor, wave):
    model = regressor(warm_start=True, max_iter=1, bounds=(0, 1)).fit(*wave)
    with pytest.raises(ValueError, match="outside its bounds"):
        model.fit(2 * wave[0], wave[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"knots": "adaptive", "periodic_features": {0: 24}}])
def test_a_column_that_varies_by_rounding_alone(wave, rng, options):
    (X, y), jitter = wave, 1 + 2e-16 * rng.integers(4, size=300)
    model = SeparableSplineRegressor(n_basis=9, degree=5, **options, **FAST)
    assert model.fit(np.c_[jitter, X], y).score(np.c_[jitter, X], y) > 0.9


@pytest.mark.parametrize("kind", [SeparableSplineRegressor, SeparableSplineClassifier])
def test_estimator_checks_with_automatic_choices(kind):
    why = "a repeated row may be held out or batched apart from its copies; a weighted one may not"
    excused = {"check_sample_weight_equivalence_on_dense_data": why}
    results = check_estimator(
        kind(**FAST), expected_failed_checks=excused, on_fail=None, on_skip=None
    )
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def read_table(folder, entry, n_rows):
    X = pd.read_csv(folder / entry["file"])
    X = X.sample(min(n_rows, len(X)), random_state=0)
    return X, X.pop(entry["target"])


def test_every_public_table_fits_as_it_is_read(data_dir):
    for name, entry in json.loads((data_dir / "index.json").read_text()).items():
        if "exposure" in entry:
            continue
        X, y = read_table(data_dir, entry, 800)
        options = {"categorical_features": entry["categorical"], **FAST}
        if entry["task"] in ("binary", "multiclass"):
            model, baseline = SeparableSplineClassifier(**options), y.value_counts(True).max()
        else:
            loss = "poisson" if entry["task"] == "count" else "squared_error"
            model = SeparableSplineRegressor(
                loss=loss, periodic_features=entry["periodic"], **options
            )
            baseline = 0.15
        assert model.fit(X[200:], y[200:]).score(X[:200], y[:200]) > baseline, name


def test_claim_frequencies_in_cross_validation(data_dir):
    X, claims = read_table(data_dir, {"file": "car_claims.csv.gz", "target": "numclaims"}, 20_000)
    model = SeparableSplineRegressor(loss="poisson", exposure="exposure", **FAST)
    expected = cross_val_predict(model, X, claims, cv=2)
    flat = X["exposure"] * claims.sum() / X["exposure"].sum()
    deviance, flat_deviance = (metrics.mean_poisson_deviance(claims, p) for p in (expected, flat))
    assert deviance < 1.005 * flat_deviance


def test_pairs_are_found_among_features_with_few_values_and_gross_outliers(data_dir):
    X, y = read_table(
        data_dir, json.loads((data_dir / "index.json").read_text())["diamonds"], 50_000
    )
    model = SeparableSplineRegressor(interaction_cst="pairwise").fit(X, y)
    assert model.report_.validation_error < 700  # an additive fit leaves 1,000
