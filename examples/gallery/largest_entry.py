"""A variant of the sandwich: make the largest single entry of the residuals small."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X = scale(load_wine().data)
pca = np.linalg.svd(X, full_matrices=False)[2][:2].T


def solve(solver="auto"):
    W, c = so.Orthonormal((13, 2), value=pca), cp.Variable((1, 13), value=np.zeros((1, 13)))
    R = (X - c) - (X - c) @ W @ W.T
    smoothed = so.methods.AugmentedLagrangian(inner_steps=1)  # it passes over poor local minima
    method = so.methods.Then(smoothed, "sqp", after=10, tol=1e-3)
    result = so.Problem(cp.Minimize(cp.max(cp.abs(R)))).solve(solver, method=method)
    return result, W.value, c.value


def draw(ax, W, c):
    for label, basis, moved in [("PCA", pca, X), ("variant", W, X - c)]:
        ax.plot(range(1, 14), np.abs(moved - moved @ basis @ basis.T).max(0), "o-", label=label)
    ax.set(xlabel="feature", ylabel="largest error over the wines", ylim=0)
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
