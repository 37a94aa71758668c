from itertools import product

import cvxpy as cp
import numpy as np

from .marking import agree, exercise, formula, require


@exercise
def triangle(bound):
    X = cp.Variable((3, 3), PSD=True)
    relaxed = cp.Problem(cp.Maximize(cp.sum(1 - X) / 4), [cp.diag(X) == 1])
    hint = "A pair at the angle θ scores (1 − cos θ)/2, and there are three pairs."
    agree(bound, relaxed.solve("CLARABEL"), "Your bound", hint, tol=1e-3)


@exercise
def loads(write):
    weights, s = np.array([5.0, 1, 2]), cp.Variable(3)
    problem = write(weights, s)
    formula(
        problem, [s], lambda s: (weights @ s) ** 2, "The signs subtract one load from the other."
    )
    for s.value in np.array(list(product([-1, 0, 0.5, 1, 2], repeat=3))):
        allowed = all(each.value() for each in problem.constraints)
        require(
            allowed == (np.abs(s.value) == 1).all(),
            f"Your constraints {'allow' if allowed else 'forbid'} s = {s.value}.",
            "Which quadratic equation has just the roots 1 and −1?",
        )


@exercise
def rounding(write):
    rng, (i, j) = np.random.default_rng(0), np.triu_indices(4, 1)
    V = rng.standard_normal((4, 3)) + [2, 0, 0]
    V /= np.linalg.norm(V, axis=1, keepdims=True)
    teams = V @ rng.standard_normal((3, 200_000)) > 0
    agree(
        write(V, i, j),
        np.sum(teams[i] != teams[j], axis=0).mean(),
        "Against 200,000 random planes, your expectation",
        "Look at one pair, in the plane that it spans. There the cut is a random diameter.",
        tol=1e-2,
    )


@exercise
def safe(write):
    rng, splits = np.random.default_rng(0), np.array(list(product([-1, 1], repeat=5)))
    for _ in range(10):
        C, y = rng.standard_normal((5, 5)), rng.standard_normal(5)
        C += C.T
        bound, best = write(C, y), np.sum(splits @ C * splits, axis=1).min()
        require(
            bound <= best + 1e-9,
            f"One choice of signs has the value {best:.3f}, below your bound of {bound:.3f}.",
            "How low can sᵀHs be, for a matrix H and a vector of known length?",
        )
        require(
            bound >= 5 * np.linalg.eigvalsh(C + np.diag(y))[0] - y.sum() - 1e-9,
            "Your bound is true, but these multipliers prove more.",
            "Add Σyᵢ(sᵢ² − 1), which is zero, and bound the quadratic part by one eigenvalue.",
        )
