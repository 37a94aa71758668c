"""Which cones a declared problem needs, and which back ends have them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import cvxpy as cp

_QUADRATIC = frozenset({"LP", "QP"})
_CONIC = _QUADRATIC | {"SOC", "PSD", "EXP"}
CONES = {
    "CLARABEL": _CONIC,
    "SCS": _CONIC,
    "OSQP": _QUADRATIC,
    "PIQP": _QUADRATIC,
    "HIGHS": _QUADRATIC,
    "SCIPY": frozenset({"LP"}),
}
CONE_NAMES = {
    "LP": "linear constraints (LP)",
    "QP": "a quadratic objective (QP)",
    "SOC": "the second-order cone (SOC)",
    "EXP": "the exponential cone (EXP)",
    "PSD": "the semidefinite cone (PSD)",
}
_EXP_ATOMS = {"exp", "log", "log1p", "logistic", "entr", "kl_div", "rel_entr", "log_sum_exp"}
_PSD_ATOMS = {"PSD", "lambda_max", "lambda_sum_largest", "log_det", "MatrixFrac", "tr_inv"}
_SINGULAR_VALUE_ATOMS = {"normNuc", "sigma_max"}


@cache
def installed() -> tuple[str, ...]:
    return tuple(cp.installed_solvers())


def _nodes(problem: cp.Problem) -> Iterator[Any]:
    stack: list[Any] = [problem.objective, *problem.constraints]
    while stack:
        node = stack.pop()
        stack += node.args
        yield node


def psd_orders(problem: cp.Problem) -> list[int]:
    """The order of each semidefinite cone."""
    orders = [v.shape[0] for v in problem.variables() if v.attributes["PSD"] or v.attributes["NSD"]]
    for node in _nodes(problem):
        if type(node).__name__ in _PSD_ATOMS:
            orders.append(node.args[-1].shape[0])
        elif type(node).__name__ in _SINGULAR_VALUE_ATOMS:
            orders.append(sum(node.args[0].shape))
    return orders


def cone_of(problem: cp.Problem) -> str:
    """The most demanding cone in the problem."""
    if psd_orders(problem):
        return "PSD"
    if problem.is_qp():
        return "LP" if problem.objective.expr.is_pwl() else "QP"
    return "EXP" if any(type(node).__name__ in _EXP_ATOMS for node in _nodes(problem)) else "SOC"


def able_solvers(cone: str) -> list[str]:
    return [name for name, cones in CONES.items() if cone in cones and name in installed()]
