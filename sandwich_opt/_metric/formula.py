"""The formula of RLMNN and LMNN in the variable P. The other files only minimise it faster."""

from collections.abc import Callable, Iterable

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .._modeling.terms import Term, declare_terms
from .._problem.atoms import projector, robust, subspace_distances
from .._problem.problem import Problem
from .learning.custom import CustomObjective
from .learning.neighborhood import NeighborhoodObjective
from .learning.objective import Objective


def between_subspaces(goal: Objective, P: cp.Expression) -> cp.Expression:
    """Equations 5 and 6: ½‖Πᵢ − Πⱼ‖² for each pair, where Πᵢ projects on PᵀHᵢ."""
    if goal.entry_loss is None:
        return subspace_distances(P, goal.data, goal.hinges.pairs) / goal.unit
    # Equations 13 and 14: each entry e of the difference counts ρ(e²), whose slope is its weight².
    each = sparse.eye_array(len(goal.data), format="csr")
    signs = each[goal.hinges.pairs[:, 0]] - each[goal.hinges.pairs[:, 1]]
    ranks = goal.data.any(axis=2).sum(axis=1)  # a short set has rows of zeros
    parts = []
    for rank in np.unique(ranks[ranks > 0]):
        projectors = projector(P.T @ goal.data[ranks == rank, :rank].mT)
        rows = cp.reshape(projectors, (-1, P.shape[1] ** 2), order="C")
        parts.append(signs[:, ranks == rank] @ rows)
    errors = robust(cp.square(sum(parts[1:], parts[0])), goal.entry_loss)
    return cp.sum(errors, axis=1) / (2 * goal.unit)


def between_vectors(goal: Objective, P: cp.Expression) -> cp.Expression:
    """‖Pᵀ(xᵢ − xⱼ)‖² for each pair."""
    images, (i, j) = goal.data[:, 0] @ P, goal.hinges.pairs.T
    return cp.sum(cp.square(images[i] - images[j]), axis=1)


def large_margin(goal: Objective, distances: cp.Expression) -> cp.Expression:
    """Equation 11, averaged over the triplets (i, j, l) under the robust loss ρ."""
    near = goal.hinges.pull @ distances  # Dᵢⱼ/v
    gaps = goal.hinges.push @ distances  # Dᵢⱼ − Dᵢₗ
    costs = near + goal.push * cp.pos(goal.hinges.margins + gaps)
    return goal.hinges.mass @ robust(costs, goal.loss)


def neighborhood(goal: NeighborhoodObjective, distances: cp.Expression) -> cp.Expression:
    """−log of the classmates' share of each set's softmax(−D/τ), averaged under ρ."""
    table = goal.table
    logits = -cp.reshape(distances[table.pairs.ravel()], table.pairs.shape, "C") / goal.temperature
    anyone = cp.log_sum_exp(logits + table.anyone, axis=1)
    classmates = cp.log_sum_exp(logits + table.classmates, axis=1)
    return table.mass @ robust(cp.pos(anyone - classmates), goal.loss)


def formula(
    goal: Objective,
    between: Callable[[Objective, cp.Expression], cp.Expression],
    matrix: Array,
    strength: float,
    terms: Iterable[Term],
    metric_terms: Iterable[Term] = (),
) -> Problem:
    """Equation 12 at ``matrix``: the risk, λ‖P − P₀‖² and the terms, under the gauge."""
    P, P0 = cp.Variable(matrix.shape, name="P", value=matrix.copy()), goal.gauge.anchor
    if isinstance(goal, CustomObjective):
        objective = goal.risk(between(goal, P))
    elif isinstance(goal, NeighborhoodObjective):
        objective = neighborhood(goal, between(goal, P))
    else:
        objective = large_margin(goal, between(goal, P))
    constraints = [P == P0] if strength == np.inf else goal.gauge.declare(P)
    if 0 < strength < np.inf:
        objective += strength * goal.gauge.declare_pull(P)
    for each, subject in ((terms, P), (metric_terms, P @ P.T)):
        penalty, bounds = declare_terms(each, subject)
        objective, constraints = objective + penalty, constraints + bounds
    return Problem(cp.Minimize(objective), constraints)
