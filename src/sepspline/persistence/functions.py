"""A `SeparableSpline` to and from its part of a file's header."""

from typing import Any

import numpy as np

from sepspline.basis import Basis, BSplineBasis, CategoricalBasis, PeriodicBasis, WithMissing
from sepspline.features import Feature, Marginal
from sepspline.function import SeparableSpline
from sepspline.persistence.records import ArrayStore, Record
from sepspline.persistence.values import from_json, to_json

_PLAIN_BASES = ("bspline", "periodic", "categorical")


def describe_function(function: SeparableSpline, arrays: ArrayStore) -> dict[str, Any]:
    pairs = zip(function.features, function.coefficients, strict=True)
    return {
        "features": [
            {**_describe_feature(feature, arrays), "coefficients": arrays.add(table)}
            for feature, table in pairs
        ],
        "weights": arrays.add(function.weights),
        "intercept": arrays.add(function.intercept),
        "output_names": to_json(list(function.output_names), "An output's name"),
        "constrained": function.constrained,
    }


def restore_function(record: Record) -> SeparableSpline:
    """The constructors check every size and order that the kernels rely on."""
    entries = record.records("features")
    function = SeparableSpline(
        [_restore_feature(entry) for entry in entries],
        [entry.array("coefficients", 2) for entry in entries],
        *_restore_outputs(record),
        constrained=record.get("constrained", bool),
    )
    with np.errstate(all="ignore"):
        if not all(np.isfinite(table).all() for table in function.tables):
            raise ValueError(f"the average effects of {record.place} are not finite")
    return function


def _restore_outputs(record: Record) -> tuple[Any, Any, list[Any]]:
    weights, intercept = record.array("weights", 1, 2), record.array("intercept", 0, 1)
    if intercept.shape != weights.shape[1:]:
        raise ValueError(f"{record.place} needs one intercept for each output")
    return weights, intercept, from_json(record.get("output_names", list), "output_names")


def _describe_feature(feature: Feature, arrays: ArrayStore) -> dict[str, Any]:
    levels = None if feature.levels is None else list(feature.levels)
    return {
        "name": to_json(feature.name, "A feature's name"),
        "value_kind": feature.value_kind,
        "levels": to_json(levels, f"A level of {feature.name!r}"),
        "has_missing": bool(feature.has_missing),
        **({} if feature.column_label is None else {"column_label": int(feature.column_label)}),
        "basis": _describe_basis(feature.basis, arrays),
        "marginal_values": arrays.add(feature.marginal.values),
        "marginal_probabilities": arrays.add(feature.marginal.probabilities),
    }


def _restore_feature(record: Record) -> Feature:
    name, kind = record.get("name", str), record.get("value_kind", str)
    try:
        label_types = (str,) if kind == "text" else (int, float, bool)
        levels = record.optional_items("levels", *label_types)
        if levels is None and kind in ("text", "empty"):
            raise ValueError("its levels are missing")
        return Feature(
            name,
            _restore_basis(record.record("basis"), (*_PLAIN_BASES, "with_missing")),
            Marginal(record.array("marginal_values", 1), record.array("marginal_probabilities", 1)),
            kind,
            None if levels is None else tuple(levels),
            record.get("has_missing", bool),
            record.get("column_label", int) if "column_label" in record else None,
        )
    except ValueError as error:
        raise ValueError(f"feature {name!r}: {error}") from None


def _describe_basis(basis: Basis, arrays: ArrayStore) -> dict[str, Any]:
    # Types are matched exactly: a subclass would lose its code, and so predict something else.
    if type(basis) is BSplineBasis:
        spline = {"knots": arrays.add(basis.knots), "degree": int(basis.degree)}
        return {"kind": "bspline", **spline, "extrapolation": basis.extrapolation}
    if type(basis) is PeriodicBasis:
        return {"kind": "periodic", "knots": arrays.add(basis.knots), "degree": int(basis.degree)}
    if type(basis) is CategoricalBasis:
        return {"kind": "categorical", "n_levels": int(basis.n_levels)}
    if type(basis) is WithMissing:
        return {"kind": "with_missing", "present": _describe_basis(basis.present, arrays)}
    raise TypeError(f"Only sepspline's own bases can be saved, not {type(basis).__name__}")


def _restore_basis(record: Record, kinds: tuple[str, ...]) -> Basis:
    kind = record.choice("kind", kinds)
    if kind == "with_missing":
        return WithMissing(_restore_basis(record.record("present"), _PLAIN_BASES))
    if kind == "categorical":
        return CategoricalBasis(record.get("n_levels", int))
    knots, degree = record.array("knots", 1), record.get("degree", int)
    if kind == "periodic":
        return PeriodicBasis(knots, degree)
    return BSplineBasis(knots, degree, record.get("extrapolation", str))
