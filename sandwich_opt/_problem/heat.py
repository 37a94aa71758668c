"""Which atoms are annealed, and at what temperatures."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import softmax

from .atoms import OwnAtom
from .formula import Formula, Point
from .rules import AFFINE, Rules
from .seeds import Seed
from .vocabulary import walk

Schedules = dict[Any, Sequence[float]]
Heat = Callable[[Point], dict[Any, float]]

_SOFT_MAXIMUM = (1.0, 0.4, 0.15, 0.06)  # in standard deviations of its entries
_BENT_ROWS = 256  # those of a soft maximum's rows whose weight counts in its curvature
_MOST_ENTRIES = 50_000  # a soft maximum has no working set


def schedules(formula: Formula) -> Schedules:
    """Our own atoms bring theirs. A maximum over data has many local minima, so it is softened."""
    found = {n: n.schedule for n in formula.nodes if isinstance(n, OwnAtom) and n.schedule}
    for node in formula.nodes:
        rows = node.args[0].size if isinstance(node, cp.max) and node.size == 1 else 0
        entries = max(each.size for each in walk([node])) if rows else 0
        if rows >= max(100, 4 * formula.size) and entries <= _MOST_ENTRIES:
            found[node] = _SOFT_MAXIMUM
    return found


def heat_at(point: Point, schedules: Schedules, remaining: int) -> dict[Any, float]:
    """The temperatures with ``remaining`` stages to go. All the schedules end together."""
    heat = {}
    for node, schedule in schedules.items():
        stage, values = schedule[-min(remaining, len(schedule))], point[node.args[0]]
        is_ours = isinstance(node, OwnAtom)
        heat[node] = node.temperature(stage, values) if is_ours else stage * float(np.std(values))
    return {node: temperature for node, temperature in heat.items() if temperature}


def with_bends(root: Any, point: Point, softened: list[tuple[Any, float]]) -> Any:
    """The proximal term's ``root``, with the curvature that soft maxima lose in their tangents.

    That is Var(Δu)/2T under the weights softmax(u/T), so a hot step is a Gauss-Newton step.
    """
    if sparse.issparse(root) or not softened:
        return root
    parts = [root]
    for node, share in softened:
        values, temperature = np.ravel(point[node.args[0]]), point.heat[node]
        rows = np.sort(np.argsort(-values)[:_BENT_ROWS])
        weights = softmax(values[rows] / temperature)
        model = Rules(point).model(node.args[0], Seed.picking(rows), AFFINE)
        slopes = sum(seed.dense(root.shape[1]) for seed in model.slopes)
        parts.append(
            np.sqrt(share * weights / 2 / temperature)[:, None] * (slopes - weights @ slopes)
        )
    return np.linalg.qr(np.vstack(parts), mode="r")
