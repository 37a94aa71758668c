"""Decision rules on squared distances, their leave-one-out scores, and their calibration."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.projectors import Projectors
from ..learning.neighbors import Task, evenly

LANDMARKS = 2000  # sets that a kernel rule rests on
_TUNING, _HASTY = 1000, 250  # sets that choose its width and its ridge; and once time has run out
_WIDTHS, _RIDGES = (1.0, 0.25, 3.0), (0.03, 0.3, 0.003, 3.0, 30.0)


@dataclass(frozen=True, eq=False)
class KernelRule:
    """Kernel ridge regression on the class indicators: scores exp(−γD)·``coefficients``."""

    gamma: float
    coefficients: Array

    def scores(self, squares: Array) -> Array:
        return np.exp(-self.gamma * squares) @ self.coefficients


@dataclass(frozen=True, eq=False)
class NearestRule:
    """A class scores minus the distance to its nearest trusted sample."""

    labels: Array
    trust: Array

    def scores(self, squares: Array) -> Array:
        voters, most = np.where(self.trust > 0.5, self.labels, -1), squares.max()
        classes = (squares[:, voters == label] for label in range(self.labels.max() + 1))
        return -np.sqrt(np.column_stack([each.min(axis=1, initial=most) for each in classes]))


def tune_kernel_rule(
    squares: Array, indicators: Array, weights: Array, clock: Deadline
) -> tuple[KernelRule, float, Array]:
    """The rule with the least leave-one-out error, its ridge, and its leave-one-out scores."""
    typical = float(np.median(squares)) or float(squares.max()) or 1.0
    roots, labels = np.sqrt(np.maximum(weights, 1e-6)), indicators.argmax(axis=1)
    found: list[tuple[KernelRule, float, Array]] = []
    for gamma in np.divide(_WIDTHS, typical):
        if found and not clock.before():
            break
        values, vectors = np.linalg.eigh(np.exp(-gamma * squares) * np.outer(roots, roots))
        along = vectors.T @ (roots[:, None] * indicators)
        for ridge in np.multiply(_RIDGES, gamma * typical):
            inverse = 1 / (np.maximum(values, 0) + ridge)
            dual = vectors @ (inverse[:, None] * along)
            left_out = indicators - dual / (roots * (vectors**2 @ inverse))[:, None]
            found.append((KernelRule(float(gamma), roots[:, None] * dual), ridge, left_out))
    return min(found, key=lambda each: weights @ soft_errors(each[2], labels))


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

    @property
    def spread(self) -> float:
        """The scores' unit. It varies with a rule's ridge, and so from fold to fold."""
        return float(np.std(self.scores, axis=1).mean()) or 1.0

    def sharpness(self) -> float:
        """The β under which softmax(β·scores) is likeliest: temperature scaling.

        One doubtful label in n + 2 is assumed, so that no errors do not mean certainty.
        """
        n, classes = self.scores.shape
        own, doubt = np.eye(classes)[self.labels], 1 / (n + 2)
        targets = self.trust[:, None] * (own * (1 - doubt) + (1 - own) * doubt / (classes - 1))
        scores = self.scores / self.spread

        def surprise(power: float) -> float:
            return -np.sum(targets * log_softmax(np.exp(power) * scores, axis=1))

        return float(np.exp(minimize_scalar(surprise, bounds=(-5, 7)).x) / self.spread)


Fitted = tuple[Any, Array, HeldOut]  # a rule, the sets whose distances it takes, and its own test


def kernel_rule(known: Projectors, task: Task, clock: Deadline) -> Fitted:
    """Exact for few sets. For more, a sample tunes it and Nyström's method fits it to them all.

    That solves (KᵀWK + λK₀)α = KᵀWY, with K from all sets to the landmarks and K₀ among those.
    """
    labels, classes = task.labels, np.eye(task.labels.max() + 1)
    weights, rows = task.weights, evenly(labels, _TUNING if clock.before() else _HASTY, 10)
    squares, indicators = known[rows].squares(known[rows]), classes[labels[rows]]
    rule, ridge, scores = tune_kernel_rule(squares, indicators, weights[rows], clock)
    if len(rows) == len(labels) or not clock.before():
        return rule, rows, HeldOut(scores, labels[rows], weights[rows])
    support = np.union1d(evenly(labels, LANDMARKS), np.unique(labels, return_index=True)[1])
    normal = ridge * np.exp(-rule.gamma * known[support].squares(known[support]))
    right = np.zeros((len(support), len(classes)))
    order = np.random.default_rng(0).permutation(len(labels))  # so that any first part is fair
    for part, squares in known[order].blocks(known[support]):
        roots = np.sqrt(weights[order[part], None])
        kernel = roots * np.exp(-rule.gamma * squares)
        normal += kernel.T @ kernel
        right += kernel.T @ (roots * classes[labels[order[part]]])
        if part.stop > _TUNING and not clock.before():
            break
    normal.flat[:: len(normal) + 1] += 1e-13 * np.trace(normal)  # landmarks may all but coincide
    factor = cholesky(normal, lower=True)
    rule = KernelRule(rule.gamma, cho_solve((factor, True), right))
    kernel = np.exp(-rule.gamma * known[rows].squares(known[support]))
    leverages = weights[rows] * np.sum(solve_triangular(factor, kernel.T, lower=True) ** 2, axis=0)
    residuals = (indicators - kernel @ rule.coefficients) / (1 - leverages[:, None]).clip(1e-3)
    return rule, support, HeldOut(indicators - residuals, labels[rows], weights[rows])


def nearest_rule(known: Projectors, task: Task, clock: Deadline) -> Fitted:
    labels, trust = task.labels, task.trust
    rule, rows = NearestRule(labels, trust), evenly(labels, min(600, 12_000_000 // len(labels)))
    squares = known[rows].squares(known)
    squares[np.arange(len(rows)), rows] = squares.max()
    judged = trust[rows] * (np.bincount(labels)[labels[rows]] > 1)
    return rule, np.arange(len(labels)), HeldOut(rule.scores(squares), labels[rows], judged)


RULES: dict[str, Any] = {"nearest": nearest_rule, "kernel": kernel_rule}
