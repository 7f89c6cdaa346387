"""All features' bases together, and where their coefficients lie in the parameters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sepspline.basis.base import Basis
from sepspline.kernels.layout import (
    CACHE_LINE,
    CONSECUTIVE,
    SCATTERED,
    SINGLE,
    Array,
    Layout,
    aligned_zeros,
)

MAX_PARAMETERS = 100_000_000
MOST_LANES = 32


class ProductSpace:
    """The models of one rank on given bases, packed as kernels take them (see `kernels.layout`)."""

    def __init__(
        self,
        bases: Sequence[Basis],
        rank: int,
        n_outputs: int,
        dtype: DTypeLike,
        spare_rows: int = 0,
        lanes: int | None = None,
    ) -> None:
        """`spare_rows` follow each feature's coefficients; prediction keeps the average there.

        `lanes` fixes the terms in a vector, so that one compilation serves every rank.
        """
        self.bases, self.rank, self.n_outputs = tuple(bases), rank, n_outputs
        self.dtype = np.dtype(dtype)
        step = lanes or CACHE_LINE // self.dtype.itemsize
        padded = max(-(-rank // step), 1) * step
        self.first_rows = np.cumsum([0, *(basis.size + spare_rows for basis in bases)])
        self.n_coefficients = int(self.first_rows[-1])
        self.shape = (self.n_coefficients + n_outputs + -(-n_outputs // padded), padded)
        if self.shape[0] * padded > MAX_PARAMETERS:
            raise ValueError(
                f"rank {rank} times {self.n_coefficients} basis functions is more than the limit "
                f"of {MAX_PARAMETERS:,} coefficients; lower rank or n_basis"
            )
        # Vectors of several cache lines share the work of finding each coefficient.
        self.layout = self._lay_out(lanes or math.gcd(padded, MOST_LANES))
        if lanes:
            self.layout = self.layout._replace(simple=())

    def _lay_out(self, lanes: int) -> Layout:
        tables, padded = [basis.pieces for basis in self.bases], self.shape[1]
        widths = np.array([table.columns.shape[1] for table in tables], int)
        width = 4 if widths.max(initial=0) <= 4 else 6
        first_piece = np.cumsum([0, *(len(table.starts) for table in tables)])
        offsets = np.zeros((first_piece[-1], width), np.uint32)
        polynomials = aligned_zeros((first_piece[-1], width, width), self.dtype)
        wide = np.where(widths > 1, SCATTERED, SINGLE).astype(np.uint8)
        for d, (table, own) in enumerate(zip(tables, widths, strict=True)):
            pieces = slice(first_piece[d], first_piece[d + 1])
            offsets[pieces] = (
                self.first_rows[d] + table.columns[:, np.arange(width) % own]
            ) * padded
            polynomials[pieces, :own, :own] = table.polynomials
            if own == width and (np.diff(table.columns[:-1]) == 1).all():
                # NaN's one function becomes the last of a run too, so kernels need not look up.
                wide[d], last = CONSECUTIVE, pieces.stop - 1
                offsets[last] -= (np.arange(width)[::-1] * padded).astype(np.uint32)
                polynomials[last, 0] = polynomials[last, 0, ::-1].copy()
        return Layout(
            lanes=(0,) * lanes,
            width=(0,) * width,
            simple=(0,) * (padded == lanes and self.n_outputs == 1),
            first_piece=first_piece,
            wide=wide,
            offsets=offsets,
            polynomials=polynomials,
            rank=padded,
            n_outputs=self.n_outputs,
            weights_at=self.n_coefficients * padded,
            intercepts_at=(self.n_coefficients + self.n_outputs) * padded,
        )

    def zeros(self) -> Array:
        return aligned_zeros(self.shape, self.dtype)

    def split(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Views of the stacked coefficients (rows, rank), weights (K, rank) and intercepts (K,)."""
        end = self.n_coefficients + self.n_outputs
        return (
            parameters[: self.n_coefficients, : self.rank],
            parameters[self.n_coefficients : end, : self.rank],
            parameters[end:].reshape(-1)[: self.n_outputs],
        )

    def pack(
        self, coefficients: Array | float, weights: Array | float, intercepts: Array | float
    ) -> Array:
        parameters = self.zeros()
        for view, values in zip(
            self.split(parameters), (coefficients, weights, intercepts), strict=True
        ):
            view[...] = values
        return parameters
