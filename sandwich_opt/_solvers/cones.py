"""Which cones a declared problem needs, and which back ends have them, by CVXPY's own analysis."""

from functools import cache

import cvxpy as cp
from cvxpy.problems.problem_form import ProblemForm
from cvxpy.reductions import Complex2Real, CvxAttr2Constr, Dcp2Cone
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC, SOLVER_MAP_QP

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
