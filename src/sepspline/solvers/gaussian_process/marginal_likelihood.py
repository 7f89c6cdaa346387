"""The kernel's parameters, by the marginal likelihood with normal priors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from sepspline.kernels.layout import Array
from sepspline.solvers.gaussian_process.covariance import N_PLAIN, Factor
from sepspline.solvers.gaussian_process.observations import Observations

LEAST_NUGGET = 1e-14  # over the kernel's mean diagonal
_NUGGETS = np.log([LEAST_NUGGET, 1e3])
_FIRST_NUGGETS, _NUGGET_DEVIATION = np.log([1e-4, 1e-9]), 3.0
_FEW = 100  # observations
_CAUTION = np.array([0.4, 0.5, 1, 1, 1, 1])  # powers by which fewer narrow each parameter's prior
_PROBE, _LEAPS, _TRIES = 1e-2, 5, 3
# A constant of free size lets the scales follow a function that is itself a product.
CONSTANT_SIZE = 3.0  # over the root of the mean diagonal
_PRIOR_REACH = 5.0  # deviations
_SETTLED = 0.02  # a gain in log likelihood
_SINGULAR = 1e8


@dataclass(frozen=True)
class Kernel:
    matrices: Sequence[Array]  # on each feature's nodes
    nuggets: Array  # the noise of a value and of a slope, over the kernel's mean diagonal
    n_parameters: int
    history: tuple[float, ...]


class NegativeLogPosterior:
    """Of every factor's parameters and then two log nuggets. The amplitude is at its best."""

    def __init__(self, factors: Sequence[Factor], seen: Observations) -> None:
        self._factors, self.seen, self._designs = factors, seen, seen.designs(factors)
        self._ends = np.cumsum([len(factor.means) for factor in factors])
        self.means = np.concatenate([factor.means for factor in factors])
        # Few observations cannot pay for freedom, of which wide priors give much by chance.
        caution = min(len(seen) / _FEW, 1.0)
        self.deviations = np.concatenate(
            [factor.deviations * caution ** _CAUTION[: len(factor.means)] for factor in factors]
        )
        # Outputs enter only by their Gramian, which this keeps with at most a column a row.
        wide = seen.targets.shape[1] > len(seen)
        self._targets = (
            np.transpose(np.linalg.qr(seen.targets.T, mode="r")) if wide else seen.targets
        )

    def parts(self, point: Array) -> list[Array]:
        return np.split(point[:-2], self._ends[:-1])

    def __call__(self, point: Array) -> tuple[float, Array]:
        built = [one.matrix(own) for one, own in zip(self._factors, self.parts(point), strict=True)]
        count, grams = len(self.seen), []
        befores = [np.ones((count, count))]
        for (matrix, _), design in zip(built, self._designs, strict=True):
            grams.append(design @ (design @ matrix).T)
            befores.append(befores[-1] * grams[-1])
        covariance = befores.pop()
        level, noise = covariance.diagonal().mean(), self.seen.noise(np.exp(point[-2:]))
        covariance.flat[:: count + 1] += level * noise
        values = (self.seen.along < 0) * CONSTANT_SIZE
        covariance += np.outer(level * values, values)
        root, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        if failed:
            return _SINGULAR, np.zeros(len(point))
        solved = lapack.dpotrs(root, self._targets, lower=True)[0]
        misfit = max(float(np.vdot(solved, self._targets)), 1e-300)
        departures = (point[:-2] - self.means) / self.deviations
        value = count / 2 * np.log(misfit / count) + np.log(root.diagonal()).sum()
        half = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        half.flat[:: count + 1] /= 2
        pull = (half + half.T - (count / misfit * solved) @ solved.T) / 2
        by_noise = pull.diagonal() * noise
        # The nugget and the constant follow the mean diagonal.
        pull.flat[:: count + 1] += (by_noise.sum() + values @ pull @ values) / count
        gradients = [level * np.bincount(self.seen.along >= 0, by_noise, 2)]
        for (_, backward), design in zip(built[::-1], self._designs[::-1], strict=True):
            others = befores.pop()
            others *= pull
            gradients.append(backward(design.T @ (design.T @ others).T))
            pull *= grams.pop()
        gradient = np.concatenate(gradients[::-1])
        gradient[:-2] += departures / self.deviations
        return float(value + departures @ departures / 2), gradient


def _limits(cost: NegativeLogPosterior) -> Array:
    reach = _PRIOR_REACH * cost.deviations
    return np.vstack(
        [np.column_stack([cost.means - reach, cost.means + reach]), _NUGGETS, _NUGGETS]
    )


