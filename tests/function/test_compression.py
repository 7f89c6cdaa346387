import numpy as np
import pytest
from hand_built import (
    mixed_function,
    mixed_grid,
    mixed_rows,
    numeric_function,
    polynomial,
    uniform_rows,
)
from numpy.testing import assert_allclose

from sepspline import SeparableSpline
from sepspline.basis import BSplineBasis


def ensemble_of(f, copies, noise):
    """An average of noisy copies, each with its own scales."""
    random = np.random.default_rng(1)
    tables = [np.tile(table, copies) for table in f.coefficients]
    tables = [table + noise * random.normal(size=table.shape) for table in tables]
    scales = random.uniform(0.5, 2, copies * f.rank)
    weights = (np.concatenate([f.weights] * copies).T / (copies * scales)).T
    tables[0] = tables[0] * scales
    return SeparableSpline(f.features, tables, weights, f.intercept, f.output_names)


def relative_error(f, g, X):
    return np.sqrt(np.mean((f(X) - g(X)) ** 2, axis=0)) / f(X).std(axis=0)


@pytest.mark.parametrize("on_rows", [False, True])
def test_repeated_terms_merge_exactly(on_rows):
    f = ensemble_of(numeric_function(rank=3), 5, 0)
    X = uniform_rows(f, 300)
    g = f.compress(tol=1e-9, X=X if on_rows else None)
    assert g.rank == 3
    assert relative_error(f, g, X) < 2e-9


@pytest.mark.parametrize("outputs", [None, "ab"])
def test_tol_holds_over_the_marginals(outputs):
    f = ensemble_of(mixed_function(outputs, rank=3), 8, 0.02)
    X, masses = mixed_grid(f)
    g = f.compress(tol=0.02)
    assert g.rank <= 5
    assert np.all(masses.ravel() @ (f(X) - g(X)) ** 2 <= 0.02**2 * f.variance())
    assert (g.feature_names, g.output_names) == (f.feature_names, f.output_names)


@pytest.mark.parametrize("outputs", [None, "ab"])
def test_tol_holds_on_all_given_rows(outputs):
    f = ensemble_of(mixed_function(outputs, rank=3), 8, 0.02)
    X = mixed_rows(f, 500 if outputs else 12_000)
    g = f.compress(tol=0.02, X=X)
    assert g.rank <= 5
    assert np.all(relative_error(f, g, X) <= 0.02)


def test_two_features_compress_as_well_as_a_singular_value_decomposition():
    f = numeric_function((3, 3), rank=12, spread=1)
    axes = [low + (high - low) * (np.arange(150) + 0.5) / 150 for low, high in f.bounds]
    X = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    singular = np.linalg.svd(f(X).reshape(150, 150), compute_uv=False) / 150
    for rank in (1, 2, 3):
        g = f.compress(rank)
        assert g.rank == rank
        assert np.std(f(X) - g(X)) <= 1.01 * np.linalg.norm(singular[rank:])


def test_given_rows_are_fitted_more_closely():
    f = numeric_function(rank=10)
    X = uniform_rows(f, 1000) / 3
    assert relative_error(f, f.compress(3, X=X), X) < relative_error(f, f.compress(3), X) / 2


def test_few_rows_are_not_merely_passed_through():
    f = ensemble_of(numeric_function((3,) * 5, rank=4, spread=0.3), 6, 0.1)
    X, fresh = uniform_rows(f, 60), uniform_rows(f, 2000, seed=1)
    assert relative_error(f, f.compress(4, X=X), fresh) < 2 * relative_error(
        f, f.compress(4), fresh
    )


@pytest.mark.parametrize("arguments", [{"rank": 3}, {"tol": 0.003}])
@pytest.mark.parametrize("level", [-3, 0, 2])
def test_the_intercept_does_not_trap_the_search(arguments, level):
    # A term that is nearly additive, against a large intercept, is a poor local minimum here.
    basis, x = BSplineBasis(np.linspace(-1, 1, 33), 1), np.linspace(-1, 1, 33)
    first = np.column_stack([np.abs(x), np.sin(2 * np.pi * x), x**2, x**0])
    second = np.column_stack([np.abs(x), np.cos(2 * np.pi * x), x, level * x**0])
    mixing = np.random.default_rng(0).normal(size=(4, 8))
    f = SeparableSpline([basis] * 2, [first @ mixing, second @ np.linalg.pinv(mixing).T])
    g = f.compress(**arguments)
    assert g.rank == 3
    assert relative_error(f, g, uniform_rows(f, 500)) < 0.003
    assert np.square(g.weights).sum() == pytest.approx(g.variance() + (g.mean() - g.intercept) ** 2)


def test_terms_come_in_order_with_unit_factors():
    f = polynomial([[1, 0], [0, 1], [1, 1]], [1, 5, -6])
    g = f.compress(rank=10)
    assert_allclose(np.abs(g.weights), [5 / np.sqrt(3), 6 / 3, 1 / np.sqrt(3)])
    X = uniform_rows(f, 20)
    assert_allclose(g(X), f(X), atol=1e-12)
    assert_allclose(f.compress(tol=0)(X), f(X), atol=1e-12)


def test_constants_need_no_terms():
    flat, f = numeric_function(spread=0), numeric_function()
    X = uniform_rows(f, 20)
    for g, mean in [
        (flat.compress(), flat.mean()),
        (flat.compress(X=X), flat.mean()),
        (f.compress(0), f.mean()),
    ]:
        assert g.rank == 0
        assert_allclose(g(X), mean)


def test_a_rank_too_low_for_tol_is_reported():
    with pytest.warns(UserWarning, match="more than tol"):
        assert numeric_function().compress(rank=1, tol=1e-6).rank == 1


@pytest.mark.parametrize(
    "arguments",
    [{"rank": -1}, {"rank": 0.5}, {"tol": -1}, {"tol": np.nan}, {"X": np.zeros((0, 3))}],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        numeric_function().compress(**arguments)
