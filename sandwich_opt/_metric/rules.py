"""Decision rules on an embedding, and the leave-one-out scores that choose between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._modeling.checks import Array
from .._modeling.views import squared_distances

MAX_KERNEL_SAMPLES = 2000
_WIDTHS, _RIDGES = (1.0, 0.25, 3.0), (0.03, 0.3, 0.003)


@dataclass(frozen=True, eq=False)
class KernelRule:
    """Kernel ridge regression on the class indicators: scores exp(−γD)·``coefficients``."""

    gamma: float
    coefficients: Array

    def scores(self, squares: Array) -> Array:
        return np.exp(-self.gamma * squares) @ self.coefficients

    def predict(self, squares: Array) -> Array:
        return self.scores(squares).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class NearestRule:
    """A class scores minus the distance to its nearest trusted sample."""

    labels: Array
    trust: Array

    def scores(self, squares: Array) -> Array:
        members = ((self.labels == c) & (self.trust > 0.5) for c in range(self.labels.max() + 1))
        return -np.sqrt([squares[:, each].min(axis=1, initial=np.inf) for each in members]).T

    def predict(self, squares: Array) -> Array:
        return self.labels[np.where(self.trust > 0.5, squares, np.inf).argmin(axis=1)]


def fit_kernel_rule(squares: Array, labels: Array, trust: Array) -> tuple[KernelRule, Array]:
    """The rule with the least leave-one-out error, and its leave-one-out scores."""
    typical = float(np.median(squares)) or float(squares.max()) or 1.0
    roots, indicators = np.sqrt(np.maximum(trust, 1e-6)), np.eye(labels.max() + 1)[labels]
    best: tuple[Any, KernelRule, Array] = (np.inf, KernelRule(1.0, indicators), indicators)
    for gamma in np.divide(_WIDTHS, typical):
        values, vectors = np.linalg.eigh(np.exp(-gamma * squares) * np.outer(roots, roots))
        along = vectors.T @ (roots[:, None] * indicators)
        for ridge in _RIDGES:
            inverse = 1 / (np.maximum(values, 0) + ridge * gamma * typical)
            dual = vectors @ (inverse[:, None] * along)
            left_out = indicators - dual / (roots * (vectors**2 @ inverse))[:, None]
            if (error := trust @ soft_errors(left_out, labels)) < best[0]:
                best = error, KernelRule(float(gamma), roots[:, None] * dual), left_out
    return best[1:]


def soft_errors(scores: Array, labels: Array) -> Array:
    """A smoothed 0/1 error of each row: counts alone are too coarse to choose settings by."""
    own = np.arange(scores.shape[1]) == labels[:, None]
    scores = np.where(np.isfinite(scores), scores, scores[np.isfinite(scores)].min(initial=0))
    lead = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    return 0.5 - 0.5 * np.tanh(lead / (0.25 * np.mean(np.abs(lead)) or 1.0))


def kernel_rule(known: Array, labels: Array, trust: Array) -> KernelRule:
    return fit_kernel_rule(squared_distances(known, known), labels, trust)[0]


def nearest_rule(known: Array, labels: Array, trust: Array) -> NearestRule:
    return NearestRule(labels, trust)
