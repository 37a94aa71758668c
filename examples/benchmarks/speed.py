"""Time and quality beside hand-written peers, in one run and on the same threads."""

import subprocess
import sys
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest import mock

import numpy as np
import pandas as pd
import peers
import protocols
from common import arguments, header, row
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import sandwich_opt as so
from sandwich_opt._metric.learning.learner import (
    Learner,  # to hand the peer the very same objective
)


def timed(work):
    """The outcome and the least time of three runs, or of fewer if they are long."""
    times = []
    while len(times) < 3 and sum(times) < 10:
        start, outcome = perf_counter(), work()
        times.append(perf_counter() - start)
    return outcome, min(times)


def megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def race(work, peer, ours, theirs, measure, memory=False):
    (mine, fast), (other, slow) = timed(ours), timed(theirs)
    quality = f"{measure} {mine:.6g} / {other:.6g}" if measure else ""
    quality += f"; {megabytes(ours):.0f} MB" if memory else ""
    row(work, peer, f"{fast:.3g}", f"{slow:.3g}", f"{slow / fast:.3g}", quality)


def slab(_):
    X = np.random.default_rng(0).standard_normal((500, 10))
    race(
        "Slab, 500×10",
        "dccp, 6 starts",
        lambda: so.Slab().fit(X).thickness_,
        lambda: peers.dccp_slab(X),
        "thickness",
    )


def digits(_):
    X = load_digits().data
    race(
        "Digits, k = 10",
        "Pymanopt",
        lambda: so.Sandwich(10).fit(X).thickness_,
        lambda: peers.pymanopt_sandwich(X, 10),
        "thickness",
    )


def gaussian(n, size):
    return np.random.default_rng(0).normal(size=(n, size)) * np.geomspace(3, 0.3, size)


def million(_):
    X = gaussian(10**6, 50)
    (model, ours), (pca, theirs) = (
        timed(lambda: so.Sandwich(5).fit(X)),
        timed(lambda: PCA(5).fit(X)),
    )
    worst = 2 * np.linalg.norm(X - pca.inverse_transform(pca.transform(X)), axis=1).max()
    quality = (
        f"thickness {model.thickness_:.6g} / {worst:.6g}; {megabytes(lambda: model.fit(X)):.0f} MB"
    )
    row(
        "10⁶×50 (400 MB), k = 5",
        "PCA",
        f"{ours:.3g}",
        f"{theirs:.3g}",
        f"{theirs / ours:.3g}",
        quality,
    )


def flatness(_):
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 300, (10**6, 2))
    points = np.c_[
        xy, xy @ [0.004, 0.009] + 0.02 * np.sin(xy[:, 0] / 40) + rng.normal(0, 0.005, len(xy))
    ]
    race(
        "Flatness, 10⁶ points",
        "HiGHS LP",
        lambda: so.metrology.flatness(points).width,
        lambda: peers.highs_flatness(points),
        "zone",
    )


def shuttle(data):
    X, y = (np.load(data / "odds" / "shuttle.npz")[key] for key in "Xy")
    train = np.isin(
        np.arange(len(y)), np.random.default_rng(0).permutation(np.flatnonzero(y == 0))[:40_000]
    )
    X = StandardScaler().fit(X[train]).transform(X)

    def auc(model):
        return lambda: roc_auc_score(y[~train], -model.fit(X[train]).score_samples(X[~train]))

    race(
        "RBF, 40,000 shuttle points",
        "OneClassSVM",
        auc(so.Sandwich(kernel="rbf", nu=0.05)),
        auc(OneClassSVM(nu=0.05)),
        "AUC",
        memory=True,
    )


def lmnn(_):
    def accuracy(model):
        pipeline, folds = (
            make_pipeline(model, KNeighborsClassifier(3)),
            StratifiedKFold(4, shuffle=True, random_state=0),
        )
        return lambda: cross_val_score(pipeline, *load_digits(return_X_y=True), cv=folds).mean()

    race(
        "LMNN, digits, 4 folds",
        "metric-learn",
        accuracy(so.LMNN()),
        accuracy(peers.metric_learn_lmnn()),
        "accuracy",
    )


def rlmnn(data):
    splits = [split[:2] for split in protocols.yale(data)]
    settings = {"strength": 0.0025, "whiten": 0, "n_rounds": 1, "tol": 1e-4}
    with mock.patch.object(Learner, "steps", autospec=True, side_effect=Learner.steps) as spy:
        for split in splits:
            so.RLMNN(40, 2, max_iter=0, **settings).fit(*split)
    starts = [learner.state(*rest[:2]) for (learner, _, *rest), _ in spy.call_args_list]
    race(
        "RLMNN, 10 Yale B splits, one strength",
        "Pymanopt",
        lambda: np.mean(
            [so.RLMNN(40, 2, **settings).fit(*split).result_.objective for split in splits]
        ),
        lambda: np.mean([peers.pymanopt_metric(start.objective, start.matrix) for start in starts]),
        "mean objective",
    )


