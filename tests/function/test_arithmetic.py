"""Sums and multiples of functions, and calculus on terms that cancel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sepspline import BSplineBasis, CategoricalBasis, PeriodicBasis, SeparableSpline


def random_function(rng, extrapolation="constant", ends=None, outputs=()):
    ends = rng.uniform([-1, 0.5], [0, 2]) if ends is None else ends
    bases = [
        BSplineBasis(np.linspace(*ends, rng.integers(2, 9)), int(rng.integers(6)), extrapolation),
        PeriodicBasis(np.linspace(0, 1, rng.integers(7, 12)), int(rng.integers(4))),
        CategoricalBasis(3),
    ]
    tables = [rng.normal(size=(basis.size, 2)) for basis in bases]
    return SeparableSpline(bases, tables, rng.normal(size=(2, *outputs)), rng.normal(size=outputs))


def points(rng, low, high):
    return np.column_stack([rng.uniform(low, high, 200), rng.normal(size=200), np.arange(200) % 3])


@pytest.mark.parametrize("seed", range(12))
def test_sums_on_other_knots_degrees_and_bounds(seed):
    rng, rule = np.random.default_rng(seed), ["constant", "linear"][seed % 2]
    f, g = (random_function(rng, rule, outputs=(2,) * (seed % 3 == 0)) for _ in range(2))
    X = points(rng, -2, 3)
    found = 1 - (np.float64(2) * f - g / 4 + 3)
    assert_allclose(found(X), -2 - 2 * f(X) + g(X) / 4, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rule", ["constant", "linear", "smooth"])
def test_a_sum_under_two_rules_is_exact_within_the_bounds_of_either(rng, rule):
    f, g = random_function(rng, "smooth", (0, 1)), random_function(rng, rule, (-1, 0.7))
    X = points(rng, -1, 1)
    assert_allclose((f + g)(X), f(X) + g(X), atol=1e-4)


def test_what_cannot_be_added(rng):
    f = random_function(rng)
    with pytest.raises(ValueError, match="feature 'x0'"):
        f + f.fix({0: 0.1})
    with pytest.raises(ValueError, match="same outputs"):
        f + random_function(rng, outputs=(2,))
    with pytest.raises(ValueError, match="finite"):
        f * np.nan
    with pytest.raises(TypeError):
        f * f


def cancelling(step):
    """((x + step)(y + step) - xy) / step, which is x + y + step."""
    factors = np.array([[0.0, step], [1.0, 1.0 + step]])
    return SeparableSpline([BSplineBasis([0.0, 1.0], 1)] * 2, [factors] * 2, [-1 / step, 1 / step])


@pytest.mark.parametrize("power", [10, 20, 30, 36])
def test_terms_that_nearly_cancel_keep_their_calculus(power):
    f = cancelling(2.0**-power)
    assert f.variance("uniform") == pytest.approx(1 / 6, rel=1e-3)
    found = f.sobol_indices("uniform")
    assert_allclose([found.first_order, found.total], 0.5, atol=1e-3)
    assert_allclose(f.importances().values, 12**-0.5, rtol=1e-3)
    assert (f - f).variance() == 0


def test_lost_precision_is_an_error():
    with pytest.raises(FloatingPointError, match="cancel"):
        cancelling(2.0**-45).variance()


def test_distributions_that_calculus_cannot_serve():
    f = cancelling(0.5)
    with pytest.warns(UserWarning, match="'x0' lies outside its bounds"):
        f.mean({0: stats.norm(3, 1)})
    with pytest.raises(ValueError, match="multivariate"):
        f.mean(stats.multivariate_normal([0, 0]))
