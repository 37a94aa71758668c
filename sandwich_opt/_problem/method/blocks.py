"""Alternating proximal-gradient steps with inertia (iPALM, of Pock and Sabach).

It suits a product of variables under penalties and constraints that each act on one of them, as
in dictionary learning. Each block in turn is extrapolated, takes a gradient step whose length is
found by backtracking, and is then shrunk and projected. Inertia restarts if the objective rises.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.result import Status
from ..graph import algebra
from ..graph.adjoints import Adjoint
from ..graph.derivatives import sweep
from ..graph.formula import Formula, Point
from ..graph.kinks import Kink
from ..graph.nodes import Add, Gather, MatMul, Multiply, walk
from ..options import Options
from ..step.model import Multipliers
from .augmented import Orthants
from .residuals import Yardsticks, residuals
from .scales import block_units
from .state import State


@dataclass(frozen=True, eq=False)
class Balls:
    """Rows that each keep some coordinates within a radius. Row ``rows[i]`` has ``index[i]``."""

    index: Array
    rows: Array
    radii: Array

    @classmethod
    def of(cls, formula: Formula) -> "Balls | None":
        stated = np.flatnonzero(~formula.of_origin("manifold"))
        x = 1 + np.cos(np.arange(formula.size)) / 2
        if formula.equality[stated].any() or any(
            c.function.size > formula.size for c in formula.conditions
        ):
            return None
        zero, one, two = (Point(formula, size * x) for size in (0, 1, 2))
        slopes = sweep(one, [(formula.rows, Adjoint.picking(stated))])
        slopes = slopes.merged() if len(slopes) else slopes
        index, rows = slopes.entries, slopes.rows
        lengths, (c0, c1, c2) = (
            np.sqrt(np.bincount(rows, x[index] ** 2, len(stated))),
            (each.rows[stated] for each in (zero, one, two)),
        )
        power = np.log2((c2 - c0) / (c1 - c0))  # c = c₀ + a‖x‖ᵖ, whose slopes point along x
        is_round = np.allclose(
            slopes.weights, (power * (c1 - c0) / lengths**2)[rows] * x[index], 1e-9, 0
        )
        edges = np.nan_to_num([formula.lower[index], formula.upper[index]], posinf=0, neginf=0)
        is_apart = len(np.unique(index)) == len(index) and not (
            edges.any() or formula.variables.on_manifold[index].any()
        )
        if not (
            is_round and is_apart and (c0 < 0).all() and (power > 0.99).all() and (c1 > c0).all()
        ):
            return None
        return cls(index, rows, lengths * (c0 / (c0 - c1)) ** (1 / power))

    def lengths(self, x: Array) -> Array:
        return np.sqrt(np.bincount(self.rows, x[self.index] ** 2, len(self.radii)))


@dataclass(frozen=True, eq=False)
class Separable:
    """The objective as a ``smooth`` formula plus the ``orthants``' hinges, under ``balls``."""

    smooth: Formula
    orthants: Orthants
    balls: Balls

    @classmethod
    def of(cls, formula: Formula) -> "Separable | None":
        goal, blocks = formula.objective, formula.variables.blocks
        has_product = any(isinstance(n, MatMul | Multiply) and not n.linear for n in formula.nodes)
        if not (has_product and blocks.any() and formula.has_kinks):
            return None
        orthants = Orthants(formula)
        terms = (
            zip(goal.args, goal.weights, strict=True) if isinstance(goal, Add) else [(goal, 1.0)]
        )
        smooth = []
        for term, weight in terms:
            bent = [node for node in walk([term]) if not node.linear]
            if not any(isinstance(node, Kink) for node in bent):
                smooth.append(algebra.scale(term, weight))
            elif not all(node in orthants.hinges for node in bent):
                return None
        if not (smooth and orthants.hinges) or (balls := Balls.of(formula)) is None:
            return None
        found = cls(formula.variant([], algebra.add(smooth)), orthants, balls)
        x = np.cos(np.arange(formula.size))  # no linear term may have been among the hinges
        parts = Point(found.smooth, x).objective + found.penalty(x)
        return found if np.isclose(parts, Point(formula, x).objective, 1e-10, 0) else None

    def penalty(self, x: Array) -> float:
        return float(np.maximum(self.orthants.left * x, self.orthants.right * x).sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockState(State):
    """``before`` is the last x, ``run`` counts the steps since a restart, and each block's
    gradient step is one over its ``lipschitz``.
    """

    before: Array
    lipschitz: Array
    run: int = 0


class Alternation:
    State: ClassVar[type] = BlockState

    def __init__(self, parts: Separable, natural: Array, seed: int, deadline: Deadline) -> None:
        self.rng = np.random.default_rng(seed)
        self.parts, self.natural, self.deadline = parts, natural, deadline
        numbers = parts.smooth.variables.blocks
        places = [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]
        self.blocks = [slice(p[0], p[-1] + 1) if np.ptp(p) < len(p) else p for p in places]
        self.formulas = [_only_towards(parts.smooth, numbers == numbers[p[0]]) for p in places]

    def begin(self, point: Point, options: Options) -> BlockState:
        formula = point.formula
        units = block_units(formula, point.x, self.natural, np.ones(formula.size), options)
        slopes = np.abs(point.gradient() * units)
        lipschitz = np.array([slopes.mean() / np.mean(units[b]) ** 2 or 1.0 for b in self.blocks])
        state = BlockState(
            point=point,
            multipliers=Multipliers(np.zeros(len(point.rows))),
            yardsticks=Yardsticks(units, 0, 0 * units, np.ones(len(point.rows))),
            before=point.x,
            lipschitz=lipschitz,
        )
        return self._measured(state, options)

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

    def step(self, state: BlockState, options: Options) -> BlockState:
        state = self._sweep(state, options)
        point, x = state.point, state.point.x
        if not residuals(point, state.multipliers, state.yardsticks).are_within(options):
            return state
        # The check for a saddle: descend again from a seeded nudge.
        nudge = options.nudges[1] * state.yardsticks.units * self.rng.standard_normal(len(x))
        x = self._proximal(x + nudge, slice(None), np.inf)
        other = self._sweep(replace(state, point=point.moved(x), before=x, run=0), options)
        bar = point.objective - 10 * state.yardsticks.negligible(point.objective, options)
        return other if other.point.objective < bar else replace(state, status=Status.CONVERGED)

    def _sweep(self, state: BlockState, options: Options) -> BlockState:
        x, before, run, lipschitz = (
            state.point.x.copy(),
            state.before.copy(),
            state.run,
            state.lipschitz.copy(),
        )
        value, smoothing = np.inf, state.point.smoothing
        for _ in range(options.sweep):
            if not self.deadline.before():
                break
            for number, (block, formula) in enumerate(zip(self.blocks, self.formulas, strict=True)):
                ahead = x.copy()
                ahead[block] += run / (run + 3) * (x[block] - before[block])
                here, before[block] = Point(formula, ahead, smoothing), x[block]
                if not here.is_finite:
                    here, run = Point(formula, x, smoothing), 0
                gradient = here.gradient()[block]
                lipschitz[number] *= options.wolfe
                for _ in range(2 * options.trials):
                    x = here.x.copy()
                    x[block] -= gradient / lipschitz[number]
                    there = Point(formula, self._proximal(x, block, lipschitz[number]), smoothing)
                    move = x[block] - here.x[block]
                    above = here.objective + gradient @ move + lipschitz[number] / 2 * (move @ move)
                    if there.objective <= above + options.round_off * abs(above):
                        break
                    lipschitz[number] *= 2
                else:
                    return replace(state, status=Status.STALLED)
            latest = there.objective + self.parts.penalty(x)
            run, value = (run + 1) * (latest <= value + options.round_off * abs(value)), latest
        point = Point(state.point.formula, x, smoothing)
        state = replace(state, point=point, before=before, run=run, lipschitz=lipschitz)
        return self._measured(state, options)

    def _measured(self, state: BlockState, options: Options) -> BlockState:
        """With the multipliers that cancel the most of the gradient, and with new yardsticks."""
        point, formula, balls = state.point, state.point.formula, self.parts.balls
        x, orthants, count = point.x, self.parts.orthants, len(balls.radii)
        smooth = Point(self.parts.smooth, x, point.smoothing).gradient()
        outward = -(smooth * x + np.maximum(orthants.left * x, orthants.right * x))[balls.index]
        stated = np.arange(len(point.rows)) < count
        normals = np.nan_to_num(point.gradient(1.0 * stated, 0.0))[balls.index]
        pulls, rates = (
            np.bincount(balls.rows, each, count) for each in (outward, normals * x[balls.index])
        )
        y, sizes, lengths = np.zeros(len(stated)), np.ones(len(stated)), balls.lengths(x)
        y[:count] = np.where(
            lengths >= (1 - options.feasible) * balls.radii, np.maximum(pulls / rates, 0), 0
        )
        sizes[:count] = np.maximum(rates, np.abs(point.rows[:count]))
        units = block_units(formula, x, self.natural, np.ones(formula.size), options)
        curvatures = state.lipschitz[formula.variables.blocks] * units**2
        yardsticks = Yardsticks(units, float(np.abs(smooth * units).max()), curvatures, sizes)
        return replace(
            state,
            multipliers=Multipliers(y, orthants.multipliers(x, smooth)),
            yardsticks=yardsticks,
        )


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
