"""One sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import compress
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from sepspline.cli.tables.formulas import uncalculated_cells
from sepspline.cli.tables.header import SEARCHED_ROWS, Header, find_header
from sepspline.cli.tables.numbers import evident_decimal
from sepspline.cli.tables.table import RawRows, ReadingOptions, TableFile, name_key
from sepspline.cli.terminal import listed, quoted


def open_workbook(path: Path, options: ReadingOptions, expected: Sequence[str]) -> TableFile:
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheet, header = _find_sheet(workbook, path, options, expected)
        has_merges = path.suffix.lower() != ".ods"  # calamine does not list them there
        content = workbook.get_sheet_by_name(sheet, load_merged_cells=has_merges)
        rows: list[list[Any]] = content.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"cannot read {path} as a workbook: {error}") from None
    names, rows_above = header.resolve(path, options)
    # A cell merged down several rows gives its value to each.
    for (top, left), (bottom, _) in content.merged_cell_ranges if has_merges else []:
        if top >= rows_above and left < len(names):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    body = rows[rows_above:]
    columns = [
        _column(name, [row[at] for row in body], options.decimal) for at, name in enumerate(names)
    ]
    # Margins beside the table have neither a name nor a value.
    used = [cell or column.count() for cell, column in zip(header.cells, columns, strict=True)]
    cells = pl.DataFrame(list(compress(columns, used)))

    def blocks() -> Iterator[RawRows]:
        yield RawRows.starting_at(rows_above + 1, cells)

    is_xlsx = path.suffix.lower() in (".xlsx", ".xlsm") and is_zipfile(path)
    faults = {
        names[at]: f"the formula in {cell} has no stored value; open the workbook in a "
        "spreadsheet program and save it again"
        for at, cell in (uncalculated_cells(path, sheet, rows_above) if is_xlsx else {}).items()
        if at < len(names)
    }
    description = f"sheet {quoted(sheet)}" + header.describe(options)
    return TableFile(path, cells.columns, blocks, description, faults=faults)


def _find_sheet(
    workbook: CalamineWorkbook, path: Path, options: ReadingOptions, expected: Sequence[str]
) -> tuple[str, Header]:
    shown = SheetVisibleEnum.Visible
    sheets = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == shown]
    if options.sheet is not None:
        sheets = [one for one in workbook.sheet_names if name_key(one) == name_key(options.sheet)]
        if not sheets:
            known = listed(workbook.sheet_names)
            raise ValueError(f"{path} has no sheet {quoted(options.sheet)}; it has {known}")
    found = []
    for sheet in sheets:
        rows = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
            skip_empty_area=False, nrows=max(SEARCHED_ROWS, options.header_row or 0)
        )
        header = find_header([list(map(_text, row)) for row in rows], options, expected)
        if header:
            found.append((sheet, header))
    if not found:
        raise ValueError(f"{path} is empty")
    # Of the sheets that have the expected columns, the first; failing that, the most like a table.
    return max(found, key=lambda pair: (pair[1].merit.expected_names, pair[1].merit.words > 1))


def _column(name: str, values: list[Any], decimal: str | None) -> pl.Series:
    """Numbers and durations as they are; anything else, or a mixture, as text."""
    present = [None if value == "" else value for value in values]
    types = {type(value) for value in present if value is not None}
    if types <= {int, float}:
        numbers = pl.Series(name, present, pl.Float64, strict=False)
        whole = numbers.cast(pl.Int64, strict=False)
        return whole if whole.eq_missing(numbers).all() else numbers
    if types == {timedelta}:
        return pl.Series(name, present, pl.Duration("us"))
    # True numbers are written with the decimal mark of the numbers typed as text beside them.
    typed = pl.Series([value for value in present if isinstance(value, str)], dtype=pl.String)
    mark = "," if (decimal or evident_decimal(typed)) == "comma" else "."
    return pl.Series(name, [_text(value, mark) for value in values], pl.String)


def _text(value: Any, decimal_mark: str = ".") -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # A fourth decimal keeps the number 1.234 from being taken for a thousand and more.
    padding = "0" if text[-4:-3] == "." and "e" not in text else ""
    return text.replace(".", decimal_mark) + padding
