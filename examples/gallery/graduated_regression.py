"""Regression with 40% outliers. The loss starts wide, like least squares, and then narrows."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
A = np.column_stack([rng.uniform(-2, 2, 200), np.ones(200)])
b = A @ [2, -1] + 0.1 * rng.standard_normal(200)
b[:80] = rng.uniform(2, 12, 80) - A[:80, 0]


def solve(solver="auto"):
    x = cp.Variable(2)
    loss = so.Loss("tukey", scale=0.5**2, schedule=(400, 100, 25, 5, 1))
    result = so.Problem(cp.Minimize(cp.sum(so.robust(cp.square(A @ x - b), loss)))).solve(solver)
    return result, x.value


def draw(ax, x):
    ax.plot(A[:, 0], b, ".", color="grey")
    ax.plot(A[:, 0], A @ np.linalg.lstsq(A, b)[0], label="least squares")
    ax.plot(A[:, 0], A @ x, label="graduated")
    ax.set(xlabel="a", ylabel="b")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
