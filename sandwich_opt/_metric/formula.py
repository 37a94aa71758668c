"""The formula of RLMNN and LMNN in the variable P. The other files only minimise it faster."""

from collections.abc import Callable, Iterable

import cvxpy as cp
import numpy as np

from .._modeling.terms import Term, declare_terms
from .._problem.atoms import robust, subspace_distances
from .._problem.problem import Problem
from .learning.gauges import Plane
from .learning.neighborhood import NeighborhoodObjective
from .learning.objective import Objective


def between_subspaces(goal: Objective, P: cp.Expression) -> cp.Expression:
    """Equations 5 and 6: ½‖Πᵢ − Πⱼ‖² for each pair, where Πᵢ projects on PᵀHᵢ."""
    return subspace_distances(P, goal.data, goal.hinges.pairs) / goal.unit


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
    risk: Callable[[cp.Expression], cp.Expression],
    P: cp.Variable,
    gauge: Plane,
    strength: float,
    terms: Iterable[Term],
    metric_terms: Iterable[Term] = (),
) -> Problem:
    """Equation 12: the risk, λ‖P − P₀‖² and the terms, under the gauge."""
    objective, P0 = risk(P), gauge.anchor
    constraints = [P == P0] if strength == np.inf else gauge.declare(P)
    if 0 < strength < np.inf:
        objective += strength * cp.sum_squares(P - P0)
    for each, matrix in ((terms, P), (metric_terms, P @ P.T)):
        penalty, bounds = declare_terms(each, matrix)
        objective, constraints = objective + penalty, constraints + bounds
    return Problem(cp.Minimize(objective), constraints)
