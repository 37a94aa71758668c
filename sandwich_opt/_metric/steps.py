"""The P-step: choose the directions, solve the surrogate over them, and propose the result."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import null_space

from .._drivers.descent import Proposal
from .._modeling.checks import Array
from .._modeling.limits import limits
from .._modeling.linalg import complete, leading_signs
from .._modeling.result import Status
from .._modeling.terms import total_penalty, worst_violation
from .._modeling.views import images_of
from .._solvers.ledger import Ledger
from .objective import Objective, State
from .proximal import Threshold, is_named
from .subproblems import Proximal
from .surrogate import Directions, build, sample_hinges

FEASIBLE = 1e-6
#: A step is judged on the true objective, so its subproblem needs few digits.
STEP_TOL = 1e-4
LEADING = 256  # principal directions that steer the steps
_MEMORY = 12


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The non-zero eigenpairs of the data's second moment ΣHᵢHᵢᵀ/n."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, data: Array) -> "Spectrum":
        rows = data.reshape(-1, data.shape[2])
        wide = len(rows) < rows.shape[1]
        values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
        kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
        values, vectors = values[kept], vectors[:, kept]
        return cls(values / len(data), rows.T @ vectors / np.sqrt(values) if wide else vectors)

    def leading(self, count: int) -> "Spectrum":
        return Spectrum(self.values[:count], self.vectors[:, :count])

    def holds(self, matrices: Iterable[Array]) -> bool:
        """Whether the eigenvectors span these matrices' columns."""
        return all(np.allclose(self.vectors @ (self.vectors.T @ each), each) for each in matrices)

    def diagonal(self) -> "Spectrum":
        """The spectrum of the data's coordinates along the eigenvectors."""
        return Spectrum(self.values, np.eye(len(self.values)))

    def principal(self, count: int, whiten: float) -> Array:
        """The leading directions, each divided by its singular value to the power ``whiten``."""
        values, vectors = self.values[:count], self.vectors[:, :count]
        vectors = vectors * leading_signs(vectors)
        if count > len(values):  # the data do not reach the rest, so any will do
            vectors = complete(vectors, count)
            values = np.pad(values, (0, count - len(values)), mode="edge")
        return vectors * np.maximum(values / values[0], 1e-6) ** (-whiten / 2)

    def solve(self, right: Array, factor: float, shift: float) -> Array:
        """About (factor·moment + shift·I)⁻¹·right: the eigenvalues left out count as the least."""
        top = self.leading(LEADING)
        inverse = 1 / (factor * top.values + shift)
        change = (inverse - inverse[-1])[:, None] * (top.vectors.T @ right)
        return inverse[-1] * right + top.vectors @ change


