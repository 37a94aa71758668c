"""From a solver's approximate answer to a QP to the exact one, by its active set."""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse.linalg import splu

from ..._modeling.checks import Array
from ..._modeling.forms import MatrixQP

_PROXIMAL = 1e-11  # lets dependent rows through; iterative refinement takes its bias out again
_REFINEMENTS, _GUESSES, _EXACT = 3, 4, 1e-11


def polished(qp: MatrixQP, x: Array, y: Array) -> tuple[Array, Array] | None:
    """The primal-dual active-set method, if it ends in a few guesses."""
    equal = np.arange(len(y)) < qp.equalities
    active = equal | (y > -(qp.rows @ x + qp.offsets))
    for _ in range(_GUESSES):
        try:
            found, duals = _on_face(qp, active, x, y)
        except RuntimeError:  # singular
            break
        rows, noise = qp.rows @ found + qp.offsets, _EXACT * (1 + np.abs(found).max())
        negative = ~equal & (duals < -_EXACT * (1 + np.abs(duals).max()))
        broken = ~(np.where(active, np.abs(rows), rows) <= noise)
        if not (negative.any() or broken.any()):
            return found, np.where(equal, duals, np.maximum(duals, 0))
        active = (active | broken) & ~negative & (equal | (rows > -noise))
    return None


def _on_face(qp: MatrixQP, active: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Solve the KKT equations with the ``active`` rows as equalities, starting from (x, y)."""
    rows, size = qp.rows[active], len(x)
    shift = np.full(size + rows.shape[0], _PROXIMAL)
    shift[size:] *= -1
    if sparse.issparse(rows):
        kkt = sparse.block_array([[qp.quadratic, rows.T], [rows, None]], format="csc")
        solve = splu(kkt + sparse.diags_array(shift, format="csc")).solve
    else:
        kkt = np.zeros((len(shift), len(shift)))
        kkt[:size, :size], kkt[size:, :size], kkt[:size, size:] = qp.quadratic, rows, rows.T
        factors, pivots, _ = dgetrf(kkt + np.diag(shift))
        solve = lambda right: dgetrs(factors, pivots, right)[0]  # noqa: E731
    right, both = -np.concatenate([qp.linear, qp.offsets[active]]), np.concatenate([x, y[active]])
    for _ in range(_REFINEMENTS):
        both = both + solve(right - kkt @ both)
    duals = np.zeros(len(y))
    duals[active] = both[size:]
    return both[:size], duals
