"""Fair PCA is a sandwich whose "points" are groups: minimise the worst group's mean error.

The step is the saddle method's one-class SVM, with one weight for each group.
"""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X, groups = load_wine(return_X_y=True)
X = scale(X)
moments = np.array([X[groups == g].T @ X[groups == g] / np.sum(groups == g) for g in range(3)])


def errors(W):
    return np.einsum("gii->g", moments) - np.einsum("ik,gij,jk->g", W, moments, W)


def saddle_steps(W, damping=20.0):
    for _ in range(150):
        yield so.Step(W, errors(W).max())
        pulls = (moments @ W - W @ W.T @ moments @ W).reshape(3, -1)
        alpha = so.solve(so.OneClassQP(pulls @ pulls.T / damping, errors(W), np.ones(3)))["alpha"]
        W = np.linalg.qr(W + (alpha @ pulls).reshape(W.shape) / damping)[0]


pca = np.linalg.eigh(X.T @ X)[1][:, -2:]
fair = so.run(saddle_steps(pca)).point
print("each cultivar's error, PCA:", errors(pca).round(2), "fair:", errors(fair).round(2))
