"""Sets and penalties with a cheap projection, however they are spelt."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import solve_continuous_are

import sandwich_opt as so

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((9, 6)), RNG.standard_normal((9, 4))
C = A.T @ A + 1j * (A[:6] - A[:6].T)
CONVEX = {
    "ball": lambda X: (0, [cp.norm(X, "fro") <= 0.3]),
    "squared ball": lambda X: (0, [cp.sum_squares(X) <= 0.09]),
    "balls": lambda X: (cp.sum(cp.abs(X)), [X >= 0, cp.norm(X, axis=0) <= 0.2]),
    "balls in a loop": lambda X: (0, [cp.norm(X[i]) <= 0.1 * (i + 1) for i in range(6)]),
    "simplices": lambda X: (0, [X >= 0, cp.sum(X, 0) == 1]),
    "simplices by a product": lambda X: (0, [X >= 0, 2 * X @ np.ones(4) <= 0.3]),
    "l1 balls": lambda X: (0, [2 * cp.norm1(X, axis=0) <= 0.5]),
    "simplices by a norm": lambda X: (0, [X >= 0, cp.sum(cp.abs(X)) <= 0.5]),
    "box": lambda X: (2 * cp.sum(cp.abs(X)), [X >= -0.1, X <= 0.2]),
    "groups": lambda X: (6 * cp.sum(cp.norm(X, axis=1)), []),
    "sparse groups": lambda X: (3 * cp.mixed_norm(X, 2, 1) + cp.sum(cp.abs(X)), [X >= 0]),
    "nuclear": lambda X: (6 * cp.normNuc(X), []),
}


@pytest.mark.parametrize("name", CONVEX)
def test_proximal_steps_meet_cvxpy_and_its_duals(name):
    X = cp.Variable((6, 4))
    penalty, rows = CONVEX[name](X)
    goal = cp.Minimize(cp.sum_squares(A @ X - B) + penalty)
    least = cp.Problem(goal, rows).solve("CLARABEL")
    expected, duals, X.value = X.value, [each.dual_value for each in rows], None
    result = so.Problem(goal, rows).solve(method="proximal")
    assert result.status.ok and not result.solves and result.objective == pytest.approx(least)
    assert name == "nuclear" or np.array_equal(X.value == 0, np.abs(expected) < 1e-6)
    skipped = 0 if isinstance(penalty, int) or name == "box" else 1  # |x| and x ≥ 0 share a kink
    skipped += name == "simplices by a norm"
    for row, dual in zip(rows[skipped:], duals[skipped:], strict=True):
        assert row.dual_value == pytest.approx(dual, abs=2e-3, rel=1e-3)


@pytest.mark.parametrize(
    "stated",
    [
        lambda X: (0, [X >= 0, cp.sum(X, 0) == 1, cp.sum(X, 1) <= 1]),
        lambda X: (0, [cp.sum(X, 0) == 1]),
        lambda X: (0, [cp.norm(X - 1, axis=0) <= 1]),
        lambda X: (0, [cp.sum(X**4) <= 1]),
        lambda X: (0, [cp.max(cp.abs(X + X[::-1])) <= 1]),
        lambda X: (0, [cp.max(cp.norm(X, axis=0)) <= 1]),
        lambda X: (0, [cp.sum(cp.pos(X)) <= 1]),
        lambda X: (0, [X >= 0.01, cp.sum(cp.abs(X)) <= 1]),
        lambda X: (cp.normNuc(X), [X >= 0]),
        lambda X: (cp.sum(cp.norm(X, axis=1)), [cp.norm(X, axis=0) <= 1]),
    ],
)
def test_what_only_looks_like_a_known_set_is_refused(stated):
    X = cp.Variable((6, 4))
    penalty, rows = stated(X)
    with pytest.raises(so.UnsupportedError, match="ProximalGradient"):
        so.Problem(cp.Minimize(cp.sum_squares(A @ X - B) + penalty), rows).solve(method="proximal")


@pytest.mark.parametrize("method", ["auto", "lagrangian", "proximal"])
@pytest.mark.parametrize(
    "stated",
    [
        lambda W: np.eye(2) == W.T @ W,
        lambda W: np.eye(2) - W.T @ W == 0,
        lambda W: (3 * W.T @ W)[np.triu_indices(2)] == np.array([3, 0, 3]),
    ],
)
def test_orthonormal_columns_are_kept_and_have_their_duals(stated, method):
    W, steps = cp.Variable((6, 2)), []
    cost, row = cp.sum_squares(A @ W), stated(W)
    result = so.Problem(cp.Minimize(cost), [row]).solve(method=method, callback=steps.append)
    assert result.objective == pytest.approx(np.linalg.eigvalsh(A.T @ A)[:2].sum())
    assert all(each.point[W].T @ each.point[W] == pytest.approx(np.eye(2)) for each in steps)
    lagrangian = cost + cp.sum(cp.multiply(row.dual_value, row.expr))
    before, W.value = lagrangian.value, W.value + 1e-5 * A[:6, :2]
    assert result.status == "CONVERGED" and lagrangian.value == pytest.approx(before, abs=1e-7)


@pytest.mark.parametrize("radius", [1, 0.25])
@pytest.mark.parametrize("power", [1, 2])
def test_a_fixed_modulus_is_a_circle(power, radius):
    z = cp.Variable(6, complex=True)
    row = cp.abs(z) ** power == radius**power
    problem = so.Problem(cp.Minimize(cp.sum_squares(z - C[0])), [row])
    assert problem.solve(method="proximal").status == "CONVERGED"
    assert z.value == pytest.approx(radius * C[0] / np.abs(C[0]), abs=1e-5)
    slope = power * radius ** (power - 1)
    assert row.dual_value * slope == pytest.approx(2 * (np.abs(C[0]) - radius), abs=1e-4)
    assert problem.solve(certify=True).lower_bound <= problem.value


def test_a_modulus_by_its_conjugate_and_a_scaled_frame_are_manifolds():
    z, W = cp.Variable(6, complex=True), cp.Variable((6, 2))
    rows = [cp.multiply(z, cp.conj(z)) == 1, 4 * np.eye(2) == W.T @ W]
    cost = cp.sum_squares(z - C[0]) + cp.sum_squares(A @ W)
    assert so.Problem(cp.Minimize(cost), rows).solve(method="proximal").status == "CONVERGED"
    least = np.linalg.eigvalsh(A.T @ A)[:2]
    assert cost.value == pytest.approx(np.sum((np.abs(C[0]) - 1) ** 2) + 4 * least.sum())
    assert rows[0].dual_value == pytest.approx(np.abs(C[0]) - 1, abs=1e-4)
    assert np.abs(np.trace(rows[1].dual_value)) == pytest.approx(least.sum(), rel=1e-4)


@pytest.mark.parametrize("start", [1.0, -1.0])
def test_a_sphere_is_kept_beside_bounds(start):
    x = cp.Variable(9, value=np.full(9, start))
    rows, kept = [x >= 0, cp.norm(x) == 2], np.maximum(B[:, 0], 0)
    result = so.Problem(cp.Maximize(B[:, 0] @ x), rows).solve(method="proximal")
    assert result.status == "CONVERGED"
    assert x.value == pytest.approx(2 * kept / np.linalg.norm(kept), abs=1e-6)
    assert abs(rows[1].dual_value) == pytest.approx(np.linalg.norm(kept))


def test_a_squared_bound_on_a_length_keeps_its_dual():
    x = cp.Variable(6, value=np.ones(6))
    row = 2 * cp.norm(A @ x) <= 3
    result = so.Problem(cp.Maximize(cp.sum_squares(x)), [row]).solve()
    assert isinstance(result.method, so.methods.Squared) and result.status == "CONVERGED"
    assert result.objective == pytest.approx((1.5 / np.linalg.svd(A)[1][-1]) ** 2)
    assert row.dual_value == pytest.approx(2 * result.objective / 3, rel=1e-5)


def test_a_smoothed_length_does_not_bias_its_constraint():
    X = cp.Variable((6, 4))
    formula = cp.Minimize(cp.sum_squares(A @ X - B)), [cp.sum(cp.norm(X, axis=1)) <= 1]
    least, X.value = cp.Problem(*formula).solve("CLARABEL"), None
    result = so.Problem(*formula).solve(method="lagrangian", max_iter=20)
    assert result.status.ok and result.objective == pytest.approx(least)


def test_a_bilinear_matrix_inequality_is_solved_from_an_unstable_gain():
    """The least H₂ cost under state feedback, which Riccati's equation gives."""
    plant, inputs = np.array([[0.0, 1], [2, 0.5]]), np.array([[0.0], [1]])
    P, F = cp.Variable((2, 2), symmetric=True), cp.Variable((1, 2), value=np.zeros((1, 2)))
    product = P @ (plant + inputs @ F)
    rows = [product + product.T + np.eye(2) + F.T @ F << 0, P >> 0]
    result = so.Problem(cp.Minimize(cp.trace(P)), rows).solve()
    assert isinstance(result.method.first, so.methods.VariableProjection)
    riccati = solve_continuous_are(plant, inputs, np.eye(2), np.eye(1))
    assert result.status == "CONVERGED" and P.value == pytest.approx(riccati, rel=1e-3)


