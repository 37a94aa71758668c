"""How far a point is from the first-order conditions, recomputed from the formula."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..graph.derivatives import row_lengths, scaled
from ..graph.formula import Point
from ..graph.kinks import Kink
from ..step.curvature import Derivatives
from ..step.model import Multipliers
from .units import PROBES, block_means

#: A relative change of the objective that round-off could have made.
ROUND_OFF = 1e-14
#: The length, in units, of a difference of gradients.
DIFFERENCE = 1e-6
_CURVED = 1e-6  # the least share of the curvature in the objective's level, for a minimum of 0
_HIDDEN = 1e-7  # the least share of the objective in its level, since round-off hides any less
_HELD = 1e-8  # the share of a slope that counts although a bound takes it up, for its round-off


@dataclass(frozen=True, eq=False)
class Scaling:
    """What residuals are relative to. All are per ``units``, so that the user's do not matter.

    ``slope`` is the largest of the terms that cancel in the Lagrangian's gradient, ``curvatures``
    the diagonal of its Hessian, and ``sizes`` the length of each row's gradient.
    """

    units: Array
    slope: float
    curvatures: Array
    sizes: Array

    @classmethod
    def exact(
        cls, found: Derivatives, rows: Array, units: Array, sizes: Array, held: Array
    ) -> "Scaling":
        """From the derivatives of some ``rows``. The others keep their ``sizes``."""
        sizes = sizes.copy()
        sizes[rows] = row_lengths(scaled(found.jacobian, None, units))
        slopes = np.abs(found.gradient * units) * np.where(held, _HELD, 1)
        return cls(units, float(slopes.max()), np.abs(found.hessian.diagonal()) * units**2, sizes)

    @classmethod
    def probed(cls, at: Point, y: Array, units: Array, rng: np.random.Generator) -> "Scaling":
        """From differences along random moves, with the subgradients that the point ``at`` has."""
        formula, x = at.formula, at.x
        near = Point(formula, x + DIFFERENCE * random_move(at, units, rng), at.smoothing)
        change = near.using(dict(at.multipliers)).gradient(y) - at.gradient(y)
        change = np.nan_to_num(change * units / DIFFERENCE, posinf=0, neginf=0)
        slopes = np.abs(at.gradient() * units) * ((x > formula.lower) & (x < formula.upper))
        curvatures = np.sqrt(block_means(formula, change**2))
        return cls(units, float(slopes.max()), curvatures, probed_sizes(at, units, rng))

    def level(self, objective: float) -> float:
        """The objective's variation. A constant in it, or a minimum of 0, does not distort that."""
        curvature = self.curvatures.max()
        bent = min(max(abs(objective), _CURVED * curvature), curvature)
        return max(self.slope + bent, _HIDDEN * abs(objective))

    def negligible(self, objective: float, tol: float) -> float:
        """A reduction that is not worth another step of a method."""
        size, variation = abs(objective), self.slope + self.curvatures.sum()
        return tol / 10 * (min(size, variation) + 1e-4 * self.slope) + ROUND_OFF * size

    def distances(self, point: Point) -> Array:
        """The move, in units, that would mend each row."""
        return np.where(point.violations > 0, point.violations / self.sizes, 0)

    def violation(self, point: Point) -> float:
        return float(self.distances(point).max(initial=0)) if point.is_finite else np.inf


def random_move(point: Point, units: Array, rng: np.random.Generator) -> Array:
    """Of one unit in every coordinate, along the manifolds."""
    signs = 2.0 * rng.integers(2, size=len(units)) - 1
    return point.formula.variables.tangent(point.x, signs * units)


def probed_sizes(point: Point, units: Array, rng: np.random.Generator) -> Array:
    """The length of each row's gradient. A manifold's rows always hold, and need none."""
    formula = point.formula
    if (on_manifold := formula.of_origin("manifold")).all():
        return np.ones(formula.rows.size)
    moves = [DIFFERENCE * units * rng.standard_normal(len(units)) for _ in range(PROBES)]
    rows = Point(formula, point.x).rows if point.smoothing else point.rows
    changes = np.nan_to_num([Point(formula, point.x + move).rows - rows for move in moves])
    return np.where(on_manifold, 1, np.sqrt(np.mean(changes**2, axis=0)) / DIFFERENCE)


def kink_terms(at: Point, units: Array, rng: np.random.Generator) -> float:
    """About the largest term that a kink's pieces add to the objective's gradient.

    Those cancel at a solution, but not once each has a random weight.
    """
    if not at.formula.has_kinks:
        return 0.0
    seeds: dict = {}
    for node, adjoint in at.adjoints().items():
        if isinstance(node, Kink):
            terms, arg = node.vjp(at, adjoint, 0), node.args[0]
            seeds[arg] = seeds.get(arg, 0) + terms * rng.uniform(-2, 2, terms.shape)
    return float(np.abs(at.backward(seeds)[at.formula.variables.x] * units).max())


class Residuals(NamedTuple):
    """All are relative but the ``gap``, which is the complementarity in the objective's units."""

    stationarity: float
    violation: float
    complementarity: float
    gap: float = np.inf

    def are_within(self, tol: float, feasible: float) -> bool:
        """What a method aims for: ten times ``tol``, and the violation ``feasible``."""
        is_small = self.stationarity <= 10 * tol and self.complementarity <= 10 * tol
        return bool(is_small and self.violation <= feasible)


def lagrangian_gradient(at: Point, y: Array) -> Array:
    """Along the manifolds, and without the coordinates that their bounds fix."""
    formula = at.formula
    return formula.variables.tangent(at.x, at.gradient(y) * (formula.lower < formula.upper))


def room_downhill(point: Point, gradient: Array) -> Array:
    """How far each coordinate can go against the ``gradient``."""
    return np.where(gradient > 0, point.x - point.formula.lower, point.formula.upper - point.x)


def residuals(point: Point, multipliers: Multipliers, scaling: Scaling) -> Residuals:
    formula, at, y = point.formula, multipliers.applied(point), multipliers.rows
    adjoints, level = at.adjoints(y), scaling.level(point.objective) or 1.0
    gradient = adjoints[formula.variables.x] * (formula.lower < formula.upper)
    gradient = formula.variables.tangent(point.x, gradient)
    # A bound takes up the gradient as far as it is near (Coleman and Li).
    room = np.minimum(scaling.units, room_downhill(point, gradient))
    stationarity = np.max(np.abs(gradient) * room / (level + scaling.curvatures))
    gap = np.abs(y[y != 0]) @ np.abs(point.rows[y != 0])
    for node, (entries, subgradients) in multipliers.kinks.items():  # φ(u) − yᵀu
        planes = node.inner(subgradients, node.rows(point)[entries])
        weights = np.abs(adjoints[node].ravel()[entries]) if node in adjoints else 0 * entries
        gap += weights @ np.abs(point[node].ravel()[entries] - planes)
    total = min(max(abs(point.objective), level), formula.size * level)  # over all the coordinates
    return Residuals(float(stationarity), scaling.violation(point), float(gap / total), float(gap))
