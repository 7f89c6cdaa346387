"""Typed access to the untrusted JSON of a model file."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sepspline.kernels.layout import Array

NULL = type(None)
_WORDS = {
    NULL: "null",
    bool: "true or false",
    int: "an integer",
    float: "a real number",
    str: "text",
    list: "a list",
    dict: "an object",
}
_MAX_AXES = 8
_MAX_LENGTH = 2**31


def _checked(value: Any, types: tuple[type, ...], place: str) -> Any:
    if type(value) not in types:  # exact, because a bool would pass for an int
        raise ValueError(f"{place} must be {' or '.join(_WORDS[kind] for kind in types)}")
    return value


class Record:
    """A JSON object whose fields are checked as they are read; errors name the field."""

    def __init__(self, fields: Any, arrays: list[Array | None], place: str = "header") -> None:
        self._fields, self._arrays, self.place = _checked(fields, (dict,), place), arrays, place

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def get(self, key: str, *types: type) -> Any:
        if key not in self._fields:
            raise ValueError(f"{self.place}.{key} is missing")
        return _checked(self._fields[key], types or tuple(_WORDS), f"{self.place}.{key}")

    def items(self, key: str, *types: type) -> list[Any]:
        place = f"each of {self.place}.{key}"
        return [_checked(item, types, place) for item in self.get(key, list)]

    def optional_items(self, key: str, *types: type) -> list[Any] | None:
        return None if self.get(key) is None else self.items(key, *types)

    def choice(self, key: str, choices: Collection[str]) -> str:
        value: str = self.get(key, str)
        if value not in choices:
            raise ValueError(f"{self.place}.{key} must be one of {', '.join(choices)}")
        return value

    def shape(self, key: str) -> tuple[int, ...]:
        shape = tuple(self.items(key, int))
        if len(shape) > _MAX_AXES or not all(0 <= length < _MAX_LENGTH for length in shape):
            raise ValueError(f"{self.place}.{key} is not the shape of an array")
        return shape

    def record(self, key: str) -> Record:
        return Record(self.get(key), self._arrays, f"{self.place}.{key}")

    def records(self, key: str) -> list[Record]:
        return [
            Record(item, self._arrays, f"{self.place}.{key}[{at}]")
            for at, item in enumerate(self.get(key, list))
        ]

    def array(self, key: str, *ndims: int) -> Array:
        """Each array serves once, so that a small file cannot fill a large memory."""
        index = self.get(key, int)
        array = self._arrays[index] if 0 <= index < len(self._arrays) else None
        if array is None or array.ndim not in ndims:
            raise ValueError(f"{self.place}.{key} does not refer to an array that fits it")
        self._arrays[index] = None
        return array.astype(float)


class ArrayStore(list[Array]):
    """The arrays of a file being written. The header refers to each by its index."""

    def add(self, values: Any) -> int:
        self.append(np.asarray(values, float))
        return len(self) - 1
