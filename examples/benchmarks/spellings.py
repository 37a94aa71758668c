"""Eight problems, each written in three equivalent ways and solved from one start."""

from functools import partial

import cvxpy as cp
import numpy as np
from common import arguments, header, row, timed
from structured import gaussian, nearest_frame, solved

import sandwich_opt as so


def dictionary(way, rng):
    """Atoms in balls."""
    codes = rng.standard_normal((300, 12)) * (rng.random((300, 12)) < 0.2)
    X = codes @ rng.standard_normal((12, 30)) / 5
    C = cp.Variable((300, 12), value=0 * codes)
    D = cp.Variable((12, 30), value=rng.standard_normal((12, 30)) / 6)
    balls = [
        [cp.norm(D, axis=1) <= 1],
        [cp.sum(cp.square(D), axis=1) <= 1],
        [cp.sum_squares(D[k]) <= 1 for k in range(12)],
    ]
    return cp.sum_squares(X - C @ D) / 2 + 0.1 * cp.sum(cp.abs(C)), balls[way]


def mixtures(way, rng):
    """Columns on simplices."""
    X = rng.random((40, 4)) @ rng.dirichlet([0.3] * 4, 300).T + 0.02 * rng.random((40, 300))
    W, H = cp.Variable((40, 4), value=X[:, :4]), cp.Variable((4, 300), value=0 * X[:4] + 0.25)
    sums = [cp.sum(H, 0) == 1, np.ones(4) @ H == 1, H[0] + H[1] + H[2] == 1 - H[3]]
    return cp.sum_squares(X - W @ H) + cp.sum_squares(W), [W >= 0, H >= 0, sums[way]]


def sparse_frame(way, rng):
    """A manifold or its constraint, under an ℓ1 norm."""
    A = rng.standard_normal((40, 300)) / np.sqrt(40)
    start = np.linalg.svd(A)[2][:4].T
    W = (cp.Variable if way else so.Orthonormal)((300, 4), value=start)
    variances = [cp.sum_squares(A @ W), cp.norm(A @ W, "fro") ** 2, cp.trace(W.T @ (A.T @ A) @ W)]
    sizes = [cp.sum(cp.abs(W)), cp.norm1(W), cp.sum(cp.norm(W, 1, axis=0))]
    rows = [[], [np.eye(4) == W.T @ W], [W.T @ W - np.eye(4) == 0]]
    return 0.8 * sizes[way] - variances[way], rows[way]


def cut(way, rng):
    """Rows of length 1, in Burer and Monteiro's factor of the max-cut relaxation."""
    edges = np.triu(rng.random((200, 200)) < 0.1, 1) * 1.0
    V = (cp.Variable if way else so.UnitRows)((200, 10), value=rng.standard_normal((200, 10)))
    rows = [[], [cp.norm(V, axis=1) == 1], [cp.diag(V @ V.T) == 1]]
    return cp.sum(cp.multiply(V, edges @ V)), rows[way]


def phases(way, rng):
    """Unit moduli."""
    A, angles = gaussian(rng, 120, 80), rng.uniform(-1, 1, 80)
    b = A @ np.ones(80) + gaussian(rng, 120)
    z = cp.Variable(80, complex=True, value=np.exp(1j * angles))
    if way == 2:
        return cp.sum_squares(A @ so.exp(1j * cp.Variable(80, value=angles)) - b), []
    return cp.sum_squares(A @ z - b), [[cp.abs(z) == 1], [cp.multiply(z, cp.conj(z)) == 1]][way]


def trust_region(way, rng):
    """An indefinite quadratic in a ball."""
    Q, g = rng.standard_normal((600, 600)), rng.standard_normal(600)
    x = cp.Variable(600, value=np.zeros(600))
    balls = [cp.norm(x) <= 1, cp.sum_squares(x) <= 1, x @ x <= 1]
    return x @ (Q + Q.T) @ x + g @ x, [balls[way]]


def groups(way, rng):
    """A group norm on a factor."""
    X = rng.standard_normal((60, 3)) @ rng.standard_normal((3, 150))
    X[:, 50:] = 0.3 * rng.standard_normal((60, 100))
    U = so.Orthonormal((60, 3), value=nearest_frame(X[:, :3]))
    V = cp.Variable((150, 3), value=X.T @ U.value)
    lengths = [
        cp.sum(cp.norm(V, axis=1)),
        cp.mixed_norm(V, 2, 1),
        cp.sum(cp.sqrt(cp.sum(cp.square(V), axis=1))),
    ]
    return cp.sum_squares(X - U @ V.T) + 4 * lengths[way], []


def path(way, rng):
    """A speed limit and a box, on the way past a disc."""
    line = np.linspace([-5.0, 0.3], [5.0, 0.3], 41)
    q = cp.Variable((41, 2), value=line)
    moves = q[1:] - q[:-1]
    limits = [
        [cp.norm(moves, axis=1) <= 0.4, cp.abs(q[:, 1]) <= 2.5],
        [cp.sum(cp.square(moves), axis=1) <= 0.16, q[:, 1] <= 2.5, q[:, 1] >= -2.5],
        [*(cp.norm(q[t + 1] - q[t]) <= 0.4 for t in range(40)), cp.norm_inf(q[:, 1]) <= 2.5],
    ]
    rows = [q[0] == line[0], q[40] == line[40], cp.sum(cp.square(q), axis=1) >= 1]
    distances = cp.sum(cp.square(q - np.array([[1.0, 3]])), axis=1)
    return cp.sum(cp.log(1 + distances)), rows + limits[way]


def outcome(formula, way):
    cost, rows = formula(way, np.random.default_rng(0))
    result = solved(cp.Minimize(cost), rows)
    return result, all(each.dual_value is not None for each in rows)


if __name__ == "__main__":
    every = dictionary, mixtures, sparse_frame, cut, phases, trust_region, groups, path
    parts = {part.__name__: part for part in every}
    args = arguments(__doc__, list(parts), needs_data=False)
    header("Problem", "Statuses", "Objectives", "Duals", "Seconds", "Slowest / quickest")
    for name in args.parts:
        found, times = zip(
            *(timed(partial(outcome, parts[name], way)) for way in range(3)), strict=True
        )
        statuses = ", ".join(dict.fromkeys(str(result.status) for result, _ in found))
        values = ", ".join(dict.fromkeys(f"{result.objective:.5g}" for result, _ in found))
        duals = "all" if all(has_duals for _, has_duals in found) else "missing"
        seconds = ", ".join(f"{each:.2f}" for each in times)
        row(name, statuses, values, duals, seconds, f"{max(times) / min(times):.1f}")
