"""Figures. Each function draws on ``ax``, or on a new figure, and returns the Axes."""

from ._metric import embedding, fitted_weights, neighbors, roc, weight_functions
from ._runs import convergence
from ._sandwich import animate, contours, sandwich, selection
from ._study import accuracy_against_time, objective_against_time, performance_profile
from ._zones import deviations

__all__ = [
    "accuracy_against_time",
    "animate",
    "contours",
    "convergence",
    "deviations",
    "embedding",
    "fitted_weights",
    "neighbors",
    "objective_against_time",
    "performance_profile",
    "roc",
    "sandwich",
    "selection",
    "weight_functions",
]
