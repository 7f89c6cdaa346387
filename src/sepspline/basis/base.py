"""What every basis offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from sepspline.basis.hierarchy import Hierarchy
from sepspline.kernels.encode import locate_values
from sepspline.kernels.layout import SEARCH_PADDING, Array, Locator

MAX_BASIS_SIZE = 60_000  # a cell keeps its piece in 16 bits
FINITE = (-np.finfo(float).max, np.finfo(float).max)


def frozen(values: ArrayLike, dtype: DTypeLike = float) -> Array:
    """A read-only copy."""
    copy = np.array(values, dtype, order="C")
    copy.flags.writeable = False
    return copy


@dataclass(frozen=True)
class Pieces:
    """A basis as a table of polynomials, which is all that kernels know of it.

    A value lies in the last piece whose start it reaches, at position (value - origin) * slope.
    There, basis function `columns[piece, j]` is sum_k polynomials[piece, k, j] * position**k.
    The last piece is for NaN. The column one past the basis stands for the feature's average
    effect, which is what a value that training never showed gets.
    """

    starts: Array
    origins: Array
    slopes: Array
    columns: Array
    polynomials: Array
    period: float = 0.0
    limits: tuple[float, float] = FINITE

    @classmethod
    def with_averaged_nan(
        cls,
        size: int,
        starts: Array,
        origins: Array,
        slopes: Array,
        columns: Array,
        polynomials: Array,
        period: float = 0.0,
        limits: tuple[float, float] = FINITE,
    ) -> Pieces:
        """Complete the pieces for the real line with the one for NaN."""
        constant = np.zeros_like(polynomials[:1])
        constant[0, 0, 0] = 1.0
        return cls(
            np.append(starts, np.inf),
            np.append(origins, 0.0),
            np.append(slopes, 0.0),
            np.vstack([columns, np.full_like(columns[:1], size)]),
            np.concatenate([polynomials, constant]),
            period,
            limits,
        )


def build_locator(tables: Sequence[Pieces]) -> Locator:
    return Locator(
        np.cumsum([0, *(len(table.starts) for table in tables)]),
        np.concatenate([*(table.starts for table in tables), np.zeros(SEARCH_PADDING)]),
        np.concatenate([[], *(table.origins for table in tables)]),
        np.concatenate([[], *(table.slopes for table in tables)]),
        np.array([table.period for table in tables], float),
        np.array([table.limits for table in tables], float).reshape(-1, 2),
    )


class Basis(ABC):
    """Functions of one feature that sum to 1, so that coefficients of 1 give the constant 1."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of basis functions."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The range of values that the basis was made for."""

    @abstractmethod
    def _tabulate(self) -> Pieces: ...

    @abstractmethod
    def penalty(self) -> sparse.csr_array:
        """A positive definite P, free of units: a factor costs (c - 1)' P (c - 1)."""

    @abstractmethod
    def _build_hierarchy(self) -> Hierarchy: ...

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The coefficients as sums of shapes, from broad to fine."""
        return self._build_hierarchy()

    @cached_property
    def pieces(self) -> Pieces:
        return self._tabulate()

    def design(self, values: ArrayLike, derivative: int = 0) -> sparse.csr_array:
        """The basis functions, or a derivative of them, at each value: (n, size + 1).

        The extra column marks values that get the average effect (see `Pieces`).
        """
        points = np.array(values, float).ravel()
        table = self.pieces
        piece, position = np.empty(len(points), np.int64), np.empty(len(points))
        locate_values(build_locator([table]), points, piece, position)
        polynomials = np.polynomial.polynomial.polyder(table.polynomials, derivative, axis=1)
        weights = np.zeros((len(points), table.columns.shape[1]))
        for power in reversed(range(polynomials.shape[1])):
            weights = weights * position[:, None] + polynomials[piece, power]
        weights *= table.slopes[piece, None] ** derivative
        row_starts = np.arange(len(points) + 1) * weights.shape[1]
        return sparse.csr_array(
            (weights.ravel(), table.columns[piece].ravel(), row_starts),
            shape=(len(points), self.size + 1),
        )
