"""Alternating least squares against a function, over independent features or over rows.

Each feature has orthonormal coordinates, of which the first is the constant 1. A *model* is a
list: each feature's factors as unit columns in those coordinates, and last the weights (K, rank).
The intercept is always the best one, so only centred values are compared.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack

from sepspline.kernels.layout import Array

Decomposition = list[Array]
_INNER_STEPS = 2
_PROBE_ROWS = 2000
_LEAST_RIDGE = 1e-13
_MOMENT_PRECISION = 1e-13
_INDEPENDENT_SHARE = 0.1


def normalised(model: Decomposition) -> Decomposition:
    """The same function, with each term's size in its weights."""
    stacked, sizes = np.concatenate(model[:-1]), [len(matrix) for matrix in model[:-1]]
    starts = np.cumsum(sizes) - sizes
    lengths = np.sqrt(np.add.reduceat(np.square(stacked), starts))
    stacked /= np.repeat(np.where(lengths > 0, lengths, 1.0), sizes, axis=0)
    stacked[starts] += lengths == 0
    factors = [stacked[at : at + size] for at, size in zip(starts.tolist(), sizes, strict=True)]
    return [*factors, model[-1] * lengths.prod(axis=0)]


def _ridged(gramian: Array, ridge: Array) -> Array:
    ridged = gramian.copy()
    diagonal = ridged.ravel()[:: len(ridged) + 1]
    diagonal *= 1 + _LEAST_RIDGE
    diagonal += ridge + _LEAST_RIDGE
    return ridged


def _solved(gramian: Array, ridge: Array, aims: Array) -> Array:
    """LAPACK is called directly, since NumPy's checks take longer than a small system does."""
    return lapack.dgesv(_ridged(gramian, ridge), aims)[2]


def _centred(values: Array) -> Array:
    return values - values.mean(axis=0)


def _quadratic(left: Array, matrix: Array, right: Array) -> Array:
    return ((left @ matrix) * right).sum(axis=1)


def _products(coordinates: Sequence[Any], model: Decomposition) -> Array:
    products = coordinates[0] @ model[0]
    for at, factors in zip(coordinates[1:], model[1:], strict=False):
        products *= at @ factors
    return products


class _Equations(NamedTuple):
    """One feature's normal equations: `apply(factors) = aims`.

    The constant coordinate has its own matrix, as the intercept undoes what it does to the mean.
    """

    constant: Array  # (rank, rank)
    varying: Array
    aims: Array  # (coordinates, rank)

    def apply(self, factors: Array) -> Array:
        return np.vstack([factors[:1] @ self.constant, factors[1:] @ self.varying])

    def solve(self, aims: Array, ridge: Array) -> Array:
        factors = _solved(self.varying, ridge, aims.T).T
        factors[0] = _solved(self.constant, ridge, aims[0])
        return factors


