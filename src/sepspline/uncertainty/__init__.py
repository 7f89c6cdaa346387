"""Prediction intervals, standard deviations and confidence bands."""
