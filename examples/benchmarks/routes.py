"""The models' fast routes, each beside the same fit without it."""

from contextlib import nullcontext
from itertools import islice
from time import process_time
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import protocols
from common import arguments, header, row
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so


def measured(model, tasks, change):
    """The mean objective, and the processor time of all the fits."""
    with change:
        start = process_time()
        values = [model.fit(*task).result_.objective for task in tasks]
    return np.mean(values), process_time() - start


def without(route, work, model, tasks, off=None, **settings):
    """The route is switched ``off`` by a patch, or by other ``settings``."""
    value, seconds = measured(model, tasks, nullcontext())
    other, slower = measured(model.set_params(**settings), tasks, off or nullcontext())
    row(route, work, f"{slower / seconds:.2g}", f"{other / value - 1:+.1%}")


def training(protocol, data, count):
    return [split[:2] for split in islice(protocol(data), count)]


def metric(data):
    faces, objects = training(protocols.yale, data, 3), training(protocols.eth80, data, 3)
    off = patch("sandwich_opt._metric.learning.steps.lbfgs_phase", return_value=())
    without("The L-BFGS phase", "Yale B", so.RLMNN(40, 2, strength=0.0025), faces, off)

    off = patch("sandwich_opt._metric.sets.spectrum.Spectrum.span", return_value=None)
    without(
        "Steps in the data's span", "PubFig", so.RLMNN(), training(protocols.pubfig, data, 1), off
    )

    model = so.RLMNN(20, 3, strength=0.005, terms=[so.Penalty("l1", 1e-4)])
    without("Blends of proximal points", "ETH-80, `l1`", model, objects, method="subgradient")

    X, y = load_digits(n_class=4, return_X_y=True)
    sets = np.array([X[y == k][:90, 18:30].reshape(15, 6, 12) for k in range(4)])
    tasks = [(each.reshape(20, 6, 12), np.arange(20) // 5) for each in np.split(sets, 3, axis=1)]
    model = so.RLMNN(4, 2, strength=0.025)
    without("All of $P$, if it is small", "Digits, 12×4", model, tasks, search="basis")


def sandwich(data):
    wine = [(scale(load_wine().data),)]
    faces = [(scale(np.load(data / "pubfig900_attributes.npz")["X"].astype(float)),)]
    for work, tasks, rank, limit in ("Wine", wine, 2, 3), ("PubFig-900", faces, 5, 12):
        off = patch("sandwich_opt._sandwich.base.are_convex", lambda terms, _: not terms)
        model = so.Sandwich(rank, terms=[so.Bound("l21", limit)])
        without("A penalty loop for `terms`", f"{work}, `l21`", model, tasks, off)

    model = so.Sandwich(5, objective=lambda R: cp.sum_largest(cp.sum(R**2, axis=1), 45))
    off = patch("sandwich_opt._sandwich.formula._LARGE", np.inf)
    without("Squared distances without $R$", "PubFig-900, an `objective`", model, faces, off)


if __name__ == "__main__":
    parts = {"metric": metric, "sandwich": sandwich}
    args = arguments(__doc__, list(parts))
    so.Sandwich(1, terms=[so.Bound("l1", 2)]).fit(scale(load_wine().data))  # imports are not timed
    header("Route", "Work", "Time without it, as a multiple", "Objective without it")
    for name in args.parts:
        parts[name](args.data)
