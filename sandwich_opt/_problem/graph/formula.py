"""A problem as the methods see it: min f(x) subject to rows c(x) ≤ 0 or = 0, and bounds on x."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array, UnsupportedError
from ..._modeling.deadline import Deadline
from . import algebra as al
from .compiler import Compiler, Condition, check
from .constraints import SimpleBound, conditions, operand
from .convexity import is_dcp
from .kinks import Kink, Largest
from .nodes import Concatenate, Constant, Node, walk
from .printing import show
from .trees import is_a
from .variables import Variables, is_on_own_manifold

#: How far a start is put inside a bound or a domain, as a share of its size.
INSIDE = 1e-2
_CROWD = 1000  # rows for each active one, past which sparse adjoints are the quicker
_ALTERNATIONS = 200  # of two projections, which converge linearly
_ASYMMETRY = 1e-9  # what inverting or factorising a symmetric matrix of data leaves
_CANCELLED = 1e-12  # what is left of a sum that is zero on paper


class Written:
    """The user's formula, walked and checked once. ``counted`` are its bounds on ``nonzeros``."""

    def __init__(self, objective: Any, constraints: Sequence[Any]) -> None:
        self.objective, self.constraints = objective, list(constraints)
        self.sign = -1 if isinstance(objective, cp.Maximize) else 1
        self.counted = [each for each in constraints if _is_count(each)]
        self.stated = [(each, operand(each)) for each in constraints if not _is_count(each)]
        counted = [arg for each in self.counted for arg in (*each.args[0].args, each.args[1])]
        self.nodes = walk([objective.expr, *(each for _, each in self.stated), *counted])
        if misused := [node for node in self.nodes if type(node).__name__ == "Nonzeros"]:
            raise UnsupportedError(
                f"Problem cannot model {show(misused[0])} here: it takes only the constraint "
                "nonzeros(variable) <= number."
            )
        check(self.nodes)
        self.variables: list[Any] = [node for node in self.nodes if isinstance(node, cp.Variable)]
        self.implied = [(c, operand(c)) for v in self.variables for c in v.domain]
        curved = filter(is_on_own_manifold, self.variables)
        self.equations = [(c, c.expr) for c in (each.equations() == 0 for each in curved)]
        further = [each for _, each in self.implied + self.equations]  # a bound may be a Parameter
        if further:
            known = set(map(id, self.nodes))
            self.nodes += [node for node in walk(further) if id(node) not in known]
        self.parameters = [node for node in self.nodes if isinstance(node, cp.Parameter)]
        self._compilers: dict[bool | None, Compiler] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compilers": {}}  # they know CVXPY's trees by their addresses

    @np.errstate(all="ignore")
    def compiled(self, real_powers: bool | None, deadline: Deadline) -> Compiler:
        """At the parameters' values. What does not depend on them is compiled only once."""

        def on_paper() -> bool:  # asked only if it matters
            return not self.is_dcp if real_powers is None else bool(real_powers)

        for parameter in self.parameters:
            if parameter.value is None:
                raise ValueError(f"The parameter {show(parameter)} has no value.")
        if known := self._compilers.get(real_powers):
            known.refresh(deadline)
        else:
            variables = Variables(self.variables)
            self._compilers[real_powers] = Compiler(self.nodes, variables, on_paper, deadline)
        return self._compilers[real_powers]

    @cached_property
    def is_dcp(self) -> bool:
        """Whether CVXPY could solve it as it stands."""
        is_ours = any(hasattr(node, "frame") or hasattr(node, "likeness") for node in self.nodes)
        return not (is_ours or self.counted) and is_dcp([*self.constraints, self.objective])


def _is_count(constraint: Any) -> bool:
    if not (is_a(constraint, "Inequality") and is_a(constraint.args[0], "Nonzeros")):
        return False
    (counted,) = constraint.args[0].args
    limit = constraint.args[1]
    while is_a(counted, "index", "special_index"):
        counted = counted.args[0]
    return isinstance(counted, cp.Variable) and limit.size == 1 and not limit.variables()


