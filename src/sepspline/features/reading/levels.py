"""The one rule for when a label is a known level.

Equal values are the same level in any type, as are intervals with equal edges. A label that is a
float may also be a rounding (see `read_value`), and is then the level that rounds to it. The same
holds for a level that is a float. Integers are exact.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from sepspline.features.reading.values import EXACT_INTEGERS, Label

_EDGE = r"\s*([+-]?(?:inf|\d+(?:\.\d*)?(?:e[+-]?\d{1,3})?))\s*"
_INTERVAL = re.compile(rf"([\[(]){_EDGE},{_EDGE}([\])])")
_LARGEST = {np.float64: 1e308, np.float32: 3e38}


def _rounded(label: Label, width: Any) -> Label:
    return float(width(label)) if abs(label) < _LARGEST[width] else label  # type: ignore[arg-type]


def _interval(label: Label) -> tuple[Any, ...] | None:
    parts = _INTERVAL.fullmatch(str(label))
    return (parts[1], Decimal(parts[2]), Decimal(parts[3]), parts[4]) if parts else None


class LevelIndex:
    """The levels of the column `name`, which holds values of `kind`."""

    def __init__(self, name: str, kind: str, levels: Sequence[Label]) -> None:
        self._name, self._kind, self._levels = name, kind, levels
        self._codes = {level: code for code, level in enumerate(levels)}

    @cached_property
    def _by_edges(self) -> dict[Any, int]:
        return {edges: code for level, code in self._codes.items() if (edges := _interval(level))}

    @cached_property
    def _by_rounding(self) -> dict[tuple[Any, Label], list[Label]]:
        groups = defaultdict(list)
        for width in _LARGEST:
            for level in self._levels:
                groups[width, _rounded(level, width)].append(level)
        return groups

    def matches(self, label: Label) -> list[int]:
        """The codes of the levels that `label` may stand for."""
        whole_float = isinstance(label, float) and label.is_integer() and self._kind == "number"
        if label in self._codes and not whole_float:
            return [self._codes[label]]
        if self._kind == "text" and (edges := _interval(label)) in self._by_edges:
            return [self._by_edges[edges]]
        if self._kind != "number":
            return []
        if isinstance(label, float) and math.isinf(label):
            raise ValueError(f"Column {self._name!r} contains infinity")
        only_float32 = whole_float and abs(float(label)) < EXACT_INTEGERS
        for width in [np.float32] if only_float32 else _LARGEST:
            rounded = _rounded(label, width)
            found = [
                self._codes[level]
                for level in self._by_rounding.get((width, rounded), ())
                if any(isinstance(one, float) and one == rounded for one in (label, level))
            ]
            if found:
                return found
        return []

    def spellings(self) -> list[Label]:
        """The levels, and each fraction's rounding to float32 that stands for it alone."""
        floats = [level for level in self._levels if isinstance(level, float)]
        roundings = {_rounded(level, np.float32) for level in floats}
        return sorted({*self._levels, *(x for x in roundings if len(self.matches(x)) == 1)})

    def code(self, label: Label, unknown: float) -> float:
        found = self.matches(label)
        if len(found) > 1:
            first, second = (self._levels[code] for code in found[:2])
            raise ValueError(
                f"Column {self._name!r} holds {label!r}, a rounding of both the levels {first!r} "
                f"and {second!r}; give the column the type that it had in training"
            )
        return found[0] if found else unknown
