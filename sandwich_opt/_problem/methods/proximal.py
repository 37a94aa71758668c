"""Alternating proximal-gradient steps with inertia (iPALM, of Pock and Sabach)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.constraints import coordinates_of
from ..graph.formula import Point
from ..graph.nodes import walk
from ..judge.residuals import ROUND_OFF, Scaling, residuals
from ..judge.units import block_units
from ..sets.blocks import Block
from ..sets.implied import on_manifolds
from ..sets.separable import Separable
from ..sets.table import is_absolute
from ..step.model import Multipliers
from .base import Compiled, Treatment, formula_of
from .run import Iterate, Iterates, Run

_DOUBLINGS = 50  # of a Lipschitz constant, after which no step descends
_TANGENT = 1e-2  # how far a step may leave the tangent space, in squares of its length


@dataclass(frozen=True)
class ProximalGradient(Compiled):
    """The variables take proximal-gradient steps in turn, with inertia. No solver is called.

    All are extrapolated. Then each takes a gradient step, whose length is found by backtracking,
    and is shrunk and projected. Inertia restarts if the objective rises. One step has so many
    ``sweeps``, and each of those tries a Lipschitz constant that is ``relax`` times the last.

    On a manifold a penalised step stays in the tangent space, by at most so many ``ascents`` of
    that constraint's multiplier (ManPG, of Chen, Ma, So and Zhang).
    """

    sweeps: int = 40
    relax: float = 0.9
    ascents: int = 30

    def steps(self, run: Run, point: Point) -> Iterates:
        blocks, tol = _Blocks(self, run), run.tol
        state = blocks.begin(run.inside(point))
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

    @np.errstate(all="ignore")
    def refusal(self, problem: Any) -> str | None:
        if Separable.of(on_manifolds(formula_of(problem))):
            return None
        return (
            "it takes only a smooth objective plus ℓ1, group or nuclear norms of variables, "
            "each on one box, ball, simplex or manifold"
        )

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        for penalty in _Blocks(self, run).parts.penalties:
            yield *penalty.node.source, "kept", "by its proximal map, whose zeros are exact"  # type: ignore[misc]
        for each in (each for each in run.formula.conditions if each.constraints):
            yield each.constraints[0], len(each.constraints), "kept", "each step is projected on it"


@dataclass(frozen=True, eq=False)
class _State:
    """``before`` is the last x, ``count`` is that of the sweeps since a restart, and each block's
    gradient step is one over its ``lipschitz``. ``normal`` is ManPG's multiplier, as a slope.
    """

    point: Point
    before: Array
    lipschitz: Array
    normal: Array
    count: int = 0


class _Blocks:
    def __init__(self, method: ProximalGradient, run: Run) -> None:
        parts = Separable.of(run.formula)
        assert parts
        self.method, self.run, self.parts = method, run, parts
        self.numbers = parts.smooth.variables.blocks
        if not all(parts.within(self.numbers == each) for each in np.unique(self.numbers)):
            self.numbers = 0 * self.numbers
        self.blocks: list[tuple[Block, Any]] = [
            (Block(parts.smooth, marks), parts.within(marks))
            for marks in self.numbers == np.unique(self.numbers)[:, None]
        ]

    def _units(self, x: Array) -> Array:
        return block_units(self.run.formula, x, self.run.natural, np.ones(len(x)))

    def begin(self, point: Point) -> _State:
        x = point.x.copy()
        replace(self.parts, penalties=[]).proximal(x, 0.0)
        if not np.isfinite(x).all():  # a row of zeros has no nearest point on a sphere
            x = np.where(point.formula.upper > 0, 1.0, -1.0) * np.isnan(x) + np.nan_to_num(x)
            replace(self.parts, penalties=[]).proximal(x, 0.0)
        point, units = point.moved(x), self._units(x)
        slope = np.abs(point.gradient() * units).mean()
        lipschitz = [slope / np.mean(units[block.marks]) ** 2 or 1.0 for block, _ in self.blocks]
        return _State(point, point.x, np.array(lipschitz), 0 * x)

    def _step(
        self, parts: Separable, x: Array, gradient: Array, step: float, normal: Array
    ) -> tuple[Array, dict]:
        """Where the proximal map leads, and the subgradients there. ``normal`` is updated."""
        variables = parts.smooth.variables
        if not any(variables.on_manifold[each.groups].any() for each in parts.penalties):
            found = x - step * gradient
            return found, parts.proximal(found, step)
        normal -= variables.tangent(x, normal.copy())
        for _ in range(self.method.ascents):
            found = x - step * (gradient + normal)
            subgradients, move = parts.proximal(found, step), found - x
            across = move - variables.tangent(x, move.copy())
            if np.linalg.norm(across) <= _TANGENT * (move @ move) + ROUND_OFF:
                break
            normal += across / step
        return found, subgradients

    def _descended(
        self, here: Point, number: int, lipschitz: float, normal: Array
    ) -> tuple[Point | None, float]:
        """One block's step, and the least constant tried whose parabola lies above it."""
        (block, parts), variables = self.blocks[number], here.formula.variables
        gradient = variables.tangent(here.x, here.gradient() * block.marks)
        for _ in range(_DOUBLINGS):
            x = self._step(parts, here.x, gradient, 1 / lipschitz, normal)[0]
            move = x - here.x
            above = here.objective + gradient @ move + lipschitz / 2 * (move @ move)
            if variables.on_manifold.any():  # the retraction also changes the penalty
                above += normal @ move + parts.penalty(x) - parts.penalty(variables.retract(x))
            there = block.moved(here, x)
            if there.objective <= above + ROUND_OFF * (abs(above) + block.constant):
                return there, lipschitz
            lipschitz *= 2
        return None, lipschitz

    def swept(self, state: _State) -> _State | None:
        x, before, lipschitz = state.point.x, state.before, state.lipschitz.copy()
        count, value, smoothing = state.count, np.inf, state.point.smoothing
        normal, first = state.normal.copy(), self.blocks[0][0].formula
        for _ in range(self.method.sweeps):
            # All the blocks move ahead together, or each one's step would undo its own inertia.
            ahead = first.valid(x + count / (count + 3) * (x - before))
            if not (here := Point(first, ahead, smoothing)).is_finite:
                here, count = Point(first, x, smoothing), 0
            for number, (block, _) in enumerate(self.blocks):
                here = block.moved(here, here.x) if number else here
                trial = self.method.relax * lipschitz[number]
                there, lipschitz[number] = self._descended(here, number, trial, normal)
                if there is None:
                    return None
                here = there
            before, x = x, here.x
            latest = here.objective + self.parts.penalty(x)
            count = count + 1 if latest <= value + ROUND_OFF * (abs(value) + block.constant) else 0
            value = latest
            if not self.run.deadline.before():
                break
        return _State(Point(state.point.formula, x, smoothing), before, lipschitz, normal, count)

    def iterate(self, state: _State) -> Iterate:
        """With the subgradients of one more step, and the multipliers that then cancel the most."""
        point, formula, x = state.point, state.point.formula, state.point.x
        smooth = Point(self.parts.smooth, x, point.smoothing).gradient()
        along, step = formula.variables.tangent(x, smooth.copy()), 1 / state.lipschitz.max()
        kinks = self._step(self.parts, x, along, step, state.normal.copy())[1]
        y, sizes, units = np.zeros(len(point.rows)), np.ones(len(point.rows)), self._units(x)
        gradient = Multipliers(y, kinks).applied(point).gradient()
        rows = np.flatnonzero(~formula.of_origin("manifold", "definite"))
        normals = np.nan_to_num(point.gradient(np.bincount(rows, minlength=len(y)) * 1.0, 0.0))
        for part in self.parts.sets:
            own, rows = np.split(rows, [len(part.groups)])
            lengths = (normals * x)[part.groups].sum(axis=1)  # along x, since a bound may hold a 0
            found = -(gradient * x)[part.groups].sum(axis=1) / lengths
            is_active = np.abs(point.rows[own]) <= self.run.feasible * np.abs(lengths)
            y[own] = np.where(is_active, found if part.is_equality else found.clip(0), 0)
            sizes[own] = np.maximum(np.abs(lengths), np.abs(point.rows[own]))
        shares = np.nan_to_num(-gradient / np.abs(point.gradient(y, 0.0))).clip(-1, 1)
        shares = np.where(x, np.sign(x), shares)
        for node in filter(is_absolute, walk([formula.rows])):  # an ℓ1 ball's subgradients
            kinks[node] = np.arange(node.size), shares[coordinates_of(node.args[0])]
        curvatures = state.lipschitz[self.numbers] * units**2
        scaling = Scaling(units, float(np.abs(smooth * units).max()), curvatures, sizes)
        multipliers = Multipliers(y, kinks)
        return Iterate(point=point, is_feasible=True, multipliers=multipliers, scaling=scaling)
