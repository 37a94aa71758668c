"""Your own method: the difference-of-convex algorithm, for recovery with ‖x‖₁ − ‖x‖₂."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
A, truth = rng.standard_normal((25, 60)), np.append(rng.uniform(1, 2, 6), np.zeros(54))
x = cp.Variable(60, value=np.zeros(60))
g, h = cp.sum_squares(A @ x - A @ truth) + cp.norm1(x), cp.norm(x)


def dca(problem, solve):
    """Each step minimises g less the tangent of h."""
    while True:
        solve(cp.Problem(cp.Minimize(g - so.linearize(h)), problem.constraints))
        yield


result = so.Problem(cp.Minimize(g - h)).solve("CLARABEL", method=dca)
print(result)
