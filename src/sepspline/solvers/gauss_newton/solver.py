"""Gauss-Newton in a dogleg trust region, generalised to any loss by its curvature."""

from collections.abc import Callable

import numpy as np

from sepspline.kernels.layout import Array
from sepspline.solvers.gauss_newton.newton_systems import newton_system
from sepspline.solvers.gauss_newton.objective import Objective, checked_space, first_term_size
from sepspline.solvers.gauss_newton.trust_region import minimise
from sepspline.solvers.problem import Problem, ScaledModel
from sepspline.solvers.protocol import Solution


def random_start(problem: Problem, rank: int, seed: int) -> ScaledModel:
    """Smooth random factors near 1, whose terms cancel down to the best constant."""
    checked_space(problem, rank)
    random = np.random.default_rng(seed)
    spread = 0.5 / np.sqrt(max(len(problem.bases), 1))
    tables = [np.zeros((0, rank))]
    for basis in problem.bases:
        tree = basis.hierarchy
        sizes = np.where(tree.levels < 0, 0.0, 0.5**tree.levels)
        draws = random.standard_normal((len(sizes), rank)) * sizes[:, None]
        tables.append(1 + spread * tree.values(draws)[-basis.size :])
    n_outputs = len(problem.constant)
    weights: Array = np.tile((-1.0) ** np.arange(rank), (n_outputs, 1))
    if n_outputs > 1:
        weights = random.standard_normal(weights.shape)
    weights /= np.sqrt(rank)
    rest = problem.constant - weights.sum(axis=1)
    if problem.fit_intercept:
        return ScaledModel(np.vstack(tables), weights, rest)
    weights[:, 0] += np.where(np.abs(problem.constant) > 1, rest, 0.0)
    coefficients = np.vstack(tables)
    coefficients[:, 0] = 1 + (coefficients[:, 0] - 1) / first_term_size(problem)
    return ScaledModel(coefficients, weights, np.zeros(n_outputs))


def gauss_newton(
    objective: Objective,
    start: ScaledModel,
    max_iter: int,
    tol: float,
    on_iteration: Callable[[], object],
) -> Solution:
    """Minimise the objective from `start`."""
    parameters, history, reason = minimise(
        objective,
        lambda point: newton_system(objective, point),
        objective.centred(start.pack(objective.space)),
        max_iter,
        tol,
        on_iteration,
    )
    model = ScaledModel.unpack(objective.space, parameters)
    return Solution(model, tuple(history), len(history) - 1, reason, objective.smoothing)
