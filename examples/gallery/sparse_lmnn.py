"""LMNN on the irises with a squared hinge, and an l21 bound that drops whole features."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris

import sandwich_opt as so

iris = load_iris()
X, same = iris.data, iris.target[:, None] == iris.target
distances = cdist(X, X) + np.diag(np.full(150, np.inf))
targets = X - X[np.where(same, distances, np.inf).argmin(axis=1)]  # to the nearest classmate
impostors = X - X[np.where(same, np.inf, distances).argmin(axis=1)]  # and the nearest stranger


def solve(solver="auto"):
    P = cp.Variable((4, 2), value=np.eye(4, 2) / 2 + 0.1)
    near, far = cp.sum_squares(targets @ P, axis=1), cp.sum_squares(impostors @ P, axis=1)
    cost = cp.mean(near) + cp.mean(cp.square(cp.pos(1 + near - far)))
    problem = so.Problem(cp.Minimize(cost), [cp.sum(cp.norm(P, axis=1)) <= 2])
    return problem.solve(solver), P.value


def draw(ax, P):
    ax.barh([name.removesuffix(" (cm)") for name in iris.feature_names], np.linalg.norm(P, axis=1))
    ax.set(xlabel="length of the feature's row of P")


if __name__ == "__main__":
    print(solve()[0])
