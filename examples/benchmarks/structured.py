"""Formulas with cheap projections or a convex block, each beside a dedicated method.

Every solve has default settings, and its time includes building and compiling the formula.
"""

from functools import partial

import cvxpy as cp
import numpy as np
from common import arguments, header, row, timed

import sandwich_opt as so

COLUMNS = "Formula", "Status", "Objective", "Reference's", "Ours (s)", "Reference (s)", "Ratio"


def solved(objective, constraints=()):
    return so.Problem(objective, constraints).solve(time_limit=60)


def beside(name, ours, reference):
    (result, mine), (value, theirs) = timed(ours), timed(reference)
    figures = f"{result.objective:.5g}", f"{value:.5g}", f"{mine:.2f}", f"{theirs:.2g}"
    row(name, result.status, *figures, f"{mine / theirs:.1f}")


def gaussian(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)


def soft(values, threshold):
    return values - values.clip(-threshold, threshold)


def nearest_frame(matrix):
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def onto_simplices(columns, is_equality=True):
    ranks = np.arange(1, len(columns) + 1)[:, None]
    level = ((np.sort(columns, axis=0)[::-1].cumsum(axis=0) - 1) / ranks).max(axis=0)
    return (columns - (level if is_equality else level.clip(0))).clip(0)


def manpg(cost, gradient, weight, step, frame):
    """Accelerated ManPG for cost + weight·‖W‖₁. Uzawa's steps keep each move tangent."""
    previous, value, age = frame, np.inf, 0
    multiplier = np.zeros((frame.shape[1],) * 2)
    for _ in range(20_000):
        base = nearest_frame(frame + age / (age + 3) * (frame - previous))
        target = base - step * gradient(base)
        for _ in range(30):
            move = soft(target - base @ multiplier, step * weight) - base
            normal = base.T @ move
            normal = (normal + normal.T) / 2
            if np.abs(normal).max() < 5e-4 * max(np.vdot(move, move), 1e-9):
                break
            multiplier += normal
        trial = nearest_frame(base + move)
        reached = cost(trial) + weight * np.abs(trial).sum()
        if age and reached > value:
            age = 0
            continue
        previous, frame, value, age = frame, trial, reached, age + 1
        if np.linalg.norm(move) < 1e-5 * step:
            break
    return value


def sparse_pca(_):
    A = np.random.default_rng(0).standard_normal((50, 500))
    A = (A - A.mean(axis=0)) / (np.sqrt(50) * A.std(axis=0))
    _, spectrum, axes = np.linalg.svd(A, full_matrices=False)
    W = so.Orthonormal((500, 5))

    def ours():
        W.value = axes[:5].T
        return solved(cp.Minimize(-cp.sum_squares(A @ W) + 0.8 * cp.sum(cp.abs(W))))

    smooth = (lambda V: -np.sum((A @ V) ** 2)), (lambda V: -2 * A.T @ (A @ V))
    beside("Sparse PCA", ours, lambda: manpg(*smooth, 0.8, 0.5 / spectrum[0] ** 2, axes[:5].T))
    row("… its share of exact zeros", "", f"{np.mean(W.value == 0):.2f}", *[""] * 4)


