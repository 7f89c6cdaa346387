"""From a user's table to bases and encoded rows. The only layer that knows of data frames."""

from sepspline.features.feature import Feature, Marginal

__all__ = ["Feature", "Marginal"]
