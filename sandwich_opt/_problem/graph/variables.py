"""Where each variable's entries lie in the one real vector x that the methods move."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from . import algebra
from .nodes import Constant, Coordinates, Node


class Variables:
    """x holds only free entries: a triangle of a symmetric matrix, and two parts of a complex one.

    ``entries`` numbers each variable's entries, by its id. Entry e is x[``real[e]``] +
    i·x[``imag[e]``], with each part times its ``signs``. ``manifolds`` pairs one of each kind of
    manifold with the places in x of all the frames of that kind.
    """

    def __init__(self, variables: Sequence[Any]) -> None:
        self.all = list(variables)
        self.size, count = 0, 0
        self.entries: dict[int, Array] = {}
        self.places: dict[Any, slice] = {}
        parts: list[Array] = []
        kinds: dict[Any, list[Any]] = {}
        for variable in variables:
            self.entries[variable.id] = count + algebra.places(variable.shape)
            part = _free_entries(variable)
            parts.append(part)
            start, self.size = self.size, self.size + int(part[:2].max(initial=-1)) + 1
            part[:2] += start
            self.places[variable], count = slice(start, self.size), count + variable.size
            if hasattr(variable, "frame"):
                kind = type(variable), variable.frame, variable.is_complex()
                kinds.setdefault(kind, []).append(variable)
        self.starts = np.array([place.start for place in self.places.values()])
        # Many variables of one shape come from a loop, and are alike: they make one block.
        keys = [(type(v), v.shape) if len(variables) > 50 else v.id for v in variables]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self.blocks = np.repeat([numbers[key] for key in keys], np.diff([*self.starts, self.size]))
        table = np.hstack(parts)
        self.real, self.imag = table[0], table[1]
        self.signs = table[2:].astype(float)
        self.x = Coordinates(self.size)
        self.manifolds = [
            (like[0], self.frames(self._numbers(like).reshape(-1, *frame), is_complex))
            for (_, frame, is_complex), like in kinds.items()
        ]
        self.on_manifold = np.zeros(self.size, dtype=bool)
        for _, index in self.manifolds:
            self.on_manifold[index] = True
        self.curved = list(filter(is_on_own_manifold, variables))
        for variable in self.curved:
            self.on_manifold[self.places[variable]] = True
        self._runs = [_as_run(index) for _, index in self.manifolds]

    def frames(self, entries: Array, is_complex: bool) -> Array:
        """The places in x of a stack of matrices. Imaginary parts lie below the real ones."""
        parts = [self.real[entries], self.imag[entries]] if is_complex else [self.real[entries]]
        found = np.concatenate(parts, axis=-2)
        return found.reshape(-1, *found.shape[-2:])

    def on(self, manifold: Any, index: Array) -> "Variables":
        """With these places kept on one more manifold."""
        other = copy(self)
        other.manifolds = [*self.manifolds, (manifold, index)]
        other._runs = [*self._runs, _as_run(index)]
        other.on_manifold = self.on_manifold.copy()
        other.on_manifold[index] = True
        return other

    def _numbers(self, variables: Sequence[Any]) -> Array:
        return np.concatenate([self.entries[each.id].ravel() for each in variables])

    def node(self, entries: Array, is_complex: bool) -> tuple[Node, ...]:
        """These entries: their real part, and any imaginary one."""
        if not is_complex:
            return (algebra.gather(self.x, self.real[entries]),)
        parts = (algebra.gather(self.x, index[entries]) for index in (self.real, self.imag))
        return tuple(
            part if (signs == 1).all() else algebra.multiply(Constant(signs), part)
            for part, signs in zip(parts, self.signs[:, entries], strict=True)
        )

    def pack(self, values: Mapping[Any, Any], others: Array | None = None) -> Array:
        """x from the variables' ``values``. Those that have none are as in ``others``."""
        x = np.zeros(self.size) if others is None else others.copy()
        if values:
            entries = self._numbers([*values])
            flat = np.concatenate([*map(np.ravel, values.values())])
            signs, index = self.signs[:, entries], np.append(self.real[entries], self.imag[entries])
            counts = np.bincount(index, np.abs(signs).ravel(), self.size)
            sums = np.bincount(index, (signs * [flat.real, flat.imag]).ravel(), self.size)
            np.divide(sums, counts, out=x, where=counts > 0)
        return x

    def expression(self) -> cp.Expression:
        """x in CVXPY, of the user's own variables."""
        flat = cp.hstack([cp.vec(variable, order="C") for variable in self.all])
        parts = cp.hstack([cp.real(flat), cp.imag(flat)]) if flat.is_complex() else flat
        signs = self.signs.ravel()[: parts.size]
        index = np.append(self.real, self.imag)[: parts.size]
        if np.array_equal(index, np.arange(self.size)):
            return parts
        weights = signs / np.bincount(index, np.abs(signs))[index]
        return sparse.csr_array((weights, (index, np.arange(parts.size)))) @ parts

    def unpack(self, x: Array) -> dict[Any, Array]:
        real, found = x[self.real] * self.signs[0], {}
        for variable in self.all:
            entries = self.entries[variable.id]
            found[variable] = np.array(real[entries])
            if variable.is_complex():
                imag = x[self.imag[entries]] * self.signs[1, entries]
                found[variable] = np.array(found[variable] + 1j * imag)
        return found

    def retract(self, x: Array) -> Array:
        """In place."""
        for (manifold, index), run in zip(self.manifolds, self._runs, strict=True):
            x[run] = manifold.retract(x[run].reshape(index.shape)).ravel()
        for each in self.curved:
            index = self.real[self.entries[each.id]]
            x[index] = each.project(x[index])
        return x

    def tangent(self, x: Array, direction: Array) -> Array:
        """In place."""
        for (manifold, index), run in zip(self.manifolds, self._runs, strict=True):
            frames, moves = x[run].reshape(index.shape), direction[run].reshape(index.shape)
            direction[run] = manifold.tangent(frames, moves).ravel()
        for each in self.curved:
            index = self.real[self.entries[each.id]]
            direction[index] = each.tangent(x[index], direction[index])
        return direction


def is_on_own_manifold(variable: Any) -> bool:
    """On a manifold of the user's, and not one of our frames."""
    return hasattr(variable, "equations") and not hasattr(variable, "frame")


def _as_run(index: Array) -> Any:
    flat = index.ravel()
    return slice(flat[0], flat[-1] + 1) if (np.diff(flat) == 1).all() else flat


def _free_entries(variable: Any) -> Array:
    """For each entry: the numbers of its real and its imaginary part, and then their signs."""
    kind, table = variable.attributes, np.zeros((4, *variable.shape), dtype=int)
    table[0], table[2] = algebra.places(variable.shape), 1
    is_symmetric = kind["symmetric"] and not variable.is_complex()  # CVXPY drops it otherwise
    if is_symmetric or kind["PSD"] or kind["NSD"] or kind["hermitian"]:
        first = np.minimum(table[0], table[0].mT)
        sides = np.sign(table[0].mT - table[0])
        table[0] = np.unique(first, return_inverse=True)[1].reshape(variable.shape)
        if variable.is_complex():
            above = np.unique(first[sides != 0], return_inverse=True)[1]
            table[1][sides != 0], table[3] = table[0].max() + 1 + above, sides
    elif kind["imag"]:
        table[1:] = table[0], 0 * table[2], table[2].copy()
    elif kind["complex"]:
        table[1], table[3] = table[0] + variable.size, 1
    return table.reshape(4, -1)