def unmixing(data):
    cube = np.load(data / "hsi_san_diego.npz")["cube"].reshape(-1, 189)
    X, ridge = cube[::10].T / float(cube.max()), 0.1 * np.eye(4)
    pure = np.zeros((189, 0))
    for _ in range(4):  # the successive projection algorithm
        unexplained = X - pure @ np.linalg.lstsq(pure, X)[0]
        pure = np.column_stack([pure, X[:, np.linalg.norm(unexplained, axis=0).argmax()]])

    def ours(is_equality):
        W, H = cp.Variable((189, 4), value=pure), cp.Variable((4, 1000), value=0 * X[:4] + 0.25)
        cost = cp.sum_squares(X - W @ H) + cp.log_det(W.T @ W + ridge)
        sums = cp.sum(H, 0) == 1 if is_equality else cp.sum(H, 0) <= 1
        return solved(cp.Minimize(cost), [W >= 0, H >= 0, sums])

    def fast_gradient(gram, target, block, project):
        ahead, step = block, 1 / np.linalg.eigvalsh(gram)[-1]
        for age in range(10):
            last, block = block, project(ahead - step * (gram @ ahead - target))
            ahead = block + age / (age + 3) * (block - last)
        return block

    def reference(is_equality):
        W, H = pure, np.full((4, 1000), 0.25)
        for _ in range(1500):
            H = fast_gradient(W.T @ W, W.T @ X, H, partial(onto_simplices, is_equality=is_equality))
            gram = H @ H.T + np.linalg.inv(W.T @ W + ridge)
            W = fast_gradient(gram, H @ X.T, W.T, partial(np.maximum, 0)).T
        return np.sum((X - W @ H) ** 2) + np.linalg.slogdet(W.T @ W + ridge)[1]

    for sign in ("<=", "=="):
        both = (partial(each, sign == "==") for each in (ours, reference))
        beside(f"Minimum-volume NMF, sums `{sign} 1`", *both)


def surface(_):
    rng = np.random.default_rng(0)
    sizes = ((100, 8), 1e-3), ((4, 100), 1e-3), ((4, 8), 1e-5)
    incident, reflected, direct = (
        gain * np.tensordot([1, 1j], rng.standard_normal((2, *shape)), 1) / np.sqrt(2)
        for shape, gain in sizes
    )

    def least_power(phases, constraints):
        W = cp.Variable((8, 4), complex=True)
        gains = cp.square(cp.abs((direct + reflected @ cp.diag(phases) @ incident) @ W))
        ratios = [gains[k, k] / (cp.sum(gains[k]) - gains[k, k] + 1e-11) for k in range(4)]
        return solved(cp.Minimize(cp.sum_squares(W)), constraints + [r >= 10 for r in ratios])

    def ours():
        z = cp.Variable(100, complex=True)
        return least_power(z, [cp.abs(z) == 1])

    def on_circles():
        return least_power(so.UnitRows((100, 2)) @ np.array([1, 1j]), []).objective

    beside("A reflecting surface", ours, on_circles)


def feedback(_):
    """The H∞ gain of a helicopter under static output feedback."""
    A = np.array(
        [
            [-0.0366, 0.0271, 0.0188, -0.4555],
            [0.0482, -1.01, 0.0024, -4.0208],
            [0.1002, 0.3681, -0.707, 1.42],
            [0, 0, 1, 0],
        ]
    )
    B = np.array([[0.4422, 0.1761], [3.5446, -7.5922], [-5.52, 4.49], [0, 0]])
    noise = np.array([[0.04678, 0], [0.04572, 0.00988], [0.04369, 0.00111], [-0.02179, 0]])
    C, stabilising = np.array([[0.0, 1, 0, 0]]), np.array([[0.5], [2.0]])

    def bounded_real(P, F, product):
        """``product`` stands for P(A + BFC)."""
        gamma, zero = cp.Variable(), np.zeros((2, 2))
        output, level = (np.diag([2, 1]) @ np.eye(2, 4) + F @ C) / np.sqrt(2), -gamma * np.eye(2)
        blocks = [
            [product + product.T, P @ noise, output.T],
            [noise.T @ P, level, zero],
            [output, zero, level],
        ]
        return cp.Minimize(gamma), [cp.bmat(blocks) << 0, P >> 1e-6 * np.eye(4)]

    def ours(start):
        P, F = cp.Variable((4, 4), symmetric=True), cp.Variable((2, 1), value=start)
        return solved(*bounded_real(P, F, P @ (A + B @ F @ C)))

    def analysed(gain):
        P = cp.Variable((4, 4), symmetric=True)
        return cp.Problem(*bounded_real(P, gain, P @ (A + B @ gain @ C))).solve("CLARABEL"), P.value

    def trust_region():
        gain, radius = stabilising, 1.0
        least, lyapunov = analysed(gain)
        for _ in range(30):
            P, move = cp.Variable((4, 4), symmetric=True), cp.Variable((2, 1))
            tangent = P @ (A + B @ gain @ C) + lyapunov @ B @ move @ C
            goal, rows = bounded_real(P, gain + move, tangent)
            try:
                cp.Problem(goal, [*rows, cp.norm(move) <= radius]).solve("CLARABEL")
                value, matrix = analysed(gain + move.value)
            except cp.SolverError:
                value, matrix = np.inf, None
            radius *= 1.5 if value < least else 1 / 3
            if value < least:
                least, lyapunov, gain = value, matrix, gain + move.value
        return least

    beside("Output feedback, from no start", partial(ours, None), trust_region)
    beside("… from a stabilising gain", partial(ours, stabilising), trust_region)


