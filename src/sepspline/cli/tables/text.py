"""Delimited text, plain or gzipped, read a block at a time."""

import codecs
import csv
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from sepspline.cli.tables.header import SEARCHED_ROWS, Header, find_header
from sepspline.cli.tables.table import RawRows, ReadingOptions, TableFile
from sepspline.cli.terminal import counted

BLOCK_CHARACTERS = 1 << 23
MAX_LINE_CHARACTERS = 1 << 24
csv.field_size_limit(MAX_LINE_CHARACTERS)
WHITESPACE = " "
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", WHITESPACE: "spaces"}


def open_text(path: Path, options: ReadingOptions, expected: Sequence[str]) -> TableFile:
    with _decoded(path, options.encoding) as file:
        head = file.read(1 << 20) + _rest_of_line(file, path)
    lines = list(islice(io.StringIO(head), max(SEARCHED_ROWS, options.header_row or 0) + 20))
    separator, header = _find_layout(path, lines, options, expected)
    columns, rows_above = header.resolve(path, options)

    def blocks() -> Iterator[RawRows]:
        with _decoded(path, options.encoding) as file:
            next_line = 1 + _skip_rows(file, separator, rows_above)
            while text := file.read(BLOCK_CHARACTERS) + _rest_of_line(file, path):
                cells = _split_regular(text, separator, columns)
                if cells is None:
                    block, next_line = _split_any(text, file, separator, columns, next_line, path)
                else:
                    block = RawRows.starting_at(next_line, cells)
                    next_line += cells.height
                yield block

    description = f"separated by {_SEPARATORS.get(separator, repr(separator))}"
    return TableFile(path, columns, blocks, description + header.describe(options), separator)


@contextmanager
def _decoded(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        codec = codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; try cp1252 or utf-16") from None
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"{path} is not {codec} text; name its encoding, such as --encoding cp1252 "
            "(CSV from Excel on Western Windows) or --encoding utf-16 (Excel's Unicode Text)"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def _rest_of_line(file: TextIO, path: Path) -> str:
    rest = file.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise ValueError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters")
    return rest


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _skip_rows(file: TextIO, separator: str, count: int) -> int:
    """Pass over `count` rows, and return how many lines they took."""
    reader = _rows(file, separator)
    list(islice(reader, count))
    return reader.line_num


def _find_layout(
    path: Path, lines: list[str], options: ReadingOptions, expected: Sequence[str]
) -> tuple[str, Header]:
    """The separator under which some row makes the best header."""
    # NumPy and gnuplot write the header as a comment.
    lines = [line[2:] if line.startswith("# ") else line for line in lines]
    layouts = []
    for separator in options.separator or _SEPARATORS:
        try:
            header = find_header(list(_rows(lines, separator)), options, expected)
        except csv.Error as error:
            raise ValueError(f"{path} has an unclosed quote or a huge cell: {error}") from None
        if header:
            # Any title splits at spaces, so they win only on firmer evidence than word counts.
            merit = (*header.merit[:-1], separator != WHITESPACE, header.merit.words)
            layouts.append((merit, separator, header))
    if not layouts:
        where = f"row {options.header_row} of " if options.header_row else ""
        raise ValueError(f"{where}{path} is empty")
    _, separator, header = max(layouts, key=lambda layout: layout[0])
    if len(header.cells) == 1 and not options.separator:
        separator = ";" if "," in "".join(lines[header.position :]) else ","
    return separator, header


def _split_regular(text: str, separator: str, columns: list[str]) -> pl.DataFrame | None:
    """Split with Polars, ten times faster than `csv`, if each line is exactly one full row."""
    if separator == WHITESPACE:
        if '"' in text or "#" in text:
            return None
        lines = pl.Series([text.removesuffix("\n")]).str.split("\n").explode()
        text = lines.str.strip_chars().str.replace_all(r"[ \t]+", " ").str.join("\n").item() + "\n"
    data = text.encode()
    codes = np.frombuffer(data, np.uint8)
    has_quotes = b'"' in data
    if has_quotes and (np.count_nonzero(codes == ord('"')) % 2 or f'{separator} "' in text):
        return None
    # A line of our own comes first, as Polars takes text that starts with x^ for compressed data.
    lead = (separator.join("0" * len(columns)) + "\n").encode()
    try:
        cells = pl.read_csv(lead + data, has_header=False, separator=separator, infer_schema=False)[
            1:
        ]
    except pl.exceptions.PolarsError:
        return None
    # Polars pads short rows without a word, so count what it should have found.
    n_lines = np.count_nonzero(codes[:-1] == ord("\n")) + 1
    spare = np.count_nonzero(codes == ord(separator)) - n_lines * (len(columns) - 1)
    if has_quotes and spare:
        spare -= sum(
            int(column.str.count_matches(separator, literal=True).sum()) for column in cells
        )
    if spare or cells.shape != (n_lines, len(columns)):
        return None
    cells.columns = columns
    return cells


def _split_any(
    text: str, rest: TextIO, separator: str, columns: list[str], first_line: int, path: Path
) -> tuple[RawRows, int]:
    """Split row by row, reading on from `rest` if `text` ends inside a quoted cell."""
    lines = list(io.StringIO(text))
    reader = _rows(chain(lines, rest), separator, strict=True)
    rows, numbers, width = [], [], len(columns)
    while reader.line_num < len(lines):
        number = first_line + reader.line_num
        try:
            row = next(reader)
        except csv.Error as error:
            cause = "a cell is too long" if "limit" in str(error) else "a quote is out of place"
            raise ValueError(f"{path}, row {number}: {cause} ({error})") from None
        if separator == WHITESPACE and row and row[0].startswith("#"):
            continue
        if len(row) != width:
            if not "".join(row).strip():
                if width > 1:
                    continue
                row = [""]  # with one column, a blank line is a missing value
            elif len(row) < width or "".join(row[width:]).strip():
                raise ValueError(
                    f"{path}, row {number} has {counted(len(row), 'cell')} but the header has "
                    f"{width}; mend or delete the row, or set --separator or --header-row"
                )
        rows.append(row[:width])
        numbers.append(number)
    cells = pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row")
    return RawRows(cells, pl.Series(numbers, dtype=pl.Int64)), first_line + reader.line_num
