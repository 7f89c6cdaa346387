"""Curves and fields as targets: a few outputs are fitted, and the others follow from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from sepspline.estimators.report import FitResult
from sepspline.features.planning.target import MAX_OUTPUTS, read_numbers, target_array
from sepspline.features.reading.table import as_array, is_dask
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array
from sepspline.uncertainty.intervals import Proxies
from sepspline.uncertainty.predictive_std import floors_of

MAX_CURVE_OUTPUTS = 1_000_000
MOST_WEIGHTS = 40_000_000  # rank times outputs
_FEW_OUTPUTS, _MOST_FITTED = 32, 256
_SKETCH_ROWS, _NEGLIGIBLE = 600, 1e-7
_LEAST_RATIO = 1e-30


@dataclass(frozen=True)
class FittedOutputs:
    """y = offsets + y[:, positions] @ mixing"""

    names: list[str]
    positions: Array
    values: Array  # (n, fitted)
    mixing: Array  # (fitted, K)
    offsets: Array
    proxies: Array  # (K,) the fitted output that is most like each
    ratios: Array  # (K,) each one's deviation over its proxy's
    floors: Array

    @classmethod
    def of(cls, y: Any, sample_weight: Any, fit_intercept: bool) -> FittedOutputs | None:
        """None where the outputs are few, or where all can be fitted and few will not do."""
        if (
            is_dask(y)
            or len(shape := getattr(y, "shape", ()) or as_array(y).shape) != 2
            or shape[1] <= _FEW_OUTPUTS
        ):
            return None
        given, names = target_array(y, False, MAX_CURVE_OUTPUTS)
        used = np.ones(len(given), bool)
        if np.shape(sample_weight) == used.shape:
            used = as_array(sample_weight) != 0
        if not used.any():
            return None
        values = read_numbers(given[used], names)
        means, floors = (
            values.mean(axis=0) * fit_intercept,
            floors_of(values.min(axis=0), len(values)),
        )
        values = values - means
        sizes = np.maximum(np.abs(values).max(axis=0), 1e-300)
        values /= sizes
        lengths = np.maximum(np.linalg.norm(values, axis=0), 1.0)  # less only for a constant
        values /= lengths
        sizes *= lengths
        sketch = values[:: -(-len(values) // _SKETCH_ROWS)]
        # Coarse and fine samplings of one curve then lead to much the same choice.
        offered = np.arange(0, shape[1], -(-shape[1] // MAX_OUTPUTS))
        positions = _spanning(sketch, offered)
        mixing = np.linalg.pinv(values[:, positions], _NEGLIGIBLE**1.5) @ values
        if (
            shape[1] <= MAX_OUTPUTS
            and np.abs(values[:, positions] @ mixing - values).max() > 10 * _NEGLIGIBLE
        ):
            return None
        proxies = np.abs(sketch[:, positions].T @ sketch).argmax(axis=0)
        mixing *= sizes / sizes[positions, None]
        offsets, ratios = means - means[positions] @ mixing, sizes / sizes[positions][proxies]
        ratios = np.maximum(ratios, _LEAST_RATIO)  # a curve often starts from a constant
        return cls(names, positions, given[:, positions], mixing, offsets, proxies, ratios, floors)

    def chosen_from(self, y_val: Any) -> Array:
        values = target_array(y_val, False, MAX_CURVE_OUTPUTS)[0]
        if values.shape[1] != len(self.names):
            raise ValueError(f"y_val has {values.shape[1]} columns, but y has {len(self.names)}")
        return values[:, self.positions]

    def expanded(self, fit: FitResult) -> FitResult:
        few, count = fit.function, len(self.positions)
        weights = few.weights.reshape(few.rank, count) @ self.mixing
        intercepts = np.reshape(few.intercept, count) @ self.mixing + self.offsets
        assert fit.deviation is not None
        note = f"{count} of {len(self.names):,} outputs were fitted; the others follow from them."
        return FitResult(
            SeparableSpline(few.features, few.coefficients, weights, intercepts, self.names),
            fit.intervals,
            fit.deviation.of_outputs(self.proxies, self.ratios, self.floors),
            1 / np.maximum(self.ratios**2 / fit.information[:, self.proxies], 1e-280),
            replace(fit.report, notes=(*fit.report.notes, note)),
            Proxies(self.positions, self.proxies, self.ratios),
        )


def _spanning(columns: Array, offered: Array) -> Array:
    """Columns of which all are mixtures: from those `offered`, and then any that these miss."""
    chosen = np.zeros(0, int)
    for _ in range(2):
        offered = np.union1d(chosen, offered)
        upper, order = linalg.qr(columns[:, offered], mode="r", pivoting=True)
        count = np.clip(np.count_nonzero(np.abs(upper.diagonal()) > _NEGLIGIBLE), 1, _MOST_FITTED)
        chosen = offered[order[:count]]
        frame = np.linalg.qr(columns[:, chosen])[0]
        offered = np.argsort(np.square(frame.T @ columns).sum(axis=0) - columns.any(axis=0))[
            :MAX_OUTPUTS
        ]
    return np.sort(chosen)
