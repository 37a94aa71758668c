"""RLMNN's accuracy one ingredient at a time, beside peers that get the same features."""

import numpy as np
import protocols
from common import arguments, header, percent, row
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sandwich_opt as so

# The protocol, and the d and p of the paper's algorithm, which has no defaults.
TASKS = {
    "traffic": (protocols.traffic_patches, 40, 10),
    "pubfig": (protocols.pubfig, 40, 1),
    "osr": (protocols.osr, 40, 1),
    "eth80": (protocols.eth80, 30, 5),
    "eth80-histograms": (protocols.eth80_histograms, 30, 5),
    "yale": (protocols.yale, 40, 2),
    "vowels": (protocols.vowels, 12, 2),
}
OFF = ["sqrt", "standardize", "decorrelate", "affine", "soft", "residual_test"]
NEAREST = {"classifier": "nearest"}
STAGES = {
    "Plain": so.RLMNN(strength=np.inf, whiten=0, **NEAREST, **dict.fromkeys(OFF, False)),
    "+ representation": so.RLMNN(strength=np.inf, whiten=0, **NEAREST),
    "+ start": so.RLMNN(strength=np.inf, **NEAREST),
    "+ descent": so.RLMNN(**NEAREST),
    "+ classifier (the default)": so.RLMNN(),
    "The default without descent": so.RLMNN(strength=np.inf),
}
SHRINKAGES = [0.01, 0.1, 0.3, 0.6, 0.9]


def features(unlearned, sets):
    """What RLMNN has before descent: the scaled vector, or a set's embedded projector."""
    if len(sets[0]) == 1:
        return unlearned._encoder.scaling(np.vstack(sets))
    return unlearned.transform(sets)


def peers(known):
    """Each tunes itself on the training data. PCA only rotates, which makes LDA quicker."""
    lda = GridSearchCV(LDA(solver="lsqr"), {"shrinkage": SHRINKAGES}, cv=4)
    gammas = np.array([0.03, 0.1, 0.3, 1, 3]) / np.median(pairwise_distances(known) ** 2)
    svm = GridSearchCV(SVC(), {"C": [1, 10, 100, 1000], "gamma": gammas}, cv=4)
    return make_pipeline(PCA(), lda), make_pipeline(PCA(), svm)


def classification(name, data):
    (protocol, d, p), found, moved = TASKS[name], [], []
    for train, y, test, truth in protocol(data):
        models = [clone(m).fit(train, y) for m in (so.RLMNN.as_printed(d, p), *STAGES.values())]
        known, new = (features(models[-1], sets) for sets in (train, test))
        rivals = [peer.fit(known, y).score(new, truth) for peer in peers(known)]
        found.append([model.score(test, truth) for model in models] + rivals)
        moved.append(np.isfinite(models[-2].strength_))
    row(name, *map(percent, np.transpose(found)), f"{sum(moved)} of {len(moved)}")


def verification(data):
    """No classifier takes part, and an SVM gives no distance between new people."""
    found, moved = [], []
    for train, y, test, truth in protocols.verification(data):
        models = [so.RLMNN.as_printed(40, 1), *(list(STAGES.values())[i] for i in (0, 2, 4))]
        models = [clone(model).fit(train, y) for model in models]
        curves = [model.verify(test, truth) for model in models]
        known, new = (features(models[2], sets) for sets in (train, test))
        lda = GridSearchCV(LDA(solver="eigen"), {"shrinkage": SHRINKAGES}, cv=4)
        i, j = np.triu_indices(len(truth), 1)
        for peer, metric in (lda, "cosine"), (so.LMNN(), "euclidean"):
            peer = make_pipeline(StandardScaler(with_std=False), peer).fit(known, y)
            distances = pairwise_distances(peer.transform(new), metric=metric)
            curves.append(so.Verification.of(distances[i, j], truth[i] == truth[j]))
        found.append([1 - curve.eer for curve in curves])
        moved.append(np.isfinite(models[-1].strength_))
    stages = "As printed", "Plain", "+ representation", "+ descent (the default)"
    header("1 − EER", *stages, "LDA, cosine", "LMNN", "Moved")
    row("pubfig900", *map(percent, np.transpose(found)), f"{sum(moved)} of {len(moved)}")


if __name__ == "__main__":
    args = arguments(__doc__, [*TASKS, "verification"])
    header("Data", "As printed", *STAGES, "LDA", "RBF SVM", "Moved")
    for name in args.parts:
        if name in TASKS:
            classification(name, args.data)
    if "verification" in args.parts:
        verification(args.data)
