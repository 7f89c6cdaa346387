"""A sample of a table's stretches, with the rows that hold each column's extremes."""

import numpy as np
import polars as pl

from sepspline.cli.tables import RawRows
from sepspline.cli.tables.parquet import Stretch


def _taken(block: RawRows, rows: np.ndarray) -> RawRows:
    return RawRows(block.cells[rows], block.row_numbers.gather(rows))


def joined(*blocks: RawRows) -> RawRows:
    """The rows in the order of the table, each once."""
    cells = pl.concat([block.cells for block in blocks])
    numbers = pl.concat([block.row_numbers for block in blocks])
    return _taken(RawRows(cells, numbers), np.unique(numbers.to_numpy(), return_index=True)[1])


def extremes(*blocks: RawRows) -> RawRows:
    """The rows with each column's lowest and highest value, which a sample would miss."""
    block = blocks[0] if len(blocks) == 1 else joined(*blocks)
    rows = set()
    for cells in block.cells:
        if cells.dtype in (pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
        if cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean):
            rows |= {cells.arg_min(), cells.arg_max()}
        elif cells.dtype.is_temporal():
            rows |= {cells.to_physical().arg_min(), cells.to_physical().arg_max()}
    return _taken(block, np.array([row for row in rows if row is not None], int))


def sample_and_extremes(
    stretch: Stretch, columns: list[str], share: float
) -> tuple[RawRows, RawRows]:
    block = stretch.read(columns)
    draws = np.random.default_rng(stretch.first_row).random(stretch.length)
    return _taken(block, np.flatnonzero(draws < share)), extremes(block)
