"""Solving again, CUTE and growth in the rows, beside IPOPT through CasADi. Typing is not timed."""

from time import process_time

import casadi as ca
import cvxpy as cp
import numpy as np
from collection import cute
from common import arguments, header, row, timed

import sandwich_opt as so

QUIET = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes"}
WARM = {"ipopt.warm_start_init_point": "yes", "ipopt.mu_init": 1e-4}
IN_CASADI = {name: getattr(ca, name) for name in ("exp", "log", "sin", "cos", "tan", "sqrt")}
IN_CASADI |= {"abs": ca.fabs, "pi": np.pi}
HORIZON, STEP = 30, 0.1


def clocked(work, *args, **settings):
    start, outcome = process_time(), work(*args, **settings)
    return outcome, process_time() - start


def report(work, peer, ours, theirs, check):
    row(work, peer, f"{ours:.2g}", f"{theirs:.2g}", f"{ours / theirs:.2g}", check)


def van_der_pol(x, v, u, times):
    """The next state, by Euler's method."""
    return x + STEP * v, v + STEP * (times(1 - x**2, v) - x + u)


def our_controller():
    x, v, u = cp.Variable(HORIZON + 1), cp.Variable(HORIZON + 1), cp.Variable(HORIZON)
    state, (new_x, new_v) = cp.Parameter(2), van_der_pol(x[:-1], v[:-1], u, cp.multiply)
    rows = [x[0] == state[0], v[0] == state[1], x[1:] == new_x, v[1:] == new_v, u >= -1, u <= 1]
    cost = cp.sum_squares(x) + cp.sum_squares(v) + cp.sum_squares(u)
    problem = so.Problem(cp.Minimize(cost), rows)

    def solve(now):
        state.value = now
        return problem.solve().objective, u.value[0]

    return solve


def their_controller():
    x, v, u = ca.SX.sym("x", HORIZON + 1), ca.SX.sym("v", HORIZON + 1), ca.SX.sym("u", HORIZON)
    state, (new_x, new_v) = ca.SX.sym("state", 2), van_der_pol(x[:-1], v[:-1], u, ca.times)
    rows = ca.vertcat(x[0] - state[0], v[0] - state[1], x[1:] - new_x, v[1:] - new_v)
    every, last = ca.vertcat(x, v, u), {}
    stated = {"x": every, "p": state, "f": ca.sumsqr(every), "g": rows}
    solver = ca.nlpsol("controller", "ipopt", stated, QUIET | WARM)
    limits = np.append(np.full(2 * HORIZON + 2, np.inf), np.ones(HORIZON))

    def solve(now):
        found = solver(p=now, lbx=-limits, ubx=limits, lbg=0, ubg=0, **last)
        last.update(x0=found["x"], lam_x0=found["lam_x"], lam_g0=found["lam_g"])
        return float(found["f"]), float(found["x"][-HORIZON])

    return solve


def controller():
    """Forty states of the closed loop, after the first."""
    ours, theirs, state, times, gap = our_controller(), their_controller(), [1.5, 0.5], [], 0
    for _ in range(41):
        (mine, fast), (other, slow) = clocked(ours, state), clocked(theirs, state)
        times, gap = [*times, (fast, slow)], max(gap, abs(mine[0] / other[0] - 1))
        state = list(van_der_pol(*state, other[1], np.multiply))
    check = f"objectives within {gap:.0e}"
    report("A controller, solved again", "warm IPOPT", *np.median(times[1:], axis=0), check)


def path():
    """A sum of decays under a ridge of 50 strengths."""
    rng, t = np.random.default_rng(0), np.linspace(0, 4, 200)
    y = 3 * np.exp(-0.5 * t) + 2 * np.exp(-2 * t) + np.exp(-8 * t) + 0.02 * rng.normal(size=200)
    sizes, rates = cp.Variable(3, value=np.ones(3)), cp.Variable(3, value=[0.1, 1, 10])
    strength = cp.Parameter(nonneg=True)
    model = cp.exp(-cp.outer(t, rates)) @ sizes
    ridge = cp.sum_squares(sizes) + cp.sum_squares(rates) / 100
    problem = so.Problem(cp.Minimize(cp.sum_squares(model - y) + strength * ridge))

    def along(warm_start):
        values = np.geomspace(1e-3, 1, 50)
        return [problem.solve(warm_start=warm_start).objective for strength.value in values]

    (fresh, slow), (warm, fast) = timed(lambda: along(False)), timed(lambda: along(True))
    check = f"objectives within {np.abs(np.divide(warm, fresh) - 1).max():.0e}"
    report("A path of 50 values", "50 fresh solves", fast, slow, check)


def by_ipopt(published):
    x, lower, upper, rows = ca.SX.sym("x", len(published.start)), [], [], []
    entries = ca.vertsplit(x)
    for left, relation, right in published.constraints:
        rows.append(published.read(f"({left}) - ({right})", entries, IN_CASADI))
        lower.append(-np.inf if relation == "<=" else 0)
        upper.append(np.inf if relation == ">=" else 0)
    cost = published.read(published.objective, entries, IN_CASADI)
    stated = {"x": x, "f": cost, "g": ca.vertcat(*rows)}
    solver, setup = clocked(ca.nlpsol, "cute", "ipopt", stated, QUIET)
    limits = {"lbx": published.lower, "ubx": published.upper, "lbg": lower, "ubg": upper}
    return setup + clocked(solver, x0=published.start, **limits)[1]


def by_us(published):
    objective, constraints, x = published.formula()
    problem, setup = clocked(so.Problem, objective, constraints, real_powers=True)
    result, seconds = clocked(problem.solve, time_limit=15)
    return published.verdict(result.status.ok, x.value), result.status, setup + seconds


def published():
    found = [(*by_us(each), by_ipopt(each)) for each in cute(args.data)]
    times = [(ours, theirs) for verdict, _, ours, theirs in found if verdict == "solved"]
    false = sum(verdict == "false" for verdict, *_ in found)
    finished = sum(status.ok for _, status, *_ in found) - false
    check = f"of {len(found)}: {finished} finished, {len(times)} solved, {false} false claims"
    report("CUTE, geometric mean", "IPOPT", *np.exp(np.log(times).mean(axis=0)), check)


def sphere():
    def fitted(count):
        rng = np.random.default_rng(0)
        points = rng.standard_normal((count, 3))
        points *= rng.laplace(5, 0.1, (count, 1)) / np.linalg.norm(points, axis=1, keepdims=True)
        centre, radius = cp.Variable((1, 3), value=np.ones((1, 3))), cp.Variable(value=1)
        cost = cp.norm1(cp.norm(points - centre, axis=1) - radius)
        return so.Problem(cp.Minimize(cost)).solve().status

    (many, slow), (few, fast) = timed(lambda: fitted(50_000)), timed(lambda: fitted(5000))
    report("An ℓ1 sphere fit of 50,000 rows", "itself at a tenth", slow, fast, f"{many}, {few}")


if __name__ == "__main__":
    parts = {"controller": controller, "path": path, "cute": published, "sphere": sphere}
    args = arguments(__doc__, list(parts))
    so.Problem(cp.Minimize(cp.square(cp.square(cp.Variable()) - 1))).solve()  # nor are imports
    their_controller()
    header("Work", "Peer", "Ours (s)", "Peer (s)", "Ratio", "Check")
    for name in args.parts:
        parts[name]()
