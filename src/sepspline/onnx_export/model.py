"""The whole ONNX model: columns are checked and encoded, and the function's link is undone."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from sepspline import __version__
from sepspline.basis import FINITE, UNSEEN
from sepspline.features import Feature
from sepspline.features.reading import OFFSET_LIMITS, Column
from sepspline.kernels.layout import Array
from sepspline.losses import MAX_LOG_MEAN
from sepspline.onnx_export.graph import DOUBLE, INT64, GraphBuilder
from sepspline.onnx_export.interface import MATRIX_NAME, InputColumn, Interface, unused_name
from sepspline.onnx_export.spline import add_function

_OPSET, _IR_VERSION = 18, 8
_TEXT_DOMAIN, _TEXT_OPSET = "ai.onnx.ml", 2
_ROWS = "rows"
_MISSING_CODE = -2

Output = tuple[str, str, int, list[Any]]  # the name it should have, its tensor, type and shape


def build_model(model: Any, interface: Interface) -> ModelProto:
    names = interface.input_names
    graph = GraphBuilder(set(names))
    tensors, inputs = _add_inputs(graph, interface)
    values, added = list[str](), list[str]()
    for column, tensor in zip(interface.columns, tensors, strict=True):
        (values if column.feature else added).append(_encode(graph, column, tensor))
    raw = add_function(graph, interface.function, values, graph("Shape", names[0], end=1))
    for tensor in added:
        raw = graph("Add", raw, graph("Unsqueeze", tensor, [1]))
    outputs = [
        (graph("Identity", tensor, to_name=unused_name(name, names)), dtype, shape)
        for name, tensor, dtype, shape in (
            _classify(graph, raw, model.classes_, bool(interface.function.output_names))
            if interface.kind == "classifier"
            else _regress(graph, raw, model, interface)
        )
    ]
    opsets = [helper.make_opsetid("", _OPSET)]
    if any(column.is_text for column in interface.columns):
        opsets.append(helper.make_opsetid(_TEXT_DOMAIN, _TEXT_OPSET))
    exported = helper.make_model(
        graph.finish("sepspline", inputs, outputs),
        opset_imports=opsets,
        ir_version=_IR_VERSION,
        producer_name="sepspline",
        producer_version=__version__,
    )
    labels = model.classes_ if interface.kind == "classifier" else interface.function.output_names
    described = {
        "columns": [column.describe() for column in interface.columns],
        "outputs": [str(label) for label in labels],
    }
    helper.set_model_props(exported, {key: json.dumps(x) for key, x in described.items()})
    return exported


def _add_inputs(graph: GraphBuilder, interface: Interface) -> tuple[list[str], list[Any]]:
    """A tensor (n,) for each column, and the graph's inputs."""
    columns = interface.columns
    if interface.as_matrix:
        tensors = [graph("Gather", MATRIX_NAME, at, axis=1) for at in range(len(columns))]
        return tensors, [(MATRIX_NAME, DOUBLE, [_ROWS, len(columns)])]
    return interface.input_names, [
        (name, TensorProto.STRING if column.is_text else DOUBLE, [_ROWS])
        for name, column in zip(interface.input_names, columns, strict=True)
    ]


def _encode(graph: GraphBuilder, column: InputColumn, tensor: str) -> str:
    """What `Feature.encode` makes of the column, or else what it adds on the link scale."""
    feature, subject = column.feature, f"Column {column.name!r}"
    if column.offset_link:
        limit = OFFSET_LIMITS[column.offset_link]
        valid = graph("LessOrEqual", graph("Abs", tensor), limit)
        message = f"{subject} is an offset, and must hold numbers from {-limit:g} to {limit:g}"
        return _refusing(graph, tensor, graph("Not", valid), message)
    if feature is None:
        valid = graph("Equal", tensor, graph("Clip", tensor, 0.0, FINITE[1]))
        message = f"{subject} is an exposure, and must hold finite, non-negative numbers"
        return graph("Log", _refusing(graph, tensor, graph("Not", valid), message))
    if feature.value_kind == "empty":
        return graph("Expand", 0.0, graph("Shape", tensor))
    if feature.levels is not None and column.is_text:
        return _text_codes(graph, tensor, feature.levels, column.missing_texts)
    low, high = limits = feature.full_basis.pieces.limits
    outside = graph("Or", graph("Less", tensor, low), graph("Greater", tensor, high))
    bounded = f"has a value outside its bounds ({low:g}, {high:g})"
    fault = "contains infinity" if limits == FINITE else bounded
    tensor = _refusing(graph, tensor, outside, f"{subject} {fault}")
    return tensor if feature.levels is None else _number_codes(graph, tensor, feature)


