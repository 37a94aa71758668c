"""What a formula's derivatives would cost, by its structure."""

from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from ..graph.formula import Formula, Point
from ..graph.kinks import Hinge, Largest, Spectral
from ..graph.nodes import Gather, MatMul, Node

#: Rows of a large constraint in a step, beside the active ones. Maxima and hinges follow it.
WORKING_ROWS = 64
#: Variables up to which an eigendecomposition is cheap beside the rest of a step.
DENSE_SIZE = 150
#: Variables up to which a dense step is taken at all.
LARGEST_DENSE = 500
_HINGES = 500  # for each variable, past which smoothing them is quicker than a working set
_SAMPLE = 8  # entries of a product whose gradients stand for all
_AFFORDABLE = 3e6  # entries of the Jacobians in a step, past which gradients alone are quicker


class Work:
    """About how many entries the ``jacobian``s in a step have, and their products, the ``hessian``.

    ``crowded`` are the maxima over data, of which a step sees a working set.
    """

    _known: ClassVar[WeakKeyDictionary] = WeakKeyDictionary()

    @classmethod
    def of(cls, formula: Formula) -> "Work":
        if formula not in cls._known:
            cls._known[formula] = cls(formula)
        return cls._known[formula]  # type: ignore[no-any-return]

    def __init__(self, formula: Formula) -> None:
        size = formula.size
        curved = [c for c in formula.conditions if c.origin == "stated" and c.function.degree > 1]
        equations = sum(each.function.size for each in curved if each.equality)
        is_implicit = 2 * equations >= size > LARGEST_DENSE  # most variables are a state
        self.sparsities = _sparsities(formula, _sampled_products(formula) if is_implicit else {})
        self.jacobian, curvature, elimination = _entries(formula, self.sparsities)
        self.hessian = curvature + elimination
        maxima = [node for node in formula.nodes if isinstance(node, Largest)]
        self.crowded = [node for node in maxima if node.width > WORKING_ROWS + 2 * node.k]
        # Far from the solution, a step would have to keep most of them.
        hinges = sum(node.size for node in formula.nodes if isinstance(node, Hinge))
        self.has_many_hinges = hinges > _HINGES * size
        if is_implicit:  # gradients would never meet the equations, so eliminating them must pay
            is_cheap = curvature <= _AFFORDABLE
        else:
            is_cheap = self.hessian <= min(_AFFORDABLE, size**2 / 4)
        self.affords_hessian = self.jacobian <= _AFFORDABLE and (size <= LARGEST_DENSE or is_cheap)

        # Gradients alone converge slowly under many rows, or under a matrix inequality.
        has_many_rows = 10 * np.sum(formula.of_origin("stated")) >= size
        has_cones = any(isinstance(node, Spectral) for node in formula.nodes)
        is_small = size <= DENSE_SIZE and all(node.k == 1 for node in self.crowded)
        # Under a few linear rows they do well, and a full Hessian is dear even when it is small.
        is_linear = all(each.function.degree <= 1 for each in formula.conditions)
        is_full = self.hessian >= size**3 / 4 and size > WORKING_ROWS
        if is_linear and is_full and not formula.has_kinks and 0 < formula.rows.size < size / 2:
            is_small = has_many_rows = False
        self.affords_steps = self.affords_hessian and (size <= LARGEST_DENSE or has_many_rows)
        self.suits_steps = self.affords_steps and (is_small or has_many_rows or has_cones)


def _sampled_products(formula: Formula) -> dict[Node, float]:
    """The sparsities of some of their entries. Shapes show neither zeros nor shared variables."""
    products = [n for n in formula.nodes if isinstance(n, MatMul) and n.size > LARGEST_DENSE]
    affordable = [each for each in products if each.size * each.inner <= _AFFORDABLE]
    if not affordable:
        return {}
    rng, x = np.random.default_rng(0), formula.variables.x
    point = Point(formula, formula.valid(rng.uniform(0.5, 1.5, formula.size)))

    def sparsity(node: Node) -> int:
        entry = np.eye(1, node.size, int(rng.integers(node.size))).reshape(node.shape)
        return int(np.count_nonzero(point.backward({node: entry})[x]))

    return {node: sum(sparsity(node) for _ in range(_SAMPLE)) / _SAMPLE for node in affordable}


def _sparsities(formula: Formula, sampled: dict[Node, float]) -> dict[Node, float]:
    """About how many coordinates an entry of each node depends on."""
    sparsities: dict[Node, float] = dict.fromkeys(formula.constants, 0.0) | {
        formula.variables.x: 1.0
    }
    for node in formula.nodes:
        most = node.sparsity([sparsities[arg] for arg in node.args])
        sparsities[node] = min(sampled.get(node, most), formula.size)
    return sparsities


def _entries(formula: Formula, sparsities: dict[Node, float]) -> tuple[float, float, float]:
    """About how many entries a step has: in Jacobians, in its curvature, and to eliminate rows."""
    # Of a maximum or a large constraint, a step sees only a working set.
    spare = WORKING_ROWS + 2 * formula.size
    shares = {formula.objective: 1.0}
    for each in formula.conditions:
        shares[each.function] = 1.0 if each.equality else min(1, spare / max(each.function.size, 1))
    blocks = [(share * node.size, sparsities[node]) for node, share in shares.items()]
    jacobian = sum(rows * width for rows, width in blocks)
    elimination = sum(rows * width * min(rows, width) for rows, width in blocks[1:])
    curvature = 0.0
    for node, args in formula.backwards:
        share = shares.get(node, 0.0)
        if isinstance(node, Largest):
            share *= min(1, (spare + node.k) / node.width)
        for _, arg in args:
            spreads = max(node.size / arg.size, 0 if isinstance(node, Gather) else 1)
            shares[arg] = min(1, shares.get(arg, 0) + share * spreads)
            if not node.linear:
                entries = min(1, share * spreads) * arg.size
                jacobian += entries * sparsities[arg]
                curvature += entries * sparsities[arg] ** 2
    return jacobian, curvature, elimination
