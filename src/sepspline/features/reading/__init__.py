"""From a user's container to typed columns."""

from sepspline.features.reading.labelled import are_labels, are_names, by_label
from sepspline.features.reading.table import (
    FRAME_LIBRARIES,
    OFFSET_LIMITS,
    Column,
    Table,
    default_names,
    read_exposure,
    read_offset,
)

__all__ = [
    "FRAME_LIBRARIES",
    "OFFSET_LIMITS",
    "Column",
    "Table",
    "are_labels",
    "are_names",
    "by_label",
    "default_names",
    "read_exposure",
    "read_offset",
]
