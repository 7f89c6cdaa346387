"""`SeparableSpline`, the fitted formula, and its calculus."""

from sepspline.function.effects import Effect, Importances
from sepspline.function.moments import SobolIndices
from sepspline.function.shapley import ShapleyValues
from sepspline.function.spline import SeparableSpline
from sepspline.function.surfaces import Surface

__all__ = ["Effect", "Importances", "SeparableSpline", "ShapleyValues", "SobolIndices", "Surface"]
