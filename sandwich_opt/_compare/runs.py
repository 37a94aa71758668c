"""One run of a study. This is what a worker process executes."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .._modeling.checks import TooLargeError, UnsupportedError
from .._modeling.forms import HingeQP
from .._modeling.result import Status
from .._solvers.base import Solver
from .._solvers.choice import as_solver, solve
from .works import Fit, Formulation, Replay, Row


@dataclass(frozen=True, eq=False)
class Run:
    """``names`` are the row's first columns. ``tol`` is for a solver that is given by name."""

    names: Row
    key: str
    work: Fit | Formulation | Replay
    solver: str | Solver
    tol: float | None

    def measure(self) -> Row:
        try:
            if not (isinstance(self.work, Formulation) and str(self.solver).lower() == "nlp"):
                as_solver(self.solver)
        except ValueError as error:
            whole = 'it takes only a whole Problem, with mode="fit"'
            is_nlp = str(self.solver).lower() == "nlp"
            return {"status": Status.UNSUPPORTED, "reason": whole if is_nlp else str(error)}
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.work.measure(self.solver, self.tol) | {"size": self.work.size}
        except (UnsupportedError, TooLargeError) as error:
            return {"status": Status.UNSUPPORTED, "reason": str(error)}
        except Exception as error:
            return {"status": Status.FAILED, "reason": f"{type(error).__name__}: {error}"}


def warm_up(runs: list[Run]) -> None:
    """A first call loads code. That must not be charged to whichever solver comes first."""
    for name in {run.solver for run in runs if isinstance(run.solver, str)}:
        with suppress(ValueError):
            solve(HingeQP(np.ones(1), np.ones(1), np.ones((1, 1))), name)
