"""Methods as values: the classical ones beside loops written by hand, and a user's own."""

import pickle
from dataclasses import FrozenInstanceError

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so
from sandwich_opt import methods

pytestmark = pytest.mark.filterwarnings("ignore:The fit ended")
SOLVERS = ["SCS", "OSQP", "CLARABEL"]
RNG = np.random.default_rng(0)
A, b = RNG.standard_normal((30, 6)), RNG.standard_normal(30)


def iterates(problem, solver, method, count=4):
    steps = []
    result = problem.solve(solver, method=method, max_iter=count, callback=steps.append)
    assert set(result.solves) == {solver} and len(steps) == count + 1
    return [step.point for step in steps[1:]]


def least(cost, constraints=()):
    cp.Problem(cp.Minimize(cost), constraints).solve(
        "CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )


def sparse_fit():
    x = cp.Variable(6, name="x", value=np.ones(6))
    convex, concave = cp.sum_squares(A @ x - b) + 9 * cp.norm1(x), 9 * cp.norm(x)
    return so.Problem(cp.Minimize(convex - concave)), x, convex, concave


@pytest.mark.parametrize("solver", SOLVERS)
def test_ccp_is_the_loop_of_tangents(solver):
    (problem, x, *_), z, at = sparse_fit(), cp.Variable(6), np.ones(6)
    for point in iterates(problem, solver, "ccp", 3):
        least(cp.sum_squares(A @ z - b) + 9 * cp.norm1(z) - 9 * at @ z / np.linalg.norm(at))
        at = z.value
        assert point[x] == pytest.approx(at, abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_ccp_gives_an_infeasible_start_slacks_at_a_rising_price(solver):
    x, z, slack = cp.Variable(6, value=np.full(6, 0.1)), cp.Variable(6), cp.Variable(nonneg=True)
    problem = so.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [cp.sum_squares(x) >= 4])
    at = x.value
    for k, point in enumerate(iterates(problem, solver, methods.CCP(penalty=2.0, growth=1.5))):
        tangent = at @ at + 2 * at @ (z - at)
        least(cp.sum_squares(A @ z - b) + 2 * 1.5**k * slack, [tangent + slack >= 4])
        at = z.value
        assert point[x] == pytest.approx(at, abs=1e-5)
    assert problem.solve(solver, method="ccp").status == "CONVERGED"


@pytest.mark.parametrize("solver", SOLVERS)
def test_irls_is_the_loop_of_weighted_fits(solver):
    x, at, loss = cp.Variable(6, value=np.zeros(6)), np.zeros(6), so.Loss("cauchy", 0.5)
    problem = so.Problem(cp.Minimize(cp.sum(so.robust(cp.square(A @ x - b), loss))))
    for point in iterates(problem, solver, "irls"):
        roots = np.sqrt(loss.weight((A @ at - b) ** 2))
        at = np.linalg.lstsq(roots[:, None] * A, roots * b)[0]
        assert point[x] == pytest.approx(at, abs=1e-5)
    assert problem.solve(solver, method="irls").status == "CONVERGED"


def factorisation():
    X, w, h = np.abs(A[:7]), *np.random.default_rng(1).random((2, 7, 2))
    W = cp.Variable((7, 2), nonneg=True, name="W", value=w)
    H = cp.Variable((2, 6), nonneg=True, name="H", value=h[:6].T)
    return so.Problem(cp.Minimize(cp.sum_squares(X - W @ H))), X, W, H


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("is_found", [True, False])
def test_alternation_is_the_loop_of_nonnegative_fits(solver, is_found):
    problem, X, W, H = factorisation()
    h, method = H.value, "alternating" if is_found else methods.Alternating([[W], [H]])
    for point in iterates(problem, solver, method):
        w = np.array([nnls(h.T, row)[0] for row in X])
        h = np.array([nnls(w, column)[0] for column in X.T]).T
        assert point[W] == pytest.approx(w, abs=1e-4) and point[H] == pytest.approx(h, abs=1e-4)
    assert problem.solve(solver, method=method).status == "CONVERGED"


def test_a_fixed_point_that_is_not_stationary_is_stalled():
    x, y = cp.Variable(value=1.0), cp.Variable(value=1.0)
    problem = so.Problem(cp.Minimize(2 * cp.abs(x - y) + cp.square(x * y) / 4))
    result = problem.solve(method="alternating")
    assert result.status == "STALLED" and result.objective == pytest.approx(0.25, abs=1e-5)
    assert problem.solve(method="sqp").objective < 1e-6


@pytest.mark.parametrize(
    "method", ["auto", "sqp", "ccp", "lagrangian", methods.Then("ccp", "sqp", 2)]
)
def test_the_method_that_ran_prints_as_code_and_repeats_its_run(method):
    problem = sparse_fit()[0]
    result = problem.solve(method=method, n_init=3)
    assert result.status == "CONVERGED" and len(result.starts) == 3
    assert result.objective == min(each.objective for each in result.starts)
    assert eval(repr(result.method), vars(methods)) == result.method
    assert pickle.loads(pickle.dumps(result.method)) == result.method
    again = problem.solve(method=result.method, n_init=3, warm_start=False)
    assert [each.objective for each in again.history] == [each.objective for each in result.history]
    assert result.method.describe() in " ".join(problem.explain(method=method).split())


def test_a_method_is_frozen_and_checks_its_constants():
    with pytest.raises(FrozenInstanceError):
        methods.CCP().growth = 2
    with pytest.raises(ValueError, match="growth"):
        methods.CCP(growth=-1)
    with pytest.raises(ValueError, match="sqp, ccp"):
        sparse_fit()[0].solve(method="newton")


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ("ccp", "neither"),
        ("irls", "no sandwich_opt.robust"),
        ("alternating", "two"),
        ("proximal", "only"),
    ],
)
def test_a_refusal_says_why(method, reason):
    x = cp.Variable(2)
    with pytest.raises(so.UnsupportedError, match=reason):
        so.Problem(cp.Minimize(x[0] * x[1]), [x[0] * x[1] ** 2 >= 1]).solve(method=method)


