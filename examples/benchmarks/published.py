"""Problem on published problems, beside SLSQP and CVXPY's nlp=True. Each has 5 s and defaults."""

from collections import Counter
from functools import partial
from time import process_time

import cvxpy as cp
import numpy as np
from collection import hock_schittkowski, nist
from common import arguments, header, row

import sandwich_opt as so


class Zeros(so.Solver):
    def solve(self, subproblem):
        variables = subproblem.declare().variables()
        return so.Solution({v.name(): np.zeros(v.shape) for v in variables}, so.Status.OPTIMAL)


def by_us(solver, objective, constraints, _, seconds=5):
    problem = so.Problem(objective, constraints, real_powers=True)
    return problem.solve(solver, time_limit=seconds).status.ok


def by_nlp(preset, objective, constraints, _):
    problem = cp.Problem(objective, constraints)
    problem.solve(nlp=True, solver="UNO", preset=preset, logger="SILENT", time_limit=5.0)
    return problem.status == cp.OPTIMAL


def by_slsqp(objective, constraints, published):
    found = published.slsqp(published.start, published.lower, published.upper)
    cp.Problem(objective, constraints).variables()[0].save_value(found.x)
    return found.success


def outcome(method, published):
    objective, constraints, x = published.formula()
    start = process_time()
    try:
        claimed = method(objective, constraints, published)
    except cp.SolverError:
        claimed = False
    except Exception:
        return "crashed", process_time() - start
    seconds = process_time() - start
    return published.verdict(claimed, x.value), seconds


PEERS = {'`"auto"`': partial(by_us, "auto")}
PEERS |= {f"`nlp=True`, {each}": partial(by_nlp, each) for each in ("ipopt", "filtersqp")}
PEERS |= {"SLSQP": by_slsqp}
NAMED = {f'`"{name}"`': partial(by_us, name) for name in ("SCS", "OSQP", "CLARABEL")}
CRIPPLED = {
    "SCS, at one iteration": partial(by_us, so.get_solver("scs", max_iter=1), seconds=1),
    "A solver that returns zeros": partial(by_us, Zeros(), seconds=1),
}


def table(work, problems, methods=PEERS):
    found = [[outcome(method, each) for method in methods.values()] for each in problems]
    for name, outcomes in zip(methods, zip(*found, strict=True), strict=True):
        counts, seconds = Counter(verdict for verdict, _ in outcomes), [s for _, s in outcomes]
        solved = f"{counts['solved']} of {len(problems)}"
        row(
            work,
            name,
            solved,
            counts["false"],
            counts["crashed"],
            f"{1e3 * np.median(seconds):.0f}",
        )


if __name__ == "__main__":
    parts = {
        "hs": lambda: table("Hock-Schittkowski", hock_schittkowski(args.data)),
        "solvers": lambda: table("Hock-Schittkowski", hock_schittkowski(args.data), NAMED),
        "crippled": lambda: table("Hock-Schittkowski", hock_schittkowski(args.data), CRIPPLED),
        "nist": lambda: table("NIST", nist(args.data)),
        "units": lambda: table("NIST, in random units", nist(args.data, seed=7)),
    }
    so.Problem(cp.Minimize(cp.square(cp.Variable()))).solve()  # imports are not timed
    args = arguments(__doc__, list(parts))
    header("Problems", "Method", "Solved", "False claims", "Crashes", "Median (ms)")
    for name in args.parts:
        parts[name]()
