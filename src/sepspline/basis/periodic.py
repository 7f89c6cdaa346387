"""The spline basis of a feature that wraps around."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sepspline.basis.base import Basis, Pieces
from sepspline.basis.hierarchy import Hierarchy, spline_hierarchy
from sepspline.basis.spline_parts import (
    checked_knots,
    roughness_penalty,
    span_polynomials,
)
from sepspline.kernels.layout import Array


@dataclass(frozen=True, eq=False)
class PeriodicBasis(Basis):
    """The `len(knots) - 1` periodic B-splines; the first and last knot are one period apart.

    They are as smooth across the seam as at any other knot.
    """

    knots: Array
    degree: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", checked_knots(self.knots, self.degree))

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.knots[0]), float(self.knots[-1])

    @property
    def period(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    @property
    def knot_vector(self) -> Array:
        """The knots continued at both ends; B-spline j on them has coefficient j mod `size`."""
        turn, index = np.divmod(np.arange(-self.degree, self.size + self.degree + 1), self.size)
        return self.knots[index] + turn * self.period

    @property
    def sites(self) -> Array:
        """A value for each basis function, at which a spline can take any values."""
        return self.knots[:-1] + np.diff(self.knots) / 2 * (self.degree % 2 == 0)

    def _tabulate(self) -> Pieces:
        return Pieces.with_averaged_nan(
            self.size,
            starts=self.knots[:-1],
            origins=self.knots[:-1],
            slopes=1 / np.diff(self.knots),
            columns=(np.arange(self.size)[:, None] + np.arange(self.degree + 1)) % self.size,
            polynomials=span_polynomials(self.knot_vector, self.degree),
            period=self.period,
        )

    def penalty(self) -> sparse.csr_array:
        identity = sparse.eye_array(self.size, format="csr")
        first = (identity[np.roll(np.arange(self.size), -1)] - identity) * self.size
        return roughness_penalty(first, first @ first)

    def _build_hierarchy(self) -> Hierarchy:
        return spline_hierarchy(np.zeros((self.size, 0)), periodic=True)
