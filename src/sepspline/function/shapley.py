"""Shapley values as a record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sepspline.features.encoding.blocks import NumericColumns
from sepspline.features.feature import Feature, Marginal
from sepspline.function.naming import decode
from sepspline.function.tabular import Tabular, by_output
from sepspline.function.terms import Terms
from sepspline.kernels.layout import Array


@dataclass(frozen=True, eq=False, repr=False)
class ShapleyValues(Tabular):
    """Each feature's part in each prediction. Several outputs add a last axis to the first two.

    Attributes
    ----------
    values : (n, D). A row's values and `base_value` sum to the function at that row.
    base_value : the function's mean over independent features.
    data : (n, D) the rows, as encoded numbers.
    """

    values: Array
    base_value: Any
    data: Array = field(repr=False)
    features: tuple[Feature, ...] = field(repr=False)
    output_names: tuple[Any, ...]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def columns(self) -> dict[str, Any]:
        values = self.values if self.data.ndim == 2 else self.values[None]
        parts = dict(zip(self.feature_names, np.moveaxis(values, 1, 0), strict=True))
        return by_output(parts, self.output_names)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for the plots of the `shap` package."""
        import shap

        shown = np.empty(self.data.shape, object)
        for d, feature in enumerate(self.features):
            shown[..., d] = decode(feature, self.data[..., d])
        rows = self.data.shape[:-1]
        return shap.Explanation(
            self.values,
            base_values=np.full(rows + np.shape(self.base_value), self.base_value)[()],
            data=self.data,
            display_data=shown,
            feature_names=list(self.feature_names),
            output_names=[str(name) for name in self.output_names] or None,
        )


def shapley_values(
    terms: Terms, rows: NumericColumns, marginals: Sequence[Marginal]
) -> tuple[Array, Array, Array]:
    """The values (n, D, K), the base values (K,) and the rows (n, D)."""
    means = terms.means(marginals)
    data = np.array(rows.columns, float).reshape(len(means), rows.n_rows).T
    return terms.pointwise.shapley(rows, means), terms.total(means), data
