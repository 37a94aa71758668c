"""One run of a study. This is what a worker process executes."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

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
    method: Any = None

    def _require_solver(self) -> None:
        if str(self.solver).lower() == "nlp":
            if not isinstance(self.work, Formulation) or self.method not in (None, "auto"):
                raise UnsupportedError('it takes only a whole Problem, mode="fit", and no method')
            return
        try:
            as_solver(self.solver)
        except ValueError as error:
            raise UnsupportedError(str(error)) from None

    def measure(self) -> Row:
        try:
            self._require_solver()
            with warnings.catch_warnings(action="ignore"):
                row = self.work.measure(self.solver, self.tol, self.method)
            return row | {"size": self.work.size}
        except (UnsupportedError, TooLargeError) as error:
            return {"status": Status.UNSUPPORTED, "reason": str(error)}
        except Exception as error:
            return {"status": Status.FAILED, "reason": f"{type(error).__name__}: {error}"}


def warm_up(runs: list[Run]) -> None:
    """A first call loads code. That must not be charged to whichever solver comes first."""
    for name in {run.solver for run in runs if isinstance(run.solver, str)}:
        with suppress(ValueError):
            solve(HingeQP(np.ones(1), np.ones(1), np.ones((1, 1))), name)
