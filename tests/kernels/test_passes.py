"""Every pass over encoded rows against dense NumPy, for every basis and loss."""

from functools import cache

import numpy as np
import pytest
from naive import BASES, LOSSES, NaiveProblem, flat
from numpy.testing import assert_allclose

from sepspline.execution import passes
from sepspline.solvers.gauss_newton.newton_systems import factor_blocks
from sepspline.solvers.gauss_newton.objective import Objective
from sepspline.solvers.problem import ScaledModel

CASES = [
    *((bases, "squared", 3) for bases in BASES),
    *(("mixed", loss, 3) for loss in LOSSES if loss != "squared"),
    ("periodic", "softmax", 1),
    ("cubic", "logistic", 16),  # vectors of double length
    ("mixed", "logistic", 19),  # several vectors of terms
    ("mixed", "softmax", 19),
]
every_case = pytest.mark.parametrize("case", CASES, ids=str)
naive_problem = cache(NaiveProblem)


def run(naive, function, *models, extra=(), dtype=np.float64):
    space = naive.problem.space(naive.rank, dtype)
    over = passes.Pass(space.layout, naive.loss.code, naive.folds)
    vectors = [model.pack(space) for model in (naive.model, *models)]
    return naive.problem.shards.reduce(function, over, *vectors, *extra)


def unpacked(naive, vector):
    return flat(ScaledModel.unpack(naive.problem.space(naive.rank, vector.dtype.type), vector))


@every_case
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_value_and_gradient(case, dtype, tolerance):
    naive = naive_problem(*case)
    total, gradient = run(naive, passes.loss_and_gradient, dtype=dtype)
    mean_loss = naive.problem.mean_loss(total, naive.folds)
    assert_allclose(mean_loss, naive.value / naive.total_weight, rtol=tolerance)
    assert run(naive, passes.loss_value, dtype=dtype) == total
    largest = np.abs(naive.gradient).max()
    assert_allclose(unpacked(naive, gradient), naive.gradient, atol=tolerance * largest)


@every_case
def test_gramian_product(case):
    naive = naive_problem(*case)
    direction = naive.random_model()
    product = unpacked(naive, run(naive, passes.gramian_product, direction))
    assert_allclose(product, naive.gramian @ flat(direction), atol=1e-9)


@every_case
def test_factor_blocks(case):
    naive = naive_problem(*case)
    objective = Objective(naive.problem, naive.rank, 0.0, naive.folds)
    space, sizes = objective.space, [basis.size for basis in naive.bases]
    blocks = factor_blocks(objective, naive.model.pack(space)).toarray()
    places = unpacked(
        naive, np.arange(len(blocks), dtype=float).reshape(space.shape[::-1]).T.copy()
    )
    blocks = blocks[np.ix_(*[places.astype(int)] * 2)]
    factors = np.arange(len(sizes) * naive.rank).reshape(len(sizes), -1).repeat(sizes, 0).ravel()
    groups = np.r_[factors, -1 - np.arange(len(places) - len(factors))]
    expected = naive.diagonal_gramian * (groups[:, None] == groups) / naive.total_weight
    assert_allclose(blocks, expected, atol=1e-11)


@pytest.mark.parametrize("case", [case for case in CASES if LOSSES[case[1]][1] == 1], ids=str)
def test_dense_gramian(case):
    naive = naive_problem(*case)
    half, size = run(naive, passes.half_gramian, extra=[naive.rank]), len(naive.gramian)
    assert_allclose((half + half.T)[:size, :size], naive.gramian, atol=1e-9)
