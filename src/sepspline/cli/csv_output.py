"""CSV in which text stays text when a spreadsheet opens it."""

import gzip
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from sepspline.atomic import naming_failures, replacing
from sepspline.cli.tables import as_text
from sepspline.exports.escaping import as_spreadsheet_text


def write_csv(frame: pl.DataFrame, sink: BinaryIO, header: bool, decimal_comma: bool) -> None:
    """With `decimal_comma`, cells are separated by semicolons, as such spreadsheets expect."""
    style: dict[str, Any] = {
        "separator": ";" if decimal_comma else ",",
        "decimal_comma": decimal_comma,
    }
    if frame.width == 1:
        style["null_value"] = '""'  # readers skip a blank line, which would shift the rows
    if header:
        names = pl.DataFrame(
            [as_spreadsheet_text(pl.Series(frame.columns)).to_list()], orient="row"
        )
        sink.write(names.write_csv(include_header=False, **style).encode())
    columns = [
        column if column.dtype.is_numeric() else as_spreadsheet_text(as_text(column))
        for column in frame
    ]
    sink.write(pl.DataFrame(columns).write_csv(include_header=False, **style).encode())


def check_csv_name(out: Path | None) -> None:
    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".pq"):
        raise ValueError(f"rows are written as CSV; name the output {out.stem}.csv")


@contextmanager
def open_sink(out: Path | None) -> Iterator[Any]:
    if out is None:
        with naming_failures("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with replacing(out) as draft, draft.open("wb") as file:
        if out.suffix.lower() != ".gz":
            yield file
            return
        with gzip.GzipFile(out.name, "wb", fileobj=file) as packed:  # it records the name
            yield packed
