"""Each route to a bound, against closed forms and enumeration."""

import itertools
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.transform import Rotation

import sandwich_opt as so

rng = np.random.default_rng(0)
X = rng.standard_normal((30, 6)) * 0.7 ** np.arange(6)
C, A = X.T @ X, rng.standard_normal((6, 6))
A, SPECTRUM = A + A.T, np.linalg.eigvalsh(C)
SIGNS = np.array(list(itertools.product([-1, 1], repeat=6)))


def proved(problem, route, best=None, **settings):
    result = problem.solve(certify=True, **settings)
    assert result.status is so.Status.OPTIMAL and problem.status == "optimal", result
    assert any(route in note for note in result.notes), result
    maximises = isinstance(problem.objective, cp.Maximize)
    bound = result.upper_bound if maximises else result.lower_bound
    assert result.gap == abs(bound - result.objective) <= 2e-6 * abs(bound) + 1e-9
    if best is not None:
        assert bound == pytest.approx(best, rel=3e-6, abs=1e-9)
        assert (bound - best) * (-1 if maximises else 1) <= 1e-9
    return result


@pytest.mark.parametrize("written", ["manifold", "squares", "norm"])
def test_a_quadratic_on_a_sphere(written):
    x = so.Orthonormal(6) if written == "manifold" else cp.Variable(6)
    sphere = {"squares": [cp.sum_squares(x) == 1], "norm": [cp.norm(x) == 1]}.get(written)
    proved(so.Problem(cp.Minimize(x @ A @ x), sphere), "multipliers", np.linalg.eigvalsh(A)[0])


def test_a_quadratic_on_an_ellipsoid():
    x = cp.Variable(6)
    problem = so.Problem(cp.Maximize(cp.quad_form(x, A)), [cp.quad_form(x, C) == 1])
    proved(problem, "multipliers", linalg.eigvalsh(A, C)[-1])


@pytest.mark.parametrize("k", [1, 3, 6])
def test_pca(k):
    W = so.Orthonormal((6, k))
    best = SPECTRUM[-k:].sum()
    proved(so.Problem(cp.Maximize(cp.trace(W.T @ C @ W))), "multipliers", best)
    proved(so.Problem(cp.Maximize(cp.norm(X @ W, "fro"))), "multipliers", best**0.5)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_rotation_averaging(side, noise):
    truth, R = Rotation.random(8, 0).as_matrix(), [so.Rotation((3, 3)) for _ in range(8)]
    errors = Rotation.from_rotvec(noise * np.cos(np.arange(84).reshape(28, 3) ** 2)).as_matrix()
    terms = []
    for (i, j), error in zip(itertools.combinations(range(8), 2), errors, strict=True):
        Z = truth[i].T @ truth[j] @ error
        terms.append(cp.sum_squares((R[i] @ Z if side == "right" else Z.T @ R[i]) - R[j]))
    proved(so.Problem(cp.Minimize(sum(terms))), "multipliers", None if noise else 0)


