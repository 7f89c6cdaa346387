"""A header of an earlier format version, as today's writer would have made it."""

from typing import Any

_NEW_IN_2 = ("frame_library", "deviation", "interval_proxies", "offset_position", "information")


def _with(record: Any, **fields: Any) -> Any:
    """Whatever is no record is left for the reader to refuse."""
    return record | fields if isinstance(record, dict) else record


def _from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    header = header | dict.fromkeys(_NEW_IN_2)
    header["function"] = _with(header.get("function"), constrained=False)
    if "report" in header:
        header["report"] = _with(header["report"], validation_metric=None, validation_error=None)
    for interval in header["intervals"] if isinstance(header.get("intervals"), list) else ():
        if isinstance(interval, dict):
            interval["log_spread"] = _with(interval.get("log_spread"), constrained=False)
    return header


def migrated(header: Any, version: int) -> Any:
    return _from_version_1(header) if version < 2 and isinstance(header, dict) else header
