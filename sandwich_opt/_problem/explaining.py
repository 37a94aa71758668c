"""What the method does with each kind of term, in words and in LaTeX."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .atoms import OwnAtom
from .graph.compiler import Condition
from .graph.nodes import CONCAVE, MatMul, Multiply, Node, walk
from .graph.printing import escaped, show
from .method.answer import substitutions
from .method.descent import Descent, schedules
from .method.start import Start
from .method.whole import ConvexStart
from .step.working import WorkingSet
from .surveying import here

Line = tuple[Any, int, str, str]  # a part, how many are like it, what is done with it, and why


class Explanation(str):
    """Plain text, which a notebook shows as a table of formulas."""

    _latex: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return self._latex


@np.errstate(all="ignore")
def explanation(start: Start) -> Explanation:
    descent, goal = start.descent(), start.written.objective.expr
    name = descent.builder.log.solver.name
    if isinstance(start, ConvexStart) and not descent.builder.log.solver.refusal(start.problem):
        stated = [*descent.formula.conditions, *(each.condition for each in descent.formula.bounds)]
        lines = [(goal, 1, "kept", "convex")]
        lines += [
            (c.constraints[0], len(c.constraints), "kept", "convex")
            for c in stated
            if c.constraints
        ]
        closing = f"The problem is convex, so it goes whole to the solver ({name})."
        if start.is_tiny(descent):
            closing = "The problem is convex. It is so small that Newton's steps are tried first."
    else:
        lines, closing = list(_lines(start, descent)), _method(descent, name)
    kinds: dict[tuple[str, str, str], tuple[Any, int]] = {}
    for part, count, word, why in lines:
        kinds.setdefault((word, show(part, depth=5), why), (part, count))
    verb = "Maximise" if start.formula.sign < 0 else "Minimise"
    rows, table = [f"{verb} {show(goal)}"], [rf"\textbf{{{verb}}} & {show(goal, True)} &"]
    for (word, shown, why), (part, count) in kinds.items():
        like = f", and {count - 1} like it" if count > 1 else ""
        rows.append(f"  {word:<11} {shown}{like}  ({why})")
        table.append(
            rf"\text{{{word}}} & {show(part, True, 5)}\text{{{like}}} & \text{{{escaped(why)}}}"
        )
    text = Explanation("\n".join([*rows, closing]))
    text._latex = r"$$\begin{array}{lll}" + r" \\ ".join(table) + r"\end{array}$$"
    return text


def _is_quick(descent: Descent) -> bool:
    return bool(descent.plan.quick) and not descent.plan.softened


def _method(descent: Descent, name: str) -> str:
    curvature = (
        "the Lagrangian's curvature" if descent.plan.order == "newton" else "a proximal term"
    )
    convex = (
        f"Each convex step adds {curvature}, goes to the solver ({name}), and is shortened until "
        "the penalised objective falls."
    )
    if not _is_quick(descent):
        return convex
    if descent.plan.blocks:
        return (
            "The variables take proximal-gradient steps in turn, with inertia, since each penalty "
            "and constraint acts on one of them. No solver is called."
        )
    quick = (
        f"With {descent.formula.size:,} numbers to find, L-BFGS takes steps from gradients alone"
    )
    if descent.plan.explicit:
        return f"{quick}. If those are slow, convex steps take over. {convex}"
    return f"{quick}, and no solver is called."


def _lines(start: Start, descent: Descent) -> Iterator[Line]:
    formula, plan = descent.formula, descent.plan
    if _is_quick(descent):
        yield from _smoothed(descent)
    else:
        yield from _modelled(start, descent)
    for node in plan.softened if start.hot else ():
        yield *node.source, "annealed", "smoothed at first, and cooled"  # type: ignore[misc]
    for node, schedule in schedules(formula).items() if start.hot else ():
        stages = ", ".join(f"{each:.3g}" for each in schedule)
        yield *node.source, "annealed", f"first at the temperatures {stages}"  # type: ignore[misc]
    for manifold, index in formula.variables.manifolds:
        count = index.size // manifold.size
        yield manifold, count, "linearised", "it steps in its tangent space, then is retracted"
    for each in (bound.condition for bound in formula.bounds if bound.condition.constraints):
        yield each.constraints[0], len(each.constraints), "kept", "a bound, which always holds"
    for each in (each for each in formula.conditions if each.constraints):
        yield each.constraints[0], len(each.constraints), *_of_condition(each, descent)
    if counted := start.written.counted:
        yield (
            counted[0],
            len(counted),
            "selected",
            "the support is pruned, then entries are exchanged",
        )


def _of_condition(condition: Condition, descent: Descent) -> tuple[str, str]:
    if descent.plan.blocks:
        return "kept", "a ball, on which each step is projected"
    if _is_quick(descent):
        return "penalised", "by an augmented Lagrangian, with a multiplier for each row"
    if condition.function.degree <= 1:
        return "kept", "linear"
    if condition.constraints[0].is_dcp():
        return "kept", "convex"
    return "penalised", "a step must meet its model, and the line search charges each broken row"


def _own(descent: Descent, constraints: bool = True) -> list[Node]:
    """The bent nodes of the objective, and of the user's ``constraints``."""
    stated = [each.function for each in descent.formula.conditions if each.constraints]
    return [
        n
        for n in walk([descent.formula.objective, *stated * constraints])
        if n.source and not n.linear
    ]


def _smoothed(descent: Descent) -> Iterator[Line]:
    assert descent.quick
    for node in _own(descent, constraints=not descent.plan.blocks):
        part, count = node.source  # type: ignore[misc]
        if node in descent.quick.orthants.hinges:
            yield part, count, "kept", "a penalty on single entries, whose zeros are exact"
        elif node in descent.quick.kinks:
            yield part, count, "annealed", "smoothed about its multipliers, and cooled"
        elif isinstance(part, OwnAtom):
            yield part, count, part.treatment, part.reason


def _modelled(start: Start, descent: Descent) -> Iterator[Line]:
    state = descent.explicit.begin(here(start, descent), descent.options)
    working = WorkingSet(state.point, state.multipliers, descent.options)
    descent.explicit.task(state, working, descent.options)
    lacking = substitutions(descent)
    for node in _own(descent):
        (part, count), reasons = node.source, descent.explicit.treated.get(node, set())  # type: ignore[misc]
        where = "in some places " * ("curvature" in reasons and len(reasons) > 1)
        if node in lacking:
            yield part, count, "linearised", lacking[node]
        elif "kept" in reasons:
            shape, rows = (
                "concave" if node.curvature == CONCAVE else "convex",
                working.sizes.get(node),
            )
            some = f", on a working set of {rows} of its {node.args[0].size} rows" if rows else ""
            yield part, count, "kept", where + shape + some
        elif "expanded" in reasons:
            yield part, count, "kept", f"{where}to second order, in the step's quadratic"
        if isinstance(part, OwnAtom):
            yield part, count, part.treatment, part.reason
        elif isinstance(node, Multiply | MatMul):
            yield part, count, "linearised", "by the product rule"
        elif "curvature" in reasons:
            bends = "elsewhere it bends the wrong way" if where else "it bends the wrong way here"
            yield part, count, "linearised", f"{bends}, so its tangent stands in"
        elif not node.curvature:
            yield (
                part,
                count,
                "linearised",
                "it is neither convex nor concave, so its tangent stands in",
            )
