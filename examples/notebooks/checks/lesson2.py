import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist

from .marking import agree, exercise, formula, require


def iterate(x, rho):
    """One convex-concave step, found by a search so that no formula is given away."""

    def bound(y):
        return y**4 + y + rho * (y - x) ** 2 - 4 * x**2 - 8 * x * (y - x)

    return minimize_scalar(bound, tol=1e-12).x


@exercise
def watershed(x):
    ends = np.array([x - 0.005, x + 0.005])
    for _ in range(40):
        ends = np.array([iterate(each, 0) for each in ends])
    require(
        ends[0] < 0 < ends[1],
        f"Starts just left and just right of {x:g} both end in the "
        f"{'left' if ends[1] < 0 else 'right'} valley.",
        "At the dividing point the step goes nowhere. What is the slope of f there?",
    )


@exercise
def tangent(write):
    rng, x = np.random.default_rng(0), cp.Variable(3)
    at = rng.standard_normal(3)
    line = write(x, at)
    require(line.is_affine(), "Your expression is not affine in x.", "Only `at` may be in a norm.")
    x.value = at
    agree(line.value, np.linalg.norm(at), "Its value at `at`", "A tangent touches its function.")
    for other in at + 0.3 * rng.standard_normal((200, 3)):
        x.value = other
        require(
            line.value <= np.linalg.norm(other) + 1e-9,
            "It touches the norm at `at`, but lies above it nearby, so its slope is wrong.",
            "Differentiate the square root of xᵀx by the chain rule.",
        )


@exercise
def remotest(write):
    towns, x = np.random.default_rng(1).uniform(size=(6, 2)), cp.Variable((1, 2))
    problem, hint = write(towns, x), "It is the distance, not squared, to the nearest town alone."
    formula(problem, [x], lambda x: cdist(x, towns).min(), hint, "maximize")
    for point in np.random.default_rng(2).uniform(-0.3, 1.3, (100, 1, 2)):
        x.value = point
        allowed = all(each.value() for each in problem.constraints)
        require(
            allowed == ((point >= 0) & (point <= 1)).all(),
            f"Your constraints {'allow' if allowed else 'forbid'} the point {point[0].round(2)}.",
            "The point must lie in the unit square, which has four sides.",
        )


@exercise
def rate(write):
    for x in np.sort(np.roots([4, 0, -8, 1]))[[0, 2]]:
        for rho in (0, 1, 10):
            agree(
                write(x, rho),
                (iterate(x + 0.01, rho) - iterate(x - 0.01, rho)) / 0.02,
                f"For ρ = {rho}, your rate",
                "Write g′(x₊) = h′(x) for the new g and h, and differentiate both sides by x.",
                tol=1e-3,
            )
