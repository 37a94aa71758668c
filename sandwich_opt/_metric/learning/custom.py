"""A user's own ``objective(near, gaps)``, in place of the built-in risk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.views import VectorView
from ..._problem.atoms import robust_atoms
from ..._problem.graph.formula import Formula, Point, Written
from .objective import Objective, State


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomObjective(Objective):
    """``function`` of each target pair's distance, and of each triplet's near less far.

    ``settled`` holds the scale of each robust loss in it.
    """

    function: Callable[[cp.Expression, cp.Expression], Any]
    settled: Sequence[float] = ()

    @cached_property
    def arguments(self) -> sparse.csr_array:
        """From the pairs' distances to ``near`` and ``gaps``, stacked."""
        return sparse.vstack([self.hinges.near, self.hinges.push], format="csr")

    def risk(self, distances: Any) -> cp.Expression:
        return self._declared(self.hinges.near @ distances, self.hinges.push @ distances)

    def _declared(self, near: cp.Expression, gaps: cp.Expression) -> cp.Expression:
        try:
            found = self.function(near, gaps)
        except Exception as error:
            raise ValueError(
                f"objective failed on the CVXPY vectors near ({near.size} target pairs) and gaps "
                f"({gaps.size} triplets): {error}"
            ) from error
        if not isinstance(found, cp.Expression) or found.size != 1 or not found.variables():
            raise ValueError(
                f"objective must return a scalar CVXPY expression of near or gaps, got {found!r}."
            )
        if set(found.variables()) - {*near.variables(), *gaps.variables()}:
            raise ValueError("objective makes variables of its own, so it cannot be evaluated.")
        for atom, scale in zip(robust_atoms(found), self.settled, strict=False):
            atom.pin(scale)
        return cp.sum(found) if found.ndim else found

    @cached_property
    def written(self) -> Written:
        both, count = cp.Variable(self.arguments.shape[0]), self.hinges.near.shape[0]
        return Written(cp.Minimize(self._declared(both[:count], both[count:])), [])

    @cached_property
    def formula(self) -> Formula:
        """With no domain or bound: a point outside one just has no finite risk."""
        formula = Formula(self.written).variant([])
        formula.is_bounded = False
        return formula

    def state(self, matrix: Array, view: VectorView) -> "CustomState":
        return CustomState(self, matrix, view)

    def started(self, matrix: Array, view: VectorView, multiple: float) -> State:
        state = self.state(matrix, view)
        if not np.isfinite(state.risk):
            raise ValueError(
                "objective is not finite at the start. Note that gaps can be negative."
            )
        self.written.variables[0].value = state.point.x
        atoms = robust_atoms(self.written.objective.expr)
        settled = [atom.loss.scale_for(np.asarray(atom.args[0].value).clip(0)) for atom in atoms]
        state = self.with_scales(settled).state(matrix, view)
        scale = float(np.abs(state.pair_weights(0.0)) @ state.distances)
        # Far-apart classes leave a smooth risk all but zero, and its digits are not worth chasing.
        tied = state.point.x * (np.arange(len(state.point.x)) < self.hinges.near.shape[0])
        at_stake = abs(state.point.moved(tied).objective - state.risk)
        if np.isfinite(at_stake):
            scale = max(scale, 1e-4 * at_stake)
        return replace(state.objective, scale=scale or 1.0).state(matrix, view)

    def scales(self) -> list[float]:
        return list(self.settled)

    def with_scales(self, scales: Sequence[float]) -> "CustomObjective":
        return replace(self, settled=scales)


class CustomState(State):
    objective: CustomObjective

    @cached_property
    def point(self) -> Point:
        return Point(self.objective.formula, self.objective.arguments @ self.distances)

    @cached_property
    def risk(self) -> float:
        return self.point.objective if np.isfinite(self.point.objective) else np.inf

    def pair_weights(self, width: float) -> Array:
        gaps = np.arange(len(self.point.x)) >= len(self.point.x) - len(self.slacks)
        shifts = (-width / 3, width / 3) if width else ()
        points = [self.point, *(self.point.moved(self.point.x + s * gaps) for s in shifts)]
        slopes = [each.gradient() for each in points if each.is_finite or each is self.point]
        return np.mean(slopes, axis=0) @ self.objective.arguments

    @cached_property
    def row_weights(self) -> Array:
        """The objective's slope in each gap, relative to the steepest."""
        steepness = np.abs(self.point.gradient()[-len(self.slacks) :])
        return steepness / (steepness.max() or 1.0)
