"""CVXPY's expression trees, sorted into kinds: the terms of one kind differ only in their data."""

from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.linalg import dense

_STACKED = 4096  # entries of a constant that like terms may each have a copy of


def is_a(node: Any, *names: str) -> bool:
    """By name, since CVXPY's releases differ in which classes they have, and where."""
    return not lineage(type(node)).keys().isdisjoint(names)  # type: ignore[arg-type]


@cache
def lineage(kind: type) -> dict[str, None]:
    return dict.fromkeys(cls.__name__ for cls in kind.__mro__)


def repeats_a_row(node: Any) -> bool:
    """CVXPY broadcasts a row by multiplying it with a column of ones."""
    if type(node).__name__ != "MulExpression" or node.ndim != 2:
        return False
    ones = node.args[0]
    is_column = isinstance(ones, cp.Constant) and ones.shape[1:] == (1,)
    return is_column and not sparse.issparse(ones.value) and bool(np.all(ones.value == 1))


class Term:
    """An ``expression``, which stands for all that are equal to it.

    ``data`` is its value if it is constant, and ``entries`` number its entries if it is just some
    of a variable's. Otherwise it is number ``place`` of its kind, and has ``args``. Either all the
    terms of a kind, or none, depend on a parameter: ``has_parameters``.
    """

    __slots__ = ("args", "data", "entries", "expression", "has_parameters", "kind", "place")

    def __init__(self, expression: Any, args: tuple["Term", ...] = ()) -> None:
        self.expression, self.args = expression, args
        self.data: Any = None
        self.entries: Any = None
        self.kind: Any = None
        self.place, self.has_parameters = 0, False


class Catalogue:
    """The terms of some trees. ``kinds`` lists those of each kind, after their arguments' kinds."""

    def __init__(self, nodes: Iterable[Any], entries: dict[int, Any]) -> None:
        """``nodes`` come after their arguments. ``entries`` are each variable's, by its id."""
        self.kinds: list[list[Term]] = []
        self._terms: dict[int, Term] = {}
        self._equal: dict[Hashable, Term] = {}
        self._numbers: dict[Hashable, int] = {}
        self._changing: list[Term] = []
        for node in nodes:
            if isinstance(node, cp.Variable) and node.size:
                term = self._of_variable(node, entries[node.id], node.is_complex())
            else:
                args = tuple([self._terms[id(arg)] for arg in node.args])
                varies = any([arg.data is None for arg in args])  # noqa: C419 (a list is quicker)
                make = self._of_atom if varies and node.size else self._of_constant
                term = make(node, args)
            self._terms[id(node)] = term

    def __getitem__(self, expression: Any) -> Term:
        return self._terms[id(expression)]

    def refresh(self) -> None:
        """Take the parameters' values again."""
        for term in self._changing:
            term.data = _changing_value(term)

    def _of_variable(self, node: Any, entries: Any, is_complex: bool) -> Term:
        key = ("variable", node.shape, entries.tobytes())
        if (term := self._equal.get(key)) is None:
            term = self._equal[key] = Term(node)
            term.entries = entries.reshape(node.shape)
            term.kind = "variable", node.shape, is_complex
        return term

    def _of_parameters(self, node: Any, args: tuple[Term, ...]) -> Term:
        key: Any = (type(node), _settings(node), node.shape, args) if args else id(node)
        if (term := self._equal.get(key)) is None:
            term = self._equal[key] = Term(node, args)
            term.data, term.has_parameters = _changing_value(term), True
            term.kind = key if node.size > _STACKED else ("changing", node.shape, node.is_complex())
            self._changing.append(term)
        return term

    def _of_constant(self, node: Any, args: tuple[Term, ...]) -> Term:
        if isinstance(node, cp.Parameter) or (args and _has_parameters(node, args)):
            return self._of_parameters(node, args)
        data = _value(node, args)
        if is_sparse := sparse.issparse(data):
            key: Hashable = id(node)
        else:
            key = data.shape, data.dtype, hash(data.tobytes()) if data.size > 64 else data.tobytes()
        if (term := self._equal.get(key)) is None:
            term = self._equal[key] = Term(node)
            alone = is_sparse or data.size > _STACKED
            term.data, term.kind = data, key if alone else ("data", data.shape, data.dtype.kind)
        return term

    def _of_atom(self, node: Any, args: tuple[Term, ...]) -> Term:
        is_index = type(node).__name__ in ("index", "special_index")
        if is_index and args[0].entries is not None:
            picked = np.asarray(args[0].entries[node.get_data()[-1]])
            return self._of_variable(node, picked, args[0].kind[2])
        settings = likeness = _settings(node)
        if is_index:
            likeness = None
        elif repeats_a_row(node):
            likeness = "repeats"
        key: Any = type(node), settings, node.shape, args
        if (term := self._equal.get(key)) is None:
            term = self._equal[key] = Term(node, args)
            kind = type(node), likeness, node.shape, *[arg.kind for arg in args]
            term.kind = self._numbers.setdefault(kind, len(self.kinds))
            if term.kind == len(self.kinds):
                self.kinds.append([])
                term.has_parameters = _has_parameters(node, args)
            else:
                term.has_parameters = self.kinds[term.kind][0].has_parameters
            term.place = len(self.kinds[term.kind])
            self.kinds[term.kind].append(term)
        return term


def _value(node: Any, args: tuple[Term, ...]) -> Any:
    """Of a constant: an array of its shape, or a sparse matrix."""
    if not node.size:
        return np.zeros(node.shape)
    if is_a(node, "Promote"):
        return np.broadcast_to(dense(args[0].data).reshape(()), node.shape)
    # Not ``value`` of an atom, which may have variables in an empty argument.
    data = node.numeric([arg.data for arg in args]) if is_a(node, "Atom") else node.value
    return data if sparse.issparse(data) else np.asarray(data).reshape(node.shape)


def _changing_value(term: Term) -> Any:
    """Dense if it may be stacked, since its kind must not follow its values."""
    data = _value(term.expression, term.args)
    return dense(data) if term.expression.size <= _STACKED else data


def _has_parameters(atom: Any, args: tuple[Term, ...]) -> bool:
    """In its arguments or in its settings, such as a power's exponent."""
    settings = (each for each in atom.get_data() or () if isinstance(each, cp.Expression))
    return any(arg.has_parameters for arg in args) or any(each.parameters() for each in settings)


def _settings(node: Any) -> Hashable:
    if hasattr(node, "likeness"):
        return node.likeness()
    data = node.get_data()
    return data and _hashable(data)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, (list, tuple)):
        return tuple(map(_hashable, value))
    if isinstance(value, slice):
        return "slice", value.start, value.stop, value.step
    if isinstance(value, cp.Constant):
        return _hashable(value.value)
    if isinstance(value, cp.Expression):  # of parameters, whose values may change
        return "expression", id(value)
    return (value.shape, value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else value
