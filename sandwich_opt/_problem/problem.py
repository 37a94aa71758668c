"""The public face of the language."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter, time
from typing import Any

import cvxpy as cp
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from .._drivers.loop import Step, announce
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.result import Result, Status
from .._modeling.subproblem import constraint_violation
from .._solvers.base import Solver
from .._solvers.ledger import Recorder
from .atoms import Robust
from .explaining import Explanation, explanation
from .formula import Formula, Point, check
from .nlp import NlpStart
from .printing import show
from .search import Search
from .starts import Start
from .vocabulary import walk


class Problem:
    """A problem in plain CVXPY that need not be convex, solved by convex steps derived from it.

    Parameters
    ----------
    objective
        ``cvxpy.Minimize`` or ``cvxpy.Maximize`` of any real expression whose atoms have slopes.
    constraints
        CVXPY constraints, convex or not.
    """

    def __init__(self, objective: Any, constraints: Iterable[cp.Constraint] | None = None) -> None:
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            kind = type(objective).__name__
            raise TypeError(f"objective must be cvxpy.Minimize(...) or Maximize(...), got {kind}.")
        given = [constraints] if isinstance(constraints, cp.Constraint) else constraints
        self.objective, self.constraints = objective, [] if given is None else list(given)
        for index, each in enumerate(self.constraints):
            if not isinstance(each, cp.Constraint):
                raise TypeError(f"constraints[{index}] is not a CVXPY constraint: got {each!r}.")
        for node in walk([objective.expr, *self.constraints]):
            check(node)
        if not self.variables():
            raise ValueError("The problem has no variables.")
        self._initial = self._values()
        self._last: dict[Any, Any] = {}
        self._origin = self._initial  # where the last fresh solve began

    def variables(self) -> list[cp.Variable]:
        """The variables, in the order in which the formula first uses them."""
        nodes = walk([self.objective.expr, *self.constraints])
        return [node for node in nodes if isinstance(node, cp.Variable)]

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        n_init: int = 1,
        warm_start: bool = True,
        max_iter: int = 500,
        tol: float = 1e-7,
        time_limit: float | None = None,
        callback: Callable[[Step], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> Result:
        """Descend to a local solution, and leave it in the variables' ``value``.

        Parameters
        ----------
        solver
            A name, or a ``Solver``. ``"nlp"`` derives no steps: it hands the whole formula to
            CVXPY's ``nlp=True`` route, for comparison.
        n_init
            The number of starts. The first takes the variables' values where they have any, and
            the others are random. If a random first start ends infeasible, there are at least four.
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

        Returns
        -------
        Result
            Of the best start. Its ``point`` maps each variable to its value. Its ``objective`` is
            infinite if no feasible point was found.
        """
        result = self._solve(
            solver,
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
        announce(result)
        return result

    def _solve(
        self,
        solver: str | Solver | Recorder,
        *,
        n_init: int = 1,
        time_limit: float | None = None,
        callback: Callable[[Step], Any] | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        **settings: Any,
    ) -> Result:
        """``solve``, without its warning, and with a Ctrl-C left in the result to be announced."""
        is_nlp = isinstance(solver, str) and solver.lower() == "nlp"
        began, first = (
            perf_counter(),
            self._start("auto" if is_nlp else solver, time_limit, **settings),
        )
        first = NlpStart(**vars(first)) if is_nlp else first
        checks.check_integer("n_init", n_init, 1)
        checks.check_callback(callback)
        formula, in_turn = first.formula, effective_n_jobs(n_jobs) == 1 or callback is not None

        def report(step: Step) -> None:
            point, objective = formula.unpack(step.point.x), formula.sign * step.objective
            callback(replace(step, point=point, objective=objective))  # type: ignore[misc]

        results = [first.run(callback and report, verbose)]  # it fixes the losses' scales for all
        unlucky = results[0].status is Status.INFEASIBLE and not first.given
        count = 0 if results[0].history[-1].phase == "convex" else max(n_init - 1, 3 * unlucky)
        others = [replace(first, rng=rng, first=False, hot=True) for rng in first.rng.spawn(count)]
        others += first.off_the_saddle(results[0])
        if not (in_turn or isinstance(solver, Recorder) or results[0].status in _FINAL):
            results += Parallel(n_jobs)(delayed(start.run)() for start in others)
        for start in others[len(results) - 1 :]:
            if results[-1].status not in _FINAL:
                results.append(start.run(callback and report, verbose))
        result = _signed(_best(results), formula.sign)
        self._origin = first.given if first.hot else self._origin
        self._last = formula.unpack(result.point)
        for variable, value in self._last.items():
            variable.save_value(value.copy())
        return replace(result, point=self._values(), total_time=perf_counter() - began)

    def _start(
        self,
        solver: Any,
        time_limit: float | None = None,
        warm_start: bool = True,
        max_iter: int = 500,
        tol: float = 1e-7,
        random_state: Any = 0,
    ) -> Start:
        if time_limit is not None:
            checks.check_number("time_limit", time_limit, positive=True)
        given = self._values() if warm_start else self._initial
        for variable, value in given.items():
            checks.check_finite(f"The value of {show(variable)}", np.atleast_1d(value))
        return Start(
            Formula(self.objective, self.constraints),
            given,
            checks.make_rng(random_state).spawn(1)[0],  # not the stream that made the user's data
            solver,
            checks.check_number("tol", tol, positive=True),
            checks.check_integer("max_iter", max_iter, 0),
            time() + (time_limit or np.inf),
            hot=not (warm_start and self._is_solved()),
        )

    def _is_solved(self) -> bool:
        now = self._values()
        return bool(now) and all(np.array_equal(self._last.get(v, ()), now[v]) for v in now)

    def _path(self, solver: str | Solver = "auto", **settings: Any) -> list[Step]:
        """The iterates of a solve's best start."""
        steps: list[Step] = []
        result = self.solve(solver, callback=steps.append, **settings)
        starts = [index for index, step in enumerate(steps) if step.phase == "start"]
        runs = [steps[a:b] for a, b in zip(starts, [*starts[1:], len(steps)], strict=True)]
        return min(runs, key=lambda run: abs(run[-1].objective - result.objective))

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Lend the problem for a solve, then put back its values and the losses' missing scales.

        One that is solved already is lent at its start, since nothing is left to see at its end.
        """
        values, memory = {v: v.value for v in self.variables()}, (self._origin, self._last)
        nodes = walk([self.objective.expr, *self.constraints])
        losses = {node: node.loss for node in nodes if isinstance(node, Robust)}
        try:
            for variable in self.variables() if self._is_solved() else ():
                variable.save_value(self._origin.get(variable))
            yield
        finally:
            self._origin, self._last = memory
            for variable, value in values.items():
                variable.save_value(value)
            for node, loss in losses.items():
                node.settings[0][0] = loss

    def _violation(self) -> float:
        return max(map(constraint_violation, self.constraints), default=0.0)

    def _values(self) -> dict[Any, Array]:
        return {v: np.array(v.value, dtype=float) for v in self.variables() if v.value is not None}

    def _here(self, start: Start) -> tuple[Search, Point]:
        """A search at the variables' values, or at a start of its own where they cannot serve."""
        search = start.search()
        point = start.draw(search)
        return search, point if point.is_finite else start.point(search)[0]

    def subproblem(self, solver: str | Solver = "auto") -> cp.Problem:
        """The convex step from the variables' values, as a ``cvxpy.Problem`` in those variables.

        At those values its objective equals the true one, plus the penalties of any broken
        constraints. It depends on ``solver`` only if that lacks a cone.
        """
        search, point = self._here(self._start(solver))
        stage, formula = search.begin(point), point.formula
        damping = 0 if search.poser.convex else stage.damping
        posed = search.poser.pose(
            point, stage.scales, 1 / stage.level, damping, stage.prices, False
        )
        move = cp.hstack([cp.vec(variable, order="C") for variable in formula.variables]) - point.x
        change, constraints = posed.step.over(move, stage.breaches(point)[stage.prices > 0])
        total = stage.level * change + point.objective + stage.prices @ point.violations
        return cp.Problem(
            cp.Minimize(total) if formula.sign > 0 else cp.Maximize(-total), constraints
        )

    def explain(self, solver: str | Solver = "auto") -> Explanation:
        """Text that says which parts a step keeps, linearises, reweights or anneals, and why."""
        search, point = self._here(start := self._start(solver))
        search.poser.linearised(point)
        return explanation(self.objective, search.poser, start.hot)

    def __repr__(self) -> str:
        goal = f"{type(self.objective).__name__}({show(self.objective.expr)})"
        return f"Problem({goal}, [{', '.join(map(show, self.constraints))}])"


_FINAL = (Status.INTERRUPTED, Status.TIME_LIMIT, Status.UNBOUNDED)  # no further start is run


def _best(results: list[Result]) -> Result:
    """The best start's result, with the account of them all. A finished start wins a near tie."""
    least = min(each.objective for each in results)
    near = [each for each in results if each.objective <= least + 1e-6 * abs(least)]
    best = min(near or results, key=lambda each: (not each.status.ok, each.objective))
    cut_short = [each for each in results if each.status in _FINAL]
    return replace(
        best,
        status=cut_short[0].status if cut_short else best.status,
        notes=tuple(dict.fromkeys(note for each in [best, *cut_short] for note in each.notes)),
        compile_time=sum(each.compile_time for each in results),
        solve_time=sum(each.solve_time for each in results),
        solves=dict(sum((Counter(each.solves) for each in results), Counter())),
    )


def _signed(result: Result, sign: int) -> Result:
    """In the user's own sense, if that is to maximise."""
    *earlier, history = (
        tuple(replace(record, objective=sign * record.objective) for record in records)
        for records in (*result.earlier, result.history)
    )
    return replace(
        result, objective=sign * result.objective, history=history, earlier=tuple(earlier)
    )