@dataclass(frozen=True, eq=False)
class Count:
    """At most ``limit`` of the rows of x[``groups``] are not all zero."""

    groups: Array
    limit: int


class Formula:
    """``rows`` stacks the ``conditions``; those that are simple ``bounds`` are kept apart.

    ``sign`` is −1 if the user maximises. ``is_open`` marks the bounds, lower and then upper, that
    no step may reach. ``nodes`` come after their arguments. Whole powers are as on paper if
    ``real_powers``; None means that they are unless the formula is DCP.
    """

    def __init__(
        self, written: Written, real_powers: bool | None = None, deadline: Deadline | None = None
    ) -> None:
        compiler = written.compiled(real_powers, deadline or Deadline())
        self.variables = variables = compiler.variables
        self.size, self.sign = variables.size, written.sign
        goal = compiler.thin([compiler.catalogue[written.objective.expr]])[0]
        self.powers = compiler.powers
        self.has_real_powers = bool(self.powers) and compiler.on_paper()
        self.counts = [self._count(compiler, each) for each in written.counted]
        self.lower, self.upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        self.is_open = np.zeros((2, self.size), dtype=bool)
        self.bounds: list[SimpleBound] = []
        every = [*conditions(compiler, written.stated), *conditions(compiler, written.implied)]
        every = [self._without_imaginary_noise(each) for each in every]
        every += [each for each in compiler.domains if self._is_needed(each, written)]
        own = conditions(compiler, written.equations)
        every += [replace(each, origin="manifold", constraints=()) for each in own]
        every += [self.on_frames(*each) for each in variables.manifolds]
        self._assemble(al.scale(goal, self.sign), [c for c in every if not self._is_bound(c)])
        self.is_bounded = bool(self.bounds)
        is_void = self._void_rows()
        if is_void.any():
            pairs = zip(self.conditions, np.split(is_void, self.rows.ends[1:-1]), strict=True)
            self._assemble(self.objective, [_without(each, marks) for each, marks in pairs])

    def on_frames(self, manifold: Any, index: Array) -> Condition:
        frames = al.gather(self.variables.x, index)
        return Condition(manifold.compiled(frames), True, "manifold", (), manifold)

    def _assemble(self, objective: Node, conditions: list[Condition]) -> None:
        self.objective, self.conditions = objective, conditions
        vars(self).pop("rows_at_zero", None)
        self.rows = Concatenate([each.function for each in conditions])
        self.equality = self.by_row([each.equality for each in conditions])
        self.open_rows = self.of_origin("open")
        nodes = walk([self.variables.x, objective, self.rows])
        self.constants = {node: node.data for node in nodes if isinstance(node, Constant)}
        self.nodes = [node for node in nodes[1:] if node not in self.constants]
        powers = [(n.args[0], p) for n in self.nodes if (p := getattr(n, "exponent", None))]
        self.has_kinks = any(isinstance(node, Kink) for node in self.nodes)
        widths = [node.width / node.k for node in self.nodes if isinstance(node, Largest)]
        self.has_few_active = max([self.rows.size / self.size, *widths]) > _CROWD
        self.divisors = [base for base, p in powers if p < 0]
        self.residuals = [u for u, p in powers if p == 2 and u.degree > 1 and u.linear]
        self.backwards = [
            (node, [(i, arg) for i, arg in enumerate(node.args) if arg.degree])
            for node in reversed(self.nodes)
        ]

    def variant(
        self, conditions: Iterable[Condition] | None = None, objective: Node | None = None
    ) -> "Formula":
        other = copy(self)
        kept = self.conditions if conditions is None else list(conditions)
        other.counts = []
        other._assemble(objective or self.objective, kept)
        return other

    def pinned(self, zeros: Array) -> "Formula":
        """With these coordinates held at zero, in place of the ``counts``."""
        other = copy(self)
        other.lower, other.upper = np.where(zeros, 0, [self.lower, self.upper])
        other.counts, other.is_bounded = [], True
        return other

    def by_row(self, marks: Sequence[bool]) -> Array:
        """From a mark for each condition to one for each row."""
        return np.array(marks, dtype=bool).repeat(np.diff(self.rows.ends))

    def of_origin(self, *origins: str) -> Array:
        return self.by_row([each.origin in origins for each in self.conditions])

    def _probe(self, condition: Condition, seed: int = 0) -> "Point":
        """The condition at an arbitrary point, where only what holds by its form will hold."""
        self._assemble(Constant(np.zeros(1)), [condition])
        return Point(self, np.random.default_rng(seed).uniform(0.5, 1.5, self.size))

    def _void_rows(self) -> Array:
        """Those that no variable moves and that are all round-off, as is 0 == 0.1 + 0.2 − 0.3."""
        if not self.rows.size:
            return np.zeros(0, dtype=bool)
        rows = self.rows_at_zero
        is_tiny = (rows != 0) & (np.abs(rows) <= _CANCELLED)
        if not is_tiny.any():
            return is_tiny
        far = np.random.default_rng(0).uniform(1e9, 2e9, self.size)
        is_affine = self.by_row([each.function.degree <= 1 for each in self.conditions])
        return is_tiny & is_affine & (Point(self, far).rows == rows)

    @cached_property
    def rows_at_zero(self) -> Array:
        """As near to zero as the bounds allow."""
        return Point(self, np.clip(0, self.lower, self.upper)).rows

    def _is_needed(self, domain: Condition, written: Written) -> bool:
        """A matrix that is not symmetric by its form is taken as CVXPY takes it, or refused."""
        if domain.origin != "symmetry":
            return True
        point, skew = self._probe(domain), al.core(domain.function).args[0]
        size = max(np.abs(point[each]).max() for each in (skew, *skew.args))
        if not np.abs(point.rows).max() > _ASYMMETRY * size:
            return False
        if is_a(domain.atom, "lambda_max") or (written.is_dcp and not is_a(domain.atom, "tr_inv")):
            return not is_a(domain.atom, "log_det")  # which CVXPY takes of the symmetric part
        raise UnsupportedError(
            f"Problem cannot model {show(domain.atom)}: its matrix is not symmetric. Declare a "
            "variable with symmetric=True, or write (M + M.T) / 2. For a general matrix there are "
            "sandwich_opt.logabsdet and sandwich_opt.inv."
        )

    def _without_imaginary_noise(self, condition: Condition) -> Condition:
        """trace(B @ H) == 1, of Hermitian matrices, has an imaginary part of round-off alone."""
        function = condition.function
        is_complex = len(function.shape) > 1 + len(condition.constraints[0].shape)
        if not (condition.equality and is_complex and function.degree < np.inf):
            return condition
        real, imag = np.array([self._probe(condition, seed)[function] for seed in range(4)]).T
        is_noise = (np.abs(imag).max(axis=-1) <= _CANCELLED * np.ptp(real, axis=-1)).T
        kept = np.stack([np.ones(is_noise.shape), ~is_noise], axis=-1)
        return replace(condition, function=al.multiply(Constant(kept), function))

    def _is_bound(self, condition: Condition) -> bool:
        """Take the condition as a bound, if it is one that clipping can keep."""
        bound = SimpleBound.of(condition)
        if bound is None or self.variables.on_manifold[bound.index].any():
            return False
        lower = self.lower.copy()
        upper = self.upper.copy()
        above = bound.slopes > 0
        np.maximum.at(lower, bound.index[~above], bound.edges[~above])
        np.minimum.at(upper, bound.index[above], bound.edges[above])
        if (lower > upper).any():
            return False
        self.is_open &= [lower == self.lower, upper == self.upper]
        if condition.origin == "open":
            binds = bound.edges == np.where(above, upper[bound.index], lower[bound.index])
            self.is_open[1 * above[binds], bound.index[binds]] = True
        self.lower, self.upper = lower, upper
        self.bounds.append(bound)
        return True

    def _count(self, compiler: Compiler, constraint: Any) -> Count:
        counted, limit = constraint.args
        term = compiler.catalogue[counted.args[0]]
        (axis,) = counted.settings
        entries = term.entries[..., None] if axis is None else np.moveaxis(term.entries, axis, -1)
        entries, variables = entries.reshape(-1, entries.shape[-1]), self.variables
        groups = variables.real[entries]
        if term.kind[2]:
            groups = np.hstack([groups, variables.imag[entries]])
        if not (most := np.ravel(limit.value)[0]) >= 0:
            raise ValueError(f"The bound in {show(constraint)} must not be negative.")
        return Count(groups, int(min(most, len(groups))))

    def is_sparse(self, x: Array) -> bool:
        """Whether x meets the ``counts``."""
        return all(x[each.groups].any(axis=1).sum() <= each.limit for each in self.counts)

    def within(self, x: Array, sizes: Array) -> Array:
        """A little inside the bounds, beside these sizes."""
        room = INSIDE * np.minimum(sizes, self.upper - self.lower)
        return np.clip(x, self.lower + room, self.upper - room)

    def valid(self, x: Array) -> Array:
        """The nearest point within the bounds and on the manifolds."""
        x = np.minimum(np.maximum(x, self.lower), self.upper) if self.is_bounded else x.copy()
        if not (self.variables.on_manifold.any() and np.isfinite(x).all()):
            return x
        self.variables.retract(x)
        for _ in range(_ALTERNATIONS if self.is_bounded else 0):  # a pinned entry of a frame
            before, x = x, np.clip(x, self.lower, self.upper)
            if np.abs(x - before).max() <= 1e-15:
                break
            self.variables.retract(x)
        return x


