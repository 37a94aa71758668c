"""From one CVXPY expression to another: its tangent, or itself with some variables held."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import is_
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import UnsupportedError
from .atoms import Robust, Select, robust
from .graph.adjoints import Adjoint, require_room
from .graph.derivatives import sweep
from .graph.formula import Formula, Point, Written
from .graph.nodes import walk
from .graph.printing import show
from .graph.trees import is_a

_WHOLE = 40  # the depth to which a step is printed
_PRODUCTS = ("MulExpression", "kron", "conv", "convolve")
_OF_SYMMETRIC = ("log_det", "tr_inv", "von_neumann_entr", "lambda_max", "MatrixFrac")


class Frozen(cp.Parameter):
    """A parameter that holds what ``evaluate`` gave, until it is refreshed."""

    def __init__(self, name: str, evaluate: Callable[[], Any], **attributes: Any) -> None:
        value, self.evaluate = np.array(evaluate()), evaluate
        if np.iscomplexobj(value) and not any(attributes.values()):
            attributes = {"complex": True}
        super().__init__(value.shape, name, **attributes)
        self.save_value(value)


def refresh(step: Any) -> None:
    """Take each tangent and each fixed value in a problem again, at the variables' values.

    ``step`` is a ``cvxpy.Problem``, or an expression, made with ``linearize`` or ``fix``. A step
    that is refreshed, and not built anew, is compiled only once.
    """
    for each in sorted(step.parameters(), key=lambda each: each.id):  # as they were made
        if isinstance(each, Frozen):
            each.save_value(np.array(each.evaluate()))


def rewritten(roots: Sequence[Any], rule: Callable[[Any, list[Any]], Any]) -> list[Any]:
    """The trees again. ``rule(node, args)`` gives what replaces a node, or None to keep it."""
    found: dict[int, Any] = {}
    for node in walk(roots):
        args = [found[id(arg)] for arg in node.args]
        if (new := rule(node, args)) is None:
            new = node if all(map(is_, args, node.args)) else node.copy(args)
        found[id(node)] = new
    return [found[id(root)] for root in roots]


def fix(expression: Any, variables: Iterable[cp.Variable] | cp.Variable) -> Any:
    """The expression, constraint, objective or list, with these variables held at their values.

    Each part that depends on them alone becomes a ``cvxpy.Parameter``, with that part's sign.
    """
    given = [variables] if isinstance(variables, cp.Expression) else list(variables)
    if isinstance(expression, list | tuple):
        return [fix(each, given) for each in expression]
    if not all(isinstance(each, cp.Variable) for each in given):
        raise TypeError("fix takes whole variables, not other expressions or slices of them.")
    held, twins = {each.id for each in given}, {}

    def is_held(node: Any) -> bool:
        own = node.variables() if isinstance(node, cp.Expression) else []
        return bool(own) and all(each.id in held for each in own)

    def frozen(node: Any) -> Any:
        if id(node) not in twins:
            twins[id(node)] = _frozen(node)
        return twins[id(node)]

    def rule(node: Any, args: list[Any]) -> Any:
        if is_held(node) or not any(map(is_held, node.args)):
            return None
        return node.copy([frozen(arg) if is_held(arg) else arg for arg in args])

    return frozen(expression) if is_held(expression) else rewritten([expression], rule)[0]


def _value(expression: Any) -> Any:
    for each in (each for each in expression.variables() if each.value is None):
        raise ValueError(f"The variable {show(each)} has no value. Give it one first.")
    value = expression.value
    return value.toarray() if hasattr(value, "toarray") else np.reshape(value, expression.shape)


def _frozen(expression: Any) -> Frozen:
    signs = {"nonneg": expression.is_nonneg(), "nonpos": expression.is_nonpos()}
    if isinstance(expression, cp.Variable):
        signs |= {kind: expression.attributes[kind] for kind in ("PSD", "NSD", "symmetric")}
    known = next(({kind: True} for kind, holds in signs.items() if holds), {})
    name = show(expression, depth=3)
    name = f"({name})_k" if expression.args else f"{name}_k"
    one = 1 + 0j if expression.is_complex() else 1.0
    return Frozen(name, lambda: one * _value(expression), **known)


def linearize(expression: Any, only: type | None = None) -> Any:
    """The tangent at the variables' values: an affine CVXPY expression, with its slopes as
    ``cvxpy.Parameter``s. At a kink it takes one subgradient.

    With ``only``, a class of atoms, just those atoms are replaced, each by its tangent in its own
    argument. That also takes a constraint or an objective.
    """
    if only is None:
        return Tangents().of(cp.Expression.cast_to_const(expression), 0)

    def rule(node: Any, args: list[Any]) -> Any:
        return _Slopes(node).tangent(args) if node.variables() and isinstance(node, only) else None

    return rewritten([expression], rule)[0]


class Tangents:
    """Models of expressions by the chain rule. An atom that it ``keeps`` stays whole if it can."""

    def __init__(self, keeps: Callable[[Any], bool] = lambda atom: False) -> None:
        self.keeps = keeps
        self._models: dict[tuple[int, int], Any] = {}
        self._values: dict[int, Frozen] = {}

    def of(self, node: Any, sense: int) -> Any:
        """A convex model if ``sense`` is 1, a concave one if it is −1, and else an affine one."""
        if not (node.args and node.variables()):
            return node
        if (id(node), sense) not in self._models:
            self._models[id(node), sense] = node, self._model(node, sense)
        return self._models[id(node), sense][1]

    def _frozen(self, node: Any) -> Frozen:
        if id(node) not in self._values:
            self._values[id(node)] = _frozen(node)
        return self._values[id(node)]

    def _args(self, node: Any, sense: int) -> list[Any]:
        rises = (sense and int(node.is_incr(i)) - node.is_decr(i) for i in range(len(node.args)))
        return [self.of(arg, sense * rise) for arg, rise in zip(node.args, rises, strict=True)]

    def _model(self, node: Any, sense: int) -> Any:
        varying = [bool(arg.variables()) for arg in node.args]
        if is_a(node, *_PRODUCTS) and all(varying):
            left, right = node.args
            ahead = self.of(node.copy([left, self._frozen(right)]), sense)
            behind = self.of(node.copy([self._frozen(left), right]), sense)
            return ahead + behind - self._frozen(node)
        is_curved = is_a(node, "cumprod") or (is_a(node, "DivExpression") and varying[1])
        if is_a(node, "AffAtom") and not is_curved:
            args = self._args(node, sense)
            return node if all(map(is_, args, node.args)) else node.copy(args)
        is_right = node.is_atom_convex() if sense > 0 else node.is_atom_concave()
        if sense and is_right and self.keeps(node):
            kept = node.copy(self._args(node, sense))
            return kept if kept.is_dcp() else node.copy(self._args(node, 0))
        slopes = _Slopes(node)
        return slopes.tangent(self._args(node, sense if slopes.is_local else 0))


class _Slopes:
    """An atom's derivatives in its arguments, from a compiled copy of that one atom.

    It ``is_local`` if each entry of an argument affects one entry of the atom. A slope then has
    the argument's shape, and otherwise it is a Jacobian.
    """

    def __init__(self, atom: Any) -> None:
        self.atom, self.axis = atom, getattr(atom, "axis", -1 if isinstance(atom, Select) else None)
        self.is_entrywise = is_a(atom, "Elementwise", "DivExpression", "Robust", "Trimmed")
        is_reduction = self.axis is not None and atom.size < atom.args[0].size
        self.is_local = self.is_entrywise or is_reduction or atom.size == 1
        if atom.is_complex():
            raise UnsupportedError(f"linearize cannot take {show(atom)}, whose value is complex.")
        self.twins = {i: self._twin(i) for i, arg in enumerate(atom.args) if arg.variables()}
        copy = atom.copy([self.twins.get(i, arg) for i, arg in enumerate(atom.args)])
        flat = cp.vec(copy, order="C")
        self.written = Written(cp.Minimize(0), [flat == 0])
        self.formula: Formula | None = None

    def _twin(self, index: int) -> cp.Variable:
        arg = self.atom.args[index]
        if is_a(self.atom, *_OF_SYMMETRIC) and index == len(self.atom.args) - 1:
            kind: dict = {"hermitian" if arg.is_complex() else "symmetric": True}
            return cp.Variable(arg.shape, **kind)
        shape = self.atom.shape if self.is_entrywise else arg.shape
        return cp.Variable(shape, complex=arg.is_complex())

    def _offset(self) -> Any:
        """The value less the slopes times the arguments. It finds the slopes on its way."""
        if self.formula is None or self.written.parameters:
            self.formula = Formula(self.written, real_powers=True)
        formula, variables, size = self.formula, self.formula.variables, self.atom.size
        values = {
            u: np.broadcast_to(_value(self.atom.args[i]), u.shape) for i, u in self.twins.items()
        }
        with np.errstate(all="ignore"):
            x = variables.pack(values)
            point = Point(formula, x.clip(formula.lower, formula.upper))  # a solver's −1e-10 is 0
            places = np.append(variables.real, variables.imag)
            shared = np.bincount(places, np.abs(variables.signs).ravel())
            if self.is_local:
                ones = 1.0 * (np.arange(len(point.rows)) < size)
                slopes = variables.unpack(point.gradient(ones) / shared)
            else:
                require_room(size * formula.size)
                rows = sweep(point, [(formula.rows, Adjoint.picking(np.arange(size)))])
                slopes = dict.fromkeys(values, rows.matrix(size, formula.size, dense=True))
        self.slopes = {i: np.conj(slopes[u]) for i, u in self.twins.items()}
        offset = point.rows[:size].reshape(self.atom.shape)
        for index, twin in self.twins.items():
            offset = offset - self._times(np, self.slopes[index], values[twin])
        is_outside = np.abs(point.x - x).max() > 1e-6 * max(1, np.abs(x).max())
        if is_outside or not np.isfinite(offset).all():
            raise ValueError(f"{show(self.atom)} has no tangent at the variables' values.")
        return offset

    def _times(self, library: Any, slope: Any, arg: Any) -> Any:
        """In NumPy or in CVXPY."""
        if not self.is_local:
            flat = library.reshape(arg, -1, order="C")
            return library.reshape(slope @ flat, self.atom.shape, order="C")
        terms = library.multiply(slope, arg)
        if not self.is_entrywise:
            axis = self.axis % terms.ndim if isinstance(self.axis, int) else self.axis
            terms = library.sum(terms, axis=axis)
        if terms.shape != self.atom.shape:
            terms = library.reshape(terms, self.atom.shape, order="C")
        return library.real(terms) if library is np or terms.is_complex() else terms

    def tangent(self, args: Sequence[Any]) -> Any:
        """In these stand-ins for its arguments."""
        atom, word = self.atom, show(self.atom, depth=2)
        found = Frozen(f"offset[{word}]", self._offset)
        for index in self.twins:
            name = "weights" if isinstance(atom, Robust) else f"slope[{word}]"
            is_real = self.is_local and not atom.args[index].is_complex()
            rises, falls = (is_real and bool(test(index)) for test in (atom.is_incr, atom.is_decr))
            slope = Frozen(
                name, partial(self._slope, index), nonneg=rises, nonpos=falls and not rises
            )
            found = found + self._times(cp, slope, args[index])
        return found

    def _slope(self, index: int) -> Any:
        return self.slopes[index]


def smoothed(roots: Sequence[Any], point: Point) -> list[Any]:
    """The trees with our own atoms at the temperatures that the point has."""
    nodes = {node.source[0].likeness(): node for node in point.smoothing if node.source}

    def rule(atom: Any, args: list[Any]) -> Any:
        if not (isinstance(atom, Robust | Select) and (node := nodes.get(atom.likeness()))):
            return None
        if isinstance(atom, Robust):
            return robust(args[0], node._loss(point))  # type: ignore[attr-defined]
        temperature, options = point.smoothing[node], args[0]
        total = cp.log_sum_exp(-options / (temperature or 1), axis=options.ndim - 1)
        return -temperature * (total - np.log(options.shape[-1])) if temperature else None

    return rewritten(roots, rule) if nodes else list(roots)


class ReadableStep(cp.Problem):
    """Its parameters are names for numbers, and may multiply each other."""

    def solve(self, *args: Any, **settings: Any) -> Any:
        return super().solve(*args, **{"ignore_dpp": True} | settings)

    def __str__(self) -> str:
        goal = f"{self.objective.NAME} {show(self.objective.expr, depth=_WHOLE)}"
        rows = "\n           ".join(show(each, depth=_WHOLE) for each in self.constraints)
        return f"{goal}\nsubject to {rows}" if rows else goal


def with_named_data(step: cp.Problem) -> cp.Problem:
    """The same problem, in which an array prints as its shape."""

    def rule(node: Any, args: list[Any]) -> Any:
        is_array = isinstance(node, cp.Constant) and node.size > 4 and not node._name
        return cp.Constant(node.value, name=show(node)) if is_array else None

    objective, *constraints = rewritten([step.objective, *step.constraints], rule)
    return ReadableStep(objective, constraints)
