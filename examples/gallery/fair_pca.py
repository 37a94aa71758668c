"""Fair PCA: the plane that serves the worst-served of three cultivars best."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X, groups = scale(load_wine().data), load_wine().target
means = (np.eye(3)[groups] / np.bincount(groups)).T  # row g averages over group g
pca = np.linalg.svd(X, full_matrices=False)[2][:2].T


def solve(solver="auto"):
    W = so.Orthonormal((13, 2), value=pca)
    errors = means @ cp.sum(cp.square(X - X @ W @ W.T), axis=1)
    result = so.Problem(cp.Minimize(cp.max(errors))).solve(solver)
    return result, errors.value


def draw(ax, errors):
    ax.bar(np.arange(3) - 0.2, means @ np.sum((X - X @ pca @ pca.T) ** 2, axis=1), 0.4, label="PCA")
    ax.bar(np.arange(3) + 0.2, errors, 0.4, label="fair PCA")
    ax.set(xticks=range(3), xlabel="cultivar", ylabel="mean squared error", ylim=(0, 10))
    ax.legend(ncols=2)


if __name__ == "__main__":
    print(solve()[0])
