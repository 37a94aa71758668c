"""What a semidefinite relaxation lifts: xxᵀ, or just WWᵀ for a W that matters only through that."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.limits import limits
from ..graph import algebra as al
from ..graph.compiler import Condition
from ..graph.formula import Formula, Point
from ..graph.kinks import Spectral
from ..graph.nodes import Constant, Node
from .enclosure import tightened
from .forms import ROUND_OFF, Forms
from .program import Expansion, Program

_FEW = 20  # coordinates, up to which derived bounds are multiplied too, and linear ones lifted
_PRODUCTS = 200_000  # terms in the products of linear rows, past which only boxes are multiplied


@dataclass(frozen=True, eq=False)
class Lifting:
    """A ``program`` whose ``lifted`` coordinates, 1 among them, have their products in a matrix.

    Of each matrix of coordinates in ``grams``, the first column w stands for all: wwᵀ is WWᵀ.
    The formula's own rows are the ``stated`` first. If it ``is_empty``, intervals have shown that
    no feasible point is below the level.
    """

    program: Program
    lifted: Array
    units: Array
    grams: list[Array]
    stated: int
    is_empty: bool

    @property
    def spans(self) -> Array:
        """Of the lifted coordinates' boxes, in their units; 0 for those that cannot be split."""
        spans = (self.program.upper - self.program.lower) / self.units
        for gram in self.grams:
            spans[1 + gram] = 0
        return np.where(self.lifted & np.isfinite(spans), spans, 0)

    def widest(self) -> tuple[int, float] | None:
        """The coordinate of x with the widest box, and its middle."""
        program, place = self.program, int(np.argmax(self.spans))
        middle = (program.lower[place] + program.upper[place]) / 2 + program.origin[place]
        return (place - 1, middle) if place else None


def lift(formula: Formula, x: Array, units: Array, level: float = np.inf) -> Lifting:
    """``x`` and ``units`` only place and scale the coordinates that have no bounds."""
    samples = _samples(formula, units)
    frames = [each for each in formula.variables.all if hasattr(each, "frame")]
    places = {v: formula.variables.real[formula.variables.entries[v.id]] for v in frames}
    grams = {v: index for v, index in places.items() if _is_gram(index, samples[0])}
    dropped = [place for index in grams.values() for place in index[:, 1:].ravel()]
    _require_order(sum(each.size for each in frames) - len(dropped))
    conditions = [each for each in formula.conditions if each.origin != "manifold"]
    for variable, index in places.items():
        nodes = al.gather(formula.variables.x, index.reshape(-1, *variable.frame))
        conditions += _conditions(variable, nodes, variable in grams)
    formula = formula.variant(conditions)

    def about(centre: Array) -> Program:
        return Expansion(formula, centre, dropped, samples if grams else ()).program()

    stated = about(np.zeros(formula.size))
    lifted = _curved(stated)
    _require_order(lifted.sum())
    box = (narrowed := tightened(stated, level)) or stated
    is_boxed, own = np.isfinite(box.upper - box.lower), slice(1, 1 + formula.size)
    if is_few := formula.size - len(dropped) <= _FEW:
        lifted[own] |= is_boxed[own]
    centre = np.where(is_boxed[own], np.clip(0, box.lower[own], box.upper[own]), x)
    program = about(np.where(formula.variables.on_manifold, 0, centre))
    lower, upper = box.lower - program.origin, box.upper - program.origin
    sizes = np.where(is_boxed, np.maximum(-lower, upper), np.inf)
    sizes[own] = np.clip(sizes[own], 1e-3 * units, np.where(is_boxed[own], 100, 1) * units)
    sizes[own][formula.variables.on_manifold] = 1
    sizes = _with_values(program, 10 ** np.round(np.log10(sizes)), own.stop)
    derived, is_free = replace(program, lower=lower, upper=upper), lifted.copy()
    for index in grams.values():  # their rows have lengths, but no signs
        is_free[1 + index] = False
    edges = sparse.vstack((derived if is_few else program).edges(), "csr")
    edges = edges[np.tile(is_free | ~lifted, 2) & (np.diff(edges.indptr) > 0)]
    joined = _with_products(derived.joined(Forms.affine(edges)), is_free)
    return Lifting(joined, lifted, sizes, list(grams.values()), program.rows.count, not narrowed)


