"""The ``solve`` that a method is handed."""

from dataclasses import replace
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import cvxpy as cp

from ..._modeling.checks import UnsupportedError
from ..._modeling.result import IN_CVXPY, Status
from ..convexity import WholeProblem
from ..graph.convexity import is_dcp
from ..graph.formula import Formula, Point, Written
from ..graph.nodes import walk
from ..graph.printing import show
from ..judge.units import natural_units
from ..sets.manifolds import Manifold
from ..transforms import with_named_data
from .run import Run


class StepError(cp.SolverError):
    """The solver gave no answer to a ``step``. Unless the method catches this, its run ends."""

    def __init__(self, step: cp.Problem | None, status: Status) -> None:
        super().__init__(f"The step ended {status}.")
        self.step, self.status = step, status


class Solve:
    """Hands a ``cvxpy.Problem`` to the run's solver, and leaves the answer in its variables.

    A problem that comes again, with other values of its parameters, is not compiled again. A
    preview solves nothing: it raises a ``StepError`` that holds the step.
    """

    def __init__(self, run: Run, is_preview: bool = False) -> None:
        self._run, self._is_preview = run, is_preview
        self._known: WeakKeyDictionary[Any, WholeProblem | None] = WeakKeyDictionary()

    def __call__(self, step: Any, method: Any = None, max_iter: int = 100) -> float:
        """Return the step's objective.

        With a ``method``, a step that is not convex, or has a manifold, gets up to ``max_iter``
        steps of that. With none, a variable on a manifold is an ordinary one.
        """
        if not isinstance(step, cp.Problem):
            kind = f"{type(step).__module__.split('.')[0]}.{type(step).__name__}"
            raise TypeError(f"solve takes a cvxpy.Problem, got a {kind}")
        self._run.deadline.check()
        if step not in self._known:
            self._known[step] = WholeProblem.of(step) if _is_convex(step) else None
        known = self._known[step]
        has_manifold = any(isinstance(each, Manifold) for each in step.variables())
        if method is not None and (known is None or has_manifold):
            return self._by_method(step, method, max_iter)
        if known is None:
            parts = [step.objective, *step.constraints]
            part = next(each for each in parts if not _is_convex(each))
            raise UnsupportedError(
                f"a step is not convex, because of {show(getattr(part, 'expr', part))}. "
                'Use sandwich_opt.linearize, or solve(step, method="auto").'
            )
        if self._is_preview:
            raise StepError(with_named_data(step), Status.INTERRUPTED)
        try:
            solution = self._run.log.solve(known.holding(step.parameters()))
        except UnsupportedError:  # a method may do without the cone that the solver lacks
            if method is None:
                raise
            return self._by_method(step, method, max_iter)
        value = solution.objective * (-1 if isinstance(step.objective, cp.Maximize) else 1)
        vars(step).update(_status=IN_CVXPY.get(solution.status), _value=value)
        if not solution.values:
            raise StepError(step, solution.status)
        for index, variable in enumerate(step.variables()):
            variable.save_value(solution[f"x{index}"])
        for constraint, dual in zip(step.constraints, solution.duals, strict=False):
            parts = dual if isinstance(dual, list) else [dual]
            for variable, part in zip(constraint.dual_variables, parts, strict=False):
                variable.save_value(part)
        step._status = cp.OPTIMAL if solution.status.ok else cp.OPTIMAL_INACCURATE
        return float(value)

    def _by_method(self, step: cp.Problem, method: Any, max_iter: int) -> float:
        written = Written(step.objective, step.constraints)
        formula = Formula(written, self._run.formula.has_real_powers, self._run.deadline)
        x = formula.variables.pack({v: v.value for v in written.variables if v.value is not None})
        (natural,) = natural_units(formula, x)
        run = replace(self._run.on(formula), written=written, natural=natural, is_warm=True)
        inner, point = run.chosen(method, run), Point(formula, formula.valid(x))
        if self._is_preview:
            raise StepError(inner.subproblem(run, point), Status.INTERRUPTED)
        for iterate in islice(inner.steps(run, point), max_iter):
            point = iterate.point
            if iterate.is_settled or not run.deadline.before():
                break
        for variable, value in formula.variables.unpack(point.x).items():
            variable.save_value(value)
        return float(formula.sign * point.objective)


def _is_convex(part: Any) -> bool:
    roots = [part.objective, *part.constraints] if isinstance(part, cp.Problem) else [part]
    return is_dcp(roots) and not any(hasattr(node, "likeness") for node in walk(roots))
