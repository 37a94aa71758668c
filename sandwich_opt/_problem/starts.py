"""Starting points, and the run from one of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import time
from typing import Any

import numpy as np

from .._drivers.loop import Step, Steps, run
from .._modeling.checks import Array
from .._modeling.result import Record, Result, Status
from .._solvers.ledger import Ledger
from .atoms import Robust
from .explaining import bound_powers, substitutions
from .formula import Formula, Point
from .printing import show
from .scales import natural_units
from .search import Search

_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Start:
    """One start: the ``given`` values, and random ones of the right size for the other variables.

    It holds no solver's state, so it can be sent to another process. ``deadline`` is a clock time.
    """

    formula: Formula
    given: dict[Any, Array]
    rng: np.random.Generator
    solver: Any
    tol: float
    max_iter: int
    deadline: float
    first: bool = True
    hot: bool = True

    def search(self) -> Search:
        ledger = Ledger(self.solver, min(self.tol / 100, 1e-7))
        return Search(self.formula, natural_units(self.formula, self.given), ledger, self.tol)

    def draw(self, search: Search) -> Point:
        values = self.formula.unpack(search.natural * self.rng.standard_normal(self.formula.size))
        values = {variable: _folded(variable, value) for variable, value in values.items()}
        given = self.given if self.first else {}
        return Point(self.formula, self.formula.valid(self.formula.pack(values | given)))

    def point(self, search: Search) -> tuple[Point, Status]:
        """A start in every domain, with a status that is not ok if the constraints allow none."""
        drawn = not self.first or len(self.given) < len(self.formula.variables)
        for _ in range(_DRAWS if drawn else 1):
            point, status = self.draw(search), Status.CONVERGED
            if not (search.poser.convex and point.is_finite):
                point, status = search.enter(point, inside=drawn)
            if point.is_finite or not status.ok:
                break
        else:
            node = next(n for n in self.formula.nodes if n.args and not np.isfinite(point[n]).all())
            raise ValueError(
                f"{show(node)} is not finite at the start. Give the variables other values."
            )
        robust = [node for node in self.formula.nodes if isinstance(node, Robust)]
        if status.ok and drawn and self.first and robust:
            point = search.pilot(point)
        elif status.ok and drawn and self.first and self._is_relaxable(search):
            point = search.relaxed(point)
        for node in robust:
            node.settle(point[node.args[0]])
        return Point(self.formula, point.x), status

    def _is_relaxable(self, search: Search) -> bool:
        is_open = not self.given and self.formula.objective.is_convex()
        return is_open and bool(search.poser.penalised.any())

    def run(self, callback: Callable[[Step], Any] | None = None, verbose: bool = False) -> Result:
        """Its objective is the one minimised, and its point the stacked vector."""
        search = self.search()
        if not search.poser.convex:
            search.poser.abilities.require("QP")  # for the proximal term
        result = run(
            self._steps(search),
            max_iter=self.max_iter,
            time_limit=max(self.deadline - time(), 1e-9) if self.deadline < np.inf else None,
            callback=callback,
            progress=verbose,
        )
        for text in [*substitutions(search.poser), *bound_powers(search.answer or result.point)]:
            search.ledger.note(text)
        return search.ledger.sign(_concluded(result, search))

    def off_the_saddle(self, result: Result) -> list["Start"]:
        """Zero is a saddle of every product. One more start, if variables never left it."""
        end = self.formula.unpack(result.point)
        moved = {v: value for v, value in self.given.items() if value.any() or end[v].any()}
        finished = result.status.ok and result.history[-1].phase == "convex"
        is_stuck = self.hot and self.max_iter and len(moved) < len(self.given) and not finished
        return [replace(self, given=moved)] if is_stuck else []

    def _steps(self, search: Search) -> Steps:
        point, status = self.point(search)
        if not status.ok:
            yield Step(point, point.objective, "start", feasible=False)
            return status
        if search.poser.convex:
            return (yield from search.whole(point))
        return (yield from search.steps(point, self.hot))


def _folded(variable: Any, value: Array) -> Array:
    """Reflected into the variable's bounds or cone. Clipping would make entries coincide."""
    value = (value + value.T) / 2 if variable.ndim == 2 and variable.is_symmetric() else value
    for _ in range(100):
        if np.allclose(inside := variable.project(value), value, atol=0):
            break
        value = 2 * inside - value
    return value


def _concluded(result: Result, search: Search) -> Result:
    """The result at the search's answer, or else at the best feasible point that can be had."""
    point = search.answer or result.point
    if result.status in (Status.MAX_ITER, Status.TIME_LIMIT) and not search.poser.convex:
        # Steps along a curved constraint are all slightly outside it.
        found = search.restore(search.latest) if result.iterations else point
        if search.holds(found) and (found.objective < point.objective or not search.holds(point)):
            point = found
    if not (result.status.ok or search.holds(point)):
        worst = search.formula.conditions[int(np.argmax(search.stage(point, []).breaches(point)))]
        broken = f"{show(worst.constraint)} is broken by {point[worst.worst]:.3g}"
        search.ledger.note(f"no feasible point was found: {broken}")
        return replace(result, point=point.x, objective=np.inf)
    if result.status is Status.UNBOUNDED:
        search.ledger.note("the point runs away while the objective keeps falling")
    value, last = point.objective, result.history[-1]
    history = [replace(each, objective=max(each.objective, value)) for each in result.history[:-1]]
    history.append(Record(last.iteration, value, last.time, last.phase))
    return replace(result, point=point.x, objective=value, history=tuple(history))
