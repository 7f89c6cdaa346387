"""One rating table, and the units that tables come in."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepspline.exports.bands import Bands
from sepspline.function import tabular
from sepspline.kernels.layout import Array

POINTS_TO_DOUBLE = 20
UNITS = {"log": "relativity", "logit": "points", "identity": "amount"}


def in_unit(raw: Any, unit: str) -> Any:
    """From the link scale."""
    if unit == "relativity":
        return np.exp(raw)
    return raw * (POINTS_TO_DOUBLE / math.log(2) if unit == "points" else 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class RatingTable(tabular.Tabular):
    """`values` has an axis for each of `bands`: one feature's, or a pair's."""

    bands: tuple[Bands, ...]
    values: Array
    unit: str

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(one.feature.name for one in self.bands)

    @property
    def title(self) -> str:
        return " by ".join(self.names)

    def columns(self) -> dict[str, Any]:
        rows = tabular.crossed(self.names, [np.array(one.labels, object) for one in self.bands])
        return tabular.joined(rows, {self.unit: self.values.ravel()})
