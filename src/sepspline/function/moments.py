"""Means, variances and Sobol indices over independent features.

All follow from each factor's mean and each feature's covariance between terms. Covariances are
centred before anything is multiplied, because terms near 1 would otherwise cancel badly. Where
terms still cancel, as a kernel fit's do, the sums are made again with twice the digits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sepspline.features.feature import Feature, Marginal
from sepspline.function.tabular import Tabular, by_output
from sepspline.kernels.doubled import doubled_variances
from sepspline.kernels.layout import Array

_BLOCK_ENTRIES = 16_000  # of a rank x rank matrix at a time
_BLOCK_VALUES = 4096
_ROUNDING = 16 * np.finfo(float).eps
_PRECISION = 1e-7  # that a variance must have in plain arithmetic
_LEAST_RESOLUTION, _EXACTLY = 0.1, 0.02  # factors on the rounding error of the values


@dataclass(frozen=True, eq=False, repr=False)
class SobolIndices(Tabular):
    """Shares of the variance. Several outputs add a last axis to each.

    Attributes
    ----------
    first_order : (D,) the share that each feature explains alone.
    total : (D,) the share in which each feature takes part.
    second_order : (D, D) the share of each pair's interaction; symmetric, with a zero diagonal.
    variance : the function's variance. Where it is 0, so is every index.
    feature_names : the D names.
    """

    first_order: Array
    total: Array
    second_order: Array
    variance: Array
    feature_names: tuple[str, ...]
    output_names: tuple[Any, ...] = ()

    def columns(self) -> dict[str, Any]:
        parts = {"first_order": self.first_order, "total": self.total}
        return {"feature": self.feature_names} | by_output(parts, self.output_names)


def average_factors(feature: Feature, table: Array, marginal: Marginal) -> Array:
    if marginal is feature.marginal:
        return table[-1]
    return feature.average_of_basis(marginal) @ table[:-1]


def covariance_root(feature: Feature, table: Array, marginal: Marginal, mean: Array) -> Array:
    """A short matrix F such that F'F is the covariance of the feature's factors."""
    design = feature.full_basis.design(marginal.values)
    scaled = design.multiply(np.sqrt(marginal.probabilities)[:, None]).tocsr()
    # The basis sums to 1, so centring the coefficients centres the factors.
    centred, narrow = table - mean, len(table) <= table.shape[1]
    root = np.zeros((0, min(table.shape)))
    for start in range(0, len(marginal.values), _BLOCK_VALUES):
        block = scaled[start : start + _BLOCK_VALUES]
        stacked = np.vstack([root, block.toarray() if narrow else block @ centred])
        root = np.asarray(np.linalg.qr(stacked, mode="r"))
    return root @ centred if narrow else root


def products_of_others(factors: Array) -> Array:
    """For each place on the first axis, the product of the others; a zero does no harm."""
    others = np.ones_like(factors)
    for d in range(1, len(factors)):
        np.multiply(others[d - 1], factors[d - 1], out=others[d])
    after = np.ones(factors.shape[1:])
    for d in reversed(range(len(factors))):
        others[d] *= after
        after *= factors[d]
    return others


class Moments:
    """The first two moments of a sum of products. `weights` is (rank, K)."""

    def __init__(self, means: Array, roots: Sequence[Array], weights: Array) -> None:
        self.means, self.roots = means, roots
        # Squares of the weights could overflow.
        largest = np.abs(weights).max(axis=0, initial=0.0)
        self._scale = np.where(largest > 0, largest, 1.0)
        self._weights = weights / self._scale

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows of each feature's covariance matrix and of its matrix of second moments."""
        n_features, rank = self.means.shape
        step = max(_BLOCK_ENTRIES // max(rank, 1), 1)
        for start in range(0, rank, step):
            rows = slice(start, min(start + step, rank))
            covariances = np.empty((n_features, rows.stop - start, rank))
            for root, covariance in zip(self.roots, covariances, strict=True):
                np.matmul(root[:, rows].T, root, out=covariance)
            yield rows, covariances, covariances + self.means[:, rows, None] * self.means[:, None]

    def _covariance_blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows, covariances, squares in self._blocks():
            # Each feature adds its own variation to that of the product so far.
            joint, mean = np.zeros(covariances.shape[1:]), np.ones(len(self._weights))
            for d, (covariance, square) in enumerate(zip(covariances, squares, strict=True)):
                joint = joint * square + covariance * np.outer(mean[rows], mean)
                mean *= self.means[d]
            yield rows, joint

    def covariance(self) -> Array:
        """Between the terms' products: (rank, rank)."""
        return np.vstack([block for _, block in self._covariance_blocks()])

    @cached_property
    def _plain_variance(self) -> tuple[Array, Array]:
        """The variance, and the sum of the sizes of its parts."""
        weights, sizes = self._weights, np.abs(self._weights)
        variance, noise = np.zeros((2, weights.shape[1]))
        for rows, joint in self._covariance_blocks():
            variance += (weights[rows] * (joint @ weights)).sum(axis=0)
            noise += (sizes[rows] * (np.abs(joint) @ sizes)).sum(axis=0)
        return variance, noise

    @property
    def _cancels(self) -> bool:
        variance, parts = self._plain_variance
        return bool((_ROUNDING * parts > _PRECISION * variance).any())

    def _doubled(self, totals: bool) -> Array:
        """(D + 1, K): the variance, and each feature's total part of it."""
        (count, rank), weights = self.means.shape, np.ascontiguousarray(self._weights.T)
        starts, sums = np.cumsum([0, *map(len, self.roots)]), np.zeros((count + 1, 2, len(weights)))
        roots, scratch = (
            np.ascontiguousarray(np.vstack(self.roots)),
            np.zeros((3 * count + 2, 2, rank)),
        )
        doubled_variances(
            np.array(self.means, order="C"), roots, starts, weights, scratch, sums, totals
        )
        return sums.sum(axis=1)

    def _checked(self, variance: Array) -> Array:
        """0 where all variation is rounding error; an error where rounding hides what there is."""
        sizes, means = np.abs(self._weights), self.means.prod(axis=0)
        varying = np.sqrt(self._plain_variance[1])
        rounding = _ROUNDING * (varying + np.abs(means) @ sizes)
        unclear = variance <= (rounding / _LEAST_RESOLUTION) ** 2
        # Constant are terms that cancel exactly, or hardly vary, or leave a trifle of the mean.
        exact = variance <= (_EXACTLY * rounding) ** 2
        constant = exact | (varying <= rounding / _LEAST_RESOLUTION)
        constant |= rounding <= _PRECISION * np.abs(means @ self._weights)
        if (unclear & ~constant).any():
            raise FloatingPointError(
                "The function's terms cancel so closely that rounding hides its variance"
            )
        return np.where(variance > rounding**2, variance, 0.0)

    def _scaled_variance(self) -> Array:
        return self._checked(self._doubled(False)[0] if self._cancels else self._plain_variance[0])

    def deviation(self) -> Array:
        """(K,), and exactly 0 where all variation is rounding error."""
        return np.sqrt(self._scaled_variance()) * self._scale

    def term_deviations(self) -> Array:
        """The deviation of each term's product, its weight apart: (rank,)."""
        variance, level = np.zeros(self.means.shape[1]), np.ones(self.means.shape[1])
        for mean, root in zip(self.means, self.roots, strict=True):
            own = np.square(root).sum(axis=0)
            variance, level = variance * (own + mean**2) + own * level, level * mean**2
        return np.sqrt(variance)

    def _pairs(self) -> Array:
        n_features, rank = self.means.shape
        pairs = np.zeros((n_features, n_features, self._weights.shape[1]))
        before = np.ones(rank)
        for i in range(n_features):
            for j, others in enumerate(before * products_of_others(self.means[i + 1 :]), i + 1):
                for k, weights in enumerate(self._weights.T):
                    interaction = (self.roots[i] * (weights * others)) @ self.roots[j].T
                    pairs[i, j, k] = pairs[j, i, k] = np.vdot(interaction, interaction)
            before = before * self.means[i]
        return pairs

    def sobol(self, with_pairs: bool = True) -> tuple[Array, Array, Array, Array]:
        """First-order (D, K), total (D, K) and second-order (D, D, K) indices, and the variance.

        Without pairs, which take longest, the second-order ones are empty.
        """
        weights = self._weights
        first, total = np.zeros((2, len(self.means), weights.shape[1]))
        for d, others in enumerate(products_of_others(self.means)):
            first[d] = np.square(self.roots[d] @ (weights * others[:, None])).sum(axis=0)
        if self._cancels:
            sums = self._doubled(True)
            variance, total = self._checked(sums[0]), sums[1:]
        else:
            variance = self._scaled_variance()
            for rows, covariances, squares in self._blocks():
                covariances *= products_of_others(squares)
                total += (weights[rows] * (covariances @ weights)).sum(axis=1)
        second = self._pairs() if with_pairs else np.zeros((len(first), 0, weights.shape[1]))
        # The first two are sums of squares. Only rounding could take the total below them.
        total = np.maximum(total, first + second.sum(axis=1))
        whole = np.where(variance > 0, variance, np.inf)
        first, total, second = (np.minimum(part / whole, 1.0) for part in (first, total, second))
        return first, total, second, variance * self._scale**2
