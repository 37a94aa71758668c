"""The ways to pose a P-step: choose directions, solve the surrogate over them, and propose it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ..._drivers.descent import Proposal, descend
from ..._drivers.loop import Follower, Step, Steps
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.result import Status
from ..._modeling.terms import FEASIBLE, total_penalty, worst_violation
from ..._modeling.views import images_of
from ..._solvers.log import SolveLog
from ..sets.spectrum import Spectrum
from .gauges import Sphere
from .lbfgs import lbfgs_phase, long_memory, restarted
from .objective import Objective, State
from .proximal import by_thresholds, is_named
from .subproblems import Proximal
from .surrogate import Directions, Surrogate

#: A step is judged on the true objective, so its subproblem needs few digits.
STEP_TOL = 1e-4
MEMORY = 12  # directions
_WINDOW, _LBFGS_WINDOW = 10, 50  # steps of each kind, which cost about the same


@dataclass
class Stepper(ABC):
    """Proposes P-steps to ``descend``. ``build`` declares the step over some directions.

    ``floor`` keeps directions nearer the gradient, ``quasi_newton`` lets L-BFGS steps go first,
    and the tolerance is divided by ``rigor``. ``go_on`` may follow the last descent.
    """

    log: SolveLog
    clock: Deadline
    spectrum: Spectrum
    build: Callable[[State, Directions, float, float], Surrogate]
    learn_rate: float
    floor: float
    least_damping: float
    quasi_newton: bool
    rigor: float
    go_on: Callable[[State, float, "Stepper"], Steps] | None

    def __post_init__(self) -> None:
        self.damping, self._width = 30.0, 0.1  # the width is how far the slacks last moved
        self._recent: deque = deque(maxlen=MEMORY)
        self._last: State | None = None

    @abstractmethod
    def _propose(self, state: State) -> Proposal: ...

    def descent(self, state: State, tol: float, phase: str, first: bool, last: bool) -> Steps:
        """One round."""
        state = self.begin(state, again=not first)
        start = Step(state, state.value, phase)
        own_tol = tol * (1 if last else 3) / self.shortfall(state)
        yield start
        for step in lbfgs_phase(state, self.spectrum, own_tol / 10) if self.quasi_newton else ():
            if step.objective <= start.objective:  # under a greater strength it may rise
                start, self.damping = replace(step, phase=phase), 1.0
                yield step
        steps = Follower(self.descend(start, own_tol))
        yield from islice(steps, 1, None)  # its start has been yielded
        if last and self.go_on and steps.status.ok:
            return (yield from self.go_on(steps.best.point, tol, self))
        return steps.status

    def further(self, state: State, tol: float) -> Iterator[Step]:
        """The end of each window of further steps, until a window gains under ``tol``.

        One step predicts little in a long, flat valley, so only the gain of many can end a fit.
        """
        if state.objective.terms:
            steps: Iterator[Step] = self.descend(Step(state, state.value), tol / 1000)
            window = _WINDOW
        else:
            steps = restarted(state, self.spectrum, tol / 1000, self.floor)
            window = max(_LBFGS_WINDOW, 2 * long_memory(state))
        while last := deque(self._in_time(islice(steps, window)), maxlen=1):
            before, state = state.value, last[0].point
            yield Step(state, state.value, "going on")
            if before - state.value <= tol * state.objective.size(before):
                return

    def _in_time(self, steps: Iterator[Step]) -> Iterator[Step]:
        for step in steps:
            self.clock.check()
            yield step

    def suggest(self, state: State, step: Array) -> None:
        """Prepare a further descent, for which ``step`` is known to pay."""
        self.damping = min(self.damping, 0.1)

    def descend(self, start: Step, tol: float) -> Steps:
        size = start.point.objective.size
        dampings: Any = {"damping": self.damping, "least_damping": self.least_damping}
        return descend(start, self.propose, tol=tol, size=size, **dampings)

    def propose(self, state: State, damping: float) -> Proposal:
        self.clock.check()  # rejected proposals yield no step
        last = self._last
        self._last, self.damping = state, damping
        if last is not None and last is not state and last.objective is state.objective:
            self._width = max(float(np.mean(np.abs(state.slacks - last.slacks))), 1e-9)
        return self._propose(state)

    def begin(self, state: State, again: bool) -> State:
        """A round's start, within the terms. A proximal step clears what blends have left of P₀."""
        self.damping = float(np.clip(self.damping, 0.1, 30))
        goal, found = state.objective, None
        has_new_gauge = self._last and self._last.objective.gauge is not goal.gauge
        if has_new_gauge or (again and goal.terms):
            self._recent.clear()
        if again and goal.terms:
            found = self._proximal(state, *self._step_length(state))
        if found is None and worst_violation(goal.terms, state.matrix) <= FEASIBLE:
            return state
        if found is None:
            near = goal.gauge.enter(state.matrix, goal.terms, goal.data.shape[1])
            found = self._proximal(goal.at(near), 0.0, 0.0)
        if found is None:
            gauge = f" together with the gauge {goal.gauge.name}" if goal.gauge.level else ""
            raise ValueError(f"No P was found that satisfies {list(goal.terms)}{gauge}.")
        return goal.at(goal.gauge.retract(found))

    def shortfall(self, state: State) -> float:
        """The factor by which short proximal steps understate the reduction that is left."""
        return 5 if state.objective.terms else self.rigor

    def _step_length(self, state: State) -> tuple[Array, float]:
        """A gradient, and the length of the proximal step that the damping suggests for it."""
        goal, gradient = state.objective, state.tangent(state.gradient(self._width))
        stretch = np.sum(images_of(goal.data, gradient) ** 2) / np.sum(gradient**2).clip(1e-300)
        stretch = stretch / len(goal.data) or self.spectrum.values.mean()
        return gradient, 1 / (self.damping / state.give * stretch + 2 * goal.strength)

    def _proximal(self, state: State, gradient: Any, length: float) -> Array | None:
        """The end of a proximal gradient step, or None if no feasible one was found."""
        goal, target = state.objective, state.matrix - length * gradient
        if not goal.terms:
            return target
        problem = Proximal(target, state.normal, length, goal.terms)
        if all(map(is_named, goal.terms)):
            found = by_thresholds(problem)
        else:
            solution = self.log.solve(problem)
            found = _thresholded(solution["matrix"], 1e-8) if solution.status.ok else None
        return None if found is None or worst_violation(goal.terms, found) > FEASIBLE else found


