"""Optimal control and design from COPS 3.0, by the trapezoidal rule, beside nlp=True."""

import warnings
from time import process_time

import cvxpy as cp
import numpy as np
from common import arguments, header, row

import sandwich_opt as so

times = cp.multiply


def at(value):
    return cp.Variable(np.shape(value), value=value)


def middles(values):
    return (values[1:] + values[:-1]) / 2


def follow(step, *pairs):
    """Each state changes at its rate."""
    return [state[1:] - state[:-1] == step * middles(rate) for state, rate in pairs]


def chain(n, t):
    height, slope = at(8 * t * (t / 2 - 0.25) + 1), at(8 * (t - 0.25))
    stretch = cp.sqrt(1 + slope**2)
    ends = [height[0] == 1, height[n] == 3, cp.sum(middles(stretch)) / n == 4]
    energy = cp.sum(middles(times(height, stretch))) / n
    return cp.Minimize(energy), ends + follow(1 / n, (height, slope))


def steering(n, t):
    angle, x, y, u, v, T = map(at, (0 * t, 0 * t, 5 * t, 45 * t, 0 * t, 1.0))
    rates = (x, u), (y, v), (u, 100 * cp.nlp.cos(angle)), (v, 100 * cp.nlp.sin(angle))
    ends = [*(each[0] == 0 for each in (x, y, u, v)), y[n] == 5, u[n] == 45, v[n] == 0]
    limits = [T >= 0, angle >= -np.pi / 2, angle <= np.pi / 2]
    return cp.Minimize(T), ends + limits + follow(T / n, *rates)


def rocket(n, t):
    h, v, m, thrust, step = map(at, (1 + 0 * t, t * (1 - t), 1 - 0.4 * t, 1.75 + 0 * t, 1 / n))
    drag = 310 * times(v**2, cp.exp(-500 * (h - 1)))
    rates = (h, v), (v, (thrust - drag) / m - h**-2), (m, -2 * thrust)
    limits = [step >= 0, v >= 0, h >= 1, m >= 0.6, m <= 1, thrust >= 0, thrust <= 3.5]
    ends = [h[0] == 1, v[0] == 0, m[0] == 1, m[n] == 0.6]
    return cp.Maximize(h[n]), limits + ends + follow(step, *rates)


def catalyst(n, t):
    u, a, b = map(at, (0 * t, 1 + 0 * t, 0 * t))
    rates = (a, times(u, 10 * b - a)), (b, times(u, a - 10 * b) - times(1 - u, b))
    limits = [u >= 0, u <= 1, a[0] == 1, b[0] == 0]
    return cp.Minimize(a[n] + b[n] - 1), limits + follow(1 / n, *rates)


def cam(n, _):
    turn, r = 2 * np.pi / (5 * (n + 1)), at(np.full(n, 1.5))
    R = cp.hstack([np.ones(2), r, np.full(1, 2.0), r[-1:]])
    convex = 2 * np.cos(turn) * times(R[:-2], R[2:]) <= times(R[1:-1], R[:-2] + R[2:])
    rises = R[2:-1] - R[1:-2]
    limits = [r >= 1, r <= 2, rises >= -1.5 * turn, rises <= 1.5 * turn]
    return cp.Maximize(np.pi * cp.sum(r) / n), [convex, *limits]


def by_us(objective, constraints):
    result = so.Problem(objective, constraints).solve(time_limit=30)
    return result.objective if result.status.ok else None


def by_nlp(objective, constraints):
    problem = cp.Problem(objective, constraints)
    try:
        problem.solve(nlp=True, solver="UNO", preset="ipopt", logger="SILENT", time_limit=30.0)
    except cp.SolverError:
        return None
    return problem.value if problem.status == cp.OPTIMAL else None


def cell(method, formula, n):
    stated, start = formula(n, np.linspace(0, 1, n + 1)), process_time()
    with warnings.catch_warnings(action="ignore"):
        value = method(*stated)
    return "unfinished" if value is None else f"{value:.6g} in {process_time() - start:.2g} s"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chain, steering, rocket, catalyst, cam)}
    so.Problem(cp.Minimize(cp.square(cp.Variable()))).solve()  # imports are not timed
    args = arguments(__doc__, list(parts), needs_data=False)
    header("Problem", "200 intervals", "`nlp=True`", "800 intervals", "`nlp=True`")
    for name in args.parts:
        row(name, *(cell(each, parts[name], n) for n in (200, 800) for each in (by_us, by_nlp)))
