"""The scikit-learn faces, and the types of their fitted attributes."""

from sepspline.estimators import parameters
from sepspline.estimators.classifier import SeparableSplineClassifier
from sepspline.estimators.regressor import SeparableSplineRegressor
from sepspline.estimators.report import FitReport
from sepspline.solvers.protocol import StopReason
from sepspline.uncertainty.clusters import KnownClusters
from sepspline.uncertainty.intervals import IntervalModel, Proxies
from sepspline.uncertainty.predictive_std import DeviationModel

__all__ = [
    "DeviationModel",
    "FitReport",
    "IntervalModel",
    "KnownClusters",
    "Proxies",
    "SeparableSplineClassifier",
    "SeparableSplineRegressor",
    "StopReason",
    "parameters",
]
