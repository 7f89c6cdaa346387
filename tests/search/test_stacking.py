"""The stacking weights, the budget, and the choice of terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from sepspline import BSplineBasis, SeparableSplineRegressor
from sepspline.estimators.parameters import read_settings
from sepspline.execution.shard import Shard
from sepspline.features.encoding.recode import encode_matrix
from sepspline.kernels.layout import Rows
from sepspline.losses import Logistic, Loss
from sepspline.search.budget import Budget
from sepspline.search.config import EFFORTS
from sepspline.search.pruning import PruningLimits, prune_terms
from sepspline.search.stacking_weights import PRIOR_STRENGTH, StackingProblem
from sepspline.solvers.constraints import Constraints
from sepspline.solvers.problem import ScaledModel


def fit_weights(loss, y, deltas):
    problem = StackingProblem(loss, y[:, None], np.ones(len(y)), np.zeros((len(y), 1)))
    return problem.fit_weights(deltas[..., None])


def test_weights_maximise_the_stated_posterior(rng):
    signal = rng.normal(size=800)
    y = 1.0 * (rng.random(800) < special.expit(2 * signal - 1))
    deltas = signal + rng.normal(size=(3, 800)) * [[0.3], [0.5], [2]]

    def cost(point):
        raw, logs = np.exp(point[1:]) @ deltas + point[0], point[1:]
        prior = PRIOR_STRENGTH * (np.exp(logs).sum() - logs.mean())
        return np.sum(np.logaddexp(0, raw) - y * raw) + prior

    best = optimize.minimize(cost, np.zeros(4)).x
    weights, shift = fit_weights(Logistic(), y, deltas)
    assert_allclose([*shift, *weights], [best[0], *np.exp(best[1:])], atol=0.01)


def test_prior_limits_max_weight_on_noisy_target(rng):
    signal = rng.normal(size=60)
    deltas = signal + 0.05 * rng.normal(size=(4, 60))
    weights, _ = fit_weights(Loss(), signal + rng.normal(size=60), deltas)
    assert weights.max() < 0.5 * weights.sum()


def test_exact_candidate_wins_beside_rough_and_diverged_ones(rng):
    y = rng.normal(size=200)
    deltas = y + rng.normal(size=(3, 200)) * [[1e-7], [0.1], [1e9]]
    weights, _ = fit_weights(Loss(), y, deltas)
    assert np.abs(weights @ deltas - y).max() < 1e-5


@pytest.mark.parametrize("effort", EFFORTS)
def test_work_changes_smoothly_with_the_size(effort):
    config = read_settings(SeparableSplineRegressor(effort=effort).get_params())
    sizes = np.geomspace(20, 1e7, 2000).astype(int)
    by_rows = [Budget(config, n, 10, 1).work for n in sizes]
    by_features = [Budget(config, 1000, d, 1).work for d in range(20, 2000)]
    for works in (by_rows, by_features):
        assert (np.abs(np.diff(np.log(works))) < 0.06).all()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_repeated_terms_are_merged_at_no_loss(rng, fit_intercept):
    bases, X = [BSplineBasis(np.linspace(0, 1, 5))] * 3, rng.random((500, 3))
    rows = Rows(*encode_matrix(bases, X), np.zeros((500, 1)), np.zeros(0), np.zeros(0))
    shard, factors = Shard(rows, np.zeros(500, np.uint8)), rng.normal(1, 0.5, (21, 6))
    members = [ScaledModel(factors, rng.normal(size=(2, 6)), np.zeros(2)) for _ in range(3)]
    model = prune_terms(
        shard, (bases, bases), members, PruningLimits(6, 0.0, fit_intercept, Constraints.none(3))
    )
    terms = np.prod(
        [b.design(x)[:, :-1] @ c for b, x, c in zip(bases, X.T, np.split(factors, 3), strict=True)],
        0,
    )
    expected = terms @ sum(member.weights for member in members).T
    assert model.rank == 6
    assert_allclose(
        model.predict(shard, bases, np.arange(500, dtype=np.int32)), expected, atol=1e-4
    )
