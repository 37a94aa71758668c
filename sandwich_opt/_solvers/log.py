"""The account of one run's solves."""

from collections import Counter
from dataclasses import dataclass, field, replace

from .._modeling.checks import UnsupportedError
from .._modeling.deadline import Deadline
from .._modeling.result import Result, Solution, Status
from .._modeling.subproblem import Subproblem
from .backend import Backend
from .base import Solver
from .choice import Auto, as_solver, checked_solve


@dataclass
class Recorder:
    """Stands for ``solver`` in a model, and collects the subproblems of its fit."""

    solver: str | Solver
    subproblems: list[Subproblem] = field(default_factory=list)


class SolveLog:
    """Solves subproblems, and keeps their times, counts and mishaps for the Result."""

    def __init__(
        self,
        solver: str | Solver | Recorder,
        tol: float = Solver.tol,
        deadline: Deadline | None = None,
    ) -> None:
        """``tol`` is for a solver given by name. No solve runs past the ``deadline``."""
        self.deadline = deadline or Deadline()
        self._recorder = solver if isinstance(solver, Recorder) else None
        given = solver.solver if isinstance(solver, Recorder) else solver
        self.solver, self.is_named = as_solver(given, tol), isinstance(given, str)
        #: Whether nobody has asked for a solver's steps, so that a method may do without them.
        self.is_free = isinstance(self.solver, Auto) and not self._recorder
        self._compile_time = self._solve_time = 0.0
        self._solves: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()

    def require(self, subproblem: Subproblem) -> None:
        """Refuse now what would be refused later."""
        if reason := self.solver.refusal(subproblem):
            raise UnsupportedError(reason)

    def solve(
        self, subproblem: Subproblem, solver: Solver | None = None, quiet: bool = False
    ) -> Solution:
        """If ``quiet``, the subproblem may well have no solution: that is no mishap."""
        if self._recorder:
            self._recorder.subproblems.append(subproblem)
        solver = solver or self.solver
        if isinstance(solver, Auto | Backend):
            solver.deadline = self.deadline
        if quiet and isinstance(solver, Auto):
            solution = solver.solve(subproblem, patient=False)
        else:
            solution = checked_solve(solver, subproblem)
        self.enter(type(subproblem).__name__, solution, quiet)
        return solution

    def enter(self, kind: str, solution: Solution, quiet: bool = False) -> None:
        self._compile_time += solution.compile_time
        self._solve_time += solution.solve_time
        self._solves[solution.solver] += 1
        for fallback in solution.fallbacks if solution.values else ():
            self.note(f"{kind}: {fallback}, so {solution.solver} was used")
        # An infeasible selection is an answer, not a mishap.
        quiet = quiet or (kind, solution.status) == ("SelectionQP", Status.INFEASIBLE)
        if not (solution.status.ok or quiet):
            self.note(f"{kind}: {solution.solver} ended {solution.status} ({solution.raw_status})")

    def note(self, text: str, once: bool = False) -> None:
        self._notes[text] = 1 if once else self._notes[text] + 1

    def sign(self, result: Result) -> Result:
        """The result, with this account written into it."""
        notes = (text if n == 1 else f"{text}, {n} times" for text, n in self._notes.items())
        return replace(
            result,
            compile_time=self._compile_time,
            solve_time=self._solve_time,
            solves=dict(self._solves),
            notes=(*result.notes, *notes),
        )