def test_a_users_loop_gets_every_service():
    problem, x, convex, concave = sparse_fit()
    problem.constraints = [x[0] >= 0.5]

    def dca(problem, solve):
        while True:
            solve(cp.Problem(cp.Minimize(convex - so.linearize(concave)), problem.constraints))
            yield

    seen = []
    result = problem.solve("SCS", method=dca, n_init=3, time_limit=30, callback=seen.append)
    assert result.status == "CONVERGED" and repr(result.method) == "dca"
    assert sum(len(each.history) for each in result.starts) == len(seen)
    assert result.solves == {"SCS": len(seen) - 3}
    dual = problem.constraints[0].dual_value
    assert problem.solve().objective == pytest.approx(result.objective)
    assert dual == pytest.approx(problem.constraints[0].dual_value, rel=1e-3) and dual > 0
    assert len(so.record(problem, method=dca)) > 1


@pytest.mark.parametrize("fault", ["raises", "yields", "spoils"])
def test_a_faulty_method_is_named_and_the_best_point_kept(fault):
    x = cp.Variable(value=3.0)

    def faulty(problem, solve):
        for x.value in (1.5, 2.0):
            yield
        x.save_value(np.nan if fault == "spoils" else 7.0)
        yield 1 / 0 if fault == "raises" else np.ones(1) if fault == "yields" else None

    with pytest.raises(methods.MethodError, match="faulty"):
        so.Problem(cp.Minimize(cp.square(x * x - 1))).solve(method=faulty)
    assert x.value == 1.5


def test_a_loop_that_never_ends_meets_the_time_limit():
    x, rng = cp.Variable(value=3.0), np.random.default_rng(0)

    def wander(problem, solve):
        while True:
            x.value = rng.normal()
            yield

    problem = so.Problem(cp.Minimize(cp.square(x * x - 1)))
    result = problem.solve(method=wander, max_iter=10**9, time_limit=0.2)
    assert result.status == "TIME_LIMIT"
    assert result.objective == min(each.objective for each in result.history)


class Zeros(so.Solver):
    def solve(self, subproblem):
        variables = subproblem.declare().variables()
        return so.Solution({v.name(): np.zeros(v.shape) for v in variables}, so.Status.OPTIMAL)


def sandwich():
    X = scale(load_wine().data)
    W = so.Orthonormal((13, 2), name="W", value=np.linalg.svd(X)[2][:2].T)
    return so.Problem(cp.Minimize(cp.max(np.sum(X**2, 1) - cp.sum(cp.square(X @ W), 1)))), W


