"""Proofs from the formula: what they cost, how tight they are, and what their rounding gains."""

from time import process_time

import cvxpy as cp
import numpy as np
from collection import IN_NUMPY, hock_schittkowski
from common import arguments, header, row
from scipy import sparse
from scipy.spatial.transform import Rotation

import sandwich_opt as so


def rotation_averaging(n, rng):
    """A ring and random chords, 4n in all, with 0.05 radians of noise about each axis."""
    truth = Rotation.random(n, rng).as_matrix()
    pairs = [(i, (i + 1) % n) for i in range(n)]
    pairs += [rng.choice(n, 2, replace=False) for _ in range(3 * n)]
    noise = Rotation.from_rotvec(0.05 * rng.standard_normal((4 * n, 3))).as_matrix()
    R = [so.Rotation((3, 3)) for _ in range(n)]
    terms = [
        cp.sum_squares(R[i] @ (truth[i].T @ truth[j] @ error) - R[j])
        for (i, j), error in zip(pairs, noise, strict=True)
    ]
    return so.Problem(cp.Minimize(cp.sum(terms)))


def max_cut(n, rng):
    """A random graph of mean degree 12, and rows of length 20."""
    edges = sparse.triu(sparse.random_array((n, n), density=12 / n, rng=rng), 1) > 0
    laplacian = sparse.csgraph.laplacian((edges + edges.T).astype(float)).tocsr()
    V = so.UnitRows((n, 20))
    return so.Problem(cp.Maximize(cp.sum(cp.multiply(V, laplacian @ V)) / 4))


def sphere(n, rng):
    A, x = rng.standard_normal((n, n)), so.Orthonormal(n)
    return so.Problem(cp.Minimize(x @ (A + A.T) @ x + rng.standard_normal(n) @ x))


def pca(n, rng):
    X, W = rng.standard_normal((2 * n, n)) / np.arange(1, n + 1) ** 0.5, so.Orthonormal((n, 5))
    return so.Problem(cp.Maximize(cp.trace(W.T @ (X.T @ X) @ W)))


def timed(work):
    began = process_time()
    return work(), process_time() - began


def multipliers(args):
    header("Formula", "Size", "Status", "Relative gap", "Solve (s)", "With the proof", "Ratio")
    sizes = {rotation_averaging: (100, 1000), max_cut: (200, 2000), sphere: (500,), pca: (300,)}
    for make, n in ((each, n) for each in sizes for n in sizes[each]):
        problem = make(n, np.random.default_rng(0))
        runs = [
            timed(lambda p=problem, c=certify: p.solve(warm_start=False, certify=c))
            for certify in (False, True) * 3
        ]
        (plain, whole), result = np.reshape([t for _, t in runs], (3, 2)).min(axis=0), runs[-1][0]
        gap, ratio = f"{result.gap / abs(result.objective):.0e}", f"{whole / plain:.1f}"
        row(make.__name__, n, result.status, gap, f"{plain:.2f}", f"{whole:.2f}", ratio)


def is_nonconvex_quadratic(published):
    """By second differences of the published text, so that the toolkit has no say in it."""
    rng, n = np.random.default_rng(0), len(published.start)
    parts = [(published.objective, "<=")]
    parts += [(f"({a}) - ({b})", relation) for a, relation, b in published.constraints]
    is_convex = True
    for text, relation in parts:
        code, hessians = compile(text, "", "eval"), []
        for x in rng.uniform(1, 3, (2, n)):
            steps = np.vstack([np.zeros(n), np.eye(n)])
            v = np.array(
                [[published.read(code, x + a + b, IN_NUMPY) for a in steps] for b in steps]
            )
            hessians.append(v[1:, 1:] - v[1:, :1] - v[:1, 1:] + v[0, 0])
        noise = 1e-12 * np.abs(v).max()
        if not np.abs(hessians[0] - hessians[1]).max() <= noise:
            return False
        least, most = np.linalg.eigvalsh(hessians[0])[[0, -1]]
        is_convex &= (relation == ">=" or least >= -noise) and (relation == "<=" or most <= noise)
    return not is_convex


