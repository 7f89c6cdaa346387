"""An array's bytes: as they are, or packed without loss where its numbers have few digits."""

import math
import zlib
from typing import Any

import numpy as np

from sepspline.kernels.layout import Array
from sepspline.persistence.records import Record

_FLOATS: dict[str, np.dtype[Any]] = {"float32": np.dtype("<f4"), "float64": np.dtype("<f8")}
_WORD = np.dtype("<i8")
_DIGITS, _MOST_BITS = 53, 60
_LEAST_PACKED = 64  # numbers


def stored(array: Array) -> tuple[dict[str, Any], bytes]:
    """The array's entry in the header, and its bytes in the shortest form that is exact."""
    with np.errstate(over="ignore", under="ignore"):
        exact = np.array_equal(array.astype(np.float32), array, equal_nan=True)
    name = "float32" if exact else "float64"
    entry, plain = {"dtype": name, "shape": array.shape}, array.astype(_FLOATS[name]).tobytes()
    packed = _packed(array.reshape(len(array), -1)) if array.size >= _LEAST_PACKED else None
    if packed is None or len(packed) >= len(plain):
        return entry, plain
    return entry | {"dtype": "packed", "bytes": len(packed)}, packed


def _packed(table: Array) -> bytes | None:
    """Each column as a power of two, and the differences between its whole multiples of that."""
    if not np.isfinite(table).all():
        return None
    fractions, exponents = np.frexp(table)
    digits = np.ldexp(fractions, _DIGITS).astype(_WORD)
    lowest = exponents - _DIGITS + np.frexp(digits & -digits)[1] - 1
    powers = np.where(digits != 0, lowest, exponents.max(axis=0)).min(axis=0)
    if ((exponents - powers > _MOST_BITS) & (digits != 0)).any():
        return None
    steps = np.diff(np.ldexp(table, -powers).astype(_WORD), axis=0, prepend=0)
    words = np.concatenate([powers, steps.T.ravel()])
    folded = ((words << 1) ^ (words >> 63)).astype(_WORD)  # small numbers have leading zeros
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(folded.view(np.uint8).reshape(-1, 8).T.tobytes()) + packer.flush()


def stored_size(entry: Record) -> int:
    kind = entry.choice("dtype", [*_FLOATS, "packed"])
    if kind == "packed":
        return max(int(entry.get("bytes", int)), 0)
    return math.prod(entry.shape("shape")) * _FLOATS[kind].itemsize


def restored(entry: Record, data: memoryview) -> Array:
    shape = entry.shape("shape")
    if (kind := entry.get("dtype", str)) in _FLOATS:
        return np.frombuffer(data, _FLOATS[kind]).reshape(shape)
    n_columns, unpacker = math.prod(shape[1:]), zlib.decompressobj()
    size = _WORD.itemsize * (n_columns + math.prod(shape))
    try:
        planes = unpacker.decompress(data, size + 1) if math.prod(shape) else b""
    except zlib.error as error:
        raise ValueError(f"{entry.place} cannot be unpacked: {error}") from None
    if len(planes) != size or not unpacker.eof or unpacker.unused_data:
        raise ValueError(f"{entry.place} does not unpack to its shape")
    folded = np.frombuffer(np.frombuffer(planes, np.uint8).reshape(8, -1).T.tobytes(), "<u8")
    words = (folded >> 1).astype(_WORD) ^ -(folded & 1).astype(_WORD)
    multiples = words[n_columns:].reshape(n_columns, -1).cumsum(axis=1).T
    with np.errstate(over="ignore", under="ignore"):  # the model's own checks refuse infinity
        return np.ldexp(multiples, words[:n_columns].clip(-2000, 2000).astype(np.intc)).reshape(
            shape
        )
