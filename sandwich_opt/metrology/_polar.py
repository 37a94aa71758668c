"""Traces of angle and radius."""

import re
from typing import Any

import numpy as np

from .._modeling.checks import check_array, check_choice

_DEGREES, _RADIANS = {"deg", "degs", "degree", "degrees", "°"}, {"rad", "rads", "radian", "radians"}
_ANGLE = {"angle", "angles", "ang", "theta", "phi", "azimuth", "winkel", "θ", "φ"} | _DEGREES
_RADIUS = {"radius", "radii", "radial", "r", "rho", "ρ"}
_TURN = 2 * np.pi * 1.01


def polar_columns(names: Any) -> list[int]:
    """The positions of the angle and the radius, if the names give one of each."""
    words = [_words(name) for name in names]
    radius = [j for j, each in enumerate(words) if each & _RADIUS and not each & _ANGLE]
    angle = [j for j, each in enumerate(words) if each & (_ANGLE | _RADIANS) and j not in radius]
    if len(angle) == 2 and not radius:  # beside an angle, "rad" is short for radius
        radius = [j for j in angle if "rad" in words[j] and not words[j] & _ANGLE]
        angle = [j for j in angle if j not in radius]
    return angle + radius if len(angle) == len(radius) == 1 else []


def _words(name: Any) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return set(re.findall(r"[^\W\d_]+|°", spaced.lower()))


def cartesian(points: Any, polar: str | None) -> tuple[Any, list[str]]:
    """x, y and any third column, with a note on how they were read; other points as they are."""
    names = list(getattr(points, "columns", ()))
    if not (found := polar_columns(names)) and polar is None:
        if angles := [str(name) for name in names if _words(name) & _ANGLE]:
            raise ValueError(
                f"The column {angles[0]} is named like an angle, but the columns are not one angle "
                "and one radius. Convert the points to x, y and z, or rename the columns."
            )
        return points, []
    values = check_array("points", points, 2)
    angle, radius = found or (0, 1)
    if values.shape[1] < 2:
        raise ValueError("A polar trace needs two columns: the angle and the radius.")
    turns, radii = values[:, angle], values[:, radius]
    unit = polar or _unit(_words(names[angle]), float(np.ptp(turns)), float(np.abs(turns).max()))
    if radii.min() < 0:
        raise ValueError(
            f"A radius is negative, {radii.min():g}. If the trace holds deviations, add the "
            "nominal radius to them."
        )
    if check_choice("polar", unit, ("degrees", "radians")) == "degrees":
        turns = np.radians(turns)
    rest = np.delete(values, [angle, radius], axis=1)
    titles = [str(names[j]) if names else f"column {j + 1}" for j in (angle, radius)]
    note = f"read as a polar trace: {titles[0]} is the angle in {unit}, and {titles[1]} the radius"
    return np.column_stack([radii * np.cos(turns), radii * np.sin(turns), rest]), [note]


def _unit(words: set[str], span: float, largest: float) -> str:
    if words & (_DEGREES | _RADIANS):
        return "degrees" if words & _DEGREES else "radians"
    if span <= _TURN and largest <= 2 * _TURN:
        return "radians"
    if largest > 4 * _TURN:
        return "degrees"
    raise ValueError(
        f"Angles up to {largest:g} may be degrees or radians. Name the unit in the header, as in "
        "angle_deg, or set polar."
    )
