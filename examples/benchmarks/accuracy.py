"""RLMNN's accuracy one ingredient at a time, beside peers that get the same features."""

import tracemalloc
from time import process_time

import numpy as np
import protocols
from common import arguments, header, percent, row
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import ParameterGrid, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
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
SHRINKAGES = {"shrinkage": [0.01, 0.1, 0.3, 0.6, 0.9]}


def moved(models):
    return f"{sum(np.isfinite(model.strength_) for model in models)} of {len(models)}"


def stages(data, names=TASKS):
    header("Data", *STAGES, "Descent chosen")
    for name in names:
        found, default = [], []
        for train, y, test, truth in TASKS[name][0](data):
            models = [clone(model).fit(train, y) for model in STAGES.values()]
            found.append([model.score(test, truth) for model in models])
            default.append(models[4])
        row(name, *map(percent, np.transpose(found)), moved(default))


def features(train, y, test):
    """What RLMNN has before descent: the scaled vector, or a set's embedded projector."""
    model = so.RLMNN(strength=np.inf, **NEAREST).fit(train, y)
    if len(train[0]) == 1:  # less the appended constant
        return [model._encoder.scaling(np.vstack(sets))[:, :-1] for sets in (train, test)]
    known = model.transform(train)
    rotation = PCA().fit(known)  # it loses nothing, and makes LDA quicker
    return [rotation.transform(each) for each in (known, model.transform(test))]


def tuned(peer, grid, folds):
    def accuracy(settings):
        model = clone(peer).set_params(**settings)
        return sum(model.fit(known, y).score(new, truth) for known, new, y, truth in folds)

    return clone(peer).set_params(**max(ParameterGrid(grid), key=accuracy))


def rivals(train, y, known):
    """The features depend on the labels, so each fold makes its own."""
    folds = [
        (*features([train[i] for i in a], y[a], [train[i] for i in b]), y[a], y[b])
        for a, b in StratifiedKFold(4).split(y, y)
    ]
    lda = LDA(solver="lsqr", shrinkage="auto")  # it standardises, which suits only real features
    gammas = np.array([0.03, 0.1, 0.3, 1, 3]) / np.median(pairwise_distances(known) ** 2)
    svm = tuned(SVC(), {"C": [1, 10, 100, 1000], "gamma": gammas}, folds)
    return lda if len(train[0]) == 1 else tuned(lda, SHRINKAGES, folds), svm


def peers(data, names=TASKS):
    header("Data", "Shrinkage LDA", "RBF SVM")
    for name in names:
        found = []
        for train, y, test, truth in TASKS[name][0](data):
            known, new = features(train, y, test)
            found.append([each.fit(known, y).score(new, truth) for each in rivals(train, y, known)])
        row(name, *map(percent, np.transpose(found)))


def printed(data, names=("traffic", "pubfig", "osr")):
    header("Data (d, p)", "As printed")
    for name in names:
        protocol, *size = TASKS[name]
        model = so.RLMNN.as_printed(*size)
        found = [model.fit(*split[:2]).score(*split[2:]) for split in protocol(data)]
        row(f"{name} {tuple(size)}", percent(found))


def verification(data):
    """No classifier takes part, and an SVM gives no distance between new people."""
    found, defaults = [], []
    for train, y, test, truth in protocols.verification(data):
        models = [clone(list(STAGES.values())[index]).fit(train, y) for index in (0, 2, 4)]
        curves = [model.verify(test, truth) for model in models]
        (known, new), (i, j) = features(train, y, test), np.triu_indices(len(truth), 1)
        lda = LDA(solver="eigen", shrinkage="auto")
        for peer, metric in (lda, "cosine"), (so.LMNN(), "euclidean"):
            distances = pairwise_distances(peer.fit(known, y).transform(new), metric=metric)
            curves.append(so.Verification.of(distances[i, j], truth[i] == truth[j]))
        found.append([1 - curve.eer for curve in curves])
        defaults.append(models[-1])
    ours = "Plain", "+ representation", "+ descent (the default)"
    header("1 − EER", *ours, "LDA, cosine", "LMNN", "Descent chosen")
    row("pubfig900", *map(percent, np.transpose(found)), moved(defaults))


def calibration(data, names=("pubfig", "osr", "eth80", "vowels")):
    header("Data", "Accuracy", "Mean confidence", "Calibration error")
    for name in names:
        confidence, right = [], []
        for train, y, test, truth in TASKS[name][0](data):
            chances = so.RLMNN().fit(train, y).predict_proba(test)
            confidence.extend(chances.max(axis=1))
            right.extend(chances.argmax(axis=1) == truth)
        excess = (np.array(confidence) - right)[np.argsort(confidence)]
        error = np.mean([abs(tenth.mean()) for tenth in np.array_split(excess, 10)])
        row(name, *(percent([np.mean(each)]) for each in (right, confidence, error)))


def rows(_):
    def gaussians(n, seed):
        y = np.arange(n) % 2
        return np.random.default_rng(seed).standard_normal((n, 8)) + 1.5 * y[:, None] / 8**0.5, y

    neighbours = make_pipeline(so.LMNN(), KNeighborsClassifier(101))
    header("Rows", "Logistic regression", "RLMNN", "Seconds, MB", "LMNN", "Seconds, MB")
    for n in (2_000, 2_001, 20_000):
        train, test = gaussians(n, 20), gaussians(20_000, 21)
        cells = [percent([LogisticRegression().fit(*train).score(*test)])]
        for model in (so.RLMNN(), neighbours):
            start = process_time()
            model.fit(*train)
            seconds = process_time() - start
            tracemalloc.start()
            model.fit(*train)
            megabytes = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            cells += [percent([model.score(*test)]), f"{seconds:.2g}, {megabytes:.0f}"]
        row(f"{n:,}", *cells)


if __name__ == "__main__":
    parts = stages, peers, printed, verification, calibration, rows
    tables = {each.__name__: each for each in parts}
    args = arguments(__doc__, tables)
    for name in args.parts:
        tables[name](args.data)
