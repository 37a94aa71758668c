"""An answer in the matrices that its solver was given, from which its dual side is recomputed.

They state  min ½xᵀPx + cᵀx + offset  s.t.  b − Ax ∈ K. If y is in K's dual cone, the Lagrangian
lies below the objective wherever x is feasible.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._modeling.checks import Array

_TRIANGLES: dict[str, Any] = {"SCS": np.triu_indices, "CLARABEL": np.tril_indices}


@dataclass(frozen=True, eq=False)
class ConicForm:
    """The rows are ``equalities``, then inequalities, and last curved ``cones`` of these sizes.

    The first of those are the second-order ones, ``lorentz``. The solver's y was ``outside`` the
    dual cone by this share, and has been moved into it. ``violation`` is the same for b − Ax.
    """

    P: Any
    c: Array
    offset: float
    A: Any
    b: Array
    equalities: int
    cones: Array
    lorentz: int
    x: Array
    y: Array
    outside: float
    violation: float

    @classmethod
    def of(cls, data: Any, answer: Any, offset: float, name: str) -> "ConicForm | None":
        """None if the answer has no duals, or has them in a cone that we cannot measure."""
        known, dims = answer.dual_vars or {}, data["dims"]
        duals: list[Any] = [known.get(each.id) for each in data["param_prob"].constraints]
        if any(each is None for each in duals):
            return None
        x, *_ = map(np.ravel, answer.primal_vars.values())
        given = np.concatenate([np.zeros(0), *map(np.ravel, duals)])
        c = data.get("c", data.get("q"))
        A, b = all_rows(data)
        cones = np.array([*dims.soc, *_triangles(dims), *[3] * dims.exp], dtype=int)
        if len(given) != len(b) or np.shape(c) != x.shape:
            return None
        y = in_dual_cone(given, dims, name) if np.isfinite(given).all() else given
        if not np.isfinite(y).all():
            return None
        outside = np.abs(given - y).max(initial=0) / max(1, np.abs(given).max(initial=0))
        P = sparse.csr_array((len(x), len(x)) if data.get("P") is None else data["P"])
        violation = _violation(np.nan_to_num(b - A @ x, posinf=0), b, dims, name)
        is_closed = np.isfinite(b)
        if not is_closed.all():
            A, b, y = A[is_closed], b[is_closed], y[is_closed]
        return cls(
            P, c, float(offset), A, b, dims.zero, cones, len(dims.soc), x, y, outside, violation
        )

    @cached_property
    def residual(self) -> Array:
        """The Lagrangian's gradient."""
        return self.P @ self.x + self.c + self.y @ self.A

    @cached_property
    def gradient_terms(self) -> Array:
        return abs(self.P) @ np.abs(self.x) + np.abs(self.c) + np.abs(self.y) @ abs(self.A)

    @cached_property
    def objective(self) -> float:
        return float(self.offset + self.x @ (self.P @ self.x / 2 + self.c))

    @cached_property
    def lagrangian(self) -> float:
        return float(self.objective - self.y @ (self.b - self.A @ self.x))

    def dual_side(self) -> tuple[float, float]:
        """The relative dual residual, and the dual objective."""
        curved = self.P @ self.x
        terms = np.abs([curved, self.c, self.residual - curved - self.c]).max()
        stationarity = np.abs(self.residual).max() / max(1, terms)
        dual_objective = self.lagrangian - float(self.residual @ self.x)
        return float(max(stationarity, self.outside)), dual_objective

    def linear_rows(self) -> tuple[Any, Array]:
        """G and h with Gx ≤ h for each feasible x. In a second-order cone, each |uᵢ| ≤ t."""
        first, sizes = len(self.b) - self.cones.sum(), self.cones[: self.lorentz]
        linear, equal = np.arange(first), np.arange(self.equalities)
        members = first + np.arange(sizes.sum())
        heads = (first + sizes.cumsum() - sizes).repeat(sizes)
        pick = sparse.eye_array(len(self.b), format="csr")
        mixed = sparse.vstack(
            [pick[linear], -pick[equal], pick[heads] + pick[members], pick[heads] - pick[members]]
        )
        return mixed @ self.A, mixed @ self.b


def _triangles(dims: Any) -> list[int]:
    return [n * (n + 1) // 2 for n in dims.psd]


def _violation(slacks: Array, b: Array, dims: Any, name: str) -> float:
    """The cones are their own duals, but that (x, y, z) ∈ K_exp if (−y, −x, z/e) is in its dual."""
    triples = slacks[len(slacks) - 3 * dims.exp :].reshape(-1, 3)
    triples[:] = triples[:, [1, 0, 2]] * [-1, -1, 1 / np.e]
    inside = in_dual_cone(slacks, dims, name)
    inside[: dims.zero] = 0
    sizes = np.maximum(np.abs(b), np.abs(slacks))
    return float((np.abs(slacks - inside) / np.maximum(1, sizes)).max(initial=0))


def all_rows(data: Any) -> tuple[Any, Array]:
    """A and b. Some interfaces set the inequalities apart."""
    second = ("F", "G") if "F" in data else ("G", "h")
    blocks = [(data[A], data[b]) for A, b in [("A", "b"), second] if data.get(A) is not None]
    blocks = blocks or [(sparse.csr_array((0, len(data.get("c", data.get("q"))))), np.zeros(0))]
    matrices, sides = zip(*blocks, strict=True)
    A = matrices[0] if len(matrices) == 1 else sparse.vstack(matrices)
    return sparse.csc_array(A), np.concatenate(sides)


def in_dual_cone(y: Array, dims: Any, name: str) -> Array:
    """A point of the dual cone near y, which is y if that is in it. NaN for an unknown cone."""
    y = y.copy()
    sizes = [dims.zero, dims.nonneg, sum(dims.soc), *_triangles(dims)]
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
