"""What each robust part of RLMNN buys; the regularisers at real size; and Theorem 1."""

from time import process_time

import numpy as np
import protocols
from common import arguments, header, percent, row

import sandwich_opt as so

NONE = dict.fromkeys(["frames", "labels", "triplets"], "squared")
PAPER = so.Loss("logistic", 0.1, sharpness=0.08)
LOSSES = {
    "Least squares": NONE,
    "Entries, the paper's η and ϱ": NONE | {"entries": PAPER},
    "Entries, scale from the data": NONE | {"entries": "logistic"},
    "Triplets": NONE | {"triplets": "welsch"},
    "Labels": NONE | {"labels": "welsch"},
    "Frames": NONE | {"frames": "welsch"},
    "Frames, labels and triplets": "welsch",
}


def noise_frames(sets, rng):
    sets = np.array(sets)
    for frames in sets:
        frames[rng.choice(41, 4, replace=False)] = rng.uniform(0, 255, (4, *frames.shape[1:]))
    return sets


def foreign_frames(sets, rng):
    clean, sets = np.array(sets), np.array(sets)
    for index, frames in enumerate(sets):
        others = (index + rng.integers(1, len(sets), 4)) % len(sets)
        frames[rng.choice(41, 4, replace=False)] = clean[others, rng.integers(0, 41, 4)]
    return sets


def wrong_labels(y, rng):
    y, rows = y.copy(), rng.choice(len(y), round(len(y) / 5), replace=False)
    y[rows] = (y[rows] + rng.integers(1, y.max() + 1, len(rows))) % (y.max() + 1)
    return y


def bad_frames(data, model, spoil):
    for seed, (train, y, test, truth) in zip(protocols.SEEDS, protocols.eth80(data), strict=True):
        rng = np.random.default_rng(seed)
        yield model.fit(spoil(train, rng), y).score(spoil(test, rng), truth)


def bad_labels(data, model, spoil):
    for seed, (train, y, test, truth) in zip(protocols.SEEDS, protocols.yale(data), strict=True):
        yield model.fit(train, spoil(y, np.random.default_rng(seed))).score(test, truth)


def ablation(data, title, models):
    """``models`` gives each row a model for ETH-80, and one for Yale B."""
    header(title, "ETH-80", "Noise frames", "Foreign frames", "Yale B", "Wrong labels")
    for name, (objects, faces) in models.items():
        intact = lambda values, _: values  # noqa: E731
        found = [bad_frames(data, objects, each) for each in (intact, noise_frames, foreign_frames)]
        found += [bad_labels(data, faces, each) for each in (intact, wrong_labels)]
        row(name, *(percent(list(scores)) for scores in found))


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
        limit = share * (30 if name == "nuclear" else size)  # its gauge keeps a trace norm under d
        for term in (so.Penalty(name, strength), so.Bound(name, round(limit, 1))):
            start = process_time()
            model = so.RLMNN(30, 10, strength=0.003, whiten=0, terms=[term]).fit(train, y)
            seconds, P = process_time() - start, model.components_.T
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
    models = {
        '`loss="squared"`': so.RLMNN(loss="squared"),
        "`residual_test=False`": so.RLMNN(residual_test=False),
        "The default": so.RLMNN(),
    }
    ablation(data, "Model", {name: (model, model) for name, model in models.items()})


def parts(data):
    """At a fixed strength, so that every variant has to learn."""
    models = {
        name: [so.RLMNN(*size, loss=loss, strength=0.01) for size in ((30, 5), (40, 2))]
        for name, loss in LOSSES.items()
    }
    ablation(data, "The loss is on", models)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (default, parts, regularizers, theorem)}
    args = arguments(__doc__, tables)
    for name in args.parts:
        tables[name](args.data)
