"""``sandwich-opt demo``: a formula, and both models, on data that scikit-learn ships."""

from argparse import Namespace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from .. import plots
from .._modeling.checks import Array
from .._public import RLMNN, Orthonormal, Problem, Sandwich, Status
from ..plots._style import dots
from .report import UNFINISHED, check_outputs, picture, show

_SOLVERS = ("SCS", "OSQP", "CLARABEL")


def lit_digits() -> list[Any]:
    """Training and test sets of three images of a digit, each set under its own uneven light."""
    (images, digits), rng = load_digits(return_X_y=True), np.random.default_rng(0)
    groups = [np.flatnonzero(digits == digit)[:171].reshape(-1, 3) for digit in range(10)]
    rows = np.vstack(groups)
    across, down = (np.ravel(axis) for axis in np.meshgrid(*[np.linspace(-1, 1, 8)] * 2))
    light = np.array([across, down, across * down, across**2, down**2])
    sets = images[rows] + 14 * rng.standard_normal((len(rows), 1, 5)) @ light
    return list(
        train_test_split(
            sets, digits[rows[:, 0]], train_size=150, stratify=digits[rows[:, 0]], random_state=0
        )
    )


def largest_entry(X: Array, start: Array) -> tuple[Problem, Any]:
    """A variant of the sandwich: the plane whose largest error in any one entry is least."""
    W = Orthonormal(start.shape, "W", value=start)
    c = cp.Variable((1, len(start)), "c", value=np.zeros((1, len(start))))
    R = (X - c) - (X - c) @ W @ W.T
    return Problem(cp.Minimize(cp.max(cp.abs(R)))), R


def _draw_errors(ax: Any, residuals: dict[str, Array]) -> None:
    for index, (label, R) in enumerate(residuals.items()):
        ax.plot(np.arange(R.shape[1]) + 1, np.abs(R).max(axis=0), label=label, **dots(index))
    ax.set(title="Wine: a variant, as a formula", xlabel="feature", ylabel="largest error", ylim=0)
    ax.legend(frameon=False)


def run(args: Namespace) -> int:
    check_outputs(args)
    say = (lambda _: None) if args.json else lambda text: print(text, flush=True)
    wine, rows = scale(load_wine().data), []
    pca = PCA(2).fit(wine)
    plain = wine - pca.inverse_transform(pca.transform(wine))
    by_pca = 2 * np.linalg.norm(plain, axis=1).max()
    say(f"The thinnest 2-D sandwich round 178 wines in 13-D. PCA's thickness is {by_pca:.4f}.")
    for solver in _SOLVERS:
        sandwich = Sandwich(2, solver=solver).fit(wine)
        result = sandwich.result_
        rows.append(
            {"model": "sandwich", "solver": solver, "status": result.status} | sandwich._facts()
        )
        say(
            f"  {solver:<9} thickness {sandwich.thickness_:.4f}  lower bound "
            f"{sandwich.lower_bound_:.4f}  {result.status}  {result.total_time:.1f} s"
        )

    train, test, y, truth = lit_digits()
    settings: dict[str, Any] = {"subspace_dim": 2, "whiten": 0, "classifier": "nearest"}
    unlearned = RLMNN(64, strength=np.inf, **settings).fit(train, y)
    before = unlearned.score(test, truth)
    say(
        f"\nRLMNN on sets of three digits under simulated uneven light: {len(y)} to train, "
        f"{len(truth)} held out."
    )
    say(f"The unlearned distance finds the right digit for {before:.1%}.")
    for solver in _SOLVERS:
        start, metric = perf_counter(), RLMNN(20, solver=solver, **settings).fit(train, y)
        rows.append(
            {
                "model": "rlmnn",
                "solver": solver,
                "status": metric.result_.status,
                "accuracy": metric.score(test, truth),
            }
        )
        say(
            f"  {solver:<9} held-out accuracy {rows[-1]['accuracy']:.1%}  "
            f"{metric.result_.status}  {perf_counter() - start:.1f} s"
        )

    say(
        "\nA variant for the wines, solved from its formula alone:\n"
        "  Minimize(max(abs((X - c) - (X - c) @ W @ W.T))), with W orthonormal.\n"
        f"PCA's largest error is {np.abs(plain).max():.4f}."
    )
    variant = []
    for solver in _SOLVERS:
        problem, R = largest_entry(wine, pca.components_.T)
        result, error = problem.solve(solver, tol=1e-5), np.abs(R.value).max()
        variant.append(
            {
                "solver": solver,
                "status": result.status,
                "error": error,
                "stationarity": result.stationarity,
            }
        )
        say(
            f"  {solver:<9} largest error {error:.4f}  stationarity {result.stationarity:.0e}  "
            f"{result.status}  {result.total_time:.1f} s"
        )

    few = truth < 4
    picture(
        args.plot,
        lambda ax: plots.sandwich(sandwich, wine, ax).set_title("Wine: the farthest point"),
        lambda ax: _draw_errors(ax, {"the variant": R.value, "PCA": plain}),
        lambda ax: plots.embedding(unlearned, test[few], truth[few], ax).set_title(
            "Held-out digit sets, unlearned"
        ),
        lambda ax: plots.embedding(metric, test[few], truth[few], ax).set_title("After RLMNN"),
    )
    say(f"\nThe picture is {args.plot}")
    if args.json:
        show(
            {
                "pca_thickness": by_pca,
                "pca_error": np.abs(plain).max(),
                "unlearned_accuracy": before,
                "rows": rows,
                "variant": variant,
                "plot": args.plot,
            },
            True,
        )
    return 0 if all(Status(row["status"]).ok for row in rows + variant) else UNFINISHED