def test_the_cut_of_a_large_graph_needs_no_dense_matrix():
    n = 1000  # a bipartite graph, whose cut is all its edges
    first = rng.integers(n // 2, size=3 * n)
    edges = sparse.csr_array((np.ones(3 * n), (first, rng.integers(n // 2, n, 3 * n))), (n, n))
    V, L = so.UnitRows((n, 5)), sparse.csgraph.laplacian(edges + edges.T).tocsr()
    tracemalloc.start()
    proved(so.Problem(cp.Maximize(cp.sum(cp.multiply(V, L @ V)) / 4)), "multipliers", 3 * n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * V.size**2 / 10


def test_a_poor_answer_is_bounded_and_then_mended_by_the_rounding():
    x = cp.Variable(value=-1.0)
    problem = so.Problem(cp.Minimize(-(x**2)), [x >= -1, x <= 2])
    assert problem.solve().objective == pytest.approx(-1)
    proved(problem, "rounding", -4)
    assert x.value == pytest.approx(2) and problem.constraints[1].dual_value == pytest.approx(4)


def test_the_relaxation_of_signs_is_the_textbook_one():
    x, Y = cp.Variable(6), cp.Variable((6, 6), PSD=True)
    textbook = cp.Problem(cp.Maximize(cp.trace(A @ Y)), [cp.diag(Y) == 1]).solve("CLARABEL")
    V = so.UnitRows((6, 4))
    for problem in (
        so.Problem(cp.Maximize(x @ A @ x), [cp.square(x) == 1]),
        so.Problem(cp.Maximize(cp.trace(A @ V @ V.T))),
    ):
        relaxation = problem.relaxation()
        assert type(relaxation) is cp.Problem and relaxation.var_dict["X"].shape == (7, 7)
        assert relaxation.solve("CLARABEL") == pytest.approx(textbook, rel=1e-6)
        assert relaxation.solve("SCS") == pytest.approx(textbook, rel=1e-3)
    assert x.value is None


def test_branching_closes_what_the_relaxation_leaves():
    x, ring = cp.Variable(5), np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)
    problem = so.Problem(cp.Minimize(x @ ring @ x), [cp.square(x) == 1])
    assert problem.relaxation().solve("CLARABEL") == pytest.approx(10 * np.cos(0.8 * np.pi))
    proved(problem, "branching", -6)


def test_products_of_linear_constraints_tighten_it():
    """Hock and Schittkowski's problem 44, on which Shor's relaxation alone is unbounded."""
    x = cp.Variable(4, nonneg=True, value=np.zeros(4))
    G = linalg.block_diag([[1, 2], [4, 1], [3, 4]], [[2, 1], [1, 2], [1, 1]])
    cost = x[0] - x[1] - x[2] - (x[0] - x[1]) * (x[2] - x[3])
    problem = so.Problem(cp.Minimize(cost), [G @ x <= [8, 12, 12, 8, 8, 5]])
    assert problem.relaxation().solve("CLARABEL") == pytest.approx(-15)
    proved(problem, "bound", -15)


@pytest.mark.parametrize("power", [cp.sum_squares, cp.norm])
def test_beamforming_to_two_users_is_proved(power):
    H, w = np.array([[1, 1j, 0.5], [2j, 1, -1 + 1j]]) / 3, cp.Variable(3, complex=True)
    problem = so.Problem(cp.Minimize(power(w)), [cp.abs(h.conj() @ w) >= 1 for h in H])
    W = cp.Variable((3, 3), hermitian=True)
    reach = [cp.real(h.conj() @ W @ h) >= 1 for h in H]
    best = cp.Problem(cp.Minimize(cp.real(cp.trace(W))), [W >> 0, *reach]).solve("CLARABEL")
    best = best if power is cp.sum_squares else best**0.5
    assert proved(problem, "bound").objective == pytest.approx(best, rel=1e-5)
    value = problem.relaxation().solve("CLARABEL")
    assert value == pytest.approx(best) if power is cp.sum_squares else value <= best


def test_a_formula_in_the_projector():
    W, P = so.Orthonormal((6, 2)), cp.Variable((6, 6), PSD=True)
    groups = X[:15], 2 * X[15:, ::-1]
    worst = cp.maximum(*(cp.sum_squares(G - G @ W @ W.T) for G in groups))
    lifted = cp.maximum(*(cp.trace(G.T @ G @ (np.eye(6) - P)) for G in groups))
    best = cp.Problem(cp.Minimize(lifted), [P << np.eye(6), cp.trace(P) == 2]).solve("CLARABEL")
    problem = so.Problem(cp.Minimize(worst))
    assert problem.relaxation().solve("CLARABEL") == pytest.approx(best, rel=1e-6)
    assert proved(problem, "semidefinite").objective == pytest.approx(best, rel=1e-5)


def test_squares_that_are_not_affine_in_the_projector_are_kept():
    W = so.Orthonormal((6, 2))
    problem = so.Problem(cp.Minimize(cp.sum_squares((X - X @ W @ W.T) @ A)))
    result = problem.solve(certify=True, n_init=5)
    assert 0 < problem.relaxation().solve("CLARABEL") < 0.999 * result.objective
    assert 0 < result.lower_bound < 0.999 * result.objective


@pytest.mark.parametrize("atom", [cp.norm1, cp.norm, cp.log_sum_exp, lambda u: -cp.sum(cp.log(u))])
def test_convex_parts_are_kept(atom):
    x, y = cp.Variable(6), cp.Variable(2)
    convex = cp.Problem(cp.Minimize(atom(y + 2) + y[0] / 4), [cp.sum(y) == 1]).solve("CLARABEL")
    cost = cp.quad_form(x, A) + atom(y + 2) + y[0] / 4
    problem = so.Problem(cp.Minimize(cost), [cp.sum_squares(x) == 1, cp.sum(y) == 1])
    best = convex + np.linalg.eigvalsh(A)[0]
    assert problem.relaxation().solve("CLARABEL") == pytest.approx(best, abs=1e-6)
    assert problem.solve(certify=True).lower_bound == pytest.approx(best, abs=1e-3)


def test_a_variable_with_no_limits_may_be_an_epigraph():
    x, t = so.Orthonormal(6), cp.Variable()
    problem = so.Problem(cp.Minimize(t), [x @ A @ x <= t, x @ C @ x - 20 <= t])
    shares = np.linspace(0, 1, 20001)[:, None, None]  # the S-lemma
    best = (np.linalg.eigvalsh(shares * A + (1 - shares) * (C - 20 * np.eye(6)))[:, 0]).max()
    assert proved(problem, "bound").objective == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (lambda x: (cp.sum(cp.nlp.sin(x)), []), "sin(x) is neither"),
        (lambda x: (-cp.sum(cp.exp(x)), []), "exp(x) is not quadratic, and bends the wrong way"),
        (lambda x: (x[0] * x[1] * x[2], []), "x[0] * x[1] * x[2]"),
        (lambda x: (-cp.sum_squares(x), [so.nonzeros(x) <= 1]), "nonzeros(x) <= 1"),
    ],
)
def test_the_part_that_prevents_a_bound_is_quoted(part, words):
    cost, constraints = part(x := cp.Variable(3, name="x", bounds=[-1, 1]))
    result = (problem := so.Problem(cp.Minimize(cost), constraints)).solve(certify=True)
    assert result.status is so.Status.CONVERGED and result.gap == np.inf == -result.lower_bound
    assert words in result.notes[-1]
    with pytest.raises(so.UnsupportedError, match="no semidefinite relaxation"):
        problem.relaxation()


def test_a_large_relaxation_is_refused(monkeypatch):
    monkeypatch.setattr(so.limits, "psd_order", 5)
    x = cp.Variable(6, value=np.ones(6))
    problem = so.Problem(cp.Minimize(x @ A @ x), [cp.square(x) == 1])
    with pytest.raises(so.TooLargeError, match="psd_order"):
        problem.relaxation()
    result = problem.solve(certify=True)
    assert "psd_order" in result.notes[-1]
    assert -np.inf < result.lower_bound <= np.vecdot(SIGNS @ A, SIGNS).min()


def test_a_solver_without_the_cone_still_gets_a_proof():
    x = cp.Variable(value=-1.0)
    result = proved(so.Problem(cp.Minimize(-(x**2)), [x >= -1, x <= 2]), "bound", -4, solver="OSQP")
    assert "OSQP" in result.solves


def test_a_proof_stops_at_the_time_limit():
    x = so.Orthonormal(6)
    result = so.Problem(cp.Minimize(x @ A @ x)).solve(certify=True, time_limit=1e-4)
    assert "time ran out" in result.notes[-1] and result.lower_bound == -np.inf


@pytest.mark.parametrize("scale", [1e-7, 1, 1e7])
@pytest.mark.parametrize("settings", [{}, {"solver": "SCS", "eps_abs": 1e-2, "eps_rel": 1e-2}])
def test_a_convex_solve_has_its_bound(scale, settings):
    x = cp.Variable(6)
    problem = so.Problem(cp.Minimize(scale * (C[0] @ x)), [cp.norm(A @ x) <= 1])
    best = -scale * np.linalg.norm(np.linalg.solve(A, C[0]))
    assert 1.001 * best <= problem.solve(certify=True, **settings).lower_bound <= best
