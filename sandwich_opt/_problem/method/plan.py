"""Which method a formula gets. Its structure decides that, once."""

from dataclasses import dataclass

import numpy as np

from ..graph.formula import Formula
from ..graph.kinks import Largest, Spectral
from ..graph.nodes import Gather, Node
from ..options import Options
from ..step.working import is_crowded
from .blocks import Separable


@dataclass(frozen=True)
class Plan:
    """Up to ``quick`` steps from gradients alone, and then convex steps if it is ``explicit``.

    ``softened`` are the maxima and constraints over data that the quick steps anneal.
    ``blocks`` is the structure that lets the first steps alternate between variables.
    ``order`` is "newton", or "first" if the Hessian costs too much.
    """

    quick: float
    explicit: bool
    order: str
    softened: tuple[Node, ...] = ()
    blocks: Separable | None = None

    @classmethod
    def of(cls, formula: Formula, is_auto: bool, options: Options) -> "Plan":
        size, reaches = formula.size, _reaches(formula)
        slopes, bends = _work(formula, reaches, options)
        rows = int(np.sum(formula.of_origin("stated")))
        is_sparse = bends <= min(options.hessian_work, size**2 / 4)
        is_affordable = slopes <= options.hessian_work and (
            size <= options.largest_dense or is_sparse
        )
        order = "newton" if is_affordable else "first"
        if is_auto and not (is_affordable and (size <= options.largest_dense or 10 * rows >= size)):
            return cls(np.inf, False, order, blocks=Separable.of(formula))
        is_large = size > options.dense_size or any(
            is_crowded(n, options) and n.k > 1 for n in formula.nodes
        )  # type: ignore[attr-defined]
        has_cones = any(isinstance(node, Spectral) for node in formula.nodes)
        if is_auto and is_large and 10 * rows < size and not has_cones:
            return cls(
                options.patience * (options.sweeps if rows or formula.has_kinks else 1), True, order
            )
        softened = tuple(n for n in formula.nodes if is_crowded(n, options) and n.width >= 2 * size)
        stated = [c.function for c in formula.conditions if c.constraints and not c.equality]
        many = [each for each in stated if each.size > options.working_rows + 4 * size]
        softened += tuple(each for each in many if 2 * reaches[each] >= size)
        if softened and max(node.size for node in formula.nodes) <= options.annealed_entries:
            return cls(options.hot_steps, True, order, softened)
        return cls(0, True, order)


def _reaches(formula: Formula) -> dict[Node, float]:
    """About how many coordinates an entry of each node depends on."""
    reaches: dict[Node, float] = dict.fromkeys(formula.constants, 0.0) | {formula.variables.x: 1.0}
    for node in formula.nodes:
        reaches[node] = min(node.reach([reaches[arg] for arg in node.args]), formula.size)
    return reaches


def _work(formula: Formula, reaches: dict[Node, float], options: Options) -> tuple[float, float]:
    """About how many entries the Jacobians in a step have, and how many their products have."""
    # Of a maximum or a large constraint, a step sees only a working set.
    spare = options.working_rows + 2 * formula.size
    shares = {formula.objective: 1.0}
    for each in formula.conditions:
        shares[each.function] = 1.0 if each.equality else min(1, spare / max(each.function.size, 1))
    blocks = [(share * node.size, reaches[node]) for node, share in shares.items()]
    slopes = sum(rows * reach for rows, reach in blocks)
    bends = sum(rows * reach * min(rows, reach) for rows, reach in blocks[1:])  # to eliminate them
    for node, args in formula.backwards:
        share = shares.get(node, 0.0)
        if isinstance(node, Largest):
            share *= min(1, (spare + node.k) / node.width)
        for _, arg in args:
            spreads = (
                max(node.size / arg.size, 1)
                if not isinstance(node, Gather)
                else node.size / arg.size
            )
            shares[arg] = min(1, shares.get(arg, 0) + share * spreads)
            if not node.linear:
                entries = min(1, share * spreads) * arg.size
                slopes, bends = slopes + entries * reaches[arg], bends + entries * reaches[arg] ** 2
    return slopes, bends
