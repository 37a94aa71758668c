"""The sandwich's quality: thickness and bound, minimum zones, and novelty detection."""

from time import process_time

import cvxpy as cp
import numpy as np
from common import arguments, header, row
from scipy.special import erf
from scipy.stats import ortho_group
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import KernelCenterer, StandardScaler, scale
from sklearn.svm import OneClassSVM

import sandwich_opt as so

# Computed by two independent methods that agree.
ZONES = {
    "flatness_cmm_004": 0.1200386,
    "flatness_cmm_007": 0.106210672,
    "flatness_cmm_plexi_005": 0.1558889,
    "flatness_ogp_atlas": 0.103700102,
    "roundness_24pt": 0.038230944,
    "roundness_100pt": 0.957419946,
    "roundness_talyrond_3600pt": 18.5901989,
}


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


TABLE = [
    ("iris", datasets.load_iris().data, (1, 2, 3)),
    ("wine, standardised", scale(datasets.load_wine().data), (2, 5, 12)),
    ("breast cancer, standardised", scale(datasets.load_breast_cancer().data), (2, 10)),
    ("digits", datasets.load_digits().data, (2, 10)),
    ("500×10 Gaussian", gaussian(500, 10), (9,)),
]


def timed(work, *args):
    began = process_time()
    return work(*args), process_time() - began


def thickness(_):
    header("Data", "k", "PCA", "Sandwich", "Lower bound", "Status")
    for name, X, ranks in TABLE:
        for k in ranks:
            pca, model = PCA(k).fit(X), so.Sandwich(k).fit(X)
            worst = 2 * np.linalg.norm(X - pca.inverse_transform(pca.transform(X)), axis=1).max()
            sizes = (f"{size:.5g}" for size in (worst, model.thickness_, model.lower_bound_))
            row(name, k, *sizes, model.result_.status)


def proofs(_):
    ways = {"certificate": "sdp"}, {"certificate": "moments"}, {"method": "exact"}
    header("Gap", "k", "Default", *(f'`"{name}"`' for way in ways for name in way.values()))
    for name, X, ranks in TABLE:
        for k in ranks:
            cells = []
            for settings in ({}, *ways):
                try:
                    model, seconds = timed(so.Sandwich(k, **settings).fit, X)
                    gap = "proved" if model.result_.status == "OPTIMAL" else f"{model.gap_:.2%}"
                    cells.append(
                        f"{gap}, {seconds:.2g} s" if seconds < 10 else f"{gap}, {seconds:.0f} s"
                    )
                except ValueError:
                    cells.append("refused")
            row(name, k, *cells)


def variants(data):
    X = scale(np.load(data / "pubfig900_attributes.npz")["X"].astype(float))
    header("PubFig-900, k = 5", "Objective", "Status", "Seconds", "Times the plain fit's")
    times = []
    for name, settings in {
        "Plain": {},
        '`Bound("l21", 12)`': {"terms": [so.Bound("l21", 12)]},
        "The mean of the 45 largest distances": {
            "objective": lambda R: cp.sum_largest(cp.norm(R, axis=1), 45) / 45
        },
    }.items():
        runs = [timed(so.Sandwich(5, **settings).fit, X) for _ in range(3)]
        times.append(min(seconds for _, seconds in runs))
        result, ratio = runs[0][0].result_, times[-1] / times[0]
        row(name, f"{result.objective:.4g}", result.status, f"{times[-1]:.1f}", f"{ratio:.1f}")


def planted(_):
    shapes = (300, 15), (1000, 30), (2000, 50)
    header("Found, of 10", *("{:,}×{}".format(*shape) for shape in shapes))
    for name, plant in [
        ("±1", np.sign),
        ("±1, with 80% on one side", lambda x: np.sign(x + 0.84)),
        ("Uniform, of variance 1", lambda x: erf(x / 2**0.5) * 3**0.5),
    ]:
        cells = []
        for shape in shapes:
            found, times = 0, []
            for seed in range(100, 110):
                X, turn = gaussian(*shape, seed=seed), ortho_group.rvs(shape[1], random_state=seed)
                X[:, 0] = plant(X[:, 0])
                model, seconds = timed(so.Slab().fit, X @ turn)
                found += model.thickness_ < 1.0005 * np.ptp(X[:, 0])
                times.append(seconds)
            cells.append(f"{found}, {np.mean(times):.2f} s")
        row(name, *cells)


def nist(data):
    header("NIST set", "Minimum zone", "Least squares", "Gap", "Relative error of the diameter")
    measures = {"cyl": so.metrology.cylindricity, "sph": so.metrology.sphericity}
    for path in sorted((data / "metrology" / "nist").glob("*.ds")):
        zone = measures.get(path.stem[:3], so.metrology.roundness)(np.loadtxt(path, skiprows=1))
        error = zone.least_squares_diameter / np.loadtxt(path.with_suffix(".fit"))[-1] - 1
        gap = "proved" if zone.status == "OPTIMAL" else f"{1 - zone.lower_bound / zone.width:.0e}"
        widths = (f"{width:.7g}" for width in (zone.width, zone.least_squares_width))
        row(path.stem, *widths, gap, f"{abs(error):.0e}")


