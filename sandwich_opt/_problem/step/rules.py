"""The rules: from a formula to its model, which is convex and equal to it to first order.

An atom is kept where it bends the right way and the solver has its cone. Everywhere else the
model takes its tangent, and goes on into the argument. For a product that is the product rule,
for a concave atom the convex-concave procedure, and for a robust loss it is IRLS.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.adjoints import Adjoint
from ..graph.derivatives import Pending, as_matrix, sweep
from ..graph.kinks import Hinge, Kink, Largest
from ..graph.nodes import AFFINE, CONVEX, Node
from ..graph.smooth import Atom, Cone
from .model import MAXIMUM, Kept, Model
from .working import WorkingSet

_CONE_ROWS = 600  # entries of a smooth atom that stay whole; more cones cost more than they save


class Rules:
    """Makes one model. ``lacks(kind)`` says whether the solver lacks that kind of cone.

    A smooth atom stays ``whole`` only if that is asked for. ``treated`` records, for each atom,
    "kept", or why some of it was not: "curvature", "expanded", "far", or the cone that is lacking.
    """

    def __init__(self, working: WorkingSet, lacks: Callable[[str], bool], whole: bool) -> None:
        self.working, self.point, self.lacks, self.whole = working, working.point, lacks, whole
        self.treated: dict[Node, set[str]] = {}
        self.lacking: list[tuple[Node, str]] = []

    def model(self, constraints: Array) -> Model:
        point, formula = self.point, self.point.formula
        self._values = [np.array([point.objective]), point.rows[constraints]]
        self._senses = np.append(CONVEX, np.where(formula.equality[constraints], AFFINE, CONVEX))
        self._kept: list[Kept] = []
        self._changes: list[Adjoint] = []
        self._width = formula.size
        outputs = [
            (formula.objective, Adjoint.picking(np.zeros(1, dtype=int))),
            (formula.rows, Adjoint.picking(constraints, 1)),
        ]
        slopes = Adjoint.joined([sweep(point, outputs, self._visit), *self._changes])
        matrix = as_matrix(slopes, len(self._senses), self._width)
        return Model(point, np.concatenate(self._values), matrix, constraints, self._kept)

    def _visit(self, node: Any, uses: Adjoint, pending: Pending) -> Adjoint:
        """Keep what can be kept, and return the uses of the atom that take its tangent."""
        reasons = self.treated.setdefault(node, set())
        kept = self._senses[uses.rows] * node.curvature * uses.weights > 0
        if not kept.all():
            reasons.add("curvature")
        if not kept.any() or not len(entries := self._to_keep(node, uses[kept], reasons)):
            return uses
        reasons.add("kept")
        places = np.searchsorted(entries, uses.entries).clip(max=len(entries) - 1)
        kept &= entries[places] == uses.entries
        self._changes.append(uses.through(self._width + places)[kept])

        cone, pieces, shape, sense = self._pieces(node, entries)
        first, count = len(self._senses), int(np.prod(shape))
        rows, columns = slice(first, first + count), slice(self._width, self._width + len(entries))
        at_rest = self.point[node].ravel()[entries]
        self._kept.append(Kept(node, entries, cone, pieces, shape, rows, columns, at_rest))
        self._values.append(pieces.times(self.point[node.args[0]], count))
        self._senses, self._width = np.append(self._senses, np.full(count, sense)), columns.stop
        pending.setdefault(node.args[0], []).append(pieces.lowered(first))
        return uses[~kept]

    def _to_keep(self, node: Atom, uses: Adjoint, reasons: set[str]) -> Array:
        is_kink = isinstance(node, Kink)
        if not (is_kink or self.whole):
            reasons.add("expanded")
            return uses.entries[:0]
        entries, cone = np.unique(uses.entries), node.cone
        if is_kink and node.polyhedral:  # type: ignore[attr-defined]
            cone = MAXIMUM
        elif getattr(node, "exponent", None) == 2 and not uses.rows.any():
            cone = None  # a sum of squares in the objective is the step's quadratic
            reasons.add("quadratic")
        is_small = len(entries) * node.width <= _CONE_ROWS
        if cone and self.lacks(cone.kind):
            reasons.add(cone.kind)
            self.lacking.append((node, cone.kind))
        elif cone and self.whole and cone is not MAXIMUM and is_small:
            return entries
        near = self.working.near_kinks(node, entries) if isinstance(node, Kink) else entries[:0]
        if len(near) < len(entries):
            reasons.add("far" if isinstance(node, Hinge) else "expanded")
        return near

    def _pieces(self, node: Atom, entries: Array) -> tuple[Cone, Adjoint, tuple[int, ...], int]:
        """The atom as a cone of rows of its argument, and the way in which those may bend."""
        sense, count = node.curvature * node.monotony, len(entries)
        if isinstance(node, Hinge):
            both = Adjoint(np.arange(2 * count), entries.repeat(2), np.tile([node.low, 1.0], count))
            return MAXIMUM, both, (count, 2), sense
        if isinstance(node, Largest):
            sources = self.working.columns(node, entries)
            cone = MAXIMUM if node.polyhedral else node.cone
            return cone, Adjoint.picking(sources), sources.shape, sense  # type: ignore[return-value]
        assert node.cone is not None
        is_cut = self.lacks(node.cone.kind) or node in self.working.only_crossed
        if isinstance(node, Kink) and is_cut:  # max yᵀu over a few y ≤ φ(u)
            cuts = self.working.cuts(node, entries)
            sources = node.sources(entries).repeat(cuts.shape[1], axis=0)
            pieces = Adjoint.picking(sources[:, 0]).through(sources, cuts)
            return MAXIMUM, pieces, cuts.shape[:2], AFFINE
        return node.cone, Adjoint.picking(node.sources(entries)), (count, *node.row_shape), sense
