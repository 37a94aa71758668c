"""The dual side of an answer, recomputed from the matrices that the solver was given.

They state  min ½xᵀPx + cᵀx + offset  s.t.  b − Ax ∈ K. If y is in K's dual cone and
Px + c + Aᵀy = 0, no feasible point is below  offset − ½xᵀPx − bᵀy.
"""

from typing import Any

import numpy as np

from .._modeling.checks import Array

_TRIANGLES: dict[str, Any] = {"SCS": np.triu_indices, "CLARABEL": np.tril_indices}


def dual_side(data: Any, answer: Any, offset: float, name: str) -> tuple[float, float]:
    """The relative dual residual and the dual objective, or NaN if the answer has no duals."""
    second = ("F", "G") if "F" in data else ("G", "h")  # some interfaces set inequalities apart
    blocks = [(data[A], data[b]) for A, b in [("A", "b"), second] if data.get(A) is not None]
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
    curved, pull = 0 * x if data.get("P") is None else data["P"] @ x, 0 * x
    bound = offset - x @ curved / 2
    for (A, b), part in zip(blocks, np.split(y, [len(b) for _, b in blocks[:1]]), strict=False):
        pull, bound = pull + A.T @ part, bound - b @ part
    slope = curved + c + pull
    for limits, side in [(data.get("lower_bounds"), 1), (data.get("upper_bounds"), -1)]:
        if limits is not None:  # a bound on x takes up the slope, with that as its multiplier
            held = np.isfinite(limits) & (side * slope > 0)
            bound, slope = bound + limits[held] @ slope[held], slope * ~held
    stationary = np.abs(slope).max() / max(1, np.abs([curved, c, pull]).max())
    outside = _outside(y, data["dims"], name) / max(1, np.abs(y).max(initial=0))
    return float(np.maximum(stationary, outside)), float(bound)


def _outside(y: Array, dims: Any, name: str) -> float:
    """How far y is outside the dual cone, or NaN for a cone that we cannot measure."""
    sizes = [dims.zero, dims.nonneg, sum(dims.soc), *(n * (n + 1) // 2 for n in dims.psd)]
    _, signs, lorentz, *triangles, rest = np.split(y, np.cumsum(sizes))
    if len(rest) != 3 * dims.exp or ((dims.psd or dims.exp) and name not in _TRIANGLES):
        return np.nan
    found = [-signs]
    if dims.soc:  # each cone is (t, u), with ‖u‖ ≤ t
        heads, squares = np.cumsum([0, *dims.soc[:-1]]), lorentz**2
        squares[heads] = 0
        found.append(np.sqrt(np.add.reduceat(squares, heads)) - lorentz[heads])
    for order, entries in zip(dims.psd, triangles, strict=True):
        half = np.zeros((order, order))
        half[_TRIANGLES[name](order)] = entries / np.sqrt(2)
        found.append(-np.linalg.eigvalsh(half + half.T - (2 - np.sqrt(2)) * half * np.eye(order)))
    if dims.exp:  # u ≤ 0 ≤ w, and u − v + u·log(−w/u) ≤ 0
        u, v, w = rest.reshape(-1, 3).T
        depth, height = np.maximum(-u, 1e-300), np.maximum(w, 1e-300)
        by_w = np.exp(np.minimum(np.log(depth) - np.maximum(v, -1e-290) / depth - 1, 700)) - w
        by_v = u - v + u * (np.log(height) - np.log(depth))
        found += [u, -w, np.where(v >= 0, np.minimum(by_v, by_w), by_v)]
    return float(np.concatenate(found).max(initial=0))
