"""A Parquet file, or a folder of them, as stretches of rows that any machine can read."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from sepspline.cli.tables.pandas_types import plain_column
from sepspline.cli.tables.table import RawRows, TableFile, column_names
from sepspline.cli.terminal import counted, listed

STRETCH_CELLS, BLOCK_CELLS = 1 << 21, 1 << 23
_SUFFIXES = (".parquet", ".pq")
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")  # of pandas and Dask
# Polars panics at a zone such as +05:30 without this. The instants are stored in UTC anyway.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


@dataclass(frozen=True)
class Stretch:
    file: Path
    folder: Path
    start: int
    length: int
    first_row: int  # counted through all files
    types: dict[str, pl.DataType]

    def read(self, columns: list[str]) -> RawRows:
        with _explaining(self.file):
            scan, stored = _scan(self.file, self.folder)
            rows = scan.slice(self.start, self.length)
            cells = rows.select(pl.nth([stored[name][0] for name in columns])).collect()
            typed = [one.cast(self.types[name]) for name, one in zip(columns, cells, strict=True)]
        return RawRows.starting_at(
            self.first_row, pl.DataFrame(dict(zip(columns, typed, strict=True)))
        )


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _SUFFIXES


def open_parquet(path: Path) -> TableFile:
    files, types, stretches = cut_files(path)
    columns = list(types)

    def blocks() -> Iterator[RawRows]:
        # Small files are joined, as a column's first block settles whether it holds numbers.
        for _, run in groupby(stretches, lambda one: one.first_row * len(types) // BLOCK_CELLS):
            parts = [stretch.read(columns) for stretch in run]
            cells = pl.concat([part.cells for part in parts], rechunk=True)
            yield RawRows.starting_at(parts[0].row_numbers[0], cells)

    return TableFile(path, columns, blocks, counted(files, "Parquet file"))


def cut_files(path: Path) -> tuple[int, dict[str, pl.DataType], list[Stretch]]:
    """The number of files, each column's type, and the stretches."""
    folder, files = (path, _data_files(path)) if path.is_dir() else (path.parent, [path])
    scans, lengths = [], []
    for file in files:
        with _explaining(file):
            scans.append(_scan(file, folder))
            lengths.append(scans[-1][0].select(pl.len()).collect().item())
        if odd := sorted(scans[-1][1].keys() ^ scans[0][1].keys()):
            raise ValueError(f"only one of {files[0]} and {file} has the column {listed(odd)}")
    with _explaining(path):
        types = {
            name: _shared_type([(scan, *stored[name]) for scan, stored in scans])
            for name in scans[0][1]
        }
    most, first_row, stretches = max(STRETCH_CELLS // max(len(types), 1), 1), 1, []
    for file, n_rows in zip(files, lengths, strict=True):
        edges = np.linspace(0, n_rows, -(-n_rows // most) + 1).astype(int).tolist()
        stretches += [
            Stretch(file.absolute(), folder.absolute(), at, stop - at, first_row + at, types)
            for at, stop in pairwise(edges)
        ]
        first_row += n_rows
    return len(files), types, stretches


def _data_files(folder: Path) -> list[Path]:
    """The files below `folder`, without the hidden and bookkeeping ones."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError(f"{folder} is a folder with no .parquet files")
    return files


def _scan(file: Path, folder: Path) -> tuple[pl.LazyFrame, dict[str, tuple[int, pl.DataType]]]:
    """The file with a column for each subfolder such as year=2024, and each place and type."""
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    schema = enumerate(scan.collect_schema().items())
    scan = scan.select(plain_column(at, dtype).alias(name) for at, (name, dtype) in schema)
    for part in file.parent.relative_to(folder).parts:
        name, equals, value = map(unquote, part.partition("="))
        if equals and name not in scan.collect_schema():
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            scan = scan.with_columns(pl.lit(cell, pl.String).alias(name))
    stored = enumerate(scan.collect_schema().items())
    kept = {name: (at, dtype) for at, (name, dtype) in stored if not _UNNAMED_INDEX.fullmatch(name)}
    return scan, dict(zip(column_names(list(kept), file), kept.values(), strict=True))


def _shared_type(parts: Sequence[tuple[pl.LazyFrame, int, pl.DataType]]) -> pl.DataType:
    """A type that holds a column of every file. Files in which it is empty have no say."""
    types = {dtype for *_, dtype in parts}
    if len(types) > 1:
        counts = pl.collect_all(scan.select(pl.nth(at).count()) for scan, at, _ in parts)
        types = {part[2] for part, count in zip(parts, counts, strict=True) if count.item()}
    zones = [getattr(dtype, "time_zone", None) for dtype in types]
    if all(zones) and (len(zones) > 1 or any(zone[0] in "+-" for zone in map(str, zones))):
        return pl.Datetime("us", "UTC")
    if len(types) == 1:
        return types.pop()
    dates = not any(zones) and all(dtype in (pl.Date, pl.Datetime) for dtype in types)
    if types and (dates or all(dtype.is_numeric() or dtype == pl.Duration for dtype in types)):
        empty = [pl.DataFrame(schema={"": dtype}) for dtype in sorted(types, key=str)]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return pl.String()  # read as a CSV's cells are, which names any that does not belong


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot read {path} as Parquet: {reason}") from None
