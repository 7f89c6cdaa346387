"""One set of properties for every loss, with scikit-learn's metrics as the reference."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import metrics

from sepspline.losses import Loss, classification_loss, regression_loss

ROWS = 60
STEP = 1e-6


class Case(NamedTuple):
    loss: Loss
    draw: Callable  # valid targets
    metric: Callable  # (targets, predictions, sample_weight)
    factor: float = 1.0  # the loss over the metric
    n_outputs: int = 1


def mean_huber(y, prediction, sample_weight):
    threshold = regression_loss("huber").parameter
    return np.average(special.huber(threshold, y - prediction), weights=sample_weight)


def reals(rng):
    return rng.standard_normal(ROWS)


def counts(rng):
    return rng.poisson(1.5, ROWS).astype(float)


CASES = {
    "squared_error": Case(regression_loss("squared_error"), reals, metrics.mean_squared_error, 0.5),
    "huber": Case(regression_loss("huber"), reals, mean_huber),
    **{
        f"quantile-{level}": Case(
            regression_loss("quantile", quantile=level),
            reals,
            partial(metrics.mean_pinball_loss, alpha=level),
        )
        for level in (0.1, 0.5, 0.95)
    },
    "poisson": Case(regression_loss("poisson"), counts, metrics.mean_poisson_deviance, 0.5),
    "gamma": Case(
        regression_loss("gamma"), lambda rng: np.exp(reals(rng)), metrics.mean_gamma_deviance, 0.5
    ),
    **{
        f"tweedie-{power}": Case(
            regression_loss("tweedie", power=power),
            counts,
            partial(metrics.mean_tweedie_deviance, power=power),
            0.5,
        )
        for power in (1.01, 1.5, 1.99)
    },
    "logistic": Case(
        classification_loss(2), lambda rng: 1.0 * (reals(rng) > 0.5), metrics.log_loss
    ),
    "softmax": Case(
        classification_loss(4), lambda rng: rng.integers(4, size=ROWS), metrics.log_loss, 1.0, 4
    ),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    return request.param


@pytest.fixture
def rows(case, rng):
    """Targets (n, 1), raw predictions (n, K) and weights (n,)."""
    return case.draw(rng)[:, None], rng.standard_normal((ROWS, case.n_outputs)), rng.random(ROWS)


def test_value_matches_the_metric(case, rows):
    targets, raw, weights = rows
    prediction = case.loss.inverse_link(raw).squeeze()
    expected = case.factor * case.metric(targets[:, 0], prediction, sample_weight=weights)
    assert_allclose(np.average(case.loss.evaluate(targets, raw)[0], weights=weights), expected)


def test_slope_is_the_derivative(case, rows):
    targets, raw, _ = rows
    slope = case.loss.evaluate(targets, raw)[1]
    for k, step in enumerate(STEP * np.eye(case.n_outputs)):
        above, below = (case.loss.evaluate(targets, raw + sign * step)[0] for sign in (1, -1))
        assert_allclose(slope[:, k], (above - below) / (2 * STEP), atol=1e-6)


def test_curvature_is_the_second_derivative_or_else_bounds_the_loss(case, rows, rng):
    targets, raw, _ = rows
    value, slope, curvature = case.loss.evaluate(targets, raw)
    direction = rng.standard_normal(raw.shape)
    assert (curvature > 0).all()
    if case.loss.robust:
        parabola = value + (slope * direction + curvature * direction**2 / 2)[:, 0]
        assert (parabola >= case.loss.evaluate(targets, raw + direction)[0] - 1e-3).all()
        return
    above, below = (case.loss.evaluate(targets, raw + h * direction)[1] for h in (STEP, -STEP))
    if case.n_outputs > 1:  # softmax gives probabilities p, for diag(p) - p p'
        direction = direction - (curvature * direction).sum(axis=1, keepdims=True)
    assert_allclose(curvature * direction, (above - below) / (2 * STEP), atol=1e-6)


def test_no_constant_beats_the_best(case, rows):
    targets, _, weights = rows

    def total(constant):
        return weights @ case.loss.evaluate(targets, np.tile(constant, (ROWS, 1)))[0]

    searched = optimize.minimize(total, np.zeros(case.n_outputs), method="Powell", tol=1e-10)
    assert total(case.loss.best_constant(targets[:, 0], weights)) <= searched.fun + 1e-9


@pytest.mark.parametrize("size", [-1e6, -800.0, 800.0, 1e6])
def test_extreme_raw_predictions_stay_finite(case, rows, size):
    targets, raw, _ = rows
    results = *case.loss.evaluate(targets, raw * size), case.loss.inverse_link(raw * size)
    assert all(np.isfinite(result).all() for result in results)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("logistic", "softmax")])
@pytest.mark.parametrize("lowest", [-1.0, 0.0, 1e-9])
def test_domain_is_that_of_the_metric(name, lowest):
    try:
        CASES[name].metric(np.array([lowest, 2.0]), np.ones(2), sample_weight=None)
        valid = True
    except ValueError:
        valid = False
    assert (CASES[name].loss.domain_fault(lowest) is None) == valid
