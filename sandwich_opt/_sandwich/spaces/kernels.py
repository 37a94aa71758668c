"""Kernels: their values, and what a fitted model keeps of them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._modeling.blocks import blocks
from ..._modeling.checks import Array, check_choice, check_finite, check_integer, check_number
from ..._modeling.linalg import row_squares
from .features import Features


@dataclass(frozen=True)
class Kernel:
    """k(a, b) from the user's ``function``: of two matrices, or of two rows."""

    function: Any
    gamma: Any
    degree: int
    coef0: float

    def __call__(self, a: Array, b: Array) -> Array:
        values = self._of_matrices(a, b)
        if values is None:
            values = np.array([[self.function(x, y) for y in b] for x in a], dtype=float)
        if values.shape != (len(a), len(b)):
            raise ValueError(
                "kernel must map two rows to a number, or arrays of m and n rows to an (m, n) "
                "matrix in which each entry depends on its own two rows alone."
            )
        check_finite("The kernel's matrix", values)
        return values

    def _of_matrices(self, a: Array, b: Array) -> Array | None:
        """None for a function of rows. Given matrices, it may return the right shape by chance."""
        try:
            values = np.asarray(self.function(a, b), dtype=float)
            first, last = (self.function(a[[i]], b[[i]]) for i in (0, -1))
            corners = np.array([first, last], dtype=float).reshape(2)
        except (ValueError, TypeError, IndexError):
            return None
        if values.shape != (len(a), len(b)):
            return None
        differ = np.abs(values[[0, -1], [0, -1]] - corners) > 1e-4 * np.abs(values).max()
        return None if differ.any() else values

    def columns(self, X: Array, rows: Array) -> Array:
        return self(X, X[rows])

    def diagonal(self, X: Array, model: Any = None, guess: bool = False) -> Array:
        """k(x, x), for the training points or for a fitted ``model``'s new ones."""
        parts = np.array_split(X, -(-len(X) // 64))
        return np.concatenate([np.diag(self(part, part)) for part in parts])

    def split(self, X: Array, known: Array, new: Array) -> tuple[Array, Array, Array | None]:
        """The argument of a fit to the ``known`` rows, and those of ``distance`` to the others."""
        return X[known], X[new], None

    def constant_diagonal(self, model: Any) -> float | None:
        """k(x, x), if that is known to be the same for every x."""
        return getattr(model, "_diagonal", None)

    def attributes(self, X: Array, landmarks: Array, features: Features) -> dict[str, Any]:
        return {"gamma_": self.gamma, "landmark_points_": X[landmarks]}

    def expansion(self, X: Array, model: Any) -> Array:
        """k(x, landmarks)·dual_coef_ᵀ for each row x."""
        known, coefficients = model.landmark_points_, model.dual_coef_.T
        return np.vstack([self(X[b], known) @ coefficients for b in blocks(len(X), len(known))])


class Polynomial(Kernel):
    def __call__(self, a: Array, b: Array) -> Array:
        with np.errstate(over="ignore"):
            values = (self.gamma * a @ b.T + self.coef0) ** self.degree
        check_finite("The polynomial kernel's matrix", values)
        return values


class Gaussian(Kernel):
    def __call__(self, a: Array, b: Array) -> Array:
        median = np.median(b[:: 1 + len(b) // 50], axis=0)
        a, b = a - median, b - median  # keeps the digits of data far from 0
        values = np.column_stack([2 * a, -row_squares(a), -np.ones(len(a))]) * self.gamma
        values = values @ np.column_stack([b, np.ones(len(b)), row_squares(b)]).T
        return np.exp(np.clip(values, -200, 0, out=values), out=values)

    def diagonal(self, X: Array, model: Any = None, guess: bool = False) -> Array:
        return np.ones(len(X))

    def constant_diagonal(self, model: Any) -> float | None:
        return 1.0


class Precomputed(Kernel):
    """A point is its row of kernel values against the training points."""

    def columns(self, X: Array, rows: Array) -> Array:
        return X[:, rows]

    def diagonal(self, X: Array, model: Any = None, guess: bool = False) -> Array:
        if model is None and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel X must be square, got shape {X.shape}.")
        if model is None or _is_gram(X):
            return np.diag(X)
        if model._diagonal is not None:
            return np.full(len(X), model._diagonal)
        unknown = "This precomputed kernel's k(x, x) varies, and X does not hold it"
        if not (guess and hasattr(model, "_span")):
            raise ValueError(f"{unknown}. Call distance(X, diagonal=...).")
        warnings.warn(
            f"{unknown}, so each point is taken to lie in the span of the training points. That "
            "understates the distance of one that does not. Use distance(X, diagonal=...) or a "
            "kernel function.",
            stacklevel=6,
        )
        return row_squares(X @ model._span)

    def split(self, X: Array, known: Array, new: Array) -> tuple[Array, Array, Array | None]:
        return X[np.ix_(known, known)], X[np.ix_(new, known)], X[new, new]

    def attributes(self, X: Array, landmarks: Array, features: Features) -> dict[str, Any]:
        diagonal = np.diag(X)
        if np.ptp(diagonal) <= 1e-6 * diagonal.max():
            return {"_diagonal": float(diagonal.mean())}
        span = np.zeros((len(X), features.weights.shape[1]))
        span[features.landmarks] = features.weights
        return {"_diagonal": None, "_span": span}

    def expansion(self, X: Array, model: Any) -> Array:
        return X[:, model.landmarks_] @ model.dual_coef_.T


def _is_gram(X: Array) -> bool:
    return X.shape[0] == X.shape[1] and np.allclose(X, X.T, atol=0)


_NAMED = {"linear": None, "poly": Polynomial, "rbf": Gaussian, "precomputed": Precomputed}


def choose_kernel(kernel: Any, gamma: Any, degree: int, coef0: float) -> Kernel | None:
    """None stands for the linear kernel, which needs no features but the data's own."""
    name = "kernel (if not a function)"
    kind = Kernel if callable(kernel) else _NAMED[check_choice(name, kernel, _NAMED)]
    if kind is None:
        return None
    gamma = None if gamma is None else check_number("gamma", gamma, positive=True)
    return kind(kernel, gamma, check_integer("degree", degree, 1), check_number("coef0", coef0))
