"""The kernels. Each knows what a fitted model must keep, and how to use that on new points."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._modeling.blocks import blocks
from .._modeling.checks import Array, check_choice, check_finite, check_integer, check_number
from .._modeling.linalg import row_squares
from .margin import Margin
from .task import middle


@dataclass(frozen=True)
class Kernel:
    """k(a, b) from the user's ``function``: of two matrices, or of two rows."""

    function: Any
    gamma: Any
    degree: int
    coef0: float

    def __call__(self, a: Array, b: Array) -> Array:
        try:
            values = np.asarray(self.function(a, b), dtype=float)
        except (ValueError, TypeError):
            values = np.zeros(0)
        if values.shape != (len(a), len(b)):
            values = np.array([[self.function(x, y) for y in b] for x in a], dtype=float)
        if values.shape != (len(a), len(b)):
            raise ValueError("kernel must map arrays of m and n rows to an (m, n) matrix.")
        check_finite("The kernel's matrix", values)
        return values

    def tuned(self, X: Array, margin: Margin) -> "Kernel":
        """Checked, and with γ = 1/mean ‖x‖² unless it was given."""
        squares = row_squares(X)
        size = float(np.average(squares, weights=margin.mass * margin.kept(squares)))
        check_integer("degree", self.degree, 1)
        check_number("coef0", self.coef0)
        gamma = 1 / (size or 1.0) if self.gamma is None else self.gamma
        return replace(self, gamma=check_number("gamma", gamma, positive=True))

    def columns(self, X: Array, rows: Array) -> Array:
        return self(X, X[rows])

    def diagonal(self, X: Array, model: Any = None) -> Array:
        """k(x, x), for the training points or for a fitted ``model``'s new ones."""
        parts = np.array_split(X, -(-len(X) // 64))
        return np.concatenate([np.diag(self(part, part)) for part in parts])

    def attributes(self, X: Array, landmarks: Array) -> dict[str, Any]:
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

    def tuned(self, X: Array, margin: Margin) -> Kernel:
        return super().tuned(X - middle(X, margin), margin)

    def diagonal(self, X: Array, model: Any = None) -> Array:
        return np.ones(len(X))


class Precomputed(Kernel):
    """A point is its row of kernel values against the training points."""

    def tuned(self, X: Array, margin: Margin) -> Kernel:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel X must be square, got shape {X.shape}.")
        return self

    def columns(self, X: Array, rows: Array) -> Array:
        return X[:, rows]

    def diagonal(self, X: Array, model: Any = None) -> Array:
        if model is None or (X.shape[0] == X.shape[1] and np.allclose(X, X.T, atol=0)):
            return np.diag(X)
        if model._diagonal is None:
            raise ValueError(
                "This precomputed kernel's k(x, x) varies, and X does not hold it. "
                "Call distance(X, diagonal=...)."
            )
        return np.full(len(X), model._diagonal)

    def attributes(self, X: Array, landmarks: Array) -> dict[str, Any]:
        constant = np.ptp(diagonal := np.diag(X)) <= 1e-6 * diagonal.max()
        return {"_diagonal": float(diagonal.mean()) if constant else None}

    def expansion(self, X: Array, model: Any) -> Array:
        return X[:, model.landmarks_] @ model.dual_coef_.T


_NAMED = {"linear": None, "poly": Polynomial, "rbf": Gaussian, "precomputed": Precomputed}


def choose_kernel(kernel: Any, gamma: Any, degree: int, coef0: float) -> Kernel | None:
    """None stands for the linear kernel, which needs no features but the data's own."""
    name = "kernel (if not a function)"
    kind = Kernel if callable(kernel) else _NAMED[check_choice(name, kernel, _NAMED)]
    return kind(kernel, gamma, degree, coef0) if kind else None
