"""Numeric columns, cut into the blocks that kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepspline.features.feature import Feature
from sepspline.features.reading.table import Table
from sepspline.kernels.encode import Block
from sepspline.kernels.layout import Array

_BLOCK_CELLS = 80_000  # a converted block stays in the cache
_MIN_BLOCK_ROWS = 1024
_TASK_CELLS = 500_000


def matrix_block(matrix: Array) -> Block:
    values = np.ascontiguousarray(matrix, float).reshape(-1)
    values.flags.writeable = False  # one array type, so one compilation
    return Block(values, len(matrix), matrix.shape[1], 1)


@dataclass(frozen=True)
class NumericColumns:
    n_rows: int
    columns: Sequence[Array]
    matrix: Array | None  # the same columns, where they are all of one row-major array

    @classmethod
    def of(cls, table: Table, columns: Sequence[Array]) -> NumericColumns:
        matrix = table.matrix
        whole = (
            matrix is not None
            and matrix.flags.c_contiguous
            and matrix.shape[1] == len(columns)
            and all(_is_column(column, matrix, j) for j, column in enumerate(columns))
        )
        return cls(len(table), columns, matrix if whole else None)

    def slices(self, block_cells: int = _BLOCK_CELLS) -> list[slice]:
        step = max(block_cells // max(len(self.columns), 1), _MIN_BLOCK_ROWS)
        return [slice(at, min(at + step, self.n_rows)) for at in range(0, self.n_rows, step)]

    def tasks(self) -> list[list[slice]]:
        """Neighbouring blocks, enough of them to be worth handing to a thread."""
        slices = self.slices()
        step = max(_TASK_CELLS // (slices[0].stop * max(len(self.columns), 1)), 1)
        return [slices[at : at + step] for at in range(0, len(slices), step)]

    def block(self, rows: slice) -> Block:
        if self.matrix is not None:
            return matrix_block(self.matrix[rows])
        count = rows.stop - rows.start
        stacked = np.empty((len(self.columns), count))
        for target, column in zip(stacked, self.columns, strict=True):
            target[:] = column[rows]
        return Block(matrix_block(stacked).values, count, 1, count)


def _is_column(column: Array, matrix: Array, position: int) -> bool:
    return column.__array_interface__ == matrix[:, position].__array_interface__


def read_features(
    table: Table, features: Sequence[Feature], positions: Sequence[int]
) -> NumericColumns:
    """The encoded values of `features`, which are the table's columns at `positions`."""
    matrix, numbers = table.matrix, all(feature.kind == "number" for feature in features)
    if numbers and len(table) <= _MIN_BLOCK_ROWS and table.library == "pandas":
        matrix = table.frame.to_native().to_numpy()
    if (
        numbers
        and matrix is not None
        and matrix.dtype.kind in "biuf"
        and list(positions) == list(range(matrix.shape[1]))
    ):  # nothing to encode, and a look at each column would take longer than predicting a row
        whole = matrix if matrix.flags.c_contiguous else None
        return NumericColumns(len(matrix), list(matrix.T), whole)
    columns = [
        feature.encode(table.column(position, as_labels=feature.levels is not None))
        for feature, position in zip(features, positions, strict=True)
    ]
    return NumericColumns.of(table, columns)
