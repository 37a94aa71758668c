"""A formula as a quadratic program, in which each convex atom's value is one more coordinate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array, UnsupportedError
from ..graph.adjoints import Adjoint
from ..graph.derivatives import sweep
from ..graph.formula import Formula, Point
from ..graph.kinks import Hinge, Largest
from ..graph.nodes import Node
from ..graph.printing import show
from ..graph.smooth import Product
from .forms import ROUND_OFF, Forms


@dataclass(frozen=True, eq=False)
class ConvexTerm:
    """A convex or concave atom. z[``values``] stands for it, and ``argument`` is quadratic in z."""

    node: Any
    values: Array
    argument: Forms


@dataclass(frozen=True, eq=False)
class Program:
    """min ``objective`` subject to ``rows`` ≤ 0 or = 0, and to ``lower`` ≤ z ≤ ``upper``.

    z is 1, then x − ``centre``, and then the values of the atoms.
    """

    centre: Array
    objective: Forms
    rows: Forms
    equality: Array
    lower: Array
    upper: Array
    atoms: Sequence[ConvexTerm]

    @property
    def kept(self) -> list[ConvexTerm]:
        """The atoms that need a cone. The others are maxima, whose pieces are among the rows."""
        return [each for each in self.atoms if not _is_maximum(each.node)]

    @property
    def width(self) -> int:
        return len(self.lower)

    @property
    def origin(self) -> Array:
        """What z is measured from."""
        return np.concatenate([[0], self.centre, np.zeros(self.width - 1 - len(self.centre))])

    def joined(self, rows: Forms, equality: Any = False) -> "Program":
        marks = np.append(self.equality, np.broadcast_to(equality, rows.count))
        return replace(self, rows=Forms.stacked([self.rows, rows]), equality=marks)

    def edges(self) -> tuple[Any, Any]:
        """lower − z and z − upper, as matrices for z. A side that is open has a row of zeros."""
        unit, found = sparse.eye_array(self.width, format="csr"), []
        for side, edge in ((-1.0, self.lower), (1.0, self.upper)):
            is_closed = np.isfinite(edge) & (np.arange(self.width) > 0)
            rows = unit - sparse.csr_array(np.where(is_closed, edge, 0)[:, None]) @ unit[[0]]
            found.append(sparse.csr_array(sparse.diags_array(side * is_closed) @ rows))
        return found[0], found[1]

    def boxes(self, marks: Array) -> Forms:
        """(z − lower)(z − upper) for each marked coordinate."""
        index = np.flatnonzero(marks)
        terms = np.arange(len(index)), index, index, -np.ones(len(index))
        return Forms.products(len(index), terms, *self.edges())


def is_quadratic(node: Node) -> bool:
    return node.degree <= 2 and not isinstance(node, Product)


def obstacle(node: Node, reason: str) -> UnsupportedError:
    return UnsupportedError(f"{show(node.source[0]) if node.source else 'a term'} {reason}")


class Expansion:
    """The nodes of a ``formula`` as forms, about a ``centre``.

    The coordinates that are ``dropped`` stay at zero. ``samples`` are random points on the
    manifolds, if the formula is in WWᵀ.
    """

    def __init__(
        self, formula: Formula, centre: Array, dropped: Any = (), samples: Sequence[Point] = ()
    ) -> None:
        self.formula = formula
        self.at = Point(formula, centre)
        self.samples = samples
        self.used = np.ones(formula.size, dtype=bool)
        self.used[list(dropped)] = False
        self.atoms: dict[Node, Array] = {}
        self.width = 1 + formula.size
        for node in formula.nodes:  # an atom's value is a coordinate, and so no part of a constant
            if is_quadratic(node):
                continue
            if node.linear:
                self.at[node] = node.value(self.at)
            elif node.curvature and (getattr(node, "cone", None) or isinstance(node, Hinge)):
                self.at[node] = np.zeros(node.shape)
            else:
                raise obstacle(node, "is neither quadratic nor convex")

    def program(self) -> Program:
        formula = self.formula
        objective, rows = self.forms(formula.objective), self.forms(formula.rows)
        self._require_convex(objective, 1)
        self._require_convex(rows, 1 * ~formula.equality)
        atoms, pieces = [], []
        for node in (each for each in reversed(formula.nodes) if each in self.atoms):
            atom = ConvexTerm(node, self.atoms[node], self.forms(node.args[0]))
            self._require_convex(atom.argument, node.curvature * node.monotony)  # type: ignore[attr-defined]
            atoms.append(atom)
            pieces += _pieces(atom) if _is_maximum(node) else []
        floors = [np.full(node.size, 0 if node.nonneg else -np.inf) for node in self.atoms]
        lower = np.concatenate([[1], formula.lower - self.at.x, *floors])
        upper = np.full(self.width, np.inf)
        upper[: 1 + formula.size] = np.append(1, formula.upper - self.at.x)
        found = Program(self.at.x, objective, rows, formula.equality, lower, upper, atoms)
        return found.joined(Forms.stacked(pieces)) if pieces else found

    def _require_convex(self, forms: Forms, sides: Any) -> None:
        """Each atom must bend the way that its row's side can take: 1 convex, −1 concave."""
        sides = np.broadcast_to(sides, forms.count)
        for node, values in self.atoms.items():
            terms = forms.where((values[0] <= forms.second) & (forms.second <= values[-1]))
            if (node.curvature * terms.weights * sides[terms.rows] <= 0).any():
                raise obstacle(node, "is not quadratic, and bends the wrong way to be kept")

    def forms(self, root: Node) -> Forms:
        """By one reverse sweep, which expands each product that it passes."""
        count, every = root.size, np.arange(root.size)
        parts = [Forms(count, every, 0 * every, 0 * every, self.at[root].ravel())]
        pending = {root: [Adjoint.picking(every)]}
        for node, args in [*self.formula.backwards, (self.formula.variables.x, [])]:
            adjoint = Adjoint.joined(pending.pop(node, []))
            adjoint = adjoint.merged() if len(adjoint) else adjoint
            if not len(adjoint):
                continue
            if not args:
                adjoint = adjoint[self.used[adjoint.entries]]
                parts.append(_linear(count, adjoint, 1 + adjoint.entries))
            elif node.linear or is_quadratic(node):
                parts += [] if node.linear else self._products(count, node, adjoint)
                for index, arg in args:
                    pending.setdefault(arg, []).append(node.sparse_vjp(self.at, adjoint, index))
            elif (slopes := self._projected(node, adjoint)) is not None:
                constants = -self.at[node.args[0]] * (slopes - self.at[node.args[0]])
                values = adjoint.through(0 * adjoint.entries, constants.ravel()[adjoint.entries])
                parts.append(_linear(count, values, values.entries))
                inner = adjoint.through(adjoint.entries, slopes.ravel()[adjoint.entries])
                parts.append(self.forms(node.args[0]).mixed(inner.matrix(count, node.size)))
            else:
                if node not in self.atoms:
                    self.atoms[node] = self.width + np.arange(node.size)
                    self.width += node.size
                parts.append(_linear(count, adjoint, self.atoms[node][adjoint.entries]))
        found = Forms.added(parts)
        return found.where(found.weights != 0)

    def _products(self, count: int, node: Node, adjoint: Adjoint) -> Iterator[Forms]:
        for bend in node.hessian(self.at, adjoint.entries, adjoint.weights):
            rows = adjoint.rows.repeat(len(bend.rows) // len(adjoint))
            left = self._jacobian(bend.first)
            right = left if bend.second is bend.first else self._jacobian(bend.second)
            terms = rows, bend.rows, bend.columns, bend.weights / 2
            yield Forms.products(count, terms, left, right)

    def _jacobian(self, node: Node) -> Any:
        found = sweep(self.at, [(node, Adjoint.picking(np.arange(node.size)))])
        found = found[self.used[found.entries]]
        return found.through(found.entries + 1).matrix(node.size, 1 + self.formula.size)

    def _projected(self, node: Node, adjoint: Adjoint) -> Array | None:
        """Slopes with which these sums of squares are affine in P = WWᵀ, if there are any.

        As P² = P, ‖a + Pb‖² is ‖a‖² + (2a + b)ᵀPb. Both sides are polynomials, so they are equal
        if they agree at random points.
        """
        if not (self.samples and getattr(node, "exponent", 0) == 2 and node.degree == 4):
            return None
        arg = node.args[0]
        if not is_quadratic(arg):
            return None
        inner, a = self.forms(arg), self.at[arg]
        diagonal = inner.where((inner.first == inner.second) & (inner.first > 0))
        slopes = 2 * a + diagonal.at(np.ones(self.width)).reshape(a.shape)
        sizes = Adjoint(adjoint.rows, adjoint.entries, np.abs(adjoint.weights))
        for u in (each[arg] for each in self.samples):
            error = adjoint.times(u**2 - a**2 - slopes * (u - a))
            if (np.abs(error) > ROUND_OFF * sizes.times(u**2 + a**2 + slopes**2)).any():
                return None
        return slopes


def _linear(count: int, adjoint: Adjoint, places: Array) -> Forms:
    return Forms(count, adjoint.rows, 0 * places, places, adjoint.weights)


def _is_maximum(node: Node) -> bool:
    return isinstance(node, Hinge) or (isinstance(node, Largest) and node.k == 1)


def _pieces(atom: ConvexTerm) -> list[Forms]:
    """A maximum is at least each of its pieces."""
    node, count = atom.node, atom.argument.count
    rows = np.arange(count)
    values = Forms(count, rows, 0 * rows, atom.values.repeat(node.width), -np.ones(count))
    sides = [atom.argument, -atom.argument] if getattr(node, "low", 0) else [atom.argument]
    return [Forms.added([side, values]) for side in sides]
