"""Each model is DCP, and matches its expression's value and finite-difference slope."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import sandwich_opt as so

# Every function maps 3×3 expressions to one, and is smooth at random points.
RNG = np.random.default_rng(0)
A, BASES = RNG.standard_normal((3, 3)), RNG.standard_normal((4, 2, 3))
PAIRS = np.array([[0, 1], [2, 3], [1, 3]])


def plus(u):
    return cp.square(u) + 0.5


def definite(u):
    return u.T @ u + np.eye(3)


def column(v):
    return cp.reshape(v, (3, 1), order="F") @ A[:1]


UNARY = {
    "negative": lambda u: 1 - u,
    "left": lambda u: A @ u,
    "sparse": lambda u: sparse.csr_array(np.triu(A)) @ u @ sparse.csc_array(np.tril(A)),
    "mixed signs": lambda u: cp.multiply(A, u),
    "transpose": lambda u: u.T,
    "reshape": lambda u: cp.reshape(cp.vec(u, order="C"), (3, 3), order="F"),
    "index": lambda u: u[[2, 0, 0]][:, ::-1],
    "mask": lambda u: cp.diag(u[np.eye(3, dtype=bool)[::-1]]) + u[1, 2],
    "stack": lambda u: cp.vstack([cp.hstack([u[0, :2], 1]), cp.diag(u), A[0]]),
    "triangle": lambda u: column(cp.upper_tri(u)),
    "cumsum": lambda u: cp.cumsum(u, axis=1) + cp.trace(u),
    "kron": lambda u: cp.kron(A[:, :1], u[:1]),
    "vector products": lambda u: column(u @ A[0]) + column(A[1] @ u) + u[0] @ u[1],
    "broadcast": lambda u: u - cp.mean(u, axis=0, keepdims=True) / 2,
    "abs": cp.abs,
    "square": cp.square,
    "fourth": lambda u: u**4 / 9,
    "cube": lambda u: plus(u) ** 3 / 99,
    "sqrt": lambda u: cp.sqrt(plus(u)),
    "inverse": lambda u: cp.inv_pos(plus(u)),
    "pos": lambda u: cp.pos(u) + u / 3,
    "minimum": lambda u: cp.minimum(u, A, 1) - u / 3,
    "exp": lambda u: cp.exp(-cp.abs(u)),
    "log": lambda u: cp.log(plus(u)) + cp.log1p(cp.square(u)),
    "entr": lambda u: cp.entr(plus(u)),
    "logistic": cp.logistic,
    "huber": lambda u: cp.huber(u, 0.7),
    "row norms": lambda u: column(cp.norm(u, axis=1)),
    "column norms": lambda u: cp.norm(u, 1, axis=0, keepdims=True) + u,
    "squared norms": lambda u: column(cp.square(cp.norm(u, axis=0))),
    "norms": lambda u: A * cp.norm_inf(u[0] + A[0]) + cp.pnorm(u[1], 3) - cp.norm(u, "fro"),
    "extremes": lambda u: column(cp.max(u + A, axis=1)) - cp.min(u - A),
    "largest": lambda u: cp.sum_largest(u + A, 3) - cp.sum_smallest(u + A, 2) * A,
    "log_sum_exp": lambda u: column(cp.log_sum_exp(u, axis=0)) + cp.log_sum_exp(u),
    "quadratic": lambda u: u + cp.quad_form(u[0], A + A.T) + cp.sum_squares(u),
    "over": lambda u: u + cp.quad_over_lin(u[0], plus(u[1, 1])),
    "geo_mean": lambda u: u + cp.geo_mean(plus(u[0])),
    "spectral": lambda u: u + cp.normNuc(u + A) - cp.sigma_max(u + A) / 2,
    "eigenvalue": lambda u: u + cp.lambda_max(u + u.T + A + A.T),
    "log_det": lambda u: u + cp.log_det(definite(u)),
    "matrix_frac": lambda u: u + cp.matrix_frac(u[0], definite(u)),
    "robust": lambda u: so.robust(cp.square(u), so.Loss("cauchy", 2.0)),
    "trimmed": lambda u: so.trimmed(plus(u + A), 0.25),
    "select": lambda u: so.select([u, A - u], ()),
    "subspaces": lambda u: u + column(so.subspace_distances(u + A, BASES, PAIRS)),
}
BINARY = [
    lambda u, v: u + v,
    lambda u, v: u - v,
    lambda u, v: u @ v / 3,
    cp.multiply,
    lambda u, v: u / plus(v),
    lambda u, v: cp.maximum(u, v + A),
    lambda u, v: cp.kl_div(plus(u), plus(v)),
]


def random_expression(rng, leaves, depth):
    if not depth:
        return leaves[rng.integers(len(leaves))]
    if rng.random() < 0.35:
        return rng.choice(BINARY)(*(random_expression(rng, leaves, depth - 1) for _ in "uv"))
    return rng.choice(list(UNARY.values()))(random_expression(rng, leaves, depth - 1))


def check_model(expression, variables, rng, solver, sense=cp.Minimize):
    total = cp.sum(cp.multiply(rng.standard_normal((3, 3)), expression))
    here, moves = rng.standard_normal((2, len(variables), 3, 3)) / 2

    def at(length, *expressions):
        for variable, value in zip(variables, here + length * moves, strict=True):
            variable.value = value
        return np.array([each.value for each in expressions], dtype=float)

    at(0)
    step = so.Problem(sense(total)).subproblem(solver)
    assert step.is_dcp() and (solver != "OSQP" or step.is_qp())
    behind, value, ahead = (at(h, total, step.objective) for h in (-1e-6, 0, 1e-6))
    assert value[1] == pytest.approx(value[0], rel=1e-9, abs=1e-9)
    true, modelled = (ahead - behind) / 2e-6
    assert modelled == pytest.approx(true, rel=1e-4, abs=1e-6 * (1 + abs(value[0])))


@pytest.mark.parametrize("name", UNARY)
def test_each_atom_on_either_side(name):
    x, rng = cp.Variable((3, 3)), np.random.default_rng(1)
    for solver, sense in [
        ("CLARABEL", cp.Minimize),
        ("CLARABEL", cp.Maximize),
        ("OSQP", cp.Minimize),
    ]:
        check_model(UNARY[name](x), [x], rng, solver, sense)


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6), solver=st.sampled_from(["CLARABEL", "OSQP"]))
def test_random_expressions(seed, solver):
    rng, variables = np.random.default_rng(seed), [cp.Variable((3, 3), name="x") for _ in "uv"]
    check_model(random_expression(rng, variables, 3), variables, rng, solver)


def test_the_convex_concave_model_lies_above_the_function():
    x, rng = cp.Variable(3, value=[1.0, -2.0, 0.5]), np.random.default_rng(0)
    cost = (
        cp.sum(so.robust(cp.square(A @ x - 1), so.Loss("welsch", 1.0))) - cp.norm(x) + cp.norm1(x)
    )
    model = so.Problem(cp.Minimize(cost)).subproblem().objective
    for x.value in 3 * rng.standard_normal((50, 3)):
        assert model.value >= cost.value


def test_our_atoms_give_cvxpy_their_slopes_but_no_conic_form():
    P = cp.Variable((3, 3), value=A)
    distances, move = so.subspace_distances(P, BASES, PAIRS), RNG.standard_normal((3, 3))
    slope, before = distances.grad[P].T @ move.ravel("F"), distances.value
    P.value = A + 1e-7 * move
    assert slope == pytest.approx((distances.value - before) / 1e-7, rel=1e-4)
    with pytest.raises((ValueError, NotImplementedError), match="sandwich_opt.Problem|Robust"):
        cp.Problem(cp.Maximize(cp.sum(so.robust(P))), [P <= 1]).solve()
