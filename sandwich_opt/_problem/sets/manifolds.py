"""Variables on manifolds: their tangent spaces, the way back from those, and random points."""

from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array, check_integer
from ..._modeling.linalg import orthonormalize
from ..graph import algebra
from ..graph.nodes import Constant, Node

_DIFFERENCE = 1e-5  # the relative step of a central difference


class Manifold(cp.Variable):
    """A real variable that ``Problem`` keeps on a manifold. ``cvxpy.Problem`` sees an ordinary one.

    A subclass writes ``project`` and ``equations``. A value off the manifold may be assigned, and a
    solve starts from its projection.
    """

    _may_be_complex = False

    def __init__(self, shape: Any = (), name: str | None = None, **rest: Any) -> None:
        is_refused = rest.get("complex") and not self._may_be_complex
        if is_refused or rest.get("hermitian") or rest.get("imag"):
            raise ValueError(f"{type(self).__name__} is real. Write a complex one as constraints.")
        super().__init__(shape, name, **rest)

    def project(self, value: Any) -> Array:  # type: ignore[override]
        """The nearest point of the manifold."""
        raise NotImplementedError(f"{type(self).__name__} must define project(value).")

    def equations(self) -> cp.Expression:
        """A smooth expression of the variable that is zero just on the manifold."""
        raise NotImplementedError(f"{type(self).__name__} must define equations().")

    def tangent(self, value: Array, direction: Array) -> Array:
        """The direction's part along the manifold, which is the derivative of ``project``."""
        step = _DIFFERENCE * (np.abs(value).max() or 1.0) / (np.abs(direction).max() or 1.0)
        move = step * direction
        return (self.project(value + move) - self.project(value - move)) / (2 * step)

    def _validate_value(self, val: Any, *args: Any, **settings: Any) -> Any:
        """As an ordinary variable's, since CVXPY would refuse all that ``project`` moves."""
        ordinary = object.__new__(cp.Variable)
        vars(ordinary).update(vars(self))
        return ordinary._validate_value(val, *args, **settings)


class Frames(Manifold):
    """A stack of *frames*: matrices W with WᴴW = ``radius``²·I, each of shape ``frame``.

    ``retract`` and ``tangent`` also take the frames of many like variables at once, in real
    numbers: a complex frame has its imaginary part below its real one.
    """

    frame: tuple[int, int]
    radius = 1.0

    def __init__(self, shape: tuple[int, ...], frame: Any, name: str | None, **rest: Any) -> None:
        for size in shape:
            check_integer("Each size in the shape", size, 1)
        self.frame = int(frame[0]), int(frame[1])
        super().__init__(tuple(map(int, shape)), name, **rest)

    def project(self, value: Any) -> Array:  # type: ignore[override]
        if np.shape(value) != self.shape or not np.isfinite(value).all():
            raise ValueError(
                f"value must be finite, with shape {self.shape}; got {np.shape(value)}."
            )
        frames = np.array(value, dtype=complex if self.is_complex() else float)
        return self._nearest(frames.reshape(-1, *self.frame)).reshape(self.shape)

    def matrices(self, reals: Array) -> Array:
        if not self.is_complex():
            return reals.reshape(-1, *self.frame)
        parts = reals.reshape(-1, 2, *self.frame)
        return parts[:, 0] + 1j * parts[:, 1]

    def _reals(self, matrices: Array) -> Array:
        return np.hstack([matrices.real, matrices.imag]) if self.is_complex() else matrices

    def equations(self) -> cp.Expression:
        rows, columns = self.frame
        if columns == 1:
            flat = self if self.shape[-1] == rows else cp.reshape(self, (-1, rows), order="C")
            squares = cp.square(cp.abs(flat) if self.is_complex() else flat)
            return cp.sum(squares, axis=flat.ndim - 1) - 1
        frames = [self] if self.ndim == 2 else [self[i] for i in range(self.shape[0])]
        upper = np.triu_indices(columns)
        return cp.hstack([(frame.H @ frame - np.eye(columns))[upper] for frame in frames])

    def tangent(self, value: Array, direction: Array) -> Array:
        """The projection on the tangent space, where WᵀΔ is skew."""
        frames, moves = self.matrices(value), self.matrices(direction)
        if self.frame[1] == 1:
            across = np.vecdot(frames[..., 0], moves[..., 0]).real[:, None, None] * frames
        else:
            inner = frames.conj().mT @ moves
            across = frames @ ((inner + inner.conj().mT) / 2)
        return self._reals(moves - across / self.radius**2).reshape(direction.shape)

    def retract(self, reals: Array) -> Array:
        return self.radius * self._reals(self._nearest(self.matrices(reals)))

    def _nearest(self, matrices: Array) -> Array:
        """A row of zeros stays one."""
        if self.frame[1] == 1:
            lengths = np.sqrt(np.vecdot(matrices[..., 0], matrices[..., 0]).real)[:, None, None]
            return matrices / lengths if lengths.all() else orthonormalize(matrices)
        identity = np.eye(self.frame[1])
        while True:  # Newton-Schulz, which near the manifold is far quicker than many SVDs
            excess = np.ascontiguousarray(matrices.conj().mT) @ matrices - identity
            if not (error := np.abs(excess).max() * len(identity)) < 0.5:
                return orthonormalize(matrices)
            matrices = matrices - matrices @ excess / 2
            if error < 1e-8:
                return matrices

    def compiled(self, frames: Node) -> Node:
        """Its equations as a node: a triangle of WᵀW − I, or the two parts of WᴴW − I, added."""
        (rows, k), places = self.frame, algebra.places(frames.shape)
        gram = algebra.matmul(algebra.transposed(frames), frames)
        excess = algebra.subtract(gram, Constant(self.radius**2 * np.eye(k)[None]))
        if not self.is_complex():
            return algebra.gather(excess, algebra.places(gram.shape)[:, *np.triu_indices(k)])
        real, imag = (algebra.gather(frames, each) for each in np.split(places, [rows], axis=1))
        mixed = algebra.matmul(algebra.transposed(real), imag)
        return algebra.add([excess, mixed, algebra.scale(algebra.transposed(mixed), -1)])

    def hint(self, frames: Array) -> str | None:
        """Advice for a user whose answer has these frames."""
        return None


