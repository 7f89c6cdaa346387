"""What the automatic search does differently on many rows."""

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.metrics import root_mean_squared_error as rmse

from sepspline import SeparableSplineClassifier as Classifier
from sepspline import SeparableSplineRegressor as Regressor
from sepspline.solvers.adam.run import AdamRun


def truth(X):
    return np.sin(6 * X[:, 0] * X[:, 1]) + X[:, 2] ** 2


def test_ten_times_the_rows_lower_the_error_by_30_percent(rng):
    X, new = rng.random((1_000_000, 3)), rng.random((5000, 3))
    y = truth(X) + rng.normal(size=len(X))
    few, many = (
        rmse(truth(new), Regressor().fit(X[:n], y[:n]).predict(new)) for n in (100_000, len(X))
    )
    assert many < min(0.7 * few, 0.022)


def test_run_that_diverges_keeps_its_best_checkpoint(rng, monkeypatch):
    X = rng.random((70_000, 3))
    get_ensemble = AdamRun.get_ensemble
    monkeypatch.setattr(
        AdamRun, "get_ensemble", lambda r: get_ensemble(r) if r._step < 400 else None
    )
    model = Regressor().fit(X, truth(X) + rng.normal(0, 0.3, len(X)))
    assert rmse(truth(X), model.predict(X)) < 0.03


def test_classes_that_first_appear_late_are_read(rng):
    X = np.sort(rng.random((250_000, 1)), axis=0)
    y = np.array([7, -3, 100])[(3 * X[:, 0]).astype(int)]
    model = Classifier(effort="fast", n_jobs=2).fit(X, y)
    assert_array_equal(model.classes_, [-3, 7, 100])
    assert_array_equal(model.predict([[0.1], [0.5], [0.9]]), [7, -3, 100])
