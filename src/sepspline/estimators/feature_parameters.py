"""Parameters that name features, or give a value for each, resolved against a table's columns."""

import datetime as dt
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from sepspline.basis.bspline import EXTRAPOLATIONS
from sepspline.basis.spline_parts import MAX_DEGREE
from sepspline.estimators.parameters import choice, integer, is_auto, is_integer, real
from sepspline.features.planning.plan import MAX_MAGNITUDE, FeatureOptions
from sepspline.features.reading.labelled import by_feature
from sepspline.features.reading.table import Table
from sepspline.features.reading.values import read_value
from sepspline.features.training.partition import Schema
from sepspline.kernels.layout import Array

MAX_FEATURES = 10_000
MAX_SPLINE_SIZE = 10_000
KNOT_RULES = ("uniform", "quantile", "adaptive")


def column_position(parameter: str, key: Any, names: Sequence[str]) -> int:
    """An integer is always a position."""
    if is_integer(key) and -len(names) <= key < len(names):
        return int(key) % len(names)
    if isinstance(key, str) and key in names:
        return names.index(key)
    if is_list(key):
        raise ValueError(
            f"{parameter} takes a column of X by its name or position, and not its values"
        )
    close = get_close_matches(key, names, 1) if isinstance(key, str) else []
    hint = f"; did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"{parameter} names {key!r}, which is no column of X{hint}")


def is_list(value: Any) -> bool:
    return not isinstance(value, str | Mapping) and np.iterable(value)


def _is_flat_list(value: Any) -> bool:
    """Whether the items are positions on one feature, and not a setting for each feature."""
    if not is_list(value) or any(isinstance(item, str) or is_list(item) for item in value):
        return False
    return any(item is not None for item in value) or not len(value)


def by_position(
    parameter: str, value: Any, single: bool, names: list[str], used: list[int]
) -> dict[int, Any]:
    """One value for all features, a list with one for each, or a dict or Series for some."""
    value = value if single else by_feature(value, parameter)
    if isinstance(value, Mapping):
        found = {column_position(parameter, key, names): item for key, item in value.items()}
        if len(found) < len(value):
            raise ValueError(f"{parameter} names one column twice: {list(value)}")
        return found
    if single or not is_list(value):
        return dict.fromkeys(used, value)
    items = list(value)
    if len(items) not in (len(used), len(names)):
        raise ValueError(f"{parameter} has {len(items)} entries, but X has {len(used)} features")
    return dict(zip(used if len(items) == len(used) else range(len(names)), items, strict=True))


def _increasing(parameter: str, values: Any) -> Array:
    read = [read_value(value, parameter) for value in values] if _is_flat_list(values) else []
    positions = np.array([np.nan if kind in ("text", "empty") else x for kind, x in read], float)
    if len(positions) > MAX_SPLINE_SIZE:
        raise ValueError(
            f"{parameter} has {len(positions):,} positions, and the limit is {MAX_SPLINE_SIZE:,}"
        )
    finite = len(positions) and (np.abs(positions) < MAX_MAGNITUDE).all()
    if not (finite and (np.diff(positions) > 0).all()):
        raise ValueError(f"{parameter} must be finite and strictly increasing, not {values!r}")
    return positions


def _knots(parameter: str, value: Any) -> str | Array | None:
    if is_auto(value):
        return None
    return _increasing(parameter, value) if is_list(value) else choice(parameter, value, KNOT_RULES)


def _bounds(parameter: str, value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    if not is_list(value) or len(ends := _increasing(parameter, value)) != 2:
        raise ValueError(f"{parameter} must be a pair (low, high), not {value!r}")
    return float(ends[0]), float(ends[1])


def _extrapolation(parameter: str, value: Any) -> str | None:
    return None if is_auto(value) else choice(parameter, value, ("auto", *EXTRAPOLATIONS))


def _period(parameter: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, dt.timedelta | np.timedelta64):
        value = read_value(value, parameter)[1]
    return real(parameter, value, 0, MAX_MAGNITUDE, closed=False)


def _categorical_positions(value: Any, table: Table) -> set[int]:
    if value is None or is_auto(value):
        return set()
    names, parameter = table.names, "categorical_features"
    keys = list(value) if is_list(value) else [value]
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        in_order = hasattr(value, "keys") and list(value.keys()) == table.keys
        mask = keys if in_order else by_feature(value, parameter)
        if isinstance(mask, Mapping):
            return {column_position(parameter, key, names) for key in mask if mask[key]}
        if len(keys) == len(names):
            return set(np.flatnonzero(keys).tolist())
    return {column_position(parameter, key, names) for key in keys}


def read_schema(given: dict[str, Any], table: Table, link: str) -> Schema:
    """`link` is "logit" for any number of classes."""
    names = table.names
    exposure, offset = (
        None if given.get(key) is None else column_position(key, given[key], names)
        for key in ("exposure", "offset")
    )
    if offset is not None and offset == exposure:
        raise ValueError(f"Column {names[offset]!r} cannot be both the exposure and the offset")
    used = [position for position in range(len(names)) if position not in (exposure, offset)]
    if not names:
        raise ValueError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    if not used:
        raise ValueError(f"X needs a feature besides its exposure or offset column {names[0]!r}")
    if len(used) > MAX_FEATURES:
        raise ValueError(f"X has {len(used):,} features, and the limit is {MAX_FEATURES:,}")
    if not isinstance(by_feature(given["periodic_features"], "periodic_features"), Mapping | None):
        raise ValueError("periodic_features must map features to periods, such as {'hour': 24}")
    n_basis, degree, knots, bounds, periods, extrapolation = (
        by_position(name, given[name], flat and _is_flat_list(given[name]), names, used)
        for name, flat in [
            ("n_basis", False),
            ("degree", False),
            ("knots", True),
            ("bounds", True),
            ("periodic_features", False),
            ("extrapolation", False),
        ]
    )
    categorical = _categorical_positions(given["categorical_features"], table)
    features = []
    for at in used:
        suffix = f" for column {names[at]!r}"
        features.append(
            FeatureOptions(
                names[at],
                at,
                at in categorical,
                integer("n_basis" + suffix, n_basis.get(at, "auto"), 1, MAX_SPLINE_SIZE),
                integer("degree" + suffix, degree.get(at, "auto"), 0, MAX_DEGREE),
                _knots("knots" + suffix, knots.get(at, "auto")),
                _bounds("bounds" + suffix, bounds.get(at)),
                _period("periodic_features" + suffix, periods.get(at)),
                _extrapolation("extrapolation" + suffix, extrapolation.get(at, "auto")),
                int(table.keys[at]) if table.labelled and not table.named else None,
            )
        )
    return Schema(features, exposure, offset, link)
