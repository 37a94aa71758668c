"""A small derived step as the matrices of a QP, for which CVXPY takes longer than the solver."""

from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array
from .._modeling.forms import DenseQP
from .layout import Atom, Layout, Sum, proximal_term, squared_length

_WIDTH = 128  # the most variables; a dense solver's time grows as their cube


class Matrices:
    """Follows ``DerivedStep.over``. A row holds slopes in the variables, and last an offset."""

    def __init__(self, slopes: Array, offsets: Array) -> None:
        self._slopes, self._offsets, self._used = slopes, offsets, slopes.shape[1]
        self._epigraphs: list[Array] = []

    def of(self, layout: Layout, stiffness: float) -> DenseQP | None:
        """None unless the step is small, and piecewise linear but for its summed squares."""
        size, squares = self._used, [a for a in layout.objective.atoms if _is_square(a)]
        try:
            excess = self._fresh(len(layout.penalised))
            linear = self._sum(layout.objective, squares) + self._sum(layout.prices)[:, -1] @ excess
            roots = [np.sqrt(a.seed(1).dense(1)) * self._sum(a.args[0][0]) for a in squares]
            below = [self._rows(each) for each in layout.inequalities]
            equal = [self._sum(each) for each in layout.equalities]
            priced = [self._rows(g) - excess[j] for j, g in enumerate(layout.penalised)]
        except NotImplementedError:
            return None
        roots.append(np.sqrt(stiffness) * np.eye(size, _WIDTH + 1))
        declared = [(rows, False) for rows in below] + [(rows, True) for rows in equal]
        declared += [(rows, False) for rows in [*priced, -excess] if len(excess)]
        used = np.r_[: self._used, -1]
        return DenseQP(
            np.vstack(roots)[:, used],
            linear[0, used],
            [(rows[:, used], is_equal) for rows, is_equal in declared],
            [rows[:, used] for rows in self._epigraphs],
            {"x": size} | ({"excess": len(excess)} if len(excess) else {}),
        )

    def _fresh(self, count: int) -> Array:
        self._used += count
        if self._used > _WIDTH:
            raise NotImplementedError
        return np.eye(count, _WIDTH + 1, self._used - count)

    def _rows(self, part: Sum) -> Array:
        if (rows := part.maximum_rows) is None:
            return self._sum(part)
        return self._sum(rows) + self._sum(part, part.atoms)

    def _sum(self, part: Sum, without: Any = ()) -> Array:
        rows = np.zeros((part.count, _WIDTH + 1))
        if part.slopes is not None:
            rows[:, : self._slopes.shape[1]] = self._slopes[part.slopes :][: part.count]
        if part.offsets is not None:
            rows[:, -1] = self._offsets[part.offsets :][: part.count]
        for atom in part.atoms:
            if atom not in without:
                values = self._largest(atom)
                rows += atom.seed(part.count).dense(len(values)) @ values
        return rows

    def _largest(self, atom: Atom) -> Array:
        """New variables that are at least each of the atom's pieces."""
        if atom.function not in (cp.max, cp.abs, cp.maximum):
            raise NotImplementedError
        values = self._fresh(atom.args[0][1][0])
        pieces = [self._sum(part) for part, _ in atom.args]
        pieces += [-pieces[0]] if atom.function is cp.abs else []
        self._epigraphs += [p - values.repeat(len(p) // len(values), axis=0) for p in pieces]
        return values


def _is_square(atom: Atom) -> bool:
    (part, shape), *_ = atom.args
    return atom.function in (squared_length, proximal_term) and len(shape) == 1 and not part.atoms
