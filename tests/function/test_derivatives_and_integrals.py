import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hand_built import (
    LEVELS,
    mixed_function,
    mixed_rows,
    numeric_function,
    polynomial,
    random_function,
    uniform_rows,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize
from scipy.interpolate import NdBSpline

from sepspline.basis import PeriodicBasis


def as_tensor_spline(f):
    tensor = np.einsum("ir,jr,kr,r...->ijk...", *f.coefficients, f.weights) + f.intercept
    knots = tuple(basis.knot_vector for basis in f.bases)
    return NdBSpline(knots, tensor, tuple(basis.degree for basis in f.bases))


@pytest.mark.parametrize(
    ("degrees", "rank", "outputs"),
    [((3, 2, 5), 5, None), ((3, 1, 2), 32, "ab"), ((0, 3, 3), 19, None)],
)
def test_derivatives_match_scipy_inside_and_at_the_bounds(degrees, rank, outputs):
    f = numeric_function(degrees, rank, outputs=outputs)
    X = np.vstack([uniform_rows(f, 30), list(itertools.product(*f.bounds))])
    reference, steps = as_tensor_spline(f), np.eye(3, dtype=int)
    assert_allclose(f(X), reference(X), atol=1e-11)
    for i in range(3):
        assert_allclose(f.gradient(X)[:, i], reference(X, nu=steps[i]), atol=1e-10)
        for j in range(3):
            orders = steps[i] + steps[j]  # SciPy overruns a buffer where they pass a degree
            expected = 0 if (orders > degrees).any() else reference(X, nu=orders)
            assert_allclose(f.hessian(X)[:, i, j], expected, atol=1e-8)


@pytest.mark.parametrize("outputs", [None, "abc"])
def test_a_single_point_drops_the_first_axis(outputs):
    f = numeric_function(outputs=outputs)
    X = uniform_rows(f, 3)
    for call in (f, f.gradient, f.hessian, lambda rows: f.shap_values(rows).values):
        assert_array_equal(call(X[1]), call(X)[1])
        assert_array_equal(call(list(X[1])), call(X)[1])
        assert call(X[:0]).shape == (0, *call(X).shape[1:])


def test_gradient_of_every_kind_of_feature_matches_finite_differences():
    f = mixed_function("ab")
    X = mixed_rows(f, 20)
    X.loc[1, ["size", "hour"]] = 7.0, -30.0  # extrapolated, and wrapped
    gradient, hessian = f.gradient(X), f.hessian(X)
    for d, step, length in [(0, 1e-5, 1e-5), (1, 1e-4, 1e-4), (3, pd.Timedelta(1, "s"), 1)]:
        name = f.feature_names[d]
        ahead, behind = (X.assign(**{name: X[name] + sign * step}) for sign in (1, -1))
        assert_allclose(gradient[:, d], (f(ahead) - f(behind)) / (2 * length), 1e-6, 1e-12)
        bend = (f.gradient(ahead) - f.gradient(behind)) / (2 * length)
        assert_allclose(hessian[:, d], bend, 1e-5, 1e-9)
    assert not gradient[:, 2].any()
    assert not gradient[::5, 0].any()


def test_extrapolation_rules_hold_for_derivatives():
    outside = np.array([5.0, 0.0, 0.0])
    assert numeric_function().gradient(outside)[0] == 0
    strict = numeric_function(extrapolation="error")
    for call in (strict.gradient, strict.hessian, strict.shap_values):
        with pytest.raises(ValueError, match=r"'x0'.*outside its bounds"):
            call(outside)
        with pytest.raises(ValueError, match="'x1'"):
            call([0, np.inf, 0])
        call(np.zeros(3))
    assert_array_equal(strict.gradient(np.zeros(3)), numeric_function().gradient(np.zeros(3)))
    assert np.isfinite(numeric_function(extrapolation="linear").hessian(np.full(3, 1e308))).all()


def test_a_zero_factor_does_no_harm():
    f = polynomial([[1, 1, 1]], [1])
    assert_allclose(f.gradient([0, 0.5, 0.5]), [0.25, 0, 0], atol=1e-15)


def test_minimize_finds_the_bottom_of_a_bowl():
    f = polynomial([[2, 0], [1, 0], [0, 2], [1, 1]], [1, -1, 1, 0.5])
    bottom = np.linalg.solve([[2, 0.5], [0.5, 2]], [1, 0])
    found = optimize.minimize(f, [1.0, -1.0], jac=f.gradient, bounds=f.bounds)
    assert_allclose(found.x, bottom, atol=1e-5)
    found = optimize.minimize(f, [0.5, 0.5], jac=f.gradient, hess=f.hessian, method="trust-exact")
    assert_allclose(found.x, bottom, atol=1e-8)


def test_threads_share_a_function_and_a_used_one_pickles():
    f = numeric_function()
    X = uniform_rows(f, 60_000)
    expected = f.gradient(X)
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(np.vstack(list(pool.map(f.gradient, np.split(X, 30)))), expected)
    assert_array_equal(pickle.loads(pickle.dumps(f)).gradient(X[:5]), expected[:5])


def test_integral_of_a_polynomial():
    f = polynomial([[2, 1], [0, 3]], [3, 4], 0, 2)
    assert f.integrate() == pytest.approx(8 * 2 + 2 * 16)
    assert f.integrate([(0, 1), (1, 2)]) == pytest.approx(1.5 + 15)
    assert f.integrate({"x0": (1, 0)}) == pytest.approx(-(2 + 16))


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "periodic"])
def test_integral_beyond_the_bounds_matches_quadrature(extrapolation):
    if extrapolation == "periodic":
        f = random_function([PeriodicBasis(np.array([1, 1.3, 2, 2.5]))], 3)
    else:
        f = numeric_function((3,), extrapolation=extrapolation)
    x = np.linspace(-2.2, 3.1, 100_001)
    assert f.integrate([(-2.2, 3.1)]) == pytest.approx(integrate.simpson(f(x[:, None]), x=x), 1e-8)


