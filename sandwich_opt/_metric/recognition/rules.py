"""Decision rules on squared distances, their leave-one-out scores, and their calibration."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ..._modeling.checks import Array
from ..._modeling.projectors import Projectors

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
        least = np.full((self.labels.max() + 1, len(squares)), squares.max(axis=1))
        np.minimum.at(least, self.labels[self.trust > 0.5], squares.T[self.trust > 0.5])
        return -np.sqrt(least.T)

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
    lead = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    return 0.5 - 0.5 * np.tanh(lead / (0.25 * np.mean(np.abs(lead)) or 1.0))


class HeldOut(NamedTuple):
    """A rule's ``scores`` for sets that it did not see, with their labels and trust."""

    scores: Array
    labels: Array
    trust: Array

    def sharpness(self) -> float:
        """The β under which softmax(β·scores) is likeliest: temperature scaling.

        One doubtful label in n + 2 is assumed, so that no errors do not mean certainty.
        """
        n, classes = self.scores.shape
        own, doubt = np.eye(classes)[self.labels], 1 / (n + 2)
        targets = self.trust[:, None] * (own * (1 - doubt) + (1 - own) * doubt / (classes - 1))
        unit = float(np.std(self.scores, axis=1).mean()) or 1.0

        def surprise(power: float) -> float:
            return -np.sum(targets * log_softmax(np.exp(power) / unit * self.scores, axis=1))

        return float(np.exp(minimize_scalar(surprise, bounds=(-5, 7)).x) / unit)


def kernel_rule(known: Projectors, labels: Array, trust: Array) -> tuple[KernelRule, HeldOut]:
    rule, left_out = fit_kernel_rule(known.squares(known), labels, trust)
    return rule, HeldOut(left_out, labels, trust)


def nearest_rule(known: Projectors, labels: Array, trust: Array) -> tuple[NearestRule, HeldOut]:
    rule, rows = NearestRule(labels, trust), np.arange(0, len(labels), 1 + len(labels) // 600)
    squares = known[rows].squares(known)
    squares[np.arange(len(rows)), rows] = squares.max()
    judged = trust[rows] * (np.bincount(labels)[labels[rows]] > 1)
    return rule, HeldOut(rule.scores(squares), labels[rows], judged)


RULES: dict[str, Any] = {"nearest": nearest_rule, "kernel": kernel_rule}
