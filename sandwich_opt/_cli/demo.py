"""``sandwich-opt demo``: one formula by two methods, and both models, on scikit-learn's data."""

import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from .. import plots
from .._public import RLMNN, Problem, Sandwich, get_solver
from ..plots._style import dots
from .report import UNFINISHED, check_outputs, picture, show

_SOLVERS = ("SCS", "OSQP", "CLARABEL")
#: Each part prints its lines, and returns its facts and the panels of its picture.
Part = tuple[dict[str, Any], list[Callable[[Any], Any]]]


def run(args: Namespace) -> int:
    check_outputs(args)
    say = (lambda _: None) if args.json else partial(print, flush=True)
    facts: dict[str, Any] = {"rows": []}
    panels = []
    for part in (_formula, _sandwich, _metric):
        found, drawings = part(say)
        facts |= found | {"rows": facts["rows"] + found.get("rows", [])}
        panels += drawings
    picture(args.plot, *panels)
    say(f"\nThe picture is {args.plot}")
    if args.json:
        show(facts | {"plot": args.plot}, True)
    return 0 if all(row["status"].ok for row in facts["formula"] + facts["rows"]) else UNFINISHED


def _formula(say: Any) -> Part:
    A, b = map(scale, load_diabetes(return_X_y=True))
    x = cp.Variable(10, name="x", value=np.ones(10))
    problem = Problem(cp.Minimize(cp.sum_squares(A @ x - b) + 100 * (cp.norm1(x) - cp.norm(x))))
    say("One non-convex formula, a sparse regression for 442 patients:")
    say("  Minimize(sum_squares(A @ x - b) + 100 * (norm1(x) - norm(x)))")

    def solved(method: str, name: str, solver: Any) -> dict[str, Any]:
        result = problem.solve(solver, method=method, warm_start=False)
        say(
            f"  {method} on {name:<9} objective {result.objective:<9.7g} stationarity "
            f"{result.stationarity:.0e}  {result.status}  {result.total_time:.1f} s"
        )
        row = {name: getattr(result, name) for name in ("status", "objective", "stationarity")}
        path = [record.objective for record in result.history]
        return {"method": method, "solver": name} | row | {"objectives": path}

    say("Two methods pose its convex steps, and three solvers answer them.")
    rows = [solved(method, name, name) for method in ("sqp", "ccp") for name in _SOLVERS]
    say("Each status is checked from the formula. SCS, cut to two iterations, earns no success:")
    with warnings.catch_warnings(action="ignore"):
        cut = solved("sqp", "SCS", get_solver("SCS", max_iter=2))

    def draw(ax: Any) -> None:
        for index, row in enumerate(rows[:: len(_SOLVERS)]):
            above = np.array(row["objectives"][:-1]) - row["objective"]
            ax.semilogy(above, label=row["method"], **dots(index))
        ax.set(title="One formula, two methods", xlabel="step", ylabel="objective above its last")
        ax.legend(frameon=False)

    return {"formula": rows, "cut_short": cut}, [draw]


def _sandwich(say: Any) -> Part:
    wine, rows = scale(load_wine().data), []
    pca = PCA(2).fit(wine)
    by_pca = 2 * np.linalg.norm(wine - pca.inverse_transform(pca.transform(wine)), axis=1).max()
    say(f"\nThe thinnest 2-D sandwich round 178 wines in 13-D. PCA's thickness is {by_pca:.4f}.")
    for solver in _SOLVERS:
        model = Sandwich(2, solver=solver).fit(wine)
        status = model.result_.status
        rows.append({"model": "sandwich", "solver": solver, "status": status} | model._facts())
        say(
            f"  {solver:<9} thickness {model.thickness_:.4f}  lower bound {model.lower_bound_:.4f}"
            f"  {status}  {model.result_.total_time:.1f} s"
        )
    panels = [lambda ax: plots.sandwich(model, wine, ax).set_title("Wine: the farthest point")]
    return {"pca_thickness": by_pca, "rows": rows}, panels


def _metric(say: Any) -> Part:
    train, test, y, truth = lit_digits()
    settings: dict[str, Any] = {"subspace_dim": 2, "whiten": 0, "classifier": "nearest"}
    unlearned = RLMNN(64, strength=np.inf, **settings).fit(train, y)
    before, rows = unlearned.score(test, truth), []
    say(f"\nRLMNN on {len(y)} sets of three digits, under simulated uneven light.")
    say(f"The unlearned distance finds the right digit for {before:.1%} of {len(truth)} others.")
    for solver in _SOLVERS:
        model = RLMNN(20, solver=solver, **settings).fit(train, y)
        status, accuracy = model.result_.status, model.score(test, truth)
        rows.append({"model": "rlmnn", "solver": solver, "status": status, "accuracy": accuracy})
        say(f"  {solver:<9} accuracy {accuracy:.1%}  {status}  {model.result_.total_time:.1f} s")

    def draw(fitted: RLMNN, title: str, ax: Any) -> None:
        plots.embedding(fitted, test[truth < 4], truth[truth < 4], ax).set_title(title)

    panels: list[Any] = [partial(draw, unlearned, "Held-out digit sets, unlearned")]
    panels.append(partial(draw, model, "After RLMNN"))
    return {"unlearned_accuracy": before, "rows": rows}, panels


def lit_digits() -> list[Any]:
    """Training and test sets of three images of a digit, each set under its own uneven light."""
    images, digits = load_digits(return_X_y=True)
    rows = np.vstack([np.flatnonzero(digits == digit)[:171].reshape(-1, 3) for digit in range(10)])
    across, down = (np.ravel(axis) for axis in np.meshgrid(*[np.linspace(-1, 1, 8)] * 2))
    light = np.array([across, down, across * down, across**2, down**2])
    sets = images[rows] + 14 * np.random.default_rng(0).standard_normal((len(rows), 1, 5)) @ light
    y = digits[rows[:, 0]]
    return list(train_test_split(sets, y, train_size=150, stratify=y, random_state=0))
