"""Identify ẋ = Ax from noisy samples of one trajectory, taken at uneven times."""

import cvxpy as cp
import numpy as np
from scipy.linalg import expm

import sandwich_opt as so

rng = np.random.default_rng(0)
truth, times = np.array([[0, 1], [-2, -0.4]]), np.sort(rng.uniform(0, 10, 25))
Y = expm(times[:, None, None] * truth) @ [1, 0] + 0.02 * rng.standard_normal((25, 2))
gaps = np.diff(times)[:, None]
start = np.linalg.lstsq(gaps * (Y[1:] + Y[:-1]) / 2, np.diff(Y, axis=0))[0].T  # by trapezoids


def solve(solver="auto"):
    A, x0 = cp.Variable((2, 2), value=start), cp.Variable(2, value=Y[0])
    states = so.expm(cp.multiply(times[:, None, None], A)) @ x0
    result = so.Problem(cp.Minimize(cp.sum_squares(states - Y))).solve(solver)
    return result, A.value, x0.value


def draw(ax, A, x0):
    grid = np.linspace(0, 10, 200)
    for k, name in enumerate(["position", "velocity"]):
        ax.plot(grid, (expm(grid[:, None, None] * A) @ x0)[:, k], f"C{k}", label=name)
        ax.plot(times, Y[:, k], f"C{k}.")
    ax.set(xlabel="time", ylabel="samples, and the fitted state")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
