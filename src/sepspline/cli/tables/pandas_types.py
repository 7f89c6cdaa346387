"""The periods and bins that pandas stores in Parquet, as dates and labels."""

import json
from typing import Any

import polars as pl

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_SECONDS_IN = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


def plain_column(position: int, dtype: Any) -> pl.Expr:
    """Any other column stays as it is."""
    column, name = pl.nth(position), dtype.ext_name() if isinstance(dtype, pl.Extension) else ""
    if name == "pandas.period":
        start = _start(column.ext.storage(), json.loads(dtype.ext_metadata())["freq"])
        return column if start is None else start
    if name == "pandas.interval":
        closed, edges = json.loads(dtype.ext_metadata())["closed"], column.ext.storage().struct
        opening = "[" if closed in ("left", "both") else "("
        closing = "]" if closed in ("right", "both") else ")"
        if dtype.ext_storage().fields[0].dtype.is_numeric():
            return pl.format(opening + "{}, {}" + closing, edges["left"], edges["right"])
    return column


def _start(count: pl.Expr, frequency: str) -> pl.Expr | None:
    """Periods are counted from 1970. A frequency such as Q-MAR says where its year ends."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_IN:
        months = count * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11
        return pl.datetime(1970 + months // 12, months % 12 + 1, 1)
    if unit == "W":
        count, unit = 7 * count - 10 + _WEEKDAYS.index(end), "D"
    return (count * _SECONDS_IN[unit] * 10**6).cast(pl.Datetime) if unit in _SECONDS_IN else None
