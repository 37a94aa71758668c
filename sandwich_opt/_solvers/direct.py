"""Specialised solvers for the standard QPs. They skip CVXPY, and are tested against it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from .._modeling.checks import Array, UnsupportedError
from .._modeling.deadline import Deadline
from .._modeling.forms import HingeQP, OneClassQP, SelectionQP
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem
from .base import BuiltinSolver, judge
from .matrices import solve_piqp

Outcome = tuple[Array, Status, int, tuple[Any, ...]]  # point, status, iterations, duals


class _Specialised(BuiltinSolver):
    forms: ClassVar[tuple[type[Subproblem], ...]]

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def refusal(self, subproblem: Subproblem) -> str | None:
        if type(subproblem) in self.forms:  # a subclass may declare something else
            return None
        known = ", ".join(form.__name__ for form in self.forms)
        return (
            f"{self.name} cannot take {type(subproblem).__name__}: it implements only {known}. "
            "Use 'auto' or a CVXPY solver."
        )

    def solve(self, subproblem: Subproblem) -> Solution:
        if reason := self.refusal(subproblem):
            raise UnsupportedError(reason)
        return self.in_time(self._order(subproblem), lambda clock: self._solve(subproblem, clock))

    def _order(self, qp: Any) -> int:
        """Of the largest matrix that it factorises."""
        return 0

    def _solve(self, subproblem: Subproblem, clock: Deadline) -> Solution:
        point, status, iterations, duals = self._run(subproblem, clock)
        variable, objective, violation = _measure(subproblem, point)
        solution = Solution(
            {variable: point},
            status,
            objective,
            violation,
            duals,
            solver=self.name,
            raw_status=str(status),
            iterations=iterations,
            solve_time=clock.elapsed,
        )
        return judge(solution, subproblem, self.tol)

    def _run(self, qp: Any, clock: Deadline) -> Outcome:
        raise NotImplementedError


def _measure(qp: Any, x: Array) -> tuple[str, float, float]:
    """``Subproblem.evaluate`` in NumPy, because declaring takes longer than solving."""
    if isinstance(qp, OneClassQP):
        violation = max(abs(x.sum() - 1), -x.min(), (x - qp.caps).max())
        return "alpha", float(x @ qp.gram @ x - qp.scores @ x), float(violation)
    if isinstance(qp, HingeQP):
        hinges = np.maximum(qp.offsets + qp.slopes @ x, 0).sum()
        return "x", float(x @ x / 2 + qp.gradient @ x + hinges), 0.0
    shortfall = (qp.reach - qp.signed_points @ x).max(initial=0)
    return "w", float(x @ x / 2), float(shortfall / max(1, qp.reach.max()))


@dataclass
class Direct(_Specialised):
    """Dense interior-point methods: PIQP's, and one that exploits the hinges' structure."""

    forms = (OneClassQP, HingeQP, SelectionQP)

    def _order(self, qp: Any) -> int:
        if isinstance(qp, OneClassQP):
            return len(qp.scores)
        return len(qp.gradient) if isinstance(qp, HingeQP) else qp.signed_points.shape[1]

    def _run(self, qp: Any, clock: Deadline) -> Outcome:
        if isinstance(qp, HingeQP):
            return self._hinges(qp, clock)
        size = self._order(qp)
        if isinstance(qp, OneClassQP):
            arrays = {"P": 2 * qp.gram, "c": -qp.scores, "A": np.ones((1, size)), "b": np.ones(1)}
            arrays |= {"x_l": np.zeros(size), "x_u": np.where(qp.caps < 1, qp.caps, np.inf)}
        else:
            arrays = {"P": np.eye(size), "c": np.zeros(size)}
            arrays |= {"G": qp.signed_points, "h_l": qp.reach}
        found, status = solve_piqp(arrays, self.tol / 100, self.max_iter or 100, clock)
        duals = (found.y[0], found.z_bl, found.z_bu) if isinstance(qp, OneClassQP) else (found.z_l,)
        return np.array(found.x), status, found.info.iter, tuple(map(np.array, duals))

    def _hinges(self, qp: HingeQP, clock: Deadline) -> Outcome:
        """Mehrotra's method on the conditions x + g + Jᵀu = 0, with 0 ≤ u ≤ 1.

        The Newton matrix is I + JᵀDJ, so an iteration is linear in the number of hinges.
        """
        g, a, J = qp.gradient, qp.offsets, qp.slopes
        bounds = np.full((2, len(a)), 0.5)  # u and 1 − u
        x = np.zeros(len(g))
        prices = np.maximum([-a, a], 0) + np.abs(a).mean() + np.abs(J @ g).mean() + 1e-9
        sign = np.array([[1.0], [-1.0]])
        for iteration in range(self.max_iter or 100):
            slack, residual = a + J @ x, x + g + bounds[0] @ J
            gap = np.maximum(slack, 0).sum() - bounds[0] @ slack + residual @ residual / 2
            if gap <= self.tol * (1 + x @ x / 2):
                return x, Status.CONVERGED, iteration, (bounds[0],)
            if not clock.before():
                return x, Status.TIME_LIMIT, iteration, (bounds[0],)
            ratio = prices / bounds
            scaling = 1 / ratio.sum(axis=0)
            factor, failed = dpotrf(np.eye(len(g)) + (J.T * scaling) @ J)
            if failed or not np.isfinite(factor).all():
                return x, Status.FAILED, iteration, (bounds[0],)
            mean, target = np.mean(bounds * prices), np.zeros_like(bounds)
            for _ in ("predictor", "corrector"):
                right = scaling * (slack + target[0] - target[1])
                step = -dpotrs(factor, residual + right @ J)[0]
                move = sign * (right + scaling * (J @ step))
                change = target - prices - ratio * move
                length = 0.995 / max(0.995, -(move / bounds).min(), -(change / prices).min())
                after = np.mean((bounds + length * move) * (prices + length * change))
                target = (mean * (after / mean) ** 3 - move * change) / bounds
            x, bounds, prices = x + length * step, bounds + length * move, prices + length * change
        return x, Status.MAX_ITER, iteration + 1, (bounds[0],)


@dataclass
class Coordinate(_Specialised):
    """The closed-form dual updates αᵢ ← clip(αᵢ + (ρᵢ − sᵢwᵀxᵢ)/‖xᵢ‖²), most violated first."""

    forms = (SelectionQP, HingeQP)

    def _run(self, qp: Any, clock: Deadline) -> Outcome:
        if isinstance(qp, SelectionQP):
            rows, floors, cap = qp.signed_points, qp.reach, np.inf
            w = np.zeros(rows.shape[1])
        else:  # a hinge is a soft constraint, whose multiplier is at most 1
            rows, floors, cap = -qp.slopes, qp.offsets, 1.0
            w = -qp.gradient
        squares = np.maximum(np.einsum("ij,ij->i", rows, rows), 1e-300)
        alpha = np.zeros(len(rows))
        for iteration in range(1, 1 + (self.max_iter or 20_000)):
            moves = np.clip(alpha + (floors - rows @ w) / squares, 0, cap) - alpha
            i = np.argmax(moves**2 * squares)
            if abs(moves[i]) * np.sqrt(squares[i]) <= self.tol / 10:
                return w, Status.CONVERGED, iteration, (alpha,)
            if not clock.before():
                return w, Status.TIME_LIMIT, iteration, (alpha,)
            alpha[i] += moves[i]
            w = w + moves[i] * rows[i]
        return w, Status.MAX_ITER, iteration, (alpha,)
