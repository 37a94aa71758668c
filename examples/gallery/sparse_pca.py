"""Sparse PCA: the direction of most variance among those with a small sum of loadings."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X = scale(load_wine().data)
pca = np.linalg.svd(X, full_matrices=False)[2][0]


def solve(solver="auto"):
    w = so.Orthonormal(13, value=pca)
    problem = so.Problem(cp.Maximize(cp.sum_squares(X @ w) / len(X)), [cp.norm1(w) <= 2])
    return problem.solve(solver), w.value


def draw(ax, w):
    ax.bar(np.arange(1, 14) - 0.2, pca, 0.4, label="PCA")
    ax.bar(np.arange(1, 14) + 0.2, w, 0.4, label="sparse")
    ax.set(xlabel="feature", ylabel="loading")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