def million(_):
    header("10⁶ points", "Seconds", "Times flatness's", "Status")
    rng, turn = np.random.default_rng(0), ortho_group.rvs(3, random_state=0)
    (u, v), noise = rng.random((2, 10**6)), rng.normal(0, 0.002, 10**6)
    ring = np.c_[np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)]
    r = (20 + 0.01 * np.sin(6 * np.pi * u) + noise)[:, None]
    times = []
    for name, kind, points in [
        ("Plate", "flatness", np.c_[300 * u, 300 * v, r]),
        ("Ring", "roundness", np.c_[r * ring, noise]),
        ("Ball", "sphericity", r * np.c_[np.sin(3 * v)[:, None] * ring, np.cos(3 * v)]),
        ("Long shaft", "cylindricity", np.c_[r * ring, 500 * v]),
        ("Short bore", "cylindricity", np.c_[r * ring, 4 * v]),
        (
            "Quarter of a shaft",
            "cylindricity",
            np.c_[r * np.c_[np.cos(1.6 * u), np.sin(1.6 * u)], 50 * v],
        ),
    ]:
        runs = [timed(getattr(so.metrology, kind), points @ turn + 100) for _ in range(3)]
        times.append(min(seconds for _, seconds in runs))
        row(f"{name}, {kind}", f"{times[-1]:.2f}", f"{times[-1] / times[0]:.1f}", runs[0][0].status)


def zones(data):
    header("File", "Minimum zone", "Least squares", "Worst relative error", "Status")
    for name, known in ZONES.items():
        points = np.loadtxt(data / "metrology" / f"{name}.csv", delimiter=",", skiprows=1)
        if name.startswith("flatness"):
            found = [so.metrology.flatness(points, solver=s) for s in ("SCS", "OSQP", "CLARABEL")]
        else:
            found = [so.metrology.roundness(points)]
        error = max(abs(zone.width / known - 1) for zone in found)
        statuses = ", ".join({zone.status for zone in found})
        row(
            name,
            f"{found[0].width:.7g}",
            f"{found[0].least_squares_width:.7g}",
            f"{error:.0e}",
            statuses,
        )
    file = np.load(data / "metrology" / "nist_circle2d.npz")
    found = [so.metrology.roundness(p) for p in np.split(file["points"], file["offsets"][1:-1])]
    known = file["minimum_zone_computed"]
    errors = np.abs([zone.width for zone in found] - known) / np.maximum(known, 1e-6)
    row(
        f"{len(found)} NIST circles",
        "",
        "",
        f"{errors.max():.0e}",
        ", ".join({z.status for z in found}),
    )


def kernel_pca_errors(train, test, gamma, k=20):
    gram, cross = rbf_kernel(train, gamma=gamma), rbf_kernel(test, train, gamma=gamma)
    centerer = KernelCenterer().fit(gram)
    values, vectors = np.linalg.eigh(centerer.transform(gram))
    scores = centerer.transform(cross) @ (vectors[:, -k:] / np.sqrt(values[-k:]))
    return -2 * cross.mean(axis=1) - np.sum(scores**2, axis=1)


def outlier_splits(path, seeds):
    """Half the normal points, at most 400, to train on; the other points, and their labels."""
    X, y = (np.load(path)[key] for key in "Xy")
    for seed in seeds:
        normal = np.random.default_rng(seed).permutation(np.flatnonzero(y == 0))
        train = np.isin(np.arange(len(y)), normal[: min(len(normal) // 2, 400)])
        scaled = StandardScaler().fit(X[train]).transform(X)
        yield scaled[train], scaled[~train], y[~train] == 1


def detect(known, new, outlier):
    """Each model's AUC; then the false alarms and detections of ours and of 5 neighbours."""
    model = so.Sandwich("auto", kernel="rbf", contamination=0.05).fit(known)
    neighbors, gamma = NearestNeighbors().fit(known), 1 / known.shape[1]
    scores = [
        -model.decision_function(new),
        neighbors.kneighbors(new)[0].mean(axis=1),
        so.Sandwich(20, kernel="rbf").fit(known).distance(new),
        -OneClassSVM(gamma=gamma).fit(known).score_samples(new),
        -IsolationForest(random_state=0).fit(known).score_samples(new),
        kernel_pca_errors(known, new, gamma),
    ]
    flags = scores[0] > 0, scores[1] > np.quantile(neighbors.kneighbors()[0].mean(axis=1), 0.95)
    rates = [each[which].mean() for each in flags for which in (~outlier, outlier)]
    return [roc_auc_score(outlier, each) for each in scores] + rates


def novelty(data, seeds=range(5)):
    table = {
        path.stem: np.mean([detect(*split) for split in outlier_splits(path, seeds)], axis=0)
        for path in sorted((data / "odds").glob("*.npz"))
    }
    table["Mean"] = np.mean(list(table.values()), axis=0)
    peers = "OneClassSVM", "IsolationForest", "Kernel PCA"
    header("ROC AUC", 'Sandwich, "auto"', "5 neighbours", "Sandwich, k = 20", *peers)
    for name, figures in table.items():
        row(name, *(f"{auc:.3f}" for auc in figures[:6]))
    header("Percent", "False alarms", "Detections", "5 neighbours: false alarms", "Detections")
    for name, figures in table.items():
        row(name, *(f"{100 * rate:.1f}" for rate in figures[6:]))


def novelty_again(data):
    novelty(data, range(100, 105))


if __name__ == "__main__":
    every = thickness, variants, proofs, planted, zones, nist, million, novelty, novelty_again
    parts = {part.__name__: part for part in every}
    args = arguments(__doc__, parts)
    for name in args.parts:
        parts[name](args.data)
