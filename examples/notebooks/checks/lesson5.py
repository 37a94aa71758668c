import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

import sandwich_opt as so

from .marking import agree, exercise, formula, require


@exercise
def schedule(readings, stages):
    require(
        len(stages) == 2 and stages[-1] == 1,
        f"You give the stages {stages}.",
        "Give two multiples of the scale. The last is 1, which is the true loss.",
    )
    m, loss = cp.Variable(value=7.0), so.Loss("welsch", 0.25, schedule=stages)
    so.Problem(cp.Minimize(cp.sum(so.robust(cp.square(readings - m), loss)))).solve()
    require(
        abs(m.value - np.median(readings)) < 0.5,
        f"The fit ends at m = {m.value:.2f}, not among the six good readings.",
        "The first stage must feel those readings from the start. How large are their costs?",
    )


@exercise
def two_centres(write):
    X = np.random.default_rng(1).standard_normal((9, 2))
    a, b = cp.Variable((1, 2)), cp.Variable((1, 2))
    problem = write(X, a, b)
    formula(
        problem,
        [a, b],
        lambda a, b: cdist(X, np.r_[a, b]).min(axis=1).sum(),
        "Each point makes its own choice, by plain distance. Sum after choosing.",
    )
    require(
        "select" in problem.explain(),
        "The objective is right, but nothing in it is annealed as a choice.",
        "Use the atom of this lesson in place of CVXPY's minimum.",
    )


@exercise
def shares(write):
    for costs, temperature in (([1.0, 2.0, 0.5], 1.0), ([3.0, 1.0], 2.5), ([900.0, 901.0], 0.5)):
        share, excess = cp.Variable(len(costs)), np.subtract(costs, min(costs))
        free_energy = excess @ share - temperature * cp.sum(cp.entr(share))
        cp.Problem(cp.Minimize(free_energy), [cp.sum(share) == 1]).solve("CLARABEL")
        with np.errstate(all="ignore"):
            yours = write(np.array(costs), temperature)
        agree(
            yours,
            share.value,
            f"For the costs {costs}, your vector of shares",
            "Use one multiplier, for the sum. Adding a constant to all costs changes nothing, "
            "so choose the constant that keeps exp within range.",
            tol=1e-3,
        )


@exercise
def critical(write):
    for a in (1.0, 0.4, 3.0):
        for factor, should_split in ((0.95, True), (1.05, False)):
            points, m, temperature = np.array([-a, a]), 0.01 * a, factor * write(a)
            for _ in range(500):
                share = 1 / (1 + np.exp(((points - m) ** 2 - (points + m) ** 2) / temperature))
                m = share @ points / share.sum()
            require(
                (m > 0.01 * a) == should_split,
                f"For a = {a:g}, the centres "
                + ("merge just below" if should_split else "still part just above")
                + " your temperature.",
                "Write the new m as a tanh of the old one. When is its slope at m = 0 above 1?",
            )