def published(args):
    header(
        "Problem", "Reference", "Objective", "Bound", "Status", "`relaxation()`", "Seconds", "Note"
    )
    counts = np.zeros(4, dtype=int)
    for each in filter(is_nonconvex_quadratic, hock_schittkowski(args.data)):
        relaxation = each.problem()[0].relaxation()
        try:
            value = relaxation.solve("CLARABEL")
        except cp.SolverError:
            value = np.nan
        result, seconds = timed(lambda e=each: e.problem()[0].solve(certify=True))
        best = min(each.reference, result.objective)
        near = best - 1e-3 * max(abs(best), 1e-3)
        counts += 1, value >= near, result.lower_bound >= near, result.status == "optimal"
        cells = (f"{v:.7g}" for v in (each.reference, result.objective, result.lower_bound))
        row(each.name, *cells, result.status, f"{value:.7g}", f"{seconds:.2f}", result.notes[-1])
    print(
        "\nOf {}: relaxation() within 0.1%, {}; the bound within 0.1%, {}; OPTIMAL, {}".format(
            *counts
        )
    )


def beamforming(args):
    """The least power with which 32 antennas reach each of 100 users."""
    import dccp

    header("Instance", "dccp", "Seconds", "One start", "`certify=True`", "Seconds", "Bound")
    found = []
    for seed in range(10):
        H = np.random.default_rng(seed).standard_normal((100, 32, 2)) @ [1, 1j] / np.sqrt(2)
        w = cp.Variable(32, complex=True)
        problem = so.Problem(cp.Minimize(cp.sum_squares(w)), [cp.abs(H.conj() @ w) >= 1])
        local = problem.solve(warm_start=False).objective
        result, seconds = timed(lambda p=problem: p.solve(warm_start=False, certify=True))
        v = cp.Variable(64)  # dccp takes only real variables
        parts = cp.vstack([np.hstack([H.real, H.imag]) @ v, np.hstack([-H.imag, H.real]) @ v])
        peer = cp.Problem(cp.Minimize(cp.sum_squares(v)), [cp.norm(parts, axis=0) >= 1])
        _, spent = timed(lambda p=peer, s=seed: dccp.dccp(p, seed=s, solver="CLARABEL"))
        power = v.value @ v.value / np.sum(parts.value**2, axis=0).min()
        found.append([power, spent, local, result.objective, seconds, result.lower_bound])
        row(seed, *(f"{each:.4f}" for each in found[-1]))
    row("mean", *(f"{each:.4f}" for each in np.mean(found, axis=0)))


def weights(args):
    header("Objective", "Status", "Value", "Bound", "Seconds", "The built-in fit's")
    faces, cube = (
        np.load(args.data / "pubfig.npz"),
        np.load(args.data / "hsi_san_diego.npz")["cube"],
    )
    classes = [faces["y"] == each for each in np.unique(faces["y"])]

    def fair(R):
        return cp.max(cp.hstack([cp.sum_squares(R[rows]) / rows.sum() for rows in classes]))

    def worst(R):
        return cp.sum_largest(cp.sum(cp.square(R), axis=1), 500) / 500

    pixels = cube.reshape(-1, cube.shape[-1]) / 1000
    for objective, X, k, nu in ((fair, faces["X"], 5, 0), (worst, pixels, 3, 0.05)):
        _, plain = timed(lambda X=X, k=k, nu=nu: so.Sandwich(k, nu=nu).fit(X))
        model = so.Sandwich(k, objective=objective)
        result, seconds = timed(lambda m=model, X=X: m.fit(X).result_)
        values = (f"{each:.6g}" for each in (result.objective, result.lower_bound))
        row(objective.__name__, result.status, *values, f"{seconds:.2f}", f"{plain:.2f}")


PARTS = {each.__name__: each for each in (multipliers, published, beamforming, weights)}

if __name__ == "__main__":
    args = arguments(__doc__, PARTS)
    for name in args.parts:
        PARTS[name](args)
