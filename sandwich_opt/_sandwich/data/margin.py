"""How the points' squared distances r become one objective."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.forms import fill_largest

_SLOP = 1 + 1e-9  # so that 0.05·100 points are five points, whatever the round-off


@dataclass(frozen=True, eq=False)
class Margin:
    """min over t of t + Σ mass·[r − t]₊/ν, after dropping the worst ``trim`` of the mass.

    With ν = 0 that is max r. The masses of all the data sum to 1. A subset keeps its share,
    so it has the same objective whenever it holds the farthest points.
    """

    mass: Array
    nu: float = 0.0
    trim: float = 0.0

    def subset(self, rows: Array) -> "Margin":
        return replace(self, mass=self.mass[rows])

    @property
    def most_outside(self) -> int:
        """How many points can be trimmed or left outside: the lightest ones."""
        if not (share := (self.nu + self.trim) * _SLOP):
            return 0
        return int(np.sum(np.cumsum(np.sort(self.mass[self.mass > 0])) <= share))

    def kept(self, errors: Array) -> Array:
        """Which points survive trimming. Works along the last axis."""
        if not self.trim:
            return np.ones(errors.shape, dtype=bool)
        order = np.argsort(-errors, axis=-1, kind="stable")
        kept = np.empty(errors.shape, dtype=bool)
        np.put_along_axis(kept, order, self.mass[order].cumsum(axis=-1) > self.trim * _SLOP, -1)
        return kept

    def caps(self, errors: Array) -> Array:
        """Upper bounds on the dual weights α: mass/ν, and 0 for trimmed points."""
        caps = np.minimum(self.mass / self.nu, 1) if self.nu else np.sign(self.mass)
        return caps * self.kept(errors) if self.trim else caps

    def weights(self, errors: Array) -> Array:
        """The α that attains the objective αᵀr."""
        return fill_largest(errors, self.caps(errors))

    def value(self, errors: Array) -> float:
        if not self.nu:
            return float((errors * self.caps(errors)).max())
        return float(self.weights(errors) @ errors)

    def threshold(self, errors: Array) -> float:
        """The least t that leaves at most ν of the kept mass outside."""
        if not self.nu:
            return self.value(errors)
        order = np.argsort(-errors)
        outside = np.cumsum((self.mass * self.kept(errors))[order])
        return float(errors[order[min(int(np.sum(outside <= self.nu * _SLOP)), len(order) - 1)]])

    def support(self, errors: Array, resolution: float, carrying: Any = ()) -> Array:
        """The kept points on the margin or beyond it, and those near it that carry weight."""
        edge, carrying = np.sqrt(self.threshold(errors)), np.asarray(carrying, dtype=int)
        touching = np.sqrt(errors) >= edge * (1 - 1e-6) - resolution
        touching[carrying] |= errors[carrying] > 0.98 * edge**2
        return np.flatnonzero(touching & (self.caps(errors) > 0))


def capped_softmax(logits: Array, caps: Array, mass: Array) -> tuple[Array, Array]:
    """α = min(caps, mass·exp(logits − shift)) that sums to 1, and max αᵀlogits − KL(α‖mass).

    Works along the last axis. The caps are 0, 1 or proportional to the mass.
    """
    logits = logits if caps.all() else np.where(caps > 0, logits, -np.inf)
    if (caps == (caps > 0)).all():
        top = logits.max(axis=-1, keepdims=True)
        weights = mass * np.exp(logits - top)
        total = weights.sum(axis=-1, keepdims=True)
        return weights / total, (top + np.log(total))[..., 0]
    # Capping the j largest gives one candidate shift for each j; the true one is the least.
    order = np.argsort(-logits, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = logits + np.log(mass)
        ordered_caps = np.take_along_axis(np.broadcast_to(caps, order.shape), order, -1)
        left = 1 - (ordered_caps.cumsum(axis=-1) - ordered_caps)
        tails = np.logaddexp.accumulate(np.take_along_axis(levels, order, -1)[..., ::-1], axis=-1)
        shifts = np.where(
            (left > 1e-12) & (ordered_caps > 0), tails[..., ::-1] - np.log(left), np.inf
        )
        weights = np.minimum(caps, np.exp(np.minimum(levels - shifts.min(-1, keepdims=True), 0)))
        weights /= weights.sum(axis=-1, keepdims=True)
        gains = np.where(weights > 0, weights * (levels - np.log(weights)), 0)
    return weights, gains.sum(axis=-1)


def into_simplex(alpha: Array, caps: Array) -> Array:
    """A solver's inexact weights, moved exactly into the capped simplex."""
    alpha = np.clip(np.nan_to_num(alpha), 0, caps)
    if alpha.sum() >= 1:
        return alpha / alpha.sum()
    room = caps - alpha
    preferred = np.minimum(room, alpha)  # top up the points that already carry weight
    room = preferred if preferred.sum() >= 1 - alpha.sum() else room
    return alpha + room * min(1, (1 - alpha.sum()) / max(room.sum(), 1e-300))
