"""What a study gives its solvers: a model to fit, a formula to solve, or one recorded step."""

from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import clone

from .._drivers.loop import Step
from .._modeling.choices import Choices
from .._modeling.deadline import OutOfTime
from .._modeling.result import Result, Solution
from .._modeling.subproblem import Subproblem
from .._modeling.terms import check_terms, worst_violation
from .._problem.convexity import WholeProblem
from .._problem.graph.nodes import walk
from .._problem.problem import Problem
from .._solvers.base import Solver
from .._solvers.choice import as_solver, audited, solve
from .meter import timed
from .recording import record, solver_parameter

Row = dict[str, Any]
_TOL = 1e-7  # of ``Problem.solve``, by default
_JUDGED = 30  # iterates of a run whose stationarity is measured


@dataclass(frozen=True, eq=False)
class Fit:
    estimator: Any
    X: Any
    y: Any

    @property
    def size(self) -> str:
        shape = getattr(self.X, "shape", None)
        return "×".join(map(str, shape)) if shape else f"{len(self.X)} samples"

    def steps(self) -> list[Subproblem]:
        return record(self.estimator, self.X, self.y)

    def measure(self, solver: str | Solver, tol: float | None, method: Any = None) -> Row:
        prefix = solver_parameter(self.estimator).removesuffix("solver")
        settings = {f"{prefix}solver": as_solver(solver, tol) if tol else solver}
        if method is not None:
            settings[f"{prefix}method"] = method
        estimator = clone(self.estimator).set_params(**settings)
        cold = timed(lambda: estimator.fit(self.X, self.y))[1]
        model = estimator.get_params()[prefix[:-2]] if prefix else estimator
        terms = check_terms(model.terms)
        row = _of_run(model.result_) | cold
        row["violation"] = worst_violation(terms, model.components_.T) if terms else 0.0
        choices = getattr(model, "choices_", Choices())
        row["choices"] = {each.name: each.text for each in choices.made}
        if model.result_.status.ok:
            model.set_params(warm_start=True)
            row["warm_time"] = timed(lambda: estimator.fit(self.X, self.y))[1]["total_time"]
        return row


@dataclass(frozen=True, eq=False)
class Formulation:
    problem: Problem
    settings: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        """The nodes go first, leaves upwards, or a deep formula would overflow pickle's stack."""
        nodes = list(walk([self.problem.objective, *self.problem.constraints]))
        return {"_nodes": nodes} | vars(self)

    @property
    def size(self) -> str:
        return f"{sum(variable.size for variable in self.problem.variables())} variables"

    def steps(self) -> list[Subproblem]:
        return record(self.problem, **self.settings)

    def measure(self, solver: str | Solver, tol: float | None, method: Any = None) -> Row:
        problem, settings = self.problem, self.settings
        seen: list[tuple[float, Step]] = []
        watched: Row = {}
        began = 0.0
        if method is not None:
            settings = settings | {"method": method}
            watched = {"callback": lambda step: seen.append((perf_counter() - began, step))}
        if str(solver).lower() == "nlp":
            settings = settings | ({"tol": 10 * tol} if tol else {})  # Uno gets a tenth of it
        elif tol:
            solver = as_solver(solver, tol)
        with problem._borrowed():
            began = perf_counter()
            result, cold = timed(lambda: problem._solve(solver, **settings | watched))
            row = _of_run(result) | cold | _residuals(result, problem)
            if seen:
                row["path"] = _path(problem, seen)
            if result.status.ok:
                again: Row = settings | {"n_init": 1, "warm_start": True}
                row["warm_time"] = timed(lambda: problem._solve(solver, **again))[1]["total_time"]
        row["strict"] = settings.get("tol", _TOL) <= _TOL
        return row | {"sense": -1 if problem.objective.NAME == "maximize" else 1}


@dataclass(frozen=True, eq=False)
class Replay:
    """One step. A user's problem that maximises is posed negated, and has the ``sense`` −1."""

    step: Subproblem
    sense: int = 1

    @property
    def size(self) -> str:
        return f"{sum(variable.size for variable in self.step.declare().variables())} variables"

    def measure(self, solver: str | Solver, tol: float | None, method: Any = None) -> Row:
        chosen = as_solver(solver, tol or Solver.tol)
        solution, cold = timed(lambda: solve(self.step, chosen))
        if solution.status.ok:
            cold["warm_time"] = timed(lambda: solve(self.step, chosen))[1]["total_time"]
        solution = audited(solution, self.step, chosen.tol)
        residuals = {n: getattr(solution, n) for n in ("violation", "dual_residual", "gap")}
        reason = "" if solution.status.ok else f"the solver said {solution.raw_status!r}"
        signed = {"objective": self.sense * solution.objective, "sense": self.sense}
        return _columns(solution) | cold | residuals | signed | {"reason": reason, "solves": 1}


class Steps(dict[str, Replay]):
    """Convex problems that the user gave, by name."""

    @classmethod
    def of(cls, given: Any) -> "Steps":
        if isinstance(given, cp.Problem):
            step = WholeProblem.of(given).holding(given.parameters())
            return cls(convex=Replay(step, -1 if given.objective.NAME == "maximize" else 1))
        steps = given if isinstance(given, list) else [given]
        if not all(isinstance(each, Subproblem) for each in steps):
            raise ValueError("A list inside estimator must hold steps, as record returns them.")
        return cls({f"{type(each).__name__} {i}": Replay(each) for i, each in enumerate(steps)})


def replays(work: Fit | Formulation, count: int) -> dict[str, Replay]:
    """``count`` steps of each kind, spread evenly over one run."""
    if not (steps := work.steps()):
        raise ValueError("The fit posed no subproblem, so there is nothing to replay.")
    kinds, chosen = np.array([type(each).__name__ for each in steps]), set()
    for kind in set(kinds):
        rows = np.flatnonzero(kinds == kind)
        chosen |= set(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    return {f"{kinds[index]} {index}": Replay(steps[index]) for index in sorted(chosen)}


def _path(problem: Problem, seen: list[tuple[float, Step]]) -> list[list[float]]:
    """Each iterate's seconds, objective and stationarity. The last is measured off the clock."""
    path = [[seconds, step.objective, np.nan] for seconds, step in seen]
    spread = [space(1, len(seen), _JUDGED // 2) for space in (np.linspace, np.geomspace)]
    chosen = np.unique(np.round(spread).astype(int) - 1)
    measures = problem._stationarity((seen[i][1].point for i in chosen), 5 + seen[-1][0])
    with suppress(OutOfTime, ArithmeticError, ValueError), np.errstate(all="ignore"):
        for index, measure in zip(chosen, measures, strict=True):
            path[index][2] = measure
    return path


def _columns(outcome: Result | Solution) -> Row:
    names = ("status", "objective", "iterations", "compile_time", "solve_time")
    return {name: getattr(outcome, name) for name in names}


def _residuals(result: Result, problem: Problem) -> Row:
    """The first-order conditions at the answer, and the ``height`` from which it came down."""
    sizes = np.abs([each.objective for run in (*result.earlier, result.history) for each in run])
    has_point = all(variable.value is not None for variable in problem.variables())
    return {
        "violation": np.fmax(result.violation, problem._violation()) if has_point else np.nan,
        "dual_residual": result.stationarity,
        "gap": result.complementarity,
        "height": sizes[np.isfinite(sizes)].max(initial=0),
    }


def _of_run(result: Result) -> Row:
    return _columns(result) | {
        "solves": sum(result.solves.values()),
        "reason": "; ".join(result.notes),
        "history": [(each.time, each.objective) for each in result.history],
    }
