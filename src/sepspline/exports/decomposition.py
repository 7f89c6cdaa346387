"""A function as its mean, an effect for each feature, and one for some pairs."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array

Part = tuple[int, ...]  # one feature or two
DRAWS = 10_000
_DRAWS_AT_ONCE = 500
_ROUNDING = 1e-12


class Decomposition:
    """Each part is a weighted sum of products of factors, less their training averages.

    So every part averages 0, and is 0 at a value that takes the feature's average effect.
    """

    def __init__(self, function: SeparableSpline, least_strength: float) -> None:
        """Of terms with more than two features, only pairs of at least that RMS are kept."""
        self.function = function
        shape = len(function.features), function.rank
        self._means = np.reshape([table[-1] for table in function.tables], shape)
        self.tables = [table - table[-1] for table in function.tables]
        used = np.array(list(map(_varies, function.tables)), bool).reshape(shape)
        used &= function.weights != 0
        self.mean = float(function.intercept + self._weights(()).sum())
        self.weights: dict[Part, Array] = {(d,): self._weights((d,)) for d in range(len(used))}
        low = used.sum(axis=0) <= 2
        self.is_whole = bool(low.all())
        holders: dict[Part, Array] = {
            pair: low & used[list(pair)].all(axis=0)
            for pair in {tuple(np.flatnonzero(term).tolist()) for term in used.T[low]}
            if len(pair) == 2
        }
        free = used & ~low
        for pair in () if self.is_whole else _strong_pairs(function, least_strength):
            terms = free[list(pair)].all(axis=0)
            holders[pair] = holders.get(pair, False) | terms
            # Averaging keeps a term's shape, but only if its pairs share no feature.
            if function.constrained:
                free[list(pair)] &= ~terms
        for pair in sorted(holders):
            if holders[pair].any():
                self.weights[pair] = self._weights(pair) * holders[pair]

    def _weights(self, part: Part) -> Array:
        return self.function.weights * np.delete(self._means, list(part), axis=0).prod(axis=0)

    def partners(self, d: int) -> list[tuple[int, Array]]:
        """The other feature of each of its pairs, and that pair's weights."""
        pairs = ((part, own) for part, own in self.weights.items() if len(part) == 2)
        return [(sum(part) - d, own) for part, own in pairs if d in part]

    def factors(self, d: int, values: Array, derivative: int = 0) -> Array:
        """(n, rank), at encoded values."""
        return self.function.features[d].full_basis.design(values, derivative) @ self.tables[d]

    def on_grid(self, part: Part, points: Sequence[Array]) -> Array:
        """A part at all combinations of its features' points."""
        first, *second = (self.factors(d, points[d]) for d in part)
        return (first * self.weights[part]) @ second[0].T if second else first @ self.weights[part]

    def largest_omission(self) -> float:
        """The most that the parts miss, on rows drawn from each feature's training distribution."""
        largest, rng = 0.0, np.random.default_rng(0)
        marginals = [feature.marginal for feature in self.function.features]
        for _ in range(0 if self.is_whole else DRAWS // _DRAWS_AT_ONCE):
            drawn = (rng.choice(m.values, _DRAWS_AT_ONCE, p=m.probabilities) for m in marginals)
            factors = np.array([self.factors(d, values) for d, values in enumerate(drawn)])
            rest = (factors + self._means[:, None]).prod(axis=0) @ self.function.weights
            rest += self.function.intercept - self.mean
            for part, weights in self.weights.items():
                rest -= factors[list(part)].prod(axis=0) @ weights
            largest = max(largest, np.abs(rest).max())
        return float(largest)


def _varies(table: Array) -> Array:
    return np.ptp(table, axis=0) > _ROUNDING * np.abs(table).max(axis=0)


def _strong_pairs(function: SeparableSpline, least: float) -> Iterator[Part]:
    """The strongest first."""
    sobol = function.sobol_indices()
    variances = sobol.second_order * sobol.variance
    pairs = sorted(combinations(range(len(variances)), 2), key=lambda pair: -variances[pair])
    return (pair for pair in pairs if variances[pair] > least**2)
