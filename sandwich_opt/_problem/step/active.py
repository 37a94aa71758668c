"""The active rows at a point: moves along them and back to them, and their least multipliers."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs

from ..._modeling.checks import Array
from ..._modeling.linalg import Factors
from ..graph.derivatives import as_matrix, row_lengths, scaled, sweep
from ..graph.formula import Point
from .curvature import active_rows, values_of
from .model import Multipliers

_RIDGE = 1e-12  # on the Gram matrix, so that rows within 1e-6 of the others' span are dropped
_SIGN_ROUNDS = 5  # in each, the inequalities whose multipliers came out negative are dropped


class ActiveSet:
    """Lengths are of moves divided by ``units``. A coordinate whose unit is 0 stays where it is.

    ``gradients`` are those of the active rows, if they are known already.
    """

    def __init__(
        self, point: Point, multipliers: Multipliers, units: Array, gradients: Any = None
    ) -> None:
        self.at, self.units, self._gradients = multipliers.applied(point), units, gradients
        self.rows, self.count = active_rows(point, multipliers)

    @cached_property
    def _factorised(self) -> tuple[Any, Array, Any]:
        """The normals, of length 1; the factors that made them so; their Gram matrix's solver."""
        size, count, normals = len(self.units), self.count, self._gradients
        if normals is None:
            normals = as_matrix(sweep(self.at, self.rows), count, size)
        normals = scaled(normals, None, self.units)
        lengths = row_lengths(normals)
        factors = 1 / np.where(lengths, lengths, np.inf)
        normals = scaled(normals, factors)
        if not sparse.issparse(normals):
            root = dpotrf(normals @ normals.T + _RIDGE * np.eye(count))[0]
            return normals, factors, lambda right: dpotrs(root, right)[0]
        # One variable in every row would fill the Gram matrix, but not the augmented system.
        ridge = _RIDGE * sparse.eye_array(count)
        system = sparse.block_array([[-sparse.eye_array(size), normals.T], [normals, ridge]])
        roughly = Factors(system).solve

        def solve(rows: Array) -> Array:
            """Refined once, since the ridge may have been a pivot."""
            right = np.concatenate([np.zeros((size, *rows.shape[1:])), rows])
            found = roughly(right)
            return (found + roughly(right - system @ found))[size:]

        return normals, factors, solve

    def correction(self, trial: Point, move: Array | None = None) -> Array:
        """The second-order correction: the least move from a ``trial`` back to the rows.

        If the trial came by a ``move`` that was to leave some rows, it keeps what that did to them.
        """
        if not (self.count and trial.is_finite):
            return np.zeros(len(self.units))
        normals, factors, solve = self._factorised
        errors = factors * values_of(trial, self.rows, self.count)
        if move is not None:
            errors -= normals @ (move / np.where(self.units, self.units, np.inf))
        return -self.units * (solve(errors) @ normals)

    def along(self, directions: Array) -> Array:
        """The part of each column, which is in units, that keeps the rows."""
        directions = (directions.T * (self.units > 0)).T
        if not self.count:
            return directions
        normals, _, solve = self._factorised
        return directions - normals.T @ solve(normals @ directions)

    def shares(self, gradient: Array) -> tuple[Array, Array]:
        """The least multipliers that cancel a ``gradient``: of unit normals, and as stated."""
        if not self.count:
            return np.zeros(0), np.zeros(0)
        normals, factors, solve = self._factorised
        found = -solve(normals @ (gradient * self.units))
        found += _RIDGE * solve(found)  # iterated Tikhonov: it squares the ridge's bias
        return found, found * factors

    def edge(self, row: int) -> Array:
        """The move that leaves one row, and keeps the others."""
        normals, _, solve = self._factorised
        return self.units * (solve(1.0 * (np.arange(self.count) == row)) @ normals)


def least_norm(
    point: Point, multipliers: Multipliers, units: Array, gradient: Array
) -> Multipliers:
    """With the least multipliers of the active rows that cancel the most of a ``gradient``."""
    at, equality = multipliers.applied(point), point.formula.equality
    y = multipliers.rows
    for _ in range(_SIGN_ROUNDS):
        active = equality | (y > 0)
        shares = ActiveSet(at, Multipliers(y), units).shares(gradient)[1]
        y = np.zeros(len(y))
        y[active] = shares
        if (y[~equality] >= 0).all():
            return replace(multipliers, rows=y)
    return multipliers
