"""What CVXPY's users expect: duals, attributes and a solver's own keywords."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import sandwich_opt as so

RNG = np.random.default_rng(0)
A, M = RNG.standard_normal((2, 3)), RNG.standard_normal((3, 3))
x, X, S = cp.Variable(3), cp.Variable((3, 3)), cp.Variable((3, 3), symmetric=True)
z = cp.Variable(3, complex=True)
CASES = {
    "equalities": (x - 2 * M[0], lambda: [A @ x == 1]),
    "scalars": (x - 2 * M[0], lambda: [cp.sum(x) == 1, x[0] <= -3, x[1] >= -9]),
    "bounds": (X - M, lambda: [X >= -0.2, 2 * X <= 0.5]),
    "matrices": (X - M, lambda: [A @ X <= -0.5, cp.sum(X, axis=0) == 1]),
    "norms": (X - 2 * M, lambda: [cp.norm(X, axis=1) <= 1, cp.norm1(X) <= 3]),
    "cones": (x - [0.5, 3, 1], lambda: [cp.SOC(x[0], x[1:])]),
    "columns of cones": (X - M, lambda: [cp.SOC(X[0], X[1:])]),
    "semidefinite": (S - M, lambda: [S >> 0.1 * np.eye(3), cp.trace(S) <= 1]),
    "signs": (x - M[1], lambda: [cp.NonNeg(x - 0.3), cp.Zero(x[0] - 1)]),
    "exponential": (x - [1, 1, 1], lambda: [cp.ExpCone(x[0], x[1], x[2])]),
    "complex": (z - (M[0] + 1j * M[1]), lambda: [A @ z == 1j, cp.abs(z[0]) <= 0.2]),
}


def unseen(cost):
    """The same convex function, in a form that hides its convexity."""
    return cp.exp(cp.log(1 + cost)) - 1


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize("form", [unseen, lambda cost: cost], ids=["local", "whole"])
@pytest.mark.parametrize("name", CASES)
def test_duals_have_cvxpys_shapes_and_signs(name, form, sense):
    residual, made = CASES[name]
    cost, theirs, ours = cp.sum_squares(residual), made(), made()

    def goal(cost):
        return cp.Minimize(cost) if sense > 0 else cp.Maximize(-cost)

    expected = cp.Problem(goal(cost), theirs).solve(
        "CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10
    )
    for variable in residual.variables():
        variable.value = None
    assert so.Problem(goal(form(cost)), ours).solve().objective == pytest.approx(expected, rel=1e-6)
    for mine, other in zip(ours, theirs, strict=True):
        for found, wanted in zip(mine.dual_variables, other.dual_variables, strict=True):
            assert np.shape(found.value) == np.shape(wanted.value)
            assert np.ravel(found.value) == pytest.approx(np.ravel(wanted.value), abs=3e-3)


def test_a_dual_predicts_the_change_of_a_non_convex_optimum():
    w, radius = cp.Variable(3), cp.Parameter(value=1.0)
    sphere = cp.sum_squares(w) == radius
    problem = so.Problem(cp.Minimize(w @ (M + M.T) @ w + w[0]), [sphere])
    before, dual = problem.solve().objective, sphere.dual_value
    radius.value = 1.0001
    assert (problem.solve().objective - before) / 1e-4 == pytest.approx(-dual, rel=1e-3)


def test_the_problem_keeps_its_last_outcome():
    w, limit = cp.Variable(2), cp.Parameter(value=1.0)
    box = cp.abs(w) <= limit
    problem = so.Problem(cp.Maximize(w[0] * w[1]), [box, cp.norm(w) >= 1])
    assert problem.value is problem.status is None and problem.parameters() == [limit]
    result = problem.solve(solver=None)
    assert problem.value == float(result) == pytest.approx(1) and box.dual_value == pytest.approx(
        [1, 1]
    )
    assert problem.status == "locally_optimal" and result.status != cp.OPTIMAL
    assert max(result.stationarity, result.violation, result.complementarity) <= 1e-6
    assert problem.solver_stats.num_iters == result.iterations
    limit.value = 0.1
    with pytest.warns(ConvergenceWarning):
        assert problem.solve().status == cp.INFEASIBLE == problem.status
    assert box.dual_value is None and problem.value == -np.inf
    convex = so.Problem(cp.Minimize(cp.norm(w - 1)), [box])
    assert convex.solve().status == cp.OPTIMAL == convex.status


def test_other_keywords_go_to_the_named_solver():
    w = cp.Variable(3)
    problem = so.Problem(cp.Minimize(cp.norm1(M @ w - 1) + cp.norm(w)))
    assert problem.solve("SCS", eps=1e-8).status == "OPTIMAL"
    with pytest.warns(ConvergenceWarning):
        assert problem.solve("SCS", max_iters=2).status == "MAX_ITER"
    with pytest.raises(ValueError, match="SCS does not take the option nonsense"):
        problem.solve("SCS", nonsense=1)
    with pytest.raises(TypeError, match="'eps'"):
        problem.solve(eps=1e-8)


def test_a_constraint_that_is_added_later_counts():
    w = cp.Variable(value=1.0)
    problem = so.Problem(cp.Minimize(cp.square(cp.square(w) - 4)))
    problem.constraints.append(w <= 1)
    assert problem.solve().objective == pytest.approx(9)


@pytest.mark.parametrize("solver", ["auto", "OSQP"])
def test_a_modulus_is_known_to_be_a_cone(solver):
    result = so.Problem(cp.Minimize(cp.sum_squares(z - 2j)), [cp.abs(z) <= 1]).solve(solver)
    assert result.objective == pytest.approx(3) and "FAILED" not in str(result.notes)
