"""Matplotlib plots of a fitted estimator or a `SeparableSpline`.

Each function draws on the axes that it is given, or on a new figure, and returns them.
"""

from sepspline.plot.curves import effect, effects, factors
from sepspline.plot.summaries import convergence, importances
from sepspline.plot.surface import interaction

__all__ = ["convergence", "effect", "effects", "factors", "importances", "interaction"]
