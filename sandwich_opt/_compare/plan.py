"""From the arguments of ``compare`` to its runs: what is solved, on what, and by whom."""

from collections.abc import Iterable, Iterator, Mapping
from inspect import isroutine, signature
from math import isfinite
from numbers import Integral, Real
from typing import Any

import cvxpy as cp
from sklearn.base import clone

from .._modeling.checks import check_number
from .._modeling.subproblem import Subproblem
from .._problem.problem import Problem
from .._solvers.base import Solver
from .fingerprint import fingerprint
from .recording import solver_parameter
from .works import Fit, Formulation, Row, Steps


def entrants(methods: Any, solvers: Any, tol: Any, tols: Any) -> list[tuple[Row, Any, Any]]:
    """The columns, the method and the solver of each. A ``Solver`` keeps its own tolerance."""
    if tols is not None and (tol is not None or not list(tols)):
        raise ValueError("Give tol, or one or more tols, but not both.")
    wanted = [tol] if tols is None else list(dict.fromkeys(tols))
    wanted = [each if each is None else check_number("tol", each, positive=True) for each in wanted]
    methods = {"": None} if methods is None else _by_label(methods, "methods")
    solvers = _by_label(solvers, "solvers")
    if wrong := [each for each in solvers.values() if not isinstance(each, str | Solver)]:
        raise ValueError(f"solvers must hold names or Solver objects, got {wrong[0]!r}.")
    return [
        ({"method": method_label, "solver": solver_label, "tol": each}, method, solver)
        for method_label, method in methods.items()
        for solver_label, solver in solvers.items()
        for each in (wanted if isinstance(solver, str) else [solver.tol])
    ]


def _by_label(given: Any, argument: str) -> dict[str, Any]:
    """A dict keeps its labels. A list goes by names, and a second of one name is numbered."""
    if isinstance(given, Mapping):
        pairs = [(str(label), each) for label, each in given.items()]
    else:
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        pairs = [(_name(each), each) for each in listed]
    if not pairs:
        raise ValueError(f"{argument} is empty.")
    found: dict[str, Any] = {}
    for label, each in pairs:
        found[f"{label} ({len(found) + 1})" if label in found else label] = each
    return found


def _name(entrant: Any) -> str:
    return (
        entrant.name if isinstance(entrant, Solver) else getattr(entrant, "__name__", str(entrant))
    )


def labelled(estimator: Any) -> Mapping[Any, Any]:
    """The models by name. Those of a list are numbered."""
    if not isinstance(estimator, Mapping | list | tuple):
        return {getattr(estimator, "__name__", type(estimator).__name__): estimator}
    if not estimator:
        raise ValueError(f"estimator is an empty {type(estimator).__name__}.")
    if all(isinstance(each, Subproblem) for each in estimator):
        return {"steps": estimator}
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
    models: Mapping[Any, Any], X: Any, y: Any, grid: Any, repeats: int, by_method: bool
) -> Iterator[tuple[str, Row, Fit | Formulation | Steps]]:
    """Each piece of work, with its model's name, and under its label, data set and seed."""
    from sklearn.model_selection import ParameterGrid  # slow to import

    if any(name.split("__")[-1] in ("solver", "random_state") for name in grid or {}):
        raise ValueError("grid cannot vary solver or random_state: use solvers and repeats.")
    if by_method and "method" in (grid or {}):
        raise ValueError("Give methods, or a grid of method, but not both.")
    labels: dict[str, str] = {}
    for name, model in models.items():
        for settings in ParameterGrid(grid or {}):
            text = ", ".join([str(name), *(f"{key}={value}" for key, value in settings.items())])
            key = fingerprint(text, model, settings)
            if key in labels:  # a grid may repeat itself
                continue
            labels[key] = f"{text} ({len(labels) + 1})" if text in labels.values() else text
            for data, arrays in _data_sets(X, y).items():
                for seed, work in _seeded(model, settings, arrays, repeats, by_method):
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
    model: Any, settings: dict[str, Any], arrays: tuple[Any, Any], repeats: int, by_method: bool
) -> list[tuple[int, Any]]:
    if isinstance(model, Problem | cp.Problem | Subproblem | list) and arrays[0] is not None:
        raise ValueError(
            "A Problem holds its own data, so X must be None. Name the solvers with solvers=, "
            "and for several data sets pass a function from data to a Problem."
        )
    if isroutine(model):
        model = model(*(each for each in arrays if each is not None))
        if not isinstance(model, Problem | cp.Problem):
            raise ValueError(f"estimator is a function, and must return a Problem: got {model!r}.")
    if isinstance(model, cp.Problem) and (by_method or settings or not model.is_dcp()):
        model = Problem(model.objective, model.constraints)
    if isinstance(model, cp.Problem | Subproblem | list):
        if by_method or settings:
            raise ValueError("Recorded steps go straight to a solver, and take no methods or grid.")
        return list(enumerate([Steps.of(model)] * repeats))
    if isinstance(model, Problem):
        if unknown := set(settings) - set(signature(model.solve).parameters):
            raise ValueError(f"grid names {min(unknown)}, which Problem.solve does not take.")
        return [(s, Formulation(model, settings | {"random_state": s})) for s in range(repeats)]
    name = solver_parameter(model).removesuffix("solver") + "random_state"
    if arrays[0] is None:
        raise ValueError("X is missing: only a Problem needs no data.")
    variant = clone(model).set_params(**settings)
    given = variant.get_params()[name]
    first = int(given) if isinstance(given, Integral) else 0
    seeds = range(first, first + repeats)
    return [(seed, Fit(clone(variant).set_params(**{name: seed}), *arrays)) for seed in seeds]