def test_integral_sums_over_levels_and_takes_dates():
    f = mixed_function("ab")
    assert_allclose(f.integrate(), sum(f.fix({"colour": level}).integrate() for level in LEVELS))
    assert_allclose(f.integrate(f.bounds), f.integrate())
    dates = pd.Timestamp("1970-01-02"), np.datetime64("1970-01-04")
    assert_allclose(f.integrate({"day": dates}), f.integrate({"day": (86_400, 3 * 86_400)}))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ([(0, 1)], "3 entries"),
        ({"x0": 1}, "'x0' must be .low, high"),
        ({"x0": (0, np.inf)}, "finite"),
        ({"x0": (0, 2)}, "outside its bounds"),
        ({"y": (0, 1)}, "no feature named 'y'"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        numeric_function(extrapolation="error").integrate(bounds)


@pytest.mark.parametrize("outputs", [None, "ab"])
def test_fixing_features_gives_the_same_values(outputs):
    f = mixed_function(outputs)
    X = mixed_rows(f, 10)
    for held in [
        {"colour": "blue", "size": 9.0},
        {"size": np.nan, "hour": np.nan},
        {"day": pd.Timestamp("1970-01-03")},
    ]:
        g = f.fix(held)
        assert g.feature_names == tuple(name for name in X if name not in held)
        assert_allclose(g(X), f(X.assign(**held)))
    nothing_left = f.fix(X.iloc[1].to_dict())
    assert_allclose(nothing_left.mean(), f(X)[1])
    assert_allclose(nothing_left(np.zeros(0)), f(X)[1])
    assert not np.any(nothing_left.variance())
    assert nothing_left.gradient(np.zeros((2, 0))).shape[:2] == (2, 0)


@pytest.mark.parametrize(
    ("held", "message"),
    [
        ({"colour": "pink"}, "no level 'pink'"),
        ({"size": "big"}, "'size' holds text"),
        ({"size": np.inf}, "'size'.*infinite"),
        ({"size": 1, 0: 2}, "'size' is given twice"),
        ({4: 1}, "position 4"),
    ],
)
def test_bad_fixed_values_are_refused(held, message):
    with pytest.raises(ValueError, match=message):
        mixed_function().fix(held)


def test_outputs_go_by_name_or_position():
    f = numeric_function(outputs=["a", "b"])
    X = uniform_rows(f, 5)
    assert_allclose(f.output("b")(X), f(X)[:, 1])
    assert_allclose(f.output(0).output(0)(X), f(X)[:, 0])
    with pytest.raises(ValueError, match="no output named 'c'"):
        f.output("c")


def test_factors_as_scipy_splines_rebuild_the_function():
    f = mixed_function().fix({"colour": "red", "day": None})
    X = np.random.default_rng(0).uniform([0, -50], [4, 50], (40, 2))
    products = f.factor("size")(X[:, 0]) * f.factor(1)(X[:, 1])
    assert_allclose(f.intercept + products @ f.weights, f(X))
    assert_allclose(f.factor("hour", 2)(X[:, 1]), f.factor("hour")(X[:, 1])[:, 2])
    with pytest.raises(ValueError, match="'colour' is categorical"):
        mixed_function().factor("colour", 0)
