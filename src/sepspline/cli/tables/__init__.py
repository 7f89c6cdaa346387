"""Users' tables: files to blocks of cells (`open_table`), cells to values (`CellReader`)."""

from collections.abc import Sequence
from pathlib import Path

from sepspline.cli.tables.cells import CellReader, as_labels, as_text
from sepspline.cli.tables.columns import read_columns
from sepspline.cli.tables.parquet import is_parquet, open_parquet
from sepspline.cli.tables.table import RawRows, ReadingOptions, TableFile
from sepspline.cli.tables.text import open_text
from sepspline.cli.tables.workbook import open_workbook

__all__ = [
    "CellReader",
    "RawRows",
    "ReadingOptions",
    "TableFile",
    "as_labels",
    "as_text",
    "is_parquet",
    "open_table",
    "read_columns",
]


def open_table(path: Path, options: ReadingOptions, expected: Sequence[str]) -> TableFile:
    """Open `path` by its extension. The `expected` column names help to find the header."""
    path.stat()  # says so if there is no such file
    suffix = path.suffix.lower()
    if is_parquet(path):
        return open_parquet(path)
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device; save the table to a file first")
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return open_workbook(path, options, expected)
    return open_text(path, options, expected)
