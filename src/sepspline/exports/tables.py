"""A model as a base value and a table for each feature and pair."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sepspline.estimators import parameters
from sepspline.exports import sheets
from sepspline.exports.banding import SLIGHT, TooLargeError, cut_into_bands
from sepspline.exports.bands import Bands
from sepspline.exports.decomposition import DRAWS, Decomposition
from sepspline.exports.ratings import POINTS_TO_DOUBLE, UNITS, RatingTable, in_unit
from sepspline.features.reading import Table
from sepspline.kernels.layout import Array
from sepspline.onnx_export import Interface

_DEFAULT_TOLS = (0.05, 0.1, 0.2)
_ROUNDING = 1e-7  # of the tolerance


class RatingTables:
    """What `to_tables` returns. Print it to see how its tables combine.

    Attributes
    ----------
    base : the value before any table applies.
    tables : by a feature's name, or a pair of names. Each prints, and has `values` and `to_frame`.
    unit : `"relativity"`, `"points"` or `"amount"`.
    error : how far a lookup can be from the model, in the units of `tol`.
    """

    def __init__(
        self,
        interface: Interface,
        parts: Decomposition,
        bands: list[Bands],
        unit: str,
        error: float,
        event: Any = None,
    ) -> None:
        self._interface, self._bands, self._event = interface, bands, event
        self._measured = not parts.is_whole
        self.unit, self.error, self.base = unit, error, float(in_unit(parts.mean, unit))
        self.tables: dict[Any, RatingTable] = {}
        points = [one.points for one in bands]
        for part in parts.weights:
            values = in_unit(parts.on_grid(part, points), unit) + 0.0  # no negative zero
            table = RatingTable(tuple(bands[d] for d in part), values, unit)
            self.tables[table.names if len(part) == 2 else table.names[0]] = table

    def lookup(self, X: Any) -> Array:
        """What the tables give for each row of X, with its exposure and offset: (n,).

        That is the prediction, or for two classes the points: the odds are 2 ** (points / 20).
        """
        table, columns = Table(X), self._interface.columns
        combine = np.multiply if self.unit == "relativity" else np.add
        result, encoded = np.full(len(table), self.base), {}
        for column, at in zip(columns, self._interface.positions(table), strict=True):
            if feature := column.feature:
                read = table.column(at, as_labels=feature.levels is not None)
                encoded[feature.name] = feature.encode(read)
            else:
                own = column.read(table, at)
                result = combine(result, in_unit(own, self.unit) if column.offset_link else own)
        rows = {one.feature.name: one.find(encoded[one.feature.name]) for one in self._bands}
        for rating in self.tables.values():
            result = combine(result, rating.values[tuple(rows[name] for name in rating.names)])
        return result

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write one file, with a line for the base and for each cell of each table."""
        sheets.write_csv(Path(path), self.unit, self.base, self.tables.values(), self._added())

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write a workbook: a summary, and then a sheet for each table."""
        notes = [*self._rule(), *self._reading()]
        sheets.write_workbook(Path(path), self.base, self.tables.values(), notes)

    def _added(self) -> dict[str, str]:
        added = (column for column in self._interface.columns if not column.feature)
        return {"offset" if column.offset_link else "exposure": column.name for column in added}

    def _rule(self) -> Iterator[str]:
        added, error = self._added(), f"{self.error:.3g}"
        if self.unit == "relativity":
            yield "Multiply the base by one relativity from each table."
            error, offset = f"{100 * self.error:.3g}%", "Multiply by the exponential of"
        elif self.unit == "points":
            yield "Add the points from each table to the base."
            yield f"The odds of {self._event} are even at 0, and double every {POINTS_TO_DOUBLE}."
            error = f"{in_unit(self.error, self.unit):.3g} points"
            offset = f"Add {POINTS_TO_DOUBLE} / ln 2 times"
        else:
            yield "Add one amount from each table to the base."
            offset = "Add"
        if "exposure" in added:
            yield f"Multiply by the exposure, {added['exposure']!r}."
        if "offset" in added:
            yield f"{offset} the offset, {added['offset']!r}."
        rows = f", as measured on {DRAWS:,} rows drawn at random" * self._measured
        yield f"The result is within {error} of the model{rows}."

    def _reading(self) -> Iterator[str]:
        yield "A band includes its 'from' and not its 'to'. An empty end is open."
        for one in self._bands:
            name, basis = repr(one.feature.name), one.feature.basis
            if one.whole:
                yield f"The bands of {name} are for whole numbers."
            if one.feature.value_kind == "zoned_datetime":
                yield f"The times of {name} are in UTC."
            if one.feature.value_kind not in ("number", "text", "empty") and not one.holds_dates:
                yield f"The values of {name} are in seconds (since 1970, for a date)."
            if period := basis.pieces.period:
                yield f"The values of {name} repeat every {period:.15g}."
            elif np.isfinite(one.edges[:1]).any():
                yield f"The last band of {name} ends at the model's bound, and includes it."

    def __repr__(self) -> str:
        rows = [
            (table.title, " x ".join(map(str, table.values.shape)), table.values)
            for table in self.tables.values()
        ]
        width = max((len(title) for title, *_ in rows), default=0)
        lines = [
            f"  {title:<{width}}  {size:>9} cells, from {values.min():.4g} to {values.max():.4g}"
            for title, size, values in rows
        ]
        return "\n".join([f"RatingTables with the base {self.base:.6g}", *lines, *self._rule()])


def to_tables(
    model: Any,
    tol: float | None = None,
    max_error: float | None = None,
    *,
    whole_numbers: bool = True,
) -> RatingTables:
    """A base value, and a table for each feature and for each pair that interacts.

    They hold relativities under a log link, points for two classes, and else amounts to add.
    Lookups rise or fall wherever the model does. A feature has at most 10,000 bands, and all
    tables together 1,000,000 cells.

    Parameters
    ----------
    model : a fitted regressor with one output, a classifier of two classes, or a `SeparableSpline`.
    tol : the most that banding moves any lookup: a share of the prediction under a log link, log
        odds for two classes, and else the target's units. By default 0.05, or else 0.1 or 0.2 if
        the tables would be too large; in the target's units, times the model's standard deviation.
    max_error : accepts a model in which three features or more interact, if its tables are measured
        to be this near to it. It is in the units of `tol`, and includes the banding.
    whole_numbers : whether a feature that took a few whole values in training has bands for whole
        numbers only.
    """
    interface = Interface.of(model, "columns")
    function, link = interface.function, getattr(model, "link_", "identity")
    if outputs := list(function.output_names):
        kind = "classes" if link == "softmax" else "outputs"
        raise ValueError(
            f"to_tables needs one output or two classes, but the model has {len(outputs)} {kind}; "
            "pass one of them, as function_.output(k)"
        )
    if tol is None:
        scale = (math.sqrt(function.variance()) or 1) if link == "identity" else 1
        *tighter, tol = (scale * default for default in _DEFAULT_TOLS)
        for tried in tighter:
            with suppress(TooLargeError):
                return to_tables(model, tried, max_error, whole_numbers=whole_numbers)
    to_link, from_link = (math.log1p, np.expm1) if link == "log" else (float, float)
    banding = to_link(parameters.real("tol", tol, 0, math.inf, closed=False))
    accepted = 0.0
    if max_error is not None:
        accepted = to_link(parameters.real("max_error", max_error, 0, math.inf))
    parts = Decomposition(function, SLIGHT * min(banding, accepted or banding))
    omitted = parts.largest_omission()
    if omitted > _ROUNDING * banding:
        if omitted >= accepted:
            raise _higher_interactions(from_link(omitted), from_link(omitted + banding))
        banding = min(banding, accepted - omitted)
    bands = cut_into_bands(parts, banding, parameters.flag("whole_numbers", whole_numbers))
    event = repr(model.classes_.tolist()[1]) if link == "logit" else None
    error = float(from_link(omitted + banding))
    return RatingTables(interface, parts, bands, UNITS[link], error, event)


def _higher_interactions(omitted: float, total: float) -> ValueError:
    return ValueError(
        "In this model more than two features interact, so tables would miss it by up to "
        f"{omitted:.3g}, in the units of tol. Fit it with interaction_cst='pairwise' or "
        f"'no_interactions', or accept that and the banding with max_error={1.01 * total:.3g}"
    )
