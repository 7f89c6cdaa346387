"""Quadrature rules that are exact for a feature's factors and their products."""

from functools import cache

import numpy as np

from sepspline.basis import Basis, CategoricalBasis
from sepspline.basis.base import frozen
from sepspline.features.feature import Marginal
from sepspline.kernels.layout import Array


@cache
def unit_rule(count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on 0 to 1: exact below the degree 2 * count."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return frozen((nodes + 1) / 2), frozen(weights / 2)


def piecewise_rule(edges: Array, count: int) -> tuple[Array, Array]:
    """`count` nodes between each two edges, and their weights."""
    nodes, weights = unit_rule(count)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def breakpoints(basis: Basis, low: float, high: float) -> Array:
    """`low`, `high`, and the values between them at which the basis changes its polynomials."""
    starts, (first, last) = basis.pieces.starts, basis.bounds
    edges = np.unique(
        np.r_[first, last, starts[np.isfinite(starts) & (starts != np.nextafter(last, np.inf))]]
    )
    if period := basis.pieces.period:
        first, last = (np.array([low, high]) - edges[0]) // period
        edges = (edges[:-1] + period * np.arange(first, last + 1)[:, None]).ravel()
    return np.r_[low, edges[(low < edges) & (edges < high)], high]


def interval_rule(basis: Basis, low: float, high: float) -> tuple[Array, Array]:
    """Nodes and weights for the integral from low to high; for categories, the sum over codes."""
    if isinstance(basis, CategoricalBasis):
        codes = np.arange(basis.size, dtype=float)
        return codes, ((low <= codes) & (codes <= high)).astype(float)
    if high < low:
        nodes, weights = interval_rule(basis, high, low)
        return nodes, -weights
    count, period = basis.pieces.columns.shape[1], basis.pieces.period
    if not period or high - low <= period:
        return piecewise_rule(breakpoints(basis, low, high), count)
    turns, rest = divmod(high - low, period)
    whole = piecewise_rule(breakpoints(basis, *basis.bounds), count)
    part = piecewise_rule(breakpoints(basis, low, low + rest), count)
    return np.r_[whole[0], part[0]], np.r_[whole[1] * turns, part[1]]


def uniform_marginal(basis: Basis) -> Marginal:
    """Uniform over the bounds, or over the levels."""
    nodes, weights = interval_rule(basis, *basis.bounds)
    return Marginal(nodes, weights / weights.sum())
