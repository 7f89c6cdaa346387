"""Adam's kernel against NumPy, and its runs on shards, at checkpoints and when they diverge."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sepspline import Feature, Marginal, SeparableSplineRegressor
from sepspline.basis import BSplineBasis
from sepspline.execution.shard import ALL_FOLDS, Shard
from sepspline.execution.threads import LocalShards
from sepspline.features.encoding.recode import encode_matrix
from sepspline.kernels.layout import Rows
from sepspline.losses import Loss
from sepspline.search.early_stopping import train_without_validation
from sepspline.solvers.adam.fit import AdamFit
from sepspline.solvers.adam.hyperparameters import AdamHyperparameters
from sepspline.solvers.adam.run import AdamRun
from sepspline.solvers.constraints import Constraints
from sepspline.solvers.problem import LossSpec, Problem
from sepspline.solvers.protocol import Incumbent, SearchContext, SolverBudget

NOISE_FREE = AdamHyperparameters(
    term_dropout=0.0, range_penalty=0.0, weight_decay=0.0, epsilon=1e-5, term_gain_weight_decay=0.0
)


def build_context(rng, n_rows, n_shards=1, n_features=3):
    X = rng.random((n_rows, n_features))
    y = np.sin(5 * X[:, :1]) * (1 + X[:, 1:2])
    bases = [BSplineBasis(np.linspace(0, 1, 8))] * n_features
    rows = Rows(*encode_matrix(bases, X), y, np.zeros(0), np.zeros(0))
    shard = Shard(rows, np.zeros(n_rows, np.uint8))
    shards = [shard.take(part) for part in np.array_split(np.arange(n_rows), n_shards)]
    problem = Problem(LocalShards(shards), bases, LossSpec(Loss(), y.mean(axis=0), True))
    marginal = Marginal(np.linspace(0, 1, 10), np.full(10, 0.1))
    features = [Feature(f"x{d}", basis, marginal) for d, basis in enumerate(bases)]
    budget = SolverBudget(0.0, 0.2, 32, 0)
    constraints = Constraints.none(n_features)
    return SearchContext(problem, features, None, [], [ALL_FOLDS], budget, constraints, 0)


def train_fit(context, params, rate_factors, batch_size):
    fit = AdamFit(context, params, ALL_FOLDS, None, np.random.default_rng(0))
    for factors in rate_factors:
        fit.plan_steps(np.array(factors, float), batch_size, 1.0, np.ones(1))
        context.problem.shards.follow([fit])
    return fit


def test_first_moments_match_finite_differences(rng):
    context = build_context(rng, 64)
    fit = train_fit(context, NOISE_FREE, [[0.0]], 64)
    state = fit._state
    gradient = state.values[1] / 0.1
    n_nodes = len(fit._plan.graph.leaves)

    def compute_loss(row, term, change):
        values = state.values.copy()
        values[0, row, term] += change
        fit._state = replace(state, values=values, step=0)
        context.problem.shards.follow([fit])
        return context.problem.score(fit.get_solution().model, ALL_FOLDS)

    # The moments leave out the constant factors to which Adam is invariant.
    gains = fit._rule.initial_gains
    scales = fit._rule.scales
    for row, factor in [(3, gains[0, 5] * scales[3]), (n_nodes, gains[0, 5]), (-2, scales[-2])]:
        expected = (compute_loss(row, 5, 0.02) - compute_loss(row, 5, -0.02)) / 0.04
        assert gradient[row, 5] * factor == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("noise", [{"feature_dropout": 0.3}, {"term_dropout": 0.3}])
def test_dropout_leaves_the_mean_prediction(rng, noise):
    """Under squared error, the intercept's gradient is the mean residual."""
    context = build_context(rng, 50_000)
    params = replace(NOISE_FREE, init_std=2.0)
    clean, noisy = (
        train_fit(context, p, [[0.0]], 50_000)._state for p in (params, replace(params, **noise))
    )
    assert noisy.loss > 1.01 * clean.loss
    assert noisy.values[1, -1, 0] / 0.1 == pytest.approx(clean.values[1, -1, 0] / 0.1, abs=0.02)


def test_input_noise_attenuates_a_sine_as_a_convolution_does(rng):
    context = build_context(rng, 4000)
    fit = train_fit(context, replace(NOISE_FREE, input_noise=0.1), [np.ones(1500)], 128)
    bases = context.problem.bases
    rows = Rows(*encode_matrix(bases, np.array([[np.pi / 10, 0.5, 0.5]])), *[np.zeros(0)] * 3)
    rows = rows._replace(targets=np.zeros((1, 1)))
    shard = Shard(rows, np.zeros(1, np.uint8))
    peak = fit.get_solution().model.predict(shard, bases, shard.chosen(ALL_FOLDS))
    assert peak.item() == pytest.approx(1.5 * np.exp(-((5 * 0.1) ** 2) / 2), rel=0.03)


def test_resumed_fit_equals_an_uninterrupted_one(rng):
    context = build_context(rng, 64)  # full batches, so that the order of the rows is immaterial
    resumed, single = (
        train_fit(context, NOISE_FREE, plan, 64).get_solution().model
        for plan in ([np.ones(8), np.ones(12)], [np.ones(20)])
    )
    assert_allclose(resumed.weights, single.weights, atol=1e-4)
    assert_allclose(resumed.coefficients, single.coefficients, atol=1e-3)


@pytest.mark.parametrize(("n_shards", "breadth"), [(1, 1), (3, 1), (64, 4)])
def test_extended_run_reaches_an_exact_product(rng, monkeypatch, n_shards, breadth):
    monkeypatch.setattr(LocalShards, "breadth", breadth)
    context = build_context(rng, 16_000, n_shards)
    run = AdamRun("adam", NOISE_FREE, context, Incumbent())
    losses = []
    for _ in range(2):
        (model,) = train_without_validation(run, context).members
        losses.append(context.problem.score(model, ALL_FOLDS))
        assert run.extend_budget(3.0)
    assert losses[1] < min(losses[0], 2e-4)


def test_diverged_run_gives_no_ensemble(rng):
    context = build_context(rng, 200, n_features=12)
    run = AdamRun("adam", replace(NOISE_FREE, init_std=1e12), context, Incumbent())
    assert train_without_validation(run, context) is None


@pytest.mark.parametrize(
    "loss", ["squared_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
)
def test_every_loss_with_every_kind_of_feature(rng, loss):
    n = 1500
    X = pd.DataFrame(
        {"x": rng.random(n), "hour": rng.uniform(0, 24, n), "kind": rng.choice(list("abc"), n)}
    )
    X.loc[::7, "x"] = np.nan
    wave = np.cos(X["hour"] * np.pi / 12) * np.where(X["kind"] == "a", 0.5, -0.2)
    y = np.exp(X["x"].fillna(-0.5) + wave)
    model = SeparableSplineRegressor(
        loss=loss, solver="adam", effort="fast", periodic_features={"hour": 24}, n_jobs=1
    )
    assert model.fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.995
