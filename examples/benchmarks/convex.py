"""Convex problems beside ``cvxpy.Problem``: ordinary ones, and those typed in loops."""

from functools import partial
from time import process_time

import cvxpy as cp
import numpy as np
from collection import cute
from common import arguments, header, row
from scipy import sparse

import sandwich_opt as so


def regression(rng, rows, columns):
    x = cp.Variable(columns)
    return x, rng.standard_normal((rows, columns)) @ x - rng.standard_normal(rows)


def margins(rng, rows, columns):
    x, A = cp.Variable(columns), rng.standard_normal((rows, columns))
    labels = np.sign(A[:, 0] + rng.standard_normal(rows))
    return x, cp.multiply(labels, A @ x)


def least_squares(rng):
    return cp.sum_squares(regression(rng, 2000, 200)[1]), []


def nonnegative_least_squares(rng):
    x, residuals = regression(rng, 1000, 300)
    return cp.sum_squares(residuals), [x >= 0]


def lasso(rng):
    x, residuals = regression(rng, 300, 600)
    return cp.sum_squares(residuals) + 5 * cp.norm1(x), []


def least_deviations(rng):
    return cp.norm1(regression(rng, 1000, 100)[1]), []


def dense_lp(rng):
    x, A = cp.Variable(600), rng.standard_normal((300, 600))
    return rng.random(600) @ x, [A @ x == A @ rng.random(600), x >= 0]


def sparse_lp(rng):
    x, A = cp.Variable(4000), sparse.random(2000, 4000, 0.002, random_state=0)
    A += sparse.eye(2000, 4000)
    return rng.random(4000) @ x, [A @ x == A @ rng.random(4000), x >= 0]


def logistic_regression(rng):
    x, scores = margins(rng, 2000, 50)
    return cp.sum(cp.logistic(-scores)) + cp.norm1(x), []


def svm(rng):
    x, scores = margins(rng, 3000, 50)
    return cp.sum(cp.pos(1 - scores)) + cp.sum_squares(x), []


def socp(rng):
    x, maps, centres = cp.Variable(200), rng.standard_normal((20, 50, 200)), rng.random((20, 50))
    balls = [cp.norm(A @ x - b) <= 20 for A, b in zip(maps, centres, strict=True)]
    return rng.standard_normal(200) @ x, balls


def total_variation(rng):
    X = cp.Variable((80, 80))
    return cp.sum_squares(X - rng.standard_normal(X.shape)) + cp.tv(X), []


def portfolio(rng):
    w, factors = cp.Variable(3000), rng.standard_normal((30, 3000))
    risk = cp.sum_squares(factors @ w) + cp.sum_squares(cp.multiply(rng.random(3000), w))
    return risk - rng.random(3000) @ w, [cp.sum(w) == 1, w >= 0]


def maximum_entropy(rng):
    x, A = cp.Variable(2000), rng.random((50, 2000))
    return -cp.sum(cp.entr(x)), [A @ x == A @ rng.dirichlet(np.ones(2000)), cp.sum(x) == 1]


def max_cut_relaxation(rng):
    X, C = cp.Variable((80, 80), symmetric=True), rng.standard_normal((80, 80))
    return cp.trace((C + C.T) @ X), [X >> 0, cp.diag(X) == 1]


def nearest_correlation(rng):
    X, C = cp.Variable((50, 50), symmetric=True), rng.standard_normal((50, 50))
    return cp.sum_squares(X - (C + C.T) / 4), [X >> 0, cp.diag(X) == 1]


def graphical_lasso(rng):
    X, Z = cp.Variable((25, 25), symmetric=True), rng.standard_normal((100, 25))
    return cp.trace(Z.T @ Z / 100 @ X) - cp.log_det(X) + 0.1 * cp.sum(cp.abs(X)), []


def nuclear_norm(rng):
    X = cp.Variable((50, 50))
    return cp.sum_squares(X - rng.standard_normal(X.shape)) + 3 * cp.normNuc(X), []


def controller(rng):
    A, B = np.eye(4) + 0.02 * rng.standard_normal((4, 4)), rng.standard_normal((4, 2))
    x, u = cp.Variable((251, 4)), cp.Variable((250, 2))
    cost, rows = 0, [x[0] == 1]
    for t in range(250):
        cost += cp.sum_squares(x[t + 1]) + cp.sum_squares(u[t])
        rows += [x[t + 1] == A @ x[t] + B @ u[t], cp.norm_inf(u[t]) <= 1]
    return cost, rows


def deviations(rng):
    x = cp.Variable(10)
    return sum(cp.abs(a @ x - rng.normal()) for a in rng.standard_normal((1000, 10))), []


def geometric_median(rng):
    x = cp.Variable(3)
    return sum(cp.norm(x - a) for a in rng.standard_normal((1000, 3))), []


def likelihood(rng):
    x = cp.Variable(10)
    return sum(cp.logistic(a @ x) for a in rng.standard_normal((1000, 10))), []


def transport(rng):
    X, costs = cp.Variable((30, 40)), rng.random((30, 40))
    rows = [X[each] >= 0 for each in np.ndindex(X.shape)]
    rows += [cp.sum(X[i]) == 4 for i in range(30)] + [cp.sum(X[:, j]) == 3 for j in range(40)]
    return sum(costs[each] * X[each] for each in np.ndindex(X.shape)), rows


ORDINARY = [
    *(least_squares, nonnegative_least_squares, lasso, least_deviations, dense_lp, sparse_lp),
    *(logistic_regression, svm, socp, total_variation, portfolio, maximum_entropy),
    *(max_cut_relaxation, nearest_correlation, graphical_lasso, nuclear_norm),
]
LOOPS = [controller, deviations, geometric_median, likelihood, transport]


def seeded(formula):
    cost, rows = formula(np.random.default_rng(0))
    return cp.Minimize(cost), rows


def solved(kind, stated, solver):
    """The problem and its least time. It is stated afresh for each run, which is not timed."""
    times = []
    while len(times) < 3 and sum(times) < 3:
        objective, constraints, *_ = stated()
        start, problem = process_time(), kind(objective, constraints)
        problem.solve(solver)
        times.append(process_time() - start)
    return problem, min(times)


def race(name, stated, solver):
    (ours, fast), (theirs, slow) = (solved(k, stated, solver) for k in (so.Problem, cp.Problem))
    times = f"{fast:.2g} / {slow:.2g}", f"{slow / fast:.2g}"
    row(name, *times, ours.status, f"{ours.value:.7g} / {theirs.value:.7g}")


if __name__ == "__main__":
    args = arguments(__doc__, ["ordinary", "loops"])
    header("Problem", "Seconds, ours / CVXPY", "Times faster", "Status", "Objectives")
    for each in ORDINARY if "ordinary" in args.parts else ():
        race(each.__name__, partial(seeded, each), None)
    if "loops" in args.parts:
        for each in LOOPS:
            race(each.__name__, partial(seeded, each), "CLARABEL")
        for each in cute(args.data):
            if each.name in ("oet1", "gouldqp3", "cvxqp1", "sipow2"):
                race(each.name, each.formula, "CLARABEL")
