"""From CVXPY's trees to nodes, with one node for all the terms of a kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import UnsupportedError
from ..._modeling.deadline import Deadline
from ..._modeling.linalg import dense
from . import algebra as al
from .kinks import Spectral
from .nodes import Constant, Node
from .printing import show
from .table import Value, rule_for
from .trees import Catalogue, Term
from .variables import Variables

_UNMODELLED = ("integer", "boolean", "diag", "sparsity")


@dataclass(frozen=True, eq=False)
class Condition:
    """``function`` ≤ 0, or = 0, entry by entry.

    ``constraints`` are those of CVXPY's that it stacks; for a domain, ``atom`` is its atom.
    ``origin`` is "stated", "manifold", "domain", "open" for a domain on whose edge a slope is
    infinite, "definite" for such a domain of matrices, or "symmetry". The domain of an exponential
    cone has ``constraints`` too, and ``part`` says which of their arguments it is about.
    """

    function: Node
    equality: bool = False
    origin: str = "stated"
    constraints: Sequence[Any] = ()
    atom: Any = None
    part: int = 0


class Compiler:
    """``on_paper()`` says whether whole powers hold for a negative base."""

    def __init__(
        self, nodes: list, variables: Variables, on_paper: Callable[[], bool], deadline: Deadline
    ) -> None:
        self.catalogue = Catalogue(_until(deadline, nodes), variables.entries)
        self.variables, self.on_paper = variables, on_paper
        self._calls: list[Call] = []
        self._stacks: dict[tuple[Term, ...], Value] = {}
        for terms in _until(deadline, self.catalogue.kinds):
            self._calls.append(Call(self, terms))

    def refresh(self, deadline: Deadline) -> None:
        """Compile again just what depends on a parameter. Its zeros and signs shape the nodes."""
        self.catalogue.refresh()
        self._stacks = {
            key: each for key, each in self._stacks.items() if not key[0].has_parameters
        }
        for kind, terms in enumerate(_until(deadline, self.catalogue.kinds)):
            if terms[0].has_parameters:
                self._calls[kind] = Call(self, terms)

    @property
    def domains(self) -> list[Condition]:
        """The conditions that the atoms imply."""
        return [each for call in self._calls for each in call.domains]

    @property
    def powers(self) -> list[tuple[Any, Node]]:
        """The whole powers whose domain in CVXPY is narrower than on paper, with their bases."""
        return [each for call in self._calls for each in call.powers]

    def thin(self, terms: Sequence[Term]) -> Value:
        """Terms of one kind, stacked. An axis along which nothing changes may have length 1."""
        if terms.count(terms[0]) == len(terms):
            terms = terms[:1]
        if (key := tuple(terms)) not in self._stacks:
            self._stacks[key] = self._stacked(terms)
        return self._stacks[key]

    def whole(self, terms: Sequence[Term], count: int | None = None) -> Value:
        """The same at full length, but for the first axis unless ``count`` is given."""
        shape = terms[0].expression.shape
        return tuple(al.broadcast(n, (count or n.shape[0], *shape)) for n in self.thin(terms))

    def _stacked(self, terms: Sequence[Term]) -> Value:
        first = terms[0]
        if first.entries is not None:
            return self.variables.node(np.array([term.entries for term in terms]), first.kind[2])
        if first.data is None:
            value, rows = self._calls[first.kind].value, [term.place for term in terms]
            if rows == list(range(value[0].shape[0])):
                return value
            return tuple(al.gather(part, al.places(part.shape)[rows]) for part in value)
        if len(terms) > 1:
            data = np.array([term.data for term in terms])
        else:
            data = dense(first.data)[None]
            data = data[tuple(slice(None if step else 1) for step in data.strides)]
        if np.isnan(data).any():
            bad = next(term for term in terms if len(terms) == 1 or np.isnan(term.data).any())
            raise ValueError(f"The data {show(bad.expression)} contains NaN.")
        parts = (data.real, data.imag) if data.dtype.kind == "c" else (data,)
        return tuple(Constant(np.ascontiguousarray(part, dtype=float)) for part in parts)


def _until(deadline: Deadline, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        deadline.check()
        yield item


class Call:
    """What a rule of the table sees: the ``terms`` of one kind, of which ``atom`` is the first."""

    def __init__(self, compiler: Compiler, terms: list[Term]) -> None:
        self.compiler, self.terms, self.atom = compiler, terms, terms[0].expression
        self.count, self.shape = len(terms), (len(terms), *self.atom.shape)
        self.domains: list[Condition] = []
        self.powers: list[tuple[Any, Node]] = []
        self.value = self._value()

    def _value(self) -> Value:
        found = rule_for(self.atom)(self)  # type: ignore[misc]
        parts = found if isinstance(found, tuple) else (found,)
        unnamed = [part for part in parts if part.source is None]
        while unnamed:
            if (node := unnamed.pop()).source is None:
                node.source = self.atom, self.count
                unnamed += node.args
        return tuple(map(self._shaped, parts))

    def _shaped(self, node: Node) -> Node:
        if node.size == self.count * self.atom.size:
            return al.reshape(node, self.shape)
        return al.broadcast(node, (self.count, *node.shape[1:]))

    def aligned(self, node: Node) -> Node:
        """With as many axes as the atom, for broadcasting."""
        missing = len(self.shape) - len(node.shape)
        return al.reshape(node, (node.shape[0], *[1] * missing, *node.shape[1:]))

    def thin(self, index: int) -> Value:
        return tuple(map(self.aligned, self.compiler.thin([t.args[index] for t in self.terms])))

    def whole(self, index: int) -> Value:
        return self.compiler.whole([term.args[index] for term in self.terms])

    def real(self, index: int, thin: bool = False) -> Node:
        real, *imag = self.thin(index) if thin else self.whole(index)
        if imag:
            raise UnsupportedError(f"Problem cannot model {show(self.atom)} of complex numbers.")
        return real

    def sparse(self, index: int) -> Any:
        """The argument, if it is a real sparse matrix."""
        data = self.terms[0].args[index].data
        if not sparse.issparse(data) or data.dtype.kind == "c" or data.ndim != 2:
            return None
        if np.isnan(data.data).any():
            raise ValueError(f"The data {show(self.atom.args[index])} contains NaN.")
        matrix = sparse.csr_array(data, dtype=float, copy=True)
        matrix.sum_duplicates()
        return matrix

    def by_kind(self, whole: bool = False) -> Iterator[tuple[Value, int, list[int]]]:
        """For each kind of argument: all of them stacked, how many a term has, and where."""
        kinds: dict[Any, list[int]] = {}
        for position, arg in enumerate(self.terms[0].args):
            kinds.setdefault(arg.kind, []).append(position)
        for positions in kinds.values():
            args = [term.args[position] for term in self.terms for position in positions]
            value = self.compiler.whole(args, len(args)) if whole else self.compiler.thin(args)
            yield value, len(positions), positions

    def summed(self, node: Node, count: int) -> Node:
        """Add up each term's ``count`` arguments of one kind."""
        if node.shape[0] == 1 or count == 1:
            return al.scale(node, count)
        return al.total(al.reshape(node, (self.count, count, *node.shape[1:])), (1,))

    @property
    def axes(self) -> tuple[int, ...]:
        """Those of the stacked argument along which the atom reduces."""
        axis, count = getattr(self.atom, "axis", None), self.atom.args[0].ndim
        axes = range(count) if axis is None else np.ravel(axis)
        return tuple(sorted(1 + each % count for each in axes))

    def whole_power(self, base: Node) -> bool:
        """Note a whole power of a base of either sign, and say if it holds as on paper."""
        self.powers.append((self.atom, base))
        return self.compiler.on_paper()

    def requires(self, node: Node, is_open: bool = True) -> None:
        """The atom's domain has ``node`` ≥ 0."""
        if node.degree and not node.nonneg:
            self._implies(al.scale(node, -1), "open" if is_open else "domain")

    def requires_definite(self, matrices: Node) -> None:
        if matrices.degree:
            self.requires_symmetric(matrices)
            self._implies(Spectral(al.scale(matrices, -1)), "definite")

    def requires_symmetric(self, matrices: Node) -> None:
        index = al.places(matrices.shape)[..., *np.triu_indices(matrices.shape[-1], 1)]
        if index.size:
            skew = al.subtract(matrices, al.transposed(matrices))
            self._implies(al.gather(skew, index), "symmetry")

    def _implies(self, function: Node, origin: str) -> None:
        self.domains.append(Condition(function, origin == "symmetry", origin, atom=self.atom))


def check(nodes: Sequence[Any]) -> None:
    """Refuse, before any solve, what the table lacks."""
    examples = {type(node): node for node in nodes if node.args}
    unknown = {kind for kind, node in examples.items() if rule_for(node) is None}
    for node in nodes:
        if type(node) in unknown and node.variables():
            raise UnsupportedError(
                f"Problem cannot model {show(node)}: {type(node).__name__} has no slope to follow."
            )
        if isinstance(node, cp.Variable):
            for kind in (kind for kind in _UNMODELLED if node.attributes.get(kind)):
                raise UnsupportedError(
                    f"Problem cannot model {show(node)}: a variable with {kind}=True is not "
                    "continuous and dense."
                )
