"""Whether points outline the feature that is meant, and no other. Each doubt is a sentence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_array, check_number

#: An extent below this share of the next larger one may be the form error itself, or probe noise.
NARROW = 0.015
#: The largest form error that a machined part may have, as a share of its length or radius.
FAULTY = 0.1
#: How far a feature may lie from the nominal one: an angle, and a share of the diameter.
TILT, OVERSIZE = np.radians(15), 0.1

_SHAPES = {2: "along one line", 3: "in one plane"}


def spread_doubts(principal: Array, narrow: float = NARROW, first: int = 2) -> list[str]:
    """Points must extend along each row of ``principal``.

    Rows before the ``first`` (counting from 1) may be any amount shorter, as for a long shaft.
    """
    extents = np.ptp(principal, axis=1)
    for rank in range(first, len(extents) + 1):
        if (share := extents[rank - 1] / extents[rank - 2]) <= narrow:
            return [
                f"they lie nearly {_SHAPES[rank]}, and spread across it by only {share:.2%} of "
                "their extent. Measure more of the surface"
            ]
    return []


def plane_doubts(principal: Array) -> list[str]:
    """As ``spread_doubts``, and the points' breadth must not be the bow of one scan line.

    On a single curve, each point lies near the chord between its neighbours along the length.
    """
    length, breadth = np.ptp(principal[:2], axis=1)
    if (doubts := spread_doubts(principal[:2])) or breadth > FAULTY * length:
        return doubts
    x, y = principal[:2, np.argsort(principal[0])]
    shares = (x[1:-1] - x[:-2]) / np.maximum(x[2:] - x[:-2], 1e-300)
    if np.abs(y[1:-1] - y[:-2] - shares * (y[2:] - y[:-2])).max() > breadth / 3:
        return []
    return [
        f"they lie along one line, whose bow of {breadth / length:.1%} of its length may be the "
        "form error itself. Measure more of the surface"
    ]


def angle(a: Array, b: Array) -> float:
    """Between two lines, given by unit vectors."""
    return float(np.arccos(np.abs(np.vdot(a, b)).clip(max=1)))


@dataclass(frozen=True, eq=False)
class Nominal:
    """The feature on the drawing, as far as the user gave it. ``axis`` is a unit vector."""

    axis: Array | None = None
    diameter: float | None = None

    @classmethod
    def given(cls, axis: Any = None, diameter: Any = None, size: int = 3) -> "Nominal":
        if diameter is not None:
            diameter = check_number("diameter", diameter, positive=True)
        return cls(None if axis is None else unit_vector("axis", axis, size), diameter)

    def __bool__(self) -> bool:
        return self.axis is not None or self.diameter is not None

    def doubts(self, axis: Any, diameter: float = 0.0) -> list[str]:
        """How a fitted feature differs from this one."""
        found = []
        if self.axis is not None and (tilt := angle(axis, self.axis)) > TILT:
            found.append(f"its axis is {np.degrees(tilt):.0f}° from the nominal one")
        if self.diameter is not None and abs(diameter / self.diameter - 1) > OVERSIZE:
            found.append(f"its diameter is {diameter:.4g}, and the nominal one {self.diameter:g}")
        return [f"the feature that fits them is not the nominal one: {each}" for each in found]


def unit_vector(name: str, vector: Any, size: int) -> Array:
    if (vector := check_array(name, vector, 1)).shape != (size,) or not vector.any():
        raise ValueError(f"{name} must be a non-zero vector of {size} numbers, got {vector}.")
    vector = vector / np.abs(vector).max()
    return vector / np.linalg.norm(vector)
