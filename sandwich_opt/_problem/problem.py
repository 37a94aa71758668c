"""The public face of the language."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats

from .._drivers.loop import Step, announce
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.deadline import Deadline, OutOfTime
from .._modeling.result import IN_CVXPY, Record, Result, Status
from .._modeling.subproblem import constraint_violation
from .._solvers.base import Solver
from .._solvers.choice import with_options
from .._solvers.log import Recorder
from .atoms import Robust
from .bounds.proof import Proof, relaxation
from .convexity import whole
from .explaining import Explanation, explanation
from .graph.formula import Formula, Point, Written
from .graph.kinks import Kink
from .graph.printing import show
from .methods.convex import NLP
from .methods.sqp.method import SQP
from .solving.answer import POWERS, Answer
from .solving.multistart import best_of, each_start, negated, reporting
from .solving.start import GRACE, Start


class Problem:
    """A problem in plain CVXPY that need not be convex, solved by convex steps derived from it.

    Parameters
    ----------
    objective
        ``cvxpy.Minimize`` or ``cvxpy.Maximize`` of any real expression whose atoms have slopes.
    constraints
        CVXPY constraints, convex or not.
    real_powers
        Whether whole powers such as ``x**3`` hold for negative x, as on paper, or only for x ≥ 0,
        as in CVXPY. By default a DCP formula has CVXPY's meaning, and any other the one on paper.

    Attributes
    ----------
    value, status, solver_stats
        Of the last solve, as in CVXPY. A finished solve with no proof is ``"locally_optimal"``.
    """

    def __init__(
        self,
        objective: Any,
        constraints: Iterable[cp.Constraint] | None = None,
        *,
        real_powers: bool | None = None,
    ) -> None:
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            kind = type(objective).__name__
            raise TypeError(f"objective must be cvxpy.Minimize(...) or Maximize(...), got {kind}.")
        given = [constraints] if isinstance(constraints, cp.Constraint) else constraints
        self.objective, self.constraints = objective, [] if given is None else list(given)
        for index, each in enumerate(self.constraints):
            if not isinstance(each, cp.Constraint):
                raise TypeError(f"constraints[{index}] is not a CVXPY constraint: got {each!r}.")
        self.real_powers, self._walked = real_powers, Written(objective, self.constraints)
        if not self.variables():
            raise ValueError("The problem has no variables.")
        self.value: float | None = None
        self.status: str | None = None
        self.solver_stats: SolverStats | None = None
        self._initial = self._values()
        self._last: dict[Any, Any] = {}
        self._starts: tuple[Result, ...] = ()
        self._origin = self._initial  # where the last fresh solve began

    @property
    def _written(self) -> Written:
        """Walked again if the user has changed the objective or the list of constraints."""
        parts, known = [self.objective, *self.constraints], self._walked
        if list(map(id, parts)) != list(map(id, [known.objective, *known.constraints])):
            self._walked = Written(self.objective, self.constraints)
        return self._walked

    def variables(self) -> list[cp.Variable]:
        """The variables, in the order in which the formula first uses them."""
        return list(self._written.variables)

    def parameters(self) -> list[cp.Parameter]:
        """The parameters, in the order in which the formula first uses them."""
        return list(self._written.parameters)

    def solve(
        self,
        solver: str | Solver | None = "auto",
        *,
        method: Any = "auto",
        certify: bool = False,
        n_init: int = 1,
        warm_start: bool = True,
        max_iter: int = 500,
        tol: float = 1e-7,
        time_limit: float | None = None,
        callback: Callable[[Step], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        **options: Any,
    ) -> Result:
        """Descend to a local solution, and leave it in the variables' ``value``.

        Each constraint gets its ``dual_value``, with CVXPY's shapes and signs.

        Parameters
        ----------
        solver
            A name, or a ``Solver``. None means ``"auto"``. ``"nlp"`` derives no steps: it hands
            the whole formula to CVXPY's ``nlp=True`` route, for comparison.
        method
            A name, a value from ``sandwich_opt.methods``, or a generator function of your own that
            takes ``(problem, solve)``, moves the variables' values, and yields after each step.
        certify
            Derive a bound from the formula: the result's ``lower_bound``, or ``upper_bound`` when
            maximising. The status is ``OPTIMAL`` if it meets the objective. A note names the
            route, or the part of the formula that prevents one.
        n_init
            The number of starts. The first takes the variables' values where they have any, and
            the others are random. If the first ends infeasible, there are at least four, unless you
            gave both its values and the method, or it goes on from the last solve.
        warm_start
            False starts from the values that the variables had when the problem was made.
        max_iter, tol, time_limit
            The cap on each start's steps, the relative gain that counts as none, and the cap on
            the seconds of all starts together.
        callback, verbose
            A function that sees each ``Step``; a progress bar.
        n_jobs
            Processes for the starts after the first. With a ``callback`` they run in turn.
        random_state
            The seed of the random starts.
        options
            Any other keyword goes to the named solver, such as SCS's ``eps``.

        Returns
        -------
        Result
            Of the best start. Its ``point`` maps each variable to its value. Its ``objective`` is
            infinite if no feasible point was found.
        """
        result = self._solve(
            with_options("auto" if solver is None else solver, options),
            method=method,
            certify=certify,
            n_init=n_init,
            warm_start=warm_start,
            max_iter=max_iter,
            tol=tol,
            time_limit=time_limit,
            callback=callback,
            verbose=verbose,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        for note in result.notes if result.status.ok else ():
            if POWERS in note:
                warnings.warn(f"{note}.", UserWarning, stacklevel=2)
        announce(result)
        return replace(result, starts=self._starts)

    def _solve(
        self,
        solver: str | Solver | Recorder,
        *,
        certify: bool = False,
        n_init: int = 1,
        callback: Callable[[Step], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        **settings: Any,
    ) -> Result:
        """``solve``, without its warnings, and with a Ctrl-C left in the result to be announced."""
        began = perf_counter()
        checks.check_integer("n_init", n_init, 1)
        checks.check_callback(callback)
        self._save_duals(())
        self._starts, error = (), None
        try:
            first = self._start(solver, **settings)
        except OutOfTime:
            worst, note = np.inf * self._written.sign, "time ran out while the formula was compiled"
            history = (Record(0, worst, 0, "start"),)
            result = Result({}, Status.TIME_LIMIT, worst, history, notes=(note,))
        else:
            report = reporting(first.formula, callback)
            results = each_start(first, n_init, n_jobs, report, verbose)
            result, error = best_of(results), results[-1].point.error
            self._starts = tuple(_for_users(each, first.formula) for each in results)
            has_ended = result.status in (Status.INTERRUPTED, Status.UNBOUNDED, Status.FAILED)
            if certify and not has_ended:
                result = Proof(first, result, lambda start: start.run(report, verbose)).certified()
            result = result if first.formula.sign > 0 else negated(result)
            self._origin = self._origin if first.is_warm else first.given
            self._save(result.point, first.formula, result.status)
        result = replace(result, point=self._values(), total_time=perf_counter() - began)
        is_lost = result.status is Status.STALLED and not np.isfinite(result.objective)
        self.status = cp.SOLVER_ERROR if is_lost else IN_CVXPY[result.status]
        is_unbounded = result.status is Status.UNBOUNDED
        self.value = -np.inf * self._written.sign if is_unbounded else result.objective
        name = max(result.solves, key=result.solves.__getitem__, default="L-BFGS")
        seconds = result.total_time - result.compile_time
        self.solver_stats = SolverStats(
            name, seconds, result.compile_time, result.iterations, result.solves
        )
        if error:
            raise error
        return result

    def _save(self, answer: Answer, formula: Formula, status: Status) -> None:
        self._last, self._answer = formula.variables.unpack(answer.x), answer
        for variable, value in self._last.items():
            variable.save_value(value.copy())
        if status.ok and answer.given is None:
            with np.errstate(all="ignore"):
                self._save_duals(answer.duals(formula))
        elif status.ok:
            listed = (each if isinstance(each, list) else [each] for each in answer.given)
            self._save_duals(zip(self.constraints, listed, strict=False))

    def _subgradients(self) -> list[Array]:
        """Those with which the last solve ended, for each kink in turn."""
        formula = Formula(self._written, self.real_powers)
        at = self._answer.multipliers(formula).applied(Point(formula, self._answer.x))
        return [node.slopes(at) for node in formula.nodes if isinstance(node, Kink)]

    def _save_duals(self, found: Iterable[tuple[Any, list[Any]]]) -> None:
        known = {id(constraint): values for constraint, values in found}
        for constraint in self.constraints:
            values = known.get(id(constraint), [None] * len(constraint.dual_variables))
            for variable, value in zip(constraint.dual_variables, values, strict=False):
                is_alike = value is not None and np.ndim(value) <= max(variable.ndim, 1)
                variable.save_value(np.reshape(value, variable.shape) if is_alike else value)

    def _start(
        self,
        solver: Any,
        method: Any = "auto",
        time_limit: float | None = None,
        warm_start: bool = True,
        max_iter: int = 500,
        tol: float = 1e-7,
        random_state: Any = 0,
    ) -> Start:
        deadline, written = Deadline(time_limit), self._written
        given = self._values() if warm_start else self._initial
        for variable, value in given.items():
            if not np.isfinite(value).all():
                checks.check_finite(f"The value of {show(variable)}", np.atleast_1d(np.abs(value)))
        if isinstance(solver, str) and solver.lower() == "nlp":
            if method != "auto":
                raise ValueError('The solver "nlp" takes the whole formula, and so no method.')
            solver, method = "auto", NLP()
        formula = Formula(written, self.real_powers, deadline.extended(GRACE))
        with np.errstate(all="ignore"):
            convex = whole(written, formula)
        return Start(
            written=written,
            formula=formula,
            convex=convex,
            given={
                variable: given[variable] for variable in written.variables if variable in given
            },
            rng=checks.make_rng(random_state).spawn(1)[0],  # not the stream of the user's data
            solver="auto" if solver is None else solver,
            method=method,
            tol=checks.check_number("tol", tol, positive=True),
            max_iter=checks.check_integer("max_iter", max_iter, 0),
            deadline=deadline,
            is_warm=warm_start and self._is_solved(),
            answer=self._answer if self.status in _SOLVED else None,
        )

    def _is_solved(self) -> bool:
        if not self._last:
            return False
        return all(np.array_equal(self._last.get(v, ()), v.value) for v in self._written.variables)

    def _path(self, solver: str | Solver = "auto", **settings: Any) -> list[Step]:
        """The iterates of a solve's best start."""
        steps: list[Step] = []
        result = self.solve(solver, callback=steps.append, **settings)
        starts = [index for index, step in enumerate(steps) if step.phase == "start"]
        runs = [steps[a:b] for a, b in zip(starts, [*starts[1:], len(steps)], strict=True)]
        return min(runs, key=lambda run: abs(run[-1].objective - result.objective))

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Lend the problem for a solve, and then put back all that a solve changes.

        One that is solved already is lent at its start, since nothing is left to see at its end.
        """
        duals = [each for constraint in self.constraints for each in constraint.dual_variables]
        values, memory = {v: v.value for v in [*self.variables(), *duals]}, dict(vars(self))
        holders = [node.settings[0] for node in self._written.nodes if isinstance(node, Robust)]
        scales = {holder: holder.scale for holder in holders}
        try:
            for variable in self.variables() if self._is_solved() else ():
                variable.save_value(self._origin.get(variable))
            yield
        finally:
            vars(self).update(memory)
            for variable, value in values.items():
                variable.save_value(value)
            for holder, scale in scales.items():
                holder.scale = scale

    def _stationarity(self, points: Iterable[dict[Any, Array]], seconds: float) -> Iterator[float]:
        """The judge's largest relative residual at each point, with multipliers fitted to it."""
        run = self._start("auto", time_limit=seconds).prepared()
        for values in points:
            run.deadline.check()
            point = Point(run.formula, run.formula.variables.pack(values))
            yield max(run.judge.residuals(point)[:3])

    def _violation(self) -> float:
        return max(map(constraint_violation, self.constraints), default=0.0)

    def _values(self) -> dict[Any, Array]:
        pairs = ((variable, variable.value) for variable in self.variables())
        return {variable: np.array(value) * 1.0 for variable, value in pairs if value is not None}

    @np.errstate(all="ignore")
    def subproblem(self, solver: str | Solver = "auto", *, method: Any = "auto") -> cp.Problem:
        """The method's first convex step from the variables' values, as a ``cvxpy.Problem``.

        It is the formula itself, in its own variables, with a named ``cvxpy.Parameter`` for each
        part that was replaced. Where ``"auto"`` would use gradients alone, it is the step of SQP.
        It depends on ``solver`` only if that lacks a cone.
        """
        values = {variable: variable.value for variable in self.variables()}
        try:
            chosen, run, point = self._start(solver, method).preview()
            step = chosen.subproblem(run, point)
            if step is None and method == "auto":
                step = SQP().subproblem(run, point)
        finally:
            for variable, value in values.items():
                variable.save_value(value)
        if step is None:
            raise checks.UnsupportedError(f"{chosen!r} poses no convex step.")
        return step

    def relaxation(self) -> cp.Problem:
        """The semidefinite relaxation, as a ``cvxpy.Problem`` whose optimum bounds this one's.

        Its matrix ``X`` stands for zzᵀ, where z is 1 and then the variables' entries, shifted and
        scaled. Quadratics become linear in it, and convex atoms are kept. Any other formula, or
        one past ``sandwich_opt.limits``, is refused.
        """
        return relaxation(self._start("auto"))

    def explain(self, solver: str | Solver = "auto", *, method: Any = "auto") -> Explanation:
        """Text that says which method was chosen, and what it does with each kind of term."""
        return explanation(*self._start(solver, method).preview())

    def __repr__(self) -> str:
        goal = f"{type(self.objective).__name__}({show(self.objective.expr)})"
        shown = ", ".join(map(show, self.constraints[:_SHOWN]))
        more = ", …" if len(self.constraints) > _SHOWN else ""
        return f"Problem({goal}, [{shown}{more}])"


_SHOWN = 12
_SOLVED = IN_CVXPY[Status.OPTIMAL], IN_CVXPY[Status.CONVERGED]


def _for_users(result: Result, formula: Formula) -> Result:
    """One start's result, in the user's own variables and sense."""
    result = replace(result, point=formula.variables.unpack(result.point.x))
    return result if formula.sign > 0 else negated(result)
