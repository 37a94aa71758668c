"""The sandwich's quality: thickness and bound, minimum zones, and novelty detection."""

import numpy as np
from common import arguments, header, row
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


def thickness(_):
    header("Data", "k", "PCA", "Sandwich", "Lower bound", "Status")
    for name, X, ranks in [
        ("iris", datasets.load_iris().data, (1, 2, 3)),
        ("wine, standardised", scale(datasets.load_wine().data), (2, 5, 12)),
        ("breast cancer, standardised", scale(datasets.load_breast_cancer().data), (2, 10)),
        ("digits", datasets.load_digits().data, (2, 10)),
        ("500×10 Gaussian", np.random.default_rng(0).standard_normal((500, 10)), (9,)),
    ]:
        for k in ranks:
            pca, model = PCA(k).fit(X), so.Sandwich(k).fit(X)
            worst = 2 * np.linalg.norm(X - pca.inverse_transform(pca.transform(X)), axis=1).max()
            sizes = (f"{size:.5g}" for size in (worst, model.thickness_, model.lower_bound_))
            row(name, k, *sizes, model.result_.status)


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


def novelty(data):
    header(
        "ROC AUC",
        "Sandwich, k = 20",
        "k = 80",
        "OneClassSVM",
        "IsolationForest",
        "Kernel PCA",
        "5 neighbours",
    )
    table = []
    for path in sorted((data / "odds").glob("*.npz")):
        X, y = (np.load(path)[key] for key in "Xy")
        normal = np.random.default_rng(0).permutation(np.flatnonzero(y == 0))
        train = np.isin(np.arange(len(y)), normal[: min(len(normal) // 2, 400)])
        X = StandardScaler().fit(X[train]).transform(X)
        known, new, gamma = X[train], X[~train], 1 / X.shape[1]
        scores = [
            *(so.Sandwich(k, kernel="rbf").fit(known).distance(new) for k in (20, 80)),
            -OneClassSVM(gamma=gamma).fit(known).score_samples(new),
            -IsolationForest(random_state=0).fit(known).score_samples(new),
            kernel_pca_errors(known, new, gamma),
            NearestNeighbors().fit(known).kneighbors(new)[0].mean(axis=1),
        ]
        table.append([roc_auc_score(y[~train], each) for each in scores])
        row(path.stem, *(f"{auc:.3f}" for auc in table[-1]))
    row("Mean", *(f"{auc:.3f}" for auc in np.mean(table, axis=0)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (thickness, zones, novelty)}
    args = arguments(__doc__, parts)
    for name in args.parts:
        parts[name](args.data)
