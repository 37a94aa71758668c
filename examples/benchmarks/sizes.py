"""Published formulations at their real sizes, typed as users type them, beside dedicated tools.

Our time runs from the making of the Problem, so it counts compilation. An unfinished solve fails.
"""

import tracemalloc
from functools import partial

import autograd.numpy as anp
import cvxpy as cp
import numpy as np
import pymanopt
from common import RACE, arguments, header, race, row, timed
from pymanopt import manifolds, optimizers
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA, dict_learning
from sklearn.mixture import GaussianMixture

import sandwich_opt as so


def ours(objective, constraints, start):
    def solve():
        for variable, value in start.items():
            variable.value = value
        result = so.Problem(objective, constraints).solve(time_limit=60)
        return result.objective if result.status.ok else np.nan

    return solve


def beside_pymanopt(work, solve, manifold, cost, start, sign=1):
    """Pymanopt gets the faster of its two methods, among those that reach the best value."""
    problem = pymanopt.Problem(manifold, pymanopt.function.autograd(manifold)(cost))
    found = {}
    for method in (optimizers.ConjugateGradient, optimizers.TrustRegions):
        run = method(verbosity=0, max_iterations=10_000, max_time=30).run
        found[method.__name__] = timed(lambda run=run: run(problem, initial_point=start).cost)
    least = min(value for value, _ in found.values())
    good = [name for name in found if found[name][0] <= least + 1e-6 * max(abs(least), 1)]
    name = min(good, key=lambda name: found[name][1])
    (mine, fast), (other, slow) = timed(solve), found[name]
    cells = f"{fast:.3g}", f"{slow:.3g}", f"{slow / fast:.3g}", f"{mine:.6g} / {sign * other:.6g}"
    row(work, f"Pymanopt, {name}", *cells)


def rotation_formula(n):
    rng = np.random.default_rng(0)
    truth = Rotation.random(n, rng).as_matrix()
    i = np.append(np.arange(n), rng.integers(n, size=3 * n))
    j = (i + np.append(np.ones(n, dtype=int), rng.integers(1, n, size=3 * n))) % n
    Z = truth[i].mT @ truth[j] @ Rotation.from_rotvec(rng.normal(0, 0.05, (4 * n, 3))).as_matrix()
    start = truth @ Rotation.from_rotvec(rng.normal(0, 0.5, (n, 3))).as_matrix()
    R = [so.Rotation((3, 3)) for _ in range(n)]
    cost = sum(cp.sum_squares(R[a] @ z - R[b]) for a, b, z in zip(i, j, Z, strict=True))
    solve = ours(cp.Minimize(cost), [], dict(zip(R, start, strict=True)))
    return solve, lambda R: anp.sum((R[i] @ Z - R[j]) ** 2), start


def rotations():
    for n in (100, 1000):
        solve, cost, start = rotation_formula(n)
        work = f"Rotation averaging, {n:,} rotations from a loop"
        beside_pymanopt(work, solve, manifolds.SpecialOrthogonalGroup(3, k=n), cost, start)


def cut_formula(n):
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((n, n)) < 12 / n, 1)
    L = np.diag((upper + upper.T).sum(axis=1)) - 1.0 * (upper + upper.T)
    start = rng.standard_normal((n, 20))
    start /= np.linalg.norm(start, axis=1, keepdims=True)
    Y = so.UnitRows((n, 20))
    solve = ours(cp.Maximize(cp.trace(Y.T @ L @ Y) / 4), [], {Y: start})
    return solve, lambda Y: -anp.sum((Y @ L) * Y) / 4, start.T


def cuts():
    for n in (200, 2000):
        solve, cost, start = cut_formula(n)
        beside_pymanopt(f"Max-cut, {n:,}×20", solve, manifolds.Oblique(20, n), cost, start, -1)


def diagonalisation():
    rng = np.random.default_rng(0)
    Q, start = np.linalg.qr(rng.standard_normal((2, 20, 20)))[0]
    noise = 0.01 * rng.standard_normal((20, 20, 20))
    A = Q * rng.standard_normal((20, 1, 20)) @ Q.T + noise + noise.mT
    W, off = so.Orthonormal((20, 20)), 1 - np.eye(20)
    cost = sum(cp.sum_squares(cp.multiply(off, W.T @ each @ W)) for each in A)
    solve, work = ours(cp.Minimize(cost), [], {W: start}), "Joint diagonalisation, twenty 20×20"
    beside_pymanopt(
        work, solve, manifolds.Stiefel(20, 20), lambda W: anp.sum((off * (W.T @ A @ W)) ** 2), start
    )


