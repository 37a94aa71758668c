"""Discretised problems of optimal control: long chains of rows, along which alone L is convex."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import solve_continuous_are, solve_continuous_lyapunov
from scipy.optimize import brentq

import sandwich_opt as so


def middles(values):
    return (values[1:] + values[:-1]) / 2


@pytest.mark.parametrize("n", [50, 400])
def test_a_hanging_chain_is_a_catenary(n):
    t = np.linspace(-0.5, 0.5, n + 1)
    height, slope = cp.Variable(n + 1, value=4 * t**2 - 1), cp.Variable(n + 1, value=8 * t)
    stretch = cp.sqrt(1 + slope**2)
    constraints = [cp.diff(height) == middles(slope) / n, height[[0, n]] == 0]
    constraints += [cp.mean(middles(stretch)) == 2]
    energy = cp.mean(middles(cp.multiply(height, stretch)))
    result = so.Problem(cp.Minimize(energy), constraints).solve(max_iter=30)
    a = brentq(lambda a: a * np.sinh(0.5 / a) - 1, 0.1, 1)
    assert result.status == "CONVERGED"
    assert height.value == pytest.approx(a * (np.cosh(t / a) - np.cosh(0.5 / a)), abs=1 / n)


@pytest.mark.parametrize("n", [20, 600])
def test_a_finer_mesh_takes_no_more_steps(n):
    """A pendulum is swung up by a weak motor."""
    angle = cp.Variable(n + 1, value=np.linspace(0, np.pi, n + 1))
    speed, torque = cp.Variable(n + 1, value=np.zeros(n + 1)), cp.Variable(n, value=np.zeros(n))
    forces = torque - middles(4 * cp.nlp.sin(angle) + 0.1 * speed)
    constraints = [cp.diff(angle) == 6 / n * middles(speed), cp.diff(speed) == 6 / n * forces]
    constraints += [angle[0] == 0, angle[n] == np.pi, speed[[0, n]] == 0]
    constraints += [torque >= -2.5, torque <= 2.5]
    result = so.Problem(cp.Minimize(6 / n * cp.sum_squares(torque)), constraints).solve(max_iter=25)
    assert result.status == "CONVERGED"


def test_a_singular_arc_is_finished():
    """Catalyst mixing, whose optimum is from Dolan, Moré and Munson's COPS 3.0."""
    u, a, b = (cp.Variable(101, value=np.full(101, each)) for each in (0.0, 1.0, 0.0))
    flow = middles(cp.multiply(u, a - 10 * b))
    constraints = [u >= 0, u <= 1, a[0] == 1, b[0] == 0, 100 * cp.diff(a) == -flow]
    constraints += [100 * cp.diff(b) == flow - middles(cp.multiply(1 - u, b))]
    result = so.Problem(cp.Minimize(a[100] + b[100] - 1), constraints).solve()
    assert result.status == "CONVERGED" and result.objective == pytest.approx(-0.04806, abs=2e-5)


@pytest.mark.parametrize(("n", "spread"), [(300, 1e-4), (310, 2e-3)])
def test_heavy_damping_does_not_run_away_with_the_multipliers(n, spread):
    """A chain of rigid links hangs with each in tension, and the same horizontal force in all."""
    t = np.linspace(0, 1, n + 1)
    x, y = cp.Variable(n + 1, value=t), cp.Variable(n + 1, value=-np.sin(np.pi * t) / 2)
    rigid = cp.diff(x) ** 2 + cp.diff(y) ** 2 == (2 / n) ** 2
    ends = [x[0] == 0, x[n] == 1, y[[0, n]] == 0]
    assert so.Problem(cp.Minimize(cp.mean(y)), [rigid, *ends]).solve().status == "CONVERGED"
    forces = rigid.dual_value * np.diff(x.value)
    assert forces.min() > 0 and forces == pytest.approx(forces[0], rel=spread)


@pytest.mark.parametrize("guess", [None, np.tile([1.0, 0, 0, 0], (121, 1))])
def test_a_body_is_turned_from_random_rates(guess):
    """The dynamics suggest a size for the rates that is far outside their ball."""
    q, rates, h = cp.Variable((121, 4), value=guess), cp.Variable((120, 3)), 5 / 120
    real, vector, ahead, behind = q[:-1, :1], q[:-1, 1:], [1, 2, 0], [2, 0, 1]
    turn = cp.multiply(real, rates) + cp.multiply(vector[:, ahead], rates[:, behind])
    turn -= cp.multiply(vector[:, behind], rates[:, ahead])
    product = cp.hstack([-cp.sum(cp.multiply(vector, rates), axis=1, keepdims=True), turn])
    constraints = [cp.diff(q, axis=0) == h / 2 * product, cp.norm(rates, axis=1) <= 1]
    constraints += [q[0] == np.eye(4)[0], q[120, 1:] == 0.5]
    result = so.Problem(cp.Minimize(h * cp.sum_squares(rates)), constraints).solve(max_iter=40)
    assert result.status == "CONVERGED"  # by a third of a turn about one axis, at a steady rate
    assert result.objective == pytest.approx((2 * np.pi / 3) ** 2 / 5, rel=0.02)


def test_a_large_lyapunov_equation_gives_the_regulator():
    """Sixteen masses on springs, which makes 560 unknowns, steered at the first."""
    one, zero = np.eye(16), np.zeros((16, 16))
    A = np.block([[zero, one], [np.eye(16, k=1) + np.eye(16, k=-1) - 2 * one, -one]])
    B, start = np.eye(32)[:, 16:17], solve_continuous_lyapunov(A.T, -np.eye(32))
    P = cp.Variable((32, 32), symmetric=True, value=(start + start.T) / 2)
    K = cp.Variable((1, 32), value=np.zeros((1, 32)))
    lyapunov = (A - B @ K).T @ P + P @ (A - B @ K) + np.eye(32) + K.T @ K == 0
    assert so.Problem(cp.Minimize(cp.trace(P)), [lyapunov]).solve().status == "CONVERGED"
    assert P.value == pytest.approx(solve_continuous_are(A, B, np.eye(32), np.eye(1)), abs=1e-3)
