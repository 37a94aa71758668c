"""Manifolds, complex numbers, bounds on nonzeros and a user's own atoms."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.linalg import eigh
from scipy.spatial.transform import Rotation

import sandwich_opt as so

SOLVERS = pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP"])
MANIFOLDS = [so.Orthonormal(4), so.Orthonormal((2, 4, 3)), so.Rotation((3, 3)), so.UnitRows((5, 2))]


def solved(objective, constraints=(), solver="auto", **settings):
    result = so.Problem(objective, constraints).solve(solver, **settings)
    assert result.status.ok
    return result.objective


def gaussian(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


@given(seed=st.integers(0, 10**6), manifold=st.sampled_from(MANIFOLDS))
def test_a_retraction_follows_the_tangent(seed, manifold):
    rng = np.random.default_rng(seed)
    frames = manifold.retract(rng.standard_normal((3, *manifold.frame)))
    move = manifold.tangent(frames, rng.standard_normal(frames.shape))
    far = manifold.retract(frames + 9 * rng.standard_normal(frames.shape))
    assert np.allclose(far.mT @ far, np.eye(far.shape[2])) and np.allclose(
        manifold.tangent(frames, move), move
    )
    assert np.allclose((manifold.retract(frames + 1e-6 * move) - frames) / 1e-6, move, atol=1e-4)
    assert not isinstance(manifold, so.Rotation) or np.allclose(np.linalg.det(far), 1)


@pytest.mark.parametrize(("count", "solver"), [(2, "auto"), (2, "SCS"), (30, "auto")])
def test_a_stack_of_rotations_against_kabsch(count, solver):
    rng, R = np.random.default_rng(0), so.Rotation((count, 3, 3))
    A, B = rng.standard_normal((2, count, 3, 6))
    expected = sum(Rotation.align_vectors(b.T, a.T)[1] ** 2 for a, b in zip(A, B, strict=True))
    cost = sum(cp.sum_squares(R[i] @ A[i] - B[i]) for i in range(count))
    assert solved(cp.Minimize(cost), solver=solver) == pytest.approx(expected)
    assert solved(cp.Minimize(cp.sum_squares(R @ A - B)), warm_start=False) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("n", [8, 40])
def test_unit_rows_reach_the_semidefinite_optimum(n):
    C, X, Y = (
        np.random.default_rng(0).standard_normal((n, n)),
        cp.Variable((n, n), PSD=True),
        so.UnitRows((n, 9)),
    )
    expected = cp.Problem(cp.Maximize(cp.trace(C @ X)), [cp.diag(X) == 1]).solve("SCS", eps=1e-8)
    assert solved(cp.Maximize(cp.trace(Y.T @ C @ Y))) == pytest.approx(expected, rel=1e-6)
    assert np.linalg.norm(Y.value, axis=1) == pytest.approx(1)


@pytest.mark.parametrize("n", [6, 100])
def test_complex_phase_retrieval(n):
    rng, x = np.random.default_rng(0), cp.Variable(n, complex=True)
    A, truth = gaussian(rng, 10 * n, n), gaussian(rng, n)
    solved(cp.Minimize(cp.sum_squares(cp.square(cp.abs(A @ x)) - np.abs(A @ truth) ** 2)))
    phase = np.vdot(x.value, truth) / abs(np.vdot(x.value, truth))
    assert phase * x.value == pytest.approx(truth, abs=1e-4)


@SOLVERS
def test_a_hermitian_eigenvalue_and_a_beam(solver):
    rng, w = np.random.default_rng(0), cp.Variable(4, complex=True)
    H, G = gaussian(rng, 2, 6, 4)
    S, T = H.conj().T @ H, G.conj().T @ G
    gain = solved(cp.Maximize(cp.real(w.H @ S @ w)), [cp.sum_squares(G @ w) == 1], solver)
    assert gain == pytest.approx(eigh(S, T)[0][-1])
    power = solved(cp.Minimize(cp.sum_squares(w)), [cp.abs(H[0].conj() @ w) >= 1], solver)
    assert power == pytest.approx(1 / np.linalg.norm(H[0]) ** 2)


@SOLVERS
def test_best_subset_against_brute_force(solver):
    rng, x = np.random.default_rng(0), cp.Variable(10)
    A = rng.standard_normal((30, 10)) * np.geomspace(0.01, 100, 10)
    b = A[:, [1, 4, 8]] @ (1 / A.std(axis=0)[[1, 4, 8]]) + 0.3 * rng.standard_normal(30)
    best = min(
        np.linalg.lstsq(A[:, each], b)[1][0] for each in map(list, combinations(range(10), 3))
    )
    assert solved(
        cp.Minimize(cp.sum_squares(A @ x - b)), [so.nonzeros(x) <= 3], solver
    ) == pytest.approx(best)
    assert np.count_nonzero(x.value) == 3


def test_compressed_sensing_finds_the_support():
    rng, x = np.random.default_rng(0), cp.Variable(400)
    A, truth = rng.standard_normal((100, 400)), np.append(rng.standard_normal(12), np.zeros(388))
    solved(cp.Minimize(cp.sum_squares(A @ x - A @ truth)), [so.nonzeros(x) <= 12])
    assert x.value == pytest.approx(truth, abs=1e-5) and not x.value[12:].any()


def test_sparse_rows_and_entries_of_a_frame():
    S, W = np.cov(np.random.default_rng(0).standard_normal((8, 12))), so.Orthonormal((8, 2))
    best = max(np.linalg.eigvalsh(S[np.ix_(i, i)])[-2:].sum() for i in combinations(range(8), 4))
    goal = cp.Maximize(cp.trace(W.T @ S @ W))
    assert solved(goal, [so.nonzeros(W, axis=1) <= 4], n_init=3) == pytest.approx(best, rel=0.02)
    assert W.value.any(axis=1).sum() == 4 and np.allclose(W.value.T @ W.value, np.eye(2))
    solved(goal, [so.nonzeros(W[:, j]) <= 3 for j in range(2)])
    assert (W.value != 0).sum(axis=0).max() == 3 and np.allclose(W.value.T @ W.value, np.eye(2))


def test_a_portfolio_of_few_assets():
    S, x = np.cov(np.random.default_rng(0).standard_normal((8, 30))), cp.Variable(8)
    best = min(1 / np.linalg.inv(S[np.ix_(i, i)]).sum() for i in combinations(range(8), 3))
    found = solved(cp.Minimize(x @ S @ x), [cp.sum(x) == 1, x >= 0, so.nonzeros(x) <= 3])
    assert best - 1e-9 <= found <= 1.1 * best and np.count_nonzero(x.value) == 3


@SOLVERS
def test_a_users_atom_finds_the_least_of_the_gamma_function(solver):
    x, log_gamma = cp.Variable(2, value=[0.3, 5.0]), so.atom(special.gammaln, special.digamma)
    solved(cp.Minimize(cp.sum(log_gamma(x))), [x >= 0.1], solver)
    assert special.digamma(x.value) == pytest.approx(0, abs=1e-6)


def test_a_wrong_jacobian_is_named():
    x, wrong = cp.Variable(3), so.atom(np.sin, lambda u: np.diag(np.cos(u) * [1, 2, 1]))
    with pytest.raises(ValueError, match="sin does not match differences.*entry 1"):
        so.Problem(cp.Minimize(cp.sum(wrong(x)))).solve()
    with pytest.raises(ValueError, match="jacobian must have the shape"):
        so.Problem(cp.Minimize(cp.sum(so.atom(np.sin, np.sum)(x)))).solve()
