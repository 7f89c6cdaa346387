"""Regression and classification with sums of separable splines."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sepspline import plot
    from sepspline.basis import BSplineBasis, CategoricalBasis, PeriodicBasis
    from sepspline.estimators import SeparableSplineClassifier, SeparableSplineRegressor
    from sepspline.exports import RatingTables, to_c, to_tables
    from sepspline.features import Feature, Marginal
    from sepspline.function import SeparableSpline
    from sepspline.onnx_export import onnx_feed, to_onnx
    from sepspline.persistence import ModelFileError, load, save
    from sepspline.suggestions import suggest

__version__ = "0.1.0"
__all__ = [
    "BSplineBasis",
    "CategoricalBasis",
    "Feature",
    "Marginal",
    "ModelFileError",
    "PeriodicBasis",
    "RatingTables",
    "SeparableSpline",
    "SeparableSplineClassifier",
    "SeparableSplineRegressor",
    "load",
    "onnx_feed",
    "plot",
    "save",
    "suggest",
    "to_c",
    "to_onnx",
    "to_tables",
]

# Imported on first use, so that the command line starts without Numba and scikit-learn.
_EXPORTS = {
    "basis": ("BSplineBasis", "CategoricalBasis", "PeriodicBasis"),
    "estimators": ("SeparableSplineClassifier", "SeparableSplineRegressor"),
    "exports": ("RatingTables", "to_c", "to_tables"),
    "features": ("Feature", "Marginal"),
    "function": ("SeparableSpline",),
    "onnx_export": ("onnx_feed", "to_onnx"),
    "persistence": ("ModelFileError", "load", "save"),
    "suggestions": ("suggest",),
}
_HOMES = {name: f"sepspline.{home}" for home, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("sepspline.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'sepspline' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
