"""Parameters, labels and metadata as JSON. What JSON lacks is an object tagged with "$"."""

import datetime as dt
import math
import numbers
import re
from collections.abc import Callable, Collection, Mapping, Set
from decimal import Decimal
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from sepspline.features.reading import are_names, by_label
from sepspline.kernels.layout import Array
from sepspline.persistence.records import Record

_TAG = "$"
_DTYPE = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|str|bytes|object"
    r"|(datetime|timedelta)64(\[([1-9]\d{0,5})?([YMWDhms]|[munpfa]s)\])?"
)
_MAX_TEXT_CHARACTERS = 50_000_000  # NumPy pads every item of a text array to the longest
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def to_json(value: Any, subject: str) -> Any:
    try:
        return _encode(value)
    except TypeError as error:
        raise TypeError(f"{subject} cannot be saved: {error}") from None


def from_json(value: Any, subject: str) -> Any:
    try:
        return _decode(value)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"{subject} cannot be read: {error}") from None


def _tagged(tag: str, value: Any, **more: Any) -> dict[str, Any]:
    return {_TAG: tag, "value": value, **more}


def _encode(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, str):
        return str.__str__(value)  # the plain text, even of an enumeration
    if isinstance(value, bytes):
        return _tagged("bytes", value.hex())
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, dt.date | dt.timedelta | np.datetime64 | np.timedelta64):
        return _encode_time(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value) if math.isfinite(value) else _tagged("float", str(float(value)))
    if isinstance(value, np.random.RandomState):
        return _tagged("random_state", _encode(value.get_state(legacy=False)))
    if isinstance(value, np.random.Generator):
        return _tagged("generator", _encode(value.bit_generator.state))
    if _is_pandas(value, "Interval"):
        zone = getattr(getattr(value.left, "tz", None), "key", None)
        return _tagged("interval", _encode([value.left, value.right, value.closed, zone]))
    if _is_pandas(value, "Period"):
        return _tagged("period", [int(value.ordinal), value.freqstr])
    if isinstance(value, Collection):
        return _encode_collection(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}; use text, numbers or dates")


def _is_pandas(value: Any, name: str) -> bool:
    return type(value).__name__ == name and type(value).__module__.startswith("pandas")


def _encode_time(value: Any) -> Any:
    finer = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    if finer and getattr(value, "tzinfo", None) is None:  # pandas' own types
        value = value.to_numpy()
    if isinstance(value, dt.timedelta):
        return _tagged("timedelta", [value.days, value.seconds, value.microseconds])
    if isinstance(value, dt.date):
        return _tagged("datetime" if isinstance(value, dt.datetime) else "date", value.isoformat())
    return _tagged("scalar", _encode_array(np.asarray(value)))


def _encode_collection(value: Collection[Any]) -> Any:
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if not isinstance(value, tuple) and (entries := by_label(value)) and are_names(list(entries)):
        value = entries  # a Series by feature means nothing without its labels
    if isinstance(value, Mapping):
        pairs = [[_encode(key), _encode(item)] for key, item in value.items()]
        plain = all(isinstance(key, str) and key != _TAG for key in value)
        return dict(pairs) if plain else _tagged("dict", pairs)
    items = [_encode(item) for item in value]
    if isinstance(value, Set):
        return _tagged("set", sorted(items, key=repr))
    return _tagged("tuple", items) if isinstance(value, tuple) else items


def _encode_array(array: Array) -> Any:
    kind, flat = array.dtype.kind, array.ravel()
    dtype = {"U": "str", "S": "bytes", "T": "object"}.get(kind, array.dtype.name)
    if not _DTYPE.fullmatch(dtype):
        raise TypeError(f"it holds an array of {array.dtype}")
    items = (flat.astype(np.int64) if kind in "Mm" else flat).tolist()
    return _tagged("array", _encode(items), dtype=dtype, shape=list(array.shape))


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG not in value:
        return {key: _decode(item) for key, item in value.items()}
    record = Record(value, [], "a tagged value")
    tag = record.choice(_TAG, ["array", *_DECODERS])
    if tag == "array":
        return _decode_array(record)
    json_type, build = _DECODERS[tag]
    return build(_decode(record.get("value", json_type)))


def _decode_array(record: Record) -> Array:
    dtype, items = record.get("dtype", str), _decode(record.get("value", list))
    if not _DTYPE.fullmatch(dtype):
        raise ValueError("an array has an unknown dtype")
    if dtype in ("str", "bytes"):
        if not all(isinstance(item, str | bytes) for item in items):
            raise ValueError("an array of text holds something else")
        if len(items) * max(map(len, items), default=0) > _MAX_TEXT_CHARACTERS:
            raise ValueError(f"an array of text has over {_MAX_TEXT_CHARACTERS:,} characters")
        flat = np.array(items, dtype)
    else:
        with np.errstate(over="raise"):
            flat = np.fromiter(items, np.int64 if "time" in dtype else dtype).astype(dtype)
    return flat.reshape(record.shape("shape"))


def _bit_generator(state: Any) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("a random generator is of an unknown kind")
    # NumPy indexes its buffers with these two, unchecked.
    position = state["state"]["pos"] if state["bit_generator"] == "MT19937" else 0
    if position not in range(625) or state.get("buffer_pos", 0) not in range(5):
        raise ValueError("a random generator's position is out of range")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


def _pandas() -> Any:
    try:
        return import_module("pandas")
    except ImportError:
        raise ValueError("its bins or periods need pandas; install that") from None


def _interval(parts: list[Any]) -> Any:
    pandas, (left, right, closed, zone) = _pandas(), parts
    if isinstance(left, dt.timedelta | np.timedelta64):
        left, right = pandas.Timedelta(left), pandas.Timedelta(right)
    elif isinstance(left, dt.datetime | np.datetime64):
        left, right = pandas.Timestamp(left), pandas.Timestamp(right)
        if shared := ZoneInfo(zone) if zone else left.tz:  # summer time may start between them
            left, right = left.tz_convert(shared), right.tz_convert(shared)
    return pandas.Interval(left, right, closed)


_DECODERS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "bytes": (str, bytes.fromhex),
    "float": (str, float),
    "date": (str, dt.date.fromisoformat),
    "datetime": (str, dt.datetime.fromisoformat),
    "timedelta": (list, lambda parts: dt.timedelta(*parts)),
    "scalar": (dict, lambda array: array[()]),
    "interval": (list, _interval),
    "period": (list, lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1])),
    "tuple": (list, tuple),
    "set": (list, set),
    "dict": (list, dict),
    "random_state": (dict, _random_state),
    "generator": (dict, lambda state: np.random.Generator(_bit_generator(state))),
}
