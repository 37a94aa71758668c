"""A start that hands the whole formula to CVXPY's nonlinear route, and derives no steps."""

from time import time
from typing import Any

import cvxpy as cp
import numpy as np

from .._drivers.loop import Step, Steps
from .._modeling.checks import UnsupportedError
from .._modeling.result import Status
from .._solvers.nlp import solve_nlp
from .atoms import OwnAtom
from .orthonormal import Orthonormal
from .search import Search
from .starts import Start
from .vocabulary import walk


class NlpStart(Start):
    """It starts where any other solver would, and its answer is judged in the same way."""

    def _steps(self, search: Search) -> Steps:
        formula = self.formula
        if ours := [node.word for node in formula.nodes if isinstance(node, OwnAtom)]:
            raise UnsupportedError(f"nlp cannot take the formula: CVXPY has no atom {ours[0]}.")
        point = self.point(search)[0]
        search.latest = point
        yield Step(point, point.objective, "start", feasible=search.holds(point))
        # Plain copies, so that a solver's inexact values do not reach the user's variables.
        copies: dict[Any, Any] = {
            v: cp.Variable(v.shape, value=point[v]) for v in formula.variables
        }
        for node in walk([formula.objective, *(each.function for each in formula.conditions)]):
            if node not in copies:
                copies[node] = node.copy([copies[arg] for arg in node.args]) if node.args else node
        sides = [(c, copies[c.function]) for c in formula.conditions]
        constraints = [g == 0 if c.equality else g <= 0 for c, g in sides]
        for variable in (v for v in formula.variables if isinstance(v, Orthonormal)):
            basis = cp.reshape(copies[variable], (variable.shape[0], -1), order="C")
            upper = np.triu_indices(basis.shape[1])
            constraints.append((basis.T @ basis)[upper] == np.eye(basis.shape[1])[upper])
        problem = cp.Problem(cp.Minimize(copies[formula.objective]), constraints)
        solution = solve_nlp(problem, self.tol / 10, min(self.deadline - time(), 1e9))
        search.ledger.enter("Problem", solution)
        values = {variable: copies[variable].value for variable in formula.variables}
        if any(value is None or not np.isfinite(value).all() for value in values.values()):
            return solution.status
        found = search.latest = point.moved(formula.valid(formula.pack(values)))
        ok = solution.status.ok and search.holds(found)
        yield Step(found, found.objective, "nlp", reset=ok, feasible=search.holds(found))
        return solution.status if ok or not solution.status.ok else Status.INACCURATE
