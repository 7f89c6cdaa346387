"""Estimators and bare functions to and from a file's header."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sepspline import __version__
from sepspline.estimators import (
    FitReport,
    SeparableSplineClassifier,
    SeparableSplineRegressor,
    StopReason,
    parameters,
)
from sepspline.features.reading import FRAME_LIBRARIES, are_labels
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array
from sepspline.persistence.functions import describe_function, restore_function
from sepspline.persistence.intervals import describe_uncertainty, restore_uncertainty
from sepspline.persistence.records import NULL, ArrayStore, Record
from sepspline.persistence.values import from_json, to_json

_CLASSES: dict[str, type] = {
    "regressor": SeparableSplineRegressor,
    "classifier": SeparableSplineClassifier,
    "function": SeparableSpline,
}
_REPORT_SCALARS = {
    "rank": (int,),
    "n_rows": (int,),
    "n_iter": (int,),
    "smoothing": (float, int, NULL),
    "validation_loss": (float, int, NULL),
    "validation_metric": (str, NULL),
    "validation_error": (float, int, NULL),
}


def model_kind(model: Any) -> str:
    """Which of the three kinds of model this is. Only a fitted one passes."""
    # A subclass is refused: without its code it might predict something else.
    kinds = [kind for kind, cls in _CLASSES.items() if type(model) is cls]
    if not kinds:
        raise TypeError(
            "model must be a SeparableSplineRegressor, a SeparableSplineClassifier or a "
            f"SeparableSpline, not {type(model).__name__}"
        )
    if kinds[0] != "function":
        check_is_fitted(model)
    return kinds[0]


def describe_model(
    model: Any, metadata: Mapping[str, Any] | None
) -> tuple[dict[str, Any], list[Array]]:
    kind, arrays = model_kind(model), ArrayStore()
    metadata = getattr(model, "metadata_", {}) if metadata is None else metadata
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    header = {
        "kind": kind,
        "sepspline": __version__,
        "metadata": to_json(metadata, "metadata"),
        "function": describe_function(model if kind == "function" else model.function_, arrays),
    }
    if kind != "function":
        header |= _describe_estimator(model)
        header["information"] = (
            None if model.information_ is None else arrays.add(model.information_)
        )
    if kind == "classifier":
        header["classes"] = to_json(model.classes_, "A class label")
    if kind == "regressor":
        header["link"] = model.link_
        header |= describe_uncertainty(model, arrays)
    return header, arrays


def restore_model(header: dict[str, Any], arrays: list[Array | None]) -> Any:
    record = Record(header, arrays)
    kind = record.choice("kind", _CLASSES)
    function = restore_function(record.record("function"))
    model: Any = function if kind == "function" else _restore_estimator(record, kind, function)
    if kind == "classifier":
        model.classes_ = _restore_classes(record, function)
        model.link_ = "softmax" if function.output_names else "logit"
        if function.output_names and model.offset_position_ is not None:
            raise ValueError("an offset needs two classes")
    if kind == "regressor":
        model.link_ = record.choice("link", ("identity", "log"))
        restore_uncertainty(model, record)
    exposed = getattr(model, "exposure_position_", None) is not None
    if exposed and getattr(model, "link_", None) != "log":
        raise ValueError("an exposure needs a log link")
    model.metadata_ = from_json(record.get("metadata", dict), "metadata")
    if not isinstance(model.metadata_, dict):
        raise ValueError("metadata must be a dict")
    return model


def _describe_estimator(model: Any) -> dict[str, Any]:
    names = getattr(model, "feature_names_in_", None)
    report = vars(model.report_) | {
        "stop_reason": model.report_.stop_reason.name,
        "history": list(model.report_.history),
        "notes": list(model.report_.notes),
    }
    return {
        "parameters": {
            name: to_json(value, f"The parameter {name}")
            for name, value in model.get_params(deep=False).items()
        },
        "columns": None if names is None else to_json(list(names), "A column's name"),
        "column_numbers": [int(key) for key in model.column_labels_] if names is None else [],
        "frame_library": model.frame_library_,
        "exposure_position": to_json(model.exposure_position_, "exposure"),
        "offset_position": to_json(model.offset_position_, "offset"),
        "report": to_json(report, "report_"),
    }


def _restore_estimator(record: Record, kind: str, function: SeparableSpline) -> Any:
    model = _CLASSES[kind]()  # a parameter that is younger than the file keeps its default
    given, known = record.get("parameters", dict), model.get_params(deep=False)
    if unknown := sorted(set(given) - set(known)):
        message = f"The model file has parameters that this release ignores: {unknown}"
        warnings.warn(message, stacklevel=4)
    model.set_params(**{name: from_json(given[name], name) for name in given if name in known})
    parameters.jobs(model.n_jobs)  # the one parameter that prediction uses
    if record.get("frame_library") is not None:
        model.frame_library_ = record.choice("frame_library", FRAME_LIBRARIES)
    model.function_, model.report_ = function, _restore_report(record)
    positions = [record.get(f"{role}_position", int, NULL) for role in ("exposure", "offset")]
    model.exposure_position_, model.offset_position_ = positions
    model.n_features_in_ = len(function.features) + sum(at is not None for at in positions)
    if len(model.feature_positions_) != len(function.features):
        raise ValueError("the position of the exposure or the offset is outside the columns")
    model.information_ = None
    if record.get("information") is not None:
        model.information_ = record.array("information", 2)
        shape = len(function.features), np.size(function.intercept)
        if model.information_.shape != shape or not (model.information_ > 0).all():
            raise ValueError("the information does not match the function's features and outputs")
    if (columns := record.optional_items("columns", str)) is not None:
        names = tuple(name for at, name in enumerate(columns) if at not in positions)
        if names != function.feature_names or len(set(columns)) != model.n_features_in_:
            raise ValueError("the columns do not match the function's features")
        model.feature_names_in_ = np.array(columns, object)
    model.column_labels_ = columns or record.items("column_numbers", int)
    if len(model.column_labels_) not in (0, model.n_features_in_):
        raise ValueError("the columns do not match the function's features")
    if columns is None and are_labels(model.column_labels_):
        labels = [model.column_labels_[at] for at in model.feature_positions_]
        model.function_ = _labelled(function, labels)
    return model


def _labelled(f: SeparableSpline, labels: list[int]) -> SeparableSpline:
    """Format version 1 keeps a frame's integer labels with the estimator alone."""
    features = [replace(one, column_label=n) for one, n in zip(f.features, labels, strict=True)]
    parts = f.coefficients, f.weights, f.intercept, f.output_names, f.constrained
    return SeparableSpline(features, *parts)


def _restore_report(header: Record) -> FitReport:
    record = Record(from_json(header.get("report", dict), "report"), [], "report")
    sizes = record.record("n_basis")
    return FitReport(
        solver=record.get("solver", str),
        n_basis={name: sizes.get(name, int) for name in record.get("n_basis", dict)},
        stop_reason=StopReason[record.choice("stop_reason", StopReason.__members__)],
        history=tuple(record.items("history", float, int)),
        notes=tuple(record.items("notes", str)),
        **{name: record.get(name, *types) for name, types in _REPORT_SCALARS.items()},
    )


def _restore_classes(record: Record, function: SeparableSpline) -> Array:
    classes = from_json(record.get("classes", dict), "classes")
    count = len(function.output_names) or 2
    if not (isinstance(classes, np.ndarray) and classes.shape == (count,) and count > 1):
        raise ValueError("the classes do not match the function's outputs")
    if len(set(map(repr, classes.tolist()))) < count:
        raise ValueError("a class is repeated")
    return classes
