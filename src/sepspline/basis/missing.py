"""A basis with one more function, for missing values."""

from dataclasses import dataclass, replace

from scipy import sparse

from sepspline.basis.base import Basis, Pieces
from sepspline.basis.categorical import LEVEL_COST
from sepspline.basis.hierarchy import Hierarchy


@dataclass(frozen=True, eq=False)
class WithMissing(Basis):
    """The functions of `present`, which are 0 at NaN, and then the indicator of NaN."""

    present: Basis

    @property
    def size(self) -> int:
        return self.present.size + 1

    @property
    def bounds(self) -> tuple[float, float]:
        return self.present.bounds

    def _tabulate(self) -> Pieces:
        table = self.present.pieces
        columns = table.columns + (table.columns == self.present.size)
        columns[-1] = self.present.size
        return replace(table, columns=columns)

    def penalty(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.block_diag([self.present.penalty(), [[LEVEL_COST]]]))

    def _build_hierarchy(self) -> Hierarchy:
        return self.present.hierarchy.with_offshoots(1)