@dataclass
class AsWritten:
    """Stands for a ``Stepper``, and hands each round to ``solve``."""

    log: SolveLog
    spectrum: Spectrum
    solve: Callable[[State, float, str], Steps]

    def descent(self, state: State, tol: float, phase: str, **_: bool) -> Steps:
        return self.solve(state, tol, phase)


class Subgradient(Stepper):
    """Equation 15: a proximal subgradient step, with no surrogate."""

    def _propose(self, state: State) -> Proposal:
        length = self.learn_rate / self.damping
        matrix = self._proximal(state, state.projected_gradient, length)
        predicted = np.inf if matrix is None else np.sum((matrix - state.matrix) ** 2) / length
        # At a kink the steps shrink to nothing, which proves nothing.
        trial = _trial(state.objective, matrix, predicted, Status.CONVERGED)
        return replace(trial, restraint=self.damping)


class _Search(Stepper):
    """Solves the surrogate for the shares of some directions."""

    @abstractmethod
    def _directions(self, state: State) -> Directions: ...

    @abstractmethod
    def _moved(self, state: State, shares: Array, steps: Array) -> Array: ...

    def _propose(self, state: State) -> Proposal:
        directions = self._directions(state)
        if not np.any(directions.steps**2 > 1e-280):  # what underflows is no direction
            return Proposal(state, state.value, 0.0) if len(directions.steps) else Proposal(None)
        self.clock.check()
        model = self.build(state, directions, self.damping, self._width)
        solution = self.log.solve(model.subproblem)
        if not solution.values:
            return Proposal(None, status=solution.status)
        matrix = self._moved(state, model.coefficients @ solution["x"], directions.steps)
        predicted = model.level * (model.at_rest - solution.objective)
        return _trial(state.objective, matrix, predicted, solution.status)


class Basis(_Search):
    """Δ combines recent gradients and steps. It suits a P with no terms."""

    def _directions(self, state: State) -> Directions:
        goal, factor = state.objective, self.damping / state.give
        shift = 2 * goal.strength + self.floor * factor * self.spectrum.values.mean()
        for gradient in (state.projected_gradient, state.tangent(state.gradient(self._width))):
            self._remember(goal, state.tangent(self.spectrum.solve(gradient, factor, shift)))
        steps, moves = zip(*self._recent, strict=True)
        return Directions(np.stack(steps), np.hstack(moves))

    def _moved(self, state: State, shares: Array, steps: Array) -> Array:
        step = (shares @ steps).reshape(state.matrix.shape)
        self._remember(state.objective, step)
        return state.matrix + step

    def suggest(self, state: State, step: Array) -> None:
        super().suggest(state, step)
        self._remember(state.objective, step)

    def _remember(self, goal: Objective, step: Array) -> None:
        self.clock.check()
        self._recent.append((step.ravel(), _moves(goal, [step])))


