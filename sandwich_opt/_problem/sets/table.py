"""The sets with a cheap projection. Each knows its constraint by its values, however it is spelt.

A box needs no class: ``Formula`` keeps every such constraint as bounds.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..._modeling.checks import Array
from ..graph import algebra
from ..graph.adjoints import Adjoint
from ..graph.compiler import Condition
from ..graph.constraints import coordinates_of
from ..graph.derivatives import sweep
from ..graph.formula import Formula, Point
from ..graph.kinks import Hinge
from ..graph.nodes import Node
from .manifolds import Frames, Orthonormal, UnitRows

_ZERO = 1e-13  # what round-off leaves of a row that is zero on paper


def _same(first: Any, second: Any) -> bool:
    return bool(np.abs(first - second).max() <= 1e-9 * np.abs(second).max())


def is_absolute(node: Node) -> bool:
    """Whether it is |x|, of plain coordinates."""
    return isinstance(node, Hinge) and node.low == -1 and coordinates_of(node.args[0]) is not None


class Probe:
    """A condition at an arbitrary x. If its rows share no coordinate and are alike in length,
    ``groups`` has the coordinates of each, and ``slopes`` its gradient. Rows that are 0 = 0 by
    their form, as is the imaginary part of z·z̄ = 1, are not ``live``, and are left out.
    """

    def __init__(self, formula: Formula, condition: Condition) -> None:
        self.formula = formula.variant([condition], algebra.Constant(np.zeros(1)))
        self.is_equality, self.degree = condition.equality, condition.function.degree
        self.x = np.random.default_rng(0).uniform(-1, 1, formula.size)
        point = Point(self.formula, self.x)
        self.live = np.flatnonzero(~(np.abs(point.rows) <= _ZERO * np.abs(point.rows).max()))
        self.rows, count = point.rows[self.live], len(self.live)
        found = sweep(point, [(self.formula.rows, Adjoint.picking(self.live))])
        found = found.matrix(count, formula.size)
        found.sum_duplicates()
        found.eliminate_zeros()
        self.used, widths = np.unique(found.indices), np.diff(found.indptr)
        self.is_apart = len(self.used) == found.nnz > 0 and not np.ptp(widths)
        if self.is_apart:
            self.groups, self.slopes = (e.reshape(count, -1) for e in (found.indices, found.data))

    def scaled(self, factor: Any) -> Array:
        return Point(self.formula, factor * self.x).rows[self.live]

    def is_even(self) -> bool:
        """Whether the rows ignore the groups' sign, and all that no slope shows, as max's hides."""
        factors, zero = np.full(len(self.x), 1e3), self.scaled(0)
        factors[self.used] = -1
        return _same(self.scaled(factors) - zero, self.rows - zero)

    def radii(self) -> Array | None:
        """r, if each row is a·(‖x‖ᵖ − rᵖ) with a > 0, or for an equality with either sign."""
        if not self.is_apart:
            return None
        x, zero = self.x[self.groups], self.scaled(0)
        rises, lengths = self.rows - zero, np.linalg.norm(x, axis=1)
        power = np.log2((self.scaled(2) - zero) / rises)
        is_round = _same(self.slopes / (power * rises / lengths**2)[:, None], x)
        is_round = is_round and self.is_even()
        is_inside = zero * rises < 0 if self.is_equality else (zero < 0) & (rises > 0)
        return lengths * (-zero / rises) ** (1 / power) if is_round and is_inside.all() else None


@dataclass(frozen=True, eq=False)
class Set:
    """A product of like convex sets: one of each of the ``sizes``, on each row of ``groups``.

    If it ``follows`` them, shrinking and clipping at zero before it still give the nearest point.
    """

    groups: Array
    sizes: Array
    is_equality: bool

    follows: ClassVar[bool] = False

    @classmethod
    def of(cls, probe: Probe) -> "Set | None":
        raise NotImplementedError

    def project(self, rows: Array) -> Array:
        raise NotImplementedError


class Ball(Set):
    """Or its surface, where that is no manifold: beside bounds, or with unlike radii."""

    follows = True

    @classmethod
    def of(cls, probe: Probe) -> Set | None:
        radii = probe.radii()
        if radii is None or (probe.is_equality and probe.groups.shape[1] < 2):
            return None
        edges = np.array([probe.formula.lower, probe.formula.upper])[:, probe.used]
        if edges[np.isfinite(edges)].any():
            return None
        return cls(probe.groups, radii, probe.is_equality)

    def project(self, rows: Array) -> Array:
        shares = np.sqrt(np.vecdot(rows, rows)) / self.sizes
        return rows / (shares if self.is_equality else np.maximum(shares, 1))[:, None]


class Simplex(Set):
    """Entries that are not negative, and add up to the size, or to at most that."""

    @classmethod
    def of(cls, probe: Probe) -> Set | None:
        if not (probe.degree == 1 and probe.is_apart and _same(probe.slopes, probe.slopes[:, :1])):
            return None
        formula, groups, slopes = probe.formula, probe.groups, probe.slopes[:, 0]
        totals = -probe.scaled(0) / slopes
        is_capped = (formula.upper[groups] < totals[:, None]).any()
        if is_capped or formula.lower[groups].any() or (totals <= 0).any():
            return None
        is_upper = probe.is_equality or (slopes > 0).all()
        return cls(groups, totals, probe.is_equality) if is_upper else None

    def project(self, rows: Array) -> Array:
        """max(u − τ, 0), where τ is the largest mean excess of the leading entries."""
        # NumPy is slow along short rows, so they are laid out by columns.
        ordered = np.asfortranarray(np.sort(rows, axis=1)[:, ::-1])
        excess = ordered.cumsum(axis=1) - self.sizes[:, None]
        shifts = (excess / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)
        return np.maximum(rows - (shifts if self.is_equality else shifts.clip(0)), 0)


class L1Ball(Simplex):
    """Where no entry may be negative, that is a simplex."""

    @classmethod
    def of(cls, probe: Probe) -> Set | None:
        formula = probe.formula
        is_plain = all(node.linear or is_absolute(node) for node in formula.nodes)
        if probe.is_equality or not (probe.is_apart and is_plain and probe.is_even()):
            return None
        slopes = probe.slopes * np.sign(probe.x[probe.groups])
        radii, lower = -probe.scaled(0) / slopes[:, 0], formula.lower[probe.used]
        is_ball = _same(slopes, slopes[:, :1]) and min(slopes.min(), radii.min()) > 0
        if not is_ball or np.isfinite(formula.upper[probe.used]).any():
            return None
        if np.isinf(lower).all():
            return cls(probe.groups, radii, False)
        return None if lower.any() else Simplex(probe.groups, radii, False)

    def project(self, rows: Array) -> Array:
        return np.sign(rows) * super().project(np.abs(rows))


def spheres(probe: Probe) -> tuple[Frames, Array] | None:
    """A unit norm, a unit modulus, or any one radius: the manifold, and its frames' places."""
    radii = probe.radii()
    if radii is None or probe.groups.shape[1] < 2 or not _same(radii, radii[0]):
        return None
    manifold = UnitRows((1, probe.groups.shape[1]))
    manifold.radius = float(f"{radii[0]:.14g}")
    return manifold, probe.groups[..., None]


