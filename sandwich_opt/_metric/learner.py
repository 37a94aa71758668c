"""The driver: rounds of IRLS descent, each with fresh neighbours and loss scales."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._drivers.descent import descend
from .._drivers.loop import Follower, Step, Steps
from .._modeling.checks import Array
from .._modeling.losses import Loss
from .._modeling.result import Status
from .._modeling.terms import Term, worst_violation
from .._modeling.views import SubspaceView, VectorView, images_of
from .neighbors import Hinges, all_pairs, all_triplets, find_neighbors, pair_hinges, triplet_hinges
from .objective import Objective, State
from .proximal import is_ridge
from .steps import Stepper

_MAX_TRIPLETS = 200_000  # that vectors look through for broken margins
_SMALL = 0.01  # an objective this far below the margin needs no more digits


class NothingToLearn(ValueError):
    """The labels define no target neighbour."""


@dataclass(frozen=True)
class Settings:
    """How to learn. The estimators document each field."""

    subspaces: bool
    pairwise: bool
    n_neighbors: int
    n_impostors: int | None
    margin: float
    push: float
    loss: Loss
    entry_loss: Loss | None
    terms: tuple[Term, ...]
    full: bool
    n_rounds: int
    tol: float


@dataclass(frozen=True, eq=False)
class Task:
    """What to learn from: ``labels``, or else the user's triplets or pairs, ``given``."""

    data: Array
    labels: Any
    given: Array | None
    trust: Array

    def along(self, axes: Array) -> "Task":
        return replace(self, data=images_of(self.data, axes))

    def subset(self, rows: Array) -> "Task":
        return Task(self.data[rows], self.labels[rows], None, self.trust[rows])


