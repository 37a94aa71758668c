"""Problem beside the other ways to solve a non-convex CVXPY formula, from the same starts."""

import tracemalloc

import cvxpy as cp
import numpy as np
from common import RACE, arguments, header, race
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so


def thickness(X, W, c):
    Y, basis = X - c, np.linalg.qr(W)[0]
    return 2 * np.linalg.norm(Y - Y @ basis @ basis.T, axis=1).max()


def start(X):
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:2].T, X.mean(axis=0)[None]


def our_sandwich(X):
    pca, mean = start(X)
    W, c = so.Orthonormal(pca.shape, value=pca), cp.Variable(mean.shape, value=mean)
    so.Problem(cp.Minimize(cp.max(cp.norm((X - c) - (X - c) @ W @ W.T, axis=1)))).solve()
    return thickness(X, W.value, c.value)


def nlp_sandwich(X):
    """In the smooth form that suits it best: max ‖y‖² − ‖Wᵀy‖², with WᵀW = I."""
    W, c = (cp.Variable(value.shape, value=value) for value in start(X))
    squares = cp.sum(cp.square(X - c), axis=1) - cp.sum(cp.square((X - c) @ W), axis=1)
    problem = cp.Problem(cp.Minimize(cp.max(squares)), [np.eye(2) == W.T @ W])
    problem.solve(nlp=True, solver="UNO", preset="ipopt", logger="SILENT", time_limit=300.0)
    return thickness(X, W.value, c.value)


def gaussian(n):
    return np.random.default_rng(0).standard_normal((n, 10))


def sandwich(name, X):
    race(f"Sandwich, {name}", "`nlp=True`", lambda: our_sandwich(X), lambda: nlp_sandwich(X))


def wine():
    sandwich("wine", scale(load_wine().data))


def cancer():
    sandwich("breast cancer", scale(load_breast_cancer().data))


def cloud():
    sandwich("2,000×10", gaussian(2000))


def by_dccp(objective, constraints):
    import dccp  # noqa: F401

    cp.Problem(objective, constraints).solve(method="dccp")


def by_us(objective, constraints):
    so.Problem(objective, constraints).solve()


def slab():
    rng = np.random.default_rng(1)
    clouds = [(rng.standard_normal((500, 10)), rng.standard_normal((4, 10))) for _ in range(10)]

    def width(solve, X, start):
        w, b, t = cp.Variable(10, value=start), cp.Variable(value=0), cp.Variable(value=10)
        solve(cp.Minimize(t), [cp.abs(X @ w - b) <= t, cp.norm(w) >= 1])
        return np.ptp(X @ w.value) / np.linalg.norm(w.value)

    def mean(solve):
        return np.mean([min(width(solve, X, each) for each in starts) for X, starts in clouds])

    race(
        "Slab, ten 500×10 clouds, best of 4 starts",
        "dccp",
        lambda: mean(by_us),
        lambda: mean(by_dccp),
    )


def phase():
    rng = np.random.default_rng(0)
    A, truth = rng.standard_normal((160, 20)), rng.standard_normal(20)
    b = np.append(rng.uniform(0, 100, 16), (A[16:] @ truth) ** 2)
    small = A[b <= np.median(b)]
    spectral = np.linalg.eigh(small.T @ small)[1][:, 0] * np.sqrt(np.median(b) / 0.455)

    def ours():
        x = cp.Variable(20, value=spectral)
        by_us(cp.Minimize(cp.norm1(cp.square(A @ x) - b)), [])
        return np.abs((A @ x.value) ** 2 - b).sum()

    def theirs():  # dccp needs each side of a constraint to be convex or concave
        x = cp.Variable(20, value=spectral)
        t, squares = cp.Variable(160, value=np.abs((A @ spectral) ** 2 - b)), cp.square(A @ x)
        by_dccp(cp.Minimize(cp.sum(t)), [squares <= b + t, squares >= b - t])
        return np.abs((A @ x.value) ** 2 - b).sum()

    race("Phase retrieval, 160×20", "dccp", ours, theirs)


def growth():
    large, small = gaussian(100_000), gaussian(10_000)
    tracemalloc.start()
    our_sandwich(large)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    work = f"Sandwich, 100,000×10, in {megabytes:.0f} MB"
    race(work, "itself on 10,000", lambda: our_sandwich(large), lambda: our_sandwich(small))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wine, cancer, cloud, slab, phase, growth)}
    args = arguments(__doc__, list(parts), needs_data=False)
    header(*RACE)
    for name in args.parts:
        parts[name]()
