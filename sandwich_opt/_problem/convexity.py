"""Convex problems as subproblems: a formula that is convex as a whole, and a method's own steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap
from scipy import sparse

from .._modeling.checks import TooLargeError
from .._modeling.subproblem import Subproblem
from .graph.convexity import is_dcp, is_semidefinite
from .graph.formula import Formula, Point, Written
from .graph.nodes import walk
from .graph.trees import is_a
from .step.curvature import derivatives
from .step.model import Multipliers
from .transforms import rewritten

_FACTORED = 2000  # the order up to which an eigendecomposition costs less than a solve
_PARAMETERS = 3000  # entries, past which CVXPY's parameters can take quadratic memory


def copied(roots: Sequence[Any], leaves: dict[int, Any], real_powers: bool = False) -> list[Any]:
    """The trees again, on other ``leaves`` (by id). Any other parameter gives way to its value."""

    def rule(node: Any, args: list[Any]) -> Any:
        if real_powers and is_a(node, "Power", "power") and node.p.value % 1 == 0:
            return _by_squaring(args[0], int(node.p.value))
        if isinstance(node, cp.Parameter) and node.id not in leaves:
            return cp.Constant(node.value)
        return leaves.get(node.id) if isinstance(node, cp.Variable | cp.Parameter) else None

    return rewritten(roots, rule)


def _by_squaring(base: Any, power: int) -> Any:
    if power <= 1:
        return base**power if power >= 0 else 1 / _by_squaring(base, -power)
    half = cp.square(_by_squaring(base, power // 2))
    return cp.multiply(base, half) if power % 2 else half


@dataclass(frozen=True, eq=False, repr=False)
class WholeProblem(Subproblem):
    """A convex problem as it was written. Its ``variables`` are declared as x0, x1 and so on.

    ``data`` holds the values of its ``slots``, which are parameters, one after another. A solution
    carries the solver's own matrices and duals if it ``is_judged``.
    """

    objective: Any
    constraints: tuple[Any, ...]
    variables: tuple[Any, ...]
    slots: tuple[Any, ...] = ()
    data: Any = field(default_factory=lambda: np.zeros(0))
    is_dpp: bool = False
    is_judged: bool = False

    is_of_formula = True

    @classmethod
    def of(cls, step: cp.Problem) -> "WholeProblem":
        """With plain parameters in place of the step's, so that it can be pickled."""
        given = step.parameters()
        slots = tuple(cp.Parameter(each.shape, **each.attributes) for each in given)
        goal = step.objective.expr
        if isinstance(step.objective, cp.Maximize):
            goal = -goal
        leaves = {each.id: slot for each, slot in zip(given, slots, strict=True)}
        objective, *constraints = copied([goal, *step.constraints], leaves)
        is_plain = not any(
            each.is_complex() or each.is_symmetric() and each.size > 1 for each in slots
        )
        is_dpp = is_plain and sum(each.size for each in slots) <= _PARAMETERS and step.is_dpp()
        return cls(objective, tuple(constraints), tuple(step.variables()), slots, is_dpp=is_dpp)

    def feasibility(self) -> "WholeProblem":
        """With only the domain left of its objective."""
        domain = [each for each in self.objective.domain if each.variables() and each.is_dcp()]
        zero = sum(0 * cp.sum(cp.abs(each)) for each in self.variables)
        return replace(self, objective=zero, constraints=(*self.constraints, *domain))

    def holding(self, parameters: Sequence[Any]) -> "WholeProblem":
        values = (np.ravel(each.value) for each in parameters)
        return replace(self, data=np.concatenate([np.zeros(0), *values]))

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("data",) if self.is_dpp else ()

    def declare(self) -> cp.Problem:
        leaves: dict[int, Any] = {
            each.id: cp.Variable(each.shape, name=f"x{index}", **_attributes(each))
            for index, each in enumerate(self.variables)
        }
        start = 0
        for slot in self.slots:
            part, start = self.data[start : start + slot.size], start + slot.size
            if isinstance(part, np.ndarray):
                part = cp.Constant((part if slot.is_complex() else part.real).reshape(slot.shape))
            else:
                part = cp.reshape(part, slot.shape, order="C")
            if slot.is_nonneg() or slot.is_nonpos():
                part = nonneg_wrap(part) if slot.is_nonneg() else nonpos_wrap(part)
            leaves[slot.id] = part
        objective, *constraints = copied([self.objective, *self.constraints], leaves)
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
    if formula.variables.on_manifold.any() or formula.counts or formula.has_real_powers:
        return None
    if any(hasattr(node, "likeness") for node in written.nodes):
        return None
    if any(each.equality and each.function.degree > 1 for each in formula.conditions):
        return None
    # One term of each kind refutes most formulas, however many the terms are.
    curved = [n.source[0] for n in formula.nodes if n.source and n.degree > 2 and not n.linear]
    if not is_dcp(curved):
        return None
    every = [*formula.conditions, *(bound.condition for bound in formula.bounds)]
    linear = {id(c) for each in every if each.function.degree <= 1 for c in each.constraints}
    constraints = []
    for each in written.constraints:
        if id(each) in linear:  # CVXPY's rules are slow to say so of thousands
            constraints.append(each)
            continue
        if is_a(each, "Inequality") and each.size == 1 and not _is_plain(each):
            each = (found := _as_convex(each.expr)) and found <= 0
        if each is None or not each.is_dcp():
            return None
        constraints.append(_factored(each))
    goal = written.objective.expr if formula.sign > 0 else -written.objective.expr
    objective = goal if _is_plain(cp.Minimize(goal)) else _as_convex(goal)
    if objective is None:
        return None
    if not objective.has_quadratic_term():  # which a solver would take as it is
        objective = _factored(objective)
    if written.parameters:  # it may be recorded, and they may change
        objective, *constraints = copied([objective, *constraints], {})
    return WholeProblem(objective, tuple(constraints), tuple(written.variables), is_judged=True)


def _factored(part: Any) -> Any:
    """With each quadratic form as a sum of squares. CVXPY can factor a singular one wrongly."""

    def rule(node: Any, args: list[Any]) -> Any:
        if not is_a(node, "QuadForm") or args[1].variables() or args[1].is_complex():
            return None
        matrix = sparse.csr_array(args[1].value)
        used = np.unique(matrix.indices)
        if not 0 < len(used) <= _FACTORED:
            return None
        values, vectors = np.linalg.eigh(matrix[used][:, used].toarray())
        sign = np.sign(values.sum())
        kept = sign * values > 1e-15 * len(used) * np.abs(values).max()
        root = np.sqrt(sign * values[kept, None]) * vectors[:, kept].T
        return sign * cp.sum_squares(root @ cp.vec(args[0], order="C")[used])

    return rewritten([part], rule)[0]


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
        found = derivatives(zero, Multipliers(np.zeros(formula.rows.size)), none, {}, "newton")
    except TooLargeError:
        return None
    if not is_semidefinite(found.hessian):
        return None
    x = cp.hstack([cp.vec(each, order="C") for each in written.variables])
    tangent = zero.objective + found.gradient @ x
    return cp.quad_form(x, cp.psd_wrap(found.hessian / 2)) + tangent + others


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
