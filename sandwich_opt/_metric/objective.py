"""The true objective of a metric P, and its fixed-weight surrogate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._modeling.checks import Array
from .._modeling.losses import Loss
from .._modeling.terms import Term, total_penalty
from .._modeling.views import VectorView, images_of
from .neighbors import Hinges


@dataclass(frozen=True, eq=False)
class Objective:
    """Σ mass·ρ(hinge costs) + strength·‖P − anchor‖² + penalties.

    Distances are divided by ``unit``. A non-zero ``anchor`` P₀ fixes the gauge ⟨P, P₀⟩ = ‖P₀‖²,
    under which ‖P − P₀‖² is ‖P‖² less a constant.
    """

    data: Array
    view: Callable[[Array], VectorView]
    hinges: Hinges
    unit: float
    push: float
    loss: Loss
    anchor: Array
    strength: float
    terms: tuple[Term, ...] = ()
    constant: float = 0.0

    def at(self, matrix: Array) -> "State":
        return State(self, matrix, self.view(images_of(self.data, matrix)))

    def tangent(self, direction: Array) -> Array:
        """The part of a direction that keeps the gauge."""
        size = np.vdot(self.anchor, self.anchor)
        return direction - self.anchor * (np.vdot(direction, self.anchor) / size if size else 0)


@dataclass(frozen=True, eq=False)
class State:
    """The objective's parts at one ``matrix`` P."""

    objective: Objective
    matrix: Array
    view: VectorView

    @cached_property
    def distances(self) -> Array:
        return self.view.costs(self.objective.hinges.pairs) / self.objective.unit

    @cached_property
    def slacks(self) -> Array:
        """Positive where a hinge is active."""
        return self.objective.hinges.margins + self.objective.hinges.push @ self.distances

    @cached_property
    def costs(self) -> Array:
        pull = self.objective.hinges.pull @ self.distances
        return pull + self.objective.push * np.maximum(self.slacks, 0)

    @cached_property
    def risk(self) -> float:
        """The data's share of the objective."""
        return float(self.objective.hinges.mass @ self.objective.loss(self.costs))

    @cached_property
    def value(self) -> float:
        goal = self.objective
        pull = goal.strength * np.sum((self.matrix - goal.anchor) ** 2) if goal.strength else 0.0
        return float(self.risk + pull + self.penalty + goal.constant)

    @cached_property
    def penalty(self) -> float:
        return total_penalty(self.objective.terms, self.matrix)

    @cached_property
    def weights(self) -> Array:
        """The IRLS weight of each cost, times its mass."""
        return self.objective.hinges.mass * self.objective.loss.weight(self.costs)

    @cached_property
    def slope(self) -> Array:
        """The gradient, within the gauge."""
        return self.objective.tangent(self.gradient())

    def smoothed_slope(self, width: float) -> Array:
        """Hinges near their kink count in part: plain subgradients would zigzag there."""
        return self.objective.tangent(self.gradient(np.clip(0.5 + self.slacks / width, 0, 1)))

    def pair_weights(self, active: Array) -> Array:
        """The surrogate's derivative in each pair's cost, with each hinge ``active`` in [0, 1]."""
        goal = self.objective
        pushed = (goal.push * self.weights * active) @ goal.hinges.push
        return (self.weights @ goal.hinges.pull + pushed) / goal.unit

    def gradient(self, active: Array | None = None) -> Array:
        """A subgradient in P of the objective without its ``terms``."""
        goal = self.objective
        weights = self.pair_weights(self.slacks > 0 if active is None else active)
        moves = self.view.gradient(goal.hinges.pairs, weights)
        rows = goal.data.reshape(-1, goal.data.shape[2])
        return rows.T @ moves.reshape(len(rows), -1) + 2 * goal.strength * (
            self.matrix - goal.anchor
        )