def _descend(
    cost: NegativeLogPosterior, start: Array, free: Array, iterations: int
) -> tuple[Array, list[float]]:
    limits, history = _limits(cost), [cost(start)[0]]
    # In units of the prior's deviation, one step length suits all parameters.
    units = np.append(np.minimum(cost.deviations, 2.0), [2.0, 2.0])[free]

    def placed(own: Array) -> Array:
        point = start.copy()
        point[free] = own * units
        return point

    def scaled(own: Array) -> tuple[float, Array]:
        value, gradient = cost(placed(own))
        # A vast value at a singular matrix would shrink the next step to nothing.
        return min(value, history[-1] + 100), gradient[free] * units

    def watch(intermediate_result: optimize.OptimizeResult) -> None:
        history.append(float(intermediate_result.fun))
        if len(history) > 4 and history[-4] - history[-1] < 3 * _SETTLED:
            raise StopIteration

    options = {"maxiter": iterations, "maxfun": 2 * iterations + 10, "maxls": 8, "maxcor": 30}
    found = optimize.minimize(
        scaled,
        start[free] / units,
        jac=True,
        method="L-BFGS-B",
        bounds=limits[free] / units[:, None],
        callback=watch,
        options=options,
    )
    return placed(found.x), history


def _sampled(cost: NegativeLogPosterior, best: Array, count: int, seed: int) -> list[Array]:
    """Draws from the posterior, by Hamiltonian steps in units of its curvature at the mode."""
    random, (value, gradient) = np.random.default_rng(seed), cost(best)
    rough = np.append(cost.deviations, [_NUGGET_DEVIATION] * 2)
    changes = [cost(best + step)[1] - gradient for step in np.diag(_PROBE * rough)]
    scaled = np.array(changes) * rough / _PROBE
    curvatures, axes = np.linalg.eigh((scaled + scaled.T) / 2)
    frame = rough[:, None] * axes / np.sqrt(np.maximum(curvatures, 1.0))
    frame[-2:] *= (best[-2:] > _NUGGETS[0] + 1)[:, None]
    draws, point, length = list[Array](), best, 0.35
    while len(draws) < count * _TRIES:
        momentum = random.standard_normal(len(best))
        moved, slope, energy = point, gradient, value + momentum @ momentum / 2
        for _ in range(_LEAPS):
            momentum = momentum - length / 2 * slope @ frame
            moved = np.clip(moved + length * frame @ momentum, *_limits(cost).T)
            found, slope = cost(moved)
            momentum = momentum - length / 2 * slope @ frame
        accepted = random.exponential() > found + momentum @ momentum / 2 - energy
        if accepted:
            point, value, gradient = moved, found, slope
        length *= 1.15 if accepted else 0.6
        draws.append(point)
    return draws[_TRIES - 1 :: _TRIES]


def _plain_fit(cost: NegativeLogPosterior, factors: Sequence[Factor], iterations: int) -> Array:
    """No warps or scales. Few observations can pass for noise, so it also starts from none."""
    is_plain = np.concatenate(
        [*(np.arange(len(one.means)) < N_PLAIN for one in factors), [True] * 2]
    )
    fits = []
    for nugget in _FIRST_NUGGETS[: 1 + (len(cost.seen) < _FEW)]:
        point = np.append(cost.means, [nugget] * 2)
        point[np.cumsum([0, *(len(one.means) for one in factors[:-1])])] = -np.log(len(factors) / 4)
        fits.append(_descend(cost, point, is_plain, iterations))
    return min(fits, key=lambda fit: fit[1][-1])[0]


def fit_kernels(
    factors: Sequence[Factor],
    seen: Observations,
    n_used: int,
    iterations: int,
    count: int,
    seed: int,
) -> list[Kernel]:
    """The likeliest kernel or, as few observations leave it open, `count` plausible ones.

    The warps and scales start from a plain fit, for which half of many observations do.
    """
    plain = NegativeLogPosterior(factors, seen.first(max(n_used // 2, _FEW)))
    point = _plain_fit(plain, factors, -(-iterations // 2))
    cost = NegativeLogPosterior(factors, seen.first(n_used))
    point[-2:] = np.maximum(point[-2:], _NUGGETS[0] + 5)  # more rows make a matrix more singular
    free = np.ones(len(point), bool)
    point, history = _descend(cost, point, free, iterations)
    if len(history) == 1:  # the plain fit suits only its own rows, and is too near singular here
        point, history = _descend(cost, _plain_fit(cost, factors, iterations), free, iterations)
    return [
        Kernel(
            [one.matrix(own)[0] for one, own in zip(factors, cost.parts(draw), strict=True)],
            np.exp(draw[-2:]),
            len(draw),
            tuple(history),
        )
        for draw in [point, *(_sampled(cost, point, count - 1, seed) if count > 1 else ())]
    ]