def stiefel(probe: Probe) -> tuple[Frames, Array] | None:
    """WᴴW = r²I or WWᴴ = r²I, in whole or by a triangle, in any order and times any factor."""
    variables = probe.formula.variables
    variable = variables.all[np.searchsorted(variables.starts, probe.used[0], "right") - 1]
    place = variables.places[variable]
    is_general = place.stop - place.start == variable.size * (1 + variable.is_complex())
    if not (probe.degree == 2 and variable.ndim == 2 and is_general):
        return None
    entries, zero = variables.entries[variable.id], probe.scaled(0)
    given = np.sort(np.abs(probe.rows))
    for numbers in (each for each in (entries, entries.T) if len(each) >= each.shape[1]):
        manifold = Orthonormal(numbers.shape, complex=variable.is_complex())
        index = variables.frames(numbers, variable.is_complex())
        W = manifold.matrices(probe.x[index])[0]
        gram = W.conj().T @ W  # its largest entry is on the diagonal
        square = np.abs(zero).max() * np.abs(gram).max() / np.abs(probe.rows - zero).max()
        manifold.radius = float(f"{np.sqrt(square):.14g}")
        excess = gram - square * np.eye(len(gram))
        for part in (excess.ravel(), excess[np.triu_indices(len(excess))]):
            own = np.sort(np.abs([part.real, part.imag]), None)
            own = own[own > _ZERO * own[-1]]
            if square and len(own) == len(given) and _same(given / given[-1], own / own[-1]):
                return manifold, index
    return None


SETS: tuple[type[Set], ...] = (Ball, Simplex, L1Ball)
MANIFOLDS = (spheres, stiefel)


def set_of(formula: Formula, condition: Condition) -> Set | None:
    if condition.origin == "manifold" or condition.function.size > formula.size:
        return None
    probe = Probe(formula, condition)
    if len(probe.live) < condition.function.size:  # each row must have its group
        return None
    return next(filter(None, (kind.of(probe) for kind in SETS)), None)
