"""What a Problem promises: right answers in any units, honest statuses, and refusals."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from samples import Lazy
from sklearn.exceptions import ConvergenceWarning

import sandwich_opt as so
from sandwich_opt._solvers.matrices import Matrices

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 4)) * [3, 2, 1, 0.5]
S = X.T @ X / len(X)
EIGENVALUES = np.linalg.eigvalsh(S)


def pca(S=S, k=2):
    W = so.Orthonormal((len(S), k), name="W")
    return so.Problem(cp.Maximize(cp.trace(W.T @ S @ W))), W


def line(X):
    w, c = so.Orthonormal((4, 1), value=np.eye(4, 1)), cp.Variable((1, 4))
    return so.Problem(cp.Minimize(cp.max(cp.norm((X - c) - (X - c) @ w @ w.T, axis=1))))


def slab(X):
    w = cp.Variable(4, value=np.eye(4)[3])
    return so.Problem(cp.Minimize(cp.max(X @ w) - cp.min(X @ w)), [cp.norm(w) >= 1])


def factors(X):
    U, V = cp.Variable((10, 1)), cp.Variable((1, 4))
    return so.Problem(cp.Minimize(cp.norm(U @ V - X[:10], "fro")))


@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP", "CLARABEL"])
def test_orthonormal_variables_find_the_leading_eigenvectors(solver):
    problem, W = pca()
    result = problem.solve(solver)
    assert result.status == "CONVERGED"
    assert result.objective == pytest.approx(EIGENVALUES[-2:].sum(), rel=1e-6)
    np.testing.assert_allclose(W.value.T @ W.value, np.eye(2), atol=1e-12)
    np.testing.assert_array_equal(result.point[W], W.value)
    assert np.all(np.diff([record.objective for record in result.history]) >= 0)


@pytest.mark.parametrize("formula", [line, slab, factors])
def test_units_do_not_matter(formula):
    results = [formula(unit * X).solve() for unit in (1e-6, 1, 1e6)]
    assert all(result.status == "CONVERGED" for result in results)
    found = [result.objective for result in results] * np.array([1e6, 1, 1e-6])
    np.testing.assert_allclose(found, found[1], rtol=1e-5)


def test_a_changed_parameter_is_solved_from_the_last_point():
    x, target = cp.Variable(2, value=[0.0, 1.0]), cp.Parameter(2, value=[3.0, 4.0])
    problem = so.Problem(cp.Minimize(cp.sum_squares(x - target)), [cp.sum_squares(x) == 1])
    assert problem.solve().objective == pytest.approx(16, rel=1e-6)
    target.value, starts = [-5.0, 12.0], []
    for warm in (True, False):
        steps = []
        assert problem.solve(warm_start=warm, callback=steps.append).objective == pytest.approx(144)
        starts.append(steps[0].point[x])
    np.testing.assert_allclose(starts, [[0.6, 0.8], [0, 1]], atol=1e-3)


def test_several_starts_find_the_lower_well_in_any_number_of_processes():
    def solved(**settings):
        x = cp.Variable(value=1.0)
        result = so.Problem(cp.Minimize(cp.square(cp.square(x) - 1) + 0.3 * x)).solve(**settings)
        return result.objective, float(x.value)

    wells = np.sort(np.roots([4, 0, -4, 0.3]))
    assert solved()[1] == pytest.approx(wells[2], abs=1e-3)
    assert solved(n_init=6)[1] == pytest.approx(wells[0], abs=1e-3)
    assert solved(n_init=6, n_jobs=2) == solved(n_init=6)


def test_a_start_at_the_saddle_of_a_product_is_left():
    U, V = cp.Variable((6, 1), value=np.zeros((6, 1))), cp.Variable((1, 4), value=np.zeros((1, 4)))
    result = so.Problem(cp.Minimize(cp.sum_squares(U @ V - X[:6]))).solve()
    assert result.objective == pytest.approx(np.sum(np.linalg.svd(X[:6])[1][1:] ** 2), rel=1e-5)


def test_variables_that_share_a_name_stay_apart():
    a, b = cp.Variable(name="x"), cp.Variable(name="x")
    so.Problem(cp.Minimize(cp.square(a * b - 6) + cp.square(a - 2)), [b >= 0]).solve()
    np.testing.assert_allclose([a.value, b.value], [2, 3], atol=1e-4)


def test_a_convex_problem_goes_to_the_solver_whole():
    x, b = cp.Variable(4), X @ [1, 0, -1, 2] + 0.1 * np.cos(np.arange(40))
    objective, constraints = cp.Minimize(cp.norm1(X @ x - b)), [cp.norm(x) <= 2]
    expected = cp.Problem(objective, constraints).solve("CLARABEL")
    x.value = None
    result = so.Problem(objective, constraints).solve("CLARABEL")
    assert result.status.ok and result.solves == {"CLARABEL": 1}
    assert result.objective == pytest.approx(expected, rel=1e-6)


def test_domains_and_cones_are_kept():
    p = cp.Variable(3)  # the entropy is least at a corner of its domain
    result = so.Problem(cp.Minimize(cp.sum(cp.entr(p))), [cp.sum(p) == 1]).solve()
    assert result.objective == pytest.approx(0, abs=1e-5) and p.value.min() >= -1e-7
    M, u = cp.Variable((4, 4), PSD=True), cp.Variable(4)
    constraints = [cp.trace(M) == 1, cp.SOC(cp.Constant(1.0), u)]
    result = so.Problem(cp.Maximize(u @ S @ u + cp.sum_squares(M)), constraints).solve()
    assert result.objective == pytest.approx(EIGENVALUES[-1] + 1, rel=1e-5)


@pytest.mark.parametrize(
    "constraints", [lambda x: [x >= 1, x <= 0], lambda x: [cp.norm(x) >= 2, cp.abs(x) <= 1]]
)
def test_no_feasible_point_is_said_so(constraints):
    x = cp.Variable(2, name="x")
    with pytest.warns(ConvergenceWarning, match="no feasible point was found"):
        result = so.Problem(cp.Minimize(x[0] * x[1]), constraints(x)).solve()
    assert result.status == "INFEASIBLE" and result.objective == np.inf


@pytest.mark.parametrize("formula", [lambda x: x[0] * x[1], lambda x: -cp.norm(x), cp.sum])
def test_running_away_is_said_so(formula):
    with pytest.warns(ConvergenceWarning, match="UNBOUNDED"):
        assert so.Problem(cp.Minimize(formula(cp.Variable(2)))).solve().status == "UNBOUNDED"


def test_a_limit_keeps_the_best_point_and_a_second_solve_goes_on():
    def stop(step):
        raise StopIteration

    problem, _ = pca()
    limits = {"INTERRUPTED": {"callback": stop}, "TIME_LIMIT": {"time_limit": 1e-9}}
    found = []
    for status, limit in (limits | {"MAX_ITER": {"max_iter": 2}}).items():
        with pytest.warns(ConvergenceWarning, match=status):
            found.append(problem.solve(**limit).objective)
        assert found[-1] == pytest.approx(problem.objective.value)
    assert found[0] <= found[1] + 1e-12 < found[2] < problem.solve().objective


def test_ctrl_c_leaves_the_best_point_in_the_variables():
    def interrupt(step):
        seen.append(step.objective)
        if len(seen) == 3:
            raise KeyboardInterrupt

    (problem, _), seen = pca(), []
    with pytest.raises(KeyboardInterrupt):
        problem.solve(callback=interrupt)
    assert problem.objective.value == pytest.approx(max(seen))


def test_a_solver_that_does_nothing_has_stalled():
    with pytest.warns(ConvergenceWarning, match="STALLED"):
        assert pca()[0].solve(Lazy()).status == "STALLED"


class Never(so.Solver):
    def solve(self, subproblem):
        raise AssertionError("A refusal must come before any solve.")


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (lambda x: cp.Variable(integer=True, name="count") * x, "count.*integer"),
        (lambda x: cp.square(cp.ceil(x) - 1), r"ceil\(x\).*no slope"),
        (lambda x: so.nonzeros(x) * x, r"only the constraint nonzeros\(variable\)"),
        (lambda x: cp.Parameter(name="weight") * x * x, "weight has no value"),
        (lambda x: cp.sum(np.array([1, np.nan]) * x * x), "NaN"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(formula, cause):
    with pytest.raises(ValueError, match=cause):
        so.Problem(cp.Minimize(formula(cp.Variable(name="x")))).solve(Never())


def test_the_next_step_is_a_convex_problem_that_touches_the_formula():
    problem = line(X)
    with pytest.warns(ConvergenceWarning):
        before = problem.solve(max_iter=1).objective
    step = problem.subproblem()
    assert step.is_dcp() and step.objective.value == pytest.approx(before)
    assert step.solve("CLARABEL") < before
    assert {v.id for v in step.variables()} == {v.id for v in problem.variables()}


def test_the_first_start_is_not_the_users_own_random_data():
    c, x = np.random.default_rng(0).standard_normal(5), cp.Variable(5)  # x ∝ c is the maximum
    result = so.Problem(cp.Minimize(c @ x), [cp.sum_squares(x) == 1]).solve(random_state=0)
    assert result.objective == pytest.approx(-np.linalg.norm(c))


def test_signs_are_recovered_from_the_relaxation():
    rng, x = np.random.default_rng(3), cp.Variable(15)
    A, signs = rng.normal(size=(20, 15)), rng.choice([-1, 1], 15)
    for seed in range(4):
        problem = so.Problem(cp.Minimize(cp.sum_squares(A @ (x - signs))), [cp.square(x) == 1])
        x.value = None
        problem.solve(random_state=seed)
        assert x.value == pytest.approx(signs, abs=1e-5)


def test_an_unlucky_random_start_is_not_called_infeasible():
    A = np.random.default_rng(0).standard_normal((30, 4))
    for seed in range(3):
        x = cp.Variable(4)
        constraints = [cp.norm(x) >= 1, cp.abs(x) <= 0.9, x[0] * x[1] == 0.1]
        assert (
            so.Problem(cp.Minimize(cp.max(A @ x)), constraints).solve(random_state=seed).status.ok
        )
        assert x.value[0] * x.value[1] == pytest.approx(0.1, abs=1e-6)


def test_a_power_that_meets_its_domain_says_so():
    x = cp.Variable(value=1.0, name="x")
    held = so.Problem(cp.Minimize(x**3 + 3 * x), [x >= -1]).solve()
    assert held.objective == pytest.approx(0, abs=1e-6) and "x**3 only where" in held.notes[0]
    free = so.Problem(cp.Minimize(x * x**2 + 3 * x), [x >= -1]).solve()
    assert free.objective == pytest.approx(-4) and "only where" not in str(free.notes)
    assert not so.Problem(cp.Minimize(x**3 - 3 * x)).solve().notes


def test_explain_names_each_treatment():
    w, x = so.Orthonormal(4, name="w"), cp.Variable(4, name="x")
    loss = so.Loss("cauchy", 1.0, schedule=(4, 1))
    objective = cp.sum(so.robust(cp.square(X @ x - 1), loss)) + cp.norm(x - w)
    problem = so.Problem(cp.Minimize(objective), [cp.norm1(x) >= 1, x <= 3])
    lines = [line.split()[0] for line in problem.explain("CLARABEL").splitlines()]
    assert {"kept", "linearised", "reweighted", "annealed", "penalised"} <= set(lines)
    assert "differs" not in problem.explain("CLARABEL")
    assert "differs, since OSQP lacks the second-order cone" in problem.explain("OSQP")
    assert r"\text{reweighted} & \operatorname{robust}" in problem.explain()._repr_latex_()


def test_a_step_follows_the_active_rows_and_can_be_frozen(tmp_path):
    many = np.random.default_rng(1).standard_normal((20_000, 4)) * [3, 2, 1, 0.5]
    steps = so.record(problem := line(many))
    assert max(step.slopes.shape[0] for step in steps) < 2000
    assert problem.variables()[0].value is None  # recording leaves the variables alone
    copy = pickle.loads(pickle.dumps(steps[0]))
    assert so.solve(copy, "SCS").objective == pytest.approx(so.solve(steps[0]).objective, abs=1e-5)
    copy.export(tmp_path / "step.npz")
    assert "A_data" in np.load(tmp_path / "step.npz")


@pytest.mark.parametrize("kind", ["maximum", "kinks", "constraints"])
def test_a_steps_own_matrices_give_what_its_declaration_gives(kind):
    rng = np.random.default_rng(0)
    A, b, x = rng.standard_normal((30, 4)), rng.standard_normal(30), cp.Variable(4)
    errors = cp.square(A @ x) - b
    objective, constraints = {
        "maximum": (cp.max(cp.abs(A @ x * x[0] - b)), [cp.sum(x) == 1]),
        "kinks": (cp.norm1(errors) + cp.sum(cp.pos(A @ x)) + cp.sum_squares(errors), []),
        "constraints": (cp.max(A @ x), [cp.norm(x) >= 1, cp.abs(x) <= 0.9, x[0] * x[1] == 0.1]),
    }[kind]
    steps = so.record(so.Problem(cp.Minimize(objective), constraints))[:4]
    solved = [(step, ours) for step in steps if (ours := Matrices(tol=1e-9).solve(step)).status.ok]
    for step, ours in solved:  # hard rows can clash, and then a step has no solution
        declared = so.get_solver("CLARABEL", tol=1e-9).solve(step)
        assert len(ours.duals) == len(declared.duals)
        assert ours.objective == pytest.approx(declared.objective, rel=1e-5, abs=1e-6)
        assert step.evaluate(ours.values) == pytest.approx((ours.objective, 0), abs=1e-6)
    assert len(solved) >= 3


def test_a_shortened_formula_keeps_its_signs_and_indices():
    W, c = so.Orthonormal((4, 1), name="W"), cp.Variable((1, 4), name="c")
    R = (X - c) - (X - c) @ W @ W.T
    text = so.Problem(cp.Minimize(cp.max(cp.norm(R, axis=1))), [W[1:3, 0] <= 0.1]).explain()
    assert " + " not in text and "W[1:3, 0] <= 0.1" in text
