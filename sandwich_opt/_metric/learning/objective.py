"""The true objective of a metric P, and its fixed-weight surrogate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.losses import Loss
from ..._modeling.terms import Term, total_penalty
from ..._modeling.views import VectorView, images_of
from .gauges import Plane
from .neighbors import Hinges


@dataclass(frozen=True, eq=False)
class Objective:
    """Σ mass·ρ(hinge costs) + strength·‖P − P₀‖² + penalties.

    Distances are divided by ``unit``. The ``gauge`` holds P₀. ``scale`` is the risk's order of
    magnitude.
    """

    data: Array
    view: Callable[[Array], VectorView]
    hinges: Hinges
    unit: float
    push: float
    loss: Loss
    gauge: Plane
    strength: float
    terms: tuple[Term, ...] = ()
    constant: float = 0.0
    scale: float = 1.0

    @property
    def entry_loss(self) -> Loss | None:
        """That which the view puts on the entries of Πᵢ − Πⱼ."""
        return getattr(self.view(self.data[:1]), "loss", None)

    def at(self, matrix: Array) -> "State":
        return self.state(matrix, self.view(images_of(self.data, matrix)))

    def state(self, matrix: Array, view: VectorView) -> "State":
        return State(self, matrix, view)

    def started(self, matrix: Array, view: VectorView, multiple: float) -> "State":
        """The first state of a round, where the loss takes its scale."""
        unscaled = self.state(matrix, view)
        state = replace(self, loss=self.loss.fixed(unscaled.costs, multiple)).state(matrix, view)
        vars(state).update(distances=unscaled.distances)  # they are slow under a loss on entries
        return state

    def size(self, value: float) -> float:
        """What ``tol`` is a share of. An objective far below the margin needs no more digits."""
        return max(abs(value), 0.01 * self.scale)

    def scales(self) -> list[float]:
        """What the round has taken from its first costs."""
        return [float(self.loss.scale or 1.0)]

    def with_scales(self, scales: Sequence[float]) -> "Objective":
        return replace(self, loss=replace(self.loss, scale=scales[0], schedule=(1.0,)))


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
        pull = goal.strength * goal.gauge.pull(self.matrix)
        return float(self.risk + pull + self.penalty + goal.constant)

    @cached_property
    def penalty(self) -> float:
        return total_penalty(self.objective.terms, self.matrix)

    @cached_property
    def row_weights(self) -> Array:
        """The IRLS weight of each cost."""
        return self.objective.loss.weight(self.costs)

    @cached_property
    def weights(self) -> Array:
        return self.objective.hinges.mass * self.row_weights

    @cached_property
    def give(self) -> float:
        """The squared move of the images that changes the risk by about 1."""
        return self.view.typical_size() * self.objective.unit / self.objective.scale

    @cached_property
    def projected_gradient(self) -> Array:
        """The gradient, within the gauge."""
        return self.tangent(self.gradient())

    @property
    def normal(self) -> Array:
        return self.objective.gauge.normal(self.matrix)

    def tangent(self, direction: Array) -> Array:
        """The part of a direction that keeps the gauge."""
        size = np.vdot(self.normal, self.normal)
        return direction - self.normal * (np.vdot(direction, self.normal) / size if size else 0)

    def pair_weights(self, width: float) -> Array:
        """The risk's derivative in each pair's distance, averaged over a ``width`` of slacks."""
        goal = self.objective
        active = np.clip(0.5 + self.slacks / width, 0, 1) if width else self.slacks > 0
        pushes = goal.push * self.weights * active
        return self.weights @ goal.hinges.pull + pushes @ goal.hinges.push

    def gradient(self, width: float = 0.0) -> Array:
        """A subgradient in P without the ``terms``. With no ``width``, it zigzags at the kinks."""
        return self.gradient_of(self.pair_weights(width))

    def gradient_of(self, pair_weights: Array) -> Array:
        goal, rows = self.objective, self.objective.data.reshape(-1, len(self.matrix))
        moves = self.view.gradient(goal.hinges.pairs, pair_weights / goal.unit)
        pull = goal.strength * goal.gauge.pull_gradient(self.matrix)
        return rows.T @ moves.reshape(len(rows), -1) + pull
