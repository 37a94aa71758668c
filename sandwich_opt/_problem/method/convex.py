"""A problem that is convex as a whole goes to the solver in one piece."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import Array, TooLargeError
from ..._modeling.subproblem import Subproblem
from ..graph.formula import Formula, Point, Written
from ..graph.nodes import walk
from ..graph.trees import is_a
from ..step.curvature import derivatives, is_definite
from ..step.model import Multipliers

_ROUND_OFF = (
    1e-9  # an eigenvalue this far below zero, beside the diagonal, is a Gram matrix's noise
)


def copied(roots: Sequence[Any], variables: dict[int, Any], real_powers: bool = False) -> list[Any]:
    """The trees again, on other ``variables`` (by id), and with their parameters' values."""
    copies: dict[int, Any] = {}
    for node in walk(roots):
        if real_powers and is_a(node, "Power", "power") and node.p.value % 1 == 0:
            copies[id(node)] = _by_squaring(copies[id(node.args[0])], int(node.p.value))
        elif node.args:
            copies[id(node)] = node.copy([copies[id(arg)] for arg in node.args])
        elif isinstance(node, cp.Variable):
            copies[id(node)] = variables[node.id]
        else:
            copies[id(node)] = cp.Constant(node.value) if isinstance(node, cp.Parameter) else node
    return [copies[id(root)] for root in roots]


def _by_squaring(base: Any, power: int) -> Any:
    if power <= 1:
        return base**power if power >= 0 else 1 / _by_squaring(base, -power)
    half = cp.square(_by_squaring(base, power // 2))
    return cp.multiply(base, half) if power % 2 else half


@dataclass(frozen=True, eq=False, repr=False)
class WholeProblem(Subproblem):
    """A convex formula as it was written. Its ``variables`` are declared as x0, x1 and so on."""

    objective: Any
    constraints: Sequence[Any]
    variables: Sequence[Any]

    def twins(self) -> dict[int, cp.Variable]:
        return {
            each.id: cp.Variable(each.shape, name=f"x{index}", **_attributes(each))
            for index, each in enumerate(self.variables)
        }

    def declare(self) -> cp.Problem:
        objective, *constraints = copied([self.objective, *self.constraints], self.twins())
        return cp.Problem(cp.Minimize(objective), constraints)

    def __repr__(self) -> str:
        return f"WholeProblem({len(self.variables)} variables, {len(self.constraints)} constraints)"


def _attributes(variable: Any) -> dict[str, Any]:
    found = {name: value for name, value in variable.attributes.items() if value is not False}
    if found.get("bounds") is not None:
        found["bounds"] = [getattr(edge, "value", edge) for edge in found["bounds"]]
    return found


def whole(written: Written, formula: Formula) -> WholeProblem | None:
    """The problem in a form that CVXPY's rules accept, if it is convex."""
    if formula.variables.manifolds or formula.counts or formula.has_real_powers:
        return None
    if any(hasattr(node, "likeness") for node in written.nodes):
        return None
    if any(each.equality and each.function.degree > 1 for each in formula.conditions):
        return None
    constraints = []
    for each in written.constraints:
        if is_a(each, "Inequality") and each.size == 1 and not _is_plain(each):
            each = (found := _as_convex(each.expr)) and found <= 0
        if each is None or not each.is_dcp():
            return None
        constraints.append(each)
    goal = written.objective.expr if formula.sign > 0 else -written.objective.expr
    objective = goal if _is_plain(cp.Minimize(goal)) else _as_convex(goal)
    if objective is None:
        return None
    found = WholeProblem(objective, constraints, written.variables)
    if written.parameters:  # it may be recorded, and they may change
        objective, *constraints = copied(
            [objective, *constraints], {v.id: v for v in found.variables}
        )
        return WholeProblem(objective, constraints, written.variables)
    return found


def _is_plain(part: Any) -> bool:
    """Convex by CVXPY's rules, without its test of a matrix, which is slow and fails near zero."""
    forms = [node for node in walk([part]) if is_a(node, "QuadForm")]
    return all(is_a(each.args[1], "Wrap") for each in forms) and part.is_dcp()


def _terms(expression: Any, factor: float = 1.0) -> Iterator[Any]:
    constants = [arg.is_constant() for arg in expression.args]
    if is_a(expression, "AddExpression", "NegExpression"):
        for arg in expression.args:
            yield from _terms(arg, -factor if is_a(expression, "NegExpression") else factor)
    elif is_a(expression, "multiply") and any(constants):
        number, other = expression.args if constants[0] else expression.args[::-1]
        yield from _terms(other, factor * np.ravel(number.value)[0])
    else:
        yield factor * cp.sum(expression)


def _as_convex(expression: Any) -> Any:
    """With its quadratic terms gathered in one form, if that makes it convex."""
    terms = [(term, _degree(term)) for term in _terms(expression)]
    quadratic = [term for term, degree in terms if degree == 2]
    others = sum((term for term, degree in terms if degree != 2), cp.Constant(0))
    if not (quadratic and others.is_convex()):
        return expression if not quadratic and expression.is_convex() else None
    written = Written(cp.Minimize(sum(quadratic[1:], quadratic[0])), [])
    kinds = ("symmetric", "PSD", "NSD", "hermitian", "complex", "imag")
    if any(each.attributes[kind] for each in written.variables for kind in kinds):
        return expression if expression.is_convex() else None
    formula = Formula(written)
    zero, none = Point(formula, np.zeros(formula.size)), np.zeros(0, dtype=int)
    move = np.cos(np.arange(formula.size) ** 2)
    if (Point(formula, move).gradient() - zero.gradient()) @ move < 0:
        return None
    try:
        found = derivatives(zero, Multipliers(np.zeros(formula.rows.size)), none, [], "newton")
    except TooLargeError:
        return None
    if not _is_semidefinite(found.hessian):
        return None
    x = cp.hstack([cp.vec(each, order="C") for each in written.variables])
    return (
        cp.quad_form(x, cp.psd_wrap(found.hessian / 2))
        + found.gradient @ x
        + zero.objective
        + others
    )


def _degree(term: Any) -> float:
    """As a polynomial, or inf."""
    degrees: dict[int, float] = {}
    for node in walk([term]):
        args = [degrees[id(arg)] for arg in node.args]
        if not any(args):
            degree: float = isinstance(node, cp.Variable)
        elif is_a(node, "DivExpression", "quad_over_lin"):
            degree = np.inf if args[1] else args[0] * (1 + is_a(node, "quad_over_lin"))
        elif is_a(node, "MulExpression", "kron", "QuadForm"):
            degree = sum(args) + args[0] * is_a(node, "QuadForm") if args[0] < np.inf else np.inf
        elif is_a(node, "Power", "power"):
            degree = 2 * args[0] if node.p.value == 2 else np.inf
        else:
            degree = max(args) if is_a(node, "AffAtom") and not is_a(node, "cumprod") else np.inf
        degrees[id(node)] = degree
    return degrees[id(term)]


def _is_semidefinite(matrix: Any) -> bool:
    diagonal: Array = matrix.diagonal()
    if (diagonal < 0).any() or abs(matrix[diagonal == 0]).sum():
        return False
    shift = np.where(diagonal, _ROUND_OFF * diagonal, 1)
    if sparse.issparse(matrix):
        return is_definite(matrix + sparse.diags_array(shift))
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix + np.diag(shift))[-1, -1]))
    except np.linalg.LinAlgError:
        return False
