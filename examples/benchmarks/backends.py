"""Every back end on whole problems: Hock-Schittkowski, NIST and the gallery, with 5 s each.

The rows go to backends.jsonl, so a second call resumes: delete it to measure afresh. Each suite
also leaves a CSV file of its runs, and the profiles go to the manual.
"""

import runpy
from pathlib import Path
from unittest.mock import patch

from collection import hock_schittkowski, nist
from common import arguments, header, row
from matplotlib.figure import Figure

import sandwich_opt as so

ROOT = Path(__file__).parents[2]
SOLVERS = ["auto", "PIQP", "CLARABEL", "SCS", "OSQP", "HIGHS", "nlp"]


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


if __name__ == "__main__":
    suites = {
        "hs": ("Hock-Schittkowski", lambda: published(hock_schittkowski(args.data))),
        "nist": ("NIST", lambda: published(nist(args.data))),
        "gallery": ("The gallery", gallery),
    }
    args, figure = arguments(__doc__, suites), Figure((12, 4), layout="constrained")
    header("Problems", *SOLVERS)
    for ax, part in zip(figure.subplots(1, len(suites)), suites, strict=True):
        if part not in args.parts:
            continue
        title, (problems, references) = suites[part][0], suites[part][1]()
        study = so.compare(
            problems,
            solvers=SOLVERS,
            references=references,
            grid={"time_limit": [5]},
            timeout=12,  # a cold and a warm solve
            journal="backends.jsonl",
        )
        summary = study.summary(pooled=True).itertuples()
        cells = (f"{s.success_rate * s.runs:.0f} ({1e3 * s.total_time:.0f} ms)" for s in summary)
        row(f"{title}, {len(problems)}", *cells)
        study.to_csv(f"backends-{part}.csv")
        so.plots.performance_profile(study, ax).set_title(title)
    if set(args.parts) == set(suites):
        figure.savefig(ROOT / "docs" / "backends.png", dpi=90)
