"""The method of multipliers, on L-BFGS: for formulas whose convex steps would be too large.

This is Nocedal and Wright's Algorithm 17.4, with each kink treated as a constraint is. Each step:

1. takes some iterations of L-BFGS on the augmented Lagrangian, which need only gradients;
2. stops if the new multipliers meet the first-order conditions, and x is no saddle;
3. if the inner problem is solved, moves to those multipliers, and cools what lags.

With no kink and no constraint but manifolds and bounds, that is plain Riemannian L-BFGS.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.result import Status
from ..graph.formula import Formula, Point
from ..graph.kinks import Kink, Norm, Smoothing
from ..graph.nodes import Node
from ..options import Options
from ..step.model import Multipliers
from . import saddles
from .augmented import Augmented, Orthants
from .lbfgs import Memory, Sample, line_search
from .residuals import Residuals, Yardsticks, residuals
from .scales import block_means, block_units, sensitivities
from .state import State


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiplierState(State):
    """``function`` is the inner problem, to be solved to the stationarity ``target``.

    ``softness`` and ``slackness`` are the temperatures of the kinks and of the rows, as shares of
    their natural sizes. ``before`` are the residuals at the last change of the multipliers.
    """

    function: Augmented
    memory: Memory
    softness: float
    slackness: float
    target: float
    sample: Sample | None = None
    spreads: Mapping[Node, float] = field(default_factory=dict)
    before: Residuals = Residuals(np.inf, np.inf, np.inf)
    sweeps: int = 0


class MethodOfMultipliers:
    """It needs no rows for manifolds, nor for an atom that is its own barrier."""

    State: ClassVar[type] = MultiplierState

    def __init__(self, formula: Formula, natural: Array, seed: int, deadline: Deadline) -> None:
        self.used = ~formula.of_origin("manifold", "definite")
        kept = [c for c in formula.conditions if c.origin not in ("manifold", "definite")]
        self.formula, self.natural, self.deadline = formula.variant(kept), natural, deadline
        self.orthants, self.rng = Orthants(self.formula), np.random.default_rng(seed)
        # A length that the formula wants long stays away from its kink.
        norms = [node for node in self.formula.nodes if isinstance(node, Norm)]
        anywhere = natural * np.cos(np.arange(formula.size) ** 2)
        adjoints = (
            Point(self.formula, anywhere).adjoints(1.0 * ~self.formula.equality) if norms else {}
        )
        smooth = {*self.orthants.hinges, *(n for n in norms if (adjoints[n] < 0).all())}
        self.kinks = [n for n in self.formula.nodes if isinstance(n, Kink) and n not in smooth]
        # Many rows of one kind share one penalty, so that at first they all count, as in a mean.
        counts = np.diff(self.formula.rows.ends)
        self.shares = np.where(counts > formula.size, 1 / counts.clip(1), 1).repeat(counts)
        self.is_plain = not (self.kinks or kept)

    def begin(self, point: Point, options: Options) -> MultiplierState:
        none = np.zeros(self.formula.rows.size)
        plain = Augmented(self.formula, self.orthants, point.smoothing, none, none + 1e-300)
        self.relative = sensitivities(point, self.rng, options)
        state = MultiplierState(
            point=point,
            multipliers=Multipliers(np.zeros(len(point.rows))),
            yardsticks=self._yardsticks(point, plain, sample := plain(point.x), options),
            function=plain,
            memory=Memory(options.memory, self.formula.size),
            softness=options.temperature,
            slackness=options.temperature,
            target=options.residual_tol if self.is_plain else options.first_target,
            sample=sample,
            spreads={node: node.spread(node.rows(point)) or 1.0 for node in self.kinks},
        )
        return state if self.is_plain else self._posed(state, {}, none, options)

    def _posed(
        self, state: MultiplierState, centres: Mapping, y: Array, options: Options
    ) -> MultiplierState:
        """With the inner problem of these multipliers."""
        smoothing = dict(state.point.smoothing)
        for node, spread in state.spreads.items():
            temperature, centre = state.softness * spread, centres.get(node, 0.0)
            if isinstance(node, Norm):  # past the temperature it is exact with no centre
                centre = centre * (state.point[node].reshape(-1, 1) < temperature)
            smoothing[node] = Smoothing(temperature, centre)
        sizes, level = (
            state.yardsticks.sizes[self.used],
            state.yardsticks.level(state.point.objective),
        )
        penalties = (level or 1.0) / state.slackness / np.where(sizes, sizes, 1) ** 2
        function = Augmented(self.formula, self.orthants, smoothing, y, penalties * self.shares)
        return replace(state, function=function, sample=function(state.point.x), sweeps=0)

    def _nudge(self, x: Array, units: Array) -> Array:
        signs = self.rng.integers(2, size=len(x)) - 0.5
        return self.formula.variables.tangent(x, 2 * signs * units)

    def _yardsticks(
        self, point: Point, function: Augmented, here: Sample, options: Options
    ) -> Yardsticks:
        """From differences along random moves of one unit in every coordinate."""
        formula, x, h = self.formula, here.x, options.difference
        units = block_units(formula, x, self.natural, self.relative, options)
        nudged = [Point(formula, x + h * self._nudge(x, units), point.smoothing)]
        there = nudged[0].using(dict(here.at.multipliers))
        slope = function.gradient(here.at, here.rows)
        change = np.nan_to_num(function.gradient(there, here.rows) - slope, posinf=0, neginf=0)
        curvatures = np.sqrt(block_means(formula, (change * units / h) ** 2))
        sizes = np.ones(len(point.rows))
        if formula.rows.size:
            nudged += [Point(formula, x + h * self._nudge(x, units)) for _ in range(options.probes)]
            changes = np.nan_to_num([each.rows - here.at.rows for each in nudged[1:]])
            changes -= np.nan_to_num(point.rows[self.used] - here.at.rows)
            sizes[self.used] = np.sqrt(np.mean(changes**2, axis=0)) / h
        slope = slope if self.is_plain and not self.orthants.hinges else point.gradient()
        slope = np.abs(slope * units) * ((x > formula.lower) & (x < formula.upper))
        return Yardsticks(units, float(slope.max()), curvatures, sizes)

    def _diagonal(self, state: MultiplierState, here: Sample, options: Options) -> Array:
        """One over each variable's curvature, so that the variables are balanced."""
        units, curvatures = state.yardsticks.units, state.yardsticks.curvatures
        if not self.is_plain:
            there = state.function(here.x + options.difference * self._nudge(here.x, units))
            change = (there.smooth - here.smooth) * units / options.difference
            curvatures = np.sqrt(block_means(self.formula, change**2))
        stiffness = curvatures + np.sqrt(block_means(self.formula, (here.gradient * units) ** 2))
        return units**2 / np.maximum(stiffness, options.least_unit**6 * stiffness.max() or 1)

    def _sweep(self, state: MultiplierState, options: Options) -> tuple[Sample, Status | None]:
        """Iterations of L-BFGS, and how they ended if that was before their count."""
        here, memory, yardsticks = state.sample, state.memory, state.yardsticks
        assert here is not None
        diagonal, tangent = self._diagonal(state, here, options), self.formula.variables.tangent
        level = yardsticks.level(state.point.objective) or 1.0
        weights = yardsticks.units / (level + yardsticks.curvatures)
        for _ in range(options.sweep):
            if not self.deadline.before():
                break
            direction = tangent(here.x, -memory.times(here.gradient, diagonal))
            if np.abs(here.gradient * weights).max() <= state.target / 2:
                # A soft direction can hide a large gain behind a small gradient.
                gain = -here.gradient @ direction if self.is_plain else 0
                if gain <= yardsticks.negligible(here.value, options):
                    return here, Status.CONVERGED
            if here.free is not None:
                direction *= here.free & ((here.x > here.lower) | (direction > 0))
                direction *= (here.x < here.upper) | (direction < 0)
            if (there := line_search(state.function, here, direction, options)) is None:
                return here, Status.STALLED
            change = there.smooth - here.smooth
            change = change if here.free is None else change * (here.x != there.x)
            memory.add(there.x - here.x, change, diagonal)
            here = there
        return here, None

    def step(self, state: MultiplierState, options: Options) -> MultiplierState:
        here, ending = self._sweep(state, options)
        is_stuck = ending is Status.STALLED
        point = Point(state.point.formula, here.x, state.point.smoothing)
        y = np.zeros(len(point.rows))
        y[self.used] = here.rows
        centres = {node: here.at.multipliers[node] for node in self.kinks}
        kinks = {node: (np.arange(node.size), each) for node, each in centres.items()}
        multipliers = Multipliers(y, kinks | self.orthants.multipliers(here.x, here.smooth))
        yardsticks = self._yardsticks(point, state.function, here, options)
        found = residuals(point, multipliers, yardsticks)
        if state.yardsticks.violation(point) > options.elastic * max(
            state.yardsticks.violation(state.point), 1
        ):
            # The penalty was too weak to hold the objective, so go back.
            state = replace(state, slackness=options.relax * state.slackness, memory=_empty(state))
            return self._again(state, {}, state.function.y, options)
        after = replace(
            state,
            point=point,
            multipliers=multipliers,
            yardsticks=yardsticks,
            sample=here,
            sweeps=state.sweeps + 1,
        )
        if found.are_within(options) and (ending or not self.is_plain):
            if (
                lower := saddles.descent_by_products(
                    after.function, here, yardsticks, self.rng, options
                )
            ) is None:
                return replace(after, status=Status.CONVERGED)
            return replace(after, point=point.moved(lower.x), sample=lower, memory=_empty(state))
        if is_stuck and state.memory.count:
            return replace(after, memory=_empty(state))
        if self.is_plain:
            is_idle = here is state.sample
            return replace(
                after,
                status=Status.STALLED if is_stuck else None,
                target=state.target / (1 + is_idle),
            )
        if found.stationarity > state.target and after.sweeps < options.sweeps and not is_stuck:
            return after

        before, cooled = state.before, options.cooling
        kinks_lag = found.complementarity > max(
            cooled * before.complementarity, options.residual_tol
        )
        rows_lag = found.violation > max(cooled * before.violation, options.feasible)
        is_solved = found.stationarity <= state.target or is_stuck
        error = max(
            found.complementarity, found.violation * options.residual_tol / options.feasible / 10
        )
        after = replace(
            after,
            softness=state.softness * (cooled if kinks_lag and is_solved else 1),
            slackness=state.slackness * (cooled if rows_lag and is_solved else 1),
            target=max(
                min(state.target, error / 10),
                min(options.residual_tol, max(found.violation, options.feasible)),
            ),
            before=found,
        )
        if (
            is_stuck
            and here is state.sample
            and not (kinks_lag or rows_lag)
            and before.stationarity <= found.stationarity
        ):
            return replace(after, status=Status.STALLED)
        return self._again(after, centres, here.rows, options)

    def _again(
        self, state: MultiplierState, centres: Mapping, y: Array, options: Options
    ) -> MultiplierState:
        if min(state.softness, state.slackness) < 1 / options.far:
            is_broken = state.yardsticks.violation(state.point) > options.hot_tol
            return replace(state, status=Status.INFEASIBLE if is_broken else Status.STALLED)
        return self._posed(state, centres, y, options)


def _empty(state: MultiplierState) -> Memory:
    return Memory(*state.memory._s.shape)
