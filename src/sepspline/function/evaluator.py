"""A function packed for the prediction kernel."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from sepspline.basis.base import build_locator
from sepspline.basis.product import MOST_LANES, ProductSpace
from sepspline.execution.threads import Threads, single_blas_thread
from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.feature import Feature
from sepspline.kernels.encode import Block, evaluate_block
from sepspline.kernels.layout import Array, aligned_zeros, cell_workspace

_NO_TERMS = np.zeros((0, 0))
_WIDE_TABLE_FEATURES = 32
_TERMS_AT_ONCE = 60_000  # they stay in the cache


def get_prediction_lanes(n_features: int) -> int:
    """The terms in a vector. Prediction pads the rank to a multiple of these.

    Shorter vectors pad the low rank of a wide table less. Elsewhere terms may cancel, so they are
    summed in the same order as in the C export.
    """
    return MOST_LANES // 2 if n_features > _WIDE_TABLE_FEATURES else MOST_LANES


class Evaluator:
    """`tables` are each feature's coefficients with its average effect as a last row."""

    def __init__(
        self,
        features: Sequence[Feature],
        tables: Sequence[Array],
        weights: Array,
        intercepts: Array,
    ) -> None:
        bases = [feature.full_basis for feature in features]
        self.features = features
        max_lanes = get_prediction_lanes(len(features))
        lanes = max_lanes if len(weights) > max_lanes else None
        self.space = ProductSpace(bases, len(weights), len(intercepts), float, 1, lanes)
        self.locator = build_locator([basis.pieces for basis in bases])
        stacked = np.vstack([np.zeros((0, len(weights))), *tables])
        self.parameters = self.space.pack(stacked, weights.T, intercepts)
        self._layout = self.space.layout
        self._own = threading.local()

    def fill(self, block: Block, raw: Array, terms: Array = _NO_TERMS) -> None:
        if (work := getattr(self._own, "work", None)) is None:
            work = self._own.work = cell_workspace(self._layout)
        refused = evaluate_block(
            self.locator, self._layout, block, work, self.parameters, raw, terms
        )
        if refused >= 0:
            raise self.refusal(refused)

    def refusal(self, d: int) -> ValueError:
        feature = self.features[d]
        low, high = feature.basis.bounds
        if self.locator.limits[d, 1] == high:
            return ValueError(
                f"Column {feature.name!r} has a value outside its bounds ({low:g}, {high:g}), "
                "and extrapolation is 'error'"
            )
        return ValueError(f"Column {feature.name!r} contains infinity")

    def __call__(self, values: NumericColumns, n_jobs: int | None) -> Array:
        raw = np.empty((values.n_rows, self.space.n_outputs))
        for_blocks(lambda rows: self.fill(values.block(rows), raw[rows]), values, n_jobs)
        return raw

    def with_spread(
        self, values: NumericColumns, samples: Array, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Also each row's mean square over sums of the terms with weights (rank, samples)."""
        raw, squares = np.empty((values.n_rows, self.space.n_outputs)), np.empty(values.n_rows)
        samples = np.ascontiguousarray(samples)  # the order in memory would change the last bits
        step = max(_TERMS_AT_ONCE // self._layout.rank, 16)

        def fill(rows: slice) -> None:
            terms = aligned_zeros((step, self._layout.rank), float)
            for start in range(rows.start, rows.stop, step):
                own = slice(start, min(start + step, rows.stop))
                self.fill(values.block(own), raw[own], terms)
                sums = terms[: own.stop - start, : len(samples)] @ samples
                squares[own] = np.einsum("ns,ns->n", sums, sums) / samples.shape[1]

        with single_blas_thread():
            for_blocks(fill, values, n_jobs)
        return raw, squares


def for_blocks(fill: Callable[[slice], None], values: NumericColumns, n_jobs: int | None) -> None:
    if values.n_rows == 1:
        fill(slice(0, 1))
        return
    with Threads(n_jobs) as threads:
        threads.map(fill, values.slices())
