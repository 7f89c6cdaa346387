"""Finding the header among a file's first rows, below any title or export details."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from sepspline.cli.tables.table import NUMERIC, ReadingOptions, column_names, name_key

SEARCHED_ROWS = 200


class Merit(NamedTuple):
    """How much a row looks like the header. Earlier fields outrank later ones."""

    expected_and_aligned: bool
    expected_names: int
    aligned: bool  # has names, and as many cells as the rows below
    words: int


class Header(NamedTuple):
    merit: Merit
    position: int
    cells: Sequence[str]

    def resolve(self, path: Path, options: ReadingOptions) -> tuple[list[str], int]:
        """The column names, and how many rows lie above the first row of data."""
        if options.no_header:
            return column_names([""] * len(self.cells), path), self.position
        filled = list(filter(None, self.cells))
        like_values = 2 * self.merit.words < len(filled) or len(set(filled)) < len(filled)
        if like_values and not self.merit.expected_names and not options.header_row:
            raise ValueError(
                f"{path} seems to have no column names; add a header row, or pass --no-header "
                f"and call the columns column1 to column{len(self.cells)}"
            )
        return column_names(self.cells, path), self.position + 1 + options.units_row

    def describe(self, options: ReadingOptions) -> str:
        if not self.position:
            return ""
        return f", {'data from' if options.no_header else 'header in'} row {self.position + 1}"


def find_header(
    rows: Sequence[Sequence[str]], options: ReadingOptions, expected: Sequence[str]
) -> Header | None:
    """The likeliest header (without one, the first row of data); `None` if all rows are empty."""
    keys = set(map(name_key, expected))
    filled = [position for position, row in enumerate(rows) if "".join(row).strip()]
    candidates = []
    for order, position in enumerate(filled):
        if options.header_row not in (None, position + 1):
            continue
        cells = [cell.strip() for cell in rows[position]]
        below = [len(rows[later]) for later in filled[order + 1 : order + 21]]
        if options.no_header:
            aligned = len(cells) == mode(below or [len(cells)])
            merit = Merit(False, 0, aligned and len(cells) > 1, 0)
        else:
            merit = _merit(cells, below, keys)
        candidates.append(Header(merit, position, cells))
    return max(candidates, key=lambda header: header.merit, default=None)


def _merit(cells: list[str], widths_below: list[int], keys: set[str]) -> Merit:
    words = sum(bool(cell) and not NUMERIC.fullmatch(cell) for cell in cells)
    last_filled = max(number for number, cell in enumerate(cells, 1) if cell)
    width = mode(widths_below or [len(cells)])
    # Either the header or the data may end in a spare separator.
    aligned = bool(words) and (width == len(cells) or 1 < last_filled <= width <= len(cells) + 1)
    found = len(keys.intersection(map(name_key, cells)))
    return Merit(aligned and bool(found), found, aligned and len(cells) > 1, words)
