"""The method of multipliers, on L-BFGS: for formulas whose convex steps would be too large.

This is Nocedal and Wright's Algorithm 17.4, with each kink treated as a constraint is. Each step:

1. takes some iterations of L-BFGS on the augmented Lagrangian, which need only gradients;
2. settles if the new multipliers meet the first-order conditions;
3. if the inner problem is solved, moves to those multipliers, and cools what lags.

With no kink and no constraint but manifolds and bounds, that is plain Riemannian L-BFGS.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...._drivers.lbfgs import Memory, Sample, line_search
from ...._modeling.checks import Array
from ...atoms import OwnAtom
from ...graph.formula import Point
from ...graph.kinks import Kink, Norm, Smoothing
from ...judge.residuals import DIFFERENCE, ROUND_OFF, Residuals, Scaling, random_move, residuals
from ...judge.units import block_means, block_units, sensitivities
from ...sets.orthants import Orthants
from ...step.model import Multipliers
from ..base import Compiled, Treatment
from ..run import Iterate, Iterates, Run
from .function import Augmented

_FIRST_TARGET = 1e-2  # the stationarity to which the first inner problem is solved
_COLDEST = 1e-12  # temperature, past which a kink or a row will not be met
_BLOWN = 1e3  # a growth of the violation that shows the penalty too weak to hold the objective
_STIFFER = 50  # the factor on the penalty then
_SOFTEST = 1e-6  # curvature of a variable, beside the stiffest


@dataclass(frozen=True)
class AugmentedLagrangian(Compiled):
    """L-BFGS takes steps from gradients alone, on an augmented Lagrangian. No solver is called.

    Parameters
    ----------
    memory, iterations, inner_steps
        The pairs in L-BFGS's memory, its iterations in one step, and the steps that one inner
        problem may take.
    temperature, warm_temperature
        That of the kinks and rows at first, as a share of their size; and that near a solution.
    cooling
        A residual must fall by this factor in each round, or its temperature does (Bertsekas).
    """

    memory: int = 10
    iterations: int = 40
    inner_steps: int = 5
    temperature: float = 0.3
    warm_temperature: float = 0.01
    cooling: float = 0.25

    def steps(self, run: Run, point: Point) -> Iterates:
        return _Descent(self, run, run.inside(point)).steps()

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        descent = _Descent(self, run, point)
        for node in (each for each in run.formula.nodes if each.source and not each.linear):
            part, count = node.source  # type: ignore[misc]
            if node in descent.orthants.hinges:
                yield part, count, "kept", "a penalty on single entries, whose zeros are exact"
            elif node in descent.spreads:
                yield part, count, "annealed", "smoothed about its multipliers, and cooled"
            elif isinstance(part, OwnAtom):
                yield part, count, part.treatment, part.reason
        for each in (each for each in run.formula.conditions if each.constraints):
            why = "by an augmented Lagrangian, with a multiplier for each row"
            yield each.constraints[0], len(each.constraints), "penalised", why


class _Descent:
    """``function`` is the inner problem, and ``sample`` its value at the ``point``.

    ``softness`` and ``slackness`` are the temperatures of the kinks and of the rows. Manifolds need
    no rows, nor does an atom that is its own barrier.
    """

    def __init__(self, method: AugmentedLagrangian, run: Run, point: Point) -> None:
        self.method, self.run, self.point = method, run, point
        self.used = ~run.formula.of_origin("manifold", "definite")
        kept = [c for c in run.formula.conditions if c.origin not in ("manifold", "definite")]
        self.formula = formula = run.formula.variant(kept)
        self.orthants, self.rng = Orthants(formula), np.random.default_rng(run.seed)
        self.spreads = {node: node.spread(node.rows(point)) or 1.0 for node in self._kinks()}
        # Many rows of one kind share one penalty, so that at first they all count, as in a mean.
        counts = np.diff(formula.rows.ends)
        self.shares = np.where(counts > formula.size, 1 / counts.clip(1), 1).repeat(counts)
        self.is_plain = not (self.spreads or kept)
        self.relative = sensitivities(point, self.rng)
        temperature = method.warm_temperature if run.is_warm else method.temperature
        self.softness = self.slackness = temperature
        self.memory = Memory(method.memory, formula.size)
        none = np.zeros(formula.rows.size)
        self.function = Augmented(formula, self.orthants, point.smoothing, none, none + 1e-300)
        self.sample = self.function(point.x)
        self.scaling = self._scaling(point, self.sample)
        if not self.is_plain:
            self._pose({}, none)

    def _kinks(self) -> list[Kink]:
        """Those to smooth. A length that the formula wants long stays away from its kink."""
        formula = self.formula
        kinks = [n for n in formula.nodes if isinstance(n, Kink) and n not in self.orthants.hinges]
        if not any(isinstance(node, Norm) for node in kinks):
            return kinks
        anywhere = Point(formula, self.run.natural * np.cos(np.arange(formula.size) ** 2))
        adjoints = anywhere.adjoints(1.0 * ~formula.equality)
        return [n for n in kinks if not (isinstance(n, Norm) and (adjoints[n] < 0).all())]

    def _pose(self, centres: Mapping, y: Array) -> None:
        """The inner problem of these multipliers."""
        smoothing = dict(self.point.smoothing)
        for node, spread in self.spreads.items():
            temperature, centre = self.softness * spread, centres.get(node, 0.0)
            smoothing[node] = Smoothing(temperature, centre)
            if isinstance(node, Norm):  # past the temperature it needs no centre, but is T/2 low
                is_far = self.point[node] >= temperature
                centre = centre * ~is_far.reshape(-1, 1)
                smoothing[node] = Smoothing(temperature, centre, is_far * temperature / 2)
        sizes, level = self.scaling.sizes[self.used], self.scaling.level(self.point.objective)
        penalties = self.shares * (level or 1.0) / self.slackness / np.where(sizes, sizes, 1) ** 2
        self.function = Augmented(self.formula, self.orthants, smoothing, y, penalties)
        self.sample, self.count = self.function(self.point.x), 0

    def _scaling(self, point: Point, here: Sample) -> Scaling:
        units = block_units(self.formula, here.x, self.run.natural, self.relative)
        at = Point(self.formula, here.x, point.smoothing) if self.spreads else here.at
        found = Scaling.probed(at.using(dict(here.at.multipliers)), here.rows, units, self.rng)
        sizes = np.ones(len(point.rows))
        sizes[self.used] = found.sizes
        if not (self.spreads or self.orthants.hinges):
            return replace(found, sizes=sizes)
        is_free = (here.x > self.formula.lower) & (here.x < self.formula.upper)
        return replace(
            found, sizes=sizes, slope=float(np.abs(point.gradient() * units * is_free).max())
        )

    def _diagonal(self) -> Array:
        """One over each variable's curvature, so that the variables are balanced."""
        here, units, curvatures = self.sample, self.scaling.units, self.scaling.curvatures
        if not self.is_plain:
            there = self.function(here.x + DIFFERENCE * random_move(here.at, units, self.rng))
            change = (there.smooth - here.smooth) * units / DIFFERENCE
            curvatures = np.sqrt(block_means(self.formula, change**2))
        stiffness = curvatures + np.sqrt(block_means(self.formula, (here.gradient * units) ** 2))
        return units**2 / np.maximum(stiffness, _SOFTEST * stiffness.max() or 1)

    def _lbfgs(self, target: float, tol: float) -> tuple[Sample, bool, bool]:
        """Its iterations: where they led, and whether they reached the ``target``, or are stuck."""
        here, scaling, diagonal = self.sample, self.scaling, self._diagonal()
        level = scaling.level(self.point.objective) or 1.0
        weights = scaling.units / (level + scaling.curvatures)
        for _ in range(self.method.iterations):
            if not self.run.deadline.before():
                break
            direction = -self.memory.times(here.gradient, diagonal)
            direction = self.formula.variables.tangent(here.x, direction)
            if np.abs(here.gradient * weights).max() <= target / 2:
                # A soft direction can hide a large gain behind a small gradient.
                gain = -here.gradient @ direction if self.is_plain else 0
                zero = (tol / 10) ** 2 * scaling.curvatures.sum()
                if gain <= scaling.negligible(here.value, tol) + zero * (abs(here.value) <= zero):
                    return here, True, False
            if here.free is not None:
                direction *= here.free & ((here.x > here.lower) | (direction > 0))
                direction *= (here.x < here.upper) | (direction < 0)
            if (there := line_search(self.function, here, direction)) is None:
                return here, False, True
            change = there.smooth - here.smooth
            change = change if here.free is None else change * (here.x != there.x)
            self.memory.add(there.x - here.x, change, diagonal)
            here = there
        return here, False, False

    def _iterate(self, here: Sample) -> Iterate:
        point = Point(self.point.formula, here.x, self.point.smoothing)
        y = np.zeros(len(point.rows))
        y[self.used] = here.rows
        kinks = {node: (np.arange(node.size), here.at.multipliers[node]) for node in self.spreads}
        multipliers = Multipliers(y, kinks | self.orthants.multipliers(here.x, here.smooth))
        scaling = self._scaling(point, here)
        is_feasible = scaling.violation(point) <= self.run.feasible
        return Iterate(
            point=point, is_feasible=is_feasible, multipliers=multipliers, scaling=scaling
        )

    def _stiffening(self, point: Point, scaling: Scaling) -> float:
        """The factor on the penalty, if it was too weak for this point to be accepted."""
        before, after = self.scaling.violation(self.point), self.scaling.violation(point)
        if after > _BLOWN * max(before, 1):
            return _STIFFER
        # A curved row whose slope dies away as it breaks would never be mended.
        is_curved = point.formula.by_row([c.function.degree > 1 for c in point.formula.conditions])
        distance = scaling.distances(point)[is_curved].max(initial=0)
        has_faded = after > before and distance > max(2 * after, 1)
        return 1 / self.method.cooling if has_faded else 1

    def steps(self) -> Iterates:
        method, tol, feasible = self.method, self.run.tol, self.run.feasible
        target = 10 * tol if self.is_plain else _FIRST_TARGET
        before = Residuals(np.inf, np.inf, np.inf)
        while min(self.softness, self.slackness) >= _COLDEST and tol >= ROUND_OFF:
            here, is_reached, is_stuck = self._lbfgs(target, tol)
            iterate, is_idle = self._iterate(here), here is self.sample
            assert iterate.multipliers and iterate.scaling
            if (stiffer := self._stiffening(iterate.point, iterate.scaling)) > 1:
                self.slackness /= stiffer
                self.memory = Memory(method.memory, len(here.x))
                self._pose({}, self.function.y)
                continue
            self.point, self.scaling, self.sample = iterate.point, iterate.scaling, here
            found = residuals(self.point, iterate.multipliers, self.scaling)
            is_done = is_reached or is_stuck or not self.is_plain
            is_settled = is_done and found.are_within(tol, feasible)
            yield replace(iterate, is_settled=is_settled)
            if is_settled:  # the judge asks for more
                tol, target, feasible = tol / 10, target / 10, max(feasible / 10, ROUND_OFF)
            if is_stuck and self.memory.count:
                self.memory = Memory(method.memory, len(here.x))
                continue
            if self.is_plain:
                if is_stuck:
                    break
                target /= 2 if is_idle else 1
                continue
            self.count += 1
            is_solved = found.stationarity <= target or is_stuck
            if not is_solved and self.count < method.inner_steps:
                continue
            expected = max(method.cooling * before.complementarity, 10 * tol)
            kinks_lag = found.complementarity > expected
            rows_lag = found.violation > max(method.cooling * before.violation, feasible)
            can_gain = kinks_lag or rows_lag or found.stationarity < before.stationarity
            if is_stuck and is_idle and not can_gain:
                break
            self.softness *= method.cooling if kinks_lag and is_solved else 1
            self.slackness *= method.cooling if rows_lag and is_solved else 1
            error = max(found.complementarity, found.violation * tol / feasible)
            target = max(min(target, error / 10), min(10 * tol, max(found.violation, feasible)))
            before = found
            self._pose({node: here.at.multipliers[node] for node in self.spreads}, here.rows)
        return None
