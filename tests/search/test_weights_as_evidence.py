"""Counts, survey weights, dominant weights and copied tables under the automatic search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn.metrics import root_mean_squared_error as rmse

from sepspline import SeparableSplineClassifier as Classifier
from sepspline import SeparableSplineRegressor as Regressor


@pytest.mark.parametrize("scale", [1.0, 1 / 7919])
@pytest.mark.parametrize("columns", [["a", "b", "unused"], ["a", "b"]])
def test_contingency_table_gives_its_cell_proportions(rng, scale, columns):
    cells = pd.MultiIndex.from_product([list("xy"), list("pqr"), list("uv")])
    cells = cells.to_frame(index=False, name=["a", "b", "unused"])
    probability = np.repeat([0.95, 0.5, 0.1, 0.1, 0.5, 0.9], 2)  # no additive model has these
    successes = rng.binomial(400, probability)
    X = pd.concat([cells, cells])[columns]
    model = Classifier().fit(X, np.repeat([1, 0], 12), scale * np.r_[successes, 400 - successes])
    assert_allclose(model.predict_proba(cells[columns])[:, 1], probability, atol=0.06)
    assert model.report_.n_rows == 24


def test_survey_weights_on_discrete_features_are_not_counts(rng):
    X = rng.integers(4, size=(4000, 4))
    probability = 0.2 + 0.15 * X[:, 0]
    y = rng.random(4000) < probability
    model = Classifier().fit(X[:1000], y[:1000], rng.integers(100, 900, 1000))
    assert rmse(probability[1000:], model.predict_proba(X[1000:])[:, 1]) < 0.06


def test_soft_labels_as_pairs_of_weighted_rows(rng):
    X = rng.random((600, 2))
    probability = 0.1 + 0.8 * X[:, 0]
    soft = rng.beta(8 * probability, 8 * (1 - probability))
    model = Classifier().fit(np.vstack([X, X]), np.repeat([1, 0], 600), np.r_[soft, 1 - soft])
    assert rmse(probability, model.predict_proba(X)[:, 1]) < 0.05


@pytest.mark.parametrize("weight", [1e3, 1e12])
def test_dominant_weights_keep_the_accuracy(rng, weight):
    X = rng.random((3000, 3))
    mean = np.sin(6 * X[:, 0]) + 2 * X[:, 1]
    y = mean + 0.3 * rng.normal(size=3000)
    model = Regressor().fit(X[:1000], y[:1000], np.r_[np.full(3, weight), np.ones(997)])
    assert rmse(mean[1000:], model.predict(X[1000:])) < 0.12


def test_weights_are_capped_at_the_stated_fixed_point(rng, build_dataset):
    weights = rng.lognormal(0, 3, 400)
    cap = optimize.brentq(lambda c: 20 * np.minimum(weights, c).mean() - c, 1, weights.max())
    dataset = build_dataset(rng.random((400, 1)), rng.random(400), sample_weight=weights)
    actual = dataset.problem.shards.call(lambda shard: shard.rows.weights)
    expected = np.minimum(weights, cap)
    assert_allclose(actual, expected / expected.mean())


def test_balancing_weights_of_a_rare_class_are_not_capped(rng):
    X = rng.random((1000, 2))
    y = np.arange(1000) < 8
    weights = np.where(y, 124.0, 1.0)
    with pytest.warns(UserWarning, match="constant"):
        model = Classifier(effort="fast").fit(0 * X, y, weights)
    assert_allclose(model.predict_proba(X[:1]), 0.5, atol=1e-6)


@pytest.mark.parametrize("as_weight", [False, True])
def test_level_with_one_large_row_keeps_its_rate(rng, as_weight):
    X = pd.DataFrame({"area": [*rng.choice(list("abcd"), 3000), "fleet"]})
    years = np.r_[rng.uniform(0.2, 1, 3000), 10_000]
    claims = rng.poisson(years * np.where(X["area"] == "fleet", 0.3, 0.1))
    if as_weight:
        rate = Regressor(loss="poisson").fit(X, claims / years, years).predict(X)
    else:
        model = Regressor(loss="poisson", exposure="years").fit(X.assign(years=years), claims)
        rate = model.predict(X.assign(years=1.0))
    assert rate[-1] == pytest.approx(0.3, rel=0.1)
    assert rate[:-1].mean() == pytest.approx(0.1, rel=0.2)


def test_copied_table_gives_the_model_of_one_copy(rng):
    X = rng.random((300, 2))
    y = np.sin(5 * X[:, 0]) + 0.5 * rng.normal(size=300)
    once = Regressor(effort="fast").fit(X, y)
    copied = Regressor(effort="fast").fit(np.tile(X, (4, 1)), np.tile(y, 4))
    assert_array_equal(copied.predict_interval(X), once.predict_interval(X))
    assert copied.report_.n_rows == 1200
