"""L-BFGS on manifolds and within bounds, with Wolfe's line search (Nocedal and Wright, 7.2)."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._modeling.checks import Array

_ARMIJO, _WOLFE = 1e-2, 0.9  # the share of the slope that a step must gain, and that may remain
_TRIALS = 25
_FIRST_GAIN = 0.05  # the share of the value at which the first step aims
_ROUND_OFF = 1e-14


class Sample(NamedTuple):
    """A function at ``x``. ``gradient`` is the steepest slope that stays in ``lower``, ``upper``.

    ``smooth`` is the gradient of its smooth part, and ``free`` marks what may move (None for all).
    """

    x: Array
    value: float
    gradient: Array
    smooth: Any = None
    free: Any = None
    lower: Any = None
    upper: Any = None
    at: Any = None
    rows: Any = None


class Memory:
    """The last few pairs (s, y), in the compact form of Byrd, Nocedal and Schnabel.

    ``_inverse`` is that of the triangle R, where Rᵢⱼ = sᵢ·yⱼ if pair i is no newer than pair j.
    """

    def __init__(self, count: int, size: int) -> None:
        self._s, self._y = np.zeros((2, count, size))
        self._inverse, self._products = np.zeros((count, count)), np.zeros(count)
        self.count, self._gamma = 0, 1.0

    def add(self, s: Array, y: Array, diagonal: Array) -> None:
        if not (product := s @ y) > 0:
            return
        slot, self.count = self.count % len(self._s), self.count + 1
        self._inverse[slot] = self._inverse[:, slot] = 0
        self._inverse[:, slot] = self._inverse @ (self._s @ y) / -product
        self._inverse[slot, slot], self._products[slot] = 1 / product, product
        self._s[slot], self._y[slot], self._gamma = s, y, product / (y @ (diagonal * y))

    def times(self, gradient: Array, diagonal: Array) -> Array:
        """The inverse Hessian's estimate, which starts from a multiple of the ``diagonal``."""
        shares = self._inverse @ (self._s @ gradient)
        first = self._gamma * diagonal * (gradient - shares @ self._y)
        return first + (self._products * shares - self._y @ first) @ self._inverse @ self._s


def lbfgs(
    function: Callable[[Array], Sample], here: Sample, guess: Any, tol: float, memory: int
) -> Iterator[Sample]:
    """The iterates after ``here``, with no bounds, while they predict over ``tol`` of the value.

    ``guess * gradient`` applies a first estimate of the inverse Hessian.
    """
    pairs = Memory(memory, len(here.x))
    while True:
        direction = -pairs.times(here.gradient, guess)
        predicted = -here.gradient @ direction
        if not pairs.count:  # with no curvature yet, the length is a guess too
            direction *= _FIRST_GAIN * abs(here.value) / (predicted or 1.0)
        elif predicted <= tol * abs(here.value):
            return
        there = line_search(function, here, direction)
        if there is None or there.value >= here.value:
            return
        pairs.add(there.x - here.x, there.gradient - here.gradient, guess)
        here = there
        yield here


def line_search(
    function: Callable[[Array], Sample], here: Sample, direction: Array
) -> Sample | None:
    """A point with enough descent and, if one is soon found, a slope that is less steep."""
    slope, length, low, high, best = here.gradient @ direction, 1.0, 0.0, np.inf, None
    noise = _ROUND_OFF * abs(here.value)
    for _ in range(_TRIALS if slope < 0 else 0):
        x = here.x + length * direction
        trial = function(x if here.free is None else np.clip(x, here.lower, here.upper))
        rise, later = trial.value - here.value, trial.gradient @ direction
        # Where round-off hides the descent, the slopes show it (Hager and Zhang).
        if rise <= _ARMIJO * length * slope or (rise <= noise and later <= -0.8 * slope):
            if later >= _WOLFE * slope or high < np.inf:
                return trial
            best, low, length = trial, length, 4 * length
        elif best is not None:
            break
        else:  # to the least of a parabola
            high, share = length, -slope * length / (2 * (rise - slope * length))
            length = low + (high - low) * (np.clip(share, 0.1, 0.5) if np.isfinite(rise) else 0.25)
    return best