class Approximation:
    """Comes close to the model `target` over independent features, in closed form.

    Feature d has the `probabilities[d]` on the rows of `coordinates[d]`.
    """

    def __init__(
        self, target: Decomposition, coordinates: Sequence[Any], probabilities: Sequence[Array]
    ) -> None:
        self.target, self._coordinates, self._probabilities = target, coordinates, probabilities
        self._variance = _quadratic(target[-1], self._covariance(target, target), target[-1])

    def with_intercept(self, offset: float) -> Approximation:
        """The problem over independent features, with the intercept held at the mean plus `offset`.

        Its models have one more feature, the first: a random sign, which leaves no mean to fit.
        """
        *factors, weights = self.target
        constant = -weights @ self.means(self.target) - offset
        factors = [np.hstack([own, np.eye(len(own), 1)]) for own in factors]
        sign = np.outer([0.0, 1.0], np.ones(weights.shape[1] + 1))
        return Approximation(
            [sign, *factors, np.column_stack([weights, constant])],
            [np.array([[1.0, 1.0], [1.0, -1.0]]), *self._coordinates],
            [np.full(2, 0.5), *self._probabilities],
        )

    def main_directions(self, error: float) -> list[Array]:
        """For each feature, the fewest coordinates that lose no more than `error` in all."""
        directions, allowance = [], error**2 / (len(self.target) - 1)

        def examine(d: int, equations: _Equations) -> Array:
            variances, axes = np.linalg.eigh(equations.aims[1:] @ self.target[d][1:].T)
            needed = np.cumsum(np.abs(variances) + _MOMENT_PRECISION) > allowance
            directions.append(block_diag(1.0, axes[:, needed]))
            return self.target[d]

        self._each_feature(self.target, examine)
        return directions

    def means(self, model: Decomposition) -> Array:
        """The mean of each term's product."""
        return np.prod([factors[0] for factors in model[:-1]], axis=0)

    def _covariance(self, left: Decomposition, right: Decomposition) -> Array:
        joint = left[0].T @ right[0]
        for first, second in zip(left[1:-1], right[1:-1], strict=True):
            joint *= first.T.dot(second)
        return joint - np.outer(self.means(left), self.means(right))

    def covariance(self, left: Decomposition, right: Decomposition) -> Array:
        """The covariance of each term's product in `left` with each in `right`."""
        return self._covariance(left, right)

    @cached_property
    def target_covariance(self) -> Array:
        return self.covariance(self.target, self.target)

    def _squared_error(self, model: Decomposition) -> Array:
        shared = _quadratic(model[-1], self._covariance(model, self.target), self.target[-1])
        own = _quadratic(model[-1], self._covariance(model, model), model[-1])
        squares = self._variance - 2 * shared + own
        # A difference of moments loses half of the digits, and a difference at points loses none.
        noise = _MOMENT_PRECISION * (np.square(self.target[-1]).sum() + np.square(model[-1]).sum())
        if squares.max() > 100 * noise:
            return np.maximum(squares, 0)
        points, values = self._probe
        probed = (values - _products(points, model) @ model[-1].T).var(axis=0)
        return np.maximum(probed, squares - noise)

    @cached_property
    def _probe(self) -> tuple[list[Array], Array]:
        random = np.random.default_rng(0)
        points = [
            (at @ np.eye(at.shape[1]))[random.choice(len(masses), _PROBE_ROWS, p=masses)]
            for at, masses in zip(self._coordinates, self._probabilities, strict=True)
        ]
        return points, _products(points, self.target) @ self.target[-1].T

    def errors(self, model: Decomposition) -> tuple[float, float]:
        """The worst output's RMS error, and the root of the squares that sweeps lower."""
        squares = self._squared_error(model)
        return np.sqrt(squares.max()), np.sqrt(squares.sum())

    def _weight_equations(self, model: Decomposition) -> tuple[Array, Array]:
        """The covariances of the terms' products with each other, and with the target's outputs."""
        aims = self._covariance(model, self.target) @ self.target[-1].T
        return self._covariance(model, model), aims

    def with_best_weights(self, model: Decomposition, ridge: Array) -> Decomposition:
        gramian, aims = self._weight_equations(model)
        return [*model[:-1], np.linalg.solve(_ridged(gramian, ridge), aims).T]

    def sweep(self, model: Decomposition, cost: float) -> Decomposition:
        """Lower half the squared error plus `cost` times the sum of the terms' sizes."""
        sizes = np.maximum(np.linalg.norm(model[-1], axis=0), 1e-12)
        model = normalised(self._each_feature(model, self._update(model, cost * sizes)))
        return self.with_best_weights(model, cost / sizes)

    def _update(self, model: Decomposition, ridge: Array) -> Callable[[int, _Equations], Array]:
        return lambda _, equations: equations.solve(equations.aims, ridge)

    def _each_feature(
        self, model: Decomposition, update: Callable[[int, _Equations], Array]
    ) -> Decomposition:
        """Each feature's factors in turn, updated with the others held."""
        # The target's terms are stacked on the model's, so that one product serves both.
        target, weights, rank = self.target, model[-1], model[-1].shape[1]

        def overlaps(d: int, own: Array) -> Array:
            return np.concatenate((own, target[d]), axis=1).T.dot(own)

        after, later = [outputs := overlaps(-1, weights)], [np.ones(len(outputs))]
        for d in range(len(model) - 2, 0, -1):
            after.append(after[-1] * overlaps(d, model[d]))
            later.append(later[-1] * np.concatenate((model[d][0], target[d][0])))
        before, earlier, improved = np.ones_like(outputs), np.ones(len(outputs)), []
        for d, aim in enumerate(target[:-1]):
            joint, level = before * after.pop(), earlier * later.pop()
            centred = joint - outputs * level[:, None] * level[:rank]
            aims = aim.dot(joint[rank:])
            aims[0] = aim[0].dot(centred[rank:])
            improved.append(factors := update(d, _Equations(centred[:rank], joint[:rank], aims)))
            before *= overlaps(d, factors)
            earlier *= np.concatenate((factors[0], aim[0]))
        return [*improved, weights]


