"""Five solvers, and the built-in one, on every kind of subproblem at three sizes."""

from common import arguments, header, row

import sandwich_opt as so
from sandwich_opt._compare.isolation import isolated
from sandwich_opt._compare.recording import specimens
from sandwich_opt._compare.runs import Run
from sandwich_opt._compare.works import Replay

SIZES = {"small": (30, 4), "medium": (120, 12), "large": (300, 24)}
SOLVERS = ["SCS", "OSQP", "CLARABEL", "HIGHS", "PIQP", "direct"]
WORDS = {"UNSUPPORTED": "-", "TIME_LIMIT": "timeout", "MAX_ITER": "limit", "INACCURATE": "wrong"}

if __name__ == "__main__":
    args, rows, variables = arguments(__doc__, SIZES, needs_data=False), [], {}
    for size in args.parts:
        problems = specimens(*SIZES[size], steps=12)
        variables |= {
            (kind, size): p.declare().size_metrics.num_scalar_variables
            for kind, p in problems.items()
        }
        for solver in SOLVERS:
            rows += isolated(
                [
                    Run(
                        {
                            "label": size,
                            "solver": solver,
                            "problem": kind,
                            "seed": repeat,
                            "tol": 1e-6,
                        },
                        "",
                        Replay(problem),
                        solver,
                        1e-6,
                    )
                    for kind, problem in problems.items()
                    for repeat in range(1 if kind == "MetricSDP" and size == "large" else 3)
                ],
                timeout=40,
            )
    frame = so.Study(rows).to_frame().sort_values("total_time")
    frame = frame.groupby(["problem", "label", "solver"]).first()
    header("Subproblem", "Variables", *SOLVERS)
    for kind, size in sorted(variables, key=lambda key: key[0]):
        runs = [frame.loc[kind, size, solver] for solver in SOLVERS]
        cells = [
            f"{1e3 * run.total_time:.{int(run.total_time < 0.01)}f}"
            if so.Status(run.status).ok
            else WORDS.get(run.status, "failed")
            for run in runs
        ]
        row(kind, variables[kind, size], *cells)
