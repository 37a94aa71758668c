"""Dictionary learning: five shapes, of which each of 100 noisy signals mixes a few."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
truth = np.exp(-((np.arange(12) - np.linspace(1, 10, 5)[:, None]) ** 2) / 2)
truth /= np.linalg.norm(truth, axis=1, keepdims=True)
codes = rng.standard_normal((100, 5)) * (rng.uniform(size=(100, 5)) < 0.3)
X = codes @ truth + rng.normal(0, 0.02, (100, 12))


def solve(solver="auto"):
    C, D = cp.Variable((100, 5)), cp.Variable((5, 12))
    cost = cp.sum_squares(X - C @ D) / 2 + 0.1 * cp.sum(cp.abs(C))
    result = so.Problem(cp.Minimize(cost), [cp.norm(D, axis=1) <= 1]).solve(solver)
    return result, C.value, D.value


def draw(ax, C, D):
    planted = ax.plot(truth.T, "C0", linewidth=4, alpha=0.4)
    learned = ax.plot(D.T * np.sign(D.sum(axis=1)), "C1.-", linewidth=1)
    ax.set(xlabel="entry", ylabel="value", ylim=(-0.1, 0.95))
    ax.legend([planted[0], learned[0]], ["planted", "learned"], ncols=2, loc="upper center")


if __name__ == "__main__":
    print(solve()[0])
