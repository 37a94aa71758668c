"""Several starts, and the best of them in the user's own sense."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from ..._drivers.loop import Step
from ..._modeling.result import Result, Status
from ..._solvers.log import Recorder
from ..graph.formula import Formula
from ..methods.auto import is_users
from .start import Start

# After these, no further start is run.
_FINAL = (Status.INTERRUPTED, Status.TIME_LIMIT, Status.UNBOUNDED, Status.FAILED)
_UNLUCKY = 3  # more starts, when the first ends at a local minimum of the violation


def reporting(
    formula: Formula, callback: Callable[[Step], Any] | None
) -> Callable[[Step], Any] | None:
    """Show the ``callback`` each step in the user's own variables and sense."""

    def report(step: Step) -> None:
        point = formula.variables.unpack(step.point.point.x)
        callback(replace(step, point=point, objective=formula.sign * step.objective))  # type: ignore[misc]

    return callback and report


def each_start(
    first: Start,
    n_init: int,
    n_jobs: int | None,
    callback: Callable[[Step], Any] | None,
    verbose: bool,
) -> list[Result]:
    """The result of each. Its objective is the one minimised."""
    results = [first.run(callback, verbose)]  # it fixes the losses' scales for all
    may_leave = not first.given or (first.method == "auto" and not first.is_warm)
    is_unlucky = results[0].status is Status.INFEASIBLE and may_leave
    others = [] if first.convex else first.others(max(n_init - 1, _UNLUCKY * is_unlucky))
    # In another process, a user's loop might not close over the variables that it is to move.
    in_turn = callback is not None or isinstance(first.solver, Recorder) or is_users(first.method)
    if others and not (in_turn or effective_n_jobs(n_jobs) == 1 or results[0].status in _FINAL):
        results += Parallel(n_jobs)(delayed(start.run)() for start in others)
    for start in others[len(results) - 1 :]:
        if results[-1].status not in _FINAL:
            results.append(start.run(callback, verbose))
    return results


def best_of(results: list[Result]) -> Result:
    """The best start's result, with the account of them all. A finished start wins a near tie."""
    if len(results) == 1:
        return results[0]
    least = min(each.objective for each in results)
    near = [each for each in results if each.objective <= least + 1e-6 * abs(least)]
    best = min(near or results, key=lambda each: (not each.status.ok, each.objective))
    cut_short = [each for each in results if each.status in _FINAL]
    return replace(
        charged(best, results),
        status=cut_short[0].status if cut_short else best.status,
        notes=tuple(dict.fromkeys(note for each in [best, *cut_short] for note in each.notes)),
    )


def charged(result: Result, results: list[Result]) -> Result:
    """With the solves and the times of all the ``results``."""
    return replace(
        result,
        compile_time=sum(each.compile_time for each in results),
        solve_time=sum(each.solve_time for each in results),
        solves=dict(sum((Counter(each.solves) for each in results), Counter())),
    )


def negated(result: Result) -> Result:
    """For a user who maximises."""
    *earlier, history = (
        tuple(replace(record, objective=-record.objective) for record in records)
        for records in (*result.earlier, result.history)
    )
    bounds: dict[str, Any] = {"lower_bound": -np.inf, "upper_bound": -result.lower_bound}
    return replace(
        result, objective=-result.objective, history=history, earlier=tuple(earlier), **bounds
    )
