"""The bytes of a model file: a fixed prefix, a JSON header, arrays, and a checksum."""

import hashlib
import json
import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from sepspline.atomic import replacing
from sepspline.kernels.layout import Array
from sepspline.persistence.migrations import migrated
from sepspline.persistence.packing import restored, stored, stored_size
from sepspline.persistence.records import Record

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 128 << 20
MAX_ARRAY_BYTES = 4 << 30

_MAGIC = b"\x89sepspline\r\n"  # a transfer in text mode changes the first byte or the last two
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sIQQ")  # magic, version, header bytes, array bytes
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_READ_BYTES = 1 << 22


class ModelFileError(ValueError):
    """A file that `load` refuses. The message names the file and the cause."""


def write_file(path: Path, header: dict[str, Any], arrays: Sequence[Array]) -> None:
    forms = list(map(stored, arrays))
    index, data = [entry for entry, _ in forms], [part for _, part in forms]
    text = json.dumps({**header, "arrays": index}, allow_nan=False, separators=(",", ":")).encode()
    sizes = len(text), sum(map(len, data))
    if excess := _excess(len(text), max(sizes[1], _unpacked_bytes(index))):
        raise ValueError(f"This model is too large to save: {excess}")
    checksum = hashlib.sha256()
    parts: list[Any] = [_PREFIX.pack(_MAGIC, FORMAT_VERSION, *sizes), text, *data]
    with replacing(path) as draft, draft.open("wb") as file:
        for part in parts:
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def _unpacked_bytes(index: Sequence[dict[str, Any]]) -> int:
    return sum(8 * math.prod(entry["shape"]) for entry in index if entry["dtype"] == "packed")


def _excess(header_bytes: int, array_bytes: int) -> str | None:
    for part, size, limit in [
        ("header", header_bytes, MAX_HEADER_BYTES),
        ("arrays", array_bytes, MAX_ARRAY_BYTES),
    ]:
        if size > limit:
            return f"its {part} would take {size:,} bytes, and the limit is {limit:,}"
    return None


def read_file(path: Path) -> tuple[dict[str, Any], list[Array]]:
    """The header and the arrays. Messages lack their subject, which is the file's name."""
    with path.open("rb") as file:
        prefix = file.read(_PREFIX.size)
        header_bytes, array_bytes = _read_prefix(prefix)
        content = _read_rest(file, prefix, header_bytes + array_bytes + _CHECKSUM_BYTES)
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if hashlib.sha256(body).digest() != checksum:
        raise ModelFileError("is damaged: its checksum does not match its contents")
    arrays_at = _PREFIX.size + header_bytes
    header = json.loads(str(body[_PREFIX.size : arrays_at], "utf-8"))
    header = migrated(header, _PREFIX.unpack(prefix)[1])
    return header, _split_arrays(Record(header, []).records("arrays"), body[arrays_at:])


def _read_prefix(prefix: bytes) -> tuple[int, int]:
    if not prefix:
        raise ModelFileError("is empty")
    if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
        raise ModelFileError("is not a sepspline model file")
    if len(prefix) < _PREFIX.size:
        raise ModelFileError(f"is truncated: it has only {len(prefix)} bytes")
    _, version, header_bytes, array_bytes = _PREFIX.unpack(prefix)
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade sepspline"
        )
    if version < 1:
        raise ModelFileError("is damaged: there is no format version 0")
    if excess := _excess(header_bytes, array_bytes):
        raise ModelFileError(f"is too large: {excess}")
    return header_bytes, array_bytes


def _read_rest(file: BinaryIO, prefix: bytes, remaining: int) -> memoryview:
    """Read in steps, so that memory follows the bytes that exist and not those promised."""
    content, size = bytearray(prefix), len(prefix) + remaining
    while len(content) < size and (part := file.read(min(_READ_BYTES, size - len(content)))):
        content += part
    if len(content) < size:
        raise ModelFileError(f"is truncated: it has {len(content):,} of its {size:,} bytes")
    if file.read(1):
        raise ModelFileError(f"is damaged: it goes on after its {size:,} bytes")
    return memoryview(content)


def _split_arrays(index: list[Record], data: memoryview) -> list[Array]:
    arrays, start = [], 0
    entries = [{"dtype": one.get("dtype"), "shape": one.shape("shape")} for one in index]
    if excess := _excess(0, _unpacked_bytes(entries)):
        raise ModelFileError(f"is too large: {excess}")
    for entry in index:
        end = start + stored_size(entry)
        if end > len(data):
            raise ValueError(f"{entry.place} reaches past the end of the file")
        arrays.append(restored(entry, data[start:end]))
        start = end
    if start < len(data):
        raise ValueError("some of its bytes belong to no array")
    return arrays
