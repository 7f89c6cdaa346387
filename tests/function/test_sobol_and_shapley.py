import itertools
import math

import numpy as np
import pytest
from hand_built import (
    mixed_function,
    mixed_grid,
    mixed_rows,
    numeric_function,
    polynomial,
    random_function,
    uniform_rows,
)
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sepspline import SeparableSpline
from sepspline.basis import BSplineBasis, CategoricalBasis, PeriodicBasis


def enumerated_variances(values, masses):
    """Var E[f | features] for every subset of features, from a full grid of values."""
    axes, variances = range(masses.ndim), {}
    mean = (values * masses).sum()
    for size in range(masses.ndim + 1):
        for kept in itertools.combinations(axes, size):
            rest = tuple(set(axes) - set(kept))
            shares = masses.sum(rest)
            variances[kept] = (((values * masses).sum(rest) / shares - mean) ** 2 * shares).sum()
    return mean, variances


@pytest.mark.parametrize("rank", [1, 6, 150])
def test_moments_and_sobol_indices_match_enumeration(rank):
    f = mixed_function("ab", rank)
    X, masses = mixed_grid(f)
    indices = f.sobol_indices()
    for k in range(2):
        mean, variances = enumerated_variances(f(X)[:, k].reshape(masses.shape), masses)
        whole = variances[0, 1, 2, 3]
        assert_allclose([f.mean()[k], f.variance()[k], indices.variance[k]], [mean, whole, whole])
        for i in range(4):
            rest = tuple(j for j in range(4) if j != i)
            assert_allclose(indices.first_order[i, k], variances[i,] / whole)
            assert_allclose(indices.total[i, k], 1 - variances[rest] / whole)
        for i, j in itertools.combinations(range(4), 2):
            pair = (variances[i, j] - variances[i,] - variances[j,]) / whole
            assert_allclose(indices.second_order[[i, j], [j, i], k], pair, atol=1e-13)


def test_sobol_indices_of_a_polynomial():
    indices = polynomial([[1, 0, 0], [1, 1, 0]], [1, 3]).sobol_indices("uniform")
    assert_allclose(indices.variance, 1 / 3 + 1)
    assert_allclose(indices.first_order, [0.25, 0, 0], atol=1e-14)
    assert_allclose(indices.total, [1, 0.75, 0], atol=1e-14)
    assert_allclose(indices.second_order, [[0, 0.75, 0], [0.75, 0, 0], [0, 0, 0]], atol=1e-14)


@pytest.mark.parametrize("weight", [1e-200, 1.0, 1e120])
def test_small_variation_about_a_large_mean_is_kept(weight):
    basis = BSplineBasis(np.array([0.0, 1]), 1)
    tables = [1 + size * np.array([[-1.0], [1.0]]) for size in (1e-8, 2e-8)]
    indices = SeparableSpline([basis] * 2, tables, [weight]).sobol_indices()
    assert_allclose(indices.first_order, [0.2, 0.8], 1e-6)


def test_constant_functions_have_indices_of_zero():
    f = numeric_function()
    doubled = [np.hstack([table, table]) for table in f.coefficients]
    for constant in [
        numeric_function(spread=0),
        numeric_function(rank=0),
        SeparableSpline(f.bases, doubled, np.r_[f.weights, -f.weights]),
    ]:
        indices = constant.sobol_indices()
        assert indices.variance == constant.variance() == 0
        assert not (indices.first_order.any() or indices.total.any() or indices.second_order.any())


@pytest.mark.parametrize("seed", range(5))
def test_indices_are_ordered_shares(seed):
    indices = numeric_function((3, 1, 0, 2), 12, seed=seed, spread=10.0**-seed).sobol_indices()
    assert indices.first_order.min() >= 0
    assert indices.second_order.min() >= 0
    assert (indices.first_order <= indices.total).all()
    assert indices.first_order.sum() <= 1 + 1e-9 <= indices.total.sum() + 2e-9


@pytest.mark.parametrize(
    "law", [stats.norm(0.4, 2), stats.norm(0.5, 1e-3), stats.beta(0.5, 0.7), stats.gamma(2, 0, 0.2)]
)
@pytest.mark.parametrize("periodic", [False, True])
def test_continuous_distributions_match_quadrature(law, periodic):
    knots = np.array([0, 0.2, 0.35, 0.7, 1])
    f = random_function([PeriodicBasis(knots) if periodic else BSplineBasis(knots, 3, "linear")], 2)
    # The substitution crowds the points into the tails.
    z = np.linspace(-7.5, 7.5, 60_001)
    values, density = f(law.ppf(stats.norm.cdf(z))[:, None]), stats.norm.pdf(z)
    mean = integrate.simpson(values * density, x=z)
    assert f.mean({"x0": law}) == pytest.approx(mean, rel=1e-7)
    variance = integrate.simpson((values - mean) ** 2 * density, x=z)
    assert f.variance([law]) == pytest.approx(variance, rel=1e-6)


