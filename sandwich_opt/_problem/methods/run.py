"""What a method is given, and what it yields."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline, OutOfTime
from ..._modeling.result import Solution, Status
from ..._solvers.log import SolveLog
from ..convexity import WholeProblem
from ..graph.formula import Formula, Point, Written
from ..judge.residuals import Scaling, probed_sizes
from ..judge.units import block_units
from ..judge.verdict import Judge
from ..step.builder import StepBuilder
from ..step.model import Multipliers


@dataclass(frozen=True, eq=False, kw_only=True)
class Iterate:
    """A point that a method has reached. It ``is_settled`` if the method would have it judged.

    A method that is resumed after that knows that the judge was not satisfied. ``multipliers``, or
    a solver's ``solution`` of the whole formula, are the judge's first guess.
    """

    point: Point
    is_feasible: bool
    phase: str = "descent"
    is_settled: bool = False
    multipliers: Multipliers | None = None
    scaling: Scaling | None = None
    solution: Solution | None = None


class Last(NamedTuple):
    """What a solve ended with."""

    multipliers: Multipliers
    units: Array


#: A method that ends returns the limit that stopped its solver, or None.
Iterates = Generator[Iterate, None, Status | None]


@dataclass(frozen=True, eq=False)
class Run:
    """A formula, with the solver and the tolerances of one start.

    ``natural`` are the variables' sizes. ``chosen`` makes a method from what a user may pass for
    one. ``convex`` is the whole problem, if it is convex. A row holds if a move of ``feasible``
    units would mend it. A start that ``is_warm`` is near a solution, and no step may take the
    objective past the ``ceiling``. ``last`` is from the solve that this one goes on from.
    """

    written: Written
    formula: Formula
    builder: StepBuilder
    judge: Judge
    natural: Array
    chosen: Callable[[Any, "Run"], Any]
    convex: WholeProblem | None
    seed: int
    tol: float
    feasible: float = 1e-8
    is_warm: bool = False
    ceiling: float = np.inf
    last: Last | None = None

    @property
    def objective(self) -> Any:
        return self.written.objective

    @property
    def constraints(self) -> list[Any]:
        return self.written.constraints

    @property
    def log(self) -> SolveLog:
        return self.builder.log

    @property
    def deadline(self) -> Deadline:
        return self.log.deadline

    def on(self, formula: Formula) -> "Run":
        """For another formula in the same variables."""
        return replace(self, formula=formula, convex=None, last=None)

    def roughly(
        self, method: Any, point: Point, steps: int | None = 10, tol: float = 1e-4
    ) -> Iterator[Iterate]:
        """A method's iterates only as far as the basin: a few steps, until it first settles."""
        loose = replace(self, tol=max(self.tol, tol), feasible=max(self.feasible, tol))
        method = self.chosen(method, replace(loose, is_warm=True))  # "auto" anneals nothing here
        with suppress(OutOfTime):
            for iterate in islice(method.steps(loose, point), steps):
                yield iterate
                if iterate.is_settled or not self.deadline.before():
                    return

    def iterate(
        self, point: Point, phase: str = "descent", feasible: float | None = None
    ) -> Iterate:
        """At a point of which nothing else is known."""
        formula, rng = point.formula, np.random.default_rng(self.seed)
        units = block_units(formula, point.x, self.natural, np.ones(formula.size))
        sizes = probed_sizes(point, units, rng) if point.violations.any() else 1 + 0 * point.rows
        scaling = Scaling(units, 0.0, 0 * units, sizes)
        holds = scaling.violation(point) <= (feasible or self.feasible)
        is_feasible = holds and formula.is_sparse(point.x)
        return Iterate(point=point, is_feasible=is_feasible, phase=phase, scaling=scaling)

    def inside(self, point: Point) -> Point:
        """A fresh start goes a little inside its bounds, where no slope is pinned at zero."""
        formula = point.formula
        if self.is_warm or not formula.is_bounded:
            return point
        inside = point.moved(formula.within(point.x, np.maximum(np.abs(point.x), self.natural)))
        return inside if inside.is_finite else point
