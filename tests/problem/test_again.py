"""A problem that is solved again gives what a new one gives from the same point."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import sandwich_opt as so

A = np.random.default_rng(0).standard_normal((8, 3))
VALUES = [[1, 2, 3], [1.1, 2, 2.9], [0, 2, 0], [0, 0, 0], [-1, 2, -3], [1, 1, 1], [1, 2, 3]]


def quartic(x):
    return cp.sum_squares(x**2 + x - 1) + cp.sum_squares(A @ x - 1)


USES = {
    "weights": lambda x, p: (quartic(x) + p @ cp.abs(x), []),
    "factor": lambda x, p: (quartic(x) + p[0] * cp.sum_squares(x) + 1 * x[0] + p[2] * x[2], []),
    "bounds": lambda x, p: (quartic(x), [cp.multiply(p, x) <= 0.1, x >= -4 - p]),
    "rows": lambda x, p: (quartic(x), [p[i] * x[i] * x[i - 1] <= 0.01 for i in range(3)]),
    "box": lambda x, p: (quartic(x), [cp.abs(x) <= cp.abs(p[0]) / 9]),
    "domain": lambda x, p: (quartic(x) - cp.log(p @ x + 9), []),
    "convex": lambda x, p: (cp.sum_squares(A @ x - A @ p) + cp.norm1(x), [x[0] <= p[1] / 4]),
    "cone": lambda x, p: (cp.norm(A @ x - 1), [cp.norm(x - p) <= 1]),
}


def compare(problem, x):
    fresh = so.Problem(problem.objective, problem.constraints)
    start, again = x.value, problem.solve()
    reached, duals = x.value, [each.dual_value for each in problem.constraints]
    x.value = start
    assert again.status.ok and again.objective == pytest.approx(fresh.solve().objective, rel=1e-6)
    assert reached == pytest.approx(x.value, abs=1e-3)
    for dual, each in zip(duals, problem.constraints, strict=True):
        assert dual == pytest.approx(each.dual_value, rel=1e-2, abs=1e-3)
    x.value = reached


@pytest.mark.parametrize("use", USES)
def test_after_a_parameter_changes_in_size_zeros_and_sign(use):
    x, p = cp.Variable(3, value=np.ones(3)), cp.Parameter(3)
    cost, rows = USES[use](x, p)
    problem = so.Problem(cp.Minimize(cost), rows)
    for p.value in VALUES:
        compare(problem, x)


def test_after_an_exponent_a_width_or_a_sparse_matrix_changes():
    x, M = cp.Variable(3, value=np.ones(3)), cp.Parameter((3, 3))
    power, width = cp.Parameter(nonneg=True), cp.Parameter(nonneg=True)
    parts = cp.power(x + 2, power) + cp.power(x + 3, 2) + cp.huber(M @ x - 2, width)
    problem = so.Problem(cp.Minimize(quartic(x) + cp.sum(parts)))
    for power.value, width.value, M.value in [(2, 1, A[:3]), (4, 0.1, sparse.eye_array(3).tocsc())]:
        compare(problem, x)


def test_after_a_constraint_is_added_or_the_problem_is_copied():
    x, p = cp.Variable(3, value=np.ones(3)), cp.Parameter(3, value=VALUES[0])
    problem = so.Problem(cp.Minimize(USES["weights"](x, p)[0]))
    problem.solve()
    problem.constraints.append(cp.sum(x) >= 1)
    compare(problem, x)
    twin = pickle.loads(pickle.dumps(problem))
    twin.parameters()[0].value = p.value = VALUES[4]
    assert twin.solve().objective == pytest.approx(problem.solve().objective)


def test_going_on_takes_fewer_steps():
    x, p = cp.Variable(3, value=np.ones(3)), cp.Parameter(3, value=VALUES[0])
    cost, rows = USES["rows"](x, p)
    problem = so.Problem(cp.Minimize(cost), rows)
    problem.solve()
    start, p.value = x.value, VALUES[1]
    again = problem.solve()
    x.value = start
    assert again.iterations < so.Problem(cp.Minimize(cost), rows).solve().iterations
