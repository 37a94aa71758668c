"""Terms that a user adds to a model: penalties, bounds and convex constraints on a matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from .checks import Array, check_choice, check_number
from .regularizers import REGULARIZERS
from .subproblem import constraint_violation

Regularizer = str | Callable[[cp.Expression], cp.Expression]
FEASIBLE = 1e-6  # the violation up to which a term holds


def name_of(function: Any) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", repr(function))


@dataclass(frozen=True, repr=False)
class _Regularized:
    regularizer: Regularizer

    def __post_init__(self) -> None:
        if not callable(self.regularizer):
            check_choice("regularizer (if not a function)", self.regularizer, REGULARIZERS)

    def expression(self, matrix: cp.Expression) -> cp.Expression:
        """Λ(matrix), checked to be a convex scalar."""
        if isinstance(self.regularizer, str):
            return REGULARIZERS[self.regularizer].declare(matrix)
        try:
            value = self.regularizer(matrix)
        except Exception as error:
            raise ValueError(f"{self!r} failed on a CVXPY expression: {error}") from error
        if not isinstance(value, cp.Expression) or value.size != 1:
            raise ValueError(f"{self!r} must return a scalar CVXPY expression, got {value!r}.")
        if not value.is_convex():
            raise ValueError(f"{self!r} is not convex by CVXPY's rules: it is {value.curvature}.")
        return value

    def value(self, matrix: Array) -> float:
        """Λ(matrix) as a number."""
        if isinstance(self.regularizer, str):
            return REGULARIZERS[self.regularizer].value(matrix)
        return float(np.asarray(self.expression(cp.Constant(matrix)).value).item())

    def __repr__(self) -> str:
        regularizer, number = vars(self).values()
        return f"{type(self).__name__}({name_of(regularizer)!r}, {number:g})"


@dataclass(frozen=True, repr=False)
class Penalty(_Regularized):
    """Add ``strength``·Λ(P) to the objective. P has one row for each feature.

    ``regularizer`` is ``"frobenius"`` (squared), ``"l1"``, ``"l21"`` (the sum of the rows'
    norms), ``"nuclear"``, or a function from a CVXPY expression to a convex scalar one.
    """

    strength: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("strength", self.strength)


@dataclass(frozen=True, repr=False)
class Bound(_Regularized):
    """Impose Λ(P) ≤ ``limit``. ``regularizer`` is as for ``Penalty``."""

    limit: float

    def __post_init__(self) -> None:
        super().__post_init__()
        named = isinstance(self.regularizer, str)  # and so never negative
        check_number("limit", self.limit, 0 if named else -np.inf, positive=not named)

    def constraints(self, matrix: cp.Expression) -> list[cp.Constraint]:
        """The bound, in CVXPY."""
        return [(self.expression(matrix) - self.limit) / (abs(self.limit) or 1) <= 0]

    def violation(self, matrix: Array) -> float:
        """By how much ``matrix`` passes the limit, relative to it."""
        return max(0.0, self.value(matrix) - self.limit) / (abs(self.limit) or 1)


@dataclass(frozen=True, repr=False)
class Constraint:
    """Impose any convex constraint, such as ``Constraint(lambda P: P >= 0)``.

    ``function`` maps a CVXPY expression to a constraint, or to a list of them.
    """

    function: Callable[[cp.Expression], Any]

    def constraints(self, matrix: cp.Expression) -> list[cp.Constraint]:
        """The function's constraints, checked to be convex."""
        try:
            found = self.function(matrix)
        except Exception as error:
            raise ValueError(f"{self!r} failed on a CVXPY expression: {error}") from error
        found = list(found) if isinstance(found, list | tuple) else [found]
        if not all(isinstance(each, cp.Constraint) for each in found):
            raise ValueError(f"{self!r} must return CVXPY constraints, got {found!r}.")
        if not all(each.is_dcp() for each in found):
            raise ValueError(f"{self!r} is not convex by CVXPY's rules.")
        return found

    def violation(self, matrix: Array) -> float:
        """The largest relative violation at ``matrix``."""
        return max(map(constraint_violation, self.constraints(cp.Constant(matrix))), default=0.0)

    def __repr__(self) -> str:
        return f"Constraint({name_of(self.function)!r})"


Term = Penalty | Bound | Constraint


def has_trace_norm(term: Term, shape: tuple[int, ...]) -> bool:
    """Whether the term, by name or as a function, takes the trace norm of such a matrix."""
    penalty, constraints = declare_terms([term], cp.Variable(shape))
    return cp.normNuc in cp.Problem(cp.Minimize(penalty), constraints).atoms()


def declare_terms(terms: Iterable[Term], matrix: cp.Expression) -> tuple[Any, list[cp.Constraint]]:
    """The sum of the penalties on ``matrix``, and the list of the constraints on it."""
    penalty: Any = 0
    constraints = []
    for term in terms:
        if isinstance(term, Penalty):
            penalty += term.strength * term.expression(matrix)
        else:
            constraints += term.constraints(matrix)
    return penalty, constraints


def total_penalty(terms: Iterable[Term], matrix: Array) -> float:
    return sum(term.strength * term.value(matrix) for term in terms if isinstance(term, Penalty))


def worst_violation(terms: Iterable[Term], matrix: Array) -> float:
    return max((t.violation(matrix) for t in terms if not isinstance(t, Penalty)), default=0.0)


def check_terms(terms: Any, shape: tuple[int, int] | None = None) -> tuple[Term, ...]:
    """``terms`` as a tuple, after declaring each on a matrix of that shape.

    A penalty of strength 0 is no part of the formula, and is left out.
    """
    terms = () if terms is None else (terms,) if isinstance(terms, Term) else terms
    if not isinstance(terms, list | tuple) or not all(isinstance(t, Term) for t in terms):
        raise ValueError(f"terms must be a list of Penalty, Bound or Constraint, got {terms!r}.")
    terms = tuple(term for term in terms if not isinstance(term, Penalty) or term.strength)
    if shape is None:
        return terms
    for term in terms:
        if 0 in shape:
            raise ValueError(f"{term!r} has nothing to act on: there are no directions.")
        penalty, constraints = declare_terms([term], cp.Variable(shape))
        if len(cp.Problem(cp.Minimize(penalty), constraints).variables()) > 1:
            raise ValueError(f"{term!r} makes variables of its own, so it cannot be evaluated.")
    return terms
