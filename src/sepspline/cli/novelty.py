"""Rows unlike those of the fit, which `predict` counts so that the user hears of them."""

from collections import Counter

import numpy as np
import polars as pl

from sepspline.basis import PeriodicBasis
from sepspline.cli.dataset import encoded_columns
from sepspline.cli.saved import SavedModel
from sepspline.cli.terminal import complain, counted, quoted

_NAMED_COLUMNS = 5
_ROUNDING = 1e-6  # of the range: files drop digits, which must not move a training row outside


class BeyondRange:
    """There the model has only its rule of extrapolation to go by."""

    def __init__(self, saved: SavedModel) -> None:
        self._features = [
            feature
            for feature in saved.features.values()
            if feature.kind not in ("category", "empty")
            and not isinstance(feature.basis, PeriodicBasis)
        ]
        self._counts: Counter[str] = Counter()
        self._n_beyond = self._n_rows = 0

    def count(self, inputs: pl.DataFrame) -> None:
        self._n_rows += inputs.height
        if not (inputs.height and self._features):
            return
        anywhere = np.zeros(inputs.height, bool)
        columns = encoded_columns(inputs, self._features)
        for feature, values in zip(self._features, columns, strict=True):
            low, high = feature.basis.bounds
            beyond = np.abs(values - (low + high) / 2) > (0.5 + _ROUNDING) * (high - low)
            self._counts[feature.name] += int(beyond.sum())
            anywhere |= beyond
        self._n_beyond += int(anywhere.sum())

    def report(self) -> None:
        if not self._n_beyond:
            return
        where = [f"{count:,} in {quoted(name)}" for name, count in (+self._counts).most_common()]
        shown = ", ".join(where[:_NAMED_COLUMNS]) + ", ..." * (len(where) > _NAMED_COLUMNS)
        complain(
            "warning",
            f"{self._n_beyond:,} of {counted(self._n_rows, 'row')} "
            f"{'lies' if self._n_beyond == 1 else 'lie'} beyond the training range ({shown})",
        )


class UnseenLabels:
    """A misspelt label gets its feature's average effect; the user should hear of it."""

    def __init__(self, saved: SavedModel) -> None:
        self._levels = {
            name: list(feature.levels)
            for name, feature in saved.features.items()
            if feature.levels and feature.value_kind in ("text", "number")
        }
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, object] = {}

    def count(self, inputs: pl.DataFrame) -> None:
        for name, levels in self._levels.items():
            values = inputs[name]
            known = pl.Series(levels, dtype=values.dtype).implode()
            unseen = values.filter(~values.is_in(known))
            if len(unseen):
                self._counts[name] += len(unseen)
                self._examples.setdefault(name, unseen[0])

    def report(self) -> None:
        for name, count in self._counts.items():
            complain(
                "warning",
                f"column {quoted(name)} has labels that the model has not learnt, such as "
                f"{quoted(self._examples[name])}; {counted(count, 'row')} got its average effect",
            )
