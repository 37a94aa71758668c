"""A point with some multipliers, measured in scales that come from the formula and nothing else."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._modeling.checks import Array
from ..._solvers.log import SolveLog
from ..graph.formula import Point
from ..graph.kinks import Kink
from ..step.active import least_norm
from ..step.builder import Direction, StepBuilder, Task
from ..step.curvature import Derivatives, derivatives, diagonal
from ..step.model import Multipliers
from ..step.rules import Rules
from ..step.working import WorkingSet
from . import units
from .magnitudes import constant_term, round_off, term_sizes
from .residuals import (
    Residuals,
    Scaling,
    kink_terms,
    lagrangian_gradient,
    probed_sizes,
    residuals,
    room_downhill,
)

#: A row holds if it is broken by less than this share of its terms, and of a unit's worth.
FEASIBLE = 1e-6
_MENDING = 100  # the most that mending a row may change the objective, in negligible amounts
_LEAST = 1e-13  # a distance, in units, that always counts as none
_TERMS = 1e12  # a row's largest term is at least this many times its round-off
_CANCELLED = 1e11  # the least that a row's terms count, in multiples of their round-off
_DIGITS = 1e-12  # a share of the objective that never counts, though most of it be a constant
_ZERO = 1e-2  # the share of its terms below which an objective is as good as 0
_ON_BOUND = 1e-4  # the distance, in units, within which a bound can hold a coordinate
_HUGE = 1e3  # multipliers' terms, beside the objective's, that may only be cancelling each other
_FLAT = 1e-4  # the curvature of the model that finds multipliers, so as not to magnify errors


class Examination:
    """Scales are from ``exact`` derivatives if those are affordable, and else from differences."""

    def __init__(
        self, point: Point, multipliers: Multipliers, natural: Array, tol: float, exact: bool
    ) -> None:
        self.point, self.multipliers, self.formula = point, multipliers, point.formula
        self.natural, self.tol, self.rng = natural, tol, np.random.default_rng(0)
        self.at, y = multipliers.applied(point), multipliers.rows
        self.gradient = lagrangian_gradient(self.at, y)
        self.room = room_downhill(point, self.gradient)
        self.noise, self.row_noise = round_off(point)
        self.derivatives: Derivatives | None = None
        scaling = self._exact_scaling() if exact else self._probed_scaling()
        slope = max(scaling.slope, kink_terms(self.at, scaling.units, self.rng))
        self.scaling = replace(scaling, slope=slope)
        self.units, self.level = scaling.units, self.scaling.level(point.objective)
        self._terms = term_sizes(point, self.units)

    def _exact_scaling(self) -> Scaling:
        point = self.point
        rows = WorkingSet(point, self.multipliers).constraints()
        self.derivatives = found = derivatives(point, self.multipliers, rows, {}, "newton")
        # A row such as x₁ = 0 is all error until it holds exactly, and so gives x₁ no size.
        is_error = point.violations[rows] > 0.1 * (abs(found.jacobian) @ np.abs(point.x))
        if is_error.any():
            is_error &= self.formula.rows_at_zero[rows] == 0
        terms = np.where(is_error, np.inf, _TERMS * self.row_noise[rows])
        scale = units.coordinate_scale(point, found, self.natural, terms)
        unit = units.units_at(point, scale, found)
        is_whole = len(rows) == len(point.rows)
        sizes = np.zeros(len(rows)) if is_whole else probed_sizes(point, unit, self.rng)
        return Scaling.exact(found, rows, unit, sizes, self.room == 0)

    def _probed_scaling(self) -> Scaling:
        relative = units.sensitivities(self.point, self.rng)
        unit = units.block_units(self.formula, self.point.x, self.natural, relative)
        return Scaling.probed(self.frozen, self.multipliers.rows, unit, self.rng)

    @cached_property
    def frozen(self) -> Point:
        """With a subgradient at each corner, so that differences of gradients cross none."""
        corners = [n for n in self.formula.nodes if isinstance(n, Kink) and n.polyhedral]
        return self.at.using({node: node.slopes(self.at) for node in corners} | self.at.multipliers)

    def using(self, multipliers: Multipliers) -> "Examination":
        is_exact = self.derivatives is not None
        return Examination(self.point, multipliers, self.natural, self.tol, is_exact)

    @cached_property
    def negligible(self) -> float:
        """A reduction of the objective that is too small to deny the point its status."""
        value, constant = self.point.objective, constant_term(self.formula.objective)
        size = min(abs(value), abs(value - constant))
        zero = min(_ZERO * (self._terms[0] - abs(constant)), 1)
        return 10 * self.tol * (size + zero) + self.noise + _DIGITS * abs(value)

    @cached_property
    def violations(self) -> Array:
        """Each row's, beside its terms and as a distance. What is all round-off counts as none."""
        point, terms = self.point, self._terms[1]
        # Nor may the move that mends it be long enough to change the objective by much.
        change = np.float64(_MENDING * self.negligible)
        slope, curvature = self.scaling.slope, self.scaling.curvatures.max()
        radius = np.nanmin([change / slope, np.sqrt(change / curvature), FEASIBLE])
        distances = self.scaling.distances(point) * FEASIBLE / max(radius, _LEAST)
        # Terms that cancel, as two Unix times do, must not hide an error that the user would see.
        if (point.violations > FEASIBLE).any():
            constants = np.abs(np.nan_to_num(self.formula.rows_at_zero, posinf=0, neginf=0))
            terms = np.fmin(terms, np.maximum(constants.clip(1), _CANCELLED * self.row_noise))
        shares = np.maximum(distances, point.violations / terms)
        return np.where(point.violations <= self.row_noise, 0, shares)

    @cached_property
    def is_feasible(self) -> bool:
        return self.formula.is_sparse(self.point.x) and bool((self.violations <= FEASIBLE).all())

    @cached_property
    def held(self) -> Array:
        """The coordinates that the gradient presses against a bound."""
        is_pressed = np.abs(self.gradient) * self.units > 10 * self.tol * self.level
        is_fixed = self.formula.lower == self.formula.upper
        return is_fixed | (is_pressed & (self.room <= _ON_BOUND * self.units))

    @cached_property
    def residuals(self) -> Residuals:
        found = residuals(self.point, self.multipliers, self.scaling)
        gap = found.gap + np.abs(self.gradient[self.held]) @ self.room[self.held]
        return found._replace(violation=float(self.violations.max(initial=0)), gap=gap)

    @property
    def is_stationary(self) -> bool:
        """What a slope can gain is its square, and what a gap can gain is the gap itself."""
        noise = np.abs(self.multipliers.rows) @ np.nan_to_num(self.row_noise, posinf=0)
        is_complementary = self.residuals.gap <= self.negligible + noise
        # Far from the origin a unit is long, and a small share of it can still gain much.
        slopes = self.gradient * np.minimum(self.units, self.room)
        gains = slopes**2 / ((self.level or 1.0) + self.scaling.curvatures)
        is_level = np.isfinite(self.level) and gains.max() <= 10 * self.negligible
        return is_level and is_complementary and self.residuals.stationarity**2 <= self.tol / 10

    def bounded(self) -> "Examination":
        """With the multipliers of least norm, if these are huge or leave the manifolds out."""
        y, on_manifold = self.multipliers.rows, self.formula.of_origin("manifold")
        if self.derivatives is None or not len(y):
            return self
        gradient = self.derivatives.gradient
        own = np.abs(gradient) @ self.units + self.scaling.slope
        is_huge = np.max(np.abs(y) * self.scaling.sizes) > _HUGE * own
        if not (is_huge or (on_manifold.any() and not y[on_manifold].any())):
            return self
        free = self.units * (self.room > 0)
        return self.using(least_norm(self.point, self.multipliers, free, gradient))

    def fitted(self, log: SolveLog) -> "Examination":
        """With the multipliers that leave the least residuals: those of a flat convex model."""
        point, formula, level = self.point, self.formula, self.level or 1.0
        is_near = (point.rows >= -FEASIBLE * self._terms[1]) | (self.multipliers.rows != 0)
        working = WorkingSet(point, replace(self.multipliers, rows=1.0 * is_near))
        builder = StepBuilder(log)
        targets = np.where(formula.equality, point.rows, point.violations)  # no row is mended
        quadratic = diagonal(_FLAT * (level + self.scaling.curvatures))
        limits, gradient = (formula.lower - point.x, formula.upper - point.x), point.gradient()
        for _ in range(working.ROUNDS):
            rows = working.constraints()
            model = Rules(working, builder.lacks, whole=False).model(rows)
            task = Task(model, quadratic, self.units, level, gradient, *limits, targets[rows])
            found = builder.solve(task, quiet=True)
            if not isinstance(found, Direction):
                return self
            duals = found.duals
            if not working.learn(Point(formula, point.x + found.move)):
                break
        return self.using(model.multipliers(duals)[0]).bounded()
