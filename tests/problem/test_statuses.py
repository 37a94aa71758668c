"""Inputs that drew a false status, each with its right outcome."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_wine

import sandwich_opt as so

pytestmark = pytest.mark.filterwarnings("ignore:The fit ended")


def minimised(cost, constraints=(), solver="auto", **settings):
    return so.Problem(cp.Minimize(cost), constraints).solve(solver, **settings)


def least_deviations(A, b):
    """By a linear program in an orthonormal basis."""
    Q, identity = np.linalg.qr(A)[0], np.eye(len(b))
    costs = np.append(np.zeros(Q.shape[1]), np.ones(2 * len(b)))
    limits = [(None, None)] * Q.shape[1] + [(0, None)] * 2 * len(b)
    return linprog(costs, A_eq=np.hstack([Q, identity, -identity]), b_eq=b, bounds=limits).fun


@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP", "CLARABEL"])
@pytest.mark.parametrize("norm", [cp.sum_squares, cp.norm1, cp.norm])
def test_a_line_through_unix_times(norm, solver):
    t, x = 1.7e9 + np.arange(30), cp.Variable(2)
    result = minimised(norm(x[0] * t + x[1] - np.arange(30) / 30), solver=solver)
    assert result.status == "OPTIMAL" and result.lower_bound <= 0 <= result.objective < 1e-5


@pytest.mark.parametrize("columns", [8, 11, 13])
@pytest.mark.parametrize("is_squared", [True, False])
def test_a_polynomial_in_its_raw_powers(columns, is_squared):
    t, x = np.linspace(0, 1, 300), cp.Variable(columns)
    A, b = np.vander(t, columns), np.sin(9 * t) + np.random.default_rng(0).normal(0, 0.1, 300)
    Q = np.linalg.qr(A)[0]
    least = np.sum((b - Q @ (b @ Q)) ** 2) if is_squared else least_deviations(A, b)
    result = minimised((cp.sum_squares if is_squared else cp.norm1)(A @ x - b))
    assert result.status == "OPTIMAL" and result.objective == pytest.approx(least, rel=2e-6)
    assert result.lower_bound <= least


@pytest.mark.parametrize("far", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("padding", [0, 200])
def test_a_slight_slope_with_far_to_go(far, padding):
    x = cp.Variable(2 + padding)
    cost = x[0] ** 2 + x[1] / far + 1 + (cp.sum_squares(x[2:]) if padding else 0)
    result = minimised(cost, [cp.abs(x[1]) <= far])
    assert result.status == "OPTIMAL" and result.lower_bound <= 0 and abs(result.objective) < 1e-6


@pytest.mark.parametrize("size", [151, 600])
@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP", "CLARABEL"])
def test_a_solvers_false_verdict_is_not_passed_on(solver, size):
    x, edges = cp.Variable(size), 1e6 * np.linspace(1, 2, size)
    result = minimised(cp.sum_squares(x) / 1e6 - cp.sum(x), [x >= 0], solver)
    assert result.status == "OPTIMAL" and result.objective == pytest.approx(-2.5e5 * size)
    result = minimised(cp.sum_squares(x), [x >= edges], solver, warm_start=False)
    assert result.status == "OPTIMAL" and result.objective == pytest.approx(edges @ edges)


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP", "CLARABEL", "HIGHS"])
def test_a_solvers_true_verdict_is_passed_on(solver, size):
    x = cp.Variable(size)
    result = minimised(cp.sum(x), [cp.sum(x) <= -1, x >= 0], solver)
    assert result.status == "INFEASIBLE" and "local" not in str(result.notes)
    assert minimised(x[0] - x[1], [cp.sum(x[1:]) >= 1, x >= 0], solver).status == "UNBOUNDED"
    assert minimised(-x[0], [x[1] >= 1, x[1] + x[2] <= 0, x >= 0], solver).status == "INFEASIBLE"


def test_far_is_not_unbounded():
    x = cp.Variable(value=1.0)
    result = minimised(-x / (1 + x), [x >= 0])
    assert result.status in ("STALLED", "MAX_ITER") and result.objective == pytest.approx(-1)
    x.value = 1e-14
    result = minimised(x, [cp.log(x) == 0])
    assert result.status == "CONVERGED" and result.objective == pytest.approx(1)
    x.value = 1e-14
    assert minimised(-x * x * x, [x * x <= 1e6]).objective == pytest.approx(-1e9)


def test_a_row_is_not_feasible_only_in_the_starts_scale():
    e, R = cp.Variable(2, value=[1e-14, 1e-14]), np.array([[1, 1, 0, 0], [0, 1, -1, 1]])
    balance = R @ cp.log(R.T @ e + np.array([0, 0, 0.1, 0])) == np.log([1e-14, 1.77e-5])
    assert minimised(0, [balance]).status == "CONVERGED"
    assert (e.value[0] + e.value[1]) * e.value[0] == pytest.approx(1e-14, rel=1e-5, abs=0)
    assert e.value == pytest.approx([7.5666e-12, 1.32159e-3], rel=1e-4, abs=0)


@pytest.mark.parametrize("is_convex", [True, False])
def test_a_row_of_round_off_holds(is_convex):
    x = cp.Variable(2)
    cost = cp.sum_squares(x - 1) if is_convex else cp.sum_squares(cp.square(x) - 1)
    for row in (cp.Constant(0) == 0.1 + 0.2 - 0.3, 0 * x[0] == 0.1 + 0.2 - 0.3):
        result = minimised(cost, [row])
        assert result.status.ok and result.objective < 1e-9
    assert minimised(cost, [cp.Constant(0) == 1e-3]).status == "INFEASIBLE"


@pytest.mark.parametrize("seed", range(8))
def test_dependent_rows_hide_no_slope(seed):
    A, x = np.random.default_rng(seed).standard_normal((6, 6)), cp.Variable(6)
    rows = [cp.sum_squares(x) == 1, cp.norm(x) == 1]
    result = minimised(x @ (A + A.T) @ x, rows)
    assert result.status == "CONVERGED" and max(abs(each.dual_value) for each in rows) < 100
    assert result.objective == pytest.approx(np.linalg.eigvalsh(A + A.T)[0], rel=1e-6)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("concave", [cp.norm, lambda x: cp.sum_largest(cp.abs(x), 3)])
def test_a_concave_kink_hides_no_slope(concave, seed):
    rng = np.random.default_rng(seed)
    A, b, x = rng.standard_normal((10, 20)), rng.standard_normal(10), cp.Variable(20)
    x.value = rng.standard_normal(20) * (seed % 2)
    cost = cp.sum_squares(A @ x - b) + 20 * (cp.norm1(x) - concave(x))
    result = minimised(cost)
    assert result.status == "CONVERGED"
    near = x.value + 1e-4 * np.vstack([np.eye(20), -np.eye(20)])
    for x.value in near:
        assert cost.value > result.objective - 1e-6


@pytest.mark.parametrize("weight", [1e4, 1e8, 1e10])
def test_a_heavy_penalty_hides_no_slope(weight):
    x, y = cp.Variable(value=1.77222442), cp.Variable(value=0.04531021)
    result = minimised(weight * cp.abs(y - x**2) + (1 - x) ** 2, max_iter=100)
    assert result.objective < 1e-4 or not result.status.ok


def test_factor_analysis_stays_off_singular_matrices():
    C, L, psi = np.corrcoef(load_wine().data.T), cp.Variable((13, 3)), cp.Variable(13)
    S = L @ L.T + cp.diag(psi)
    result = minimised(cp.log_det(S) + cp.matrix_frac(np.linalg.cholesky(C), S), n_init=8)
    value = np.linalg.slogdet(S.value)[1] + np.trace(np.linalg.solve(S.value, C))
    assert result.status == "CONVERGED" and result.objective == pytest.approx(value)
    assert value == pytest.approx(6.2681, abs=1e-4)


@pytest.mark.parametrize("shape", ["tukey", "welsch"])
def test_a_plateau_is_named(shape):
    x = cp.Variable(value=1e3)
    costs = cp.square(x - np.arange(5.0))
    result = minimised(cp.sum(so.robust(costs, so.Loss(shape, 1.0))))
    assert result.status == "STALLED" and "plateau" in str(result.notes)
    assert minimised(cp.maximum(cp.square(x * x - 4), 1)).status == "CONVERGED"  # a flat bottom


@pytest.mark.parametrize(
    "loss", [lambda u: so.robust(u, so.Loss("tukey", 1.0)), lambda u: -cp.exp(-u)]
)
def test_a_plateau_in_one_coordinate_is_named_unless_something_holds_it(loss):
    def fitted(penalty, rows):
        x = cp.Variable(2, value=[2.2, 1e3])
        costs = cp.hstack([cp.square(each - np.arange(5.0)) for each in x])
        return minimised(cp.sum(loss(costs)) + penalty * cp.abs(x[1] - 1e3), rows(x))

    assert "plateau" in str((free := fitted(0, lambda x: [])).notes) and not free.status.ok
    assert fitted(1, lambda x: []).status == "CONVERGED"
    assert fitted(0, lambda x: [x[1] == x[0] + 998]).status == "CONVERGED"


def test_what_a_maximum_ignores_or_a_sphere_holds_is_no_plateau():
    w = so.Orthonormal(3, value=[0.6, 0, 0.8])
    assert minimised(-cp.sum_squares(cp.multiply([1, 2, 9], w))).status == "CONVERGED"
    x = cp.Variable(3, value=[0.9, 0, 0])
    assert minimised(-cp.max(x), [cp.abs(x) <= 1]).status == "CONVERGED"


@pytest.mark.parametrize("seed", [0, 6])
def test_a_sparse_portfolio_within_its_bands(seed):
    rng, w = np.random.default_rng(seed), cp.Variable(40)
    F, index = rng.standard_normal((40, 4)), np.full(40, 1 / 40)
    root = np.vstack([0.1 * F.T, 0.2 * np.eye(40)])
    rows = [cp.sum(w) == 1, w >= 0, w <= 0.15, cp.abs(F.T @ (w - index)) <= 0.01]
    rows += [cp.norm(root @ (w - index)) <= 0.08, so.nonzeros(w) <= 8]
    assert minimised(-rng.normal(0.05, 0.02, 40) @ w, rows).status == "CONVERGED"
    assert np.count_nonzero(w.value) <= 8 and all(each.value(1e-7) for each in rows[:-1])


def test_a_search_that_fails_names_nonzeros():
    w = cp.Variable(10)
    result = minimised(cp.sum_squares(w), [cp.sum(w) == 1, w <= 0.2, so.nonzeros(w) <= 3])
    assert not result.status.ok and "nonzeros" in str(result.notes)


@pytest.mark.parametrize("solver", ["auto", "PIQP", "HIGHS"])
def test_a_scaled_product_under_a_kink_keeps_its_range(solver):
    """CVXPY infers wrong bounds here, for the solvers that take bounds."""
    rng, x = np.random.default_rng(0), cp.Variable(5)
    A, signs = rng.standard_normal((30, 5)), rng.choice([-1, 1], 30)
    cost = cp.sum(cp.pos(1 - cp.multiply(signs, A @ x))) + cp.sum_squares(x)
    result = minimised(cost, solver=solver)
    assert result.objective == pytest.approx(cp.Problem(cp.Minimize(cost)).solve("CLARABEL"))


@pytest.mark.parametrize(("origin", "gap"), [(1e6, 1), (1.7e9, 600)])
def test_terms_that_cancel_hide_no_broken_row(origin, gap):
    x = cp.Variable(2)
    rows = [x[0] - x[1] >= gap, x[1] - x[0] >= gap, x >= origin]
    assert minimised(cp.sum(x), rows).status == "INFEASIBLE"


def test_a_huge_minimum_is_not_unbounded():
    x, y = cp.Variable(value=1.0), cp.Variable()
    assert minimised(-cp.exp(x), [x >= 0, x <= 50]).objective == pytest.approx(-np.exp(50))
    x.value = 1.0
    result = minimised(x**4 / 1e24 - x**2)
    assert result.status == "CONVERGED" and result.objective == pytest.approx(-2.5e23)
    x.value = None
    assert minimised(-x, [x <= 1e10 * y, y <= 1, x >= 0, y >= 0]).status == "OPTIMAL"
    x.value = y.value = 1.0
    assert minimised(-cp.exp(x)).status == "UNBOUNDED"
    x.value = 1.0
    assert minimised(-y, [y == x**2]).status == "UNBOUNDED"


def test_singular_forms_in_constraints_are_factored_rightly():
    """A net of links hangs from its ends. CVXPY's own factors would call it infeasible."""
    x = cp.Variable(90)
    links = [[x[3 * k + i] - x[3 * k + 3 + i] for i in range(3)] for k in range(29)]
    ends = [x[:3] == 0, x[-3:] == [20, 0, 0]]
    products = [sum(each * each for each in link) <= 1 for link in links]
    norms = [cp.norm(cp.hstack(link)) <= 1 for link in links]
    least = cp.Problem(cp.Minimize(cp.sum(x[2::3])), norms + ends).solve("CLARABEL")
    result = minimised(cp.sum(x[2::3]), products + ends, method=so.methods.Convex())
    assert result.status == "OPTIMAL" and result.objective == pytest.approx(least)


def test_an_infeasible_problem_with_a_kink_in_its_objective():
    x = cp.Variable(3)
    result = minimised(cp.norm1(x) + x[0] * x[1], [cp.sum_squares(x) <= 1, x[0] * x[2] >= 2])
    assert result.status == "INFEASIBLE"
