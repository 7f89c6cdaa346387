"""Every call on functions of unusual form."""

import numpy as np
import pytest
from hand_built import numeric_function, random_function
from numpy.testing import assert_allclose

from sepspline import SeparableSpline
from sepspline.basis import BSplineBasis, CategoricalBasis, PeriodicBasis

UNIT = BSplineBasis(np.linspace(0, 1, 4))


def rescaled(f, scale):
    return SeparableSpline(f.features, f.coefficients, f.weights * scale, 0.0, f.output_names)


FUNCTIONS = {
    "one feature": lambda: numeric_function((3,)),
    "one feature, two outputs": lambda: numeric_function((1,), outputs="ab"),
    "no terms": lambda: numeric_function(rank=0, outputs="ab"),
    "one term": lambda: numeric_function(rank=1),
    "steps": lambda: numeric_function((0, 0), rank=9),
    "only categories": lambda: random_function([CategoricalBasis(1), CategoricalBasis(4)], 4),
    "many levels": lambda: random_function([CategoricalBasis(5000), UNIT], 3),
    "short period": lambda: random_function([PeriodicBasis(np.array([0.0, 1])), UNIT], 3),
    "odd units": lambda: random_function([BSplineBasis(UNIT.knots * s) for s in (1e-30, 1e30)], 4),
    "a constant output": lambda: rescaled(numeric_function(rank=3, outputs="ab"), [1, 0]),
    "tiny": lambda: rescaled(numeric_function(rank=3), 1e-100),
    "huge": lambda: rescaled(numeric_function(rank=3), 1e100),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_call_gives_a_consistent_answer(name):
    f, random = FUNCTIONS[name](), np.random.default_rng(0)
    marginals = [feature.marginal for feature in f.features]
    X = np.column_stack([random.choice(m.values, 100, p=m.probabilities) for m in marginals])
    values = f(X)
    rounding = 1e-9 * np.abs(values).max()

    found = f.shap_values(X)
    assert_allclose(found.values.sum(axis=1) + found.base_value, values, atol=rounding)
    assert_allclose(f.marginalize(0).mean(), f.mean(), atol=rounding)
    assert (f.sobol_indices().total.sum(axis=0) >= 0.999 * (f.variance() > 0)).all()
    assert_allclose(f.compress(1).mean(), f.mean(), atol=rounding)
    errors = np.sqrt(np.mean((f.compress(tol=0.05, X=X)(X) - values) ** 2, axis=0))
    assert np.all(errors <= 0.05 * values.std(axis=0) + rounding)
    results = [f.gradient(X), f.hessian(X), f.integrate()]
    for rows in (None, X):
        results += [f.importances(rows).values, f.interaction_strengths(rows)]
        results += [curve.effect for curve in f.effects(rows)]
    assert all(np.isfinite(result).all() for result in results)
