"""The rows of one feature's tables: its bands or levels, and then those for all other values."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sepspline.basis import UNSEEN
from sepspline.features import Feature
from sepspline.function import naming
from sepspline.kernels.layout import Array

# Its kind ("band", "level", "unseen" or "missing"), its level, and its band's two ends.
Row = tuple[str, Any, Any, Any]


@dataclass(frozen=True, eq=False)
class Bands:
    """A band runs from one edge to below the next. The last includes its end."""

    feature: Feature
    edges: Array  # encoded; empty for a category
    inner_points: Array  # the value at which the model is read, for each band or level
    whole: bool = False  # whether the tolerance holds at whole numbers only

    @classmethod
    def of_levels(cls, feature: Feature) -> Bands:
        levels: Any = feature.levels
        codes = sorted(range(len(levels)), key=levels.__getitem__)
        return cls(feature, np.zeros(0), np.append(codes, UNSEEN))

    @property
    def points(self) -> Array:
        return np.append(self.inner_points, np.nan)

    def __len__(self) -> int:
        return len(self.inner_points) + 1

    @property
    def holds_dates(self) -> bool:
        return self.feature.value_kind.endswith("datetime") and not self.feature.basis.pieces.period

    @cached_property
    def rows(self) -> list[Row]:
        """An open end is None. Durations, and dates within a period, are in seconds."""
        missing: Row = ("missing", None, None, None)
        if self.feature.levels is not None:
            ordered = [self.feature.levels[int(code)] for code in self.inner_points[:-1]]
            levels = [("level", level, None, None) for level in self._shown(ordered)]
            return [*levels, ("unseen", None, None, None), missing]
        ends = self._shown([None if np.isinf(edge) else edge for edge in self.edges.tolist()])
        return [*(("band", None, low, high) for low, high in pairwise(ends)), missing]

    def _shown(self, values: Any) -> list[Any]:
        if not self.holds_dates:
            return [int(x) if isinstance(x, float) and _is_plain(x) else x for x in values]
        times = np.round(np.array(values, float) * 1e6).astype("m8[us]") + np.datetime64(0, "us")
        days = times.astype("M8[D]")
        return list((days if ((days == times) | np.isnat(times)).all() else times).tolist())

    @cached_property
    def labels(self) -> list[str]:
        """Each row in words."""
        words = {"unseen": naming.UNSEEN_LABEL, "missing": naming.MISSING_LABEL}
        return [
            self._span(low, high) if kind == "band" else words.get(kind, str(level))
            for kind, level, low, high in self.rows
        ]

    def _span(self, low: Any, high: Any) -> str:
        more, under = ("later", "before") if self.holds_dates else ("more", "under")
        if high is None:
            return "any" if low is None else f"{low} or {more}"
        if self.whole:
            if low is None:
                return f"{high - 1} or less"
            return str(low) if low == high - 1 else f"{low} to {high - 1}"
        if low is None:
            return f"{under} {high}"
        closed = high == self.rows[-2][3] and not self.feature.basis.pieces.period
        return f"{low} to {high}" if closed else f"{low} to {under} {high}"

    def find(self, encoded: Array) -> Array:
        """The row of each value."""
        missing, count = np.isnan(encoded), len(self.inner_points)
        if self.feature.levels is not None:
            seen = (encoded >= 0) & (self.feature.value_kind != "empty")
            by_code = np.argsort(self.inner_points)  # the unseen level's comes first
            return np.where(missing, count, by_code[np.where(seen, encoded + 1, 0).astype(int)])
        values = np.asarray(encoded, float)
        self._check(values[~missing])
        if period := self.feature.basis.pieces.period:
            start = self.edges[0]
            inside = (start <= values) & (values < start + period)
            values = np.where(inside, values, start + (values - start) % period)
        return np.where(missing, count, np.searchsorted(self.edges[1:-1], values, "right"))

    def _check(self, values: Array) -> None:
        subject, low, high = f"Column {self.feature.name!r}", self.edges[0], self.edges[-1]
        if np.isinf(values).any():
            raise ValueError(f"{subject} contains infinity")
        if self.whole and (values % 1).any():
            raise ValueError(
                f"{subject} holds fractions, but its tables are for whole numbers, as in "
                "training; pass whole_numbers=False to to_tables"
            )
        high -= self.whole
        if not self.feature.basis.pieces.period and ((values < low) | (values > high)).any():
            raise ValueError(
                f"{subject} has a value outside its tables ({low:g}, {high:g}). They stop there "
                "because the model does not level off; fit it with wider bounds"
            )


def _is_plain(number: float) -> bool:
    return number.is_integer() and abs(number) < 1e15
