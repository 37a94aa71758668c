"""Which cones a declared problem needs, and which back ends have them, by CVXPY's own analysis."""

from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.problems.problem_form import ProblemForm
from cvxpy.reductions import Complex2Real, CvxAttr2Constr, Dcp2Cone
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC, SOLVER_MAP_QP
from scipy import sparse

CONE_NAMES = {
    "LP": "linear constraints (LP)",
    "QP": "a quadratic objective (QP)",
    "SOC": "the second-order cone (SOC)",
    "POW": "the power cone (POW)",
    "EXP": "the exponential cone (EXP)",
    "PSD": "the semidefinite cone (PSD)",
    "MIP": "integer variables (MIP)",
}
_MOST_DEMANDING_FIRST = {
    cp.PSD: "PSD",
    cp.ExpCone: "EXP",
    cp.PowCone3D: "POW",
    cp.PowConeND: "POW",
    cp.SOC: "SOC",
}


@cache
def installed() -> tuple[str, ...]:
    """The solvers of convex problems. CVXPY also lists those of its ``nlp=True`` route."""
    return tuple(
        name for name in cp.installed_solvers() if name in SOLVER_MAP_CONIC | SOLVER_MAP_QP
    )


def psd_orders(problem: cp.Problem) -> list[int]:
    """The order of each semidefinite cone."""
    problem = _real(problem)
    for reduction in (Dcp2Cone(quad_obj=True), CvxAttr2Constr()):
        problem = reduction.apply(problem)[0]
    return [each.shape[-1] for each in problem.constraints if isinstance(each, cp.PSD)]


def compiled_size(problem: cp.Problem) -> tuple[float, float]:
    """About how many variables and rows CVXPY will make of it, and how many coefficients."""
    widths: dict[int, float] = {}  # the variables on which one entry of an expression depends
    order = entries = 0.0

    def width(node: Any) -> float:
        nonlocal order, entries
        if id(node) in widths or not node.args:
            return widths.get(id(node), float(isinstance(node, cp.Variable)))
        args = [width(arg) for arg in node.args]
        if not isinstance(node, AffAtom):  # a cone: it takes rows, and gives new variables
            order += sum(arg.size for arg, each in zip(node.args, args, strict=True) if each)
            entries += sum(arg.size * each for arg, each in zip(node.args, args, strict=True))
            found = float(any(args))
        elif type(node).__name__ == "MulExpression":
            data = node.args[1] if args[0] else node.args[0]
            inner = np.prod(node.args[0].shape[-1:])
            found = sum(args) * inner * _density(data)
        elif type(node).__name__ == "Sum":
            found = args[0] * node.args[0].size / max(node.size, 1)
        else:
            found = max(args)
        widths[id(node)] = min(found, order + variables)
        return widths[id(node)]

    variables = sum(each.size for each in problem.variables())
    for part in (problem.objective, *problem.constraints):
        width(part)
    return order + variables, entries


def _density(data: Any) -> float:
    values: Any = data.value if isinstance(data, cp.Constant) else None
    if values is None:
        return 1.0
    return (values.nnz if sparse.issparse(values) else np.count_nonzero(values)) / max(data.size, 1)


def _real(problem: cp.Problem) -> cp.Problem:
    """In real numbers, since a modulus is a cone although an absolute value is not."""
    real = Complex2Real()
    return real.apply(problem)[0] if real.accepts(problem) else problem


def cone_of(problem: cp.Problem) -> str:
    """The most demanding thing that the problem needs."""
    form = ProblemForm(_real(problem))
    if form.is_mixed_integer():
        return "MIP"
    found = (name for cone, name in _MOST_DEMANDING_FIRST.items() if cone in form.cones(True))
    return next(found, "QP" if form.has_quadratic_objective() else "LP")


def able_solvers(problem: cp.Problem) -> list[str]:
    form, interfaces = ProblemForm(_real(problem)), (SOLVER_MAP_CONIC, SOLVER_MAP_QP)
    return [
        name
        for name in installed()
        if any(name in each and each[name].can_solve(form) for each in interfaces)
    ]


def interface(name: str, problem: cp.Problem) -> Any:
    """What to hand CVXPY for this solver, so that bounds become rows.

    For a solver that takes bounds, CVXPY infers those of its own variables, and gets them wrong:
    it holds pos(1 − 2·(A @ x)) at 1. No residual could show that, since the rows are its too.
    """
    kinds = [each[name] for each in (SOLVER_MAP_CONIC, SOLVER_MAP_QP) if name in each]
    if not any(each.BOUNDED_VARIABLES for each in kinds):
        return name
    form = ProblemForm(_real(problem))
    if form.has_quadratic_objective():
        kinds.reverse()
    return _without_bounds(next(type(each) for each in kinds if each.can_solve(form)), name)


@cache
def _without_bounds(kind: Any, name: str) -> Any:
    return type(
        kind.__name__, (kind,), {"BOUNDED_VARIABLES": False, "name": lambda _: f"{name}_"}
    )()
