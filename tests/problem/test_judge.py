"""Properties of the statuses: under rewriting, beside feasible points, and off a solution."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sandwich_opt as so

pytestmark = pytest.mark.filterwarnings("ignore:The fit ended")
seeds = st.integers(0, 2**32 - 1)


def quick(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None)


def least_squares(u, A, b, ball):
    return cp.sum_squares(A @ u - b), [cp.sum(u) - 1]


def least_deviations(u, A, b, ball):
    return cp.norm1(A @ u - b), [u[0] - 0.1, -u[1]]


def linear_on_a_ball(u, A, b, ball):
    return b[:3] @ u, [ball(u) - 1]


def eigenvalue(u, A, b, ball):
    return -cp.sum_squares(A @ u), [ball(u) - 1]


def hidden_convexity(u, A, b, ball):
    return cp.log(1 + cp.sum_squares(A @ u - b)), [u[0] * cp.exp(u[0]) - 0.05]


#: Each has one locally least value. They give the cost, and the rows that are at most zero.
FAMILIES = [least_squares, least_deviations, linear_on_a_ball, eigenvalue, hidden_convexity]


@quick(30)
@given(
    seed=seeds,
    family=st.sampled_from(FAMILIES),
    spread=st.sampled_from([0, 3, 9]),
    shift=st.sampled_from([0, 1e3, 1e6, 1e9]),
    weight=st.sampled_from([1e-9, 1, 1e9]),
    repeats=st.sampled_from([1, 3]),
    ball=st.sampled_from([cp.norm, cp.sum_squares]),
    padding=st.sampled_from([0, 0, 70, 160, 520]),
)
def test_a_rewritten_problem_has_the_same_answer_or_no_success(
    seed, family, spread, shift, weight, repeats, ball, padding
):
    rng = np.random.default_rng(seed)
    A, b, start = rng.standard_normal((8, 3)), rng.standard_normal(8), rng.standard_normal(3) / 9
    cost, rows = family(cp.Variable(3, value=start), A, b, cp.norm)
    plain = so.Problem(cp.Minimize(cost), [row <= 0 for row in rows]).solve()

    scales, shifts = 10 ** rng.uniform(-spread, spread, 3), shift * rng.uniform(-1, 1, 3)
    x = cp.Variable(3 + padding, value=np.append(scales * (start + shifts), np.zeros(padding)))
    cost, rows = family(x[:3] / scales - shifts, A, b, ball)
    cost += cp.sum_squares(x[3:] - 1) if padding else 0
    problem = so.Problem(cp.Minimize(cost), [weight * row <= 0 for row in rows * repeats])
    result = problem.solve(max_iter=60)
    assert plain.status.ok and result.status not in ("INFEASIBLE", "UNBOUNDED")
    assert result.lower_bound <= plain.objective + 1e-6
    if result.status.ok:
        assert result.objective == pytest.approx(plain.objective, rel=1e-4, abs=1e-4)


@quick(30)
@given(
    seed=seeds,
    norm=st.sampled_from([cp.sum_squares, cp.norm1, cp.norm_inf, cp.norm]),
    origin=st.sampled_from([0, 1e3, 1e6, 1.7e9]),
    is_boxed=st.booleans(),
    solver=st.sampled_from(["auto", "SCS", "CLARABEL"]),
)
def test_no_bound_is_above_a_feasible_point_in_raw_units(seed, norm, origin, is_boxed, solver):
    rng, x = np.random.default_rng(seed), cp.Variable(2)
    t = np.sort(rng.uniform(0, 30, 30))
    y = rng.normal() * t + rng.standard_normal(30)
    cost = norm(x[0] * (origin + t) + x[1] - y)
    problem = so.Problem(cp.Minimize(cost), [cp.abs(x) <= 1e11] if is_boxed else [])
    result, values = problem.solve(solver, max_iter=60), []
    for slope, height in np.polyfit(t, y, 1) + rng.standard_normal((50, 2)) * [0.01, 0.1]:
        x.value = [slope, height - slope * origin]
        values.append(cost.value)
    assert result.lower_bound <= min(values)
    assert result.status != "OPTIMAL" or result.objective <= min(values) * (1 + 1e-5)


def staying(problem, solve):
    yield


@quick(30)
@given(seed=seeds, family=st.sampled_from(FAMILIES), distance=st.sampled_from([1, 0.1, 0.01]))
def test_the_judge_tells_a_solution_from_a_point_beside_it(seed, family, distance):
    rng, u = np.random.default_rng(seed), cp.Variable(3)
    cost, rows = family(u, rng.standard_normal((8, 3)), rng.standard_normal(8), cp.sum_squares)
    problem = so.Problem(cp.Minimize(cost), [row <= 0 for row in rows])
    best, solution = problem.solve().objective, u.value

    assert problem.solve(method=staying).status.ok
    u.value = solution + distance * rng.standard_normal(3)
    is_worse = abs(cost.value - best) > 1e-4 * abs(best) or max(row.value for row in rows) > 1e-4
    assert not (is_worse and problem.solve(method=staying).status.ok)


def test_no_point_on_the_way_down_a_bending_valley_passes():
    b, t = cp.Variable(3, value=[-1500, 45, 0.85]), np.linspace(7, 12, 40)
    y = -2523 * (46.7 + t) ** (-1 / 0.932) + 0.002 * np.cos(t**2)  # as NIST's Bennett5
    cost = cp.sum_squares(b[0] * cp.exp(-cp.log(b[1] + t) / b[2]) - y)
    problem, steps = so.Problem(cp.Minimize(cost)), []
    best = problem.solve(callback=steps.append).objective
    on_the_way = [step.point[b] for step in steps if step.objective > 1.02 * best]
    assert len(on_the_way) > 5
    for b.value in on_the_way:
        assert not problem.solve(method=staying).status.ok


@pytest.mark.parametrize("size", [1e-4, 1e-6, 1e-9])
@pytest.mark.parametrize("shape", [(6, 5), (300, 250)])
def test_a_saddle_beside_the_origin_does_not_pass(shape, size):
    rng = np.random.default_rng(0)
    U, V = (cp.Variable((n, 2), value=size * rng.standard_normal((n, 2))) for n in shape)
    cost = cp.sum_squares(U @ V.T - rng.standard_normal(shape))
    assert not so.Problem(cp.Minimize(cost)).solve(method=staying).status.ok


def test_a_flat_saddle_in_a_corner_does_not_pass():
    x = cp.Variable(5, value=np.zeros(5), bounds=[0, 1])
    assert "saddle" in str(so.Problem(cp.Minimize(1 - cp.prod(x))).solve(method=staying).notes)


@pytest.mark.parametrize("size", [1e-20, 1e-3])
def test_round_off_where_zeros_belong_breaks_no_row(size):
    x = cp.Variable(3, value=[1, size, -1.05 * size])
    problem = so.Problem(cp.Minimize((x[0] ** 2 - 1) ** 2 + x[1] ** 2), [x[1] + x[2] == 0])
    assert problem.solve(method=staying).status.ok == (size < 1e-15)
