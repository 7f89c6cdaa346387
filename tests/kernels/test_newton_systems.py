"""The systems that are put together from the passes, against dense linear algebra."""

import numpy as np
import pytest
from naive import NaiveProblem, flat
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from sepspline.solvers.gauss_newton.newton_systems import DirectSystem, IterativeSystem
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.problem import ScaledModel

SMOOTHING, DAMPING = 0.01, 1e-3


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("kind", "loss", "n_rows", "tolerance"),
    [
        (DirectSystem, "logistic", 200, 1e-9),
        (IterativeSystem, "logistic", 200, 1e-2),
        (IterativeSystem, "logistic", 30, 1e-7),
        (IterativeSystem, "nine outputs", 200, 1e-2),
    ],
)
def test_steps_solve_the_damped_equations(kind, loss, n_rows, tolerance, fit_intercept):
    naive = NaiveProblem("mixed", loss, n_rows=n_rows, fit_intercept=fit_intercept)
    objective = Objective(naive.problem, naive.rank, SMOOTHING, naive.folds)
    space, n_outputs = objective.space, naive.n_outputs
    size = len(naive.gradient) - (0 if fit_intercept else n_outputs)
    metric, neutral = space.pack(1, 1, 1), space.pack(1, 0, 0)
    if not fit_intercept:  # the first term carries the best constant, which is 3
        space.split(metric)[0][:, 0], space.split(neutral)[1][:, 0] = 9, 3

    def dense(vector):
        return flat(ScaledModel.unpack(space, vector))[:size]

    costs = block_diag(*(b.penalty().toarray() for b in naive.bases), 0.01 * np.eye(n_outputs))
    penalty = block_diag(np.kron(costs, np.eye(naive.rank)), np.zeros((n_outputs,) * 2))
    penalty = SMOOTHING * penalty[:size, :size] * dense(metric)
    gramian = naive.gramian[:size, :size] / naive.total_weight
    parameters = naive.model.pack(space)
    departure = dense(parameters - neutral)

    value, gradient = objective.value_and_gradient(parameters)
    assert_allclose(value, naive.value / naive.total_weight + departure @ penalty @ departure / 2)
    assert_allclose(
        dense(gradient), naive.gradient[:size] / naive.total_weight + penalty @ departure
    )
    system = kind(objective, parameters)
    assert_allclose(dense(system.product(gradient)), (gramian + penalty) @ dense(gradient))
    damped = gramian + penalty + DAMPING * np.diag(dense(metric))
    step = np.linalg.solve(damped, -dense(gradient))
    error = dense(system.solve(gradient, DAMPING)) - step
    assert error @ damped @ error < tolerance**2 * (step @ damped @ step)
    freedom = np.trace(np.linalg.solve(gramian + penalty, gramian))
    allowed = 1e-3 if kind is DirectSystem else 3 * np.sqrt(2 * freedom)
    assert system.degrees_of_freedom() == pytest.approx(freedom, abs=allowed)
