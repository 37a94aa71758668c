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
    parts = {part.__name__: part for part in (thickness, zones, novelty, novelty_again)}
    args = arguments(__doc__, parts)
    for name in args.parts:
        parts[name](args.data)
