"""The sandwich through the origin as a difference of convex functions, by the CCP."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X = scale(load_wine().data)
pca = np.linalg.svd(X, full_matrices=False)[2][:2].T


def solve(solver="auto"):
    W = cp.Variable((13, 2), value=pca)
    errors = np.sum(X**2, axis=1) - cp.sum_squares(X @ W, axis=1)
    problem = so.Problem(cp.Minimize(cp.max(errors)), [cp.sigma_max(W) <= 1])
    result = problem.solve(solver, method="ccp", tol=1e-5)
    return result, W.value


def draw(ax, W):
    for label, basis in [("PCA", pca), ("sandwich", W)]:
        ax.plot(np.sort(np.linalg.norm(X - X @ basis @ basis.T, axis=1)), label=label)
    ax.set(xlabel="wines, nearest first", ylabel="distance from the plane")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