@dataclass
class Stepper:
    """Proposes P-steps. ``form`` is the subproblem's class, or None for a subgradient step.

    ``full`` makes all of Δ the variable. Otherwise Δ combines recent gradients and steps or,
    if there are terms, blends recent proximal points, which are all feasible.
    """

    ledger: Ledger
    spectrum: Spectrum
    form: Any
    full: bool
    learn_rate: float
    rng: np.random.Generator
    patient: bool = False
    damping: float = 30.0
    _recent: deque = field(default_factory=lambda: deque(maxlen=_MEMORY))
    _width: float = 0.1  # how far the slacks moved in the last step
    _state: State | None = None
    _gradient: Any = None

    def fresh(self) -> "Stepper":
        """The same settings, with no memory of earlier steps."""
        return Stepper(
            self.ledger,
            self.spectrum,
            self.form,
            self.full,
            self.learn_rate,
            self.rng,
            self.patient,
        )

    def propose(self, state: State, damping: float) -> Proposal:
        goal, self.damping = state.objective, damping
        if state is not self._state:
            self._arrive(state)
        if self.form is None:
            length = self.learn_rate / damping
            matrix = self.proximal(goal, state.matrix - length * self._gradient, length)
            promised = np.inf if matrix is None else np.sum((matrix - state.matrix) ** 2) / length
            return self._trial(goal, matrix, promised, Status.CONVERGED)
        charges = None
        if self.full:
            directions = self._whole_space(goal)
        elif goal.terms:
            directions, charges = self._candidates(state)
        else:
            directions = self._search_basis(state)
        if not directions.steps.any():
            return Proposal(state, state.value, 0.0) if len(directions.steps) else Proposal(None)
        sample = sample_hinges(state, self._width, self.rng)
        terms = goal.terms if self.full else ()
        model = build(state, self._gradient, directions, sample, damping, self.form, terms, charges)
        solution = self.ledger.solve(model.subproblem)
        if not solution.values:
            return Proposal(None, status=solution.status)
        shares = model.coefficients @ solution["x"]
        if charges is not None:
            shares = np.where(shares > 1e-6, shares, 0)
            shares /= shares.sum() if shares.sum() > 1 - 1e-6 else 1
        step = (shares @ directions.steps).reshape(state.matrix.shape)
        matrix = state.matrix + step
        if goal.terms:  # round-off and solvers leave dust where the terms ask for zeros
            matrix[np.abs(matrix) < (1e-6 if self.full else 1e-14) * np.abs(matrix).max()] = 0
        elif not self.full:
            self._remember(goal, step)
        promised = model.level * (model.at_rest - solution.objective)
        return self._trial(goal, matrix, promised, solution.status)

    def _trial(self, goal: Objective, matrix: Any, promised: float, status: Status) -> Proposal:
        if matrix is None or worst_violation(goal.terms, matrix) > FEASIBLE:
            return Proposal(None, promised=promised, status=status)
        trial = goal.at(matrix)
        return Proposal(trial, trial.value, promised, status)

    def _arrive(self, state: State) -> None:
        last = self._state
        if last is not None and last.objective is state.objective:
            self._width = max(float(np.mean(np.abs(state.slacks - last.slacks))), 1e-9)
        self._state, self._gradient = state, state.objective.tangent(state.gradient())

    def _smoothed_gradient(self, state: State) -> Array:
        """Hinges near their kink count in part: plain subgradients would zigzag there."""
        active = np.clip(0.5 + state.slacks / self._width, 0, 1)
        return state.objective.tangent(state.gradient(active))

    def _curvature(self, state: State) -> float:
        return self.damping / (state.view.typical_size() * state.objective.unit)

    def _remember(self, goal: Objective, step: Array) -> None:
        self._recent.append((step.ravel(), images_of(goal.data, step).reshape(len(goal.data), -1)))

    def _search_basis(self, state: State) -> Directions:
        goal, factor = state.objective, self._curvature(state)
        # Subspaces reach better minima if the faintest directions are not boosted in full.
        floor = 0.3 if goal.anchor.any() else 1e-3
        shift = 2 * goal.strength + floor * factor * self.spectrum.values.mean()
        if self.patient:  # nearer the gradient flow: slower, but it tends to end lower
            shift += 18 * goal.strength
        for gradient in (self._gradient, self._smoothed_gradient(state)):
            self._remember(goal, goal.tangent(self.spectrum.solve(gradient, factor, shift)))
        steps, moves = zip(*self._recent, strict=True)
        return Directions(np.stack(steps), np.stack(moves, axis=1))

    def _whole_space(self, goal: Objective) -> Directions:
        return _directions(goal, null_space(goal.anchor.reshape(1, -1)).T)

    def step_length(self, state: State) -> tuple[Array, float]:
        """A gradient, and the length of the proximal step that the damping suggests for it."""
        goal, gradient = state.objective, self._smoothed_gradient(state)
        stretch = np.sum(images_of(goal.data, gradient) ** 2) / np.sum(gradient**2).clip(1e-300)
        stretch = stretch / len(goal.data) or self.spectrum.values.mean()
        return gradient, 1 / (self._curvature(state) * stretch + 2 * goal.strength)

    def _candidates(self, state: State) -> tuple[Directions, Array]:
        goal, (gradient, length) = state.objective, self.step_length(state)
        multiples = (1, 8, 64) if all(map(is_named, goal.terms)) else (8,)
        for multiple in multiples:
            found = self.proximal(
                goal, state.matrix - multiple * length * gradient, multiple * length
            )
            if found is not None:
                self._recent.append((found, total_penalty(goal.terms, found)))
        steps = np.array([(found - state.matrix).ravel() for found, _ in self._recent])
        charges = np.array([penalty - state.penalty for _, penalty in self._recent])
        moving = np.abs(steps).max(axis=-1, initial=0) > 1e-12 * np.abs(state.matrix).max()
        if not moving.any():
            return Directions(0 * steps, 0 * steps), charges
        return _directions(goal, steps[moving]), charges[moving]

    def proximal(self, goal: Objective, target: Array, length: float) -> Array | None:
        """The proximal point of the terms, or None if no feasible one was found."""
        if not goal.terms:
            return goal.anchor + goal.tangent(target - goal.anchor)
        solver = Threshold() if all(map(is_named, goal.terms)) else None
        solution = self.ledger.solve(Proximal(target, goal.anchor, length, goal.terms), solver)
        if not solution.values or not solution.status.ok:
            return None
        found = solution["matrix"]
        found = found if solver else np.where(np.abs(found) < 1e-8 * np.abs(found).max(), 0, found)
        return found if worst_violation(goal.terms, found) <= FEASIBLE else None

    def restart(self, goal: Objective) -> None:
        """Keep what still helps under a new objective."""
        self.damping = float(np.clip(self.damping, 0.1, 30))
        if goal.terms:
            self._recent.clear()


def check_whole_space(data: Array, width: int) -> None:
    (n, rank, features), size = data.shape, data.shape[2] * width
    entries = size * max(n * rank * width, 10 * features * width)
    limits.require("subproblem_entries", entries, "The full-space step", "Use search='basis'")


def _directions(goal: Objective, steps: Array) -> Directions:
    matrices = steps.reshape(-1, *goal.anchor.shape)
    moves = [images_of(goal.data, matrix).reshape(len(goal.data), -1) for matrix in matrices]
    return Directions(steps, np.stack(moves, axis=1))
