"""From what a user passes for ``method`` to a value. Under ``"auto"``, the structure decides."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..._modeling.checks import UnsupportedError
from ..graph.formula import Formula
from ..graph.kinks import Singular, Spectral
from ..graph.nodes import MatMul, Multiply
from ..sets.implied import with_smooth_balls
from ..sets.orthants import Orthants
from ..sets.separable import Separable
from ..sets.table import set_of
from ..step.work import DENSE_SIZE, WORKING_ROWS, Work
from .alternating import Alternating
from .base import Compiled, Function, Method
from .ccp import CCP
from .combinators import Anneal, Squared, Then, schedules
from .convex import Convex
from .irls import IRLS
from .lagrangian.method import AugmentedLagrangian
from .projection import VariableProjection
from .proximal import ProximalGradient
from .pursuit import Pursuit
from .run import Run
from .sqp.method import SQP

NAMES: dict[str, type[Method]] = {
    "sqp": SQP,
    "ccp": CCP,
    "irls": IRLS,
    "alternating": Alternating,
    "proximal": ProximalGradient,
    "lagrangian": AugmentedLagrangian,
}
_LOOPED = 20  # parts of a formula for each compiled node, past which CVXPY is slow to compile it
_SPARSE = 50  # entries of the Hessian for each variable, up to which it is cheap at any size
_SMOOTHED = 100_000  # entries of an array past which smoothing, with no working set, costs too much


def auto(run: Run) -> Method:
    method = _for_convex(run) if run.convex else _local(run)
    if schedules(run.formula) and not run.is_warm:
        method = Anneal(method)
    return Pursuit(method) if run.formula.counts else method


def _for_convex(run: Run) -> Method:
    formula = run.formula
    largest = max(node.size for node in [formula.variables.x, *formula.nodes])
    work, has_qp = Work.of(formula), not run.builder.refusal("QP")
    is_looped = len(run.written.nodes) > _LOOPED * max(len(formula.nodes), 50)
    is_small_or_dense = largest <= WORKING_ROWS or work.jacobian >= 2 * formula.size**2
    is_near = run.is_warm and formula.size <= DENSE_SIZE
    suits_newton = run.log.is_free and (is_near or (is_small_or_dense and not formula.has_kinks))
    if (is_looped or suits_newton) and has_qp and work.affords_hessian:
        # Newton's steps end before CVXPY has compiled it, or a sparse solver has factorised it.
        return Then(SQP(damping=1e-6), Then(Convex(), SQP()), after=20)
    if (has_qp and work.affords_hessian) or run.log.solver.refusal(run.convex):  # type: ignore[arg-type]
        return Then(Convex(), SQP())
    return Convex()


def _local(run: Run) -> Method:
    formula, work = run.formula, Work.of(run.formula)
    if not run.log.is_free:  # whoever names a solver, or records its steps, wants them solved by it
        return SQP()
    if not run.is_warm and _has_bilinear_cone(formula) and not VariableProjection().refusal(run):
        return Then(VariableProjection(), SQP(), after=100, tol=1e-4)
    if (formula.size > DENSE_SIZE or not work.affords_steps) and _suits_projections(formula):
        has_steps = work.affords_steps
        return Then(ProximalGradient(), SQP(), after=50) if has_steps else ProximalGradient()
    if (smooth := with_smooth_balls(formula)) is not formula:
        return Squared(_local(run.on(smooth)))
    if not work.affords_steps:
        has_cheap_hessian = work.affords_hessian and work.hessian <= _SPARSE * formula.size
        if has_cheap_hessian and not formula.variables.on_manifold.any():
            return Then(AugmentedLagrangian(), SQP(), after=50)
        return AugmentedLagrangian()
    is_plain = not (formula.has_kinks or formula.of_origin("stated").any())
    is_full = is_plain and work.hessian >= formula.size**3 / 4 and formula.size > WORKING_ROWS
    is_dear = is_full or (formula.size > DENSE_SIZE and not _needs_steps(formula))
    if is_dear or not work.suits_steps or (work.has_many_hinges and not run.is_warm):
        return Then(AugmentedLagrangian(), SQP(), after=25 if is_plain else 125)
    if _is_minimax(run, work) and not run.is_warm:  # smoothing avoids poor local minima
        return Then(AugmentedLagrangian(inner_steps=1), SQP(), after=10, tol=1e-3)
    return SQP()


def _has_bilinear_cone(formula: Formula) -> bool:
    stated = [each.function for each in formula.conditions if each.origin == "stated"]
    return any(isinstance(each, Spectral) and each.args[0].degree > 1 for each in stated)


def _needs_steps(formula: Formula) -> bool:
    """Whether gradients would be slow. A known set's rows, and a matrix norm, do not make them."""
    if any(isinstance(node, Singular) for node in formula.nodes):
        return any(type(node) is Spectral for node in formula.nodes)
    others = [each for each in formula.conditions if not set_of(formula, each)]
    return Work.of(formula.variant(others)).suits_steps


