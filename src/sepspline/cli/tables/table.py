"""What every file format is opened as: named columns, and blocks of cells still to be typed."""

import difflib
import re
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import polars as pl

from sepspline.cli.terminal import listed, quoted

MAX_COLUMNS = 20_000
NUMERIC = re.compile(r"[\s\d.,+\-eE]*\d[\s.,]*")


@dataclass(frozen=True)
class ReadingOptions:
    """What the user said about a file. `None` leaves a point to be worked out."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    sheet: str | None = None
    header_row: int | None = None
    no_header: bool = False
    units_row: bool = False

    @classmethod
    def from_arguments(cls, arguments: Namespace) -> ReadingOptions:
        return cls(**{one.name: getattr(arguments, one.name) for one in fields(cls)})


@dataclass(frozen=True)
class RawRows:
    """Consecutive rows, and the number of each as an editor or a spreadsheet shows it."""

    cells: pl.DataFrame
    row_numbers: pl.Series

    @classmethod
    def starting_at(cls, first_row: int, cells: pl.DataFrame) -> RawRows:
        return cls(cells, pl.int_range(first_row, first_row + cells.height, eager=True))

    def filled_rows(self) -> pl.Series:
        """Whether each row has anything in it."""
        filled = pl.repeat(False, self.cells.height, eager=True)
        for cells in self.cells:
            if filled.all():
                break
            text = cells.dtype == pl.String
            filled |= (
                (cells.str.strip_chars() != "").fill_null(False) if text else cells.is_not_null()
            )
        return filled


@dataclass(frozen=True)
class TableFile:
    path: Path
    columns: list[str]
    blocks: Callable[[], Iterator[RawRows]]
    description: str
    separator: str | None = None
    faults: dict[str, str] = field(default_factory=dict)  # why a column cannot be used

    def has(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.columns)

    def find(self, name: str, purpose: str) -> str:
        """The column called `name`, whatever its case and padding."""
        if tidy_name(name) in self.columns:
            return tidy_name(name)
        matches = [column for column in self.columns if name_key(column) == name_key(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"{quoted(name)} ({purpose}) could be any of {listed(matches)}")
        by_key = {name_key(column): column for column in self.columns}
        nearest = difflib.get_close_matches(name_key(name), by_key, n=1)
        hint = (
            f"did you mean {quoted(by_key[nearest[0]])}?"
            if nearest
            else f"its columns are {listed(self.columns, 20)}"
        )
        if not nearest and any(map(NUMERIC.fullmatch, self.columns)):
            hint += "; if those are values, pass --no-header"
        raise ValueError(f"{self.path} has no column {quoted(name)} ({purpose}); {hint}")


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def name_key(name: str) -> str:
    return tidy_name(name).casefold()


def column_names(header: Sequence[str], path: Path) -> list[str]:
    """Tidy names; a column without one is named after its position."""
    if len(header) > MAX_COLUMNS:
        raise ValueError(f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
    names = [tidy_name(cell) or f"column{number}" for number, cell in enumerate(header, 1)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        advice = "rename them, or pass --no-header if that row holds values"
        raise ValueError(f"{path} has several columns named {listed(repeated)}; {advice}")
    for name in (name for name in names if name.startswith("^") and name.endswith("$")):
        # Polars would take it for a pattern that selects other columns.
        raise ValueError(f"{path}: rename {quoted(name)}; a name cannot start with ^ and end in $")
    return names
