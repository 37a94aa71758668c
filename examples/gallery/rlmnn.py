"""RLMNN as its paper states it: triplets of subspaces, a robust loss on entries, and IRLS."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

# Twelve planes in 6-D. The class shows in three features, and each set has its own glare in three.
rng, y = np.random.default_rng(0), np.arange(12) % 3
planes = np.eye(6)[[[0, 1], [1, 2], [2, 0]]]
frames = planes[y] + rng.normal(size=(12, 2, 6)) * [0.1, 0.1, 0.1, 0.5, 0.5, 0.5]
H = np.linalg.qr(frames.mT)[0]
P0 = np.vstack([np.eye(3), np.eye(3)]) / np.sqrt(2)  # a start that weighs all features alike
i, j, k = np.array([(a, (a + 3) % 12, (a + b) % 12) for a in range(12) for b in (1, 2)]).T


def solve(solver="auto"):
    P = cp.Variable((6, 3), value=P0)
    A, loss = so.projector(P.T @ H), so.Loss("logistic", scale=0.1, sharpness=0.08)
    near = cp.sum(so.robust((A[i] - A[j]) ** 2, loss), axis=(1, 2))
    far = cp.sum(so.robust((A[i] - A[k]) ** 2, loss), axis=(1, 2))
    cost = cp.mean(near + 0.5 * cp.pos(1 + near - far)) + 0.1 * cp.sum_squares(P - P0)
    constraints = [cp.trace(P0.T @ P) == 3, cp.sum(cp.abs(P)) <= 5]
    result = so.Problem(cp.Minimize(cost), constraints).solve(solver, method="irls", tol=1e-4)
    return result, P.value


def draw(ax, P):
    for place, (label, matrix) in enumerate([("start", P0), ("learned", P)]):
        ax.bar(np.arange(6) + 0.8 + 0.4 * place, np.linalg.norm(matrix, axis=1), 0.4, label=label)
    ax.set(xlabel="feature (4 to 6 are glare)", ylabel="length of its row of P")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
