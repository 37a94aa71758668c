"""Formulas too large for convex steps: the method that each gets, its answer, and its limits."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression

import sandwich_opt as so
from sandwich_opt._modeling import deadline
from sandwich_opt._problem.graph.formula import Formula, Written

RNG = np.random.default_rng(0)
A, b = RNG.standard_normal((300, 600)), RNG.standard_normal(300)


def by_gradients(objective, constraints=(), word="L-BFGS"):
    problem = so.Problem(objective, constraints)
    assert word in problem.explain()
    result = problem.solve()
    assert result.status == "CONVERGED" and not result.solves
    # The method aims at 1e-6 in its own scales, which are near the judge's but not the same.
    assert result.stationarity <= 1e-5
    assert max(result.complementarity, 100 * result.violation) <= 1e-6
    return result.objective


def unseen(cost):
    """The same minimum, in a form that hides its convexity."""
    return cp.Minimize(cp.log(1 + cost))


def test_like_terms_share_their_nodes():
    def nodes(count):
        R, Z = [so.Rotation((3, 3)) for _ in range(count)], RNG.standard_normal((count, 3, 3))
        cost = sum(cp.sum_squares(R[i] @ Z[i] - R[i - 1]) for i in range(count))
        return len(Formula(Written(cp.Minimize(cost), [r[0, 0] >= r[1, 0] for r in R])).nodes)

    assert nodes(200) == nodes(5)


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_l1_penalty_has_the_zeros_of_the_lasso(is_nested):
    x, expected = cp.Variable(600), Lasso(0.05, fit_intercept=False, tol=1e-12).fit(A, b).coef_
    misfit, penalty = cp.exp(cp.log(cp.sum_squares(A @ x - b) / 600)), 0.05 * cp.norm1(x)
    by_gradients(unseen(misfit + penalty) if is_nested else cp.Minimize(misfit + penalty))
    assert (
        x.value == pytest.approx(expected, abs=1e-4) and ((x.value == 0) == (expected == 0)).all()
    )


def test_bounds_hold_exactly():
    x, tall = cp.Variable(600, nonneg=True), np.vstack([A, np.eye(600)])
    by_gradients(unseen(cp.sum_squares(A @ x - b) + cp.sum_squares(x)))
    assert x.value == pytest.approx(nnls(tall, np.append(b, np.zeros(600)))[0], abs=1e-4)


def test_columns_in_their_own_units():
    units, x = np.geomspace(1e-4, 1e4, 600), cp.Variable(600)
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(A, b > 0).coef_[0]
    margins = cp.multiply(np.sign(b), (A * units) @ x)
    by_gradients(unseen(cp.sum(cp.logistic(-margins)) + cp.sum_squares(cp.multiply(units, x)) / 2))
    assert x.value * units == pytest.approx(expected, abs=1e-3)


def test_constraints_get_their_multipliers():
    x = cp.Variable(600)
    sphere = cp.sum_squares(x) == 1
    top = np.linalg.norm(A, 2) ** 2
    assert by_gradients(cp.Maximize(cp.sum_squares(A @ x)), [sphere]) == pytest.approx(top)
    assert sphere.dual_value == pytest.approx(top, rel=1e-4)


def test_kinks_are_annealed_to_an_exact_recovery():
    truth = RNG.standard_normal((120, 3)) @ RNG.standard_normal((3, 80))
    M, U, V = (
        truth + 9 * (RNG.random(truth.shape) < 0.05),
        cp.Variable((120, 3)),
        cp.Variable((3, 80)),
    )
    by_gradients(cp.Minimize(cp.sum(cp.abs(U @ V - M))))
    assert U.value @ V.value == pytest.approx(truth, abs=1e-4)


def test_blocks_alternate_until_each_is_optimal():
    X, D, C = A[:8, :150], cp.Variable((8, 5)), cp.Variable((5, 150))
    ball = cp.norm(D, axis=0) <= 1
    by_gradients(
        cp.Minimize(cp.sum_squares(X - D @ C) / 2 + 0.4 * cp.sum(cp.abs(C))), [ball], "in turn"
    )
    codes = Lasso(0.4 / 8, fit_intercept=False, tol=1e-12).fit(D.value, X).coef_.T
    assert C.value == pytest.approx(codes, abs=1e-4) and (C.value == 0).mean() > 0.2
    assert (X - D.value @ C.value) @ C.value.T == pytest.approx(D.value * ball.dual_value, abs=1e-2)


def test_a_named_solver_still_gets_convex_steps():
    w = so.Orthonormal(160)
    result = so.Problem(cp.Maximize(cp.sum_squares(A[:, :160] @ w))).solve("CLARABEL")
    assert set(result.solves) == {"CLARABEL"}
    assert result.objective == pytest.approx(np.linalg.norm(A[:, :160], 2) ** 2)


def test_a_step_that_is_too_large_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(so.limits, "subproblem_entries", 10_000)
    x = cp.Variable(600)
    with pytest.raises(so.TooLargeError, match="has size 360,000"):
        so.Problem(cp.Minimize(cp.norm1(cp.square(A @ x) - b))).solve("SCS")


def test_time_can_run_out_in_compilation(monkeypatch):
    monkeypatch.setattr(deadline.Deadline, "before", lambda *_: False)
    x = cp.Variable(value=2.0)
    with pytest.warns(ConvergenceWarning, match="compiled"):
        result = so.Problem(cp.Minimize(x * x * x * x)).solve(time_limit=1)
    assert result.status == "TIME_LIMIT" and x.value == 2