@pytest.mark.parametrize(
    ("stated", "why"),
    [
        (lambda x, y: [x * y == 1], "inequality"),
        (lambda x, y: [x**2 >= 1, y**2 >= 1], "some variables"),
        (lambda x, y: [x * so.Orthonormal(2)[0] >= y], "manifold"),
    ],
)
def test_variable_projection_says_what_it_cannot_take(stated, why):
    x, y = cp.Variable(), cp.Variable()
    with pytest.raises(so.UnsupportedError, match=why):
        so.Problem(cp.Minimize(x + y), stated(x, y)).solve(method=so.methods.VariableProjection())


@pytest.mark.parametrize("method", ["sqp", "lagrangian"])
@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize("k", [1, 3])
def test_complex_frames_find_the_least_eigenvalues(k, is_stated, method):
    W = cp.Variable((6, k), complex=True) if is_stated else so.Orthonormal((6, k), complex=True)
    rows = [np.eye(k) == W.H @ W] if is_stated else []
    result = so.Problem(cp.Minimize(cp.real(cp.trace(W.H @ C @ W))), rows).solve(method=method)
    assert result.status == "CONVERGED" and W.value.conj().T @ W.value == pytest.approx(np.eye(k))
    assert result.objective == pytest.approx(np.linalg.eigvalsh(C)[:k].sum())


