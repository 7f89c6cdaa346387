"""Values and slopes, which a Gaussian process treats alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from sepspline.kernels.layout import Array
from sepspline.solvers.gaussian_process.covariance import Factor


@dataclass(frozen=True)
class Observations:
    points: Array  # (n, D)
    along: Array  # (n,) the feature of a slope, or -1 for a value
    targets: Array  # (n, K); slopes are along [-1, 1]
    weights: Array
    folds: Array
    rows: Array  # the row that each belongs to, in a random order
    _designs: dict[Factor, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def at(cls, points: Array) -> Observations:
        """Values that are yet to be seen."""
        nothing = np.zeros(len(points))
        return cls(points, np.full(len(points), -1), nothing[:, None], nothing, nothing, nothing)

    def __len__(self) -> int:
        return len(self.along)

    def first(self, count: int) -> Observations:
        """About this many, of whole rows."""
        if count >= len(self):
            return self
        kept = self.rows <= np.sort(self.rows)[count - 1]
        return Observations(*(getattr(self, f.name)[kept] for f in fields(self) if f.init))

    def designs(self, factors: Sequence[Factor]) -> list[Any]:
        for d, factor in enumerate(factors):
            if factor not in self._designs:
                self._designs[factor] = factor.design(self.points[:, d], self.along == d)
        return [self._designs[factor] for factor in factors]

    def noise(self, nuggets: Array) -> Array:
        """Variances, from that of a value and that of a slope."""
        return nuggets[(self.along >= 0) * 1] / self.weights


def product_kernel(matrices: Sequence[Array], left: Sequence[Any], right: Sequence[Any]) -> Array:
    """Between two sets of observations, given each feature's design for them."""
    product = np.ones((left[0].shape[0], right[0].shape[0]))
    for matrix, ours, theirs in zip(matrices, left, right, strict=True):
        product *= ours @ (theirs @ matrix).T
    return product
