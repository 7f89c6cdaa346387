"""The basis of a categorical feature."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sepspline.basis.base import MAX_BASIS_SIZE, Basis, Pieces
from sepspline.basis.hierarchy import Hierarchy

UNSEEN = -1.0
LEVEL_COST = 0.25


@dataclass(frozen=True, eq=False)
class CategoricalBasis(Basis):
    """One indicator for each of the codes 0 to `n_levels - 1`. The code -1 is an unseen level."""

    n_levels: int

    def __post_init__(self) -> None:
        if not (isinstance(self.n_levels, int) and 1 <= self.n_levels <= MAX_BASIS_SIZE):
            raise ValueError(f"n_levels must be an integer from 1 to {MAX_BASIS_SIZE}")

    @property
    def size(self) -> int:
        return self.n_levels

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, self.n_levels - 1.0

    def _tabulate(self) -> Pieces:
        codes = np.arange(self.size)
        return Pieces.with_averaged_nan(
            self.size,
            starts=np.r_[-np.inf, codes],
            origins=np.zeros(self.size + 1),
            slopes=np.zeros(self.size + 1),
            columns=np.r_[self.size, codes][:, None],
            polynomials=np.ones((self.size + 1, 1, 1)),
        )

    def penalty(self) -> sparse.csr_array:
        # Every level costs the same, so the rare ones stay closest to neutral.
        return sparse.eye_array(self.size, format="csr") * LEVEL_COST

    def _build_hierarchy(self) -> Hierarchy:
        return Hierarchy.constant().with_offshoots(self.size)