def flight(_):
    """The secrecy rate along a path that keeps out of two discs."""
    import casadi

    line = np.linspace([-500.0, 20], [500.0, 20], 61)

    def stated(q, log, total):
        def squared_distances(east, north):
            return (q[:, 0] - east) ** 2 + (q[:, 1] - north) ** 2

        user, spy = (
            total(log(1 + 1e5 / (6400 + squared_distances(*place))))
            for place in ((0, 300), (200, -100))
        )
        discs = [squared_distances(-250, 120) >= 80**2, squared_distances(230, 170) >= 70**2]
        return (user - spy) / np.log(2) / 60, [*discs, q[:1, :] == line[:1], q[60:, :] == line[60:]]

    def ours(limit):
        q = cp.Variable((61, 2), value=line)
        rate, rows = stated(q, cp.log, cp.sum)
        return solved(cp.Maximize(rate), [limit(cp.diff(q, axis=0)), *rows])

    def ipopt():
        model = casadi.Opti()
        q = model.variable(61, 2)
        rate, rows = stated(q, casadi.log, casadi.sum1)
        model.minimize(-1000 * rate)  # unscaled, it stops early
        model.subject_to([casadi.sum2(casadi.diff(q) ** 2) <= 25**2, *rows])
        model.set_initial(q, line)
        model.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
        return model.solve().value(rate)

    beside("A flight path", partial(ours, lambda v: cp.norm(v, axis=1) <= 25), ipopt)
    beside("… its limit squared", partial(ours, lambda v: cp.sum(v**2, axis=1) <= 625), ipopt)


def gromov_wasserstein(n):
    rng = np.random.default_rng(0)
    clouds = rng.standard_normal((n, 2)), rng.standard_normal((n, 3))
    C, D = (np.linalg.norm(each - each[:, None], axis=2) for each in clouds)
    T = cp.Variable((n, n), nonneg=True, value=np.full((n, n), n**-2.0))
    marginals = [cp.sum(T, axis) == 1 / n for axis in (0, 1)]
    return solved(cp.Minimize(-2 * cp.trace(C @ T @ D @ T.T)), marginals)


def transport(_):
    """A cliff is a size that takes much longer than a larger one."""
    header("Gromov-Wasserstein, n", "Status", "Seconds", "Over the quickest larger size")
    quickest = np.inf
    for n in [*range(60, 30, -5), *range(30, 9, -1)]:
        result, seconds = timed(partial(gromov_wasserstein, n))
        row(n, result.status, f"{seconds:.2f}", f"{seconds / quickest:.1f}")
        quickest = min(quickest, seconds)


if __name__ == "__main__":
    every = sparse_pca, unmixing, surface, feedback, flight, transport
    parts = {part.__name__: part for part in every}
    args = arguments(__doc__, list(parts))
    header(*COLUMNS)
    for name in args.parts:
        parts[name](args.data)
