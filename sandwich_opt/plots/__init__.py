"""Figures. Each function draws on ``ax``, or on a new figure, and returns the Axes."""

from ._landscape import landscape
from ._metric import embedding, fitted_weights, neighbors, roc, weight_functions
from ._runs import animate, convergence
from ._sandwich import contours, sandwich, selection
from ._study import accuracy_against_time, objective_against_time, performance_profile, progress
from ._zones import deviations

__all__ = [
    "accuracy_against_time",
    "animate",
    "contours",
    "convergence",
    "deviations",
    "embedding",
    "fitted_weights",
    "landscape",
    "neighbors",
    "objective_against_time",
    "performance_profile",
    "progress",
    "roc",
    "sandwich",
    "selection",
    "weight_functions",
]
