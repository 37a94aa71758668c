import cvxpy as cp
import numpy as np
from scipy.linalg import orth, subspace_angles

from .marking import agree, exercise, formula, require


def squared_sines(A, B):
    return np.sum(np.sin(subspace_angles(A, B)) ** 2)


@exercise
def largest(value):
    rng = np.random.default_rng(0)
    A, B = rng.standard_normal((2, 8, 2))
    seen = squared_sines(A, B - A @ np.linalg.lstsq(A, B)[0])
    require(
        abs(value - seen) < 1e-6,
        "Two planes can be farther apart than that."
        if value < seen
        else "No two are that far apart.",
        "How many principal angles do two planes have, and how large can each be?",
    )


@exercise
def distance(write):
    A, B = np.random.default_rng(0).standard_normal((2, 6, 2))
    hint = "Build each projector, compare them, and remember the factor in the definition."
    agree(write(orth(A), orth(B)), squared_sines(A, B), "Your distance", hint)
    hint = "LLᵀ is a projector only if the columns of L are orthonormal."
    agree(
        write(A, B), squared_sines(A, B), "For bases that are not orthonormal, your distance", hint
    )


@exercise
def sparse_metric(write):
    rng, P = np.random.default_rng(1), cp.Variable((4, 4))
    near, far = cp.abs(P[0]) / 4, cp.abs(P[1]) / 4
    problem = write(P, near, far, 0.3)
    formula(
        problem,
        [P],
        lambda P: (
            np.mean(np.maximum(0.5 + (abs(P[0]) - abs(P[1])) / 4, 0))
            + 0.3 * np.linalg.norm(P, axis=1).sum()
        ),
        "Keep the mean hinge. A feature is dropped when its whole row of P is zero.",
    )
    P.value = 1e-6 * rng.standard_normal((4, 4))
    require(
        not all(each.value() for each in problem.constraints),
        "P can shrink towards zero, which changes no distance and makes the penalty vanish.",
        "Fix the scale of P, as the lesson did.",
    )
    P.value = np.eye(4)
    require(
        all(each.value() for each in problem.constraints),
        "Your constraints forbid the start, P = I.",
        "Keep the lesson's gauge. P need not be 8×8 here.",
    )


@exercise
def derivative(write):
    L, dL = np.random.default_rng(0).standard_normal((2, 5, 2))
    after, before = (orth(L + h * dL) for h in (1e-6, -1e-6))
    agree(
        write(L, dL),
        (after @ after.T - before @ before.T) / 2e-6,
        "Your change of the projector",
        "Use the product rule on all three factors, with d(A⁻¹) = −A⁻¹ dA A⁻¹. The result is "
        "symmetric, and is zero when dL stays within the span of L.",
    )
