"""Solvers, methods and tolerances on whole problems, with 5 s each, and on the two models.

The rows go to backends.jsonl, so a second call resumes: delete it to measure afresh. The profiles
go to the manual.
"""

import runpy
from pathlib import Path
from unittest.mock import patch

import numpy as np
from collection import hock_schittkowski, nist
from common import arguments, header, row
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

ROOT = Path(__file__).parents[2]
SOLVERS = ["auto", "PIQP", "CLARABEL", "SCS", "OSQP", "HIGHS", "nlp"]
METHODS = ["sqp", "ccp", "irls", "alternating", "proximal", "lagrangian"]
TOLS, JOURNAL = [1e-2, 1e-4, 1e-7], "backends.jsonl"


def published(collection):
    problems = {each.name: each.problem()[0] for each in collection}
    return problems, {each.name: (each.reference, each.slack) for each in collection}


def gallery():
    """Each example's Problem, caught as it is about to be solved. They have no references."""
    problems = {}
    for path in sorted((ROOT / "examples" / "gallery").glob("*.py")):
        with patch.object(so.Problem, "solve", autospec=True) as solve:
            runpy.run_path(str(path))["solve"]()
        problems[path.stem] = solve.call_args.args[0]
    return problems, None


def models():
    wines, digits = scale(load_wine().data), load_digits()
    sets = [digits.data[digits.target == label][:64].reshape(8, 8, 64) for label in range(5)]
    metric = so.RLMNN(6, subspace_dim=2, terms=[so.Penalty("frobenius", 0.1)], max_iter=100)
    return {
        "Sandwich, wines": (so.Sandwich(2), wines),
        "RLMNN, digits": (metric, np.concatenate(sets), np.repeat(range(5), 8)),
    }


def studied(problems, references, **entrants):
    settings = {"grid": {"time_limit": [5]}, "timeout": 12}  # a cold and a warm solve
    return so.compare(problems, references=references, journal=JOURNAL, **settings, **entrants)


def cells(runs, by):
    """How many each entrant solved, and their median time."""
    for _, own in runs.groupby(by, sort=False):
        times = own["total_time"][own["success"]]
        yield f"{len(times)} ({1e3 * times.median():.0f} ms)" if len(times) else "0"


def solvers(suites):
    figure = Figure((12, 4), layout="constrained")
    header("Problems", *SOLVERS)
    for ax, (title, suite) in zip(figure.subplots(1, len(suites)), suites.items(), strict=True):
        study = studied(*suite, solvers=SOLVERS)
        row(f"{title}, {len(suite[0])}", *cells(study.to_frame(), "solver"))
        so.plots.performance_profile(study, ax).set_title(title)
    figure.savefig(ROOT / "docs" / "backends.png", dpi=90)


def methods(suites):
    """Beside SQP on the same problems: those that the method does not refuse."""
    header("Problems", "Method", "Takes", "Solved", "By SQP")
    for title in ("Hock-Schittkowski", "The gallery"):
        runs = studied(*suites[title], methods=METHODS, solvers=["CLARABEL"]).to_frame()
        for method in METHODS[1:]:
            own = runs[(runs["method"] == method) & (runs["status"] != "UNSUPPORTED")]
            sqp = runs[(runs["method"] == "sqp") & runs["label"].isin(own["label"])]
            if len(own):
                row(title, method, len(own), *cells(own, "method"), *cells(sqp, "method"))


def inexact(suites):
    header("Problems", "Solver", *(f"tol={each:g}" for each in TOLS))
    for solver in ("SCS", "OSQP"):
        for title in ("Hock-Schittkowski", "NIST"):
            runs = studied(*suites[title], solvers=[solver], tols=TOLS).to_frame()
            row(title, solver, *cells(runs, "tol"))
        for title, work in models().items():
            runs = so.compare(*work, solvers=[solver], tols=TOLS, journal=JOURNAL).to_frame()
            found = (f"{r.objective:.4g} ({1e3 * r.total_time:.0f} ms)" for r in runs.itertuples())
            row(title, solver, *found)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (solvers, methods, inexact)}
    args = arguments(__doc__, parts)
    suites = {
        "Hock-Schittkowski": published(hock_schittkowski(args.data)),
        "NIST": published(nist(args.data)),
        "The gallery": gallery(),
    }
    for name in args.parts:
        parts[name](suites)
