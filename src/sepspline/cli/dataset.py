"""Rows with a known target, as the estimators take them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from sepspline.cli.tables import as_labels
from sepspline.features import Feature
from sepspline.features.encoding.blocks import read_features
from sepspline.features.reading.table import Table

_BY_ROW = ("features", "target", "weights", "groups", "gradients")


@dataclass(frozen=True)
class Dataset:
    """`features` includes the exposure and the offset, if there are any."""

    features: pl.DataFrame
    target: pl.Series
    weights: pl.Series | None = None
    groups: pl.Series | None = None
    gradients: pl.DataFrame | None = None  # under the names of their features
    positive: str | None = None  # the label of the class that the user asks about

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: np.ndarray) -> Dataset:
        parts = {name: getattr(self, name) for name in _BY_ROW}
        return replace(
            self, **{name: part[rows] for name, part in parts.items() if part is not None}
        )

    def fit(self, model: Any, **further: Any) -> Any:
        extras = {"sample_weight": self.weights, "groups": self.groups}
        given: dict[str, Any] = {
            name: column.to_numpy() for name, column in extras.items() if column is not None
        }
        if self.gradients is not None:
            given["gradients"] = self.gradients
        return model.fit(self.features, self.target, **given, **further)

    def weight_array(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights.to_numpy()

    def labels(self) -> list[str]:
        """The classes of the rows that count, in the estimator's order."""
        return as_labels(self.target.filter(self.weight_array() > 0).unique().sort()).to_list()

    def fingerprint(self) -> str:
        """A digest that recognises these rows again, in any order and any file format."""
        digest = hashlib.sha256()
        for column in (*self.features, self.target):
            if column.dtype == pl.String:
                summary = column.alias("label").value_counts().sort("label").rows()
                digest.update(repr(summary).encode())
            else:
                # Single precision forgives the digits that a spreadsheet drops.
                values = column.drop_nulls().to_physical().cast(pl.Float32).to_numpy()
                digest.update(str(values.view(np.uint32).sum(dtype=np.uint64)).encode())
        return digest.hexdigest()[:16]


def encoded_columns(rows: pl.DataFrame, features: Sequence[Feature]) -> list[np.ndarray]:
    """These features' values, as the numbers that their bases take."""
    table = Table(pl.DataFrame([rows[feature.name] for feature in features]))
    return [x.astype(float) for x in read_features(table, features, range(len(features))).columns]


def as_classes(target: pl.Series) -> pl.Series:
    """Class labels: whole numbers where all are, else text."""
    labels = as_labels(target)
    whole = labels.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(labels) else labels


def group_codes(labels: pl.Series) -> pl.Series:
    """Integer codes; a row without a group is a group of its own."""
    codes = labels.rank("dense").cast(pl.Int64)
    return codes.fill_null(-1 - pl.int_range(len(codes), eager=True))
