"""The inputs of an exported model: their names and types, and how a table becomes them."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepspline.estimators import parameters
from sepspline.features import Feature
from sepspline.features.reading import (
    Column,
    Table,
    default_names,
    read_exposure,
    read_offset,
)
from sepspline.function import SeparableSpline
from sepspline.kernels.layout import Array
from sepspline.persistence import model_kind

MATRIX_NAME = "X"
# ONNX text has no null. The last three are what ONNX Runtime makes of Python's missing values.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")


def unused_name(name: str, taken: Container[Any]) -> str:
    while not name or name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class InputColumn:
    name: str
    feature: Feature | None  # None for the exposure and the offset
    offset_link: str | None = None  # the scale that it is added on, if it is the offset

    @cached_property
    def is_text(self) -> bool:
        """Long identifiers come as text too, because float64 would merge neighbours."""
        return self.feature is not None and (
            self.feature.value_kind == "text" or self.feature.has_long_levels
        )

    @cached_property
    def missing_texts(self) -> list[str]:
        """The spellings of a missing value. One that training saw as a level stays that level."""
        levels = set(self.feature.levels or ()) if self.feature else set()
        return [text for text in _MISSING_TEXTS if text not in levels] or [unused_name("", levels)]

    def describe(self) -> dict[str, Any]:
        holds = (
            self.feature.value_kind
            if self.feature
            else "offset"
            if self.offset_link
            else "exposure"
        )
        missing = self.missing_texts if self.is_text else ["NaN"] if self.feature else []
        dtype = "string" if self.is_text else "double"
        return {"name": self.name, "type": dtype, "holds": holds, "missing": missing}

    def read(self, table: Table, position: int) -> Array:
        if self.offset_link:
            return read_offset(table, position, self.offset_link)
        if self.feature is None:
            return read_exposure(table, position)
        column = table.column(position, as_labels=self.feature.levels is not None)
        if self.is_text:
            texts = [*self._spell(self.feature, column), self.missing_texts[0]]
            return np.array(texts, object)[column.values]
        encoded = self.feature.encode(column)  # refuses what `predict` would refuse
        ignored = self.feature.value_kind == "empty"
        values = np.array(encoded if ignored else column.numbers(), float)
        if self.feature.levels:  # a double no longer shows how it was rounded
            seen = encoded >= 0
            values[seen] = np.array(self.feature.levels, float)[encoded[seen].astype(int)]
        return values

    def _spell(self, feature: Feature, column: Column) -> list[str]:
        """Each label as the graph knows it. An unseen one must not pass for missing."""
        labels, levels = column.labels or [], feature.levels or ()
        codes = feature.encode(replace(column, values=np.arange(len(labels))))
        taken = {*self.missing_texts, *map(str, levels)}
        return [
            str(levels[int(code)]) if code >= 0 else unused_name(str(label), taken)
            for label, code in zip(labels, codes, strict=True)
        ]


@dataclass(frozen=True)
class Interface:
    kind: str  # "regressor", "classifier" or "function"
    function: SeparableSpline
    columns: list[InputColumn]
    numbers: list[int | None]  # the training frame's own integer labels
    as_matrix: bool

    @classmethod
    def of(cls, model: Any, inputs: str) -> Interface:
        kind = model_kind(model)
        function = model if kind == "function" else model.function_
        features, names = list(function.features), list(function.feature_names)
        named = not set(names) <= set(default_names(len(names)))
        if kind != "function":
            named = hasattr(model, "feature_names_in_")
            names = list(model.feature_names_in_) if named else default_names(model.n_features_in_)
            by_position = dict(zip(model.feature_positions_, features, strict=True))
            features = [by_position.get(at) for at in range(len(names))]
        columns = list(map(InputColumn, names, features, strict=True))
        if (at := getattr(model, "offset_position_", None)) is not None:
            columns[at] = replace(columns[at], offset_link=model.link_)
        texts = [column.name for column in columns if column.is_text]
        if parameters.choice("inputs", inputs, ("auto", "columns", "matrix")) == "matrix" and texts:
            raise ValueError(f"inputs='matrix' cannot carry the text columns {texts}")
        by_column = inputs == "columns" or (inputs == "auto" and (named or texts))
        numbers = [feature and feature.column_label for feature in features]
        if any(number is not None for number in numbers) and kind != "function":
            numbers = list(model.column_labels_)  # those of the exposure and the offset too
        return cls(kind, function, columns, numbers, not (by_column and columns))

    @property
    def input_names(self) -> list[str]:
        if self.as_matrix:
            return [MATRIX_NAME]
        names = [column.name for column in self.columns]
        return [name or unused_name(name, names) for name in names]  # ONNX has no empty name

    def positions(self, table: Table) -> list[int]:
        """Where the table has each of the columns."""
        return list(table.locate([column.name for column in self.columns], self.numbers))

    def feed(self, X: Any) -> dict[str, Array]:
        table = Table(X)
        places = zip(self.columns, self.positions(table), strict=True)
        values = [column.read(table, at) for column, at in places]
        if self.as_matrix:
            return {MATRIX_NAME: np.column_stack([np.empty((len(table), 0)), *values])}
        return dict(zip(self.input_names, values, strict=True))
