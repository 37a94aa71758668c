"""No bound lies above a feasible point that brute force finds, whatever the solver did."""

from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest

import sandwich_opt as so

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Each atom in CVXPY, and in NumPy for the columns of a matrix.
ATOMS = {
    "none": (lambda u: 0, lambda u: 0),
    "norm1": (cp.norm1, lambda u: np.abs(u).sum(0)),
    "norm": (cp.norm, lambda u: np.linalg.norm(u, axis=0)),
    "max": (cp.max, lambda u: u.max(0)),
    "top two": (lambda u: cp.sum_largest(u, 2), lambda u: np.sort(u, 0)[-2:].sum(0)),
    "logistic": (lambda u: cp.sum(cp.logistic(u)), lambda u: np.logaddexp(0, u).sum(0)),
    "softmax": (cp.log_sum_exp, lambda u: np.logaddexp.reduce(u, 0)),
    "squares": (cp.sum_squares, lambda u: (u**2).sum(0)),
    "hinges": (lambda u: cp.sum_squares(cp.pos(u)), lambda u: (u.clip(0) ** 2).sum(0)),
}
SETS = ("box", "ball", "sphere", "shell", "signs", "polytope", "ellipse", "simplex", "plane")
SOLVES = {
    "plain": {},
    "poor": {"max_iter": 1},
    "loose": {"solver": "SCS", "eps_abs": 1e-2, "eps_rel": 1e-2, "max_iter": 4},
}


def feasible_set(kind, x, rng):
    """Constraints on x in three dimensions, and many points that meet them."""
    cube = np.hstack([rng.uniform(-1, 1, (3, 40_000)), rng.uniform(-3, 3, (3, 20_000)).clip(-1, 1)])
    lengths, A = np.linalg.norm(cube, axis=0), rng.standard_normal((3, 3))
    if kind == "ball":
        return [cp.norm(x) <= 1], cube / lengths.clip(1)
    if kind == "sphere":
        return [cp.norm(x) == 1], cube / lengths
    if kind == "shell":
        return [cp.norm(x) >= 1.2, x >= -1, x <= 1], cube[:, lengths >= 1.2]
    if kind == "signs":
        return [cp.square(x) == 1], np.sign(cube)
    if kind == "polytope":
        return [A @ x <= 0.5, x >= -1, x <= 1], cube[:, (A @ cube <= 0.5).all(0)]
    if kind == "ellipse":
        A += 3 * np.eye(3)
        return [cp.sum_squares(A @ x) <= 1], np.linalg.solve(A, cube / lengths.clip(1))
    if kind == "simplex":
        return [x >= 0, cp.sum(x) == 1], rng.dirichlet([0.3] * 3, 50_000).T
    if kind == "plane":  # it has no limits, and the objective may have no minimum
        return [x[2] == x[0] - 1], np.array([cube[0], cube[1], cube[0]]) / (
            1e-3 + rng.random(len(lengths)) ** 2
        ) - [[0], [0], [1]]
    return [x >= -1, x <= 1], cube


def instance(seed, kind, atom, is_convex, odd):
    """A problem, and the least objective among the points of brute force."""
    rng = np.random.default_rng(seed)
    units, scale = 10 ** rng.uniform(-odd, odd, 3), 10 ** rng.uniform(-2 * odd, 2 * odd)
    x = cp.multiply(units, cp.Variable(3)) + rng.standard_normal(3) * odd * rng.integers(2) * 30
    constraints, points = feasible_set(kind, x, rng)
    Q, A, B = rng.standard_normal((3, 3, 3))
    (q, b), bend = rng.standard_normal((2, 3)), 0 if is_convex else rng.integers(2)
    if is_convex:
        cost, values = cp.sum_squares(Q[:2] @ x), ((Q[:2] @ points) ** 2).sum(0)
    else:
        cost, values = cp.quad_form(x, (Q + Q.T) / 2), (points * (Q @ points)).sum(0)
    inner = A @ x + b + (B @ cp.square(x) if bend else 0)
    cost = cost + q @ x + ATOMS[atom][0](inner)
    values += q @ points + ATOMS[atom][1](A @ points + b[:, None] + bend * B @ points**2)
    return so.Problem(cp.Minimize(scale * cost), constraints), scale * values.min(), scale


def check(seed, kind, atom, is_convex, odd, how, time_limit=None):
    problem, least, scale = instance(seed, kind, atom, is_convex, odd)
    with patch("sandwich_opt._problem.bounds.proof._BOXES", 5):  # to keep the test quick
        result = problem.solve(certify=True, time_limit=time_limit, **SOLVES[how])
    assert result.lower_bound <= least + 1e-9 * scale
    if result.status is so.Status.OPTIMAL:
        assert result.objective <= least + 1e-5 * (abs(least) + scale)
    return result, least, scale


@pytest.mark.parametrize("how", SOLVES)
@pytest.mark.parametrize("kind", SETS)
def test_no_bound_is_false(kind, how):
    rng = np.random.default_rng(seed := 10 * SETS.index(kind) + list(SOLVES).index(how))
    atom, is_convex, odd = rng.choice(list(ATOMS)), rng.random() < 0.3, rng.choice([0, 4])
    check(seed, kind, atom, is_convex, odd, how, time_limit=0.5)


@pytest.mark.parametrize("how", SOLVES)
@pytest.mark.parametrize("odd", [0, 4])
def test_those_bounds_are_not_idle(how, odd):
    result, least, scale = check(1, "sphere", "none", False, odd, how)
    assert result.lower_bound >= least - 0.1 * scale
