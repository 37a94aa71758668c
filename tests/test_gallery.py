"""Each formulation of the gallery, on three solvers, against an independent oracle."""

import ast
import inspect
import runpy
from functools import cache
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.linalg import block_diag, expm
from scipy.optimize import least_squares, minimize
from sklearn.decomposition import dict_learning

import sandwich_opt as so

GALLERY = Path(__file__).parents[1] / "examples" / "gallery"
NAMES = sorted(path.stem for path in GALLERY.glob("*.py"))


@cache
def example(name):
    return SimpleNamespace(**runpy.run_path(str(GALLERY / f"{name}.py")))


def slsqp_minimax(rows, start):
    """The least max(rows(x)) that SciPy's SLSQP finds from a start."""
    found = minimize(
        lambda z: z[-1],
        np.append(start, rows(start).max()),
        constraints={"type": "ineq", "fun": lambda z: z[-1] - rows(z[:-1])},
        method="SLSQP",
        options={"maxiter": 10, "ftol": 1e-12},
    )
    return rows(found.x[:-1]).max()


def sandwich(g, result, R):
    assert result.objective == pytest.approx(2 * np.linalg.norm(R, axis=1).max())
    assert result.objective == pytest.approx(so.Sandwich(2).fit(g.X).thickness_, rel=1e-4)
    assert result.objective <= 7.68694


def sandwich_ccp(g, result, W):
    def errors(z):
        basis = np.linalg.qr(z.reshape(13, 2))[0]
        return np.sum((g.X - g.X @ basis @ basis.T) ** 2, axis=1)

    assert result.objective == pytest.approx(errors(W).max(), rel=1e-4)
    assert result.objective <= slsqp_minimax(errors, W.ravel()) * (1 + 1e-3)


def rlmnn(g, result, P):
    def cost(z):
        Q = np.linalg.qr(z.reshape(6, 3).T @ g.H)[0]
        squares = ((Q @ Q.mT)[:, None] - Q @ Q.mT) ** 2
        D = (np.logaddexp(0, 0.08) - np.logaddexp(0, 0.08 - 0.8 * squares)).sum(axis=(2, 3)) / 0.8
        near, far = D[g.i, g.j], D[g.i, g.k]
        pull = np.sum((z - g.P0.ravel()) ** 2)
        return np.mean(near + 0.5 * np.maximum(1 + near - far, 0)) + 0.1 * pull

    constraints = [
        {"type": "eq", "fun": lambda z: z @ g.P0.ravel() - 3},
        {"type": "ineq", "fun": lambda z: 5 - np.abs(z).sum()},
    ]
    assert result.objective == pytest.approx(cost(P.ravel())) and np.abs(P).sum() <= 5 + 1e-4
    assert result.objective <= minimize(cost, P.ravel(), constraints=constraints).fun * (1 + 1e-3)


def largest_entry(g, result, W, c):
    def entries(z):
        basis, Y = np.linalg.qr(z[:26].reshape(13, 2))[0], g.X - z[26:]
        R = (Y - Y @ basis @ basis.T).ravel()
        return np.concatenate([R, -R])

    found = np.append(W, c)
    assert result.objective == pytest.approx(entries(found).max())
    assert result.objective <= min(slsqp_minimax(entries, found) * (1 + 1e-5), 2.058)


def fair_pca(g, result, errors):
    P = cp.Variable((13, 13), PSD=True)  # the Fantope relaxation, which is tight here
    moments = [(g.X.T * row) @ g.X for row in g.means]
    worst = cp.max(cp.hstack([np.trace(S) - cp.trace(S @ P) for S in moments]))
    bound = cp.Problem(cp.Minimize(worst), [P << np.eye(13), cp.trace(P) == 2]).solve("CLARABEL")
    assert result.objective == pytest.approx(errors.max()) == pytest.approx(bound, rel=1e-5)


def cylinder(g, result, axis, c):
    def differences(z):
        radii = np.linalg.norm(np.cross(g.X - z[3:6], z[:3] / np.linalg.norm(z[:3])), axis=1)
        return 2 * np.concatenate([radii - z[6], z[6] - radii])

    radii = np.linalg.norm(np.cross(g.X - c, axis.T), axis=1)
    found = np.concatenate([axis.ravel(), c.ravel(), [(radii.max() + radii.min()) / 2]])
    assert result.objective == pytest.approx(np.ptp(radii))
    assert result.objective <= min(slsqp_minimax(differences, found) * (1 + 1e-4), np.ptp(g.radii))


def phase_retrieval(g, result, x):
    np.testing.assert_allclose(x * np.sign(x @ g.truth), g.truth, atol=1e-7)


def spread_points(g, result, P):
    assert P.min() >= 0 and P.max() <= 1
    assert np.linalg.norm(P[g.i] - P[g.j], axis=1).min() == pytest.approx(0.421279543, abs=1e-6)


def sparse_lmnn(g, result, P):
    def cost(z):
        near, far = (np.sum((d @ z.reshape(4, 2)) ** 2, axis=1) for d in (g.targets, g.impostors))
        return near.mean() + np.mean(np.maximum(1 + near - far, 0) ** 2)

    def room(z):
        return 2 - np.linalg.norm(z.reshape(4, 2), axis=1).sum()

    ends = [
        minimize(cost, start, constraints={"type": "ineq", "fun": room}, method="SLSQP").x
        for start in np.random.default_rng(0).normal(size=(3, 8))
    ]
    assert room(P) > -1e-6 and not P.any(axis=1).all()
    assert result.objective == pytest.approx(cost(P))
    assert result.objective <= min(cost(2 * z / (2 - room(z))) for z in ends) + 1e-6


