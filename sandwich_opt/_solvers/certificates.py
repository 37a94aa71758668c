"""A solver's certificate of infeasibility or unboundedness, checked against its matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from .._modeling.checks import Array
from .conic import all_rows, in_dual_cone

_EXACT = 1e-12  # a certificate is exact for data that differ from the given by this share
_MARGIN = 1e-9  # of its terms, by which the sum that it shows to be negative must be so
_REFINEMENTS = 20


def is_farkas(data: Any, y: Any, name: str) -> bool:
    """Whether y shows that no point is feasible: it is in the dual cone, Aᵀy = 0, and bᵀy < 0."""
    A, b = all_rows(data)
    inside = partial(in_dual_cone, dims=data["dims"], name=name)
    return np.shape(y) == b.shape and _is_certificate(A.T, b, np.array(y), inside)


def is_ray(data: Any, d: Any, name: str) -> bool:
    """Whether the objective falls for ever along d: Pd = 0, s = −Ad is in the cone, and cᵀd < 0."""
    (A, b), dims, c = all_rows(data), data["dims"], data.get("c", data.get("q"))
    if np.shape(d) != c.shape or dims.exp:  # the other cones are their own duals
        return False

    def inside(v: Array) -> Array:
        d, s = np.split(v, [len(c)])
        return np.concatenate([d, np.zeros(dims.zero), in_dual_cone(s, dims, name)[dims.zero :]])

    P = sparse.csr_array((0, len(c))) if data.get("P") is None else data["P"]
    equations = sparse.block_array([[A, sparse.eye_array(len(b))], [P, None]])
    return _is_certificate(equations, np.append(c, np.zeros(len(b))), np.append(d, -A @ d), inside)


def _is_certificate(M: Any, g: Array, v: Array, inside: Callable[[Array], Array]) -> bool:
    """Whether v can be refined to a point of its cone with Mv = 0 and gᵀv < 0.

    Each sum is judged beside its own absolute terms, and each entry of v changes by a share of
    itself, so no scaling of rows or columns alters the verdict (Oettli and Prager).
    """
    for _ in range(_REFINEMENTS):
        v = inside(v) if np.isfinite(v).all() else v
        used = v != 0  # a side of a row that takes no part may be infinite
        if not g[used] @ v[used] < -_MARGIN * np.abs(g[used]) @ np.abs(v[used]):
            return False
        terms = M @ sparse.diags_array(v)
        sizes = abs(terms) @ np.ones(len(v))
        terms = sparse.diags_array(1 / np.where(sizes, sizes, 1)) @ terms
        residuals = terms @ np.ones(len(v))
        if np.abs(residuals).max(initial=0) <= _EXACT:
            return True
        shares = lsqr(terms, -residuals, atol=1e-10, btol=1e-10, iter_lim=500)[0]
        v = np.where(shares > -0.5, v * (1 + shares), 0)  # what must mostly go was noise
    return False