def _require_order(order: int) -> None:
    limits.require("psd_order", order, "The relaxation's matrix", "Use fewer variables")


def _samples(formula: Formula, units: Array) -> list[Point]:
    rng, found = np.random.default_rng(0), []
    for x in units * rng.standard_normal((2, formula.size)):
        for manifold, index in formula.variables.manifolds:
            x[index] = manifold.random(rng, len(index))
        found.append(Point(formula, x))
    return found


def _is_gram(index: Array, point: Point) -> bool:
    """Whether the quadratic parts are the same for WQ as for W, for an arbitrary reflection Q."""
    if index.ndim != 2 or index.shape[1] == 1:
        return False
    formula, x, normal = point.formula, point.x.copy(), 2 + np.cos(np.arange(index.shape[1]))
    x[index] -= 2 * np.outer(x[index] @ normal, normal) / (normal @ normal)
    other = Point(formula, x)
    parts = [formula.objective, *(c.function for c in formula.conditions if c.origin != "manifold")]
    for node in (each for each in formula.nodes if each.degree > 2):
        parts += node.args
    return all(
        np.abs(point[each] - other[each]).max() <= 10 * ROUND_OFF * np.abs(point[each]).max()
        for each in parts
        if each.degree <= 2
    )


def _conditions(manifold: Any, frames: Node, is_gram: bool) -> list[Condition]:
    """WᵀW = I, or its trace if only WWᵀ is lifted; and the redundant WWᵀ ⪯ I."""
    height, k = manifold.frame
    equations = manifold.compiled(frames)
    if k == 1:
        return [Condition(equations, True, "manifold")]
    if is_gram:
        equations = al.add([al.total(al.raised(frames, 2), (1, 2)), Constant(np.full(1, -1.0 * k))])
    excess = al.subtract(al.matmul(frames, al.transposed(frames)), Constant(np.eye(height)[None]))
    return [Condition(equations, True, "manifold"), Condition(Spectral(excess), False, "manifold")]


def _curved(program: Program) -> Array:
    """1, and the coordinates that are in any product."""
    found = np.arange(program.width) == 0
    for forms in (program.objective, program.rows, *(each.argument for each in program.kept)):
        found |= forms.curved(program.width)
    return found


def _with_values(program: Program, sizes: Array, first: int) -> Array:
    """With sizes for the values of the atoms, from those of their arguments."""
    sizes[0], sizes[first:] = 1, 0
    for atom in reversed(program.atoms):
        size, cone = abs(atom.argument).at(sizes).mean() or 1.0, atom.node.cone
        degree = 1 if cone is None else cone.degree or 0
        sizes[atom.values] = size**degree
    return sizes


def _with_products(program: Program, factors: Array) -> Program:
    """With the product of each two linear inequalities, and of each equality and coordinate.

    This is Sherali and Adams's reformulation-linearisation technique.
    """
    rows, width = program.rows, program.width
    is_linear = ~rows.marked((rows.first > 0) | ~factors[rows.second])
    less, equal = (rows[is_linear & (program.equality == side)].linear(width) for side in (0, 1))
    index = np.flatnonzero(factors)[1:]
    if less.nnz**2 / 2 <= _PRODUCTS:
        a, b = np.triu_indices(less.shape[0], 1)
        terms = np.arange(len(a)), a, b, -np.ones(len(a))
        program = program.joined(Forms.products(len(a), terms, less, less))
    else:
        is_boxed = factors & np.isfinite(program.upper - program.lower)
        program = program.joined(program.boxes(is_boxed & (np.arange(width) > 0)))
    a, b = (each.ravel() for each in np.meshgrid(np.arange(equal.shape[0]), index))
    terms, unit = (np.arange(len(a)), a, b, np.ones(len(a))), sparse.eye_array(width, format="csr")
    return program.joined(Forms.products(len(a), terms, equal, unit), True)
