"""Variables on manifolds: their tangent spaces, the way back from those, and random points."""

from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array, check_integer
from .._modeling.linalg import orthonormalize
from .graph import algebra
from .graph.nodes import Constant, Node


class Manifold(cp.Variable):
    """A variable that is a stack of *frames*: matrices W with WᵀW = I, each of shape ``frame``.

    The methods take the frames of any number of like variables, shaped (count, *``frame``).
    A plain ``cvxpy.Problem`` sees an ordinary variable.
    """

    frame: tuple[int, int]

    def __init__(self, shape: tuple[int, ...], frame: Any, name: str | None, **rest: Any) -> None:
        for size in shape:
            check_integer("Each size in the shape", size, 1)
        if rest.get("complex") or rest.get("hermitian") or rest.get("imag"):
            raise ValueError(f"{type(self).__name__} is real. Write a complex one as constraints.")
        self.frame = int(frame[0]), int(frame[1])
        super().__init__(tuple(map(int, shape)), name, **rest)

    def tangent(self, frames: Array, directions: Array) -> Array:
        """The projection on the tangent space, where WᵀΔ is skew."""
        if self.frame[1] == 1:
            return (
                directions - frames * np.vecdot(frames[..., 0], directions[..., 0])[:, None, None]
            )
        inner = frames.mT @ directions
        return directions - frames @ ((inner + inner.mT) / 2)

    def retract(self, matrices: Array) -> Array:
        """The nearest frames. A row of zeros stays one."""
        if self.frame[1] == 1:
            lengths = np.sqrt(np.vecdot(matrices[..., 0], matrices[..., 0]))[:, None, None]
            return matrices / lengths if lengths.all() else orthonormalize(matrices)
        identity = np.eye(self.frame[1])
        while True:  # Newton-Schulz, which near the manifold is far quicker than many SVDs
            excess = np.ascontiguousarray(matrices.mT) @ matrices - identity
            if not (error := np.abs(excess).max() * len(identity)) < 0.5:
                return orthonormalize(matrices)
            matrices = matrices - matrices @ excess / 2
            if error < 1e-8:
                return matrices

    def random(self, rng: np.random.Generator, count: int) -> Array:
        return self.retract(rng.standard_normal((count, *self.frame)))

    def equations(self, frames: Node) -> Node:
        """What is zero on the manifold: the upper triangle of WᵀW − I."""
        gram = algebra.matmul(algebra.transposed(frames), frames)
        excess = algebra.subtract(gram, Constant(np.eye(self.frame[1])[None]))
        return algebra.gather(
            excess, algebra.places(gram.shape)[:, *np.triu_indices(self.frame[1])]
        )

    def written(self, twin: cp.Variable) -> list[cp.Constraint]:
        """The same in CVXPY, of a plain variable."""
        flat, (rows, columns) = cp.reshape(twin, (-1, self.frame[1]), order="C"), self.frame
        upper, frames = (
            np.triu_indices(columns),
            (flat[i : i + rows] for i in range(0, flat.shape[0], rows)),
        )
        return [(frame.T @ frame)[upper] == np.eye(columns)[upper] for frame in frames]

    def hint(self, frames: Array) -> str | None:
        """Advice for a user whose answer has these frames."""
        return None


def _as_shape(shape: Any, lengths: tuple[int, ...], forms: str) -> tuple[int, ...]:
    shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if len(shape) not in lengths:
        raise ValueError(f"shape must be {forms}, got {shape}.")
    return shape


class Orthonormal(Manifold):
    """A variable W of shape (D, k) with WᵀW = I, a unit vector of shape D, or a stack (n, D, k).

    A starting value that is not orthonormal is replaced by the nearest that is. A plain
    ``cvxpy.Problem`` sees an ordinary variable.
    """

    def __init__(self, shape: int | tuple[int, ...], name: str | None = None, **rest: Any) -> None:
        shape = _as_shape(shape, (1, 2, 3), "(D, k), D or (n, D, k)")
        rows, columns = (*shape, 1) if len(shape) == 1 else shape[-2:]
        check_integer("The number of rows", rows, 1)
        check_integer("The number of columns", columns, 1, rows, ", as they are orthonormal")
        super().__init__(shape, (rows, columns), name, **rest)

    def hint(self, frames: Array) -> str | None:
        if self.frame[0] == self.frame[1] > 1 and (np.linalg.det(frames) < 0).any():
            return (
                "a square Orthonormal has determinant -1, which no step can change; "
                "for a rotation, use sandwich_opt.Rotation"
            )
        return None


class Rotation(Manifold):
    """A variable R of shape (D, D) with RᵀR = I and determinant 1, or a stack (n, D, D).

    A starting value is replaced by the nearest rotation.
    """

    def __init__(self, shape: tuple[int, ...], name: str | None = None, **rest: Any) -> None:
        shape = _as_shape(shape, (2, 3), "(D, D) or (n, D, D)")
        if shape[-1] != shape[-2]:
            raise ValueError(f"A rotation is square, got the shape {shape}.")
        super().__init__(shape, shape[-2:], name, **rest)

    def retract(self, matrices: Array) -> Array:
        frames = super().retract(matrices)
        if (mirrored := np.linalg.det(frames) < 0).any():  # turn the weakest direction round
            weakest = np.linalg.svd(matrices[mirrored])[2][:, -1:]
            frames[mirrored] -= 2 * frames[mirrored] @ weakest.mT @ weakest
        return frames


class UnitRows(Manifold):
    """A variable of shape (n, r) whose rows have length 1. For unit columns, use its transpose."""

    def __init__(self, shape: tuple[int, int], name: str | None = None, **rest: Any) -> None:
        size = _as_shape(shape, (2,), "(n, r)")
        super().__init__(size, (size[1], 1), name, **rest)