def _as_shape(shape: Any, lengths: tuple[int, ...], forms: str) -> tuple[int, ...]:
    shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if len(shape) not in lengths:
        raise ValueError(f"shape must be {forms}, got {shape}.")
    return shape


class Orthonormal(Frames):
    """A variable W of shape (D, k) with WᵀW = I, a unit vector of shape D, or a stack (n, D, k).

    A starting value that is not orthonormal is replaced by the nearest that is. A plain
    ``cvxpy.Problem`` sees an ordinary variable. With ``complex=True``, WᴴW = I.
    """

    _may_be_complex = True

    def __init__(self, shape: int | tuple[int, ...], name: str | None = None, **rest: Any) -> None:
        shape = _as_shape(shape, (1, 2, 3), "(D, k), D or (n, D, k)")
        rows, columns = (*shape, 1) if len(shape) == 1 else shape[-2:]
        check_integer("The number of rows", rows, 1)
        check_integer("The number of columns", columns, 1, rows, ", as they are orthonormal")
        super().__init__(shape, (rows, columns), name, **rest)

    def hint(self, frames: Array) -> str | None:
        is_square = self.frame[0] == self.frame[1] > 1 and not self.is_complex()
        if is_square and (np.linalg.det(frames) < 0).any():
            return (
                "a square Orthonormal has determinant -1, which no step can change; "
                "for a rotation, use sandwich_opt.Rotation"
            )
        return None


class Rotation(Frames):
    """A variable R of shape (D, D) with RᵀR = I and determinant 1, or a stack (n, D, D).

    A starting value is replaced by the nearest rotation.
    """

    def __init__(self, shape: tuple[int, ...], name: str | None = None, **rest: Any) -> None:
        shape = _as_shape(shape, (2, 3), "(D, D) or (n, D, D)")
        if shape[-1] != shape[-2]:
            raise ValueError(f"A rotation is square, got the shape {shape}.")
        super().__init__(shape, shape[-2:], name, **rest)

    def _nearest(self, matrices: Array) -> Array:
        frames = super()._nearest(matrices)
        if (mirrored := np.linalg.det(frames) < 0).any():  # turn the weakest direction round
            weakest = np.linalg.svd(matrices[mirrored])[2][:, -1:]
            frames[mirrored] -= 2 * frames[mirrored] @ weakest.mT @ weakest
        return frames


class UnitRows(Frames):
    """A variable of shape (n, r) whose rows have length 1. For unit columns, use its transpose."""

    def __init__(self, shape: tuple[int, int], name: str | None = None, **rest: Any) -> None:
        size = _as_shape(shape, (2,), "(n, r)")
        super().__init__(size, (size[1], 1), name, **rest)