def _refusing(graph: GraphBuilder, tensor: str, faults: str, message: str) -> str:
    """`tensor`, or a failed run where `predict` would raise.

    ONNX cannot raise, but an index out of range is an error, and runtimes quote the node's name.
    """
    count = graph("ReduceSum", graph("Cast", faults, to=INT64), keepdims=0)
    return graph("Add", tensor, graph("Gather", [0.0], count, name=message))


def _text_codes(graph: GraphBuilder, tensor: str, levels: tuple[Any, ...], nulls: list[str]) -> str:
    codes = graph(
        "LabelEncoder",
        tensor,
        domain=_TEXT_DOMAIN,
        keys_strings=[*map(str, levels), *nulls],
        values_int64s=[*range(len(levels)), *(_MISSING_CODE for _ in nulls)],
        default_int64=int(UNSEEN),
    )
    missing = graph("Equal", codes, _MISSING_CODE)
    return graph("Where", missing, np.nan, graph("Cast", codes, to=DOUBLE))


def _number_codes(graph: GraphBuilder, tensor: str, feature: Feature) -> str:
    """A number is still the same level after it, or the level, went through float32."""
    levels = list(feature.levels or ())
    keys, codes = feature.level_index.spellings(), graph.constant(UNSEEN)
    if feature.value_kind == "number":
        narrowed = graph("Cast", graph("Cast", tensor, to=TensorProto.FLOAT), to=DOUBLE)
        floats = [level for level in levels if isinstance(level, float)]
        codes = _look_up(graph, narrowed, feature, floats, codes)
    codes = _look_up(graph, tensor, feature, keys, codes)
    return graph("Where", graph("Equal", tensor, tensor), codes, np.nan)


def _look_up(
    graph: GraphBuilder, tensor: str, feature: Feature, keys: list[Any], otherwise: str
) -> str:
    column = Column(feature.name, feature.value_kind, np.arange(len(keys)), sorted(keys))
    labels, codes = np.r_[-np.inf, column.numbers()], np.r_[UNSEEN, feature.encode(column)]
    nearest = graph.search(labels, 0, len(keys), tensor)
    seen = graph("Equal", graph("Gather", labels, nearest), tensor)
    return graph("Where", seen, graph("Gather", codes.astype(float), nearest), otherwise)


def _regress(graph: GraphBuilder, raw: str, model: Any, interface: Interface) -> list[Output]:
    if interface.kind == "regressor" and model.link_ == "log":
        raw = graph("Exp", graph("Min", raw, MAX_LOG_MEAN))
    if count := len(interface.function.output_names):
        return [("prediction", raw, DOUBLE, [_ROWS, count])]
    return [("prediction", graph("Squeeze", raw, [1]), DOUBLE, [_ROWS])]


def _classify(graph: GraphBuilder, raw: str, classes: Array, softmax: bool) -> list[Output]:
    scores = raw if softmax else graph("Mul", raw, [0.0, 1.0])
    labels = _label_array(classes)
    label = graph("Gather", labels, graph("ArgMax", scores, axis=1, keepdims=0))
    return [
        ("probabilities", graph("Softmax", scores, axis=1), DOUBLE, [_ROWS, len(classes)]),
        ("label", label, helper.np_dtype_to_tensor_dtype(labels.dtype), [_ROWS]),
    ]


def _label_array(classes: Array) -> Array:
    """Numbers and truth values keep their kind; all else is text."""
    dtype = {"b": bool, "i": np.int64, "u": np.uint64, "f": float}.get(classes.dtype.kind)
    return classes.astype(dtype) if dtype else np.array([str(x) for x in classes], object)