@pytest.mark.parametrize("made", [sparse_fit, factorisation, sandwich])
def test_a_solver_that_returns_zeros_makes_no_progress(made):
    result = made()[0].solve(Zeros())
    assert not result.status.ok and set(result.solves) == {"Zeros"}
    assert result.objective == pytest.approx(result.history[0].objective, rel=0.02)


def test_only_auto_is_polished():
    assert "PIQP with polish" in factorisation()[0].solve().solves
    assert set(factorisation()[0].solve("PIQP").solves) == {"PIQP"}


@pytest.mark.parametrize(
    ("made", "method"), [(sandwich, "sqp"), (sparse_fit, "ccp"), (sparse_fit, "sqp")]
)
def test_a_step_is_short_and_is_the_one_taken(made, method):
    problem, variable, *_ = made()
    step, start = problem.subproblem("CLARABEL", method=method), variable.value
    assert len(str(step)) < 1500 and all("param" not in p.name() for p in step.parameters())
    step.solve("CLARABEL")
    answer, variable.value = variable.project(variable.value), start
    assert iterates(problem, "CLARABEL", method, 1)[0][variable] == pytest.approx(answer, abs=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: cp.norm(X, "nuc"),
        lambda X: cp.exp(X) @ X.T,
        lambda X: cp.norm(X, axis=0) / cp.sum(cp.square(X)),
        lambda X: cp.log_det(X.T @ X),
        lambda X: so.inv(X[:2]),
    ],
)
def test_a_tangent_meets_finite_differences(function):
    at, move = A[:3, :2], 1e-5 * A[3:6, :2]
    X = cp.Variable((3, 2), value=at)
    expression = function(X)
    tangent = so.linearize(expression)
    X.value = at + move
    assert tangent.is_affine() and tangent.value == pytest.approx(expression.value, abs=1e-7)


def test_fix_holds_variables_in_expressions_constraints_and_objectives():
    problem, X, W, H = factorisation()
    fixed, row, h = so.fix(problem.objective, [H]), so.fix(W @ H <= 1, [H]), H.value
    H.value = 2 * h
    assert fixed.is_dcp() and row.is_dcp() and fixed.variables() == [W]
    assert fixed.value == pytest.approx(np.sum((X - W.value @ h) ** 2))


def test_ccp_takes_a_concave_function_of_convex_parts():
    towns = np.array([[0, 0], [2, 0], [0, 2], [2, 2]])
    x = cp.Variable((1, 2), value=np.array([[0.7, 0.4]]))
    problem = so.Problem(cp.Maximize(cp.min(cp.norm(towns - x, axis=1))), [x >= 0, x <= 2])
    assert problem.solve(method="ccp").objective == pytest.approx(np.sqrt(2))


def test_a_step_keeps_the_atom_that_bends_the_right_way():
    p = cp.Variable(2, name="p", value=[2.0, 1.0])
    step = so.Problem(cp.Minimize(cp.norm(p - 0.1)), [cp.norm(p) >= 1]).subproblem(method="sqp")
    assert (
        str(step).startswith("minimize norm(p - 0.1, 2)") and step.constraints[0].expr.is_affine()
    )


def test_ccp_on_a_logarithm_of_sizes_is_reweighted_l1():
    x = cp.Variable(6, value=np.ones(6))
    problem = so.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + cp.sum(cp.log(cp.abs(x) + 0.1))))
    z = cp.Variable(6)
    least(cp.sum_squares(A @ z - b) + cp.norm1(z) / 1.1)
    assert iterates(problem, "CLARABEL", "ccp", 1)[0][x] == pytest.approx(z.value, abs=1e-5)


def test_convex_alone_is_refused_where_the_solver_lacks_a_cone():
    x = cp.Variable(2)
    problem = so.Problem(cp.Minimize(cp.sum(x)), [cp.norm(x) <= 1])
    with pytest.raises(so.UnsupportedError, match="second-order"):
        problem.solve("OSQP", method=so.methods.Convex())


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_a_stalled_run_has_no_status_that_says_optimal():
    u, v = cp.Variable(value=0), cp.Variable(value=0)
    problem = so.Problem(cp.Minimize((u * v - 1) ** 2))
    assert problem.solve(method="alternating").status == "STALLED"
    assert problem.status == cp.USER_LIMIT