def _suits_projections(formula: Formula) -> bool:
    """Whether it has what L-BFGS would only smooth or penalise, and a proximal map keeps."""
    if not (parts := Separable.of(formula)):
        return False
    is_bilinear = any(isinstance(n, MatMul | Multiply) and not n.linear for n in formula.nodes)
    is_smoothed = len(parts.penalties) > len(Orthants(formula).hinges)
    is_dictionary = is_bilinear and parts.penalties and formula.variables.blocks.any()
    return bool(parts.sets or is_smoothed or is_dictionary)


def _is_minimax(run: Run, work: Work) -> bool:
    """Whether a maximum, or a constraint, runs over many more rows than there are variables."""
    formula, size = run.formula, run.formula.size
    stated = [c.function for c in formula.conditions if c.constraints and not c.equality]
    dense = [each.size for each in stated if 2 * work.sparsities[each] >= size]
    has_rows = max(dense, default=0) > WORKING_ROWS + 4 * size
    has_maximum = any(node.width >= 2 * size for node in work.crowded)
    return (has_rows or has_maximum) and np.max([n.size for n in formula.nodes]) <= _SMOOTHED


def chosen(method: Any, run: Run) -> Method:
    """A name, a value or a generator function as a value, and so too each method inside it."""
    if isinstance(method, str) and method.lower() in ("auto", *NAMES):
        return auto(run) if method.lower() == "auto" else NAMES[method.lower()]()
    if isinstance(method, Method):
        parts = [each.name for each in fields(method) if each.name in ("method", "first", "second")]
        inner = {name: chosen(getattr(method, name), run) for name in parts}
        return replace(method, **inner) if inner else method
    if isinstance(method, type) and issubclass(method, Method):
        raise TypeError(f"method must be a value, not a class: write {method.__name__}().")
    if callable(method):
        return Function(method)
    raise ValueError(
        f"method must be one of auto, {', '.join(NAMES)}, a value from sandwich_opt.methods, or a "
        f"generator function; got {method!r}."
    )


def require(method: Method, run: Run) -> None:
    reason = method.refusal(run)
    has_pursuit = any(isinstance(each, Pursuit) for each in parts_of(method))
    if run.formula.counts and method.resumed() and not has_pursuit:
        reason = f"it cannot choose the support of nonzeros; use Pursuit({method!r})"
    if isinstance(method, Convex) and run.convex:  # alone, it leaves nothing to fall back on
        reason = run.log.solver.refusal(run.convex)
    if reason:
        raise UnsupportedError(f"{method!r} cannot take the formula: {reason}.")


def parts_of(method: Any) -> Iterator[Any]:
    """A method, and all the values inside it."""
    yield method
    for each in fields(method) if isinstance(method, Method) else ():
        yield from parts_of(getattr(method, each.name))


def is_loop(method: Any) -> bool:
    """Whether any of a method poses its own steps, from the constraints as they are stated."""
    return any(
        not issubclass(NAMES.get(each.lower(), Compiled), Compiled)
        if isinstance(each, str)
        else callable(each) and not isinstance(each, Compiled)
        for each in parts_of(method)
    )


def is_users(method: Any) -> bool:
    """Whether any of a method is the user's own code."""
    return any(
        callable(each) and not type(each).__module__.startswith(__package__)
        for each in parts_of(method)
    )
