"""Sums of functions over the same features, on bases that can express both."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from sepspline.basis import BSplineBasis, PeriodicBasis
from sepspline.features.feature import Feature
from sepspline.function.quadrature import breakpoints, piecewise_rule
from sepspline.function.terms import Terms
from sepspline.kernels.layout import Array

_HAIR = 1e-7  # of the gap to the knot before: so close that knots act as one repeated knot

Spline = BSplineBasis | PeriodicBasis


def _are_alike(ours: Spline, theirs: Spline) -> bool:
    rules = (getattr(basis, "extrapolation", None) for basis in (ours, theirs))
    same = ours.degree == theirs.degree and np.array_equal(ours.knots, theirs.knots)
    return same and len(set(rules)) == 1


def _common_spline(name: str, ours: Spline, theirs: Spline) -> Spline:
    """All knots of both. Where one is less smooth than the higher degree allows, several."""
    if _are_alike(ours, theirs):
        return ours
    periodic = [isinstance(basis, PeriodicBasis) for basis in (ours, theirs)]
    if any(periodic) and not (all(periodic) and ours.bounds == theirs.bounds):
        raise ValueError(f"Feature {name!r} must have the same period in both functions")
    ends, degree = np.array([ours.bounds, theirs.bounds]), max(ours.degree, theirs.degree)
    rules = {getattr(basis, "extrapolation", "") for basis in (ours, theirs)}
    low, high = ends.min(), ends.max()
    for basis in (
        basis for basis in (ours, theirs) if getattr(basis, "extrapolation", "") == "error"
    ):
        low, high, rules = max(low, basis.bounds[0]), min(high, basis.bounds[1]), {"error"}
    if not low < high:
        raise ValueError(f"Feature {name!r} has no value that both functions take")
    repeats: dict[float, int] = {}
    for basis in ours, theirs:
        for knot in breakpoints(basis, low, high)[not periodic[0] :]:
            inner = periodic[0] or basis.bounds[0] < knot < basis.bounds[1]
            count = degree - basis.degree + 1 if inner else degree
            repeats[knot] = max(repeats.get(knot, 1), count)
    places, shortest = np.array(sorted({low, *repeats})), 8 * np.spacing(np.abs(ends).max())
    counts = [repeats[knot] for knot in places[1:-1]] + [repeats[high] if periodic[0] else 1]
    # Knots that differ by rounding alone are one, or no hair would fit between them.
    apart = np.diff(places) > 16 * shortest
    counts = np.maximum.reduceat(counts, np.flatnonzero(apart)).tolist()
    places = np.r_[low, places[1:][apart][:-1], high]
    hairs = np.maximum(_HAIR * np.diff(places), shortest)
    knots = [
        knot - hair * np.arange(n) for knot, hair, n in zip(places[1:], hairs, counts, strict=True)
    ]
    merged = np.unique(np.concatenate([[low], *knots]))
    if periodic[0]:
        return PeriodicBasis(merged, degree)
    return BSplineBasis(merged, degree, rules.pop() if len(rules) == 1 else "constant")


def _on_spline(feature: Feature, table: Array, basis: Spline) -> Array:
    assert isinstance(feature.basis, Spline)
    present = table[: feature.basis.size]
    if _are_alike(feature.basis, basis):
        return present
    # Least squares over the whole range, in which the hairs about a jump count for nothing.
    nodes, widths = piecewise_rule(basis.knots, basis.degree + 1)
    design = basis.design(nodes)[:, :-1]
    weighted = design.T.multiply(widths / widths.sum())
    aims = weighted @ (feature.basis.design(nodes)[:, :-1] @ present)
    return splu(sparse.csc_array(weighted @ design)).solve(aims)


def _in_our_order(ours: Feature, theirs: Feature, table: Array) -> Array:
    levels, others = ours.levels or (), {label: at for at, label in enumerate(theirs.levels or ())}
    if set(levels) != set(others):
        stray = min(set(levels) ^ set(others), key=str)
        raise ValueError(f"Feature {ours.name!r} has the level {stray!r} in one function only")
    pooled = [len(levels) if theirs.basis.size > len(levels) else -1] * (
        ours.basis.size - len(levels)
    )
    return table[[*(others[label] for label in levels), *pooled]]


def _joined(ours: Feature, own: Array, theirs: Feature, other: Array) -> tuple[Feature, Array]:
    """Tables end with the average, which also stands for a missing value that was not learnt."""
    if (ours.kind, ours.value_kind) != (theirs.kind, theirs.value_kind):
        raise ValueError(f"Feature {ours.name!r} must be of the same kind in both functions")
    basis = ours.basis
    if isinstance(basis, Spline) and isinstance(theirs.basis, Spline):
        basis = _common_spline(ours.name, basis, theirs.basis)
        table = np.hstack([_on_spline(ours, own, basis), _on_spline(theirs, other, basis)])
    else:
        table = np.hstack([own[: basis.size], _in_our_order(ours, theirs, other)])
    missing = np.append(own[ours.basis.size], other[theirs.basis.size])
    has_missing = ours.has_missing or theirs.has_missing
    feature = replace(ours, basis=basis, has_missing=has_missing)
    table = np.vstack([table, missing]) if has_missing else table
    return feature, np.vstack([table, feature.training_average @ table])


def added(ours: Terms, theirs: Terms) -> Terms:
    names, places = (
        [f.name for f in ours.features],
        {f.name: d for d, f in enumerate(theirs.features)},
    )
    if set(names) != set(places):
        raise ValueError(
            f"Only one of the functions has the feature {min(set(names) ^ set(places))!r}"
        )
    pairs = [
        _joined(
            feature,
            table,
            theirs.features[places[feature.name]],
            theirs.tables[places[feature.name]],
        )
        for feature, table in zip(ours.features, ours.tables, strict=True)
    ]
    weights, intercepts = (
        np.vstack([ours.weights, theirs.weights]),
        ours.intercepts + theirs.intercepts,
    )
    return Terms(
        tuple(f for f, _ in pairs), tuple(table for _, table in pairs), weights, intercepts
    )
