"""One feature's factor of the kernel: a matrix on a few nodes, which its basis interpolates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from sepspline.basis import BSplineBasis, PeriodicBasis
from sepspline.features import Feature
from sepspline.kernels.covariance import NodeSet, add_covariance_gradient, fill_covariance
from sepspline.kernels.layout import Array

# From a loss's gradient by the matrix to that by the parameters.
Backward = Callable[[Array], Array]

# The parameters: logit t, log l, and then a, b of the warp and c, e of the scale.
_PRIOR_MEANS = np.array([-1.0, 0.5, 0.0, 0.0, 0.0, 0.0])
_PRIOR_DEVIATIONS = np.array([4.0, 2.0, 0.5, 0.5, 0.5, 0.5])
PARAMETERS_PER_FEATURE = len(_PRIOR_MEANS)
N_PLAIN = 2


class LevelFactor:
    """k = 1 - t between different levels, and 1 within one."""

    means, deviations = _PRIOR_MEANS[:1], _PRIOR_DEVIATIONS[:1]

    def __init__(self, feature: Feature) -> None:
        self._basis = feature.full_basis
        self.to_coefficients: Any = sparse.eye_array(self._basis.size, format="csr")

    def design(self, values: Array, derived: Array) -> Any:
        return self._basis.design(values)[:, :-1]

    def matrix(self, parameters: Array) -> tuple[Array, Backward]:
        share, apart = special.expit(parameters[0]), 1 - np.eye(self._basis.size)
        return 1 - share * apart, lambda pull: np.array(
            [share * (share - 1) * np.vdot(pull, apart)]
        )


class SplineFactor:
    """The factor of `kernels.covariance`. A periodic feature has no warp and no scale."""

    def __init__(self, feature: Feature, profile: str) -> None:
        basis = feature.basis
        assert isinstance(basis, BSplineBasis | PeriodicBasis)
        self._basis = feature.full_basis
        low, high = basis.bounds
        self.unit = high / 2 - low / 2
        is_periodic = isinstance(basis, PeriodicBasis)
        count = N_PLAIN if is_periodic else len(_PRIOR_MEANS)
        self.means, self.deviations = _PRIOR_MEANS[:count], _PRIOR_DEVIATIONS[:count]
        sites = np.append(basis.sites, np.nan) if feature.has_missing else basis.sites
        self.to_coefficients = np.linalg.pinv(self._basis.design(sites).toarray()[:, :-1])
        steps = basis.steps if isinstance(basis, BSplineBasis) else np.zeros((basis.size, 0))
        steps = basis.design(basis.sites)[:, :-1] @ steps
        nodes = (basis.sites - low) / self.unit - 1
        self._node_set = NodeSet(nodes, steps @ steps.T, is_periodic, profile == "matern")

    def design(self, values: Array, derived: Array) -> Array:
        """Each node's share in a value, or in the slope along [-1, 1] where `derived`."""
        design = self._basis.design(values)[:, :-1] @ self.to_coefficients
        if derived.any():
            slopes = self._basis.design(values[derived], 1)[:, :-1]
            design[derived] = self.unit * (slopes @ self.to_coefficients)
        return design

    def matrix(self, parameters: Array) -> tuple[Array, Backward]:
        padded = np.zeros(PARAMETERS_PER_FEATURE)
        padded[: len(parameters)] = parameters
        size = self.to_coefficients.shape[1]
        warped = np.empty(size)
        scales = np.empty(size)
        matrix = np.empty((size, size))
        fill_covariance(self._node_set, padded, warped, scales, matrix)

        def backward(matrix_gradient: Array) -> Array:
            gradient = np.zeros(PARAMETERS_PER_FEATURE)
            add_covariance_gradient(
                self._node_set, padded, warped, scales, matrix_gradient, gradient
            )
            return gradient[: len(parameters)]

        return matrix, backward


Factor = LevelFactor | SplineFactor


def factor_of(feature: Feature, profile: str) -> Factor:
    return SplineFactor(feature, profile) if feature.levels is None else LevelFactor(feature)
