"""What comes back: a Solution for one subproblem, a Result for a whole run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from html import escape
from typing import Any

import numpy as np

from .checks import Array


class Status(StrEnum):
    """How a solve or a run ended. It means the same on every back end."""

    #: Proved: the recomputed objective meets a recomputed lower bound.
    OPTIMAL = "OPTIMAL"
    #: A run reached a local fixed point; a solve met its tolerance, and our residuals agree.
    CONVERGED = "CONVERGED"
    MAX_ITER = "MAX_ITER"
    TIME_LIMIT = "TIME_LIMIT"
    #: No step descends, although the point is not known to be a fixed point.
    STALLED = "STALLED"
    INTERRUPTED = "INTERRUPTED"
    #: The solver stopped by itself, but its point fails the recomputed residuals.
    INACCURATE = "INACCURATE"
    INFEASIBLE = "INFEASIBLE"
    UNBOUNDED = "UNBOUNDED"
    FAILED = "FAILED"
    UNSUPPORTED = "UNSUPPORTED"

    @property
    def ok(self) -> bool:
        """Whether the work is finished: ``OPTIMAL`` or ``CONVERGED``."""
        return self is Status.OPTIMAL or self is Status.CONVERGED

    def __eq__(self, other: object) -> bool:
        """A status also equals CVXPY's string for the same outcome."""
        if not isinstance(other, str):
            return NotImplemented
        return str(other) in (self.value, IN_CVXPY.get(self))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


IN_CVXPY = {
    Status.OPTIMAL: "optimal",
    Status.CONVERGED: "locally_optimal",
    Status.MAX_ITER: "user_limit",
    Status.TIME_LIMIT: "user_limit",
    Status.INTERRUPTED: "user_limit",
    Status.STALLED: "user_limit",
    Status.INACCURATE: "optimal_inaccurate",
    Status.INFEASIBLE: "infeasible",
    Status.UNBOUNDED: "unbounded",
    Status.FAILED: "solver_error",
}


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's answer to one subproblem.

    A solver of your own need only give ``values``, a dict from each variable's name to its
    array. ``objective``, ``violation`` (the primal residual), ``dual_residual`` and ``gap`` are
    recomputed from the declaration; the last two are NaN if there are no duals. ``duals`` follow
    the order of the declared constraints, and ``fallbacks`` says what ``"auto"`` tried first.
    ``certified`` says that the solver's certificate of ``INFEASIBLE`` or ``UNBOUNDED`` was checked
    and holds. A ray shows the second only if the problem has a feasible point. ``conic``
    holds the matrices that the solver was given, if they are for the judge of a ``Problem``.
    """

    values: dict[str, Array]
    status: Status = Status.CONVERGED
    objective: float = np.nan
    violation: float = np.nan
    duals: tuple[Any, ...] = field(default=(), repr=False)
    solver: str = ""
    raw_status: str = ""
    iterations: int = 0
    compile_time: float = 0.0
    solve_time: float = 0.0
    fallbacks: tuple[str, ...] = ()
    dual_residual: float = np.nan
    gap: float = np.nan
    certified: bool = False
    conic: Any = field(default=None, repr=False)

    def __getitem__(self, name: str) -> Array:
        if not self.values:
            raise KeyError(f"{self.solver} gave no point: {self.status} ({self.raw_status}).")
        return self.values[name]


@dataclass(frozen=True)
class Record:
    """One line of a history: the best true objective after ``iteration`` steps."""

    iteration: int
    objective: float
    time: float
    phase: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of a run. If it was cut short, ``point`` is the best valid one of its history.

    ``history`` never rises. A run that redefines its objective (new triplets, a new loss
    scale) starts a new history and keeps the former ones in ``earlier``. ``solves`` counts the
    subproblems by solver, and ``notes`` records failures and fallbacks.

    A ``Problem`` also gives ``stationarity``, ``violation`` and ``complementarity``: relative
    residuals, recomputed at the point. If it maximises, its bound is ``upper_bound``. ``method``
    is the value that ran, and ``starts`` has the result of each start.
    """

    point: Any
    status: Status
    objective: float
    history: tuple[Record, ...]
    earlier: tuple[tuple[Record, ...], ...] = ()
    lower_bound: float = -np.inf
    total_time: float = 0.0
    compile_time: float = 0.0
    solve_time: float = 0.0
    solves: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    upper_bound: float = np.inf
    stationarity: float = np.nan
    violation: float = np.nan
    complementarity: float = np.nan
    method: Any = field(default=None, metadata={"saved": False})
    starts: tuple["Result", ...] = field(default=(), metadata={"saved": False})

    @property
    def gap(self) -> float:
        """How far the objective can be from the best, by its bound; inf if it has none."""
        bound = self.lower_bound if self.upper_bound == np.inf else self.upper_bound
        return abs(self.objective - bound) if np.isfinite(bound) else np.inf

    def __float__(self) -> float:
        return float(self.objective)

    @property
    def iterations(self) -> int:
        """The number of outer steps."""
        return self.history[-1].iteration

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("status", str(self.status)), ("objective", f"{self.objective:.6g}")]
        for name, digits in {"lower_bound": 6, "upper_bound": 6, "stationarity": 2}.items():
            if np.isfinite(getattr(self, name)):
                rows.append((name, f"{getattr(self, name):.{digits}g}"))
        if self.method is not None:
            rows.append(("method", repr(self.method)))
        rows += [("iterations", str(self.iterations)), ("time", f"{self.total_time:.3g} s")]
        rows.append(("solves", ", ".join(f"{n} by {s}" for s, n in self.solves.items()) or "none"))
        return rows + [("note", note) for note in self.notes]

    def __repr__(self) -> str:
        return f"Result({'; '.join(f'{name}: {text}' for name, text in self._rows())})"

    def _repr_html_(self) -> str:
        return html_table(self._rows())


def html_table(rows: Iterable[tuple[str, str]]) -> str:
    cells = (f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in rows)
    return f"<table>{''.join(cells)}</table>"
