"""Single values of any Python type, as the numbers and labels that a model keeps."""

import datetime as dt
import math
import numbers
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from sepspline.kernels.layout import Array

Label = str | int | float
KIND_WORDS = {
    "number": "numbers",
    "text": "text",
    "datetime": "dates without a time zone",
    "zoned_datetime": "dates with a time zone",
    "duration": "durations",
    "empty": "no values",
}
TIME_KINDS = {"M": "datetime", "m": "duration"}  # by NumPy's letter
EXACT_INTEGERS = 2**53  # from here on, float64 merges neighbours
EXACT_IN_FLOAT32 = 2**24
_EPOCH = dt.datetime(1970, 1, 1)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class UnusableColumnError(ValueError, TypeError):
    """A column of a type that no feature can be made from."""


def to_seconds(times: Array) -> Array:
    """Dates as seconds since 1970, or durations as seconds; the same at any resolution."""
    unit = np.datetime_data(times.dtype)[0]
    unit = unit if unit in _TICKS else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    whole = ticks // _TICKS[unit]
    seconds = (ticks - whole * _TICKS[unit]) / _TICKS[unit]
    seconds += whole
    seconds[np.isnat(times)] = np.nan
    return seconds


def read_value(value: Any, name: str) -> tuple[str, Label | None]:
    """A value's kind and plain form. Missing values are `("empty", None)`.

    A whole number becomes an integer, unless it is a float so large that it may be a rounding.
    """
    if isinstance(value, str):
        return "text", str(value)
    if isinstance(value, bytes):
        return "text", value.decode(errors="backslashreplace")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return "empty", None
    if isinstance(value, np.datetime64 | np.timedelta64):
        seconds = float(to_seconds(np.array([value]))[0])
        return ("empty", None) if math.isnan(seconds) else (TIME_KINDS[value.dtype.kind], seconds)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _read_time(value)
    if type(value).__name__ == "Period":
        return _read_time(value.start_time)
    if isinstance(value, numbers.Integral | np.bool_):
        return "number", int(value)
    if isinstance(value, numbers.Real | Decimal):
        return ("empty", None) if math.isnan(value) else ("number", _read_real(value))
    unprintable = type(value).__repr__ is object.__repr__
    if unprintable or isinstance(value, Collection | numbers.Complex):
        raise unusable(name, type(value).__name__)
    return "text", str(value)  # intervals, enumerations and the like


def _read_real(value: Any) -> int | float:
    exact_below = (
        EXACT_IN_FLOAT32
        if isinstance(value, np.float32)
        else EXACT_INTEGERS
        if isinstance(value, float)
        else math.inf
    )
    exact = abs(float(value)) < exact_below and value == int(value)
    return int(value) if exact else float(value)


def merged_integers(labels: Iterable[Label]) -> tuple[int, int] | None:
    """Two different integers among these that float64 cannot tell apart, if there are any."""
    seen: dict[float, int] = {}
    for label in labels:
        if isinstance(label, int) and seen.setdefault(float(label), label) != label:
            return seen[float(label)], label
    return None


def _read_time(value: dt.date | dt.time | dt.timedelta) -> tuple[str, float]:
    """The same seconds as `to_seconds` gives. A time of day is the duration since midnight."""
    if isinstance(value, dt.timedelta):
        kind, elapsed = "duration", value
    elif isinstance(value, dt.time):
        kind, elapsed = "duration", dt.datetime.combine(_EPOCH, value, None) - _EPOCH
    elif not isinstance(value, dt.datetime):
        kind, elapsed = "datetime", value - _EPOCH.date()
    elif value.tzinfo is None:
        kind, elapsed = "datetime", value - _EPOCH
    else:
        kind, elapsed = "zoned_datetime", value - _EPOCH.replace(tzinfo=dt.UTC)
    nanoseconds = 1000 * elapsed.microseconds + getattr(elapsed, "nanoseconds", 0)  # pandas' own
    return kind, elapsed.days * 86_400 + elapsed.seconds + nanoseconds / 1e9


def unusable(name: str, found: str) -> UnusableColumnError:
    return UnusableColumnError(
        f"Column {name!r} holds nested or unusable values ({found}): each value of the argument "
        "must be a string, a date or a real number"
    )


def common_kind(kinds: Collection[str], name: str) -> str:
    present = sorted(set(kinds) - {"empty"})
    if len(present) > 1:
        mixture = " and ".join(KIND_WORDS[kind] for kind in present)
        raise UnusableColumnError(f"Column {name!r} has mixed types: {mixture}")
    return present[0] if present else "empty"
