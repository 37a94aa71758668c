"""Your own method: an ADMM on a manifold, for orthonormal columns that are sparse and smooth.

It splits X into a copy that takes the convex objective and a copy that is projected (Lai and
Osher's splitting of orthogonality constraints).
"""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

X = so.Orthonormal((24, 3))
cost = cp.sum_squares(cp.diff(X, axis=0)) + 0.1 * cp.sum(cp.abs(X))


def admm(problem, solve, rho=2.0):
    """A convex step, a projection, and a step of the scaled multiplier."""
    target, multiplier = cp.Parameter(X.shape, value=X.value), np.zeros(X.shape)
    step = cp.Problem(cp.Minimize(cost + rho / 2 * cp.sum_squares(X - target)))
    while True:
        solve(step)  # in a step, X is an ordinary variable
        free = X.value
        X.value = X.project(free + multiplier)
        multiplier += free - X.value
        target.value = X.value - multiplier
        yield


result = so.Problem(cp.Minimize(cost)).solve("OSQP", method=admm, max_iter=2000)
print(result)