def completion():
    rng = np.random.default_rng(0)
    M = rng.standard_normal((300, 5)) @ rng.standard_normal((5, 200))
    seen, start = (
        1.0 * (rng.random(M.shape) < 0.2),
        [rng.standard_normal(s) for s in ((300, 5), (5, 200))],
    )
    U, V = cp.Variable((300, 5)), cp.Variable((5, 200))
    cost = cp.sum_squares(cp.multiply(seen, U @ V - M))
    solve = ours(cp.Minimize(cost), [], {U: start[0], V: start[1]})
    both = manifolds.Product([manifolds.Euclidean(300, 5), manifolds.Euclidean(5, 200)])
    beside_pymanopt(
        "Matrix completion, 300×200",
        solve,
        both,
        lambda U, V: anp.sum((seen * (U @ V - M)) ** 2),
        start,
    )


def ratio():
    data = np.load(args.data / "pubfig.npz")
    X, y = PCA(100, svd_solver="full").fit_transform(data["X"].astype(float)), data["y"]
    means = np.array([X[y == label].mean(axis=0) for label in range(y.max() + 1)])[y]
    between, within = means.T @ means, (X - means).T @ (X - means)
    W, start = (
        so.Orthonormal((100, 7)),
        np.linalg.qr(np.random.default_rng(0).standard_normal((100, 7)))[0],
    )
    solve = ours(
        cp.Maximize(cp.trace(W.T @ between @ W) / cp.trace(W.T @ within @ W)), [], {W: start}
    )

    def cost(W):
        return -anp.sum(W * (between @ W)) / anp.sum(W * (within @ W))

    beside_pymanopt("Trace ratio, PubFig", solve, manifolds.Stiefel(100, 7), cost, start, -1)


def discs():
    c, r, (i, j) = cp.Variable((50, 2)), cp.Variable(), np.triu_indices(50, 1)
    start, inside = (
        {c: np.random.default_rng(0).normal(0, 4, (50, 2)), r: 10},
        cp.norm(c, axis=1) + 1 <= r,
    )
    looped = [cp.norm(c[a] - c[b]) >= 2 for a, b in zip(i, j, strict=True)]
    vector = [cp.norm(c[i] - c[j], axis=1) >= 2]
    both = (ours(cp.Minimize(r), [*apart, inside], start) for apart in (looped, vector))
    race("50 discs, 1,225 constraints from a loop", "the same as one vector", *both)


def unicycle_formula(steps):
    z, u, h = cp.Variable((steps + 1, 3)), cp.Variable((steps, 2)), 10 / steps
    line = np.linspace([0, 0, np.pi / 4], [10, 10, np.pi / 4], steps + 1)
    constraints = [z[0] == 0, z[steps] == [10, 10, np.pi / 2], u >= -2, u <= 2]
    constraints += [z[1:, 0] == z[:-1, 0] + h * cp.multiply(u[:, 0], cp.nlp.cos(z[:-1, 2]))]
    constraints += [z[1:, 1] == z[:-1, 1] + h * cp.multiply(u[:, 0], cp.nlp.sin(z[:-1, 2]))]
    constraints += [z[1:, 2] == z[:-1, 2] + h * u[:, 1]]
    for a, b, radius in [(3, 2.5, 1), (5, 6, 1.2), (8, 7.5, 1)]:
        constraints += [cp.square(z[:, 0] - a) + cp.square(z[:, 1] - b) >= radius**2]
    return (
        cp.Minimize(h * cp.sum_squares(u)),
        constraints,
        {z: line, u: np.tile([1.4, 0], (steps, 1))},
    )


def unicycle():
    objective, constraints, start = unicycle_formula(100)

    def theirs():
        for variable, value in start.items():
            variable.value = value
        return cp.Problem(objective, constraints).solve(nlp=True, solver="UNO", logger="SILENT")

    race(
        "A unicycle round three discs, 100 steps",
        "`nlp=True`",
        ours(objective, constraints, start),
        theirs,
    )


def growth():
    def peak(solve):
        tracemalloc.start()
        solve()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    pairs = {
        "4,000 terms of rotations": [rotation_formula(n)[0] for n in (1000, 100)],
        "A unicycle of 1,000 steps": [ours(*unicycle_formula(n)) for n in (1000, 100)],
    }
    for work, (large, small) in pairs.items():
        race(
            f"{work}, in {peak(large) / peak(small):.1f}× the memory",
            "itself at a tenth",
            large,
            small,
        )


