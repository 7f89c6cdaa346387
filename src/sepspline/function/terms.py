"""A function's arrays in the one shape that its calculus works on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.feature import Feature, Marginal
from sepspline.function.evaluator import Evaluator
from sepspline.function.moments import Moments, average_factors, covariance_root
from sepspline.function.pointwise import Pointwise
from sepspline.kernels.layout import Array

_BLOCK_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Terms:
    """Here one output, too, has an axis of outputs."""

    features: tuple[Feature, ...]
    tables: tuple[Array, ...]  # as `SeparableSpline.tables`
    weights: Array  # (rank, K)
    intercepts: Array  # (K,)

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def marginals(self) -> list[Marginal]:
        return [feature.marginal for feature in self.features]

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.features, self.tables, self.weights, self.intercepts)

    @cached_property
    def pointwise(self) -> Pointwise:
        return Pointwise(self.evaluator)

    def factors(self, d: int, encoded: Array) -> Array:
        """Every term's factor at each value of feature d: (n, rank)."""
        return self.features[d].full_basis.design(encoded) @ self.tables[d]

    def factor_blocks(self, values: NumericColumns) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, with all of their factors: (D, rows, rank)."""
        designs = [
            f.full_basis.design(x) for f, x in zip(self.features, values.columns, strict=True)
        ]
        step = max(_BLOCK_ENTRIES // max(self.rank * len(designs), 1), 16)
        for start in range(0, values.n_rows if designs else 0, step):
            rows = slice(start, start + step)
            yield rows, np.array([a[rows] @ b for a, b in zip(designs, self.tables, strict=True)])

    def products(self, values: NumericColumns, without: Sequence[int] = ()) -> Array:
        """Each row's product of factors in each term: (n, rank)."""
        products = np.ones((values.n_rows, self.rank))
        for d, column in enumerate(values.columns):
            if d not in without:
                products *= self.factors(d, column)
        return products

    def means(self, marginals: Sequence[Marginal]) -> Array:
        """The mean of each factor: (D, rank)."""
        means = list(map(average_factors, self.features, self.tables, marginals, strict=True))
        return np.reshape(means, (len(self.features), self.rank))

    def total(self, factors: Array) -> Array:
        """The outputs where the factors are these (D, rank)."""
        return self.intercepts + factors.prod(axis=0) @ self.weights

    def moments(self, marginals: Sequence[Marginal]) -> Moments:
        means = self.means(marginals)
        roots = list(
            map(covariance_root, self.features, self.tables, marginals, means, strict=True)
        )
        return Moments(means, roots, self.weights)

    def without(self, factors: Mapping[int, Array]) -> Terms:
        """Drop features, by position, whose factors are these constants (rank,)."""
        kept = [d for d in range(len(self.features)) if d not in factors]
        return replace(
            self,
            features=tuple(self.features[d] for d in kept),
            tables=tuple(self.tables[d] for d in kept),
            weights=self.weights * np.prod([np.ones(self.rank), *factors.values()], 0)[:, None],
        )


def sampled(values: NumericColumns, limit: int) -> NumericColumns:
    """All rows, or `limit` of them; always the same ones."""
    if not values.n_rows:
        raise ValueError("X has no rows")
    rows = np.sort(np.random.default_rng(0).permutation(values.n_rows)[:limit])
    return NumericColumns(len(rows), [c[rows].astype(float) for c in values.columns], None)


def marginal_of(column: Array) -> Marginal:
    values, counts = np.unique(column, return_counts=True)
    return Marginal(values, counts / len(column))
