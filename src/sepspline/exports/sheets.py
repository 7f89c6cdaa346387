"""Rating tables as files for a spreadsheet, in which users' text stays text."""

import csv
import datetime as dt
import re
from collections.abc import Iterable, Sequence
from itertools import count, product
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter

from sepspline.atomic import replacing
from sepspline.exports.bands import Bands
from sepspline.exports.escaping import as_spreadsheet_text
from sepspline.exports.ratings import RatingTable

_FIELDS = ("feature", "kind", "level", "from", "to")
_SHEET_NAME_LENGTH = 31
_FIRST_EXCEL_YEAR = 1901  # its calendar is wrong in 1900, and has nothing before


def _escaped(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    texts = [cell for row in rows for cell in row if isinstance(cell, str)]
    safe = iter(as_spreadsheet_text(pl.Series(texts, dtype=pl.String)))
    return [[next(safe) if isinstance(cell, str) else cell for cell in row] for row in rows]


def write_csv(
    path: Path, unit: str, base: float, tables: Iterable[RatingTable], added: dict[str, str]
) -> None:
    """`added` names the exposure and the offset, if there are any."""
    blank = [None] * len(_FIELDS)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["table", *_FIELDS, *(f"{field}_2" for field in _FIELDS), unit])
        writer.writerow(["base", *blank, *blank, base])
        writer.writerows(_escaped([[*pair, *blank, *blank] for pair in added.items()]))
        for table in tables:
            sides = [
                _escaped([(one.feature.name, *row) for row in one.rows]) for one in table.bands
            ]
            kind, rest = ("main", [[blank]]) if len(sides) == 1 else ("pair", [])
            cells = zip(product(*sides, *rest), table.values.ravel().tolist(), strict=True)
            writer.writerows([kind, *first, *second, value] for (first, second), value in cells)


def write_workbook(
    path: Path, base: float, tables: Iterable[RatingTable], notes: Sequence[str]
) -> None:
    with replacing(path) as draft, xlsxwriter.Workbook(draft) as book:
        writer = _Writer(book)
        summary = writer.add_sheet("Summary", 36)
        writer.put(summary, 0, ["Base"], "heading")
        summary.write_number(0, 1, base)
        for at, note in enumerate(notes, 2):
            writer.put(summary, at, [note])
        writer.put(summary, len(notes) + 3, ["Table", "Sheet", "Lowest", "Highest"], "heading")
        summary.set_column(1, 1, _SHEET_NAME_LENGTH)
        for at, table in enumerate(tables, len(notes) + 4):
            sheet = writer.add_table(table)
            extremes = table.values.min(), table.values.max()
            writer.put(summary, at, [table.title, sheet.name])
            summary.write_row(at, 2, extremes, writer.formats[table.unit])


class _Writer:
    def __init__(self, book: Any) -> None:
        self._book, self._taken = book, {"history"}  # Excel keeps that name for itself
        styles: dict[str, dict[str, Any]] = {
            "heading": {"bold": True},
            "relativity": {"num_format": "0.0000"},
            "points": {"num_format": "0.00"},
            "amount": {},
            "date": {"num_format": "yyyy-mm-dd"},
            "datetime": {"num_format": "yyyy-mm-dd hh:mm:ss"},
        }
        self.formats = {name: book.add_format(style) for name, style in styles.items()}

    def add_sheet(self, title: str, width: int) -> Any:
        allowed = re.sub(r"[^\w ()%.,-]|[^\x00-\uffff]", "_", title).strip() or "_"
        endings = ("" if number == 1 else f" ({number})" for number in count(1))
        names = (allowed[: _SHEET_NAME_LENGTH - len(ending)] + ending for ending in endings)
        name = next(name for name in names if name.lower() not in self._taken)
        self._taken.add(name.lower())
        sheet = self._book.add_worksheet(name)
        sheet.set_column(0, 0, width)
        return sheet

    def put(self, sheet: Any, row: int, cells: Iterable[Any], style: str = "", at: int = 0) -> None:
        """Each cell by its type. XlsxWriter's own `write` would read formulas and links in text."""
        for column, cell in enumerate(cells, at):
            if isinstance(cell, dt.date) and cell.year >= _FIRST_EXCEL_YEAR:
                sheet.write_datetime(row, column, cell, self.formats[type(cell).__name__])
            elif isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 1e15):
                sheet.write_number(row, column, cell, self.formats.get(style))
            elif cell is not None:
                sheet.write_string(row, column, str(cell), self.formats.get(style))

    def add_table(self, table: RatingTable) -> Any:
        """A pair is a grid, with its longer side down the rows."""
        bands, values = table.bands, table.values.reshape(len(table.bands[0]), -1)
        if len(bands[-1]) > len(bands[0]):
            bands, values = bands[::-1], values.T
        sheet, down = self.add_sheet(table.title, _width(bands[0])), _headings(bands[0])
        across = _headings(bands[1]) if len(bands) == 2 else [[table.unit]]
        # A pair's first line names the feature across, and its last the one down.
        top, left = len(across[0]) + (len(bands) == 2), len(down[0])
        if len(bands) == 2:
            self.put(sheet, 0, [bands[1].feature.name], "heading", left)
        for row, line in enumerate(zip(*across, strict=True), top - len(across[0])):
            self.put(sheet, row, line, "heading", left)
        corner = [bands[0].feature.name, "from", "to"]
        self.put(sheet, top - 1, corner[:left], "heading")
        for row, (heading, own) in enumerate(zip(down, values.tolist(), strict=True), top):
            self.put(sheet, row, heading)
            sheet.write_row(row, left, own, self.formats[table.unit])
        sheet.set_column(1, left, 20 if bands[0].holds_dates else 12)
        sheet.set_column(left, left + len(across), _width(bands[-1]) if len(bands) == 2 else 12)
        sheet.freeze_panes(top, left)
        return sheet


def _headings(bands: Bands) -> list[list[Any]]:
    """Each row's label, and the ends of bands as numbers that a formula can search."""
    if bands.feature.levels is not None:
        pairs = zip(bands.labels, bands.rows, strict=True)
        return [[row[1] if row[0] == "level" else label] for label, row in pairs]
    return [[label, *row[2:]] for label, row in zip(bands.labels, bands.rows, strict=True)]


def _width(bands: Bands) -> int:
    return min(max(map(len, [bands.feature.name, *bands.labels])) + 2, 60)
