"""The method on classic hard cases, and its promises on random formulas in random units."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, nnls

import sandwich_opt as so

T = np.linspace(0, 1, 20)
sin = cp.nlp.sin


def squares(*residuals):
    return cp.sum_squares(cp.hstack(residuals))


# Each is a start, the least value, and a function from x to the cost and the constraints.
HARD = {
    "a curved valley": (
        [-1.2, 1],
        0,
        lambda x: (1e4 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, []),
    ),
    "a badly scaled root": (
        [0, 1],
        0,
        lambda x: (squares(1e4 * x[0] * x[1] - 1, cp.exp(-x[0]) + cp.exp(-x[1]) - 1.0001), []),
    ),
    "a far solution": (
        [1, 1],
        0,
        lambda x: (squares(x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2), []),
    ),
    "a singular Hessian": (
        [3, -1, 0],
        0,
        lambda x: ((x[0] + 9 * x[1]) ** 2 + (x[1] * x[0] - 2 * x[2]) ** 4 + x[0] ** 4, []),
    ),
    "a steep exponential": (
        [2, 4e4, 2.5e3],
        0,
        lambda x: (
            cp.sum_squares(
                x[0] * cp.exp(x[1] / (50 + 75 * T + x[2])) - 0.01 * np.exp(6e3 / (400 + 75 * T))
            ),
            [],
        ),
    ),
    "two decays": (
        [1, 1, 3, 9],
        0,
        lambda x: (
            cp.sum_squares(
                x[0] * cp.exp(-x[1] * T)
                + x[2] * cp.exp(-x[3] * T)
                - np.exp(-2 * T)
                - np.exp(-3 * T)
            ),
            [],
        ),
    ),
    "the Maratos effect": (
        [np.cos(2), np.sin(2)],
        -1,
        lambda x: (2 * (cp.sum_squares(x) - 1) - x[0], [cp.sum_squares(x) == 1]),
    ),
    "inconsistent tangents": (
        [-2, 3, 1],
        1,
        lambda x: (x[0], [x[0] ** 2 - x[1] == 1, x[0] - x[2] == 0.5, x[1:] >= 0]),
    ),
    "a vanishing Jacobian": ([0, 0], 2, lambda x: (cp.sum_squares(x), [x[0] * x[1] == 1])),
    "dependent rows": (
        [2, 1],
        -np.sqrt(2),
        lambda x: (-cp.sum(x), [cp.sum_squares(x) == 1, cp.norm(x) == 1]),
    ),
    "an unbounded merit": (
        [1, 1, 1],
        -8,
        lambda x: (-x[0] * x[1] * x[2], [cp.sum_squares(x) == 12]),
    ),
    "complementarity": ([1, 2], 1, lambda x: (cp.sum_squares(x - 1), [x >= 0, x[0] * x[1] <= 0])),
    "a thin crescent": (
        [20, 6],
        -6961.81388,
        lambda x: (
            (x[0] - 10) ** 3 + (x[1] - 20) ** 3,
            [cp.sum_squares(x - 5) >= 100, cp.sum_squares(x - [6, 5]) <= 82.81, x >= [13, 0]],
        ),
    ),
    "a start outside a domain": (
        [-1, 3],
        2,
        lambda x: (x[0] - x[1] - cp.log(x[0] - x[1]) + cp.exp(cp.square(x[0] * x[1] - 2)), []),
    ),
}


@pytest.mark.parametrize("solver", ["auto", "SCS"])
@pytest.mark.parametrize("name", HARD)
def test_a_hard_case(name, solver):
    start, least, formula = HARD[name]
    cost, constraints = formula(cp.Variable(len(start), value=start))
    result = so.Problem(cp.Minimize(cost), constraints, real_powers=True).solve(solver)
    assert result.status.ok and result.objective == pytest.approx(least, rel=1e-6, abs=1e-6)


def random_function(rng, size):
    """A smooth function, in NumPy and in CVXPY alike."""
    A, B, c = rng.standard_normal((3, size)), rng.standard_normal((3, size)), rng.standard_normal(4)

    def function(u, names):
        exp, sin, multiply, total = names
        terms = multiply(A @ u, B @ u), sin(2 * A @ u), exp(B @ u / 3), (A @ u + 1) ** 2
        return sum(weight * total(term) for weight, term in zip(c, terms, strict=True))

    return function


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), solver=st.sampled_from(["auto", "auto", "CLARABEL", "OSQP"]))
def test_a_feasible_start_ends_no_higher_and_at_a_kkt_point(seed, solver):
    rng, size = np.random.default_rng(seed), 2 + seed % 3
    f, *rows = (random_function(rng, size) for _ in range(3))
    units, scales, start = (
        10 ** rng.uniform(-4, 4, size),
        10 ** rng.uniform(-4, 4, 3),
        rng.uniform(-1, 1, size),
    )
    in_numpy, in_cvxpy = (np.exp, np.sin, np.multiply, np.sum), (cp.exp, sin, cp.multiply, cp.sum)
    limits = [g(start, in_numpy) + rng.choice([0, 1]) for g in rows]
    x, seen = cp.Variable(size, value=start / units), []
    u = cp.multiply(units, x)
    constraints = [
        s * g(u, in_cvxpy) <= s * t for g, s, t in zip(rows, scales[1:], limits, strict=True)
    ]
    problem = so.Problem(cp.Minimize(scales[0] * f(u, in_cvxpy)), [*constraints, u >= -2, u <= 2])
    with warnings.catch_warnings(action="ignore"):
        result = problem.solve(solver, callback=seen.append)
    assert result.objective <= seen[0].objective and seen[-1].objective <= seen[0].objective
    assert result.status == "CONVERGED"

    # Independently: the gradient is minus a non-negative mixture of the active rows' gradients.
    def every(v):
        return np.r_[
            f(v, in_numpy), [g(v, in_numpy) for g in rows] - np.array(limits), v - 2, -2 - v
        ]

    values, slopes = every(u.value), approx_fprime(u.value, every, 1e-7)
    normals = np.vstack([slopes[1:][values[1:] > -1e-5], np.zeros(size)])
    assert values[1:].max() <= 1e-6 and nnls(normals.T, -slopes[0])[1] <= 1e-3
