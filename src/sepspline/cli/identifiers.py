"""Columns that name rows instead of describing them."""

import re

import polars as pl

from sepspline.cli.terminal import quoted

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed: \d+$"
    r"|^(#|no\.?|nr\.?|index|idx|key|row|((row|serial|sample|record|run)[\W_]?(no\.?|nr\.?|number)))$)"
    r"|[a-z](Id|ID)$"
)
_ENOUGH_ROWS = 10


def is_row_counter(values: pl.Series, kind: str) -> bool:
    """Ask before any row is left out, which would leave gaps in the count."""
    whole = kind == "number" and _could_identify(values, kind)
    return whole and values.min() in (0, 1) and _is_consecutive(values)


def identifier_reason(values: pl.Series, kind: str, counts_rows: bool) -> str | None:
    """Why the column is an identifier, which is no use for new rows; `None` if it is not."""
    if not _could_identify(values, kind) or values.count() < _ENOUGH_ROWS:
        return None
    named = _IDENTIFIER_NAME.search(values.name)
    if kind == "number" and not named:
        return "it counts the rows" if counts_rows else None
    if values.drop_nulls().n_unique() >= 0.9 * values.count():
        return "nearly every row has its own value"
    return None


def identifier_doubt(values: pl.Series, kind: str) -> str | None:
    """Why a column that is kept may yet be an identifier."""
    if not _could_identify(values, kind):
        return None
    if _IDENTIFIER_NAME.search(values.name):
        return "is named like an identifier"
    if kind == "number" and values.count() >= _ENOUGH_ROWS:
        if _is_consecutive(values):
            return "counts up by one, as an identifier would"
        if values.abs().min() >= 10_000 and values.n_unique() == len(values):  # type: ignore[operator]
            return "is a long whole number that never repeats, as an identifier would be"
    return None


def unknown_unit(labels: pl.Series) -> str:
    """A remark on labels that are nearly all numbers before the same words, or else nothing."""
    if labels.dtype != pl.String:
        return ""
    endings = labels.drop_nulls().unique().str.extract(r"^\D{0,4}\d[\d.,]*\s*([^\d.,\s]\D*)$")
    unit = endings.mode().sort()[0] if len(endings) > 2 else None
    if unit is None or (endings == unit).sum() < 0.8 * len(endings):
        return ""
    return f"; if these are numbers, remove {quoted(unit)}, which is no known unit"


def _could_identify(values: pl.Series, kind: str) -> bool:
    if kind != "number":
        return kind == "category"
    # Most columns of measurements fail on their first rows.
    return all((part == part.floor()).all() for part in (values.head(100), values))


def _is_consecutive(values: pl.Series) -> bool:
    span = values.max() - values.min()  # type: ignore[operator]
    return span == values.count() - 1 == values.drop_nulls().n_unique() - 1
