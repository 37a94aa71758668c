"""Inputs that mislead a local method, each with its right outcome."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

import sandwich_opt as so

SOLVERS = pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP", "CLARABEL"])


def solved(objective, constraints=(), solver="auto", **settings):
    result = so.Problem(objective, constraints).solve(solver, **settings)
    assert result.status.ok
    return result


@SOLVERS
@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_mixed_units_in_one_variable(solver, unit):
    t, p, seen = np.linspace(0, 200, 40), cp.Variable(2, value=[800 * unit, 0.02]), []
    cost = cp.sum_squares(p[0] * cp.exp(-p[1] * t) - 1000 * unit * np.exp(-0.01 * t))
    result = solved(cp.Minimize(cost), solver=solver, callback=seen.append)
    assert p.value == pytest.approx([1000 * unit, 0.01], rel=1e-6)
    # No record is rewritten: each is the least that the callback had seen by then.
    least = np.minimum.accumulate([step.objective for step in seen])
    assert [record.objective for record in result.history] == list(least)


@pytest.mark.parametrize("shape", [(6, 5), (60, 50)])
def test_a_saddle_after_a_sweep(shape):
    M, weight = np.random.default_rng(0).standard_normal(shape), cp.Parameter(value=100.0)
    U, V = cp.Variable((shape[0], 2)), cp.Variable((2, shape[1]))
    cost = cp.sum_squares(U @ V - M) + weight * (cp.sum_squares(U) + cp.sum_squares(V))
    problem = so.Problem(cp.Minimize(cost))
    assert problem.solve().objective == pytest.approx(np.sum(M**2))
    weight.value, values = 1.0, np.linalg.svd(M)[1]
    result = problem.solve()
    assert result.status.ok
    assert result.objective == pytest.approx(np.sum(M**2) - np.sum((values[:2] - 1) ** 2))


@pytest.mark.parametrize("size", [5, 200])
@pytest.mark.parametrize("as_manifold", [True, False])
def test_a_stationary_start(size, as_manifold):
    A = np.cov(np.random.default_rng(0).standard_normal((size, 2 * size)))
    values, vectors = np.linalg.eigh(A)
    w = (so.Orthonormal if as_manifold else cp.Variable)(size, value=vectors[:, 0])
    result = solved(cp.Maximize(w @ A @ w), [] if as_manifold else [cp.sum_squares(w) == 1])
    assert result.objective == pytest.approx(values[-1], rel=1e-6)


@SOLVERS
@pytest.mark.parametrize("seed", range(3))
def test_a_pole_on_a_bound(solver, seed):
    x, y = cp.Variable(2), cp.Variable()
    settings = {"solver": solver, "random_state": seed}
    result = solved(cp.Minimize(cp.sum(1 / x)), [x >= 0, cp.sum(x) <= 1], **settings)
    assert result.objective == pytest.approx(4)
    assert solved(cp.Minimize(y + 1 / y), [y >= 0], **settings).objective == pytest.approx(2)
    x.value = [3.0, 1.0]  # the pole is on a row, and not on a bound
    cost = cp.sum_squares(x) / 2 + 1 / (x[0] - x[1])
    assert solved(cp.Minimize(cost), [x[0] >= x[1]], **settings).objective == pytest.approx(
        3 / 4 ** (2 / 3)
    )


@pytest.mark.parametrize("solver", ["auto", "SCS", "CLARABEL"])
def test_a_decay_rate_is_found_or_not_claimed(solver):
    A, a, P = np.array([[0.0, 1], [-2, -3]]), cp.Variable(), cp.Variable((2, 2), symmetric=True)
    constraints = [A.T @ P + P @ A + 2 * a * P << 0, P >> np.eye(2)]
    assert solved(cp.Maximize(a), constraints, solver).objective == pytest.approx(1, abs=1e-5)


def test_output_feedback_as_a_bilinear_matrix_inequality_stops():
    rng, n = np.random.default_rng(0), 6
    A, B, C = (
        rng.standard_normal((n, n)) / 3 - np.eye(n),
        rng.normal(size=(n, 2)),
        rng.normal(size=(2, n)),
    )

    def cost(entries):
        K = entries.reshape(2, 2)
        return np.trace(
            solve_continuous_lyapunov((A + B @ K @ C).T, -np.eye(n) - C.T @ K.T @ K @ C)
        )

    K = cp.Variable((2, 2), value=np.zeros((2, 2)))
    P = cp.Variable((n, n), symmetric=True, value=solve_continuous_lyapunov(A.T, -2 * np.eye(n)))
    closed = A + B @ K @ C
    stable = closed.T @ P + P @ closed + np.eye(n) + C.T @ K.T @ K @ C << 0
    result = solved(cp.Minimize(cp.trace(P)), [stable, P >> 0], max_iter=60)
    assert result.objective == pytest.approx(minimize(cost, K.value.ravel()).fun, rel=1e-5)


def test_an_unbounded_matrix_inequality_is_not_infeasible():
    t, u, v = (cp.Variable() for _ in "tuv")
    with pytest.warns(ConvergenceWarning, match="UNBOUNDED"):
        problem = so.Problem(cp.Maximize(t + v * u), [cp.bmat([[t, u], [v, 0]]) >> 0])
        assert problem.solve().status == "UNBOUNDED" and problem.value == np.inf


def test_odd_powers_hold_as_on_paper_or_bring_a_warning():
    x = cp.Variable(2, value=[-1.0, -1.0], name="x")
    formula = cp.Minimize(cp.sum_squares(x)), [x[0] ** 3 + x[1] ** 3 == -2, x[0] == x[1]]
    assert so.Problem(*formula, real_powers=True).solve().objective == pytest.approx(2)
    assert so.Problem(*formula).solve().objective == pytest.approx(2)
    with pytest.warns(ConvergenceWarning, match="real_powers"):
        assert so.Problem(*formula, real_powers=False).solve().status == "INFEASIBLE"
    with pytest.warns(UserWarning, match="real_powers"):
        assert so.Problem(cp.Minimize(x[0] ** 3), [x >= -1]).solve().objective < 1e-6


def test_a_running_product_has_slopes():
    x = cp.Variable(3, value=np.ones(3))
    solved(cp.Minimize(cp.sum_squares(cp.cumprod(x) - np.array([2, 6, 24]))))
    assert x.value == pytest.approx([2, 3, 4])


def test_arrays_of_three_axes():
    target = np.random.default_rng(0).standard_normal((2, 2, 2))
    X, S = cp.Variable((2, 2, 2)), cp.Variable((2, 2, 2), symmetric=True)
    symmetric = (target + target.mT) / 2
    skew, negative = (
        np.sum((target - symmetric) ** 2),
        np.sum(np.linalg.eigvalsh(symmetric).clip(max=0) ** 2),
    )
    for wrap in (lambda u: u, cp.log1p):  # convex, and not
        cost = wrap(cp.sum_squares(X - target))
        assert solved(cp.Minimize(cost), [X >> 0]).objective == pytest.approx(
            wrap(cp.Constant(negative)).value, abs=1e-6
        )
        cost = wrap(cp.sum_squares(S - target))
        assert solved(cp.Minimize(cost)).objective == pytest.approx(
            wrap(cp.Constant(skew)).value, abs=1e-6
        )
    cost = cp.sum(cp.pnorm(X, 2, axis=0)) + cp.sum_squares(X - target) / 2
    lengths = np.linalg.norm(target, axis=0)
    expected = np.where(lengths < 1, lengths**2 / 2, lengths - 0.5).sum()
    assert solved(cp.Minimize(cost)).objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "OSQP"])
@pytest.mark.parametrize(
    "form",
    [
        lambda a, K: a.T @ K @ a / 2,
        lambda a, K: 0.5 * a @ K @ a,
        lambda a, K: cp.quad_form(a, K / 2),
    ],
)
def test_a_convex_problem_in_disguise_takes_one_solve(form, solver):
    rng, a = np.random.default_rng(0), cp.Variable(100)
    X, y = rng.standard_normal((100, 3)), rng.choice([-1.0, 1.0], 100)
    Z, constraints = X * y[:, None], [a >= 0, a <= 1, y @ a == 0]
    expected = cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares(a @ Z) / 2), constraints).solve(
        "CLARABEL"
    )
    result = solved(cp.Maximize(cp.sum(a) - form(a, Z @ Z.T)), constraints, solver)
    assert result.status == "OPTIMAL" and sum(result.solves.values()) == 1
    assert result.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_a_convex_problem_in_odd_units(unit):
    rng, x = np.random.default_rng(0), cp.Variable(4)
    A, b = rng.standard_normal((20, 4)), rng.standard_normal(20)
    expected = cp.Problem(cp.Minimize(cp.norm1(A @ x - b)), [cp.norm(x) <= 0.1]).solve("CLARABEL")
    x.value = None
    result = solved(cp.Minimize(cp.norm1(A @ x - unit * b)), [cp.norm(x) <= 0.1 * unit])
    assert result.status == "OPTIMAL" and result.objective == pytest.approx(
        unit * expected, rel=1e-6, abs=0
    )


def test_a_fresh_solve_takes_a_fresh_scale():
    rng, x = np.random.default_rng(0), cp.Variable(2)
    A, b = rng.standard_normal((50, 2)), cp.Parameter(50, value=rng.standard_t(1, 50))

    def problem():
        x.value = None
        return so.Problem(cp.Minimize(cp.sum(so.robust(cp.square(A @ x - b)))))

    (old := problem()).solve()
    b.value = 1000 * b.value
    assert old.solve(warm_start=False).objective == pytest.approx(problem().solve().objective)


def test_constraints_from_a_loop_are_one_vector():
    c, r, (i, j) = cp.Variable((7, 2)), cp.Variable(), np.triu_indices(7, 1)
    looped = [cp.norm(c[a] - c[b]) >= 2 for a, b in zip(i, j, strict=True)]
    vector, found = [cp.norm(c[i] - c[j], axis=1) >= 2], []
    for apart in (looped, vector):
        c.value, r.value = np.random.default_rng(1).standard_normal((7, 2)), 3
        found.append(solved(cp.Minimize(r), [*apart, cp.norm(c, axis=1) <= r]))
    assert found[0].iterations == found[1].iterations
    assert found[0].objective == pytest.approx(found[1].objective) == pytest.approx(2)
    assert [each.dual_value for each in looped] == pytest.approx(vector[0].dual_value, abs=1e-6)


def test_a_reflection_brings_a_hint_and_a_rotation_has_none():
    for kind in (so.Orthonormal, so.Rotation):
        R = kind((3, 3), value=np.diag([1.0, 1, -1]))
        result = solved(cp.Maximize(cp.trace(R @ np.diag([3.0, 2, 1]))))
        assert ("sandwich_opt.Rotation" in str(result.notes)) == (kind is so.Orthonormal)
    assert result.objective == pytest.approx(6)


def test_explain_has_one_line_for_each_kind_of_term():
    rng, x = np.random.default_rng(0), cp.Variable(3, name="x")
    cost = sum(cp.abs(cp.square(a @ x) - 1) for a in rng.standard_normal((400, 3)))
    P, a = cp.Variable((2, 2), symmetric=True, name="P"), cp.Variable(name="a")
    text = so.Problem(cp.Minimize(cost + a), [a * P >> np.eye(2)]).explain()
    assert len(text.splitlines()) < 12 and "399 like it" in text and "a * P >> [2×2]" in text


@pytest.mark.parametrize("seed", [1, 4, 23])
def test_a_cusp_does_not_hide_the_other_slopes(seed):
    """A concave function has its minima at vertices, which have no more entries than rows."""
    rng, x = np.random.default_rng(seed), cp.Variable(4)
    A, b = rng.normal(size=(1, 4)), rng.normal(size=1)
    result = so.Problem(cp.Minimize(cp.sum(cp.sqrt(cp.abs(x)))), [A @ x == b]).solve()
    assert result.status == "CONVERGED" and np.sum(np.abs(x.value) > 1e-8) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_length_that_reaches_zero_is_finished(seed):
    rng, u, v = np.random.default_rng(seed), cp.Variable((5, 1)), cp.Variable((1, 4))
    M = np.outer(rng.normal(size=5), rng.normal(size=4))
    result = so.Problem(cp.Minimize(cp.norm(M - u @ v, "fro"))).solve()
    assert result.status == "CONVERGED" and result.objective < 1e-12


@pytest.mark.parametrize("middle", [0, 1e4, 1e6])
def test_a_small_box_far_from_zero_hides_no_saddle_and_no_gap(middle):
    x = cp.Variable(2)
    problem = so.Problem(cp.Minimize(cp.prod(x - middle)), [cp.abs(x - middle) <= 1])
    assert problem.solve().objective == pytest.approx(-1, abs=1e-4)
    problem.objective = cp.Minimize((x[0] - middle) * (x[1] - middle))
    result = problem.solve(certify=True)
    assert result.lower_bound <= -1 and (result.status == "OPTIMAL") == (result.gap < 2e-6)


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_an_infimum_that_is_not_reached_gets_no_false_status():
    x, y = cp.Variable(), cp.Variable()
    assert not so.Problem(cp.Minimize(cp.log(x)), [x <= 1]).solve().status.ok
    problem = so.Problem(cp.Minimize(cp.inv_pos(y)), [y >= 1])
    assert problem.solve().status != "UNBOUNDED" and 0 <= problem.value < 1e-6


@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP"])
def test_equations_with_no_objective_are_solved(solver):
    x = cp.Variable(2, value=[2.0, 1.0])
    result = so.Problem(cp.Minimize(-1), [cp.sum_squares(x) == 25, x[0] * x[1] == 9]).solve(solver)
    assert result.status == "CONVERGED" and x.value.sum() == pytest.approx(43**0.5)
