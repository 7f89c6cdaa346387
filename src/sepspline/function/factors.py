"""One feature's factors: their integrals, and their form as a SciPy spline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from sepspline.basis import BSplineBasis, PeriodicBasis
from sepspline.features.feature import Feature
from sepspline.function import naming
from sepspline.function.quadrature import interval_rule
from sepspline.function.terms import Terms
from sepspline.kernels.layout import Array


def integrate(terms: Terms, bounds: Mapping[int, Any]) -> Array:
    """The integral of each output. A feature that is not in `bounds` keeps its own."""
    products, volume = np.ones(terms.rank), 1.0
    for d, (feature, table) in enumerate(zip(terms.features, terms.tables, strict=True)):
        integrals, length = _integrate_factors(feature, table, bounds.get(d, feature.basis.bounds))
        products, volume = products * integrals, volume * length
    return products @ terms.weights + volume * terms.intercepts


def _integrate_factors(feature: Feature, table: Array, limits: Any) -> tuple[Array, float]:
    """The integral of each factor between the limits, and that of the constant 1."""
    if np.shape(limits) != (2,):
        raise ValueError(f"The bounds of {feature.name!r} must be (low, high), not {limits!r}")
    ends = np.asarray(limits)
    # Numbers are in the units of `bounds`: seconds for dates, and codes for categories.
    ends = ends.astype(float) if ends.dtype.kind in "iuf" else naming.encode(feature, limits)
    if not np.isfinite(ends).all():
        raise ValueError(f"The bounds of {feature.name!r} must be finite")
    naming.check_limits(feature, ends)
    nodes, weights = interval_rule(feature.basis, *ends)
    return (weights @ feature.full_basis.design(nodes)) @ table, float(weights.sum())


def as_bspline(feature: Feature, coefficients: Array) -> BSpline:
    basis = feature.basis
    if not isinstance(basis, BSplineBasis | PeriodicBasis):
        raise ValueError(
            f"Feature {feature.name!r} is categorical, so its factors are no splines; "
            "its coefficients are their values at each level"
        )
    rows = np.arange(len(basis.knot_vector) - basis.degree - 1) % basis.size
    extrapolate = "periodic" if isinstance(basis, PeriodicBasis) else False
    return BSpline(basis.knot_vector, coefficients[rows], basis.degree, extrapolate)
