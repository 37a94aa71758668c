"""What a run hands back: its point and multipliers, as CVXPY's duals, and its notes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..graph.constraints import duals
from ..graph.formula import Formula, Point, Written
from ..graph.kinks import Kink
from ..graph.printing import show
from ..judge.verdict import Verdict
from ..methods.run import Last
from ..step.model import Multipliers

POWERS = "real_powers=True"


@dataclass(frozen=True, eq=False)
class Answer:
    """Arrays only, so that it can come from another process. ``kinks`` are by the nodes' places.

    ``given`` holds the duals of the user's constraints, if a solver gave them itself. ``error``
    is what the method raised, if that ended its run.
    """

    x: Array
    units: Array
    rows: Array
    kinks: dict[int, tuple[Array, Array]]
    layout: list[Any]
    given: Any = None
    error: Exception | None = None

    @classmethod
    def of(cls, formula: Formula, verdict: Verdict, found: Multipliers, error: Any) -> "Answer":
        kinks = {
            i: found.kinks[node] for i, node in enumerate(formula.nodes) if node in found.kinks
        }
        layout = _layout(formula)
        return cls(verdict.point.x, verdict.units, found.rows, kinks, layout, verdict.duals, error)

    def multipliers(self, formula: Formula) -> Multipliers:
        return Multipliers(self.rows, {formula.nodes[i]: each for i, each in self.kinks.items()})

    def resumed(self, formula: Formula) -> Last | None:
        """None if the formula is not laid out as it was. A parameter's zeros can change that."""
        if self.layout != _layout(formula) or self.given is not None:
            return None
        return Last(self.multipliers(formula), self.units)

    def duals(self, formula: Formula) -> Iterator[tuple[Any, list[Any]]]:
        """Each constraint, with the values of its dual variables."""
        stated = [(i, c) for i, c in enumerate(formula.conditions) if c.constraints]
        if not (stated or formula.bounds):
            return
        at, ends = self.multipliers(formula).applied(Point(formula, self.x)), formula.rows.ends
        for place, each in stated:
            yield from duals(each, self.rows[ends[place] : ends[place + 1]], at)
        left = np.array(at.gradient(self.rows))  # the bounds that hold take up what is left
        for bound in (each for each in formula.bounds if each.condition.constraints):
            index = bound.index
            share = np.where(formula.is_open[:, index].any(axis=0), 0.1, 1e-6)  # no step reaches it
            holds = np.abs(self.x[index] - bound.edges) <= share * self.units[index]
            y = holds * np.maximum(-left[index] / bound.slopes, 0)
            y /= np.bincount(index, y > 0, len(left))[index].clip(1)
            left += np.bincount(index, y * bound.slopes, len(left))
            yield from duals(bound.condition, y, at)


def _layout(formula: Formula) -> list[Any]:
    kinks = [
        (i, type(n), n.args[0].shape) for i, n in enumerate(formula.nodes) if isinstance(n, Kink)
    ]
    return [formula.equality.tobytes(), formula.variables.on_manifold.tobytes(), *kinks]


def notes(verdict: Verdict, status: Status, written: Written) -> Iterator[str]:
    point, formula = verdict.point, verdict.point.formula
    if not verdict.is_feasible:
        yield f"no feasible point was found{_most_broken(verdict, written)}"
    if status is Status.UNBOUNDED:
        yield "the objective falls without limit"
    if verdict.note:
        yield verdict.note
    elif status is Status.STALLED and verdict.is_feasible:
        yield "the method went no further, although the point is not stationary"
    for manifold, index in formula.variables.manifolds:
        yield from filter(None, [manifold.hint(point.x[index])])
    for atom, base in [] if formula.has_real_powers else formula.powers:
        if not verdict.is_feasible or _meets_zero(verdict, base):
            effect = "was met" if verdict.is_feasible else "may be the cause"
            yield (
                f"CVXPY takes {show(atom)} only where its base is not negative, and that limit "
                f"{effect}; to lift it, use Problem(..., {POWERS})"
            )
            break


def _meets_zero(verdict: Verdict, base: Any) -> bool:
    point, units = verdict.point, verdict.units
    near = Point(point.formula, point.x + 1e-5 * units * np.cos(np.arange(len(units))))
    return base in point and bool((point[base] <= np.abs(near[base] - point[base])).any())


def _most_broken(verdict: Verdict, written: Written) -> str:
    point, formula = verdict.point, verdict.point.formula
    if written.counted:
        return f" under {show(written.counted[0])}, whose search is only local"
    if not point.violations.any():
        return ""
    row = np.argmax(np.nan_to_num(verdict.violations, nan=np.inf))
    index = np.searchsorted(formula.rows.ends, row, "right") - 1
    each, share = formula.conditions[index], row - formula.rows.ends[index]
    if each.constraints:
        part = show(each.constraints[share * len(each.constraints) // each.function.size])
    else:
        part = f"the domain of {show(each.atom)}"
    return f": {part} is broken by {point.violations[row]:.3g}"
