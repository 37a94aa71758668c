"""A problem in the form that the rules read: checked, rewritten, and evaluated at points."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._modeling.checks import Array, UnsupportedError
from .atoms import OwnAtom
from .orthonormal import Orthonormal, retract
from .printing import show
from .vocabulary import exponent, is_a, is_constant, largest, rewrite, walk

_NO_SLOPE = (
    *("ceil", "floor", "sign", "length", "LogicExpression", "indicator", "PartialProblem"),
    *("perspective", "SuppFuncAtom", "condition_number", "gen_lambda_max", "dist_ratio"),
    *("pf_eigenvalue", "eye_minus_inv", "gmatmul", "quantum_rel_entr"),
)
_UNMODELLED = ("integer", "boolean", "complex", "imag", "hermitian", "diag", "sparsity")


@dataclass(frozen=True, eq=False)
class Condition:
    """A constraint as ``function`` ≤ 0, or = 0. ``worst`` is its largest entry, or magnitude."""

    constraint: cp.Constraint
    function: Any
    worst: Any
    equality: bool


class Formula:
    """Minimise ``objective`` subject to ``conditions``. The variables are stacked in one vector."""

    def __init__(self, objective: Any, constraints: list[cp.Constraint]) -> None:
        written = list(walk([objective.expr, *constraints]))
        for node in written:
            _check_data(node)
        self.variables = [node for node in written if isinstance(node, cp.Variable)]
        ends = np.cumsum([0, *(variable.size for variable in self.variables)])
        self.places = {v: slice(ends[i], ends[i + 1]) for i, v in enumerate(self.variables)}
        self.size, self.sign = int(ends[-1]), -1 if isinstance(objective, cp.Maximize) else 1
        implied = [each for node in written for each in _domain(node)]
        stated = [(each, *_function(each)) for each in [*constraints, *implied]]
        self.objective, *functions = rewrite(
            [self.sign * objective.expr if self.sign < 0 else objective.expr]
            + [function for _, function, _ in stated]
        )
        self.conditions = [
            Condition(
                constraint, function, largest(cp.abs(function) if equality else function), equality
            )
            for (constraint, _, equality), function in zip(stated, functions, strict=True)
        ]
        self.nodes = list(walk([self.objective, *(each.worst for each in self.conditions)]))

    def without(self, dropped: Array) -> "Formula":
        """The relaxation that lacks the conditions marked in ``dropped``."""
        relaxed = copy(self)
        relaxed.conditions = list(compress(self.conditions, ~dropped))
        return relaxed

    def pack(self, values: Mapping[Any, Any]) -> Array:
        return np.concatenate([np.ravel(values[variable]) for variable in self.variables])

    def unpack(self, x: Array) -> dict[Any, Array]:
        return {v: x[place].reshape(v.shape).copy() for v, place in self.places.items()}

    def valid(self, x: Array) -> Array:
        """The nearest point at which every variable is of its kind: orthonormal, symmetric, ..."""
        values = self.unpack(x)
        for variable, value in values.items():
            is_basis = isinstance(variable, Orthonormal)
            values[variable] = retract(value) if is_basis else variable.project(value)
        return self.pack(values)


class Point:
    """The variables' values ``x``, and so every node's. ``heat`` maps atoms to temperatures."""

    def __init__(self, formula: Formula, x: Array, heat: Mapping[Any, Any] | None = None) -> None:
        self.formula, self.x, self.heat = formula, x, heat or {}
        self._values: dict[Any, Any] = {}

    def __getitem__(self, node: Any) -> Any:
        if is_constant(node):
            return node.value
        if node not in self._values:
            self._values[node] = self._evaluate(node)
        return self._values[node]

    def _evaluate(self, node: Any) -> Array:
        if isinstance(node, cp.Variable):
            return self.x[self.formula.places[node]].reshape(node.shape)
        values = [self[arg] for arg in node.args]
        if (exponent(node) or 0) % 1 or is_a(node, "entr", "GeoMean", "geo_mean"):
            values[0] = np.maximum(values[0], 0)  # the domain holds only to a solver's tolerance
        found: Any
        with np.errstate(all="ignore"):
            try:
                if isinstance(node, OwnAtom):
                    found = node.value_at(values[0], self.heat.get(node))
                elif temperature := self.heat.get(node):  # a soft maximum
                    top = values[0].max()
                    found = top + temperature * np.log(
                        np.exp((values[0] - top) / temperature).mean()
                    )
                elif is_a(node, "Pnorm") and node.p == 2 and node.axis in (0, 1):
                    rows = values[0] if node.axis else values[0].T
                    found = np.sqrt(np.vecdot(rows, rows))  # with no array of squares
                else:
                    found = node.numeric(values)
            except np.linalg.LinAlgError:
                found = np.full(node.shape, np.nan)
        if is_a(node, "MatrixFrac") and np.linalg.eigvalsh(values[1])[0] <= 0:
            found = np.inf  # CVXPY's value ignores the domain, and so can be very negative
        found = found.toarray() if sparse.issparse(found) else found
        return np.asarray(found, dtype=float).reshape(node.shape)

    def moved(self, x: Array) -> "Point":
        return Point(self.formula, x, self.heat)

    @property
    def objective(self) -> float:
        return float(np.ravel(self[self.formula.objective])[0])

    @cached_property
    def violations(self) -> Array:
        return np.maximum([float(self[each.worst]) for each in self.formula.conditions], 0)

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.objective) and np.isfinite(self.violations).all())


def _function(constraint: Any) -> tuple[Any, bool]:
    """g, and whether the constraint is g = 0 rather than g ≤ 0."""
    if is_a(constraint, "Equality", "Zero", "Inequality", "NonPos"):
        return constraint.expr, is_a(constraint, "Equality", "Zero")
    if is_a(constraint, "NonNeg"):
        return -constraint.expr, False
    if is_a(constraint, "PSD"):
        return cp.lambda_max(-(constraint.expr + constraint.expr.T) / 2), False
    if is_a(constraint, "SOC"):
        t, rows = constraint.args
        return cp.pnorm(rows, 2, axis=constraint.axis if rows.ndim == 2 else None) - t, False
    if is_a(constraint, "ExpCone"):
        return constraint.x + cp.rel_entr(constraint.y, constraint.z), False
    raise UnsupportedError(
        f"Problem cannot model the constraint {show(constraint)}. Write it with <=, >=, == or >>."
    )


def _domain(node: Any) -> list[cp.Constraint]:
    """The constraints that a variable's attributes or an atom's domain imply."""
    if isinstance(node, cp.Variable):
        symmetric = node.ndim == 2 and node.size > 1 and node.is_symmetric()
        return node.domain + ([cp.upper_tri(node - node.T) == 0] if symmetric else [])
    if not is_a(node, "Atom") or node.is_constant():
        return []
    found = [each for each in node._domain() if each.variables()]
    return [each for each in found if not (is_a(each, "Inequality") and each.expr.is_nonpos())]


def check(node: Any) -> None:
    """Refuse, before any solve, what the rules cannot model."""
    cause: Any = None
    if isinstance(node, cp.Variable):
        kinds = [kind for kind in _UNMODELLED if node.attributes.get(kind)]
        cause = kinds and f"a variable with {kinds[0]}=True is not continuous, real and dense"
    elif isinstance(node, cp.Parameter | cp.Constant):
        cause = node.is_complex() and "it is complex"
    elif isinstance(node, cp.Expression) and node.variables():
        args = vars(node).get("args", ())
        if is_a(node, *_NO_SLOPE) or not is_a(node, "Atom"):
            cause = f"{type(node).__name__} has no slope to follow"
        elif is_a(node, "MulExpression") and not is_a(node, "multiply"):
            cause = max(arg.ndim for arg in args) > 2 and "it multiplies stacks of matrices"
        elif is_a(node, "kron", "conv", "convolve") and not any(a.is_constant() for a in args):
            cause = "both of its factors vary"
    if cause:
        raise UnsupportedError(f"Problem cannot model {show(node)}: {cause}.")


def _check_data(node: Any) -> None:
    if isinstance(node, cp.Parameter | cp.Constant):
        if node.value is None:
            raise ValueError(f"The parameter {show(node)} has no value.")
        value: Any = node.value
        if np.isnan(value.data if sparse.issparse(value) else value).any():
            raise ValueError(f"The data {show(node)} contains NaN.")
