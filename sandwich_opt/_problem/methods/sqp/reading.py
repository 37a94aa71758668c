"""The first step, to be read: what it does with each term, and the step in the user's own words."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from ...._solvers.cones import CONE_NAMES
from ...atoms import OwnAtom
from ...graph.derivatives import dense, scaled
from ...graph.formula import Point
from ...graph.nodes import CONCAVE, MatMul, Multiply, walk
from ...graph.trees import is_a
from ...sets.manifolds import Manifold
from ...step.curvature import derivatives
from ...step.work import LARGEST_DENSE
from ...step.working import Everything, WorkingSet
from ...transforms import Frozen, Tangents, with_named_data
from ..base import Treatment
from .proposal import Proposer


def treatments(proposer: Proposer, point: Point) -> Iterator[Treatment]:
    formula, state = point.formula, proposer.begin(point)
    proposer.model(state, working := WorkingSet(point, state.multipliers))
    stated = [each for each in formula.conditions if each.constraints]
    for node in walk([formula.objective, *(each.function for each in stated)]):
        if node.source and not node.linear:
            for word, why in _of_node(node, proposer, working):
                yield node.source[0], node.source[1], word, why
    for each in stated:
        first, count = each.constraints[0], len(each.constraints)
        if each.function.degree <= 1 or first.is_dcp():
            yield first, count, "kept", "linear" if each.function.degree <= 1 else "convex"
        else:
            why = "a step must meet its model, and the line search charges each broken row"
            yield first, count, "penalised", why


def _of_node(node: Any, proposer: Proposer, working: WorkingSet) -> Iterator[tuple[str, str]]:
    reasons, part = proposer.treated.get(node, set()), node.source[0]
    where = "in some places " if "curvature" in reasons and len(reasons) > 1 else ""
    if lacking := reasons & CONE_NAMES.keys():
        name = proposer.builder.solver.name
        yield "linearised", f"the step differs, since {name} lacks {CONE_NAMES[min(lacking)]}"
    elif "kept" in reasons:
        shape, rows = "concave" if node.curvature == CONCAVE else "convex", working.sizes.get(node)
        some = f", on a working set of {rows} of its {node.args[0].size} rows" if rows else ""
        yield "kept", where + shape + some
    elif "expanded" in reasons:
        yield "kept", f"{where}to second order, in the step's quadratic"
    if isinstance(part, OwnAtom):
        yield part.treatment, part.reason
    elif isinstance(node, Multiply | MatMul):
        yield "linearised", "by the product rule"
    elif "curvature" in reasons:
        why = "elsewhere it bends the wrong way" if where else "it bends the wrong way here"
        yield "linearised", f"{why}, so its tangent stands in"
    elif not node.curvature:
        yield "linearised", "it is neither convex nor concave, so its tangent stands in"


def _kind(atom: Any) -> Any:
    """Equal for the atoms that one node stands for."""
    return type(atom), str(getattr(atom, "p", "")), atom.shape, *(arg.shape for arg in atom.args)


def readable_step(proposer: Proposer, point: Point) -> cp.Problem:
    """The atoms that the rules keep are kept, and the curvature of the others is one quadratic."""
    run, formula, state = proposer.run, point.formula, proposer.begin(point)
    proposer.keeps_cones = True
    model, found = proposer.model(state, Everything(point, state.multipliers))
    task = proposer.task(state, model, found)[0]
    whole: dict[Any, bool] = {}
    for node in (each for each in formula.nodes if each.source and not each.linear):
        reasons = proposer.treated.get(node, {"kept"} if node.curvature else set())
        is_kept = bool(reasons & {"kept", "quadratic"}) and not reasons & CONE_NAMES.keys()
        kind = _kind(node.source[0])  # type: ignore[index]
        whole[kind] = is_kept or whole.get(kind, False)
    curvature = scaled(task.quadratic.matrix, 1 / task.units, 1 / task.units)
    if proposer.order != "first":  # an atom that stays whole brings its own
        nodes = [n for n in formula.nodes if n.source and whole.get(_kind(n.source[0]))]
        kept = {node: np.arange(node.size) for node in nodes}
        others = derivatives(point, state.multipliers, model.constraints, kept, "convex")
        curvature = curvature - found.hessian + others.hessian

    values = formula.variables.unpack(point.x)
    for variable, value in values.items():
        variable.save_value(value)
    models = Tangents(lambda atom: whole.get(_kind(atom), False))
    limited = {
        _kind(c.atom)
        for c in [*formula.conditions, *(b.condition for b in formula.bounds)]
        if c.origin in ("domain", "open") and not c.constraints
    }
    stated = [each for each, _ in run.written.stated]
    stated += [
        c
        for node in run.written.nodes
        if _kind(node) in limited
        for c in node._domain()
        if c.variables()
    ]
    stated += [each.equations() == 0 for each in values if isinstance(each, Manifold)]
    constraints = []
    for each in stated:
        senses = [1, -1] if is_a(each, "Inequality") else [0] * len(each.args)
        constraints.append(each.copy([*map(models.of, each.args, senses)]))
    x = formula.variables.expression()
    quadratic = _quadratic(curvature, x - Frozen("start", lambda: point.x))
    goal = models.of(run.objective.expr, formula.sign)
    objective = cp.Minimize(goal + quadratic) if formula.sign > 0 else cp.Maximize(goal - quadratic)
    return with_named_data(cp.Problem(objective, constraints))


def _quadratic(matrix: Any, move: cp.Expression) -> cp.Expression:
    diagonal = matrix.diagonal()
    if abs(matrix).sum() <= (1 + 1e-9) * diagonal.sum():
        return Frozen("damping", lambda: diagonal, nonneg=True) @ cp.square(move) / 2
    if len(diagonal) > LARGEST_DENSE:
        return cp.quad_form(move, cp.psd_wrap(matrix)) / 2
    curvature = Frozen("curvature", lambda: dense(matrix + matrix.T) / 2)
    return cp.quad_form(move, cp.psd_wrap(curvature)) / 2