def test_discrete_and_listed_distributions():
    f = polynomial([[2]], [1], 0, 40)
    assert f.mean(stats.poisson(3)) == pytest.approx(12)
    assert f.mean(stats.rv_discrete(values=([0.5, 2], [0.5, 0.5]))) == pytest.approx(2.125)
    assert f.mean([{1: 3, 3: 1}]) == pytest.approx(3)
    levels = SeparableSpline([CategoricalBasis(3)], [[[1.0], [2.0], [6.0]]])
    assert levels.mean(stats.randint(1, 3)) == pytest.approx(4)
    mixed = mixed_function()
    assert mixed.mean({"colour": {"blue": 1}}) == pytest.approx(
        mixed.fix({"colour": "blue"}).mean()
    )
    volume = 4 * 24 * 3 * 864_000
    assert mixed.mean("uniform") == pytest.approx(mixed.integrate() / volume)


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy's newer distributions")
def test_newer_scipy_distributions():
    f = numeric_function()
    assert f.mean(stats.Normal(mu=0.3, sigma=0.2)) == pytest.approx(f.mean(stats.norm(0.3, 0.2)))


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        ("normal", "'marginals', 'uniform'"),
        (["uniform"], "4 entries"),
        ({"colour": stats.norm()}, "'colour' is categorical"),
        ({"colour": {"red": -1}}, "'colour' must be non-negative"),
        ({"size": stats.norm(0, -1)}, "'size' has invalid"),
        ({"size": stats.cauchy()}, "'size' has tails too heavy"),
        ({"hour": stats.norm(0, 1e9)}, "'hour' spreads over"),
    ],
)
def test_bad_distributions_are_refused(distribution, message):
    with pytest.raises(ValueError, match=message):
        mixed_function().mean(distribution)


def test_a_distribution_must_stay_where_the_function_is_defined():
    f = numeric_function((3,), extrapolation="error")
    assert f.mean(stats.uniform(0, 1)) == pytest.approx(f.mean())
    with pytest.raises(ValueError, match="outside its bounds"):
        f.mean(stats.norm())


def test_marginalizing_averages_over_the_features():
    f = mixed_function("ab")
    X, masses = mixed_grid(f)
    values = f(X).reshape(*masses.shape, 2)
    expected = (values * masses[..., None]).sum((0, 2)) / masses.sum((0, 2))[..., None]
    assert_allclose(f.marginalize(["size", 2])(X).reshape(values.shape)[0, :, 0], expected)
    assert_allclose(f.marginalize("hour")(X), f(X.assign(hour=np.nan)))
    law = stats.uniform(3, 5)
    assert_allclose(f.marginalize("hour", law).mean(), f.mean({"hour": law}))


@pytest.mark.parametrize("distribution", ["marginals", "uniform"])
@pytest.mark.parametrize("kind", ["mixed", "odd", "one"])
def test_shapley_values_match_enumeration(kind, distribution):
    if kind == "mixed":
        f = mixed_function("ab", rank=20)
        X = mixed_rows(f, 6)
    else:
        f = numeric_function((3, 1, 5, 2, 3) if kind == "odd" else (2,))
        X = uniform_rows(f, 6)
    count, found = len(f.features), f.shap_values(X, distribution)
    expected = np.zeros_like(found.values)
    for present in itertools.product([False, True], repeat=count):
        kept, size = np.flatnonzero(present), sum(present)
        g = f.marginalize(np.flatnonzero(np.logical_not(present)), distribution)
        worth = g(X.to_numpy()[:, kept] if kind == "mixed" else X[:, kept])
        for d in range(count):
            share = 1 / (count * math.comb(count - 1, size - present[d]))
            expected[:, d] += worth * (share if present[d] else -share)
    assert_allclose(found.values, expected, atol=1e-11)
    assert_allclose(found.base_value, f.mean(distribution))
    assert_allclose(found.values.sum(axis=1) + found.base_value, f(X))


def test_shapley_values_of_many_features_sum_to_the_function():
    f = numeric_function((3,) * 61, rank=16, spread=0.2)
    X = uniform_rows(f, 5)
    found = f.shap_values(X)
    assert_allclose(found.values.sum(axis=1) + found.base_value, f(X))


def test_the_shap_package_plots_them():
    shap = pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    f = mixed_function("ab")
    X = mixed_rows(f, 12)
    explanation = f.shap_values(X).to_shap()[..., 1]
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, f(X)[:, 1])
    shap.plots.beeswarm(explanation, show=False)
    pyplot.close()
    ax = shap.plots.waterfall(explanation[1], show=False)
    texts = [text.get_text() for axes in ax.figure.axes for text in axes.get_yticklabels()]
    assert f"{X['colour'][1]} = colour" in texts
    pyplot.close("all")
