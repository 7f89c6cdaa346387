"""Whole columns of typed values, gathered from a table's blocks."""

import re
from collections.abc import Mapping

import polars as pl

from sepspline.cli.tables.cells import CellReader
from sepspline.cli.tables.table import RawRows, TableFile

_TOTALS = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_MAY_BE_NUMBERS = (None, "number")


def read_columns(
    table: TableFile, reader: CellReader, wanted: Mapping[str, str | None]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Read the `wanted` columns as the given kinds, working out those given as `None`.

    Returns the values, without the table's empty rows, and every column's kind.
    """
    kinds = dict(wanted)
    frames: list[pl.DataFrame] = []
    row_numbers = []
    for block in table.blocks():
        rows = block.row_numbers
        cells = {name: block.cells[name] for name in kinds}
        if not len(rows):
            continue
        reader.settle_decimal(
            [cells[name] for name in kinds if kinds[name] in _MAY_BE_NUMBERS], rows
        )
        if not frames:
            # Numbers are converted as they come, since their text takes four times the memory.
            # Other kinds are decided last, from all of their cells.
            for name in kinds:
                if kinds[name] is None and reader.kind_of(cells[name]) == "number":
                    kinds[name] = "number"
            early = [name for name in kinds if kinds[name] == "number"]
        cells |= {name: reader.read(cells[name], rows, "number") for name in early}
        filled = block.filled_rows()
        frames.append(pl.DataFrame(cells).filter(filled))
        row_numbers.append(rows.filter(filled))
        last = RawRows(block.cells.filter(filled), row_numbers[-1])
    if not sum(map(len, row_numbers)):
        raise ValueError(f"{table.path} has a header but no rows")
    _refuse_totals(table, last)

    frame, rows = pl.concat(frames), pl.concat(row_numbers)
    found = {name: kind or reader.kind_of(frame[name]) for name, kind in kinds.items()}
    late = [name for name in found if name not in early and found[name] != "empty"]
    return frame.with_columns(reader.read(frame[name], rows, found[name]) for name in late), found


def _refuse_totals(table: TableFile, last: RawRows) -> None:
    """A spreadsheet's closing row of sums would pass for one enormous measurement."""
    for cells in last.cells:
        label = cells.last()
        if isinstance(label, str) and _TOTALS.fullmatch(label) and (cells == label).sum() == 1:
            row = last.row_numbers[-1]
            raise ValueError(f"{table.path}, row {row} holds totals ({label!r}); delete it")
