"""The L-BFGS phase, which begins a descent before the solver's steps finish it.

Thousands of hinges add up to a nearly smooth valley. A subproblem has its kinks but not its
curvature, so it crawls along it. These steps learn that curvature, and cost a third as much.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..._drivers.lbfgs import Sample, lbfgs
from ..._drivers.loop import Step
from ..._modeling.checks import Array
from ..sets.spectrum import Spectrum
from .objective import State

_FLOOR = 10.0  # under the spectrum, in multiples of its mean
_FIRMEST, _MULTIPLES = 0.3, (100, 60, 35, 20, 10, 4)  # the greatest strength, and those on the way
_STEPS_EACH, _STEPS = 6, 60
_MEMORY, _LONGEST = 8, 100  # pairs
_AFFORDABLE = 300_000  # the memory's pairs, times the entries of P or a step's distances


def lbfgs_steps(
    start: State,
    spectrum: Spectrum,
    tol: float,
    limit: int | None,
    floor: float = _FLOOR,
    memory: int = _MEMORY,
) -> Iterator[Step]:
    """The steps after ``start``. The data's spectrum gives the inverse Hessian's first estimate."""
    shape, shift = start.matrix.shape, floor * spectrum.values.mean()

    def sample(state: State) -> Sample:
        return Sample(state.matrix.ravel(), state.value, state.projected_gradient.ravel(), at=state)

    def function(x: Array) -> Sample:
        move = start.tangent(x.reshape(shape) - start.matrix)  # or round-off would leave the gauge
        return sample(start.objective.at(start.matrix + move))

    def steered(gradient: Array) -> Array:
        return start.tangent(spectrum.solve(gradient.reshape(shape), 1.0, shift))

    guess = LinearOperator((start.matrix.size,) * 2, steered, dtype=float)
    for each in islice(lbfgs(function, sample(start), guess, tol, memory), limit):
        yield Step(each.at, each.value, "L-BFGS")


def long_memory(state: State) -> int:
    """Only a long one learns the kinks of a few hinges (Lewis and Overton). Many hide them."""
    work = max(state.matrix.size, len(state.distances))
    return int(np.clip(_AFFORDABLE // work, _MEMORY, _LONGEST))


def restarted(state: State, spectrum: Spectrum, tol: float, floor: float) -> Iterator[Step]:
    """With a long memory, and afresh after each run that gains. A kink can end one early."""
    before, memory = np.inf, long_memory(state)
    while before - state.value > tol * state.objective.size(state.value):
        before = state.value
        for step in lbfgs_steps(state, spectrum, tol / 100, None, floor, memory):
            state = step.point
            yield step


def lbfgs_phase(state: State, spectrum: Spectrum, tol: float) -> Iterator[Step]:
    """From the start P₀, the strength is first great and then relaxed.

    Under a weak one the first steps discard whole directions at once, and often the wrong ones.
    """
    goal = state.objective
    strengths = [
        each * goal.strength for each in _MULTIPLES if 0 < each * goal.strength <= _FIRMEST
    ]
    for strength in strengths if np.array_equal(state.matrix, goal.gauge.anchor) else ():
        firm = replace(goal, strength=strength).state(state.matrix, state.view)
        for step in lbfgs_steps(firm, spectrum, tol, _STEPS_EACH):
            state = goal.state(step.point.matrix, step.point.view)
            yield Step(state, state.value, step.phase)
    yield from lbfgs_steps(state, spectrum, tol, _STEPS)
