"""Non-negative factorisation of a matrix in which one entry in twenty is far too large."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
truth = rng.exponential(size=(15, 2)) @ rng.exponential(size=(2, 12))
M = truth + (rng.uniform(size=truth.shape) < 0.05) * rng.uniform(2, 4, truth.shape)


def solve(solver="auto"):
    U, V = cp.Variable((15, 2), nonneg=True), cp.Variable((2, 12), nonneg=True)
    loss = so.Loss("cauchy", scale=1e-4, schedule=(1000, 30, 1))
    result = so.Problem(cp.Minimize(cp.sum(so.robust(cp.square(U @ V - M), loss)))).solve(solver)
    return result, U.value, V.value


def draw(ax, U, V):
    ax.imshow(np.hstack([M, np.full((15, 1), np.nan), U @ V]), vmin=0, vmax=6)
    ax.set(xticks=[5.5, 18.5], xticklabels=["the data", "UV"], yticks=[], frame_on=False)


if __name__ == "__main__":
    print(solve()[0])