def people(n, size=960):
    """Five sets of 10 frames for each person, under shared lighting."""
    rng, y = np.random.default_rng(0), np.arange(n) // 5
    faces, light = rng.standard_normal((n // 5, 10, 60)), rng.standard_normal((n, 10, 60))
    latent = faces[y] * np.geomspace(1, 0.5, 60) + light * np.geomspace(4, 0.3, 60)
    return latent @ rng.standard_normal((60, size)) + rng.standard_normal((n, 10, size)), y


def videos(_):
    large, small, model = (
        people(5000),
        people(500),
        so.RLMNN(40, 10, strength=0.0025, tol=1e-9, n_rounds=1, max_iter=15),
    )
    race(
        "RLMNN, 5,000 sets (384 MB), one strength",
        "500 sets",
        lambda: model.fit(*large).n_iter_,
        lambda: model.fit(*small).n_iter_,
        "steps",
        memory=True,
    )


def resolve(_):
    rng = np.random.default_rng(0)
    steps = [so.HingeQP(*map(rng.standard_normal, (10, 40, (40, 10)))) for _ in range(100)]

    def through(name):
        solver = so.get_solver(name, tol=1e-5)
        return lambda: sum(so.solve(step, solver).objective for step in steps)

    for name in ("auto", "CLARABEL"):
        race(
            f"100 small re-solves, {name}",
            "CVXPY, rebuilt",
            through(name),
            lambda: sum(step.declare().solve("CLARABEL") for step in steps),
            "objectives",
        )


def startup(_):
    def python(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    peer = python("-c", "import cvxpy, sklearn.base")
    for work, ours in [
        ("`import sandwich_opt`", python("-c", "import sandwich_opt")),
        ("the same, and `so.Sandwich`", python("-c", "from sandwich_opt import Sandwich")),
        ("`sandwich-opt --help`", python("-m", "sandwich_opt", "--help")),
    ]:
        race(work, "importing CVXPY and scikit-learn", ours, peer, "")


def reading(_):
    points = pd.DataFrame(gaussian(10**6, 3).round(5), columns=list("xyz"))
    clean = points.to_csv(index=False)
    labels = np.random.default_rng(0).choice(["good", "scrap"], len(points))
    with TemporaryDirectory() as folder:
        path = Path(folder, "points.csv")
        for case, text, rows in [
            ("clean", clean, None),
            ("with empty rows", clean.replace("\n", "\n,,\n", 2), None),
            ("a choice of `rows`", clean, "2-999000"),
            ("with text labels", points.assign(label=labels).to_csv(index=False), None),
            ("with row numbers", points.to_csv(index_label="id"), None),
        ]:
            path.write_text(text)
            race(
                f"Reading 10⁶ rows: {case}",
                "pandas",
                lambda rows=rows: len(so.io.read_table(path, rows=rows).values),
                lambda: len(pd.read_csv(path)),
                "",
            )


def growth(_):
    header("Model", "Size", "Seconds, MB", "10× n", "10× D")
    for name, model, make, (n, size) in [
        ("Sandwich, k = 5", so.Sandwich(5), lambda n, D: [gaussian(n, D)], (20_000, 50)),
        (
            "RBF sandwich",
            so.Sandwich(kernel="rbf", nu=0.05),
            lambda n, D: [gaussian(n, D)],
            (4_000, 10),
        ),
        ("RLMNN, one strength", so.RLMNN(20, 5, strength=0.005), people, (300, 100)),
        (
            "LMNN, d = 20",
            so.LMNN(20),
            lambda n, D: [people(n, D)[0][:, 0], np.arange(n) // 5],
            (500, 100),
        ),
    ]:
        cells = []
        for shape in [(n, size), (10 * n, size), (n, 10 * size)]:
            fit = lambda model=model, data=make(*shape): model.fit(*data)  # noqa: E731, B008
            cells.append(f"{timed(fit)[1]:.2g}, {megabytes(fit):.0f}")
        row(name, f"{n:,} × {size}", *cells)


if __name__ == "__main__":
    parts = (
        slab,
        digits,
        million,
        flatness,
        shuttle,
        lmnn,
        rlmnn,
        videos,
        resolve,
        startup,
        reading,
        growth,
    )
    args = arguments(__doc__, [part.__name__ for part in parts])
    header("Work", "Peer", "Ours (s)", "Peer (s)", "Times faster", "Ours / peer")
    for part in parts:
        if part.__name__ in args.parts:
            part(args.data)
