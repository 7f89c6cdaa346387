"""A model as one C99 file."""

import textwrap
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from sepspline import __version__
from sepspline.basis import FINITE, MAX_POSITION, MAX_PRODUCT, CategoricalBasis
from sepspline.exports.c_names import check_name, quoted
from sepspline.features import Feature
from sepspline.features.reading import OFFSET_LIMITS, values
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array
from sepspline.losses import MAX_LOG_MEAN
from sepspline.onnx_export import InputColumn, Interface

_UNITS = {
    "number": "a number",
    "datetime": "a date, in seconds since 1970",
    "zoned_datetime": "a date, in seconds since 1970 UTC",
    "duration": "a duration, in seconds",
}


def to_c(model: Any, name: str = "model") -> str:
    """C99 source that defines `void name(const double *row, double *out)` and `name_gradient`.

    `out` gets what `predict` or `predict_proba` returns for the row, or NaN where they would raise.
    The file allocates nothing and needs only libm. Its first comment lists the columns, the codes
    of text levels and the outputs.

    Parameters
    ----------
    model : a fitted regressor or classifier, or a `SeparableSpline`.
    name : the function's name, and the start of every other name in the file.
    """
    check_name(name)
    interface = Interface.of(model, "columns")
    function, link = _with_a_term(interface.function), getattr(model, "link_", "identity")
    intercepts = np.atleast_1d(function.intercept)
    weights = function.weights.reshape(function.rank, -1).T
    if link == "logit":  # a softmax in which the first class scores 0
        intercepts, weights = np.r_[0.0, intercepts], np.vstack([0 * weights, weights])
    own = [(at, column) for at, column in enumerate(interface.columns) if column.feature]
    columns = own or [(-1, InputColumn("", function.features[0]))]
    environment = jinja2.Environment(
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"quoted": quoted, "number": _number, "listed": _listed}
    template = files(__package__).joinpath("model.c.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        name=name,
        version=__version__,
        link=link,
        columns=[(column, _describe(column)) for column in interface.columns],
        outputs=list(getattr(model, "classes_", function.output_names)),
        features=[
            _arrays(*place, table) for place, table in zip(columns, function.tables, strict=True)
        ],
        weights=weights,
        intercepts=intercepts,
        exposure=getattr(model, "exposure_position_", None),
        offset=getattr(model, "offset_position_", None),
        max_offset=OFFSET_LIMITS.get(link),
        max_position=MAX_POSITION,
        max_product=MAX_PRODUCT,
        max_log_mean=MAX_LOG_MEAN,
    )


def _with_a_term(function: SeparableSpline) -> SeparableSpline:
    """The same function with at least one term and one feature, because C has no empty arrays."""
    features: Any = function.features or [CategoricalBasis(1)]
    tables: Any = function.coefficients or [np.ones((1, function.rank))]
    weights = function.weights
    if not function.rank:
        tables = [np.ones((len(table), 1)) for table in tables]
        weights = np.zeros((1, *weights.shape[1:]))
    return SeparableSpline(
        features, tables, weights, function.intercept, function.output_names or None
    )


def _describe(column: InputColumn) -> str:
    feature = column.feature
    if feature is None:
        link = column.offset_link
        return f"the offset, on the {link} scale" if link else "the exposure, 0 or more"
    if feature.value_kind == "empty":
        return "ignored, as it had no values in training"
    if column.is_text:
        return "a category: pass its code, or -1 for any other level"
    unit, basis = _UNITS[feature.value_kind], feature.basis
    if feature.levels is not None:
        return f"a category: pass the level itself, {unit}"
    if basis.pieces.period:
        return f"{unit}, with the period {basis.pieces.period:.15g}"
    (low, high), beyond = basis.bounds, getattr(basis, "extrapolation", "")
    return f"{unit}, from {low:.15g} to {high:.15g}; beyond: {beyond}"


def _arrays(position: int, column: InputColumn, table: Array) -> dict[str, Any]:
    feature = column.feature
    assert feature is not None
    pieces, is_spline = feature.full_basis.pieces, feature.levels is None
    return {
        "name": column.name,
        "column": -1 if feature.value_kind == "empty" else position,
        "table": table,
        "pieces": pieces if is_spline else None,
        "levels": {} if is_spline else _levels(feature, column.is_text),
        "limits": pieces.limits if is_spline else FINITE,
        "missing_row": pieces.columns[-1, 0],
    }


def _levels(feature: Feature, as_codes: bool) -> dict[float, int]:
    """The row of each number that stands for a level, in order; -1 where it could be two."""
    if as_codes:
        return {float(code): code for code in range(len(feature.levels or ()))}
    levels = np.array(feature.levels, float)
    narrow = levels[np.abs(levels) < 1e38].astype(np.float32)
    keys = np.unique(np.r_[levels, narrow, narrow.astype(str).astype(float)]).tolist()
    found = {key: feature.level_index.matches(values.read_value(key, "")[1] or 0) for key in keys}
    return {key: codes[0] if len(codes) == 1 else -1 for key, codes in found.items() if codes}


def _number(value: float) -> str:
    return repr(float(value)).replace("inf", "INFINITY")


def _listed(numbers: Any) -> str:
    """The body of a flat array, with a new line for each entry of the first axis."""
    spell = str if np.asarray(numbers).dtype.kind == "i" else _number
    lines = (", ".join(map(spell, np.ravel(row).tolist())) + "," for row in np.atleast_2d(numbers))
    wrapper = textwrap.TextWrapper(100, "    ", "        ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, lines))
