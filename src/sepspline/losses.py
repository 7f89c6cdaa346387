"""Losses: what is minimised, the link, and which targets are valid.

Raw predictions are (n, K), on the link scale. Targets are (n, K), or (n, 1) class indices.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from sepspline.kernels import loss as kernels
from sepspline.kernels.layout import Array

HUBER_THRESHOLD = 0.25  # in robust deviations of the target
MAX_LOG_MEAN = 700.0
_TINY = 1e-12


def weighted_quantile(values: Array, weights: Array, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True)
class Loss:
    """Half the squared error; the other losses override what differs."""

    name: ClassVar[str] = "squared_error"
    link: ClassVar[str] = "identity"
    kind: ClassVar[int] = kernels.SQUARED
    robust: ClassVar[bool] = False  # whether outliers must not set the target's scale
    parameter: float = 0.0

    @property
    def code(self) -> kernels.LossCode:
        return self.kind, float(self.parameter)

    @property
    def classifies(self) -> bool:
        return self.link in ("logit", "softmax")

    def evaluate(self, targets: Array, raw_prediction: Array) -> tuple[Array, Array, Array]:
        """Each row's loss (n,), with its slope and positive curvature (n, K)."""
        raw = np.array(raw_prediction, float, order="C")
        values, (slope, curvature) = np.empty(len(raw)), np.empty((2, *raw.shape))
        kernels.evaluate_loss(
            self.code, np.array(targets, float, order="C"), raw, values, slope, curvature
        )
        return values + self.constant_part(targets), slope, curvature

    def quadratic(self, targets: Array, raw_prediction: Array) -> tuple[Array, Array, Array]:
        """As `evaluate`, with a curvature fit for Newton steps on a few parameters."""
        return self.evaluate(targets, raw_prediction)

    def dispersion(self, slope: Array, curvature: Array) -> Array:
        """For each output, what to divide the loss by to read it as a log likelihood.

        Under squared error it is the residual variance. Outliers cannot inflate it under a robust
        loss, and that of class labels follows from their probabilities.
        """
        if self.classifies:
            return np.ones(slope.shape[1])
        ratio = np.einsum("nk,nk->k", slope, slope) / np.maximum(curvature.sum(axis=0), 1e-300)
        return np.maximum(ratio, 1e-24)

    def constant_part(self, targets: Array) -> Array:
        """What kernels leave out of each row's loss, because no prediction changes it."""
        return np.zeros(len(targets))

    def inverse_link(self, raw_prediction: Array) -> Array:
        return raw_prediction

    def domain_fault(self, lowest: float) -> str | None:
        """What is wrong with a target whose lowest value is this, if anything."""
        return None

    def best_constant(self, values: Array, weights: Array) -> Array:
        """The raw prediction with the least loss on one output's weighted values."""
        return np.atleast_1d(np.average(values, weights=weights))


@dataclass(frozen=True)
class Huber(Loss):
    """Squared error up to a residual of `parameter`, and absolute error beyond."""

    name = "huber"
    kind = kernels.HUBER
    robust = True
    parameter: float = HUBER_THRESHOLD

    def best_constant(self, values: Array, weights: Array) -> Array:
        middle = weighted_quantile(values, weights, 0.5)
        low, high = middle - self.parameter, middle + self.parameter
        for _ in range(50):
            middle = (low + high) / 2
            slope = weights @ np.clip(middle - values, -self.parameter, self.parameter)
            low, high = (low, middle) if slope > 0 else (middle, high)
        return np.array([middle])


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss that the `parameter` quantile minimises."""

    name = "quantile"
    kind = kernels.PINBALL
    robust = True
    parameter: float = 0.5

    def quadratic(self, targets: Array, raw_prediction: Array) -> tuple[Array, Array, Array]:
        """The expected loss curves by the density of the residuals at 0."""
        values, slope, curvature = self.evaluate(targets, raw_prediction)
        share = min(self.parameter, 1 - self.parameter)
        width = np.quantile(np.abs(targets - raw_prediction), share, axis=0)
        return values, slope, np.broadcast_to(share / 2 / (width + _TINY), curvature.shape)

    def best_constant(self, values: Array, weights: Array) -> Array:
        return np.array([weighted_quantile(values, weights, self.parameter)])


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the Tweedie deviance of power `parameter`: Poisson at 1, gamma at 2."""

    name = "tweedie"
    link = "log"
    kind = kernels.TWEEDIE
    parameter: float = 1.5

    def constant_part(self, targets: Array) -> Array:
        power = self.parameter
        if power == 1:
            return (special.xlogy(targets, targets) - targets).sum(axis=1)
        if power == 2:
            return (-np.log(targets) - 1).sum(axis=1)
        return (targets ** (2 - power)).sum(axis=1) / ((1 - power) * (2 - power))

    def inverse_link(self, raw_prediction: Array) -> Array:
        return np.exp(np.minimum(raw_prediction, MAX_LOG_MEAN))

    def domain_fault(self, lowest: float) -> str | None:
        if self.parameter == 2:
            return "positive" if lowest <= 0 else None
        return "zero or positive" if lowest < 0 else None

    def best_constant(self, values: Array, weights: Array) -> Array:
        return np.log(np.maximum(super().best_constant(values, weights), _TINY))


@dataclass(frozen=True)
class Logistic(Loss):
    """Log loss for two classes; the one raw prediction is the log odds of the second."""

    name = "logistic"
    link = "logit"
    kind = kernels.LOGISTIC

    def inverse_link(self, raw_prediction: Array) -> Array:
        return special.expit(raw_prediction)

    def best_constant(self, values: Array, weights: Array) -> Array:
        return special.logit(np.clip(super().best_constant(values, weights), _TINY, 1 - _TINY))


@dataclass(frozen=True)
class Softmax(Loss):
    """Log loss with one raw prediction for each class."""

    name = "softmax"
    link = "softmax"
    kind = kernels.SOFTMAX

    def inverse_link(self, raw_prediction: Array) -> Array:
        return special.softmax(raw_prediction, axis=-1)

    def best_constant(self, values: Array, weights: Array) -> Array:
        shares = np.bincount(values.astype(int), weights) / weights.sum()
        logs = np.log(np.maximum(shares, _TINY))
        return logs - logs.mean()


REGRESSION_LOSSES = ("squared_error", "huber", "quantile", "poisson", "gamma", "tweedie")


def regression_loss(name: str, quantile: float = 0.5, power: float = 1.5) -> Loss:
    losses = Loss(), Huber(), Pinball(quantile), Tweedie(1.0), Tweedie(2.0), Tweedie(power)
    return losses[REGRESSION_LOSSES.index(name)]


def classification_loss(n_classes: int) -> Loss:
    return Logistic() if n_classes == 2 else Softmax()
