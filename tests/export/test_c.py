"""The C file compiles without a warning, and answers as the model does."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from sepspline import (
    BSplineBasis,
    CategoricalBasis,
    PeriodicBasis,
    SeparableSpline,
    SeparableSplineRegressor,
    to_c,
)

KNOTS = np.array([-1, -0.4, 0.1, 1])
KINDS = {"categorical_features": ["code"], "periodic_features": {"hour": 24}}
QUICK = {"n_basis": 6, "max_iter": 4, **KINDS}


def assert_close(found, expected):
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), rtol=1e-9, atol=1e-12)


def policies(seed, width=1):
    """A width above 1 brings unseen levels, new missing values and values out of range."""
    rng, n = np.random.default_rng(seed), 120
    X = pd.DataFrame(
        {
            "years": rng.uniform(0.1, 2, n),
            "mass": rng.uniform(-width, width, n),
            "hour": rng.uniform(12 - 12 * width, 12 + 12 * width, n),
            "town": [f"Åby {i}" for i in rng.integers(3 * width, size=n)],
            "prior": rng.normal(0, 0.3, n),
            "code": rng.integers(3 * width, size=n) * 0.1 + 10,
            "day": pd.to_datetime(1.7e9 + rng.integers(width * 10**7, size=n), unit="s"),
            "nothing": np.nan,
        }
    )
    for at, name in enumerate(["mass", "town", "hour", "code", "day"][: 2 * width]):
        X.loc[at::11, name] = None
    return X, np.exp(
        np.sin(2 * X["mass"].fillna(0)) * (X["town"] == "Åby 1") + rng.normal(0, 0.2, n)
    )


def as_rows(model, X):
    """As the file's first comment says to pass them."""
    listed = re.findall(r'^ \*     (\d+) = (".*")$', to_c(model), re.MULTILINE)
    codes = {json.loads(level): int(code) for code, level in listed}
    town = X["town"].map(lambda level: codes.get(level, -1), na_action="ignore")
    day = (X["day"] - pd.Timestamp(0)).dt.total_seconds()
    return X.assign(town=town, day=day).to_numpy(float)


def assert_agrees(compiled, model, predict):
    X = policies(1, width=3)[0]
    (value, gradient), rows, expected = compiled(model), as_rows(model, X), predict(X)
    expected = expected.reshape(len(X), -1)
    assert_close(value(rows, expected.shape[1]), expected)
    slopes = gradient(rows, expected.shape[1])
    for name in "years", "mass", "hour", "prior":
        up, down = (predict(X.assign(**{name: X[name] + step})) for step in (1e-6, -1e-6))
        differences = (up - down).reshape(expected.shape) / 2e-6
        np.testing.assert_allclose(slopes[:, X.columns.get_loc(name)], differences, 1e-5, 1e-7)
    assert not slopes[:, [3, 5, 7]].any()


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "squared_error"},
        {"loss": "huber", "offset": "prior"},
        {"loss": "quantile", "extrapolation": "smooth"},
        {"loss": "poisson", "exposure": "years", "offset": "prior"},
        {"loss": "gamma"},
        {"loss": "tweedie", "exposure": "years"},
    ],
    ids=lambda options: options["loss"],
)
def test_regressions(compiled, regressor, options):
    model = regressor(**QUICK, **options).fit(*policies(0))
    assert_agrees(compiled, model, model.predict)


def test_several_outputs(compiled, regressor):
    X, y = policies(0)
    model = regressor(**QUICK, loss="poisson", exposure="years").fit(X, np.c_[y, y**2])
    assert_agrees(compiled, model, model.predict)


@pytest.mark.parametrize(("count", "offset"), [(2, None), (2, "prior"), (3, None)])
def test_classes(compiled, classifier, count, offset):
    X, y = policies(0)
    labels = pd.qcut(y, count, labels=["a", "b */", "c"][:count]).astype(str)
    model = classifier(**QUICK, offset=offset).fit(X, labels)
    assert_agrees(compiled, model, model.predict_proba)


