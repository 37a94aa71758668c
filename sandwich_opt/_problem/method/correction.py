"""The second-order correction: back to the active rows, after a step along their tangents."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..._modeling.checks import Array
from ..graph.derivatives import as_matrix, row_lengths, scaled, sweep
from ..graph.formula import Point
from ..options import Options
from ..step.builder import Task
from ..step.curvature import active_rows, factorised, predicted_residuals, values_of


class Correction:
    """Least-norm moves, in ``units``, of the coordinates that no bound holds."""

    def __init__(self, state: Any, units: Array) -> None:
        self.state, self.units = state, units

    @cached_property
    def _rows(self) -> tuple[Any, int]:
        return active_rows(self.state.point, self.state.multipliers)

    @cached_property
    def _normals(self) -> tuple[Any, Array, Any]:
        """Of length 1, with the factors that made them so, and a solver for their Gram matrix."""
        point, (rows, count) = self.state.multipliers.applied(self.state.point), self._rows
        normals = as_matrix(sweep(point, rows), count, len(self.units))
        normals = scaled(normals, None, self.units * (self.state.held == 0))
        lengths = row_lengths(normals)
        normals = scaled(normals, factors := 1 / np.where(lengths, lengths, np.inf))
        if not sparse.issparse(normals):
            return normals, factors, np.linalg.inv(normals @ normals.T + 1e-12 * np.eye(count)).dot
        # One variable in every row would fill the Gram matrix, but not the augmented system.
        size, ridge = len(self.units), 1e-12 * sparse.eye_array(count)
        system = sparse.block_array([[-sparse.eye_array(size), normals.T], [normals, ridge]])
        roughly = factorised(system).solve

        def solve(rows: Array) -> Array:
            """Refined once, since the ridge may have been a pivot."""
            found = roughly(right := np.append(np.zeros(size), rows))
            return (found + roughly(right - system @ found))[size:]

        return normals, factors, solve

    def move(self, trial: Point) -> Array:
        rows, count = self._rows
        if not (count and trial.is_finite):
            return np.zeros(len(self.units))
        normals, factors, solve = self._normals
        return -self.units * (solve(factors * values_of(trial, rows, count)) @ normals)

    def along(self, directions: Array) -> Array:
        """The part of each column, which is in units, that keeps the active rows and bounds."""
        directions = (directions.T * (self.state.held == 0)).T
        if not self._rows[1]:
            return directions
        normals, _, solve = self._normals
        return directions - normals.T @ solve(normals @ directions)


def second_order(state: Any, task: Task, move: Array, trial: Point, options: Options) -> Array:
    """What bends a step along the active rows or, with none, along a valley of squared residuals.

    The latter is geodesic acceleration (Transtrum and Sethna): the least-squares answer to the
    residuals' second derivatives along the step.
    """
    point, units, h = state.point, task.units, options.nudges[0]
    if (found := Correction(state, units).move(trial)).any() or not point.formula.residuals:
        return found * (np.linalg.norm(found / units) < np.linalg.norm(move / units))
    near, straight = point.moved(point.x + h * move), predicted_residuals(point, h * move, options)
    bent = {r: point[r] + (near[r] - each) / h**2 for r, each in straight.items()}
    pull = units * (point.using({}, bent).gradient() - point.gradient())
    free, matrix = np.flatnonzero(state.held == 0), task.quadratic.matrix
    if np.isfinite(pull).all():
        solve = spsolve if sparse.issparse(matrix) else np.linalg.solve
        found[free] = -units[free] * solve(matrix[free][:, free], pull[free])
    return found
