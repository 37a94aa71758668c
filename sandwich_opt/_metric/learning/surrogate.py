"""From a state and some directions to the declared P-step over them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._modeling.blocks import blocks
from ..._modeling.checks import Array
from ..._modeling.forms import HingeQP
from ..._modeling.limits import limits
from ..._modeling.subproblem import Subproblem
from ..._modeling.terms import Penalty, Term
from .objective import State
from .subproblems import MetricQP, MetricSOCP

MAX_ROWS = 250


class Directions(NamedTuple):
    """Steps Bⱼ, flattened as the rows of ``steps``, and their images ``moves`` (n, B, p·d).

    ``terms`` are declared in the step. ``charges`` makes it a blend of candidates instead, and
    holds the change of the penalties at each: by convexity a blend costs no more.
    """

    steps: Array
    moves: Array
    terms: tuple[Term, ...] = ()
    charges: Array | None = None

    def along(self, gradient: Array) -> Array:
        """The objective's derivative along each step."""
        return self.steps @ gradient.ravel() + (0 if self.charges is None else self.charges)


class Surrogate(NamedTuple):
    """A P-step. ``coefficients @ x`` weighs the directions, and it costs ``at_rest`` at x = 0.

    The subproblem's objective is in units of ``level``.
    """

    subproblem: Subproblem
    coefficients: Array
    level: float
    at_rest: float


def draw(priorities: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Which rows a step keeps, and the factor on each that makes up for the others.

    A hinge differs from its tangent only once the step crosses its kink. So the subproblem has
    the exact tangent of them all, and that difference for a sample, drawn near the kinks.
    """
    live = np.flatnonzero(priorities)
    if len(live) <= MAX_ROWS:
        return live, np.ones(len(live))
    # The k largest are certain, for the least k at which the others' chances stay below 1.
    priorities = priorities[live]
    ranked = np.partition(priorities, -MAX_ROWS)
    top = np.sort(ranked[-MAX_ROWS:])
    shares = np.arange(1, MAX_ROWS + 1) / (ranked[:-MAX_ROWS].sum() + np.cumsum(top))
    chances = np.minimum(priorities * shares.max(), 1)
    drawn = np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0) > 0
    return live[drawn], 1 / chances[drawn]


def placement(state: State, directions: Directions, coefficients: Array, level: float) -> dict:
    """The fields of ``MetricQP`` that hold the step to the terms."""
    if directions.charges is not None:
        return {"mixture": coefficients}
    terms = tuple(
        Penalty(t.regularizer, t.strength / level) if isinstance(t, Penalty) else t
        for t in directions.terms
    )
    if not terms:
        return {}
    return {"matrix": state.matrix, "basis": directions.steps.T @ coefficients, "terms": terms}


def whitening(state: State, directions: Directions, damping: float, level: float) -> Array:
    """Coefficients under which ½‖x‖²·level is the proximal term, with the pull's curvature."""
    goal, steps = state.objective, directions.steps
    metric = damping * state.view.gram(directions.moves) * goal.scale / goal.unit
    floor = goal.scale * damping * 1e-4 / np.sum(state.matrix**2).clip(1e-300)
    metric += (2 * goal.strength + floor) * (steps @ steps.T)
    units = np.sqrt(np.diag(metric)).clip(1e-150)
    values, vectors = np.linalg.eigh(metric / np.outer(units, units))
    kept = (values > 1e-8) | (directions.charges is not None)  # a blend needs every candidate
    return vectors[:, kept] / np.sqrt(values[kept].clip(1e-6) / level) / units[:, None]


def hinge_step(
    form: Any,
    rng: np.random.Generator,
    state: State,
    directions: Directions,
    damping: float,
    width: float,
) -> Surrogate:
    """The built-in objective's step, as a ``form``. The slacks last moved by about ``width``."""
    goal, level = state.objective, max(state.risk, 1e-9)
    coefficients, moves = whitening(state, directions, damping, level), directions.moves
    live = state.weights * np.diff(goal.hinges.push.indptr) != 0
    rows, factors = draw(live / (np.abs(state.slacks) + width) ** 2, rng)
    push = goal.hinges.push[rows]
    used = np.unique(push.indices)
    pair_slopes = state.view.slopes(goal.hinges.pairs[used], moves) @ coefficients / goal.unit
    weights = goal.push * state.weights[rows] * factors / level
    offsets, slopes = weights * state.slacks[rows], weights[:, None] * (push[:, used] @ pair_slopes)
    linear = directions.along(state.projected_gradient) @ coefficients / level
    linear -= slopes[offsets > 0].sum(axis=0)  # the step's own hinges add these back
    if not len(rows):
        offsets, slopes = -np.ones(1), np.zeros((1, len(linear)))
    extra = placement(state, directions, coefficients, level)
    if issubclass(form, MetricSOCP):
        extra |= _curvatures(state, moves, coefficients, rows, level)
    form = MetricQP if extra and form is HingeQP else form
    at_rest = np.maximum(offsets, 0).sum() + (state.penalty / level if directions.terms else 0)
    return Surrogate(form(linear, offsets, slopes, **extra), coefficients, level, at_rest)


def _curvatures(
    state: State, moves: Array, coefficients: Array, rows: Array, level: float
) -> dict[str, Any]:
    goal, size = state.objective, coefficients.shape[1]
    targets, width = goal.hinges.targets, state.matrix.shape[1] ** 2
    advice = "Use method='qp', or search='basis'"
    limits.require("subproblem_entries", len(targets) * size**2, "The conic step", advice)
    roots = []
    for part in blocks(len(targets), moves.shape[1] * width):
        i, j = goal.hinges.pairs[targets[part]].T
        jacobians = state.view.jacobians(i, j, moves)
        _, values, right = np.linalg.svd(jacobians.mT @ coefficients, full_matrices=False)
        roots.append(values[:, :, None] * right / np.sqrt(goal.unit))
    stack = np.concatenate(roots)
    sizes = np.abs(stack).max(axis=(0, 2))
    stack = stack[:, sizes >= 1e-8 * sizes[0]]  # a pair's Jacobian has low rank
    nearer = goal.hinges.push.maximum(0)[:, targets]
    outside = state.weights * goal.push * (state.slacks > 0)
    outside[rows] = 0
    in_sum = (state.weights @ goal.hinges.pull)[targets] + outside @ nearer
    # A sampled hinge stands in for others' kinks, but not for their curvature.
    own = goal.push * state.weights[rows] / level
    in_hinges = sparse.diags_array(own) @ nearer[rows] if len(rows) else np.zeros((1, len(targets)))
    return {"roots": stack, "in_sum": in_sum / level, "in_hinges": in_hinges}
