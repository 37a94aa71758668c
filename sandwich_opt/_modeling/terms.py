"""Terms that a user adds to a model: penalties, bounds and constraints on a matrix."""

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
_TINY = 1e-7  # of the largest magnitude


def name_of(function: Any) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", repr(function))


@dataclass(frozen=True, repr=False)
class _Regularized:
    regularizer: Regularizer

    def __post_init__(self) -> None:
        if not callable(self.regularizer):
            check_choice("regularizer (if not a function)", self.regularizer, REGULARIZERS)

    def expression(self, matrix: cp.Expression) -> cp.Expression:
        """Λ(matrix), checked to be a scalar."""
        if isinstance(self.regularizer, str):
            return REGULARIZERS[self.regularizer].declare(matrix)
        try:
            value = self.regularizer(matrix)
        except Exception as error:
            raise ValueError(f"{self!r} failed on a CVXPY expression: {error}") from error
        if not isinstance(value, cp.Expression) or value.size != 1:
            raise ValueError(f"{self!r} must return a scalar CVXPY expression, got {value!r}.")
        return value

    def value(self, matrix: Array) -> float:
        """Λ(matrix) as a number. It is NaN if it also depends on variables of its own."""
        if isinstance(self.regularizer, str):
            return REGULARIZERS[self.regularizer].value(matrix)
        size = self.expression(cp.Constant(matrix))
        return np.nan if size.variables() else float(np.asarray(size.value).item())

    def __repr__(self) -> str:
        regularizer, number = vars(self).values()
        return f"{type(self).__name__}({name_of(regularizer)!r}, {number:g})"


@dataclass(frozen=True, repr=False)
class Penalty(_Regularized):
    """Add ``strength``·Λ(P) to the objective. P has one row for each feature.

    ``regularizer`` is ``"frobenius"`` (squared), ``"l1"``, ``"l21"`` (the sum of the rows'
    norms), ``"nuclear"``, or a function from a CVXPY expression to a scalar one.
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
        size = self.expression(matrix)
        if not size.is_convex():  # ``Problem`` reads a bound on nonzeros by its form
            return [size <= self.limit]
        return [(size - self.limit) / (abs(self.limit) or 1) <= 0]

    def violation(self, matrix: Array) -> float:
        """By how much ``matrix`` passes the limit, relative to it."""
        return max(0.0, self.value(matrix) - self.limit) / (abs(self.limit) or 1)


@dataclass(frozen=True, repr=False)
class Constraint:
    """Impose any constraint, such as ``Constraint(lambda P: P >= 0)``.

    ``function`` maps a CVXPY expression to a constraint, or to a list of them.
    """

    function: Callable[[cp.Expression], Any]

    def constraints(self, matrix: cp.Expression) -> list[cp.Constraint]:
        """The function's constraints."""
        try:
            found = self.function(matrix)
        except Exception as error:
            raise ValueError(f"{self!r} failed on a CVXPY expression: {error}") from error
        found = list(found) if isinstance(found, list | tuple) else [found]
        if not all(isinstance(each, cp.Constraint) for each in found):
            raise ValueError(f"{self!r} must return CVXPY constraints, got {found!r}.")
        return found

    def violation(self, matrix: Array) -> float:
        """The largest relative violation at ``matrix``, of the constraints on it alone."""
        alone = [each for each in self.constraints(cp.Constant(matrix)) if not each.variables()]
        return max(map(constraint_violation, alone), default=0.0)

    def __repr__(self) -> str:
        return f"Constraint({name_of(self.function)!r})"


Term = Penalty | Bound | Constraint


def _declared(terms: Iterable[Term], matrix: cp.Variable) -> cp.Problem:
    penalty, constraints = declare_terms(terms, matrix)
    return cp.Problem(cp.Minimize(penalty), constraints)


def has_trace_norm(term: Term, shape: tuple[int, ...]) -> bool:
    """Whether the term, by name or as a function, takes the trace norm of such a matrix."""
    return cp.normNuc in _declared([term], cp.Variable(shape)).atoms()


def have_variables(terms: Iterable[Term], shape: tuple[int, ...]) -> bool:
    """Whether they bring variables of their own, so that only a ``Problem`` can evaluate them."""
    matrix = cp.Variable(shape)
    return any(each is not matrix for each in _declared(terms, matrix).variables())


def are_convex(terms: Iterable[Term], shape: tuple[int, ...]) -> bool:
    """Whether they are convex in the matrix alone, so that CVXPY can solve a step with them."""
    if not terms or have_variables(terms, shape):
        return not terms
    problem = _declared(terms, cp.Variable(shape))
    return problem.is_dcp() and not any(hasattr(atom, "likeness") for atom in problem.atoms())


def cleaned(terms: Iterable[Term], matrix: Array) -> Array:
    """Solvers leave tiny entries, rows or singular values where the terms ask for zeros."""
    for term in terms:
        norm: Any = REGULARIZERS["nuclear" if has_trace_norm(term, matrix.shape) else "l1"]
        sizes, rebuild = norm.split(matrix)
        matrix = rebuild(np.where(sizes < _TINY * sizes.max(), 0, sizes))
    return matrix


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
        _declared([term], cp.Variable(shape))
    return terms
