"""From the names and values that a user writes to positions and encoded numbers, and back."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sepspline.features.feature import Feature
from sepspline.features.reading.labelled import by_feature
from sepspline.features.reading.table import read_array
from sepspline.kernels.layout import Array

Key = str | int
MISSING_LABEL = "(missing)"
RARE_LABEL = "(rare levels)"
UNSEEN_LABEL = "(unseen level)"


def position_of(key: Any, names: Sequence[Any], what: str = "feature") -> int:
    """An integer is always a position."""
    if isinstance(key, Integral) and not isinstance(key, bool):
        if not -len(names) <= int(key) < len(names):
            raise ValueError(f"There is no {what} at position {key}: there are {len(names)}")
        return int(key) % len(names)
    if np.ndim(key) or key not in names:
        raise ValueError(f"There is no {what} named {key!r}; the names are {list(names)}")
    return names.index(key)


def positions_of(
    keys: Key | Iterable[Key], names: Sequence[Any], what: str = "feature"
) -> list[int]:
    listed = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else keys
    positions = [position_of(key, names, what) for key in listed]
    if len(set(positions)) < len(positions):
        raise ValueError(
            f"The {what} {names[max(positions, key=positions.count)]!r} is given twice"
        )
    return positions


def by_position(given: Any, names: Sequence[str], parameter: str) -> dict[int, Any]:
    """Read a dict by feature, or a list with an entry for each."""
    given = by_feature(given, parameter)
    if isinstance(given, Mapping):
        return dict(zip(positions_of(list(given), names), given.values(), strict=True))
    if not isinstance(given, list | tuple | np.ndarray) or len(given) != len(names):
        raise ValueError(
            f"{parameter} must be a dict by feature, or a list with {len(names)} entries, "
            "one for each feature"
        )
    return dict(enumerate(given))


def check_limits(feature: Feature, encoded: Array) -> None:
    low, high = feature.basis.pieces.limits
    if np.isinf(encoded).any():
        raise ValueError(f"Feature {feature.name!r} cannot take an infinite value")
    if ((encoded < low) | (encoded > high)).any():
        raise ValueError(
            f"Feature {feature.name!r} is given values outside its bounds ({low:g}, {high:g}), "
            "and extrapolation is 'error'"
        )


def encode(feature: Feature, values: Iterable[Any]) -> Array:
    """Values as they would stand in a column of X. A level must be one that the feature has."""
    given = np.fromiter(values, object)
    column = read_array(feature.name, given, as_labels=feature.levels is not None)
    encoded = feature.encode(column).astype(float)
    if feature.levels is not None and (encoded < 0).any():
        raise ValueError(f"Feature {feature.name!r} has no level {given[encoded < 0][0]!r}")
    check_limits(feature, encoded)
    return encoded


def decode(feature: Feature, encoded: Array) -> Array:
    """Encoded values as numbers, dates (UTC where zoned), durations or labels."""
    if feature.levels is None:
        return _as_times(feature.value_kind, encoded)
    labels: Iterable[Any] = feature.levels
    if feature.value_kind not in ("number", "text"):
        labels = _as_times(feature.value_kind, np.array(feature.levels, float))
    table = np.fromiter([*labels, RARE_LABEL, MISSING_LABEL, UNSEEN_LABEL], object)
    return table[np.where(np.isnan(encoded), -2, encoded).astype(int)]


def _as_times(kind: str, seconds: Array) -> Array:
    if kind == "number":
        return seconds
    durations = np.round(seconds * 1e6).astype("m8[us]")
    return durations if kind == "duration" else np.datetime64(0, "us") + durations
