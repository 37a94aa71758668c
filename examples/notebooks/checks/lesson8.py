import cvxpy as cp
import numpy as np

import sandwich_opt as so

from .marking import agree, exercise, formula, require


@exercise
def tolerance(study, tol):
    runs = study.summary().query("solver == 'SCS'")
    require(tol in set(runs["tol"]), f"The study did not try {tol:g}.", "See the column `tol`.")
    rate = runs.set_index("tol")["success_rate"]
    require(
        rate[tol] == rate.max(),
        f"At that tolerance only {rate[tol]:.0%} of SCS's answers met the study's accuracy.",
        "Look at `success_rate` before you look at any time.",
    )
    require(
        (rate[rate.index > tol] < rate.max()).all(),
        "SCS succeeds there, but it does as well at a looser tolerance.",
        "A larger number is a looser tolerance.",
    )


@exercise
def profile(write):
    rng = np.random.default_rng(0)
    times = rng.lognormal(size=(12, 3)) * rng.lognormal(sigma=3, size=(12, 1))
    times[[1, 5], [0, 2]] = np.inf
    for factor in (1, 2, 50):
        counts = [sum(all(row[s] <= factor * t for t in row) for row in times) for s in range(3)]
        agree(
            write(times, factor),
            np.divide(counts, 12),
            f"At the factor {factor}, your list of shares",
            "Compare each time with the fastest on the same problem. A tie counts.",
        )


@exercise
def total_error(write):
    X = np.random.default_rng(1).standard_normal((9, 3))
    W, c = so.Orthonormal((3, 1)), cp.Variable((1, 3))
    formula(
        write(X, W, c),
        [W, c],
        lambda W, c: np.linalg.norm((X - c) @ (np.eye(3) - W @ W.T), 1, axis=1).max(),
        "Add up the absolute errors within each sample, then take the worst sample.",
    )


@exercise
def gap(write):
    rng, x = np.random.default_rng(0), cp.Variable(3)
    q, A, b, y = rng.normal(size=3), rng.normal(size=(5, 3)), np.ones(5), rng.uniform(size=5)
    cost = cp.sum_squares(x) / 2 + q @ x
    agree(
        write(q, A, b, y),
        cp.Problem(cp.Minimize(cost + y @ (A @ x - b))).solve("CLARABEL"),
        "Your bound",
        "Minimise the Lagrangian over all x, and put the minimiser back into every term.",
    )
