"""Ten formulations as their papers write them, on made-up data, each beside a dedicated loop.

Each function returns the formula and the loop, which share a start. The loop returns its objective.
"""

import cvxpy as cp
import numpy as np
from common import arguments, header
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import brentq, linear_sum_assignment
from structured import COLUMNS, beside, gaussian, onto_simplices, soft, solved


def settled(step, cost, state, limit=20_000):
    """The cost once ten steps change it by less than a part in 10⁸."""
    value = cost(state)
    for _ in range(limit // 10):
        for _ in range(10):
            state = step(state)
        before, value = value, cost(state)
        if abs(before - value) <= 1e-8 * abs(value):
            break
    return value


def wirtinger_flow(rng):
    """Candès, Li and Soltanolkotabi (2015): 128 complex unknowns from 4.5 times as many moduli."""
    A, m = gaussian(rng, 576, 128), 576
    y = np.abs(A @ gaussian(rng, 128)) ** 2 + rng.standard_normal(m)
    start = np.linalg.eigh(A.conj().T * y @ A)[1][:, -1] * np.sqrt(y.mean())

    def formula():
        z = cp.Variable(128, complex=True, value=start)
        return cp.Minimize(cp.sum_squares(y - cp.abs(A @ z) ** 2) / (2 * m)), []

    def step(z):
        heard = A @ z
        return z - 0.1 / y.mean() / m * (((np.abs(heard) ** 2 - y) * heard).conj() @ A).conj()

    return formula, lambda: settled(step, lambda z: np.mean((y - abs(A @ z) ** 2) ** 2) / 2, start)


def localisation(rng):
    """Biswas, Liang, Toh, Ye and Wang (2006): refine 400 sensors' places from noisy ranges."""
    truth = rng.random((440, 2)) - 0.5  # the last 40 are anchors
    ranges = np.linalg.norm(truth[:, None] - truth, axis=2)
    i, j = np.nonzero(np.triu(ranges < 0.1, 1)[:400])
    d = ranges[i, j] * (1 + 0.1 * rng.standard_normal(len(i)))
    start = truth[:400] + 0.01 * rng.standard_normal((400, 2))

    def formula():
        X = cp.vstack([cp.Variable((400, 2), value=start), truth[400:]])
        return cp.Minimize(cp.sum_squares(cp.norm(X[i] - X[j], axis=1) - d)), []

    def smacof():
        incidence = np.eye(440)[i] - np.eye(440)[j]
        inverse = np.linalg.pinv(incidence[:, :400].T @ incidence[:, :400])

        def step(X):
            sides = X[i] - X[j]
            errors = sides * (1 - d / np.linalg.norm(sides, axis=1))[:, None]
            slopes = [np.bincount(i, e, 440) - np.bincount(j, e, 440) for e in errors.T]
            return np.vstack([X[:400] - inverse @ np.transpose(slopes)[:400], X[400:]])

        def cost(X):
            return np.sum((np.linalg.norm(X[i] - X[j], axis=1) - d) ** 2)

        return settled(step, cost, np.vstack([start, truth[400:]]))

    return formula, smacof


def sum_rate(rng):
    """Shi, Razaviyayn, Luo and He (2011): ten interfering links, of 3 by 2 antennas, at 10 dB."""
    H, start, users = gaussian(rng, 10, 10, 2, 3), gaussian(rng, 10, 3, 2), range(10)
    start *= np.sqrt(10) / np.linalg.norm(start, axis=(1, 2), keepdims=True)

    def formula():
        V, rate = [cp.Variable((3, 2), complex=True, value=each) for each in start], 0
        for k in users:
            heard = [H[k, j] @ V[j] @ V[j].H @ H[k, j].conj().T for j in users]
            noise = np.eye(2) + sum(heard[j] for j in users if j != k)
            rate += cp.log_det(noise + heard[k]) - cp.log_det(noise)
        return cp.Maximize(rate), [cp.real(cp.trace(each @ each.H)) <= 10 for each in V]

    def receivers(V):
        heard = H @ V
        own = heard[users, users]
        U = np.linalg.solve(np.eye(2) + (heard @ heard.conj().mT).sum(axis=1), own)
        return U, np.linalg.inv(np.eye(2) - U.conj().mT @ own)

    def wmmse(V):
        U, W = receivers(V)
        back = H.conj().mT @ U[:, None]
        values, vectors = np.linalg.eigh((back @ W[:, None] @ back.conj().mT).sum(axis=0))
        target, price = vectors.conj().mT @ back[users, users] @ W, np.full((10, 1), 1e-12)
        weights = np.sum(np.abs(target) ** 2, axis=2) + 1e-300
        for _ in range(8):  # Newton's method on the secular equation
            power, slope = (np.sum(weights / (values + price) ** p, axis=1) for p in (2, 3))
            price += (power / slope * (np.sqrt(power / 10) - 1)).clip(0)[:, None]
        return vectors @ (target / (values + price)[..., None])

    return formula, lambda: settled(
        wmmse, lambda V: np.linalg.slogdet(receivers(V)[1])[1].sum(), start
    )


def hybrid_precoding(rng):
    """Yu, Shen, Zhang and Letaief (2016): 144 antennas, 3 streams and 4 radio chains."""
    best = np.linalg.qr(gaussian(rng, 144, 3))[0]
    start = np.exp(2j * np.pi * rng.random((144, 4)))

    def formula():
        analog = cp.Variable((144, 4), complex=True, value=start)
        digital = cp.Variable((4, 3), complex=True, value=np.linalg.lstsq(start, best)[0])
        return cp.Minimize(cp.norm(best - analog @ digital, "fro")), [cp.abs(analog) == 1]

    def step(analog):
        analog, digital = analog.copy(), np.linalg.lstsq(analog, best)[0]
        for k in range(4):
            rest = best - analog @ digital + np.outer(analog[:, k], digital[k])
            analog[:, k] = np.exp(1j * np.angle(rest @ digital[k].conj()))
        return analog

    return formula, lambda: settled(
        step, lambda F: np.sqrt(np.linalg.lstsq(F, best)[1].sum()), start
    )


def penalised_decomposition(rng):
    """Witten, Tibshirani and Hastie (2009): a sparse rank-one factor of 89 samples by 2,149."""
    X = rng.standard_normal((89, 2149))
    X[:20, :100] += 1
    left, _, right = np.linalg.svd(X, full_matrices=False)

    def formula():
        u, v = cp.Variable(89, value=left[:, 0]), cp.Variable(2149, value=right[0])
        lengths = [cp.sum_squares(u) <= 1, cp.sum_squares(v) <= 1]
        return cp.Maximize(u @ X @ v), [*lengths, cp.norm1(u) <= 4, cp.norm1(v) <= 9]

    def aligned(a, limit):
        def unit(threshold):
            return soft(a, threshold) / np.linalg.norm(soft(a, threshold))

        if np.abs(unit(0)).sum() <= limit:
            return unit(0)
        return unit(brentq(lambda t: np.abs(unit(t)).sum() - limit, 0, 0.999 * np.abs(a).max()))

    def step(v):
        return aligned(aligned(X @ v, 4) @ X, 9)

    return formula, lambda: settled(step, lambda v: aligned(X @ v, 4) @ X @ v, right[0])


def symmetric_nmf(rng):
    """Kuang, Ding and Park (2012): 40 clusters of 400 points, from a graph of near neighbours."""
    points = rng.standard_normal((40, 10)).repeat(10, axis=0) + 0.5 * rng.standard_normal((400, 10))
    squares = np.sum((points[:, None] - points) ** 2, axis=2)
    is_near = squares <= np.sort(squares)[:, 9:10]
    A = (is_near | is_near.T) * np.exp(-squares / 5) - np.eye(400)
    A /= np.sqrt(np.outer(A.sum(axis=0), A.sum(axis=0)))
    start = 2 * np.sqrt(A.mean() / 40) * rng.random((400, 40))

    def formula():
        H = cp.Variable((400, 40), value=start)
        return cp.Minimize(cp.norm(A - H @ H.T, "fro") ** 2), [H >= 0]

    def step(H):
        return (H - 0.8 * (H @ (H.T @ H) - A @ H)).clip(0)

    return formula, lambda: settled(step, lambda H: np.sum((A - H @ H.T) ** 2), start)


def archetypes(rng):
    """Cutler and Breiman (1994): five archetypes of 200 heads, of six measurements each."""
    X = rng.standard_normal((200, 6)) @ rng.standard_normal((6, 6))
    start = np.full((200, 5), 0.2), np.eye(5, 200)

    def formula():
        alpha, beta = (cp.Variable(each.shape, value=each) for each in start)
        rows = [alpha >= 0, beta >= 0, cp.sum(alpha, 1) == 1, cp.sum(beta, 1) == 1]
        return cp.Minimize(cp.sum_squares(X - alpha @ beta @ X)), rows

    def descended(block, gradient, lipschitz):
        ahead = block
        for age in range(20):
            last, block = block, onto_simplices((ahead - gradient(ahead) / lipschitz).T).T
            ahead = block + age / (age + 3) * (block - last)
        return block

    def step(state):
        Z = state[1] @ X
        alpha = descended(state[0], lambda a: (a @ Z - X) @ Z.T, np.linalg.norm(Z, 2) ** 2)
        lipschitz = (np.linalg.norm(alpha, 2) * np.linalg.norm(X, 2)) ** 2
        return alpha, descended(
            state[1], lambda b: alpha.T @ (alpha @ (b @ X) - X) @ X.T, lipschitz
        )

    return formula, lambda: settled(step, lambda s: np.sum((X - s[0] @ s[1] @ X) ** 2), start)


def graph_matching(rng):
    """Vogelstein and others (2015): match graphs of 100 vertices, over doubly stochastic P."""
    A = np.triu(rng.random((100, 100)) < np.log(100) / 100, 1) * 1.0
    A, order, start = A + A.T, rng.permutation(100), np.full((100, 100), 0.01)
    B = A[order][:, order]

    def formula():
        P = cp.Variable((100, 100), value=start)
        rows = [P >= 0, P @ np.ones(100) == 1, P.T @ np.ones(100) == 1]
        return cp.Minimize(-cp.trace(A @ P @ B.T @ P.T)), rows

    def cost(P):
        return -np.vdot(A @ P @ B, P)

    def frank_wolfe(P):
        gradient = -2 * A @ P @ B
        move = np.eye(100)[linear_sum_assignment(gradient)[1]] - P
        slope, bend = np.vdot(gradient, move), cost(move)
        return P + move * (min(-slope / (2 * bend), 1) if bend > 0 else 1)

    return formula, lambda: settled(frank_wolfe, cost, start, 1000)


def structured_gain(_):
    """Lin, Fardad and Jovanović (2011): 50 masses on springs, each fed back its own two states."""
    one, zero = np.eye(50), np.zeros((50, 50))
    springs = np.eye(50, k=1) + np.eye(50, k=-1) - 2 * one
    A, B = np.block([[zero, one], [springs, zero]]), np.vstack([zero, one])
    pattern, start = np.hstack([one, one]), np.hstack([zero, one])

    def gramian(F):
        return solve_continuous_lyapunov((A - B @ F).T, -np.eye(100) - 10 * F.T @ F)

    def formula():
        gains = cp.Variable((2, 50), value=np.outer([0, 1], np.ones(50)))
        P = cp.Variable((100, 100), symmetric=True, value=(gramian(start) + gramian(start).T) / 2)
        F = cp.hstack([cp.diag(gains[0]), cp.diag(gains[1])])
        lyapunov = -np.eye(100) - 10 * F.T @ F == (A - B @ F).T @ P + P @ (A - B @ F)
        return cp.Minimize(cp.trace(B.T @ P @ B)), [lyapunov]

    def anderson_moore(F):
        L = solve_continuous_lyapunov(A - B @ F, -B @ B.T)
        target, best = B.T @ gramian(F) @ L / 10, 0 * F
        for k, own in enumerate(pattern > 0):
            best[k, own] = np.linalg.solve(L[np.ix_(own, own)], target[k, own])
        return (F + best) / 2

    return formula, lambda: settled(anderson_moore, lambda F: np.trace(B.T @ gramian(F) @ B), start)


def risk_parity(rng):
    """Maillard, Roncalli and Teiletche (2010): equal risk from 13 assets, here capped at 10%."""
    loadings = rng.uniform(0, 0.15, (13, 3))
    S, start = (
        loadings @ loadings.T + np.diag(rng.uniform(0.03, 0.25, 13) ** 2),
        np.full(13, 1 / 13),
    )

    def formula():
        x = cp.Variable(13, value=start)
        risks = cp.multiply(x, S @ x)
        cost = sum((risks[i] - risks[j]) ** 2 for i in range(13) for j in range(13))
        return cp.Minimize(cost), [cp.sum(x) == 1, x >= 0, x <= 0.1]

    def step(x):
        risks, jacobian = x * (S @ x), np.diag(S @ x) + x[:, None] * S
        u = x - (risks - risks.mean()) @ jacobian / np.sum(jacobian**2)
        return (u - brentq(lambda t: (u - t).clip(0, 0.1).sum() - 1, -1, 1)).clip(0, 0.1)

    return formula, lambda: settled(step, lambda x: 2 * 13**2 * np.var(x * (S @ x)), start)


PAPERS = (
    wirtinger_flow,
    localisation,
    sum_rate,
    hybrid_precoding,
    penalised_decomposition,
    symmetric_nmf,
    archetypes,
    graph_matching,
    structured_gain,
    risk_parity,
)

if __name__ == "__main__":
    parts = {part.__name__: part for part in PAPERS}
    args = arguments(__doc__, list(parts), needs_data=False)
    header(*COLUMNS)
    for name in args.parts:
        formula, loop = parts[name](np.random.default_rng(0))
        beside(name, lambda formula=formula: solved(*formula()), loop)
