"""A spline basis on some of another's knots, which reads the other's cells as they are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from sepspline.basis.base import Basis, Pieces
from sepspline.basis.bspline import BSplineBasis
from sepspline.basis.hierarchy import Hierarchy
from sepspline.basis.missing import WithMissing
from sepspline.kernels.layout import Array


@dataclass(frozen=True, eq=False)
class Coarsened(Basis):
    """The functions of `coarse` are polynomials on the pieces of `fine` too."""

    fine: BSplineBasis
    coarse: BSplineBasis

    @property
    def size(self) -> int:
        return self.coarse.size

    @property
    def bounds(self) -> tuple[float, float]:
        return self.coarse.bounds

    @cached_property
    def refinement(self) -> Array:
        """Turns its coefficients into the fine ones of the same spline (the Oslo algorithm)."""
        degree, ours, theirs = self.fine.degree, self.coarse.knot_vector, self.fine.knot_vector
        rows = np.arange(self.fine.size)
        spans = np.searchsorted(ours, theirs[rows], "right")[:, None] - 1
        shares = np.ones((len(rows), 1))
        for level in range(1, degree + 1):
            firsts = spans - level + 1 + np.arange(level)
            rising = (theirs[rows + level, None] - ours[firsts]) / (
                ours[firsts + level] - ours[firsts]
            )
            lower, shares = shares, np.zeros((len(rows), level + 1))
            shares[:, :-1] += lower * (1 - rising)
            shares[:, 1:] += lower * rising
        matrix = np.zeros((self.fine.size, self.size))
        matrix[rows[:, None], spans - degree + np.arange(degree + 1)] = shares
        return matrix

    def _tabulate(self) -> Pieces:
        table, width = self.fine.pieces, self.fine.degree + 1
        spans = np.searchsorted(self.coarse.knots[1:-1], table.origins[:-1], "right")
        columns = spans[:, None] + np.arange(width)
        blocks = self.refinement[table.columns[:-1, :, None], columns[:, None]]
        return replace(
            table,
            columns=np.vstack([columns, np.full(width, self.size)]),
            polynomials=np.concatenate([table.polynomials[:-1] @ blocks, table.polynomials[-1:]]),
        )

    def penalty(self) -> sparse.csr_array:
        return self.coarse.penalty()

    def _build_hierarchy(self) -> Hierarchy:
        return self.coarse.hierarchy


def coarsened(basis: Basis, size: int) -> tuple[Basis, Array | None]:
    """A basis of about `size` functions, besides those for jumps, and its `refinement` if any."""
    if isinstance(basis, WithMissing):
        present, refinement = coarsened(basis.present, size)
        if refinement is None:
            return basis, None
        refinement = np.pad(refinement, (0, 1))
        refinement[-1, -1] = 1.0
        return WithMissing(present), refinement
    if not isinstance(basis, BSplineBasis) or basis.size <= max(size, basis.degree + 1):
        return basis, None
    steps = np.array(basis.jumps, int)[:, None] - np.arange(basis.degree + 1)
    spread = np.linspace(0, len(basis.knots) - 1, max(size - basis.degree, 1) + 1)
    kept = np.union1d(spread.round().astype(int), steps)
    jumps = tuple(np.searchsorted(kept, basis.jumps).tolist())
    fewer = Coarsened(basis, replace(basis, knots=basis.knots[kept], jumps=jumps))
    return fewer, fewer.refinement