def sparse_pca(g, result, w):
    S, support = g.X.T @ g.X / len(g.X), w != 0
    assert 4 <= support.sum() <= 7 and np.abs(w).sum() <= 2 + 1e-6 and w @ w == pytest.approx(1)
    # The conditions for a maximum: Sw = λw + μ·sign(w) on the support, and |Sw| ≤ μ off it.
    basis = np.column_stack([w, np.sign(w)])[support]
    multipliers = np.linalg.lstsq(basis, (S @ w)[support])[0]
    np.testing.assert_allclose(basis @ multipliers, (S @ w)[support], atol=2e-3)
    assert np.abs(S @ w)[~support].max() <= multipliers[1] + 2e-3
    # Any unit vector with four loadings meets the bound.
    fours = [np.linalg.eigvalsh(S[np.ix_(rows, rows)])[-1] for rows in combinations(range(13), 4)]
    assert result.objective >= max(fours)


def robust_nmf(g, result, U, V):
    assert min(U.min(), V.min()) >= 0
    np.testing.assert_allclose(U @ V, g.truth, atol=1e-3)


def k_subspaces(g, result, W):
    planted = [np.linalg.svd(g.X[g.labels == k])[1][1:] for k in range(3)]
    assert result.objective <= np.sum(np.square(planted))
    cosines = np.abs(g.lines @ W) / np.linalg.norm(g.lines, axis=1, keepdims=True)
    assert cosines.max(axis=1).min() > 0.999


def graduated_regression(g, result, x):
    np.testing.assert_allclose(x, np.linalg.lstsq(g.A[80:], g.b[80:])[0], atol=0.01)


def rotation_averaging(g, result, R):
    np.testing.assert_allclose(R.mT @ R, np.broadcast_to(np.eye(3), R.shape), atol=1e-12)
    assert np.linalg.det(R) == pytest.approx(1)
    # With Y the rotations side by side, the cost is tr(YLYᵀ). Multipliers Λ with L ⪰ Λ prove it.
    B = np.zeros((12, 3, 36, 3))
    B[g.i, :, range(36)], B[g.j, :, range(36)] = g.Z, -np.eye(3)
    L, Y = B.reshape(36, -1) @ B.reshape(36, -1).T, np.hstack(R)
    blocks = (L @ Y.T).reshape(12, 3, 3) @ R
    multipliers = block_diag(*(blocks + blocks.mT) / 2)
    assert result.objective == pytest.approx(np.trace(multipliers))
    assert np.linalg.eigvalsh(L - multipliers)[0] > -1e-7
    assert g.degrees(R).mean() < g.degrees(g.chained).mean() / 2


def beamforming(g, result, w):
    y = cp.Variable(5, nonneg=True)  # the Lagrangian dual, which is tight for a row of antennas
    gains = g.H.conj().T @ cp.diag(y) @ g.H
    bound = cp.Problem(cp.Maximize(cp.sum(y)), [gains << np.eye(8)]).solve("SCS", eps=1e-8)
    assert np.abs(g.H @ w).min() >= 1 - 1e-7
    assert result.objective == pytest.approx(np.vdot(w, w).real) == pytest.approx(bound, rel=1e-5)


def ica(g, result, W):
    scores = np.tanh(W @ g.X / 2)  # Bell and Sejnowski's rule is at rest
    np.testing.assert_allclose(scores @ (W @ g.X).T / 500, np.eye(3), atol=1e-4)
    gains = np.sort(np.abs(W @ g.mixing), axis=1)
    assert (gains[:, 1] < 0.04 * gains[:, 2]).all()


def identification(g, result, A, x0):
    def errors(z):
        return (expm(g.times[:, None, None] * z[:4].reshape(2, 2)) @ z[4:] - g.Y).ravel()

    peer = least_squares(errors, np.append(g.truth, [1, 0]))
    np.testing.assert_allclose(np.append(A, x0), peer.x, atol=1e-4)
    np.testing.assert_allclose(A, g.truth, atol=0.01)
    assert result.objective == pytest.approx(2 * peer.cost)


def dictionary(g, result, C, D):
    peer = dict_learning(g.X, 5, alpha=0.1, dict_init=g.truth, code_init=g.codes, method="cd")
    assert result.objective == pytest.approx(np.sum((g.X - C @ D) ** 2) / 2 + 0.1 * np.abs(C).sum())
    assert result.objective <= peer[2][-1] * (1 + 1e-5) and np.mean(C == 0) > 0.6
    assert np.linalg.norm(D, axis=1).max() <= 1 + 1e-9
    assert np.abs(g.truth @ D.T).max(axis=1).min() > 0.99


# The dictionary's blocks alternate, with no solver.
RUNS = [(n, s) for n in NAMES if n != "dictionary" for s in ("SCS", "OSQP", "CLARABEL")]
RUNS.remove(("sandwich_ccp", "OSQP"))  # its step has a semidefinite cone
RUNS.remove(("spread_points", "OSQP"))  # its sixteen starts are slow there


@pytest.mark.parametrize(("name", "solver"), [*RUNS, ("dictionary", "auto")])
def test_every_solver_meets_the_oracle(name, solver):
    result, *values = (g := example(name)).solve(solver)
    assert result.status == "CONVERGED" and set(result.solves) == {solver} - {"auto"}
    globals()[name](g, result, *values)
    g.draw(Figure().subplots(), *values)


@pytest.mark.parametrize("name", NAMES)
def test_a_formulation_is_short_and_has_no_loop(name):
    source = inspect.getsource(example(name).solve)
    loops = ast.For | ast.While | ast.comprehension
    assert len(source.splitlines()) <= 15
    assert not any(isinstance(node, loops) for node in ast.walk(ast.parse(source)))