class Learner:
    """Learns P from ``start``.

    Subspaces are gauged to the start, and get new targets in each round. Vectors are free, and
    keep their first targets, so that the rounds only grow a working set of one convex problem.
    """

    def __init__(self, task: Task, settings: Settings, start: Array, stepper: Stepper) -> None:
        self.task, self.settings, self.start, self.stepper = task, settings, start, stepper
        self.anchor = start * settings.subspaces
        self.view: Callable[..., VectorView] = SubspaceView if settings.subspaces else VectorView
        self._unit = None if settings.subspaces else 1.0
        self._targets: Array | None = None
        self.truncated = False  # whether the working set has left out broken margins
        # Under the gauge ‖P‖² = ‖P − P₀‖² + ‖P₀‖², so this penalty is only more strength.
        self._ridge = sum(t.strength for t in settings.terms if is_ridge(t))
        self.settings = replace(settings, terms=tuple(t for t in settings.terms if not is_ridge(t)))

    def hinges(self, view: VectorView, last: State | None = None) -> Hinges:
        task, settings, rows = self.task, self.settings, self.task.given
        if rows is None and settings.subspaces:
            neighbors = self._neighbors(view.embedding, settings.n_impostors)
            rows = (all_pairs if settings.pairwise else all_triplets)(*neighbors)
        elif rows is None:
            rows = self._working_set(view, last)
        if settings.pairwise:
            return pair_hinges(rows, task.trust, settings.margin)
        return triplet_hinges(rows, task.trust, settings.margin, per_pair=not settings.subspaces)

    def _neighbors(self, embedding: Array, count: int | None) -> tuple[Array, Array]:
        task = self.task
        found = find_neighbors(
            embedding, task.labels, self.settings.n_neighbors, count, task.trust > 0.1
        )
        if (found[0] < 0).all():
            raise NothingToLearn("y has no class with two members, so there are no targets.")
        return found

    def _working_set(self, view: VectorView, last: State | None) -> Array:
        """The nearest impostors, others that break the margin, and the last round's near ones."""
        n, least = len(self.task.data), self.settings.n_impostors or len(self.task.data)
        if self._targets is None:
            self._targets = self._neighbors(self.task.data[:, 0], 1)[0]
        count = max(least, _MAX_TRIPLETS // self._targets.size)
        impostors, anchors = self._neighbors(view.embedding, count)[1], np.arange(n)[:, None]
        near, far = (
            view.costs(np.stack(np.broadcast_arrays(anchors, others), -1).reshape(-1, 2)).reshape(
                n, -1
            )
            for others in (self._targets, impostors)
        )
        idle = far > self.settings.margin + np.where(self._targets < 0, 0, near).max(
            axis=1, keepdims=True
        )
        impostors[:, least:][idle[:, least:]] = -1
        self.truncated = count < n and bool(np.any(~idle[:, -1] & (impostors[:, -1] >= 0)))
        rows = all_triplets(self._targets, impostors)
        if last is None:
            return rows
        rows = np.vstack(
            [rows, last.objective.hinges.members[last.slacks > -self.settings.margin / 2]]
        )
        return np.column_stack(
            np.unravel_index(np.unique(np.ravel_multi_index(rows.T, (n,) * 3)), (n,) * 3)
        )

    def state(
        self, matrix: Array, strength: float, remaining: int = 0, last: State | None = None
    ) -> State:
        """The objective of a round that starts at ``matrix``, with ``remaining`` more to come."""
        settings, view, data = self.settings, self.view, self.task.data
        seen = view(images_of(data, matrix))
        hinges = self.hinges(seen, last)
        targets = hinges.pairs[hinges.targets]
        if settings.entry_loss and isinstance(seen, SubspaceView):
            entries = seen.differences(*targets[:: 1 + len(targets) // 500].T) ** 2
            view = partial(SubspaceView, loss=_annealed(settings.entry_loss, entries, remaining))
            seen = view(seen.images)
        if self._unit is None or settings.entry_loss:  # the mean target distance at the start
            costs = view(images_of(data, self.start)).costs(hinges.pairs)
            self._unit = max(costs[hinges.targets].mean(), 1e-3 * costs.mean(), 1e-12)
        goal = Objective(
            data,
            view,
            hinges,
            self._unit,
            settings.push,
            settings.loss,
            self.anchor,
            strength + self._ridge,
            settings.terms,
            self._ridge * float(np.sum(self.anchor**2)),
        )
        loss = _annealed(settings.loss, State(goal, matrix, seen).costs, remaining)
        return State(replace(goal, loss=loss), matrix, seen)

    def scaled(self, matrix: Array) -> Array:
        """The multiple of ``matrix`` that vectors like best, so that their units do not matter."""
        state = self.state(matrix, 0.0)
        hinges = state.objective.hinges
        typical = state.distances[hinges.targets].mean() or state.distances.mean() or 1.0
        pull, push = hinges.mass @ (hinges.pull @ state.distances), hinges.push @ state.distances

        def cost(factor: float) -> float:
            hinged = hinges.mass @ np.maximum(hinges.margins + factor * push, 0)
            return factor * pull + self.settings.push * hinged

        return matrix * np.sqrt(min(np.geomspace(1, 100, 9) / typical, key=cost))

    def steps(self, matrix: Array, strength: float) -> Steps:
        """Descend from ``matrix``. An infinite ``strength`` stays there."""
        settings, stepper = self.settings, self.stepper
        if np.isinf(strength):
            state = self.state(matrix, 0.0)
            yield Step(state, state.value, "start")
            return Status.CONVERGED
        schedules = [len(loss.schedule) for loss in (settings.loss, settings.entry_loss) if loss]
        rounds, last = max(settings.n_rounds, *schedules, 2 if settings.terms else 1), None
        for index in range(rounds):
            remaining = rounds - 1 - index
            state = self.state(matrix, strength, remaining, last)
            stepper.restart(state.objective)
            if settings.terms:
                state = self._feasible(state, sparsify=index > 0 and not settings.full)
            first = Step(state, state.value, f"round {index + 1}", reset=True)
            # Blends of proximal points promise little at a time.
            tol = (
                settings.tol
                * (3 if remaining else 1)
                / (5 if settings.terms and not settings.full else 1)
            )
            descent = Follower(
                descend(first, stepper.propose, tol=tol, damping=stepper.damping, size=_size)
            )
            yield from descent
            last = descent.best.point
            matrix = last.matrix
        return descent.status

    def _feasible(self, state: State, sparsify: bool) -> State:
        """A start that meets the terms. A proximal step also clears what blends have left of P₀."""
        goal, found = state.objective, None
        if sparsify:
            gradient, length = self.stepper.step_length(state)
            found = self.stepper.proximal(goal, state.matrix - length * gradient, length)
        if found is None and worst_violation(goal.terms, state.matrix) <= 1e-6:
            return state
        if found is None and (found := self.stepper.proximal(goal, state.matrix, 0.0)) is None:
            gauge = " together with the gauge ⟨P, P₀⟩ = d" if self.settings.subspaces else ""
            raise ValueError(f"No P was found that satisfies {list(goal.terms)}{gauge}.")
        return goal.at(found)


def _size(objective: float) -> float:
    return max(abs(objective), _SMALL)


def _annealed(loss: Loss, costs: Array, remaining: int) -> Loss:
    """The schedule ends with the last round."""
    return loss.fixed(costs, loss.schedule[max(len(loss.schedule) - 1 - remaining, 0)])
