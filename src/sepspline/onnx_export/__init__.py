"""Models as ONNX graphs, which score outside Python. docs/onnx.md describes their interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sepspline.kernels.layout import Array
from sepspline.onnx_export.interface import InputColumn, Interface

if TYPE_CHECKING:
    import onnx

__all__ = ["InputColumn", "Interface", "onnx_feed", "to_onnx"]


def to_onnx(model: Any, inputs: str = "auto") -> onnx.ModelProto:
    """An ONNX model, in float64, whose first output is what `predict` or `predict_proba` returns.

    A classifier's second output is the label. Needs `pip install "sepspline[onnx]"`.

    Parameters
    ----------
    model : a fitted regressor or classifier, or a `SeparableSpline`.
    inputs : `"columns"` for one named input a column, or `"matrix"` for the one input `X`.
        `"auto"` takes columns where they have names or hold text.
    """
    interface = Interface.of(model, inputs)
    try:
        from sepspline.onnx_export.model import build_model
    except ModuleNotFoundError as error:
        if error.name != "onnx":
            raise
        raise ImportError('ONNX export needs an extra: pip install "sepspline[onnx]"') from None
    return build_model(model, interface)


def onnx_feed(model: Any, X: Any, inputs: str = "auto") -> dict[str, Array]:
    """The rows of X as the inputs of `to_onnx(model, inputs)`, for a runtime's `run`.

    It converts dates to seconds and spells out missing text, as a caller outside Python must.
    """
    return Interface.of(model, inputs).feed(X)
