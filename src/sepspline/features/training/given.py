"""What a user passes to `fit` besides the training rows."""

from dataclasses import dataclass
from typing import Any

from sepspline.features.reading.table import is_dask


@dataclass(frozen=True)
class ValidationRows:
    X: Any
    y: Any
    sample_weight: Any

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any) -> ValidationRows | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError(
                "X_val and y_val must be given together, and sample_weight_val with them"
            )
        if any(map(is_dask, (X, y, sample_weight))):
            raise ValueError(
                "X_val and y_val must be in memory, also on Dask; pass X_val.compute()"
            )
        return cls(X, y, sample_weight)
