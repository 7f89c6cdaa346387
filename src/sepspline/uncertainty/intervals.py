"""Prediction intervals: a second function for the size of the noise, and its quantiles."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sepspline.features.encoding.blocks import NumericColumns
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array

_FREEDOM = 8  # of the model's own error, whose size is itself only roughly known


@dataclass(frozen=True, eq=False)
class IntervalModel:
    """For one output: y = prediction + exp(log_spread(x, raw prediction)) * noise.

    `log_spread` takes the model's features and then its raw prediction, exposure included.
    `quantiles` are those of the noise at `levels`, which rise from 0 to 1.
    """

    log_spread: SeparableSpline
    levels: Array
    quantiles: Array

    def offsets(
        self, values: NumericColumns, raw_prediction: Array, coverage: float, n_jobs: int | None
    ) -> Array:
        """(n, 2) distances from the prediction to the bounds, on rows like the held-out ones."""
        joined = NumericColumns(values.n_rows, [*values.columns, raw_prediction], None)
        spread = np.exp(np.minimum(self.log_spread.evaluate_encoded(joined, n_jobs), 600.0))
        tails = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], self.levels, self.quantiles)
        return spread[:, None] * tails


def widened(
    prediction: Array, offsets: Array, variance: Array, coverage: float, link: str, floors: Array
) -> Array:
    """Bounds (n, 2, K) that allow for a further `variance` (n, K), and that hold the prediction."""
    sides = np.array([-1.0, 1.0])[:, None]
    reach = special.stdtrit(_FREEDOM, (1 + coverage) / 2) * np.sqrt(variance)[:, None]
    if link == "log":
        reach = prediction[:, None] * np.expm1(np.minimum(sides * reach, 600.0))
    bounds = prediction[:, None] + sides * np.hypot(np.maximum(sides * offsets, 0), reach)
    bounds[:, 0] = np.minimum(np.maximum(bounds[:, 0], floors), prediction)
    return bounds


@dataclass(frozen=True, eq=False)
class Proxies:
    """Among very many outputs only some have an interval model, and lend it to the others."""

    positions: Array  # of the outputs that have one
    lenders: Array  # (K,) indices into these
    ratios: Array  # (K,) factors on the lender's offsets
