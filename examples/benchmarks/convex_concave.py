"""method="ccp" beside dccp, on Clarabel and from the same five starts. A mean of each figure."""

from time import process_time

import cvxpy as cp
import dccp
import numpy as np
from common import arguments, header, row

import sandwich_opt as so


def circles(rng, n=14):
    radii, centres = np.linspace(1, 5, n), cp.Variable((n, 2), value=rng.normal(0, 10, (n, 2)))
    pairs = zip(*np.triu_indices(n, 1), strict=True)
    apart = [cp.norm(centres[i] - centres[j]) >= radii[i] + radii[j] for i, j in pairs]
    return cp.Minimize(cp.max(cp.max(cp.abs(centres), axis=1) + radii)), apart


def signs(rng, n=30):
    A, x = rng.standard_normal((n, n)), cp.Variable(n, value=rng.uniform(-1, 1, n))
    y = A @ rng.choice([-1, 1], n) + rng.standard_normal(n)
    return cp.Minimize(cp.norm(A @ x - y)), [cp.square(x) == 1]


def path(rng, n=40):
    line = np.linspace([0, 0], [10, 10], n + 1)
    points = cp.Variable((n + 1, 2), value=line + rng.normal(0, 0.3, line.shape))
    length = cp.Variable(value=15.0)
    rows = [points[0] == line[0], points[n] == line[n]]
    rows += [cp.norm(points[i + 1] - points[i]) <= length / n for i in range(n)]
    for centre, radius in [((2, 2.2), 1), ((4.5, 5), 0.8), ((6, 5), 0.5), ((8, 8.3), 1.2)]:
        rows += [cp.norm(points[i] - np.array(centre)) >= radius for i in range(1, n)]
    return cp.Minimize(length), rows


def phases(rng, n=10, m=50):
    """The real and imaginary parts are apart, since dccp takes only real variables."""
    A, x = rng.standard_normal((m, 2, 2 * n)), cp.Variable(2 * n, value=rng.standard_normal(2 * n))
    moduli = np.linalg.norm(A @ rng.standard_normal(2 * n), axis=1)
    rows = [cp.sum_squares(a @ x) == y**2 for a, y in zip(A, moduli, strict=True)]
    return cp.Minimize(cp.sum_squares(x) / 1000), rows


def sparse(rng, n=100, m=60):
    A, x = rng.standard_normal((m, n)), cp.Variable(n, value=rng.uniform(0.5, 1.5, n))
    truth = np.abs(rng.normal(0, 10, n)) * (np.arange(n) < 25)
    return cp.Minimize(cp.sum(cp.sqrt(x + 1e-3))), [A @ x == A @ truth, x >= 0]


def slab(rng):
    X, w = rng.standard_normal((500, 10)), cp.Variable(10, value=rng.normal(0, 0.2, 10))
    return cp.Minimize(cp.max(X @ w) - cp.min(X @ w)), [cp.norm(w) >= 1]


def ours(objective, constraints):
    so.Problem(objective, constraints).solve("CLARABEL", method="ccp")


def theirs(objective, constraints):
    dccp.dccp(cp.Problem(objective, constraints), solver="CLARABEL")


def outcome(method, kind, seed):
    objective, constraints = kind(np.random.default_rng(seed))
    began = process_time()
    method(objective, constraints)
    seconds = process_time() - began
    return objective.value, seconds, all(each.value(1e-4) for each in constraints)


if __name__ == "__main__":
    kinds = {each.__name__: each for each in (circles, signs, path, phases, sparse, slab)}
    args = arguments(__doc__, list(kinds), needs_data=False)
    outcome(ours, signs, 0)  # imports are not timed
    header("Problem", "Objective, ours / dccp", "Feasible", "Seconds", "Times faster")
    for name in args.parts:
        found = [[outcome(each, kinds[name], seed) for each in (ours, theirs)] for seed in range(5)]
        values, seconds, feasible = np.mean(found, axis=0).T
        pairs = [f"{a:.5g} / {b:.5g}" for a, b in (values, 5 * feasible, seconds.round(2))]
        row(name, *pairs, f"{seconds[1] / seconds[0]:.1f}")
