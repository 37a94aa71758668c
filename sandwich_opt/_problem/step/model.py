"""A convex model of the formula at a point, and the multipliers that its step returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.linalg import dense
from ..graph.adjoints import Adjoint
from ..graph.formula import Point
from ..graph.kinks import Kink
from ..graph.nodes import Node
from ..graph.smooth import Atom, Cone

MAXIMUM = Cone("LP", cp.max, (1,), 1)


@dataclass(frozen=True, eq=False)
class Multipliers:
    """One for each of the formula's ``rows``; and for each kink, some entries and their y in C.

    A square's is twice its residual as the last step predicted that, which is in ``squared``.
    """

    rows: Array
    kinks: Mapping[Any, tuple[Array, Array]] = field(default_factory=dict)
    squared: Mapping[Node, Array] = field(default_factory=dict)

    def applied(self, point: Point) -> Point:
        """The point, with these as the subgradients of its kinks."""
        found: dict[Node, Array] = dict(point.multipliers)
        for node, (entries, y) in self.kinks.items():
            found[node] = node.gradient(node.rows(point))
            found[node][entries] = y
        return point.using(found) if self.kinks else point


@dataclass(frozen=True, eq=False)
class Kept:
    """Some ``entries`` of an atom: the ``cone``'s function of the ``rows``, in this ``shape``.

    The rows are ``pieces`` times the atom's argument. The change in each entry is one of the
    model's ``columns``, and ``at_rest`` holds their values.
    """

    node: Atom
    entries: Array
    cone: Cone
    pieces: Adjoint
    shape: tuple[int, ...]
    rows: slice
    columns: slice
    at_rest: Array

    def detached(self, shift: int) -> "Kept":
        """Without the graph, and for a move with ``shift`` more entries."""
        columns = slice(self.columns.start + shift, self.columns.stop + shift)
        return replace(self, node=None, pieces=None, columns=columns)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Model:
    """Each row is ``values`` + ``slopes``·(Δ, τ), where τ is the change in the ``kept`` atoms.

    Row 0 is the objective. Then come the formula's rows ``constraints``, and then the atoms'
    arguments, from the outside of the formula inwards.
    """

    point: Point
    values: Array
    slopes: Any
    constraints: Array
    kept: list[Kept]

    def multipliers(self, duals: Array) -> tuple[Multipliers, Array]:
        """A solver's ``duals`` made valid, however inexact they were: by node, and by row."""
        formula, count = self.point.formula, len(self.constraints)
        found, y, kinks = np.zeros(len(duals)), np.zeros(formula.rows.size), {}
        own = duals[1 : count + 1]
        y[self.constraints] = np.where(formula.equality[self.constraints], own, np.maximum(own, 0))
        found[: count + 1] = 1, *y[self.constraints]
        for kept in self.kept:
            node, weights = kept.node, (found @ self.slopes)[kept.columns]
            if not isinstance(node, Kink):
                continue
            used, shares = weights > 0, duals[kept.rows].reshape(len(weights), -1)
            if kept.cone is MAXIMUM:
                weights_of_pieces = (shares := np.maximum(shares, 0)).sum(axis=1, keepdims=True)
                used &= weights_of_pieces[:, 0] > 0
                shares = shares / np.where(used[:, None], weights_of_pieces, np.inf)
            else:
                shares = shares / np.where(used, weights, np.inf)[:, None]
                shares = node.project(shares.reshape(kept.shape)).reshape(shares.shape)
            found[kept.rows] = (weights[:, None] * shares).ravel()
            pieces, arg = kept.pieces, node.args[0]
            slopes = np.bincount(
                pieces.entries, pieces.weights * shares.ravel()[pieces.rows], arg.size
            )
            entries = kept.entries[used]
            kinks[node] = entries, slopes.reshape(node.size, *node.row_shape)[entries]
        return Multipliers(y, kinks), found

    def over(self, move: cp.Expression) -> Any:
        return composed(self.values, self.slopes, self.kept, move)


def composed(values: Array, slopes: Any, kept: Sequence[Kept], move: cp.Expression) -> Any:
    """A function from some of a model's rows to their CVXPY expression, with ``move`` as Δ."""
    atoms: dict[Kept, cp.Expression] = {}

    def rows(which: Any) -> cp.Expression:
        own = slopes[which]
        used = [(each, own[:, each.columns]) for each in atoms if abs(own[:, each.columns]).sum()]
        offsets = values[which] - sum(dense(part @ each.at_rest) for each, part in used)
        return sum(
            (part @ atoms[each] for each, part in used), own[:, : move.size] @ move + offsets
        )

    for each in reversed(kept):
        atoms[each] = applied(each.cone, cp.reshape(rows(each.rows), each.shape, order="C"))
    return rows


def applied(cone: Cone, rows: cp.Expression) -> cp.Expression:
    found = cone.function(rows, *cone.settings)
    if not found.is_dcp():  # the atom is monotone only since its true argument is not negative
        found = cone.function(cp.pos(rows), *cone.settings)
    return cp.vec(found, order="C")
