"""Sparse rows of the Jacobian, in one reverse sweep that touches only the entries they need."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from .adjoints import Adjoint, require_room
from .formula import Point
from .nodes import Node

Pending = dict[Node, list[Adjoint]]
_FEW = 500  # repeated entries that cost less to carry than to merge
_SMALL = 100_000  # entries up to which a dense matrix is quicker, however empty


def sweep(
    point: Point,
    outputs: Iterable[tuple[Node, Adjoint]],
    keep: Callable[[Node, Adjoint, Pending], Adjoint] | None = None,
    seen: dict[Node, Adjoint] | None = None,
) -> Adjoint:
    """Carry linear maps of nodes back to x.

    At each convex or concave atom, ``keep`` returns the part of the map that is to go on.
    ``seen`` collects the map at every node that is not linear.
    """
    pending: Pending = {}
    for node, adjoint in outputs:
        pending.setdefault(node, []).append(adjoint)
    for node, args in point.formula.backwards:
        if node not in pending:
            continue
        uses = pending.pop(node)
        adjoint = uses[0] if len(uses) == 1 else Adjoint.joined(uses)
        if keep and node.curvature and len(adjoint):
            adjoint = keep(node, adjoint.merged(), pending)
        elif len(adjoint.rows) > _FEW and (len(args) > 1 or node.size != args[0][1].size):
            adjoint = adjoint.merged()
        if seen is not None and not node.linear and len(adjoint):
            seen[node] = adjoint = adjoint.merged()
        for index, arg in args if len(adjoint.rows) else ():
            pending.setdefault(arg, []).append(node.sparse_vjp(point, adjoint, index))
    return Adjoint.joined(pending.get(point.formula.variables.x, []))


def as_matrix(adjoint: Adjoint, height: int, width: int) -> Any:
    """Dense or sparse, whichever is quicker to work with."""
    require_room(len(adjoint))
    return adjoint.matrix(height, width, dense=height * width <= max(_SMALL, 4 * len(adjoint)))


def scaled(matrix: Any, rows: Any = None, columns: Any = None) -> Any:
    """diag(``rows``)·``matrix``·diag(``columns``)."""
    if isinstance(matrix, np.ndarray):
        matrix = matrix if rows is None else rows[:, None] * matrix
        return matrix if columns is None else matrix * columns
    found = sparse.csr_array(matrix, copy=True)
    found.data *= 1 if rows is None else rows.repeat(np.diff(found.indptr))
    found.data *= 1 if columns is None else columns[found.indices]
    return found


def row_lengths(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        return np.sqrt(np.vecdot(matrix, matrix))
    return np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1]))


def stacked(parts: list[Any], axis: int = 0) -> Any:
    if all(isinstance(each, np.ndarray) for each in parts):
        return np.concatenate(parts, axis)
    return (sparse.hstack if axis else sparse.vstack)([*map(sparse.csr_array, parts)], "csr")