class RowApproximation(Approximation):
    """Comes close on rows: `rows[d]` holds feature d's coordinates at each.

    A small share of the error over independent features is kept. Without it, a fit would pass
    through the rows and swing between them.
    """

    def __init__(
        self,
        target: Decomposition,
        coordinates: Sequence[Any],
        probabilities: Sequence[Array],
        rows: Sequence[Any],
    ) -> None:
        super().__init__(target, coordinates, probabilities)
        self._rows, self._target_products = rows, _products(rows, target)
        self._aim = _centred(self._target_products @ target[-1].T)
        self._share = _INDEPENDENT_SHARE / max(float(self._variance.mean()), 1.0)

    def _at_rows(self, model: Decomposition) -> Array:
        known = model is self.target
        return self._target_products if known else _products(self._rows, model)

    def covariance(self, left: Decomposition, right: Decomposition) -> Array:
        first = self._at_rows(left)
        second = first if right is left else self._at_rows(right)
        return _centred(first).T @ second / len(first) + self._share * self._covariance(left, right)

    def _weight_equations(self, model: Decomposition) -> tuple[Array, Array]:
        products, (gramian, aims) = _centred(self._at_rows(model)), super()._weight_equations(model)
        return (
            products.T @ products / len(products) + self._share * gramian,
            products.T @ self._aim / len(products) + self._share * aims,
        )

    def errors(self, model: Decomposition) -> tuple[float, float]:
        squares = (self._aim - self._at_rows(model) @ model[-1].T).var(axis=0)
        between = self._share * self._squared_error(model).sum()
        return np.sqrt(squares.max()), np.sqrt(squares.sum() + between)

    def _update(self, model: Decomposition, ridge: Array) -> Callable[[int, _Equations], Array]:
        weights, share, count = model[-1], self._share, len(self._aim)
        after = [np.ones((count, len(ridge)))]
        for at, factors in zip(self._rows[::-1], model[-2::-1], strict=True):
            after.append(after[-1] * (at @ factors))
        residual, before = self._aim - _centred(after.pop() @ weights.T), np.ones_like(after[0])

        def descend(d: int, between: _Equations) -> Array:
            """Conjugate gradients, preconditioned as if the feature were independent."""
            at, factors, others = self._rows[d], model[d], before * after.pop()
            gramian = others.T @ others / count * (weights.T @ weights) + share * between.varying
            inverse = np.linalg.inv(_ridged(gramian, ridge))
            direction, last = np.zeros_like(factors), np.inf
            for _ in range(_INNER_STEPS):
                downhill = at.T @ (np.dot(residual, weights) * others) / count - factors * ridge
                downhill += share * (between.aims - between.apply(factors))
                steepness = np.vdot(downhill, scaled := downhill @ inverse)
                direction, last = scaled + steepness / last * direction, steepness
                change = _centred(((at @ direction) * others) @ weights.T)
                stiffness = direction * ridge + share * between.apply(direction)
                curvature = np.vdot(change, change) / count + np.vdot(stiffness, direction)
                if not (steepness > 0 and curvature > 0):
                    break
                factors = factors + steepness / curvature * direction
                residual[...] -= steepness / curvature * change
            before[...] *= at @ factors
            return factors

        return descend