def test_every_basis_and_extrapolation(compiled, rng):
    ends = ["constant", "linear", "smooth"]
    bases = [BSplineBasis(KNOTS, degree, end) for degree in range(6) for end in ends]
    bases += [*(PeriodicBasis(KNOTS, degree) for degree in (0, 2, 5)), CategoricalBasis(3)]
    tables = [1 + 0.2 * rng.normal(size=(basis.size, 37)) for basis in bases]
    f = SeparableSpline(bases, tables, rng.normal(size=(37, 2)), [1.0, -2.0])
    rows = rng.uniform(-2.5, 2.5, (300, len(bases)))
    rows[:100] = rng.choice([*KNOTS, np.nan], (100, len(bases)))
    rows[:, -1] = rng.choice([0, 1, 2, 3, -1, 0.5, np.nan], len(rows))
    value, gradient = compiled(f, "plant_2")
    assert_close(value(rows, 2), f(rows))
    assert_close(gradient(rows, 2), f.gradient(rows))


def test_a_kernel_fit_whose_terms_cancel(compiled, rng):
    X, rows = rng.random((60, 2)), rng.uniform(-0.1, 1.1, (200, 2))
    model = SeparableSplineRegressor(solver="kernel", effort="fast", n_jobs=1)
    f = model.fit(X, np.sin(3 * X[:, 0]) * X[:, 1]).function_
    assert np.abs(f.weights).sum() > 1e7
    value, gradient = compiled(model, optimise="-O2")
    assert_close(value(rows), model.predict(rows))
    np.testing.assert_allclose(gradient(rows)[..., 0], f.gradient(rows), atol=1e-4)


def test_functions_with_no_terms_or_no_features(compiled):
    line = SeparableSpline([BSplineBasis([0, 1], 1)], [[[1.0], [3.0]]], [2.0], 5.0)
    assert compiled(line.fix({0: 0.5}))[0](np.zeros((1, 0))) == 9
    constant = SeparableSpline(line.bases, [np.zeros((2, 0))], np.zeros(0), 5.0)
    assert compiled(constant)[0]([[0.3]]) == 5


def test_what_predict_refuses_is_nan(compiled, regressor, rng):
    X = rng.uniform(0.1, 1, (50, 4))
    options = {"exposure": 2, "offset": 3, "extrapolation": {0: "error"}, "bounds": {0: (0, 1)}}
    model = regressor(loss="poisson", n_basis=4, **options).fit(X, X[:, 0])
    value, gradient = compiled(model)
    assert value([[1, 9, 0, 0]]) == model.predict([[1, 9, 0, 0]]) == 0
    for at, bad in [(0, 1.01), (1, np.inf), (2, -1), (2, np.nan), (3, np.nan), (3, 101)]:
        row = np.where(np.arange(4) == at, bad, 0.5)[None]
        with pytest.raises(ValueError, match=f"x{at}"):
            model.predict(row)
        assert np.isnan(value(row)).all() and np.isnan(gradient(row)).all()


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
def test_a_level_is_found_at_either_precision(compiled, regressor, fitted):
    levels = np.array([[0.1], [0.7], [20]])
    model = regressor(categorical_features=[0]).fit(levels.repeat(5, 0).astype(fitted), range(15))
    value, expected = compiled(model)[0], model.predict(levels.astype(fitted))
    assert np.ptp(expected) > 9
    assert_close(value(levels), expected)
    assert_close(value(levels.astype(np.float32)), expected)


def test_names_stay_text(compiled, regressor):
    texts = ["*/ oops /*", "/*/", "a??/", "???)", "end\\", "*\\\n/", "\0\r\u202e", '"{{ 1 }}%s']
    X = pd.DataFrame({text: np.arange(24.0) for text in texts} | {"level": texts * 3})
    y = pd.DataFrame({text: np.arange(24.0) for text in texts[:2]})
    model = regressor(n_basis=4, max_iter=2).fit(X, y)
    quoted = re.findall(r'"(?:[^"\\\n]|\\.)*"', to_c(model))
    assert all(list(map(json.loads, quoted)).count(text) >= 3 for text in texts)
    rows = X.assign(level=np.arange(24) % 8)
    assert_close(compiled(model)[0](rows, 2), model.predict(X))


@pytest.mark.parametrize("name", ["", "2x", "a-b", "f(){}", "é", "a\n", "int", "expf", "y1", None])
def test_a_name_that_c_cannot_take_is_refused(name):
    with pytest.raises(ValueError, match="name"):
        to_c(SeparableSpline([CategoricalBasis(1)], [[[1.0]]]), name)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        to_c(SeparableSplineRegressor())