def test_a_complex_tangent_is_the_derivative_of_the_projection():
    W = so.Orthonormal((6, 2), complex=True)
    at, move = W.project(C[:, :2]), C[:, 2:4]
    expected = (W.project(at + 1e-6 * move) - W.project(at - 1e-6 * move)) / 2e-6
    found = W.tangent(np.vstack([at.real, at.imag]), np.vstack([move.real, move.imag]))
    assert found[:6] + 1j * found[6:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", ["proximal", "lagrangian"])
def test_sparse_pca_has_exact_zeros(method):
    X = np.random.default_rng(1).standard_normal((15, 40)) / 4
    W = so.Orthonormal((40, 2), value=np.linalg.svd(X)[2][:2].T)
    cost = 0.8 * cp.sum(cp.abs(W)) - cp.sum_squares(X @ W)
    assert so.Problem(cp.Minimize(cost)).solve(method=method).status == "CONVERGED"
    assert np.mean(W.value == 0) > 0.4 and np.abs(W.value[W.value != 0]).min() > 1e-5
    assert W.value.T @ W.value == pytest.approx(np.eye(2), abs=1e-8)


def test_a_thin_factorisation_is_expanded_without_changing_its_answer():
    X = np.random.default_rng(2).standard_normal((20, 12))
    W, H = cp.Variable((20, 2)), cp.Variable((2, 12))
    result = so.Problem(cp.Minimize(3 * cp.sum_squares(W @ H - X))).solve(method="proximal")
    assert result.objective == pytest.approx(3 * np.sum(np.linalg.svd(X)[1][2:] ** 2))


@pytest.mark.parametrize("values", [[1.0, -2.0], [0.0, 0.5], [-30.0, 0.0]])
def test_a_solve_that_goes_on_meets_a_fresh_one(values):
    x, p = cp.Variable(2), cp.Parameter(2, value=[1.0, 1.0])
    formula = (
        cp.Minimize(cp.sum_squares(x - 3) + p @ x),
        [x[0] ** 3 + x[0] + p[1] == x[1], x[1] <= 2],
    )
    problem = so.Problem(*formula)
    problem.solve()
    p.value, start = values, x.value
    warm, dual = problem.solve(), formula[1][0].dual_value
    x.value = start
    assert warm.objective == pytest.approx(so.Problem(*formula).solve().objective)
    assert warm.status == "CONVERGED" and dual == pytest.approx(formula[1][0].dual_value, rel=1e-4)


@pytest.mark.parametrize("solver", ["auto", "SCS", "CLARABEL"])
def test_a_convex_formula_from_a_loop_has_cvxpys_duals(solver):
    x, angles = cp.Variable(2), np.linspace(0, 6, 400)
    rows = [np.cos(t) * x[0] + np.sin(t) * x[1] <= 1 for t in angles]
    goal = cp.Minimize(cp.sum_squares(x - np.array([3, 1.02])))
    least = cp.Problem(goal, rows).solve("CLARABEL")
    duals, x.value = [each.dual_value for each in rows], None
    result = so.Problem(goal, rows).solve(solver)
    assert result.status == "OPTIMAL" and result.objective == pytest.approx(least)
    assert [each.dual_value for each in rows] == pytest.approx(duals, abs=1e-3)


@pytest.mark.parametrize(
    "box",
    [
        lambda x: cp.abs(x) <= 1,
        lambda x: 2 * cp.norm_inf(x) <= 2,
        lambda x: cp.max(cp.abs(x - 0.5), axis=1) <= np.array([1, 2, 9, 1]),
        lambda x: cp.max(x) <= 1,
    ],
)
def test_a_box_in_any_spelling_is_a_bound_with_its_duals(box):
    x, target = cp.Variable((4, 3)), 3 * np.random.default_rng(0).standard_normal((4, 3))
    goal, limit = cp.Minimize(cp.sum_squares(x - target)), box(x)
    expected, duals = cp.Problem(goal, [limit]).solve("CLARABEL"), limit.dual_value
    x.value = None
    result = so.Problem(goal, [limit]).solve(method="proximal")
    assert result.status.ok and result.objective == pytest.approx(expected, rel=1e-6)
    assert limit.dual_value == pytest.approx(duals, abs=1e-4)
