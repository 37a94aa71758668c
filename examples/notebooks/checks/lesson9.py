import warnings

import cvxpy as cp
import numpy as np

import sandwich_opt as so

from .marking import agree, exercise, require, scatter


def pose(write, X):
    W, c = so.Orthonormal((X.shape[1], 1), name="W"), cp.Variable((1, X.shape[1]), name="c")
    problem = write(X, W, c)
    require(isinstance(problem, so.Problem), "That is not a so.Problem.", "Wrap it in one.")
    return problem, W, c


def solved(problem):
    with warnings.catch_warnings(action="ignore"):
        result = problem.solve(time_limit=30)
    require(
        result.status.ok,
        f"Your problem ends {result.status}. {' '.join(result.notes)}",
        "Is it bounded, and can its constraints be met? Read `explain()`, and try fewer points.",
    )
    return result.objective


def plain(X, W, c):
    return so.Problem(cp.Minimize(cp.max(cp.norm((X - c) - (X - c) @ W @ W.T, axis=1))))


@exercise
def budget(X, write, size):
    problem, W, _ = pose(lambda *args: write(*args, size), X)
    solved(problem)
    used = np.count_nonzero(np.abs(W.value) > 1e-4)
    require(
        used == 2,
        f"Your line uses {used} features.",
        "For a unit vector the sum of absolute entries runs from 1, on one feature, upwards.",
    )


@exercise
def variant(X, write):
    (problem, W, c), (usual, usual_W, usual_c) = pose(write, X), pose(plain, X)
    require(
        any(variable is W for variable in problem.variables()),
        "Your problem does not use W.",
        "Build the residuals from the W and c that you are given.",
    )
    solved(problem)
    best = solved(usual)
    usual_W.value, usual_c.value = W.value, X.mean(axis=0)[None] if c.value is None else c.value
    require(
        usual.objective.value > 1.01 * best,
        "Your problem finds the plain sandwich's line, so your change has no effect on these data.",
        "A penalty may be too weak, or a constraint too loose. Mere scaling changes nothing.",
    )


@exercise
def oracle(X, write, evaluate):
    problem, W, c = pose(write, X)
    solved(problem)
    rng, centre = np.random.default_rng(0), c.value is not None
    for _ in range(5):
        agree(
            evaluate(X, W.value, c.value if centre else np.zeros(c.shape)),
            problem.objective.value,
            "Your NumPy value, against your formula's,",
            "One of the two is not what you meant. Compare their axes, squares and constants.",
        )
        scatter([W, c], rng)


@exercise
def floor(X, write, evaluate_bound):
    for points in (X, X[::2], 3 * X[1::3]):
        problem, bound = pose(write, points)[0], float(evaluate_bound(points))
        sign = 1 if problem.objective.NAME == "minimize" else -1
        found = solved(problem)
        require(
            sign * (found - bound) >= -1e-6 * abs(found),
            f"On {len(points)} points a solution has the value {found:.4g}, which beats your "
            f"bound of {bound:.4g}. So it is not a bound.",
            "Each step of your argument must hold for every line, not only for PCA's.",
        )
        require(
            abs(found - bound) <= 0.9 * abs(found),
            f"Your bound of {bound:.4g} says almost nothing about the value {found:.4g}.",
            "Replace the worst case by an average, drop constraints, and solve the rest by PCA.",
        )
