"""k subspaces: three lines through the origin, and each point selects the nearest."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
lines, labels = np.linalg.qr(rng.standard_normal((3, 3)))[0] + 0.3, np.arange(150) % 3
X = rng.uniform(-1, 1, (150, 1)) * lines[labels] + 0.02 * rng.standard_normal((150, 3))


def solve(solver="auto"):
    W = cp.hstack([so.Orthonormal((3, 1)), so.Orthonormal((3, 1)), so.Orthonormal((3, 1))])
    errors = np.sum(X**2, axis=1, keepdims=True) - cp.square(X @ W)  # point by line
    result = so.Problem(cp.Minimize(cp.sum(so.select(errors)))).solve(solver)
    return result, W.value


def draw(ax, W):
    for line, mine in zip(W.T, np.eye(3, dtype=bool)[np.abs(X @ W).argmax(axis=1)].T, strict=True):
        dots = ax.plot(*X[mine, :2].T, ".")[0]
        ax.plot(*np.outer(line[:2], [-1.3, 1.3]), color=dots.get_color(), linewidth=0.7)
    ax.set(xlabel="first coordinate", ylabel="second coordinate")


if __name__ == "__main__":
    print(solve()[0])
