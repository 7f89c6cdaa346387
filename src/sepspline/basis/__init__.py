"""Each kind of feature as a basis of piecewise polynomials, and the rules for evaluating one."""

from sepspline.basis.base import FINITE, Basis, Pieces, build_locator
from sepspline.basis.bspline import BSplineBasis
from sepspline.basis.categorical import UNSEEN, CategoricalBasis
from sepspline.basis.missing import WithMissing
from sepspline.basis.periodic import PeriodicBasis
from sepspline.kernels.encode import MAX_POSITION, MAX_PRODUCT
from sepspline.kernels.layout import Locator

__all__ = [
    "FINITE",
    "MAX_POSITION",
    "MAX_PRODUCT",
    "UNSEEN",
    "BSplineBasis",
    "Basis",
    "CategoricalBasis",
    "Locator",
    "PeriodicBasis",
    "Pieces",
    "WithMissing",
    "build_locator",
]
