"""The evaluation protocols. Each yields (training sets, labels, test sets, labels) for a split."""

import numpy as np

import sandwich_opt as so

SEEDS = range(10)  # the defaults were designed on seeds from 100


def _split(sets, y, train):
    pick = lambda mask: [sets[i] for i in np.flatnonzero(mask)]  # noqa: E731
    return pick(train), y[train], pick(~train), y[~train]


def _some_of_each(y, count, rng):
    train = np.zeros(len(y), dtype=bool)
    for label in np.unique(y):
        train[rng.permutation(np.flatnonzero(y == label))[:count]] = True
    return train


def _ragged(file):
    return np.split(file["frames"].astype(float), file["offsets"][1:-1])


def _vectors(path):
    file = np.load(path)
    X, y = file["X"].astype(float), file["y"]
    for seed in SEEDS:
        yield _split(X[:, None], y, _some_of_each(y, 30, np.random.default_rng(seed)))


def pubfig(data):
    return _vectors(data / "pubfig.npz")


def osr(data):
    return _vectors(data / "osr_gist_recomputed.npz")


def traffic(data):
    file = np.load(data / "ucsd_traffic_24.npz")
    clips = _ragged(file)
    for test in file["test_mask"]:
        yield _split(clips, file["y"], ~test.astype(bool))


def _described(splits, representation):
    for train, y, test, truth in splits:
        yield representation.transform(train), y, representation.transform(test), truth


def traffic_patches(data):
    return _described(traffic(data), so.SpaceTimePatches())


def eth80_histograms(data):
    return _described(eth80(data, "X32"), so.GradientHistograms())


def eth80(data, key="X20"):
    file = np.load(data / "eth80.npz")
    sets, y = file[key].astype(float), file["y"]
    for seed in SEEDS:
        yield _split(sets, y, _some_of_each(y, 5, np.random.default_rng(seed)))


def yale(data):
    file = np.load(data / "extyaleb_32.npz")
    X, person = file["X"].reshape(-1, 1024).astype(float), file["y"]
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        groups = [rng.permutation(np.flatnonzero(person == p)) for p in np.unique(person)]
        rows = np.vstack([g[: len(g) // 3 * 3].reshape(-1, 3) for g in groups])
        y = person[rows[:, 0]]
        yield _split(X[rows], y, _some_of_each(y, 4, rng))


def vowels(data):
    file = np.load(data / "japanese_vowels.npz")
    yield _split(_ragged(file), file["y"], file["train_mask"].astype(bool))


def verification(data):
    """The test people are not the training people."""
    file = np.load(data / "pubfig900_attributes.npz")
    X, y = file["X"].astype(float), file["y"]
    for seed in SEEDS:
        yield _split(X[:, None], y, np.isin(y, np.random.default_rng(seed).permutation(60)[:30]))
