"""Models as rating tables and as C source. docs/tariffs.md describes both."""

from sepspline.exports.c_source import to_c
from sepspline.exports.tables import RatingTables, to_tables

__all__ = ["RatingTables", "to_c", "to_tables"]
