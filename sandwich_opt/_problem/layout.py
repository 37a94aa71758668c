"""The shape of a derived step without its data. Steps with equal layouts are compiled once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from .seeds import Seed


@dataclass(frozen=True)
class Atom:
    """A ``Kept`` without its data. The mix is in bytes, so that equal layouts compare equal."""

    mix: tuple[bytes, bytes, bytes]
    function: Callable[..., Any]
    settings: tuple[Any, ...]
    args: tuple[tuple["Sum", tuple[int, ...]], ...]

    def seed(self, count: int) -> Seed:
        """The mix, which adds the atom's entries into ``count`` rows."""
        rows, entries = (np.frombuffer(each, int) for each in self.mix[:2])
        return Seed(count, rows, entries, np.frombuffer(self.mix[2]))


@dataclass(frozen=True)
class Sum:
    """A ``Model`` without its data: where its rows of slopes and offsets begin, if it has any."""

    count: int
    slopes: int | None
    offsets: int | None
    atoms: tuple[Atom, ...]

    @property
    def maximum_rows(self) -> "Sum | None":
        """If this is a maximum plus a constant: its rows, which can be bounded one by one."""
        is_maximum = self.slopes is None and [atom.function for atom in self.atoms] == [cp.max]
        return self.atoms[0].args[0][0] if is_maximum else None


@dataclass(frozen=True)
class Layout:
    objective: Sum
    prices: Sum
    inequalities: tuple[Sum, ...]
    equalities: tuple[Sum, ...]
    penalised: tuple[Sum, ...]

    def __repr__(self) -> str:
        counts = (len(self.inequalities) + len(self.equalities), len(self.penalised))
        return "{} constraints and {} penalised".format(*counts)


def squared_length(rows: cp.Expression) -> cp.Expression:
    """Of a vector, or of each row of a matrix."""
    return cp.sum_squares(rows) if rows.ndim == 1 else cp.square(cp.pnorm(rows, 2, axis=1))


def proximal_term(move: cp.Expression) -> cp.Expression:
    return cp.sum_squares(move)