def dictionary():
    rng = np.random.default_rng(0)
    truth, start = (
        each / np.linalg.norm(each, axis=0) for each in rng.standard_normal((2, 20, 50))
    )
    codes = rng.standard_normal((50, 1500)) * (rng.random((50, 1500)).argsort(axis=0) < 3)
    X = truth @ codes + 0.01 * rng.standard_normal((20, 1500))
    D, A = cp.Variable((20, 50)), cp.Variable((50, 1500))
    cost = cp.sum_squares(X - D @ A) / 2 + 0.1 * cp.sum(cp.abs(A))
    solve = ours(cp.Minimize(cost), [cp.norm(D, axis=0) <= 1], {D: start, A: 0 * codes})

    def theirs(method):
        first = {"dict_init": start.T, "code_init": 0 * codes.T, "random_state": 0}
        return dict_learning(X.T, 50, alpha=0.1, max_iter=1000, method=method, **first)[2][-1]

    for method, name in {"lars": "scikit-learn's default", "cd": 'the same, `method="cd"`'}.items():
        race("Dictionary learning, 20×50, 1,500 signals", name, solve, partial(theirs, method))


def tyler():
    rng = np.random.default_rng(0)
    X = rng.standard_t(2, (500, 1)) * rng.standard_normal((500, 20)) @ rng.standard_normal((20, 20))
    S = cp.Variable((20, 20), PSD=True)
    cost = cp.log_det(S) + 20 / 500 * sum(cp.log(cp.matrix_frac(x, S)) for x in X)

    def fixed_point():
        before, S = 0, np.eye(20)
        while np.abs(S - before).max() > 1e-8:
            lengths = np.vecdot(X @ np.linalg.inv(S), X)
            before, S = S, (X.T / lengths) @ X
            S *= 20 / np.trace(S)
        return np.linalg.slogdet(before)[1] + 20 * np.log(lengths).mean()

    solve = ours(cp.Minimize(cost), [cp.trace(S) == 20], {S: np.eye(20)})
    race("Tyler's estimator, 500×20", "the fixed point", solve, fixed_point)


def mixture():
    rng = np.random.default_rng(0)
    parts = rng.standard_normal((3, 333, 5)) @ (np.eye(5) + 0.3 * rng.standard_normal((3, 5, 5)))
    X = (parts + 2 * rng.standard_normal((3, 1, 5))).reshape(999, 5)
    w, start, logs = cp.Variable(3), {}, []
    for k in range(3):
        P, mean = cp.Variable((5, 5), PSD=True), cp.Variable((1, 5))
        start |= {P: np.eye(5), mean: X[[333 * k]], w: np.ones(3) / 3}
        squares = cp.sum(cp.multiply((X - mean) @ P, X - mean), axis=1)
        logs.append(cp.log(w[k]) + (cp.log_det(P) - squares - 5 * np.log(2 * np.pi)) / 2)
    likelihood = cp.mean(cp.log_sum_exp(cp.vstack(logs), axis=0))
    first = {"means_init": X[::333], "precisions_init": np.tile(np.eye(5), (3, 1, 1))}
    em = GaussianMixture(3, tol=1e-8, max_iter=1000, weights_init=start[w], **first)
    solve = ours(cp.Maximize(likelihood), [cp.sum(w) == 1], start)
    race("A Gaussian mixture, 999×5", "EM", solve, lambda: em.fit(X).score(X))


def robust_pca():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((150, 5)) @ rng.standard_normal((5, 100))
    M = truth + (rng.random(truth.shape) < 0.1) * rng.uniform(-10, 10, truth.shape)
    U, V = cp.Variable((150, 5)), cp.Variable((5, 100))
    start = {U: rng.standard_normal(U.shape), V: rng.standard_normal(V.shape)}
    value, seconds = timed(ours(cp.Minimize(cp.sum(cp.abs(U @ V - M))), [], start))
    planted = np.abs(M - truth).sum()
    row(
        "Robust PCA, 150×100",
        "the planted factors",
        f"{seconds:.3g}",
        "",
        "",
        f"{value:.6g} / {planted:.6g}",
    )


if __name__ == "__main__":
    smooth = rotations, cuts, diagonalisation, completion, ratio
    others = discs, unicycle, growth, dictionary, tyler, mixture, robust_pca
    parts = {part.__name__: part for part in (*smooth, *others)}
    so.Problem(cp.Minimize(cp.square(cp.Variable()))).solve()  # imports are not timed
    args = arguments(__doc__, list(parts))
    header(*RACE)
    for name in args.parts:
        parts[name]()
