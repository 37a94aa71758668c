"""The L-BFGS phase, which begins a descent before the solver's steps finish it.

Thousands of hinges add up to a nearly smooth valley. A subproblem has its kinks but not its
curvature, so it crawls along it. These steps learn that curvature, and cost a third as much.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._drivers.descent import Proposal, descend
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

    def __init__(self, spectrum: Spectrum) -> None:
        self.spectrum, self.pairs = spectrum, deque[tuple[Array, Array, float]](maxlen=_MEMORY)
        self.last: State | None = None

    def __call__(self, state: State, _: float) -> Proposal:
        if state is self.last:  # to the bottom of the parabola through both values
            rise = self.trial.objective - state.value + 2 * self.trial.promised
            self.step = self.step * max(0.02, self.trial.promised / (rise or 1.0))
        else:
            if self.last is not None:
                change = state.projected_gradient - self.last.projected_gradient
                if (curvature := np.vdot(self.step, change)) > 0:
                    self.pairs.append((self.step, change, curvature))
            self.last, self.step = state, -self._newton(state)
        found = state.objective.at(state.matrix + self.step)
        predicted = -float(np.vdot(state.projected_gradient, self.step)) / 2
        self.trial = Proposal(found, found.value, predicted)
        return self.trial

    def _newton(self, state: State) -> Array:
        """The two-loop recursion, about a first guess from the data's spectrum."""

        def guess(gradient: Array) -> Array:
            shift = _FLOOR * self.spectrum.values.mean()
            return state.objective.tangent(self.spectrum.solve(gradient, 1.0, shift))

        rest, shares = state.projected_gradient, []
        for step, change, curvature in reversed(self.pairs):
            shares.append(np.vdot(step, rest) / curvature)
            rest = rest - shares[-1] * change
        _, change, curvature = self.pairs[-1] if self.pairs else (None, rest, 0.05 * state.value)
        found = guess(rest) * (curvature / (np.vdot(change, guess(change)) or 1.0))
        for step, change, curvature in self.pairs:
            found = found + (shares.pop() - np.vdot(change, found) / curvature) * step
        return found


def lbfgs_steps(state: State, spectrum: Spectrum, tol: float, limit: int) -> Iterator[Step]:
    """The steps after ``state``."""
    steps = descend(Step(state, state.value, "L-BFGS"), LBFGS(spectrum), tol=tol, limit=limit)
    next(steps)
    return steps


def lbfgs_phase(state: State, spectrum: Spectrum, tol: float) -> Iterator[Step]:
    """From the start P₀, the pull is first firm and then relaxed.

    Under a weak one the first steps discard whole directions at once, and often the wrong ones.
    """
    goal = state.objective
    pulls = [each * goal.strength for each in _MULTIPLES if 0 < each * goal.strength <= _FIRMEST]
    for pull in pulls if np.array_equal(state.matrix, goal.anchor) else ():
        firm = replace(goal, strength=pull).state(state.matrix, state.view)
        for step in lbfgs_steps(firm, spectrum, tol, _STEPS_EACH):
            state = goal.state(step.point.matrix, step.point.view)
            yield Step(state, state.value, step.phase)
    yield from lbfgs_steps(state, spectrum, tol, _STEPS)
