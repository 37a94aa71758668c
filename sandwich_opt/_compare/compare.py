"""Planning a study and running it."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import clone
from tqdm import tqdm

from .._modeling.checks import check_choice, check_integer, check_number
from .._solvers.base import Solver
from .isolation import isolated
from .journal import Journal, fingerprint
from .recording import record, solver_parameter
from .runs import Row, Run
from .study import Study


def compare(
    estimator: Any,
    X: Any,
    y: Any = None,
    solvers: Sequence[str | Solver] = ("SCS", "OSQP", "CLARABEL"),
    *,
    mode: str = "fit",
    grid: Mapping[str, Sequence[Any]] | None = None,
    repeats: int = 1,
    tol: float | None = None,
    n_subproblems: int = 10,
    timeout: float = 600.0,
    journal: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Study:
    """Run a model on several solvers, each in a process of its own, and tabulate what we measure.

    Parameters
    ----------
    estimator
        A model, a pipeline that holds one, or a dict from labels to several formulations.
    mode
        ``"fit"`` compares whole fits. ``"replay"`` records one fit, and gives every solver the
        same ``n_subproblems`` of each kind, spread evenly over it.
    grid
        Parameter values to try in every combination, as in scikit-learn.
    repeats
        Each repeat adds 1 to the model's seed.
    tol
        The tolerance of every solver that is given by name. None is the model's own, or 1e-7
        in a replay.
    timeout
        Seconds after which a run, cold and warm together, is stopped.
    journal
        A file that gets each row as it finishes. Rows that it already has are not run again.
    n_jobs
        Parallel runs, on joblib's current back end. They compete for cores and so inflate times.
    verbose
        Show a progress bar.
    """
    check_choice("mode", mode, ("fit", "replay"))
    check_number("timeout", timeout, positive=True)
    check_integer("n_subproblems", n_subproblems, 1)
    if tol is not None:
        check_number("tol", tol, positive=True)
    named, groups, log = _named(solvers), [], Journal(journal)
    data = fingerprint(X, y)
    for label, model, seed in _variants(estimator, grid, check_integer("repeats", repeats, 1)):
        works = (
            {"fit": (model, X, y)} if mode == "fit" else _sample(record(model, X, y), n_subproblems)
        )
        for name, solver in named.items():
            names = {
                "label": label,
                "solver": name,
                "seed": seed,
                "tol": getattr(solver, "tol", tol),
            }
            key = fingerprint(names, model, data, solver, timeout)
            groups.append(
                [
                    Run(names | {"problem": p}, f"{key} {p}", w, solver, tol)
                    for p, w in works.items()
                ]
            )
    groups = list({runs[0].key: runs for runs in groups}.values())  # a grid may repeat itself
    waiting = [
        left for runs in groups if (left := [run for run in runs if run.key not in log.rows])
    ]
    batches: Any = (isolated(runs, timeout) for runs in waiting)
    if waiting and effective_n_jobs(n_jobs) > 1:
        parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        batches = parallel(delayed(_all_rows)(runs, timeout) for runs in waiting)
    rows = (row for batch in batches for row in batch)
    for row in tqdm(
        rows, total=sum(map(len, waiting)), unit=" runs", leave=False, disable=not verbose
    ):
        log.add(row)
    return Study([log.rows[run.key] for runs in groups for run in runs])


def _all_rows(runs: list[Run], timeout: float) -> list[Row]:
    return list(isolated(runs, timeout))


def _named(solvers: Any) -> dict[str, str | Solver]:
    named: dict[str, str | Solver] = {}
    for solver in [solvers] if isinstance(solvers, str | Solver) else solvers:
        if not isinstance(solver, str | Solver):
            raise ValueError(f"solvers must hold names or Solver objects, got {solver!r}.")
        name = solver if isinstance(solver, str) else solver.name
        named[f"{name} ({len(named) + 1})" if name in named else name] = solver
    if not named:
        raise ValueError("solvers is empty.")
    return named


def _variants(estimator: Any, grid: Any, repeats: int) -> Iterator[tuple[str, Any, int]]:
    from sklearn.model_selection import ParameterGrid  # slow to import

    models = estimator if isinstance(estimator, Mapping) else {type(estimator).__name__: estimator}
    if any(name.split("__")[-1] in ("solver", "random_state") for name in grid or {}):
        raise ValueError("grid cannot vary solver or random_state: use solvers and repeats.")
    if not models:
        raise ValueError("estimator is an empty dict.")
    for label, model in models.items():
        seed_name = solver_parameter(model).removesuffix("solver") + "random_state"
        for settings in ParameterGrid(grid or {}):
            variant = clone(model).set_params(**settings)
            first = variant.get_params()[seed_name]
            text = ", ".join([str(label), *(f"{name}={value}" for name, value in settings.items())])
            for repeat in range(repeats):
                seed = repeat + (int(first) if isinstance(first, Integral) else 0)
                yield text, clone(variant).set_params(**{seed_name: seed}), seed


def _sample(subproblems: list[Any], count: int) -> dict[str, Any]:
    if not subproblems:
        raise ValueError("The fit posed no subproblem, so there is nothing to replay.")
    kinds = np.array([type(each).__name__ for each in subproblems])
    chosen = set()
    for kind in set(kinds):
        rows = np.flatnonzero(kinds == kind)
        chosen |= set(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    return {f"{kinds[index]} {index}": subproblems[index] for index in sorted(chosen)}
