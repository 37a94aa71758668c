"""What the rules do with each part of a formula, in words and in LaTeX."""

from typing import Any

import numpy as np

from .atoms import OwnAtom
from .formula import Point
from .heat import schedules
from .orthonormal import Orthonormal
from .posing import Poser
from .printing import escaped, show
from .rules import CONCAVE, curvature
from .vocabulary import exponent, is_a

Line = tuple[Any, str, str]  # the part, what is done with it, and why


class Explanation(str):
    """Plain text, which a notebook shows as a table of formulas."""

    _latex: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return self._latex


def explanation(objective: Any, poser: Poser, hot: bool) -> Explanation:
    formula, name = poser.formula, poser.abilities.solver.name
    lines = [line for node in formula.nodes for line in _treatments(node, poser)]
    for node, schedule in schedules(formula).items() if hot and not poser.convex else ():
        stages = ", ".join(f"{each:.3g}" for each in schedule)
        unless = "" if isinstance(node, OwnAtom) else ", unless the start is near a solution"
        lines.append((node, "annealed", f"first at the temperatures {stages}{unless}"))
    for each, penalised in zip(formula.conditions, poser.penalised, strict=True):
        how = "an exact penalty on its model, raised until it holds"
        lines.append((each.constraint, *(("penalised", how) if penalised else ("kept", "convex"))))
    closing = (
        f"The problem is convex, so it goes whole to the solver ({name})."
        if poser.convex
        else f"Each step adds a proximal term, goes to the solver ({name}), and counts only if "
        "the true objective, with its penalties, falls."
    )
    verb = "Maximise" if formula.sign < 0 else "Minimise"
    rows = dict.fromkeys(
        f"  {word:<11} {show(part, depth=5)}  ({why})" for part, word, why in lines
    )
    text = Explanation("\n".join([f"{verb} {show(objective.expr)}", *rows, closing]))
    table = dict.fromkeys(
        rf"\text{{{word}}} & {show(part, True, 5)} & \text{{{escaped(why)}}}"
        for part, word, why in lines
    )
    heading = rf"\textbf{{{verb}}} & {show(objective.expr, True)} &"
    text._latex = r"$$\begin{array}{lll}" + r" \\ ".join([heading, *table]) + r"\end{array}$$"
    return text


def _treatments(node: Any, poser: Poser) -> list[Line]:
    if isinstance(node, Orthonormal):
        return [(node, "linearised", "it steps in its tangent space, then is retracted")]
    lines, reasons = [], poser.treated.get(node, set())
    if any(node is each.worst is not each.function for each in poser.formula.conditions):
        reasons = reasons & {""} if node in poser.watch.sizes() else set()
    if "" in reasons:
        shape = "concave" if curvature(node) == CONCAVE else "convex"
        rows = poser.watch.sizes().get(node)
        working = f", on a working set of {rows} of its {node.args[0].size} rows" if rows else ""
        lines.append((node, "kept", shape + working))
    if "curvature" in reasons:
        lines.append((node, getattr(node, "treatment", "linearised"), _tangent(node)))
    lines += [(node, "linearised", text) for text in _lacking(node, poser)]
    if "far" in reasons:
        lines.append((node, "linearised", "it is large, so entries far from a kink take tangents"))
    return lines


def _tangent(node: Any) -> str:
    if isinstance(node, OwnAtom):
        return node.reason
    if is_a(node, "MulExpression", "DivExpression"):
        return "by the product rule"
    if curvature(node):
        return "it bends the wrong way here, so its tangent stands in"
    return "it is neither convex nor concave, so its tangent stands in"


def _lacking(node: Any, poser: Poser) -> list[str]:
    cones = sorted(poser.treated.get(node, set()) - {"", "curvature", "far"})
    return [f"the step differs, since {poser.abilities.solver.name} lacks {c}" for c in cones]


def substitutions(poser: Poser) -> list[str]:
    """Where this solver's step is not the one that a conic solver would get."""
    found = {
        text: f"{text}: it takes the tangent of {show(node, depth=2)}"
        for node in poser.treated
        for text in _lacking(node, poser)
    }
    return list(found.values())


def bound_powers(point: Point) -> list[str]:
    """Where a whole power ends on its domain's edge, which a reader of the formula cannot see."""
    edge = 1e-5 * (np.abs(point.x).max() or 1)
    return [
        f"CVXPY takes {show(node)} only where its base is not negative, and that limit was met; "
        "write the power as a product to lift it"
        for node in point.formula.nodes
        if (power := exponent(node) or 0) > 2 and not power % 1 and node._domain()
        if not node.args[0].is_nonneg() and np.min(point[node.args[0]]) <= edge
    ]