class Blend(_Search):
    """P + Δ blends recent proximal points, which all meet the terms."""

    def _directions(self, state: State) -> Directions:
        goal, (gradient, length) = state.objective, self._step_length(state)
        for multiple in (1, 8, 64) if all(map(is_named, goal.terms)) else (8,):
            found = self._proximal(state, gradient, multiple * length)
            if found is not None:
                self._remember(goal, found, images_of(goal.data, found))
        if isinstance(goal.gauge, Sphere):
            self._follow(state)
        if not self._recent:
            return Directions(np.zeros(0), np.zeros(0))
        points, images, penalties = map(np.array, zip(*self._recent, strict=True))
        steps = (points - state.matrix).reshape(len(points), -1)
        moving = np.abs(steps).max(axis=1) > 1e-12 * np.abs(state.matrix).max()
        if not moving.any():
            return Directions(0 * steps, 0 * steps)
        moves = (images[moving] - state.view.images).swapaxes(0, 1)
        moves = moves.reshape(len(goal.data), moving.sum(), -1)
        return Directions(steps[moving], moves, charges=penalties[moving] - state.penalty)

    def _remember(self, goal: Objective, point: Array, images: Array) -> None:
        self._recent.append((point, images, total_penalty(goal.terms, point)))

    def _moved(self, state: State, shares: Array, steps: Array) -> Array:
        shares = np.where(shares > 1e-6, shares, 0)
        shares /= shares.sum() if shares.sum() > 1 - 1e-6 else 1
        moves = steps.reshape(-1, *state.matrix.shape)
        blend = state.matrix + np.tensordot(shares, moves, 1)
        if any(is_named(term, "nuclear") for term in state.objective.terms):
            blend = _at_low_rank(state, blend, np.linalg.matrix_rank(state.matrix + moves))
        return _thresholded(blend, 1e-14)

    def _follow(self, state: State) -> None:
        """Scale the points onto the sphere's new tangent plane, and keep those still feasible."""
        goal, recent = state.objective, list(self._recent)
        self._recent.clear()
        for point, images, _ in recent:
            scale = goal.gauge.level / np.vdot(point, state.matrix)
            if worst_violation(goal.terms, scale * point) <= FEASIBLE:
                self._remember(goal, scale * point, scale * images)


class WholeSpace(_Search):
    """All of Δ is the variable, and the terms are declared in the step."""

    def begin(self, state: State, again: bool) -> State:
        return super().begin(state, again=False)

    def shortfall(self, state: State) -> float:
        return self.rigor

    def _directions(self, state: State) -> Directions:
        goal = state.objective
        steps = null_space(state.normal.reshape(1, -1)).T
        return Directions(steps, _moves(goal, steps), goal.terms)

    def _moved(self, state: State, shares: Array, steps: Array) -> Array:
        matrix = state.matrix + (shares @ steps).reshape(state.matrix.shape)
        return _thresholded(matrix, 1e-6) if state.objective.terms else matrix


def _trial(goal: Objective, matrix: Any, predicted: float, status: Status) -> Proposal:
    matrix = None if matrix is None else goal.gauge.retract(matrix)
    if matrix is None or worst_violation(goal.terms, matrix) > FEASIBLE:
        return Proposal(None, np.inf, predicted, status)
    trial = goal.at(matrix)
    return Proposal(trial, trial.value, predicted, status)


def _thresholded(matrix: Array, share: float) -> Array:
    """Round-off and solvers leave tiny entries where the terms ask for zeros."""
    return np.where(np.abs(matrix) < share * np.abs(matrix).max(), 0, matrix)


def _at_low_rank(state: State, blend: Array, ranks: Array) -> Array:
    """Blending raises the rank to second order, so cut it back: to the state's, or by one more.

    It rises only if the blended points' ``ranks`` all do. At rank p all subspaces would coincide.
    """
    goal, rank = state.objective, max(np.linalg.matrix_rank(state.matrix), ranks.min())
    may_fall = rank > max(ranks.min(), goal.data.shape[1] + 1)
    axes = np.linalg.svd(blend, full_matrices=False)[2]
    trials = [blend @ axes[:kept].T @ axes[:kept] for kept in range(rank - may_fall, rank + 1)]
    return min(trials, key=lambda matrix: goal.at(goal.gauge.retract(matrix)).value)


def _moves(goal: Objective, steps: Any) -> Array:
    """The images of flat ``steps``, shaped (n, B, p·d)."""
    images = [images_of(goal.data, step.reshape(goal.gauge.anchor.shape)) for step in steps]
    return np.stack(images, axis=1).reshape(len(goal.data), len(steps), -1)
