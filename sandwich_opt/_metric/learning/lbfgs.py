"""The L-BFGS phase, which begins a descent before the solver's steps finish it.

Thousands of hinges add up to a nearly smooth valley. A subproblem has its kinks but not its
curvature, so it crawls along it. These steps learn that curvature, and cost a third as much.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..._drivers.descent import Proposal, descend
from ..._drivers.lbfgs import Memory
from ..._drivers.loop import Step
from ..._modeling.checks import Array
from ..sets.spectrum import Spectrum
from .objective import State

_MEMORY, _FLOOR = 8, 10.0  # the floor is on the spectrum, in multiples of its mean
_FIRMEST, _MULTIPLES = 0.3, (100, 60, 35, 20, 10, 4)  # the greatest pull, and the pulls on the way
_STEPS_EACH, _STEPS = 6, 60


class LBFGS:
    """Proposes L-BFGS steps, and a shorter one after each rejection."""

    step: Array
    trial: Proposal

    def __init__(self, start: State, spectrum: Spectrum) -> None:
        shape, size, shift = start.matrix.shape, start.matrix.size, _FLOOR * spectrum.values.mean()

        def guess(gradient: Array) -> Array:
            """The inverse Hessian's first estimate, from the data's spectrum."""
            return start.tangent(spectrum.solve(gradient.reshape(shape), 1.0, shift))

        self.guess = LinearOperator((size, size), guess, dtype=float)
        self.memory = Memory(_MEMORY, size)
        self.last: State | None = None

    def __call__(self, state: State, _: float) -> Proposal:
        if state is self.last:  # to the bottom of the parabola through both values
            rise = self.trial.objective - state.value + 2 * self.trial.promised
            self.step = self.step * max(0.02, self.trial.promised / (rise or 1.0))
        else:
            if self.last is not None:
                change = state.projected_gradient - self.last.projected_gradient
                self.memory.add(self.step.ravel(), change.ravel(), self.guess)
            step = self.memory.times(gradient := state.projected_gradient.ravel(), self.guess)
            if not self.memory.count:  # with no curvature yet, aim for a twentieth of the value
                step *= 0.05 * state.value / (gradient @ step or 1.0)
            self.last, self.step = state, -step.reshape(state.matrix.shape)
        found = state.objective.at(state.matrix + self.step)
        predicted = -float(np.vdot(state.projected_gradient, self.step)) / 2
        self.trial = Proposal(found, found.value, predicted)
        return self.trial


def lbfgs_steps(state: State, spectrum: Spectrum, tol: float, limit: int) -> Iterator[Step]:
    """The steps after ``state``."""
    start = Step(state, state.value, "L-BFGS")
    steps = descend(start, LBFGS(state, spectrum), tol=tol, limit=limit)
    next(steps)
    return steps


def lbfgs_phase(state: State, spectrum: Spectrum, tol: float) -> Iterator[Step]:
    """From the start P₀, the pull is first firm and then relaxed.

    Under a weak one the first steps discard whole directions at once, and often the wrong ones.
    """
    goal = state.objective
    pulls = [each * goal.strength for each in _MULTIPLES if 0 < each * goal.strength <= _FIRMEST]
    for pull in pulls if np.array_equal(state.matrix, goal.gauge.anchor) else ():
        firm = replace(goal, strength=pull).state(state.matrix, state.view)
        for step in lbfgs_steps(firm, spectrum, tol, _STEPS_EACH):
            state = goal.state(step.point.matrix, step.point.view)
            yield Step(state, state.value, step.phase)
    yield from lbfgs_steps(state, spectrum, tol, _STEPS)
