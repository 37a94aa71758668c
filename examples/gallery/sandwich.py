"""The minimum-margin sandwich: the plane whose farthest wine is nearest."""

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
    result = so.Problem(cp.Minimize(2 * cp.max(cp.norm(R, axis=1)))).solve(solver)
    return result, R.value


def draw(ax, R):
    for label, residuals in [("PCA", X - X @ pca @ pca.T), ("sandwich", R)]:
        ax.plot(np.sort(np.linalg.norm(residuals, axis=1)), label=label)
    ax.set(xlabel="wines, nearest first", ylabel="distance from the plane")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
