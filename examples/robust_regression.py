"""Neither of our models: non-negative regression with gross outliers, on the bare drivers."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import sandwich_opt as so


@dataclass(frozen=True)
class WeightedFit(so.Subproblem):
    A: np.ndarray
    b: np.ndarray

    def declare(self):
        x = cp.Variable(self.A.shape[1], name="x")
        return cp.Problem(cp.Minimize(cp.sum_squares(self.A @ x - self.b)), [x >= 0])


rng = np.random.default_rng(0)
A, truth = rng.standard_normal((200, 3)), np.array([2.0, 0.0, 1.0])
b = A @ truth + 0.05 * rng.standard_normal(200)
b[:40] = 10 * A[:40, 1]


def refit(_, weights):
    roots = np.sqrt(weights)
    return so.solve(WeightedFit(roots[:, None] * A, roots * b), "OSQP")["x"]


plain = refit(None, np.ones(200))
loss = so.Loss("tukey", schedule=(1, 1, 1))  # each stage takes its scale from the residuals anew
robust = so.run(so.irls(plain, lambda x: (A @ x - b) ** 2, refit, loss)).point
print("truth:", truth, "least squares:", plain.round(2), "robust:", robust.round(2))
