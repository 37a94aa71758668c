"""From the arguments of ``compare`` to its runs: what is solved, on what, and by whom."""

from collections.abc import Iterator, Mapping
from inspect import isroutine, signature
from math import isfinite
from numbers import Integral, Real
from typing import Any

from sklearn.base import clone

from .._modeling.checks import check_number
from .._problem.problem import Problem
from .._solvers.base import Solver
from .fingerprint import fingerprint
from .recording import solver_parameter
from .works import Fit, Formulation, Row


def entrants(solvers: Any, tol: Any, tols: Any) -> list[tuple[str, str | Solver, float | None]]:
    """The name, solver and tolerance of each. A ``Solver`` object keeps its own tolerance."""
    if tols is not None and (tol is not None or not list(tols)):
        raise ValueError("Give tol, or one or more tols, but not both.")
    wanted = [tol] if tols is None else list(dict.fromkeys(tols))
    wanted = [each if each is None else check_number("tol", each, positive=True) for each in wanted]
    named: dict[str, str | Solver] = {}
    for solver in [solvers] if isinstance(solvers, str | Solver) else solvers:
        if not isinstance(solver, str | Solver):
            raise ValueError(f"solvers must hold names or Solver objects, got {solver!r}.")
        name = solver if isinstance(solver, str) else solver.name
        named[f"{name} ({len(named) + 1})" if name in named else name] = solver
    if not named:
        raise ValueError("solvers is empty.")
    return [
        (name, solver, each)
        for name, solver in named.items()
        for each in (wanted if isinstance(solver, str) else [solver.tol])
    ]


def labelled(estimator: Any) -> Mapping[Any, Any]:
    """The models by name. Those of a list are numbered."""
    if not isinstance(estimator, Mapping | list | tuple):
        return {getattr(estimator, "__name__", type(estimator).__name__): estimator}
    if not estimator:
        raise ValueError(f"estimator is an empty {type(estimator).__name__}.")
    return estimator if isinstance(estimator, Mapping) else dict(enumerate(estimator))


def targets(references: Any, models: Mapping[Any, Any], X: Any, accuracy: float) -> dict[str, Row]:
    """The ``reference`` and its ``slack``, by the name of each model or data set that has one."""
    if references is None:
        return {}
    if not hasattr(references, "items"):
        values = [references] if isinstance(references, Real) else list(references)
        if len(values) != len(models):
            raise ValueError(f"references has {len(values)} values, for {len(models)} problems.")
        references = dict(zip(models, values, strict=True))
    names, found = {*map(str, models), *(map(str, X) if isinstance(X, Mapping) else ())}, {}
    for name, given in references.items():
        if str(name) not in names:
            raise ValueError(f"references names {name!r}, which is no label and no data set.")
        if given is None:
            continue
        value, *slack = given if isinstance(given, tuple | list) and len(given) == 2 else [given]
        if not (isinstance(value, Real) and isfinite(value)):
            raise ValueError(
                f"The reference of {name!r} must be a finite number, a pair (value, slack) or "
                f"None, got {given!r}."
            )
        allowed = slack[0] if slack else accuracy * max(1, abs(float(value)))
        allowed = check_number(f"The slack of {name!r}", allowed, positive=True)
        found[str(name)] = {"reference": float(value), "slack": allowed}
    return found


def instances(
    models: Mapping[Any, Any], X: Any, y: Any, grid: Any, repeats: int
) -> Iterator[tuple[str, Row, Fit | Formulation]]:
    """Each piece of work, with its model's name, and under its label, data set and seed."""
    from sklearn.model_selection import ParameterGrid  # slow to import

    if any(name.split("__")[-1] in ("solver", "random_state") for name in grid or {}):
        raise ValueError("grid cannot vary solver or random_state: use solvers and repeats.")
    labels: dict[str, str] = {}
    for name, model in models.items():
        for settings in ParameterGrid(grid or {}):
            text = ", ".join([str(name), *(f"{key}={value}" for key, value in settings.items())])
            if (key := fingerprint(text, model, settings)) in labels:  # a grid may repeat itself
                continue
            labels[key] = f"{text} ({len(labels) + 1})" if text in labels.values() else text
            for data, arrays in _data_sets(X, y).items():
                for seed, work in _seeded(model, settings, arrays, repeats):
                    yield str(name), {"label": labels[key], "data": data, "seed": seed}, work


def _data_sets(X: Any, y: Any) -> dict[str, tuple[Any, Any]]:
    if not isinstance(X, Mapping):
        return {"": (X, y)}
    if not X or not (y is None or (isinstance(y, Mapping) and set(y) <= set(X))):
        raise ValueError(
            "With a dict of data sets as X, y must be None or a dict of the same names."
        )
    return {
        str(name): data
        if isinstance(data, tuple) and len(data) == 2
        else (data, (y or {}).get(name))
        for name, data in X.items()
    }


def _seeded(
    model: Any, settings: dict[str, Any], arrays: tuple[Any, Any], repeats: int
) -> list[tuple[int, Any]]:
    if isinstance(model, Problem) and arrays[0] is not None:
        raise ValueError(
            "A Problem holds its own data, so X must be None. Name the solvers with solvers=, "
            "and for several data sets pass a function from data to a Problem."
        )
    if isroutine(model):
        model = model(*(each for each in arrays if each is not None))
        if not isinstance(model, Problem):
            raise ValueError(
                f"estimator is a function, so it must return a Problem: got {model!r}."
            )
    if isinstance(model, Problem):
        if unknown := set(settings) - set(signature(model.solve).parameters):
            raise ValueError(f"grid names {min(unknown)}, which Problem.solve does not take.")
        return [(s, Formulation(model, settings | {"random_state": s})) for s in range(repeats)]
    name = solver_parameter(model).removesuffix("solver") + "random_state"
    if arrays[0] is None:
        raise ValueError("X is missing: only a Problem needs no data.")
    variant = clone(model).set_params(**settings)
    first = int(seed) if isinstance(seed := variant.get_params()[name], Integral) else 0
    seeds = range(first, first + repeats)
    return [(seed, Fit(clone(variant).set_params(**{name: seed}), *arrays)) for seed in seeds]
