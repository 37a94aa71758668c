"""Rebuild Table 1 of the RLMNN paper, with three more data sets and a verification task."""

import numpy as np
import protocols
from common import arguments, header, percent, row
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sandwich_opt as so

# The subspace dimension p, a small d for the columns that need one, and the paper's accuracy.
TASKS = {
    "traffic": (10, 40, "94.35"),
    "pubfig": (1, 40, "82.75"),
    "osr": (1, 40, "78.83"),
    "eth80": (5, 30, ""),
    "yale": (2, 40, ""),
    "vowels": (2, 12, ""),
}


def overlaps(first, second):
    """The projection kernel ‖HᵢᵀHⱼ‖²."""
    products = np.tensordot(first, second, (2, 2))
    return np.sum(products**2, axis=(1, 3))


def accuracies(train, y, test, truth, p, d):
    known, new = (so.Subspaces(p, "squared").fit_transform(sets) for sets in (train, test))
    yield np.mean(y[overlaps(new, known).argmax(axis=1)] == truth)
    start = so.RLMNN(d, p, loss="squared", strength=np.inf, whiten=0, classifier="nearest")
    yield start.fit(train, y).score(test, truth)
    svm = GridSearchCV(SVC(kernel="precomputed"), {"C": np.geomspace(0.1, 1e4, 6)}, cv=3)
    yield svm.fit(overlaps(known, known), y).score(overlaps(new, known), truth)
    # LMNN takes vectors, so each set becomes its frames' mean and spread.
    known, new = ([np.r_[s.mean(axis=0), s.std(axis=0)] for s in sets] for sets in (train, test))
    lmnn = make_pipeline(
        PCA(min(d, len(known) - 1), random_state=0), so.LMNN(), KNeighborsClassifier(3)
    )
    yield lmnn.fit(known, y).score(new, truth)
    for model in (
        so.RLMNN.as_printed(d, p),
        so.RLMNN(d, p, classifier="nearest"),
        so.RLMNN(d, p),
        so.RLMNN(subspace_dim=p),
    ):
        yield model.fit(train, y).score(test, truth)


def verification(data):
    file, found = np.load(data / "pubfig900_attributes.npz"), []
    for seed in range(5):
        train = np.isin(file["y"], np.random.default_rng(seed).permutation(60)[:30])
        X, y = StandardScaler().fit(file["X"][train]).transform(file["X"]), file["y"]
        models = (
            so.RLMNN(73, 1, strength=np.inf, whiten=0),
            so.RLMNN(40, 1, strength=np.inf, whiten=0),
            so.LMNN(),
            so.RLMNN.as_printed(40, 1),
            so.RLMNN(subspace_dim=1, classifier="nearest"),
            so.RLMNN(subspace_dim=1, strength=1e-4, whiten=0),
        )
        found.append(
            [1 - m.fit(X[train], y[train]).verify(X[~train], y[~train]).eer for m in models]
        )
    header("1 − EER", "Unlearned", "PCA start", "LMNN", "As printed", "Ours", "Ours, strength 10⁻⁴")
    row("pubfig900", *map(percent, np.transpose(found)))


if __name__ == "__main__":
    args = arguments(__doc__, [*TASKS, "verification"])
    header(
        "Data (p, d)",
        "Unlearned",
        "PCA start",
        "SVM",
        "LMNN",
        "As printed",
        "Ours, nearest",
        "Ours",
        "Ours, default d",
        "Paper",
    )
    for name in (part for part in args.parts if part in TASKS):
        (p, d, paper), found = TASKS[name], []
        for train, y, test, truth in getattr(protocols, name)(args.data):
            if name == "traffic":
                train, test = map(so.SpaceTimePatches().transform, (train, test))
            found.append(list(accuracies(train, y, test, truth, p, d)))
        row(f"{name} ({p}, {d})", *map(percent, np.transpose(found)), paper)
    if "verification" in args.parts:
        verification(args.data)
