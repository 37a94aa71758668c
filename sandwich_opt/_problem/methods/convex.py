"""Methods that hand the whole formula to a solver: a convex one, or CVXPY's nonlinear route."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import TooLargeError, UnsupportedError
from ..._modeling.result import Solution, Status
from ..._solvers.log import SolveLog
from ..._solvers.nlp import solve_nlp
from ..convexity import copied, whole
from ..graph.formula import Point, Written
from ..judge.examination import FEASIBLE
from ..sets.manifolds import Manifold
from ..transforms import with_named_data
from .base import Compiled, Method, Treatment, formula_of
from .run import Iterate, Iterates, Run

_GROSS = 0.1  # a relative violation past which an answer is not even a start


@dataclass(frozen=True)
class Convex(Compiled):
    """The problem is convex, so it goes whole to the solver.

    If the judge refutes the answer, a solver that was given by name tries once more, at a
    tolerance ``tighten`` times smaller.
    """

    tighten: float = 100.0

    def steps(self, run: Run, point: Point) -> Iterates:
        assert run.convex
        tolerances = [run.tol, run.tol / self.tighten] if run.log.is_named else [None]
        for tol in tolerances:
            solver = replace(run.log.solver, tol=tol) if tol else None
            try:
                solution = found = run.log.solve(run.convex, solver)
            except UnsupportedError as error:
                if "sandwich_opt.limits" in str(error):
                    raise TooLargeError(str(error)) from None
                run.log.note(str(error).split(". ")[0])
                return None
            if solution.status in (Status.INFEASIBLE, Status.UNBOUNDED) and not solution.certified:
                is_empty = solution.status is Status.INFEASIBLE
                question = run.convex.feasibility() if is_empty else run.convex
                audit = SolveLog("auto", deadline=run.deadline).solve(question)
                is_shown = audit.certified and audit.status is solution.status
                solution = replace(solution, certified=is_shown)
            if solution.certified and solution.status is Status.UNBOUNDED:  # if there is a point
                found = run.log.solve(run.convex.feasibility(), solver)
                solution = solution if found.values else found
            is_wrong = found.status is Status.INACCURATE and found.violation > _GROSS
            if (found.values and not is_wrong) or solution.certified:
                yield self._iterate(run, point, found, solution)
            if not solution.status.ok:  # a name has no cap of the user's, so others may go on
                is_ours = run.log.is_named and solution.status is Status.MAX_ITER
                return None if is_ours else solution.status
        return None

    def _iterate(self, run: Run, point: Point, found: Solution, claim: Solution) -> Iterate:
        if found.values:
            values = {v: found[f"x{index}"] for index, v in enumerate(run.written.variables)}
            point = point.moved(run.formula.variables.pack(values))
        iterate = run.iterate(point, "convex", FEASIBLE)
        is_cut_short = claim.status in (Status.MAX_ITER, Status.TIME_LIMIT)
        return replace(iterate, is_settled=not is_cut_short, solution=claim)

    def refusal(self, problem: Any) -> str | None:
        if isinstance(problem, Run):
            return None if problem.convex else "it is not convex"
        found = whole(Written(problem.objective, problem.constraints), formula_of(problem))
        return None if found else "it is not convex"

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        yield run.objective.expr, 1, "kept", "convex"
        for each in run.formula.conditions:
            if each.constraints:
                yield each.constraints[0], len(each.constraints), "kept", "convex"

    def resumed(self) -> Method | None:
        return None

    def subproblem(self, run: Run, point: Point) -> cp.Problem | None:
        convex = run.convex
        if convex is None or run.log.solver.refusal(convex):
            return None
        cost = convex.objective
        goal = cp.Minimize(cost) if run.formula.sign > 0 else cp.Maximize(-cost)
        return with_named_data(cp.Problem(goal, list(convex.constraints)))


@dataclass(frozen=True)
class NLP(Compiled):
    """The whole formula goes to CVXPY's nonlinear route, ``nlp=True``, for comparison."""

    def steps(self, run: Run, point: Point) -> Iterates:
        written, variables = run.written, run.formula.variables
        # Plain copies, so that a solver's inexact values do not reach the user's variables.
        values = variables.unpack(point.x)
        twins: dict[int, Any] = {v.id: cp.Variable(v.shape, value=values[v]) for v in values}
        stated = [*written.constraints, *(each for each, _ in written.implied)]
        stated += [each.equations() == 0 for each in values if isinstance(each, Manifold)]
        goal, *rows = copied([written.objective, *stated], twins, run.formula.has_real_powers)
        solution = solve_nlp(cp.Problem(goal, rows), run.tol / 10, run.deadline.left or 1e9)
        run.log.enter("Problem", solution)
        values = {variable: twins[variable.id].value for variable in values}
        if all(value is not None and np.isfinite(value).all() for value in values.values()):
            iterate = run.iterate(point.moved(variables.pack(values)), "nlp", FEASIBLE)
            yield replace(iterate, is_settled=solution.status.ok)
        return solution.status

    def refusal(self, problem: Any) -> str | None:
        written = Written(problem.objective, problem.constraints)
        ours = [node.word for node in written.nodes if hasattr(node, "likeness")]
        if ours or written.counted:
            return f"CVXPY has no atom {ours[0] if ours else 'nonzeros'}"
        return next(
            (f"{each.name()} is complex" for each in written.variables if each.is_complex()), None
        )

    def resumed(self) -> Method | None:
        return None
