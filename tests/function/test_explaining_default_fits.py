import numpy as np
from numpy.testing import assert_allclose

from sepspline import SeparableSplineRegressor


def test_sobol_indices_of_a_fit_to_ishigami():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (1000, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    model = SeparableSplineRegressor(bounds=dict.fromkeys(range(3), (-np.pi, np.pi)), n_jobs=1)
    found = model.fit(X, y).function_.sobol_indices("uniform")
    assert_allclose(found.first_order, [0.3139, 0.4424, 0], atol=0.002)
    assert_allclose(found.total, [0.5576, 0.4424, 0.2437], atol=0.002)
    assert_allclose(found.second_order[0], [0, 0, 0.2437], atol=0.002)


def test_explanations_stay_near_the_target_on_nearly_equal_features():
    random = np.random.default_rng(0)
    size, wear = random.uniform(1, 3, 1500), random.uniform(0, 1, 1500)
    X = np.column_stack([size, size**2 * (1 + 0.1 * wear), size**3 * (1 - 0.1 * wear)])
    f = SeparableSplineRegressor(n_jobs=1).fit(X, wear).function_
    assert np.std(f(X) - wear) < 0.1
    for rows in (None, X):
        assert max(np.abs(curve.effect - 0.5).max() for curve in f.effects(rows)) < 1
        assert f.importances(rows).values.max() < 1
    assert np.abs(f.shap_values(X).values).max() < 2
    assert abs(f.mean() - 0.5) < 0.5
