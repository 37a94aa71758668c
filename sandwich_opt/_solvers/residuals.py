"""The dual side of an answer, recomputed from the matrices that the solver was given.

They state  min ½xᵀPx + cᵀx + offset  s.t.  b − Ax ∈ K. If y is in K's dual cone and
Px + c + Aᵀy = 0, no feasible point is below  offset − ½xᵀPx − bᵀy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from .._modeling.checks import Array

_TRIANGLES: dict[str, Any] = {"SCS": np.triu_indices, "CLARABEL": np.tril_indices}
_EXACT = 1e-12  # a certificate is exact for data that differ from the given by this share
_MARGIN = 1e-9  # of its terms, by which the sum that it shows to be negative must be so
_REFINEMENTS = 20


def _blocks(data: Any) -> list[tuple[Any, Array]]:
    second = ("F", "G") if "F" in data else ("G", "h")  # some interfaces set inequalities apart
    return [(data[A], data[b]) for A, b in [("A", "b"), second] if data.get(A) is not None]


def dual_side(data: Any, answer: Any, offset: float, name: str) -> tuple[float, float]:
    """The relative dual residual and the dual objective, or NaN if the answer has no duals."""
    blocks = _blocks(data)
    duals: list[Any] = [
        (answer.dual_vars or {}).get(each.id) for each in data["param_prob"].constraints
    ]
    if any(each is None for each in duals):
        return np.nan, np.nan
    x, *_ = map(np.ravel, answer.primal_vars.values())
    y, c = np.concatenate([np.zeros(0), *map(np.ravel, duals)]), data.get("c", data.get("q"))
    if len(y) != sum(len(b) for _, b in blocks) or np.shape(c) != x.shape:
        return np.nan, np.nan
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return np.inf, np.nan
    curved = 0 * x if data.get("P") is None else data["P"] @ x
    normal, bound = 0 * x, offset - x @ curved / 2
    for (A, b), part in zip(blocks, np.split(y, [len(b) for _, b in blocks[:1]]), strict=False):
        normal, bound = normal + A.T @ part, bound - b @ part
    slope = curved + c + normal
    for limits, side in [(data.get("lower_bounds"), 1), (data.get("upper_bounds"), -1)]:
        if limits is not None:  # a bound on x takes up the slope, with that as its multiplier
            held = np.isfinite(limits) & (side * slope > 0)
            bound, slope = bound + limits[held] @ slope[held], slope * ~held
    stationary = np.abs(slope).max() / max(1, np.abs([curved, c, normal]).max())
    outside = _outside(y, data["dims"], name) / max(1, np.abs(y).max(initial=0))
    return float(np.maximum(stationary, outside)), float(bound)


def _outside(y: Array, dims: Any, name: str) -> float:
    """How far y is outside the dual cone, or NaN for a cone that we cannot measure."""
    return float(np.abs(y - _inside(y, dims, name)).max(initial=0))


def _inside(y: Array, dims: Any, name: str) -> Array:
    """A point of the dual cone near y, which is y if that is in it. NaN for an unknown cone."""
    y = y.copy()
    sizes = [dims.zero, dims.nonneg, sum(dims.soc), *(n * (n + 1) // 2 for n in dims.psd)]
    _, signs, lorentz, *triangles, rest = np.split(y, np.cumsum(sizes))  # views of y
    if len(rest) != 3 * dims.exp or ((dims.psd or dims.exp) and name not in _TRIANGLES):
        return y * np.nan
    signs.clip(min=0, out=signs)
    if dims.soc:  # each cone is (t, u), with ‖u‖ ≤ t
        heads, squares = np.cumsum([0, *dims.soc[:-1]]), lorentz**2
        squares[heads] = 0
        lorentz[heads] = np.maximum(lorentz[heads], np.sqrt(np.add.reduceat(squares, heads)))
    for order, entries in zip(dims.psd, triangles, strict=True):
        i, j = _TRIANGLES[name](order)
        matrix, weights = np.zeros((order, order)), np.where(i == j, 1, np.sqrt(2))
        matrix[i, j] = matrix[j, i] = entries / weights
        values, vectors = np.linalg.eigh(matrix)
        vectors[~matrix.any(axis=0)] = 0  # an empty row stays exactly so
        entries -= (vectors * values.clip(max=0) @ vectors.T)[i, j] * weights
    if dims.exp:  # u ≤ 0 ≤ w, and u − v + u·log(−w/u) ≤ 0: raise v or w, whichever is less
        u, v, w = rest.reshape(-1, 3).T
        u[:], w[:] = u.clip(max=0), w.clip(min=0)
        depth, height = np.maximum(-u, 1e-300), np.maximum(w, 1e-300)
        by_w = np.exp(np.minimum(np.log(depth) - np.maximum(v, -1e-290) / depth - 1, 700)) - w
        by_v = u - v + u * (np.log(height) - np.log(depth))
        takes_w = (v >= 0) & (by_w < by_v)
        w += np.where(takes_w, by_w, 0).clip(min=0)
        v += np.where(takes_w, 0, by_v).clip(min=0)
    return y


def is_farkas(data: Any, y: Any, name: str) -> bool:
    """Whether y shows that no point is feasible: it is in the dual cone, Aᵀy = 0, and bᵀy < 0."""
    A, b, count = _with_bounds(data)
    if np.shape(y) != (count,):
        return False
    y = np.append(y, -A[count:] @ (A[:count].T @ y))  # the bounds take up the slope that they can
    return _is_certificate(
        A.T, b, y, lambda v: np.append(_inside(v[:count], data["dims"], name), v[count:].clip(0))
    )


def is_ray(data: Any, d: Any, name: str) -> bool:
    """Whether the objective falls for ever along d: Pd = 0, s = −Ad is in the cone, and cᵀd < 0."""
    (A, b, count), dims, c = _with_bounds(data), data["dims"], data.get("c", data.get("q"))
    if np.shape(d) != c.shape or dims.exp:  # the other cones are their own duals
        return False

    def inside(v: Array) -> Array:
        d, s, slacks = np.split(v, [len(c), len(c) + count])
        s = np.append(np.zeros(dims.zero), _inside(s, dims, name)[dims.zero :])
        return np.concatenate([d, s, slacks.clip(0)])

    P = sparse.csr_array((0, len(c))) if data.get("P") is None else data["P"]
    equations = sparse.block_array([[A, sparse.eye_array(len(b))], [P, None]])
    return _is_certificate(equations, np.append(c, np.zeros(len(b))), np.append(d, -A @ d), inside)


def _with_bounds(data: Any) -> tuple[Any, Array, int]:
    """A and b, with rows for the bounds on x after the ``count`` others."""
    blocks = _blocks(data)
    count = sum(len(b) for _, b in blocks)
    for limits, side in [(data.get("lower_bounds"), -1), (data.get("upper_bounds"), 1)]:
        if limits is not None:
            rows = np.flatnonzero(np.isfinite(limits))
            blocks.append((side * sparse.eye_array(len(limits)).tocsr()[rows], side * limits[rows]))
    matrices, sides = zip(*blocks, strict=True)
    return sparse.vstack(matrices, "csr"), np.concatenate(sides), count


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
