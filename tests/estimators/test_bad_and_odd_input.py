"""Bad input is refused by name; odd input simply works."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sepspline.losses import REGRESSION_LOSSES

pytestmark = pytest.mark.filterwarnings("error")

BAD_VALUES = {
    "rank": [0, 2.0, True, None, "many", 4097],
    "n_basis": [0, 3, 4.5, 10_001, [5, 5, 5], {"speed": 0}, {0: 5, "speed": 6}],
    "degree": [-1, 6, 2.5, [1, 7]],
    "knots": [5, "even", [], [1, 0], [0, 0, 1], [0, np.nan], [0, np.inf], {"speed": ["a", "b"]}],
    "smoothing": [-1, np.nan, np.inf, None, "some"],
    "solver": ["sgd", None],
    "max_iter": [0, 1.5],
    "tol": [-1, np.nan],
    "effort": ["most", 1],
    "loss": ["absolute", None],
    "quantile": [0, 1, "half"],
    "power": [0.5, 3],
    "exposure": ["speed"],
    "categorical_features": [["sped"], [2], [0.5], [True]],
    "periodic_features": [["speed"], {"sped": 1}, *({"speed": v} for v in (0, -1, np.inf, (0, 1)))],
    "bounds": [(1, 0), (0, 0), (0, np.inf), (0, None), (0, 1, 2), 1, (0, 0.5), {"sped": (0, 1)}],
    "extrapolation": ["cubic", {"speed": None}],
    "fit_intercept": ["yes", None],
    "warm_start": ["yes"],
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed"],
}


@pytest.fixture
def table(wave):
    return pd.DataFrame(wave[0], columns=["speed", "angle"]), wave[1]


@pytest.mark.parametrize("name", BAD_VALUES)
def test_a_bad_parameter_is_named(regressor, table, name):
    for value in BAD_VALUES[name]:
        with pytest.raises(ValueError, match=name):
            regressor(**{name: value}).fit(*table)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": {"angle": (0.2, 1)}},
        {"bounds": (0, 1), "knots": {"angle": [0.5, 2]}},
        {"n_basis": {"angle": 9}, "knots": [0, 0.5, 1]},
        {"periodic_features": {"angle": 1}, "categorical_features": ["angle"]},
    ],
)
def test_a_conflict_names_the_column(regressor, table, options):
    with pytest.raises(ValueError, match="'angle'"):
        regressor(**options).fit(*table)


@pytest.mark.parametrize(
    "options", [{}, {"periodic_features": {"angle": 1}}, {"categorical_features": ["angle"]}]
)
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_names_the_column(regressor, table, options, infinity):
    (X, y), model = table, regressor(max_iter=1, **options)
    soiled = X.copy()
    soiled.loc[7, "angle"] = infinity
    with pytest.raises(ValueError, match=r"'angle'.* infinity"):
        model.fit(soiled, y)
    with pytest.raises(ValueError, match=r"'angle'.* infinity"):
        model.fit(X, y).predict(soiled)


@pytest.mark.parametrize("value", [np.nan, np.inf, None, 1e151, "text"])
def test_a_bad_target_is_named(regressor, table, value):
    X, y = table
    y = pd.Series([value, *y[1:]], name="price")
    for given in (y, pd.DataFrame({"fine": table[1], "price": y})):
        with pytest.raises(ValueError, match="'price'"):
            regressor().fit(X, given)


@pytest.mark.parametrize("groups", [[1, 2], [None, *range(299)]])
def test_bad_groups_are_named(regressor, table, groups):
    with pytest.raises(ValueError, match="groups"):
        regressor().fit(*table, groups=groups)


def test_sizes_past_the_limits_are_refused(regressor, classifier, rng):
    X, y = rng.random((3, 10)), np.arange(3)
    for model, *arguments, words in [
        (regressor(), np.zeros((3, 10_001)), y, "10,001 features"),
        (regressor(loss="huber"), X, np.zeros((3, 1001)), "1000 columns"),
        (regressor(), X + 1e300, y, "'x0'.*too large"),
        (regressor(rank=256, n_basis=1000), X, y, "rank or n_basis"),
        (classifier(), np.zeros((1001, 1)), np.arange(1001), "1,001 classes"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.fit(*arguments)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_a_constant_target(regressor, wave, loss):
    X = wave[0]
    with pytest.warns(UserWarning, match="constant"):
        model = regressor(loss=loss).fit(X, np.full(len(X), 3.3))
    assert_allclose(model.predict(X), 3.3, rtol=1e-6)


@pytest.mark.parametrize("n_rows", [1, 2, 12])
def test_more_parameters_than_rows(regressor, wave, n_rows):
    X, y = (part[:n_rows] for part in wave)
    with pytest.warns(UserWarning, match="unknowns|constant"):
        model = regressor(rank=5, n_basis=30, smoothing=0).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-5)
    assert np.isfinite(model.predict(wave[0])).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes(classifier, wave, n_classes):
    X, labels = wave[0], (wave[0][:, 0] * n_classes).astype(int)
    model = classifier(smoothing=0, max_iter=100).fit(X, labels)
    assert model.score(X, labels) == 1
    assert np.isfinite(model.predict_log_proba(X)).all()


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_change_nothing(regressor, wave, loss, unit):
    X, y, model = wave[0], np.exp(wave[1]), regressor(loss=loss, max_iter=8)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X * unit, y).predict(X * unit), expected, rtol=1e-6)
    assert_allclose(model.fit(X, y * unit).predict(X) / unit, expected, rtol=1e-6)


@pytest.mark.parametrize("extrapolation", ["constant", "linear"])
def test_no_finite_input_gives_nan(regressor, classifier, rng, extrapolation):
    X = rng.random((200, 6))
    far = rng.choice([-1.7e308, -1e30, 0, 1e5, 1e155, 1.7e308], (300, 6))
    options, y = {"extrapolation": extrapolation, "max_iter": 3}, X.sum(axis=1)
    for loss in ("squared_error", "poisson"):
        model = regressor(loss=loss, **options).fit(X, y * 1e100)
        assert np.isfinite(model.predict(far)).all()
        assert not np.isnan(model.predict_interval(far)).any()
    for labels in (y > 3, y.astype(int)):
        model = classifier(**options).fit(X, labels)
        probabilities = model.predict_proba(far)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_allclose(np.log(probabilities), model.predict_log_proba(far), atol=1e-12)


def test_no_rows_give_no_predictions(regressor, classifier, wave):
    X, y = wave
    assert regressor().fit(X, y).predict_interval(X[:0]).shape == (0, 2)
    assert classifier().fit(X, y > 0).predict_proba(X[:0]).shape == (0, 2)


def test_numpy_scalars_as_parameters(regressor, wave):
    X, y = wave
    plain = {"rank": 3, "n_basis": 127, "degree": 2, "max_iter": 4, "n_jobs": 1, "random_state": 5}
    narrow = {name: np.int8(value) for name, value in plain.items()}
    expected = regressor(**plain, smoothing=0.5, periodic_features={0: 1}).fit(X, y).predict(X)
    model = regressor(
        **narrow, smoothing=np.float32(0.5), periodic_features={np.int8(0): np.int8(1)}
    )
    assert_array_equal(model.fit(X, y).predict(X), expected)
