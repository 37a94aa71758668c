"""Alternating proximal-gradient steps with inertia (iPALM, of Pock and Sabach)."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Formula, Point
from ..graph.nodes import Gather
from ..judge.residuals import ROUND_OFF, Scaling, residuals
from ..judge.units import block_units
from ..step.model import Multipliers
from ..step.separable import Separable
from .base import Compiled, Treatment, formula_of
from .run import Iterate, Iterates, Run

_DOUBLINGS = 50  # of a Lipschitz constant, after which no step descends


@dataclass(frozen=True)
class ProximalGradient(Compiled):
    """The variables take proximal-gradient steps in turn, with inertia. No solver is called.

    Each is extrapolated, takes a gradient step whose length is found by backtracking, and is then
    shrunk and projected. Inertia restarts if the objective rises. One of the method's steps has so
    many ``sweeps``, and each of those tries a Lipschitz constant that is ``relax`` times the last.
    """

    sweeps: int = 40
    relax: float = 0.9

    def steps(self, run: Run, point: Point) -> Iterates:
        blocks, point, tol = _Blocks(self, run), run.inside(point), run.tol
        state = blocks.begin(point)
        while (after := blocks.swept(state)) is not None:
            iterate = blocks.iterate(after)
            assert iterate.multipliers and iterate.scaling
            found = residuals(after.point, iterate.multipliers, iterate.scaling)
            is_settled = found.are_within(tol, run.feasible)
            yield replace(iterate, is_settled=is_settled)
            if np.array_equal(after.point.x, state.point.x) or tol < ROUND_OFF:
                break
            state, tol = after, tol / 10 if is_settled else tol
        return None

    def refusal(self, problem: Any) -> str | None:
        with np.errstate(all="ignore"):
            parts = Separable.of(formula_of(problem))
        return (
            None
            if parts
            else "it takes only a smooth objective with ℓ1 penalties, under bounds, balls and manifolds"
        )

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        for node in _Blocks(self, run).parts.orthants.hinges:
            yield *node.source, "kept", "a penalty on single entries, whose zeros are exact"  # type: ignore[misc]
        for each in (each for each in run.formula.conditions if each.constraints):
            yield each.constraints[0], len(each.constraints), "kept", "each step is projected on it"


@dataclass(frozen=True, eq=False)
class _State:
    """``before`` is the last x, ``count`` is that of the sweeps since a restart, and each block's
    gradient step is one over its ``lipschitz``.
    """

    point: Point
    before: Array
    lipschitz: Array
    count: int = 0


class _Blocks:
    def __init__(self, method: ProximalGradient, run: Run) -> None:
        parts = Separable.of(run.formula)
        assert parts
        self.method, self.run, self.parts = method, run, parts
        numbers = parts.smooth.variables.blocks
        places = [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]
        self.blocks = [slice(p[0], p[-1] + 1) if np.ptp(p) < len(p) else p for p in places]
        self.formulas = [_only_towards(parts.smooth, numbers == numbers[p[0]]) for p in places]

    def _units(self, x: Array) -> Array:
        return block_units(self.run.formula, x, self.run.natural, np.ones(len(x)))

    def begin(self, point: Point) -> _State:
        point = point.moved(self._proximal(point.x.copy(), slice(None), np.inf))
        units = self._units(point.x)
        slope = np.abs(point.gradient() * units).mean()
        return _State(
            point, point.x, np.array([slope / np.mean(units[b]) ** 2 or 1.0 for b in self.blocks])
        )

    def _proximal(self, x: Array, block: slice | Array, lipschitz: float) -> Array:
        """In place: the nearest point under the block's hinges, bounds, balls and manifolds."""
        formula, orthants, balls = self.parts.smooth, self.parts.orthants, self.parts.balls
        if orthants.kinked[block].any():
            below, above = orthants.left[block] / lipschitz, orthants.right[block] / lipschitz
            x[block] -= np.minimum(np.maximum(x[block], below), above)
        if formula.is_bounded:
            x[block] = np.clip(x[block], formula.lower[block], formula.upper[block])
        x[balls.index] /= np.maximum(balls.lengths(x) / balls.radii, 1)[balls.rows]
        return formula.variables.retract(x)

    def _descended(self, here: Point, block: Any, lipschitz: float) -> tuple[Point | None, float]:
        """One block's step, and the least constant tried whose parabola lies above it."""
        gradient = here.formula.variables.tangent(here.x, here.gradient())[block]
        for _ in range(_DOUBLINGS):
            x = here.x.copy()
            x[block] -= gradient / lipschitz
            there = Point(here.formula, self._proximal(x, block, lipschitz), here.smoothing)
            move = x[block] - here.x[block]
            above = here.objective + gradient @ move + lipschitz / 2 * (move @ move)
            if there.objective <= above + ROUND_OFF * abs(above):
                return there, lipschitz
            lipschitz *= 2
        return None, lipschitz

    def swept(self, state: _State) -> _State | None:
        x, before, lipschitz = state.point.x, state.before.copy(), state.lipschitz.copy()
        count, value, smoothing = state.count, np.inf, state.point.smoothing
        for _ in range(self.method.sweeps):
            for number, (block, formula) in enumerate(zip(self.blocks, self.formulas, strict=True)):
                ahead = x.copy()
                ahead[block] += count / (count + 3) * (x[block] - before[block])
                here, before[block] = (
                    Point(formula, formula.variables.retract(ahead), smoothing),
                    x[block],
                )
                if not here.is_finite:
                    here, count = Point(formula, x, smoothing), 0
                there, lipschitz[number] = self._descended(
                    here, block, self.method.relax * lipschitz[number]
                )
                if there is None:
                    return None
                x = there.x
            latest = there.objective + self.parts.penalty(x)  # type: ignore[union-attr]
            count = count + 1 if latest <= value + ROUND_OFF * abs(value) else 0
            value = latest
            if not self.run.deadline.before():
                break
        return _State(Point(state.point.formula, x, smoothing), before, lipschitz, count)

    def iterate(self, state: _State) -> Iterate:
        """With the multipliers that cancel the most of the gradient."""
        point, formula, balls = state.point, state.point.formula, self.parts.balls
        x, orthants, count = point.x, self.parts.orthants, len(balls.radii)
        smooth = Point(self.parts.smooth, x, point.smoothing).gradient()
        outward = -(smooth * x + np.maximum(orthants.left * x, orthants.right * x))[balls.index]
        stated = np.arange(len(point.rows)) < count
        normals = np.nan_to_num(point.gradient(1.0 * stated, 0.0))[balls.index]
        pressures = np.bincount(balls.rows, outward, count)
        rates = np.bincount(balls.rows, normals * x[balls.index], count)
        is_active = balls.lengths(x) >= (1 - self.run.feasible) * balls.radii
        y, sizes, units = np.zeros(len(stated)), np.ones(len(stated)), self._units(x)
        y[:count] = np.where(is_active, np.maximum(pressures / rates, 0), 0)
        sizes[:count] = np.maximum(rates, np.abs(point.rows[:count]))
        curvatures = state.lipschitz[formula.variables.blocks] * units**2
        scaling = Scaling(units, float(np.abs(smooth * units).max()), curvatures, sizes)
        multipliers = Multipliers(y, orthants.multipliers(x, smooth))
        return Iterate(point=point, is_feasible=True, multipliers=multipliers, scaling=scaling)


def _only_towards(formula: Formula, marked: Array) -> Formula:
    """A copy whose gradient is computed only for the ``marked`` coordinates."""
    x, other = formula.variables.x, copy(formula)
    depends = {x}
    for node in formula.nodes:
        is_other = isinstance(node, Gather) and node.args[0] is x and not marked[node.index].any()
        if not is_other and depends.intersection(node.args):
            depends.add(node)
    pruned = (
        (node, [each for each in args if each[1] in depends]) for node, args in formula.backwards
    )
    other.backwards = [(node, args) for node, args in pruned if node in depends]
    return other
