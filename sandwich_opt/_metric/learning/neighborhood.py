"""The smooth neighbourhood loss: −log of the share of each set's softmax that its class holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from ..._modeling.checks import Array
from ..._modeling.views import VectorView
from .objective import Objective, State

_ABSENT = -1e6  # as a logit


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """One row for each set that has a target, and one column for each of its neighbours.

    ``pairs`` indexes their distances. Added to logits, ``anyone`` hides the padding and
    ``classmates`` the impostors too.
    """

    sets: Array
    pairs: Array
    anyone: Array
    classmates: Array
    mass: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class NeighborhoodObjective(Objective):
    """Σ mass·ρ(log Σ exp(−D/τ) over all neighbours − the same over the classmates)."""

    temperature: float

    @cached_property
    def table(self) -> Neighborhoods:
        i, j, signs = self.hinges.rows.T
        n, places = len(self.data), np.arange(len(i)) - np.searchsorted(i, i)
        pairs = np.zeros((n, places.max() + 1), dtype=int)
        codes = np.minimum(i, j) * n + np.maximum(i, j)
        pairs[i, places] = np.searchsorted(self.hinges.pairs @ [n, 1], codes)
        kinds = np.full(pairs.shape, -2)
        kinds[i, places] = signs
        sets = np.unique(i[signs > 0])
        anyone, classmates = (np.where(kinds[sets] >= least, 0, _ABSENT) for least in (-1, 0))
        mass = np.bincount(i, self.hinges.mass)[sets]
        return Neighborhoods(sets, pairs[sets], anyone, classmates, mass)

    def state(self, matrix: Array, view: VectorView) -> "NeighborhoodState":
        return NeighborhoodState(self, matrix, view)


class NeighborhoodState(State):
    objective: NeighborhoodObjective

    @cached_property
    def softmaxes(self) -> list[tuple[Array, Array]]:
        """The log of the sum and the shares: over all neighbours, and over the classmates."""
        table, found = self.objective.table, []
        logits = -self.distances[table.pairs] / self.objective.temperature
        for each in (logits + table.anyone, logits + table.classmates):
            total = logsumexp(each, axis=1)
            found.append((total, np.exp(each - total[:, None])))
        return found

    @cached_property
    def costs(self) -> Array:
        return np.maximum(self.softmaxes[0][0] - self.softmaxes[1][0], 0)

    @cached_property
    def risk(self) -> float:
        return float(self.objective.table.mass @ self.objective.loss(self.costs))

    @cached_property
    def row_weights(self) -> Array:
        goal, weights = self.objective, np.zeros(len(self.objective.data))
        weights[goal.table.sets] = goal.loss.weight(self.costs)
        return weights[goal.hinges.rows[:, 0]]

    def pair_weights(self, width: float) -> Array:
        goal, ((_, anyone), (_, classmates)) = self.objective, self.softmaxes
        each = goal.table.mass * goal.loss.weight(self.costs) / goal.temperature
        slopes = each[:, None] * (classmates - anyone)
        return np.bincount(goal.table.pairs.ravel(), slopes.ravel(), len(self.distances))
