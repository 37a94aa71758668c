"""Running a study."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from .._modeling.checks import check_choice, check_integer, check_number
from .._solvers.base import Solver
from .fingerprint import fingerprint
from .isolation import isolated, packed, unpacked
from .journal import Journal
from .plan import entrants, instances, labelled, targets
from .runs import Run
from .study import ACCURACY, Study
from .works import Row, Steps, replays


def compare(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    solvers: Sequence[str | Solver] | Mapping[str, str | Solver] = ("SCS", "OSQP", "CLARABEL"),
    *,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
    mode: str = "fit",
    grid: Mapping[str, Sequence[Any]] | None = None,
    repeats: int = 1,
    tol: float | None = None,
    tols: Sequence[float] | None = None,
    accuracy: float = ACCURACY,
    rank_by: str = "total_time",
    references: Mapping[Any, Any] | Sequence[Any] | None = None,
    n_subproblems: int = 10,
    timeout: float = 600.0,
    journal: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Study:
    """Run a model or a ``Problem`` by several methods and solvers, and say which to use.

    Parameters
    ----------
    estimator
        A model, a pipeline that holds one, a ``Problem``, a ``cvxpy.Problem``, a function from
        data to either, or the steps from ``record``. Or a list of these, or a dict by label.
    X, y
        The data, which a ``Problem`` does not need. For several data sets, ``X`` is a dict from
        names to ``X`` or to ``(X, y)``.
    solvers, methods
        Each a list, or a dict by label; every method runs on every solver. A solver is a name or
        a ``Solver``, or ``"nlp"`` for a ``Problem``. A method is whatever ``method`` takes.
    mode
        ``"fit"`` compares whole fits. ``"replay"`` records one fit, and gives every solver the
        same ``n_subproblems`` of each kind, spread evenly over it.
    grid
        Values to try in every combination: of a model's parameters, or of ``Problem.solve``'s.
    repeats
        Each repeat adds 1 to the seed. Repeats give the times their spread.
    tol, tols
        The tolerance of every solver that is given by name, or several to try. None is the
        model's own, or 1e-7 in a replay.
    accuracy
        The residuals and gap that every answer must meet, whatever its solver's tolerance.
        Unless it is below the default, a ``Problem`` at its default ``tol`` keeps its own status.
    rank_by
        ``"total_time"``; or ``"solve_time"``, the solver's own, without CVXPY's and ours.
    references
        Known objective values, in a dict by label or by data set, or in a list beside a list of
        problems. A run succeeds only if it does as well, to within ``accuracy`` times the value's
        size (at least 1). A pair ``(value, slack)`` sets that allowance itself.
    timeout
        Seconds after which a run, cold and warm together, is stopped.
    journal
        A file that gets each row as it finishes. Rows that it already has are not run again.
    n_jobs
        Parallel runs, on joblib's current back end. They compete for cores and so inflate times.
    verbose
        Show a progress bar.
    """
    settings = {
        "mode": check_choice("mode", mode, ("fit", "replay")),
        "repeats": check_integer("repeats", repeats, 1),
        "accuracy": check_number("accuracy", accuracy, positive=True),
        "rank_by": check_choice("rank_by", rank_by, ("total_time", "solve_time")),
        "timeout": check_number("timeout", timeout, positive=True),
        "n_jobs": effective_n_jobs(n_jobs),
    }
    check_integer("n_subproblems", n_subproblems, 1)
    if references is not None and mode != "fit":
        raise ValueError('references are values of whole problems, so they need mode="fit".')
    if methods is not None and mode != "fit":
        raise ValueError("Methods pose different steps. Replay those of one: record(method=...).")
    models, field = labelled(estimator), entrants(methods, solvers, tol, tols)
    known, log = targets(references, models, X, accuracy), Journal(journal)
    shown: list[Run] = []
    timed: list[Run] = []
    wanted: dict[str, Row] = {}  # not in the journal, so that a new reference repeats no run
    for model, names, work in instances(models, X, y, grid, repeats, methods is not None):
        parts: Mapping[str, Any]
        if isinstance(work, Steps):
            parts = work
        else:
            parts = {"fit": work} if mode == "fit" else replays(work, n_subproblems)
        key, runs = fingerprint(names, work, timeout), []
        for columns, method, solver in field:
            for problem, part in parts.items():
                row = names | columns | {"problem": problem}
                own_key = fingerprint(key, row, method, solver)
                runs.append(Run(row, own_key, part, solver, columns["tol"], method))
                wanted[own_key] = known.get(model) or known.get(names["data"], {})
        shown += runs
        # The entrants take turns, so that a drift in the machine's speed touches all alike.
        timed += [run for first in range(len(parts)) for run in runs[first :: len(parts)]]
    waiting = [run for run in timed if run.key not in log.rows]
    rows = _rows(waiting, timeout, effective_n_jobs(n_jobs))
    for row in tqdm(rows, total=len(waiting), unit=" runs", leave=False, disable=not verbose):
        log.add(row)
    return Study([log.rows[run.key] | wanted[run.key] for run in shown], settings)


def _rows(runs: list[Run], timeout: float, n_jobs: int) -> Iterator[Row]:
    if n_jobs == 1 or not runs:
        return isolated(runs, timeout)
    count = min(2 * n_jobs, len(runs))  # few batches, since each starts a process
    batches = [runs[i * len(runs) // count : (i + 1) * len(runs) // count] for i in range(count)]
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    jobs = (delayed(_batch)(packed(batch), timeout) for batch in batches)
    return (row for rows in parallel(jobs) for row in rows)


def _batch(job: bytes, timeout: float) -> list[Row]:
    return list(isolated(unpacked(job), timeout))
