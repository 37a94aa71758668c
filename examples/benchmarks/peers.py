"""The hand-written rivals of speed.py. They need the ``benchmarks`` extra."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from scipy.special import logsumexp, softmax


def dccp_slab(X):
    """Best of six starts of min t subject to |Xw − b| ≤ t and ‖w‖ ≥ 1."""
    import dccp  # noqa: F401

    found = []
    for seed in range(6):
        w, b, t = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable()
        problem = cp.Problem(cp.Minimize(t), [cp.abs(X @ w - b) <= t, cp.norm(w) >= 1])
        problem.solve(method="dccp", seed=seed)
        found.append(np.ptp(X @ w.value) / np.linalg.norm(w.value))
    return min(found)


def _descend(manifold, value_and_gradient, start, **limits):
    import pymanopt

    last = {}

    def both(point):
        key = b"".join(part.tobytes() for part in point)
        if key not in last:
            last.clear()
            last[key] = value_and_gradient(*point)
        return last[key]

    cost = pymanopt.function.numpy(manifold)(lambda *point: both(point)[0])
    gradient = pymanopt.function.numpy(manifold)(lambda *point: both(point)[1])
    problem = pymanopt.Problem(manifold, cost, euclidean_gradient=gradient)
    return pymanopt.optimizers.ConjugateGradient(verbosity=0, **limits).run(
        problem, initial_point=start
    )


def pymanopt_sandwich(X, k):
    """Conjugate gradients on T·logsumexp(r/T) from PCA, with T from 0.3 to 0.001 of max r."""
    from pymanopt.manifolds import Euclidean, Grassmann, Product

    X = X - X.mean(axis=0)
    unit = X.std() * np.sqrt(X.shape[1])
    X, size = X / unit, X.shape[1]
    point = [np.linalg.eigh(X.T @ X)[1][:, -k:], np.zeros(size)]

    def errors(W, c):
        centred = X - c
        scores = centred @ W
        return (
            np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", scores, scores),
            centred,
            scores,
        )

    for fraction in np.geomspace(0.3, 0.001, 6):
        temperature = fraction * errors(*point)[0].max()

        def soft(W, c, T=temperature):
            r, centred, scores = errors(W, c)
            alpha = softmax(r / T)
            mean = alpha @ centred
            return T * logsumexp(r / T), [
                -2 * centred.T @ (alpha[:, None] * scores),
                -2 * (mean - W @ (W.T @ mean)),
            ]

        point = _descend(
            Product([Grassmann(size, k), Euclidean(size)]), soft, point, max_iterations=100
        ).point
    return 2 * unit * np.sqrt(errors(*point)[0].max())


def pymanopt_metric(objective, start):
    """300 conjugate gradient steps on our own objective and gradient, restarted if they stall."""
    from pymanopt.manifolds import Euclidean, Product

    tangent = objective.at(start).tangent

    def both(move):
        state = objective.at(start + tangent(move))
        return state.value, [state.projected_gradient]

    point, left = [0 * start], 300
    while left > 0:
        found = _descend(Product([Euclidean(*start.shape)]), both, point, max_iterations=left)
        point, left = found.point, left - max(found.iterations, 10)
    return found.cost


def highs_flatness(points):
    """One LP on all the points: the least range of heights above a plane, then its true width."""
    rows, z = np.c_[points[:, :2] - points[:, :2].mean(axis=0), np.ones(len(points))], points[:, 2]
    bounds = np.c_[np.vstack([rows, -rows]), -np.ones(2 * len(z))]
    a, b, *_ = linprog([0, 0, 0, 1], bounds, np.r_[z, -z], bounds=(None, None), method="highs").x
    return np.ptp(points @ [-a, -b, 1]) / np.linalg.norm([a, b, 1])


def metric_learn_lmnn():
    """metric-learn passes ``force_all_finite``, which scikit-learn has renamed: a shim."""
    import metric_learn._util as inside

    def renamed(check, *args, force_all_finite=True, **options):
        return check(*args, ensure_all_finite=force_all_finite, **options)

    for name in ("check_array", "check_X_y"):
        setattr(inside, name, partial(renamed, getattr(inside, name)))
    from metric_learn import LMNN

    return LMNN(n_neighbors=3, random_state=0)
