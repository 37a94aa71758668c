"""What each robust part of RLMNN buys; the regularisers at real size; and Theorem 1."""

from time import perf_counter

import numpy as np
import protocols
from common import arguments, header, percent, row

import sandwich_opt as so

NONE = dict.fromkeys(["frames", "labels", "triplets"], "squared")
LOSSES = {
    "Least squares": NONE,
    "Entries, the paper's η and ϱ": NONE | {"entries": so.Loss("logistic", 0.1, sharpness=0.08)},
    "Entries, scale from the data": NONE | {"entries": "logistic"},
    "Triplets": NONE | {"triplets": "welsch"},
    "Labels": NONE | {"labels": "welsch"},
    "Frames": NONE | {"frames": "welsch"},
    "Default (frames, labels, triplets)": "welsch",
}


def noisy_frames(sets, rng):
    sets = np.array(sets).reshape(len(sets), 41, -1)
    for frames in sets:
        frames[rng.choice(41, 4, replace=False)] = rng.uniform(0, 255, (4, frames.shape[1]))
    return sets


def wrong_labels(y, rng):
    y, rows = y.copy(), rng.choice(len(y), round(len(y) / 5), replace=False)
    y[rows] = (y[rows] + rng.integers(1, y.max() + 1, len(rows))) % (y.max() + 1)
    return y


def ablation(data, title, names, strength):
    header(title, "ETH-80", "10% noise frames", "Yale B", "20% wrong labels")
    for name in names:
        found = [[], [], [], []]
        model = so.RLMNN(30, 5, loss=LOSSES[name], strength=strength)
        for seed, (train, y, test, truth) in enumerate(protocols.eth80(data)):
            rng = np.random.default_rng(seed)
            found[0].append(model.fit(train, y).score(test, truth))
            found[1].append(
                model.fit(noisy_frames(train, rng), y).score(noisy_frames(test, rng), truth)
            )
        model = so.RLMNN(40, 2, loss=LOSSES[name], strength=strength)
        for seed, (train, y, test, truth) in enumerate(protocols.yale(data)):
            for scores, labels in zip(
                found[2:], (y, wrong_labels(y, np.random.default_rng(seed))), strict=True
            ):
                scores.append(model.fit(train, labels).score(test, truth))
        row(name, *map(percent, found))


def regularizers(data):
    train, y, test, truth = next(protocols.traffic(data))
    free = so.RLMNN(30, 10, strength=0.003, whiten=0).fit(train, y)
    header(
        "Term (D = 576, d = 30)",
        "Λ(P)",
        "Without it",
        "Zeros",
        "Features dropped",
        "Accuracy",
        "Status",
        "Seconds",
    )
    for name, strength, share in [
        ("frobenius", 0.1, 0.99),
        ("l1", 1e-4, 0.5),
        ("l21", 1e-3, 0.85),
        ("nuclear", 0.01, 0.9),
    ]:
        size = so.Penalty(name, 0).value(free.components_.T)
        for term in (so.Penalty(name, strength), so.Bound(name, round(share * size, 1))):
            start = perf_counter()
            model = so.RLMNN(30, 10, strength=0.003, whiten=0, terms=[term]).fit(train, y)
            seconds, P = perf_counter() - start, model.components_.T
            sparsity = f"{np.mean(P == 0):.0%}", np.sum(~P.any(axis=1))
            accuracy = percent([model.score(test, truth)])
            row(
                f"`{term}`",
                f"{term.value(P):.1f}",
                f"{size:.1f}",
                *sparsity,
                accuracy,
                model.result_.status,
                f"{seconds:.0f}",
            )


def theorem(data):
    header("Data", "Training loss", "Held-out loss", "Gap", "Theorem 1's bound")
    for name, p in [("yale", 2), ("pubfig", 1)]:
        train, y, test, truth = next(getattr(protocols, name)(data))
        rows = np.concatenate([np.flatnonzero(truth == c)[: np.sum(y == c)] for c in set(y)])
        model = so.RLMNN(40, p, strength=0.1).fit(train, y)
        seen, unseen = (
            model.triplet_loss(train, y),
            model.triplet_loss([test[i] for i in rows], truth[rows]),
        )
        bound = so.generalization_bound(len(y), 40, p, strength=0.1)
        row(name, *(f"{value:.3f}" for value in (seen, unseen, unseen - seen)), f"{bound:,.0f}")


def default(data):
    plain, *_, robust = LOSSES
    ablation(data, "Cross-validated", [plain, robust], "auto")


def parts(data):
    ablation(data, "At strength 0.01", LOSSES, 0.01)  # fixed, so that every variant has to learn


if __name__ == "__main__":
    tables = {table.__name__: table for table in (default, parts, regularizers, theorem)}
    args = arguments(__doc__, tables)
    for name in args.parts:
        tables[name](args.data)
