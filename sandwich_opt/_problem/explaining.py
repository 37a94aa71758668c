"""What the method does with each kind of term, in words and in LaTeX."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .graph.formula import Point
from .graph.printing import escaped, show
from .methods.base import Method, Treatment
from .methods.run import Run


class Explanation(str):
    """Plain text, which a notebook shows as a table of formulas."""

    _latex: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return self._latex


@np.errstate(all="ignore")
def explanation(method: Method, run: Run, point: Point) -> Explanation:
    goal = run.objective.expr
    kinds: dict[tuple[str, str, str], tuple[Any, int]] = {}
    for part, count, word, why in [*method.treatments(run, point), *_of_sets(run)]:
        kinds.setdefault((word, show(part, depth=5), why), (part, count))
    verb = "Maximise" if run.formula.sign < 0 else "Minimise"
    rows, table = [f"{verb} {show(goal)}"], [rf"\textbf{{{verb}}} & {show(goal, True)} &"]
    for (word, shown, why), (part, count) in kinds.items():
        like = f", and {count - 1} like it" if count > 1 else ""
        rows.append(f"  {word:<11} {shown}{like}  ({why})")
        table.append(
            rf"\text{{{word}}} & {show(part, True, 5)}\text{{{like}}} & \text{{{escaped(why)}}}"
        )
    table.append(rf"\textbf{{Method}} & \texttt{{{escaped(repr(method))}}} &")
    text = Explanation(
        "\n".join([*rows, f"Method: {method!r}. Solver: {run.log.solver.name}.", method.describe()])
    )
    text._latex = r"$$\begin{array}{lll}" + r" \\ ".join(table) + r"\end{array}$$"
    return text


def _of_sets(run: Run) -> Iterator[Treatment]:
    for manifold, index in run.formula.variables.manifolds:
        count = index.size // (manifold.size * (1 + manifold.is_complex()))
        yield manifold, count, "linearised", "it steps in its tangent space, then is retracted"
    for each in (bound.condition for bound in run.formula.bounds if bound.condition.constraints):
        yield each.constraints[0], len(each.constraints), "kept", "a bound, which always holds"
