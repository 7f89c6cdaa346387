"""A saved model, with what `fit` recorded in it, and reading a table as that model's inputs."""

import warnings
from pathlib import Path
from typing import Any

import polars as pl

import sepspline
from sepspline.cli.tables import CellReader, ReadingOptions, TableFile, as_labels
from sepspline.cli.terminal import quoted

RECORD_KEY = "command_line"


class SavedModel:
    """`record` is empty for a model that was saved from Python."""

    def __init__(self, path: Path) -> None:
        path.stat()  # says so if there is no such file
        self.estimator: Any = sepspline.load(path)
        if not hasattr(self.estimator, "function_"):
            raise ValueError(f"{path} holds a bare function; this command needs a fitted estimator")
        self.record: dict[str, Any] = self.estimator.metadata_.get(RECORD_KEY, {})
        self.features = {feature.name: feature for feature in self.estimator.function_.features}
        self.inputs = input_names(self.estimator)
        # Columns are matched here, so frames are safe for a model that was fitted to an array.
        warnings.filterwarnings("ignore", "X has feature names")

    def kind(self, name: str) -> str:
        """How the cells of an input are to be read."""
        if name not in self.features:
            return "number"  # the exposure or the offset
        held = self.features[name].value_kind
        return "category" if held in ("text", "empty") else held

    def locate(self, table: TableFile) -> dict[str, str]:
        """The table's column for each input, in the model's order."""
        columns: dict[str, str] = {}
        for name in self.inputs:
            column = table.find(name, "an input of the model")
            for other in (other for other in columns if columns[other] == column):
                raise ValueError(
                    f"the model needs both {quoted(other)} and {quoted(name)}, "
                    f"but {table.path} has only {quoted(column)}"
                )
            columns[name] = column
        return columns

    def reader(self, table: TableFile, options: ReadingOptions) -> CellReader:
        """A reader of `table` that follows the conventions of the fit."""
        conventions = dict(self.record.get("conventions", {}))
        columns = self.locate(table)
        orders = conventions.get("date_orders", {})
        conventions["date_orders"] = {columns[name]: orders[name] for name in orders}
        # In Python, "NA" can be a label like any other.
        labels = {columns[name]: self._text_levels(name).to_list() for name in self.features}
        exact = [columns[name] for name, one in self.features.items() if one.has_long_levels]
        return CellReader(table, options, conventions | {"labels": labels, "exact": exact})

    def as_fitted(self, name: str, values: pl.Series) -> pl.Series:
        """A column's values under the model's name for it, and with its spelling of labels."""
        levels = self._text_levels(name)
        if len(levels) and not (tidied := as_labels(levels)).equals(levels):
            known = set(levels)
            pairs = zip(tidied, levels, strict=True)
            values = values.replace({tidy: level for tidy, level in pairs if tidy not in known})
        # `suggest` and `predict` put an apostrophe before text that looks like a formula.
        if len(guarded := levels.filter(levels.str.contains(r"^[=+\-@]"))):
            spelt = guarded.filter(~("'" + guarded).is_in(levels.implode()))
            values = values.replace("'" + spelt, spelt)
        return values.alias(name)

    def _text_levels(self, name: str) -> pl.Series:
        levels = self.features[name].levels if self.kind(name) == "category" else None
        return pl.Series(levels or (), dtype=pl.String)


def input_names(estimator: Any) -> list[str]:
    """The columns that the estimator takes: x0, x1, ... if it was fitted to an array."""
    unnamed = [f"x{position}" for position in range(estimator.n_features_in_)]
    return [str(name) for name in getattr(estimator, "feature_names_in_", unnamed)]


def added_columns(estimator: Any) -> dict[str, str]:
    """The inputs that are no features, by role: "exposure" and "offset", where there are any."""
    positions = {"exposure": estimator.exposure_position_, "offset": estimator.offset_position_}
    return {role: input_names(estimator)[at] for role, at in positions.items() if at is not None}
