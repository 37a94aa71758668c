import warnings

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar

import sandwich_opt as so

from .marking import agree, exercise, require


def solved(objective, method):
    with warnings.catch_warnings(action="ignore"):
        return so.Problem(cp.Minimize(objective)).solve(method=method)


@exercise
def way_down(direction):
    require(
        np.shape(direction) == (2,) and np.any(direction),
        "That is not a direction in the plane.",
        "Give two numbers, not both zero.",
    )
    x, y = [4, 0.25] + 1e-6 * np.divide(direction, np.linalg.norm(direction))
    hint = "Take the slopes of xy and of x + 4y along it. One must be positive, and one negative."
    require(x * y >= 1, "A short move that way breaks xy ≥ 1.", hint)
    require(x + 4 * y < 5, "A short move that way does not lower the objective.", hint)


@exercise
def variables(write):
    p, q = cp.Variable(), cp.Variable()
    x, y = write(p, q)
    both = cp.hstack([x, y])
    require(both.is_affine(), "Your x and y are not linear in p and q.", "Use sums and multiples.")
    corners = np.array([both.value for p.value, q.value in np.array([[0.0, 0], [1, 0], [0, 1]])])
    require(
        np.linalg.matrix_rank(corners[1:] - corners[0]) == 2,
        "Some points (x, y) cannot be reached.",
        "It must be possible to solve for p and q.",
    )
    crease = 2 * cp.abs(x - y) + ((x - 1) ** 2 + (y - 1) ** 2) / 4
    for p.value, q.value in np.array([[1.5, -1.0], [-0.5, 2.0]]):
        result = solved(crease, so.methods.Alternating([[p], [q]]))
        require(
            result.objective < 1e-4,
            f"Alternation ends {result.status} at {result.objective:.3f}, and the minimum is 0.",
            "Let one of the new variables move along the crease.",
        )


@exercise
def robust_fit(method, T):
    u, v = (cp.Variable(shape, value=np.ones(shape)) for shape in [(len(T), 1), (1, T.shape[1])])
    result = solved(cp.sum(cp.abs(T - u @ v)), method)
    require(
        isinstance(getattr(result.method, "first", result.method), so.methods.Alternating),
        f"{result.method} does not begin with alternation.",
        "Keep Alternating, and let another method take over from it.",
    )
    require(
        result.status.ok,
        f"{result.method} ends {result.status} at {result.objective:.4f}.",
        "No move of one block gains there. Which method moves both at once?",
    )


@exercise
def interval(write):
    for a in (2.0, 0.3):
        # The best x follows y along the crease as far as it can, so a far y shows each end.
        ends = [
            minimize_scalar(lambda x, a=a, y=y: a * abs(x - y) + (x - 1) ** 2 / 4).x
            for y in (-100, 100)
        ]
        agree(
            write(a),
            ends,
            f"For a = {a:g}, your interval",
            "Hold y at t. When can the kink's slopes, from −a to a, cancel that of the square?",
            tol=1e-3,
        )
