"""The Gaussian processes that surrogates are compared with."""

from typing import Self

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import MinMaxScaler, StandardScaler


class LikelierProcess:
    """The likelier of a squared-exponential and a Matern 5/2 process, with a length a feature.

    Smooth functions want a huge amplitude over a tiny nugget. The bounds stop short of the
    point where the kernel matrix is singular in float64 and the optimiser gives up early.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self._scaler, lengths = StandardScaler().fit(X), np.full(X.shape[1], X.shape[1] ** 0.5)
        fits = [
            GaussianProcessRegressor(
                ConstantKernel(1, (1e-3, 1e4)) * shape + WhiteKernel(1e-1, (1e-9, 1)),
                normalize_y=True,
            ).fit(self._scaler.transform(X), y)
            for shape in (RBF(lengths, (1e-2, 1e5)), Matern(lengths, (1e-2, 1e5), nu=2.5))
        ]
        self._process = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._process.predict(self._scaler.transform(X))


class ModesOfProcesses:
    """A process for each of the outputs' first twelve singular vectors."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self._mean = y.mean(axis=0)
        self._modes = np.linalg.svd(y - self._mean, full_matrices=False)[2][:12]
        self._fits = [LikelierProcess().fit(X, (y - self._mean) @ mode) for mode in self._modes]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._mean + np.transpose([fit.predict(X) for fit in self._fits]) @ self._modes


class SmtKriging:
    """SMT's KRG at its defaults; with gradients, its GEKPLS."""

    def fit(self, X: np.ndarray, y: np.ndarray, gradients: np.ndarray | None = None) -> Self:
        from smt.surrogate_models import GEKPLS, KRG

        self._scaler, width = MinMaxScaler().fit(X), X.shape[1]
        self._model, scaled = KRG(print_global=False), self._scaler.transform(X)
        if gradients is not None:
            limits = np.tile([0.0, 1.0], (width, 1))
            self._model = GEKPLS(xlimits=limits, n_comp=3, extra_points=3, print_global=False)
        self._model.set_training_values(scaled, y)
        for d in range(0 if gradients is None else width):
            self._model.set_training_derivatives(
                scaled, gradients[:, d] / self._scaler.scale_[d], d
            )
        self._model.train()
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._model.predict_values(self._scaler.transform(X))[:, 0]
