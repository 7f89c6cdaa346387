"""Weights mean repeated rows, whatever their scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sepspline.features.planning.summary import common_unit

TASKS = ["squared_error", "huber", "quantile", "poisson", "gamma", "tweedie", "binary", "softmax"]


@pytest.fixture
def table(wave, rng):
    X, _ = wave
    gappy = np.where(rng.random(len(X)) < 0.1, np.nan, X[:, 1])
    return pd.DataFrame({"a": X[:, 0], "b": gappy, "c": rng.zipf(1.5, len(X)).astype(str)})


@pytest.fixture(params=TASKS)
def task(request, regressor, classifier, wave):
    """An estimator and its targets."""
    name, y = request.param, wave[1]
    options = {"smoothing": 1e-3, "max_iter": 10}
    if name in ("binary", "softmax"):
        return classifier(**options), np.digitize(y, [0.2] if name == "binary" else [0, 0.3])
    return regressor(loss=name, **options), np.exp(y)


def probe(model, table):
    """The function at the rows, and where a value is missing or a level is new."""
    return model.function_(pd.concat([table, table[:5].assign(a=np.nan, c="new")]))


@pytest.mark.parametrize("least", [0, 2])
def test_an_integer_weight_equals_repeated_rows(task, table, rng, least):
    (model, y), weights = task, rng.integers(least, 5, len(table))
    rows = np.repeat(np.arange(len(y)), weights)
    expected = probe(model.fit(table.iloc[rows], y[rows]), table)
    repeated = model.function_.features
    assert_allclose(probe(model.fit(table, y, weights), table), expected, atol=1e-6)
    assert_allclose(model.function_.bases[0].knots, repeated[0].basis.knots, rtol=1e-12)
    assert model.function_.features[2].levels == repeated[2].levels


def test_rescaling_all_weights_changes_nothing(task, table, rng):
    (model, y), weights = task, rng.random(len(table))
    expected = probe(model.fit(table, y, weights), table)
    for scale in (1e-200, 1e200):
        assert_allclose(probe(model.fit(table, y, weights * scale), table), expected, atol=1e-6)


def test_a_zero_weight_drops_its_row_whatever_it_holds(task, table):
    model, y = task
    expected = probe(model.fit(table[3:], y[3:]), table)
    soiled, y = table.copy(), y.copy()
    soiled.loc[:2, "a"], soiled.loc[:2, "c"], y[:3] = [np.inf, np.nan, 1e9], "junk", -77
    assert_array_equal(probe(model.fit(soiled, y, np.arange(len(y)) >= 3), table), expected)


@pytest.mark.filterwarnings("error")
def test_weights_may_span_every_magnitude(regressor, wave, rng):
    X, y = wave
    model = regressor().fit(X, y, 10 ** rng.uniform(-200, 200, len(y)))
    assert np.isfinite(model.predict([[0.5, np.nan]])).all()


def test_missing_values_may_hold_all_but_a_trace_of_the_weight(regressor, wave, rng):
    (X, y), trace = wave, np.arange(300) < 10
    X[~trace, 0] = np.nan
    for _ in range(5):
        model = regressor(max_iter=1).fit(X, y, np.where(trace, 1e-30, rng.random(300)))
        assert model.function_.features[0].marginal.probabilities[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("weights", "unit"),
    [([1, 5], 1), ([4, 6, 9], 1), ([0.4, 0.6], 0.2), ([7, 7], 7), ([1, np.pi], None)],
)
def test_common_unit(weights, unit):
    assert common_unit(np.array(weights, float)) == pytest.approx(unit)


@pytest.mark.parametrize(
    "weights",
    [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [0, 0, 0], [1, 1], list("abc"), [1e308] * 3],
)
def test_bad_weights_are_named(regressor, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        regressor().fit([[0], [1], [2]], [0, 1, 2], weights)
