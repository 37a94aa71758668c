"""The P-step of a user's objective: ``Problem``'s rules, over a few directions and rows."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.linalg import dense
from ..._problem.graph.derivatives import row_lengths
from ..._problem.graph.kinks import Hinge
from ..._problem.step.curvature import gauss_newton_root
from ..._problem.step.model import Kept, Multipliers, composed
from ..._problem.step.rules import Rules
from ..._problem.step.working import WorkingSet
from .custom import CustomState
from .subproblems import MetricQP
from .surrogate import MAX_ROWS, Directions, Surrogate, draw, placement, whitening

_RUNAWAY = 1e12


@dataclass(frozen=True, eq=False, repr=False)
class CustomStep(MetricQP):
    """``MetricQP``, with ``kept`` kinks for its hinges, and the smooth atoms' curvature RᵀR."""

    kept: tuple[Kept, ...] = ()
    root: Any = None

    latex = r"\min_x\ \tfrac12\|x\|^2 + g^\top x + \tfrac12\|Rx\|^2 + \hat f(a + Jx)"

    def surrogate(self, x: cp.Variable) -> cp.Expression:
        kinks = cp.sum(composed(self.offsets, self.slopes, self.kept, x)(slice(1)))
        return self.gradient @ x + cp.sum_squares(self.root @ x) / 2 + kinks


class _Sample(WorkingSet):
    """Of many hinges, a sample near their kinks. ``factors`` make up for the others."""

    def __init__(self, state: CustomState, width: float, rng: np.random.Generator) -> None:
        super().__init__(state.point, Multipliers(np.zeros(0)), 2 * MAX_ROWS)
        self.width, self.rng = width, rng
        self.factors: dict[Any, Array] = {}

    def near_kinks(self, node: Any, entries: Array) -> Array:
        if not isinstance(node, Hinge):
            return entries[:0]
        distances = np.abs(node.rows(self.point)[entries]) + self.width
        drawn, self.factors[node] = draw(1 / distances**2, self.rng)
        return entries[drawn]


def derived_step(
    lacks: Any, rng: Any, state: CustomState, directions: Directions, damping: float, width: float
) -> Surrogate:
    """The step of a ``CustomObjective``, for a solver that ``lacks`` some cones."""
    goal, point, size = state.objective, state.point, len(state.point.x)
    if state.risk < -_RUNAWAY * goal.scale:
        raise ValueError("objective falls without limit. Bound it below, or bound P by terms.")
    level, sample = max(abs(state.risk), 1e-3 * goal.scale), _Sample(state, width, rng)
    model = Rules(sample, lacks, whole=False).model(np.zeros(0, dtype=int))
    root = gauss_newton_root(point, model.kept)
    drawn, factors = draw(row_lengths(root) ** 2, rng)
    root = sparse.diags_array(np.sqrt(factors / level)) @ sparse.csr_array(root)[drawn]

    # The model is in near and gaps. Their tangents carry it to the shares x.
    coefficients, slopes = (
        whitening(state, directions, damping, level),
        sparse.csr_array(model.slopes),
    )
    linear = directions.along(state.gradient_of(dense(slopes[:1, :size])[0] @ goal.arguments))
    on_pairs = sparse.vstack([slopes[1:, :size], root], "csr") @ goal.arguments
    used = np.unique(on_pairs.indices)
    tangents = state.view.slopes(goal.hinges.pairs[used], directions.moves) / goal.unit
    moves, root = np.split(on_pairs[:, used] @ tangents @ coefficients, [len(model.values) - 1])
    count = coefficients.shape[1]
    rows = np.column_stack(
        [model.values, np.vstack([np.zeros(count), moves]), dense(slopes[:, size:])]
    )
    rows[0] /= level
    for each in (each for each in model.kept if each.node in sample.factors):
        # The tangent, plus the factor times the hinge's difference from it.
        pieces = rows[each.rows].reshape(*each.shape, -1)
        tangent = pieces[np.arange(len(pieces)), pieces[..., 0].argmax(axis=1)][:, None]
        pieces[:] = tangent + sample.factors[each.node][:, None, None] * (pieces - tangent)
    kept = tuple(each.detached(count - size) for each in model.kept)
    extra = placement(state, directions, coefficients, level)
    extra |= {"kept": kept, "root": np.linalg.qr(np.vstack([root, np.zeros(count)]), "r")}
    posed = CustomStep(linear @ coefficients / level, rows[:, 0], rows[:, 1:], **extra)
    at_rest = (state.risk + (state.penalty if directions.terms else 0)) / level
    return Surrogate(posed, coefficients, level, at_rest)
