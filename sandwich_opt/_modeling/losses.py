"""Robust losses ρ of a non-negative cost (a squared residual, say), and their weights ρ′."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from .checks import Array, check_choice, check_number, check_schedule

Curve = Callable[[Array], Array]

# φ, φ′, and the usual tuning constant (95% efficient on Gaussian residuals).
_SHAPES: dict[str, tuple[Curve, Curve, float]] = {
    "squared": (lambda u: u, np.ones_like, 1.0),
    "huber": (
        lambda u: np.where(u <= 1, u, 2 * np.sqrt(u) - 1),
        lambda u: 1 / np.sqrt(np.maximum(u, 1)),
        1.345,
    ),
    "cauchy": (np.log1p, lambda u: 1 / (1 + u), 2.385),
    "welsch": (lambda u: -np.expm1(-u), lambda u: np.exp(-u), 2.985),
    "tukey": (
        lambda u: (1 - np.maximum(1 - u, 0) ** 3) / 3,
        lambda u: np.maximum(1 - u, 0) ** 2,
        4.685,
    ),
}
_OTHER_TUNING = 2.5
_MEDIAN_SQUARED_GAUSSIAN = 0.4549


@dataclass(frozen=True)
class Loss:
    """The loss ρ(c) = s·φ(c/s) of a cost c ≥ 0, whose IRLS weight is φ′(c/s).

    Parameters
    ----------
    shape
        φ: ``"squared"``, ``"huber"``, ``"cauchy"``, ``"welsch"``, ``"tukey"``, ``"logistic"``,
        or a concave, non-decreasing NumPy function. Its derivative is taken numerically.
    scale
        s, in the cost's units. None takes it from the median cost.
    schedule
        Multiples of s to anneal through, such as ``(16, 4, 1)``.
    sharpness
        How fast the logistic weight falls at s. In the RLMNN paper's letters, ``scale`` is ϱ
        and ``sharpness`` is ηϱ.
    """

    shape: str | Curve = "cauchy"
    scale: float | None = None
    schedule: Sequence[float] = (1.0,)
    sharpness: float = 4.0

    def __post_init__(self) -> None:
        if not callable(self.shape):
            check_choice("loss (if not a function)", self.shape, [*_SHAPES, "logistic"])
        if self.scale is not None:
            check_number("scale", self.scale, positive=True)
        check_number("sharpness", self.sharpness, positive=True)
        object.__setattr__(self, "schedule", check_schedule("schedule", self.schedule) or (1.0,))

    def __call__(self, costs: Array) -> Array:
        """ρ of each cost."""
        scale = self.scale_for(costs)
        return scale * self._curve(np.asarray(costs) / scale)

    def weight(self, costs: Array) -> Array:
        """ρ′ of each cost."""
        u = np.asarray(costs) / self.scale_for(costs)
        if callable(self.shape):
            low, high = np.maximum(u - 1e-6 * (1 + u), 0), u + 1e-6 * (1 + u)
            return np.maximum(self._curve(high) - self._curve(low), 0) / (high - low)
        if self.shape == "logistic":
            return expit(self.sharpness * (1 - u))
        return _SHAPES[self.shape][1](u)

    def scale_for(self, costs: Array) -> float:
        """The given scale, or else the one that these costs suggest."""
        if self.scale is not None:
            return self.scale
        known = isinstance(self.shape, str) and self.shape in _SHAPES
        tuning = _SHAPES[str(self.shape)][2] if known else _OTHER_TUNING
        typical = float(np.median(costs) or np.mean(costs) or 1.0)
        return tuning**2 * typical / _MEDIAN_SQUARED_GAUSSIAN

    def fixed(self, costs: Array, multiple: float = 1.0) -> "Loss":
        """This loss with its scale frozen, so that a descent has one objective."""
        return replace(self, scale=multiple * self.scale_for(costs), schedule=(1.0,))

    def _curve(self, u: Array) -> Array:
        if callable(self.shape):
            values = np.asarray(self.shape(u), dtype=float)
            if values.shape != u.shape or not np.isfinite(values).all():
                raise ValueError(f"The loss {self.shape!r} must give one finite value per cost.")
            return values
        if self.shape == "logistic":
            a = self.sharpness
            return (softplus(a) - softplus(a * (1 - u))) / a
        return _SHAPES[self.shape][0](u)


def softplus(x: Any) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))  # several times faster than logaddexp


def as_loss(loss: Any) -> Loss:
    """A Loss from a Loss, a name, a function, or None for least squares."""
    return loss if isinstance(loss, Loss) else Loss("squared" if loss is None else loss)
