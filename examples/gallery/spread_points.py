"""Ten points in the unit square, with the nearest two as far apart as can be."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

i, j = np.triu_indices(10, 1)


def solve(solver="auto"):
    P = cp.Variable((10, 2), bounds=[0, 1])
    problem = so.Problem(cp.Maximize(cp.min(cp.norm(P[i] - P[j], axis=1))))
    return problem.solve(solver, n_init=16), P.value


def draw(ax, P):
    circle = np.linalg.norm(P[i] - P[j], axis=1).min() / 2 * np.exp(1j * np.linspace(0, 6.3))
    ax.plot(P[:, 0] + circle.real[:, None], P[:, 1] + circle.imag[:, None], "C0")
    ax.plot(*P.T, "C1o")
    ax.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], "k", linewidth=0.5)
    ax.set(aspect=1, xticks=[0, 1], yticks=[0, 1])


if __name__ == "__main__":
    print(solve()[0])
