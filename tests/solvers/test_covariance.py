"""The Gaussian process's covariance factors, against scikit-learn and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.gaussian_process import kernels

from sepspline.kernels.covariance import NodeSet, add_covariance_gradient, fill_covariance

NODES = np.linspace(-1, 1, 7)


def compute_covariance(node_set, parameters, size):
    arrays = np.empty(size), np.empty(size), np.empty((size, size))
    fill_covariance(node_set, parameters, *arrays)
    return arrays


@pytest.mark.parametrize("is_matern", [False, True])
def test_covariance_matches_its_definition(rng, is_matern):
    logit, log_length, a, b, c, e = parameters = rng.normal(0, 0.5, 6)
    warped = NODES + a * NODES**2 / 2 + (b + a**2 / 4) * NODES**3 / 3
    scales = np.exp(c * NODES + e * NODES**2)
    profile = kernels.Matern(np.exp(log_length), nu=2.5 if is_matern else np.inf)
    t = special.expit(logit)
    expected = np.outer(scales, scales) * (1 - t + t * profile(warped[:, None]))
    node_set = NodeSet(NODES, np.zeros((7, 7)), False, is_matern)
    assert_allclose(compute_covariance(node_set, parameters, 7)[2], expected, rtol=1e-12)


@pytest.mark.parametrize("is_matern", [False, True])
@pytest.mark.parametrize("is_periodic", [False, True])
@pytest.mark.parametrize("has_missing", [False, True])
def test_gradient_matches_finite_differences(rng, is_matern, is_periodic, has_missing):
    size = len(NODES) + has_missing
    step = np.where(NODES > 0.1, 1.0, -1.0)
    node_set = NodeSet(NODES, np.outer(step, step), is_periodic, is_matern)
    parameters = rng.normal(0, 0.5, 6)
    weights = rng.normal(size=(size, size))
    weights = weights + weights.T
    expected = optimize.approx_fprime(
        parameters, lambda point: np.vdot(weights, compute_covariance(node_set, point, size)[2])
    )
    warped, scales, _ = compute_covariance(node_set, parameters, size)
    gradient = np.zeros(6)
    add_covariance_gradient(node_set, parameters, warped, scales, weights, gradient)
    n_used = 2 if is_periodic else 6
    assert_allclose(gradient[:n_used], expected[:n_used], rtol=1e-4, atol=1e-5)
