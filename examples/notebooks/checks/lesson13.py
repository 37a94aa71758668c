from collections.abc import Iterator
from itertools import islice

import cvxpy as cp
import numpy as np

from .marking import agree, exercise, require

STEPS = 3


def solve(step):
    return step.solve("CLARABEL", ignore_dpp=True)


def iterates(method, objective, variable, start):
    """A method's first few points. The variable keeps its value."""
    before, variable.value = variable.value, start
    try:
        loop = method(cp.Problem(cp.Minimize(objective)), solve)
        require(isinstance(loop, Iterator), "It is not a generator.", "Yield after each step.")
        points = [np.array(variable.value) for _ in islice(loop, STEPS)]
    finally:
        variable.value = before
    require(len(points) == STEPS, "Your loop ends by itself.", "The toolkit will stop it for you.")
    return points


def minimiser(objective, variable):
    before = variable.value
    solve(cp.Problem(cp.Minimize(objective)))
    found, variable.value = variable.value, before
    return found


@exercise
def weight(A, mu):
    agree(
        mu,
        np.linalg.eigvalsh(A.T @ A).max(),
        "Your weight",
        "Subtract the tangent from the misfit. In which direction does the rest grow fastest?",
        tol=1e-2,
    )


@exercise
def dca(method, x, g, h):
    now = np.random.default_rng(1).standard_normal(x.shape)
    for count, yours in enumerate(iterates(method, g - h, x, now), 1):
        now = minimiser(g - now @ x / np.linalg.norm(now), x)
        hint = "Keep g whole, and subtract the tangent of h."
        later = "Each step needs the tangent at the point that the last one reached."
        agree(yours, now, f"Your iterate {count}", hint if count == 1 else later, tol=1e-3)


@exercise
def admm(method, w, cost):
    z, u, rho = w.project(np.random.default_rng(1).standard_normal(w.shape)), 0, 20.0
    points = iterates(lambda problem, solve: method(problem, solve, rho), cost, w, z)
    for count, yours in enumerate(points, 1):
        v = minimiser(cost + rho / 2 * cp.sum_squares(w - z + u), w)
        z = (v + u) / np.linalg.norm(v + u)
        u = u + v - z
        hint = "Solve the step with the given rho, project, and leave the projection in w.value."
        later = "The multiplier adds up v − z. It enters both the step and the projection."
        agree(yours, z, f"Your iterate {count}", hint if count == 1 else later, tol=1e-3)


@exercise
def shrink(write):
    x, (now, gradient) = cp.Variable(20), np.random.default_rng(0).standard_normal((2, 20))
    for mu in (0.8, 3.0):
        agree(
            write(now, gradient, mu),
            minimiser(gradient @ x + cp.norm1(x) + mu / 2 * cp.sum_squares(x - now), x),
            f"For μ = {mu:g}, your step",
            "An entry of the answer is positive, negative or zero. Take the three cases in turn.",
            tol=1e-3,
        )
