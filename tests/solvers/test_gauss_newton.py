"""Gauss-Newton against exact solutions, and on targets that are hard for it."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.interpolate import BSpline
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor
from sklearn.linear_model import QuantileRegressor as LinearQuantile
from sklearn.metrics import mean_pinball_loss
from sklearn.metrics import root_mean_squared_error as rmse

from sepspline import SeparableSplineClassifier, SeparableSplineRegressor
from sepspline.solvers.gauss_newton.conjugate_gradients import conjugate_gradients
from sepspline.solvers.gauss_newton.trust_region import Dogleg, minimise
from sepspline.solvers.protocol import StopReason

SETTINGS = {"rank": 3, "n_basis": 8, "solver": "gauss_newton", "n_jobs": 1}
Regressor = partial(SeparableSplineRegressor, **SETTINGS)
Classifier = partial(SeparableSplineClassifier, **SETTINGS)
ONE_CURVE = {"rank": 1, "knots": "uniform", "smoothing": 0, "tol": 1e-12}
TEST = np.random.default_rng(1).uniform(0.05, 0.95, (1000, 3))


def truth(X):
    return np.sin(4 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2


@pytest.fixture
def X(rng):
    return rng.random((800, 3))


def design(x):
    knots = np.pad(np.linspace(x.min(), x.max(), 6), 3, mode="edge")
    return BSpline.design_matrix(x, knots, 3).toarray()


class Rosenbrock:
    """As a sum of two squares, and as its own Newton system."""

    metric, scale = np.array([1.0, 4.0]), 1.0

    def __init__(self, point=(0.0, 0.0)):
        jacobian = np.array([[-20 * point[0], 10], [-1, 0]])
        self.gramian = 2 * jacobian.T @ jacobian

    def value_and_gradient(self, point):
        return optimize.rosen(point), optimize.rosen_der(point)

    def product(self, vector):
        return self.gramian @ vector

    def solve(self, gradient, damping):
        return -np.linalg.solve(self.gramian + damping * np.diag(self.metric), gradient)


def test_the_trust_region_follows_a_curved_valley():
    ticks = []
    point, history, reason = minimise(
        Rosenbrock(), Rosenbrock, np.array([-1.2, 1]), 100, 1e-9, lambda: ticks.append(1)
    )
    assert_allclose(point, 1)
    assert reason is not StopReason.MAX_ITER
    assert (np.diff(history) < 0).all()
    assert len(ticks) == len(history) - 1


def test_dogleg_steps_fill_their_radius_and_gain_more_with_it():
    point = np.array([-1.2, 1])
    system, gradient = Rosenbrock(point), optimize.rosen_der(point)
    path, gains = Dogleg(system, system.metric, gradient, 0.0), []
    for radius in path.newton_length * np.geomspace(1e-3, 1, 12):
        step, gain = path.propose(radius)
        assert_allclose(np.sqrt(system.metric @ step**2), radius)
        assert_allclose(gain, -gradient @ step - step @ system.product(step) / 2)
        gains.append(gain)
    assert (np.diff(gains) > 0).all()
    assert_allclose(path.propose(np.inf)[0], system.solve(gradient, 0.0))


def test_conjugate_gradients_need_no_more_steps_than_unknowns(rng):
    spectrum, right_side = np.geomspace(1, 1e8, 40), rng.normal(size=40)
    solution = conjugate_gradients(lambda v: spectrum * v, np.copy, right_side, 40, 0.0)
    assert_allclose(solution, right_side / spectrum, atol=1e-7)


def test_the_papers_objective_is_what_is_minimised(X, rng):
    y = 5 + truth(X) + rng.normal(0, 0.1, len(X))
    paper = {"knots": "uniform", "smoothing": 0, "fit_intercept": False}
    model = Regressor(rank=2, tol=1e-14, max_iter=500, **paper).fit(X, y)
    function, designs = model.function_, [design(x) for x in X.T]
    factors = np.array([B @ c for B, c in zip(designs, function.coefficients, strict=True)])
    residuals = factors.prod(axis=0) @ function.weights - y
    assert function.intercept == 0
    assert_allclose(model.history_[-1], np.mean(residuals**2) / 2 / y.var(), rtol=1e-6)
    for d, B in enumerate(designs):  # no exact least-squares sweep improves on it
        others = np.delete(factors, d, axis=0).prod(axis=0)
        jacobian = (B[:, :, None] * others[:, None]).reshape(len(X), -1)
        assert_allclose(np.linalg.lstsq(jacobian, y)[1], residuals @ residuals, rtol=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("loss", "peer"), [("poisson", PoissonRegressor), ("gamma", GammaRegressor)]
)
def test_one_curve_is_the_generalised_linear_model(rng, loss, peer, fit_intercept):
    x = rng.random(300)
    y = rng.gamma(5, np.exp(np.sin(5 * x)))
    model = Regressor(loss=loss, fit_intercept=fit_intercept, **ONE_CURVE).fit(x[:, None], y)
    exact = peer(alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    expected = exact.fit(design(x), y).predict(design(x))
    ratios = model.predict(x[:, None]) / expected
    assert_allclose(ratios, ratios.mean(), rtol=1e-5)
    assert_allclose(ratios.mean(), y.sum() / expected.sum() if fit_intercept else 1, rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_curve_a_class_is_logistic_regression(rng, n_classes):
    x = rng.random(500)
    y = (np.sin(np.outer(x, [2, 5, 8][:n_classes])) + rng.gumbel(size=(500, n_classes))).argmax(1)
    model = Classifier(**{**ONE_CURVE, "rank": n_classes - 1}).fit(x[:, None], y)
    exact = LogisticRegression(C=1e12, fit_intercept=False, solver="newton-cg", tol=1e-10)
    expected = exact.fit(design(x), y).predict_proba(design(x))
    assert_allclose(model.predict_proba(x[:, None]), expected, atol=1e-5)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.9])
def test_one_quantile_curve_nears_the_linear_programs_optimum(rng, level):
    x = rng.random(500)
    y = np.sin(5 * x) + rng.normal(0, 0.2, 500)
    model = Regressor(loss="quantile", quantile=level, **ONE_CURVE).fit(x[:, None], y)
    exact = LinearQuantile(quantile=level, alpha=0, fit_intercept=False).fit(design(x), y)
    score = partial(mean_pinball_loss, y, alpha=level)
    assert score(model.predict(x[:, None])) < 1.005 * score(exact.predict(design(x)))


@pytest.mark.parametrize("smoothing", [0, 1e-4, "auto"])
@pytest.mark.parametrize("offset", [10, 1e3, -1e9])
def test_targets_far_from_zero_need_no_intercept(X, rng, offset, smoothing):
    y = offset + truth(X) + rng.normal(0, 0.1, len(X))
    model = Regressor(fit_intercept=False, smoothing=smoothing).fit(X, y)
    assert rmse(model.predict(TEST) - offset, truth(TEST)) < 0.035


@pytest.mark.parametrize("smoothing", [1e-4, "auto"])
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_gross_outliers_neither_stop_nor_smooth_a_robust_fit(X, rng, loss, smoothing):
    y = truth(X) + rng.normal(0, 0.05, len(X)) + 1e7 * (rng.random(len(X)) < 0.03)
    model = Regressor(loss=loss, smoothing=smoothing).fit(X, y)
    assert rmse(model.predict(TEST), truth(TEST)) < 0.025


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_counts_of_a_million_converge(X, rng, fit_intercept):
    y = rng.poisson(1e6 * np.exp(truth(X)))
    model = Regressor(loss="poisson", n_basis=12, fit_intercept=fit_intercept).fit(X, y)
    assert rmse(np.log(model.predict(TEST) / 1e6), truth(TEST)) < 5e-4


@pytest.mark.parametrize("edges", [[0.5], [0.2, 0.8]])
@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_separable_classes_are_separated(X, edges, smoothing):
    y = np.digitize(truth(X), edges)
    model = Classifier(smoothing=smoothing, max_iter=40).fit(X, y)
    assert model.score(X, y) > 0.99
    assert model.score(TEST, np.digitize(truth(TEST), edges)) > 0.93
    assert np.isfinite(model.predict_log_proba(TEST)).all()


@pytest.mark.parametrize("shape", [(20, 3), (20, 30), (150, 30)])
def test_more_parameters_than_rows_interpolate(rng, shape):
    X, y = rng.random(shape), rng.normal(size=shape[0])
    assert_allclose(Regressor(rank=5, smoothing=0).fit(X, y).predict(X), y, atol=1e-5)


def test_the_default_smoothing_follows_the_noise(X, rng):
    noise, smoothings = rng.normal(size=len(X)), []
    for deviation in (0.001, 0.03, 1):
        model = Regressor(n_basis=16).fit(X, truth(X) + deviation * noise)
        assert rmse(model.predict(TEST), truth(TEST)) < 0.35 * deviation
        smoothings.append(model.report_.smoothing)
    assert (np.diff(np.log10(smoothings)) > 1).all()


def test_no_rescaling_escapes_a_heavy_penalty(X):
    model = Regressor(smoothing=1e3).fit(X, truth(X))
    assert_allclose(model.predict(TEST), truth(X).mean(), atol=1e-3)


@pytest.mark.parametrize(
    ("make", "shape", "n_levels"),
    [
        (Regressor, (15, 30), 3),
        (Classifier, (15, 30), 3),
        (Regressor, (300, 4), 3),
        (Classifier, (300, 4), 2),
        (Classifier, (300, 3), 3),
    ],
)
def test_whole_weights_equal_repeated_rows(rng, make, shape, n_levels):
    X, y = rng.random(shape), rng.integers(n_levels, size=shape[0])
    weights = rng.integers(4, size=len(y))
    weighted = make(smoothing=1e-2, max_iter=30).fit(X, y, weights)
    repeated = make(smoothing=1e-2, max_iter=30).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(weighted.function_(X), repeated.function_(X), atol=1e-7)


def test_it_reports_its_history_and_why_it_stopped(X, rng):
    y = truth(X) + rng.normal(0, 0.1, len(X))
    short, full = (Regressor(smoothing=1e-3, max_iter=limit).fit(X, y) for limit in (3, 500))
    assert (short.stop_reason_, short.n_iter_) == (StopReason.MAX_ITER, 3)
    assert full.stop_reason_ is StopReason.CONVERGED
    assert full.history_[:4] == short.history_
    assert (np.diff(full.history_) < 0).all()


def test_too_many_coefficients_are_refused(X):
    with pytest.raises(ValueError, match="lower rank or n_basis"):
        Regressor(rank=4096, n_basis=1000).fit(X, truth(X))
