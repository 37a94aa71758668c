"""The driver: rounds of IRLS descent, with the neighbours and the losses' scales refreshed between."""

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
from .._solvers.ledger import Ledger
from .geometry import SubspaceView, VectorView, images_of
from .neighbors import Hinges, all_pairs, all_triplets, find_neighbors, pair_hinges, triplet_hinges
from .objective import Objective, State
from .proximal import check_bounds
from .steps import Spectrum, Stepper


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
    form: Any
    full: bool
    learn_rate: float
    n_rounds: int
    tol: float


@dataclass(frozen=True, eq=False)
class Task:
    """What to learn from: ``labels``, or else the user's triplets or pairs, ``given``."""

    data: Array
    labels: Any
    given: Array | None
    trust: Array

    def subset(self, rows: Array) -> "Task":
        return Task(self.data[rows], self.labels[rows], None, self.trust[rows])


class Learner:
    """Learns P from ``start``. Subspaces are gauged to it; vectors are free."""

    def __init__(
        self,
        task: Task,
        settings: Settings,
        start: Array,
        spectrum: Spectrum,
        ledger: Ledger,
        rng: np.random.Generator,
    ) -> None:
        self.task, self.settings, self.start = task, settings, start
        self.anchor = start * settings.subspaces
        self.stepper = Stepper(ledger, spectrum, settings.form, settings.full, settings.learn_rate, rng)
        self.view: Callable[..., VectorView] = SubspaceView if settings.subspaces else VectorView
        self._unit = None if settings.subspaces else 1.0
        check_bounds(settings.terms, self.anchor)

    def hinges(self, view: VectorView) -> Hinges | None:
        """None if the labels leave nothing to learn from."""
        task, settings, rows = self.task, self.settings, self.task.given
        if rows is None:
            neighbors = find_neighbors(
                view.embedding, task.labels, settings.n_neighbors, settings.n_impostors, task.trust > 0.1
            )
            rows = (all_pairs if settings.pairwise else all_triplets)(*neighbors)
        build = pair_hinges if settings.pairwise else triplet_hinges
        hinges = build(rows, task.trust, settings.margin) if len(rows) else None
        return hinges if hinges and len(hinges.targets) else None

    def state(self, matrix: Array, strength: float, remaining: int = 0) -> State | None:
        """The objective of a round that starts at ``matrix``, with ``remaining`` more to come."""
        settings, view = self.settings, self.view
        seen = view(images_of(self.task.data, matrix))
        if (hinges := self.hinges(seen)) is None:
            return None
        targets = hinges.pairs[hinges.targets]
        if settings.entry_loss and isinstance(seen, SubspaceView):
            entries = seen.differences(*targets[:: 1 + len(targets) // 500].T) ** 2
            view = partial(SubspaceView, loss=_annealed(settings.entry_loss, entries, remaining))
            seen = view(seen.images)
        if self._unit is None or settings.entry_loss:
            first = view(images_of(self.task.data, self.start))
            self._unit = max(float(first.costs(targets).mean()), 1e-3 * first.costs(hinges.pairs).mean(), 1e-12)
        goal = Objective(
            self.task.data, view, hinges, self._unit, settings.push, settings.loss, self.anchor, strength, settings.terms
        )
        loss = _annealed(settings.loss, State(goal, matrix, seen).costs, remaining)
        return State(replace(goal, loss=loss), matrix, seen)

    def steps(self, matrix: Array, strength: float, rounds: int | None = None) -> Steps:
        settings, stepper = self.settings, self.stepper
        schedules = [len(loss.schedule) for loss in (settings.loss, settings.entry_loss) if loss]
        rounds = rounds or max(settings.n_rounds, *schedules, 2 if settings.terms else 1)
        status = Status.CONVERGED
        for index in range(rounds):
            remaining, moves = rounds - 1 - index, np.isfinite(strength)
            state = self.state(matrix, strength if moves else 0.0, remaining if moves else 0)
            if state is None:
                raise ValueError("y has no class with two members, so there is nothing to learn from.")
            stepper.restart(state.objective)
            if settings.terms:
                state = self._feasible(state, sparsify=index > 0 and not settings.full)
            first = Step(state, state.value, f"round {index + 1}", reset=True)
            if not moves:
                yield first
                break
            tol = settings.tol * (3 if remaining else 1)
            descent = Follower(descend(first, stepper.propose, tol=tol, damping=stepper.damping))
            yield from descent
            matrix, status = descent.best.point.matrix, descent.status
        return status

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


def _annealed(loss: Loss, costs: Array, remaining: int) -> Loss:
    """The schedule ends with the last round."""
    return loss.fixed(costs, loss.schedule[max(len(loss.schedule) - 1 - remaining, 0)])
