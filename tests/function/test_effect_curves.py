import numpy as np
import pandas as pd
import pytest
from hand_built import LEVELS, mixed_function, mixed_grid, mixed_rows, polynomial, uniform_rows
from numpy.testing import assert_allclose

from sepspline.function.effects import ACCUMULATED, CONDITIONAL, PARTIAL


def along_a_line(noise, count=2000):
    random = np.random.default_rng(0)
    return random.uniform(-0.9, 0.9, (count, 1)) + random.uniform(-noise, noise, (count, 2))


def test_without_rows_an_effect_is_partial_dependence():
    f = mixed_function("ab")
    for curve in f.effects():
        name = curve.feature.name
        alone = f.marginalize([other for other in f.feature_names if other != name])
        assert curve.method == PARTIAL
        assert_allclose(curve.effect, alone(pd.DataFrame({name: curve.values})))
    assert_allclose(f.effect("size").missing, f.fix({"size": None}).mean())
    assert tuple(f.effect("colour").values) == LEVELS
    assert_allclose(f.importances().values ** 2, f.sobol_indices().total * f.variance())


def test_on_independent_rows_both_methods_agree():
    f = mixed_function()
    X, masses = mixed_grid(f)
    X = X.loc[X.index.repeat(np.rint(masses.ravel() * 5000).astype(int))]
    assert_allclose(f.importances(X).values, f.importances().values, 1e-6)
    for local, partial in zip(f.effects(X), f.effects(), strict=True):
        assert local.method == ACCUMULATED
        assert_allclose(local.effect[[0, -1]], partial.effect[[0, -1]], 1e-6)
    assert f.effect("size", X).missing == pytest.approx(f.effect("size").missing)


def test_importance_counts_a_pure_interaction_and_not_an_idle_feature():
    f = polynomial([[1, 1, 0]], [3])
    assert_allclose(f.importances(uniform_rows(f, 4000)).values, [1, 1, 0], atol=0.04)


def test_interaction_strengths_are_those_of_the_products():
    f = polynomial([[1, 0, 1, 0], [0, 1, 0, 1], [0, 2, 0, 0]], [3, 6, 9])
    expected = np.array([[0, 0, 1, 0], [0, 0, 0, 2], [1, 0, 0, 0], [0, 2, 0, 0]])
    assert_allclose(f.interaction_strengths(), expected, atol=1e-12)
    assert_allclose(f.interaction_strengths(uniform_rows(f, 500)), expected, 0.1, 1e-12)


def test_what_happens_far_from_the_rows_does_not_show():
    # x0 + 2 x1 + 20 (x0 - x1)^2: the last part is nearly 0 on the rows.
    f = polynomial([[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]], [1, 2, 20, -40, 20])
    X = along_a_line(0.01)
    assert np.ptp(f.effect(0).effect) > 15
    for slope, curve in enumerate(f.effects(X), 1):
        assert curve.method == ACCUMULATED
        assert_allclose(curve.effect - f(X).mean(), slope * (curve.values - X.mean()), atol=0.1)
    assert_allclose(f.importances(X).values, X.std() * np.array([1, 2]), 0.25)


def test_effects_that_cancel_give_way_to_mean_predictions():
    f, X = polynomial([[1, 0], [0, 1]], [1001, -1000]), along_a_line(1e-4)
    curve, found, surface = f.effect(0, X), f.importances(X), f.interaction([0, 1], X)
    assert curve.method == found.method == surface.method == CONDITIONAL
    assert_allclose(curve.effect, curve.values, atol=0.06)
    assert_allclose(found.values, X.std(), 0.02)
    assert f(X).min() <= np.nanmin(surface.effect) < np.nanmax(surface.effect) <= f(X).max()


def test_a_surface_is_blank_where_there_are_no_rows():
    f = polynomial([[1, 1]], [1])
    whole, near = f.interaction(["x0", "x1"]), f.interaction([0, 1], along_a_line(0.05))
    assert_allclose(whole.effect, np.outer(*whole.values), atol=1e-14)
    assert_allclose(near.effect.diagonal(), np.multiply(*near.values), atol=1e-14)
    assert np.isnan(near.effect[[0, -1], [-1, 0]]).all()


def test_awkward_rows():
    f = mixed_function("ab")
    X = mixed_rows(f, 40)
    for rows in [X[:1], X.assign(size=np.nan, colour=None), X.assign(hour=3, colour="pink")]:
        assert np.isfinite(f.importances(rows).values).all()
        assert all(np.isfinite(curve.effect).all() for curve in f.effects(rows))
    with pytest.raises(ValueError, match="no rows"):
        f.effects(X[:0])
    with pytest.raises(ValueError, match="two features"):
        f.interaction(["size"])
