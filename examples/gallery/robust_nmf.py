"""Non-negative factorisation of a matrix in which one entry in twenty is far too large."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
truth = rng.uniform(size=(20, 2)) @ rng.uniform(size=(2, 15))
M = truth + (rng.uniform(size=truth.shape) < 0.05) * rng.uniform(1, 3, truth.shape)


def solve(solver="auto"):
    U, V = cp.Variable((20, 2), nonneg=True), cp.Variable((2, 15), nonneg=True)
    loss = so.Loss("cauchy", scale=1e-4, schedule=(1000, 100, 10, 1))
    result = so.Problem(cp.Minimize(cp.sum(so.robust(cp.square(U @ V - M), loss)))).solve(solver)
    return result, U.value, V.value


def draw(ax, U, V):
    ax.imshow(np.hstack([M, np.full((20, 1), np.nan), U @ V]), vmin=0, vmax=2.5)
    ax.set(xticks=[7, 23], xticklabels=["the data", "UV"], yticks=[], frame_on=False)


if __name__ == "__main__":
    print(solve()[0])
