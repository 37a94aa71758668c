"""From a solver's answer to a QP, by its active set, to the exact one and on to Newton's step."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.forms import MatrixQP
from ..._modeling.result import Solution, Status
from ..._solvers.choice import Auto
from .faces import Face, face_of

_GUESSES, _EXACT = 4, 1e-11
_SHARES = (0, 1e-5, 1e-3, 1e-2, 1e-1)  # of what made a Hessian convex, which Newton's step may keep


class Polished(Auto):
    """``"auto"``, whose answers to the QPs of a ``Problem`` are then made exact.

    Near a solution the active rows no longer change, so those of the last QP are tried first.
    """

    _active: Array = np.zeros(0, dtype=bool)

    def solve(self, subproblem: Any, patient: bool = True) -> Solution:
        if (qp := subproblem._matrices) is None:
            return super().solve(subproblem, patient)
        clock, face = Deadline(), face_of(qp)
        x, y = np.zeros(len(qp.linear)), np.zeros(len(qp.offsets))
        guess = self._active if len(self._active) == len(y) else qp.offsets > -_EXACT
        if exact := _active_set(face, x, y, guess):
            solution = Solution({}, Status.CONVERGED, solver="active set", solve_time=clock.elapsed)
        else:
            solution = super().solve(subproblem, patient)
            if not solution.values or solution.status is Status.INACCURATE:
                return solution
            x, y = solution["x"], subproblem.multipliers(solution)
            self._active = y > 0
            if not (exact := _active_set(face, x, y, y > -(qp.rows @ x + qp.offsets))):
                return solution
            solution = replace(solution, solver=f"{solution.solver} with polish")
        x, y = exact
        self._active = y > 0
        return replace(solution, values={"x": x}, duals=(y,), status=Status.CONVERGED)


def _active_set(face: Face, x: Array, y: Array, guess: Array) -> tuple[Array, Array] | None:
    """The primal-dual active-set method, if each of a few guesses is nearer and the last right."""
    qp, errors = face.qp, np.inf
    equal = np.arange(len(y)) < qp.equalities
    active = equal | guess
    for _ in range(_GUESSES):
        try:
            face.hold(active)
        except RuntimeError:  # singular
            break
        found, duals = face.solution(x, y)
        rows, noise = qp.rows @ found + qp.offsets, _EXACT * (1 + np.abs(found).max())
        negative = ~equal & (duals < -_EXACT * (1 + np.abs(duals).max(initial=0)))
        broken = ~(np.where(active, np.abs(rows), rows) <= noise)
        before, errors = errors, int(np.sum(negative | broken))
        if not errors:
            return found, np.where(equal, duals, np.maximum(duals, 0))
        if errors > before:
            break
        active = (active | broken) & ~negative & (equal | (rows > -noise))
    return None


def towards_newton(qp: MatrixQP, exact: Any, x: Array, y: Array) -> tuple[Array, Array]:
    """From the answer (x, y) of a convex ``qp``, towards that with the ``exact`` Hessian.

    That need only be convex along the active rows (Morales, Nocedal and Wu). A hanging chain then
    takes 13 steps, and not 189.
    """
    equal = np.arange(len(y)) < qp.equalities
    for share in _SHARES:
        model = replace(qp, quadratic=exact + share * (qp.quadratic - exact))
        face = face_of(model)
        with suppress(RuntimeError):
            face.hold(equal | (y > 0))
            if face.has_minimum:
                break
    else:
        return x, y
    gradient = model.linear + model.quadratic @ x

    def gain(found: Array) -> float:
        return -(gradient + model.quadratic @ (found - x) / 2) @ (found - x)

    found, duals = face.solution(x, y)
    rises, room = qp.rows @ (found - x), -(qp.rows @ x + qp.offsets).clip(max=0)
    blocks = ~face.active & (rises > room)
    length = (room[blocks] / rises[blocks]).min(initial=1)
    found, duals = x + length * (found - x), y + length * (duals - y)
    other = _active_set(face, x, y, face.active) if blocks.any() else None
    if other and gain(other[0]) > gain(found):
        return other
    return (found, np.where(equal, duals, duals.clip(0))) if gain(found) > 0 else (x, y)