def _without(condition: Condition, marks: Array) -> Condition:
    """With the marked rows zero."""
    if not marks.any():
        return condition
    kept = Constant(1.0 - marks.reshape(condition.function.shape))
    return replace(condition, function=al.multiply(kept, condition.function))


class Point(dict):
    """The value of every node at ``x``.

    ``smoothing`` gives atoms their temperatures. ``multipliers`` holds the subgradients to take
    at some kinks, by node.
    """

    def __init__(
        self, formula: Formula, x: Array, smoothing: Mapping[Node, Any] | None = None
    ) -> None:
        super().__init__(formula.constants)
        self.formula, self.x, self.smoothing = formula, x, smoothing or {}
        self.multipliers: dict[Node, Array] = {}
        self[formula.variables.x] = x
        with np.errstate(all="ignore"):
            for node in formula.nodes:
                self[node] = node.value(self)
        self.objective, self.rows = float(self[formula.objective].item()), self[formula.rows]

    def moved(self, x: Array) -> "Point":
        return Point(self.formula, self.formula.valid(x), self.smoothing)

    def using(self, multipliers: Mapping[Node, Array], values: Any = ()) -> "Point":
        """A copy with these subgradients, and with other ``values`` at some nodes."""
        other = Point.__new__(Point)
        other.update(self)
        other.update(values)
        vars(other).update(vars(self), multipliers=multipliers)
        return other

    @cached_property
    def violations(self) -> Array:
        return np.where(self.formula.equality, np.abs(self.rows), np.maximum(self.rows, 0))

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.objective + self.violations.sum()))

    def adjoints(self, multipliers: Array | None = None, weight: float = 1.0) -> dict[Node, Array]:
        """The slope of ``weight``·f + ``multipliers``·c in every node: reverse differentiation."""
        formula = self.formula
        found = {formula.objective: np.full(formula.objective.shape, weight)}
        if multipliers is not None and len(multipliers):
            found[formula.rows] = multipliers
        return self.backward(found)

    def backward(self, found: dict[Node, Array]) -> dict[Node, Array]:
        """Carry these adjoints on to every node below them, in place."""
        formula = self.formula
        for node, args in formula.backwards:
            if (adjoint := found.get(node)) is not None:
                for index, arg in args:
                    part = node.vjp(self, adjoint, index)
                    found[arg] = found[arg] + part if arg in found else part
        found.setdefault(formula.variables.x, np.zeros(formula.size))
        return found

    def gradient(self, multipliers: Array | None = None, weight: float = 1.0) -> Array:
        return self.adjoints(multipliers, weight)[self.formula.variables.x]
