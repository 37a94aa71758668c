"""A measured zone, and the points that it is measured from."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_array, check_number
from .._modeling.result import Status
from .._sandwich.fitting.search import GAP
from ._columns import coordinates, sizes_for

_ROUND_OFF = 1e-14  # of the largest coordinate


@dataclass(frozen=True, eq=False)
class Zone:
    """A minimum zone, in the points' units.

    Attributes
    ----------
    kind
        The name of the function that measured it.
    width, lower_bound, status
        The zone's width, a width that no zone can beat, and ``OPTIMAL`` if they meet.
    least_squares_width, least_squares_diameter
        The width of the zone round the least-squares feature, and its diameter if it is round.
    center, normal, direction, radius
        The reference feature, in the middle of the zone: a plane (``center``, ``normal``), a
        line (``center``, ``direction``), a circle or sphere (``center``, ``radius``, and in 3-D
        a circle's ``normal``) or a cylinder (``center``, ``direction``, ``radius``).
    deviations
        Each point's signed distance from that feature. From a line in 3-D it has no sign.
    resolution
        A length below this is round-off.
    datum, datum_rule
        For parallelism and perpendicularity: the datum's flatness zone, and how its plane was set.
    doubts
        Why the points do not determine the feature. If there are any, the part cannot pass.
    """

    kind: str
    width: float
    lower_bound: float
    status: Status
    least_squares_width: float
    center: Array
    deviations: Array = field(repr=False)
    normal: Array | None = None
    direction: Array | None = None
    radius: float | None = None
    least_squares_diameter: float | None = None
    resolution: float = field(default=0.0, repr=False)
    datum: "Zone | None" = field(default=None, repr=False)
    datum_rule: str | None = field(default=None, repr=False)
    doubts: tuple[str, ...] = ()

    @property
    def contacts(self) -> Array:
        """Indices of the points that touch the zone's boundary."""
        edge = self.width / 2 * (1 - 1e-5) - self.resolution
        return np.flatnonzero(np.abs(self.deviations) >= edge)

    def verdict(self, tolerance: float) -> str:
        """``"pass"`` if this zone is within it, ``"fail"`` if none can be, or ``"undecided"``."""
        allowed = check_number("tolerance", tolerance) + self.resolution
        if self.datum is not None and (self.datum.doubts or self.datum.status != "OPTIMAL"):
            return "undecided"
        if self.width <= allowed:
            return "undecided" if self.doubts else "pass"
        return "fail" if self.lower_bound > allowed else "undecided"


class Scan:
    """Checked points, centred and scaled by a power of two, so that their units do not matter."""

    def __init__(
        self, points: Any, kind: str, least: int, name: str = "points", polar: str | None = None
    ) -> None:
        points, self.units = coordinates(points, kind, polar)
        points = check_array(name, points, 2)
        self.kind, self.subject = kind, "points" if name == "points" else f"points of the {name}"
        if points.shape[1] not in (sizes := sizes_for(kind)):
            wanted = " or ".join(map(str, sizes))
            raise ValueError(
                f"{name} must have {wanted} columns for {kind}, got {points.shape[1]}."
            )
        if len(points) < least:
            raise ValueError(
                f"{name} must have at least {least} rows for {kind}, got {len(points)}."
            )
        largest = max(points.max(), -points.min())
        self.unit = float(np.ldexp(1.0, np.frexp(largest)[1] - 1))
        columns = np.divide(points.T, self.unit, order="C")
        self.origin = columns.mean(axis=1)
        columns -= self.origin[:, None]
        self.points, self.resolution = columns.T, _ROUND_OFF * float(largest / self.unit)

    @cached_property
    def axes(self) -> Array:
        """The principal directions as rows, the longest first."""
        spread, axes = np.linalg.eigh(self.points.T @ self.points)
        if spread[1] > 1e-8 * spread[-1]:
            return axes.T[::-1]
        return np.linalg.svd(np.linalg.qr(self.points, mode="r"))[2]  # squaring lost too much

    @cached_property
    def principal(self) -> Array:
        """The coordinates along those directions, one row for each."""
        return self.axes @ self.points.T

    def require_span(self, rank: int) -> None:
        if np.ptp(self.principal[rank - 1]) <= 100 * self.resolution:
            shape = ("coincide", "lie on one line", "lie in one plane")[rank - 1]
            raise ValueError(f"The {self.subject} {shape}, so their {self.kind} is undefined.")

    def zone(
        self,
        values: Array,
        bound: float,
        least_squares_width: float,
        center: Array,
        unfinished: Status,
        doubts: list[str],
        signed: bool = True,
        **feature: Any,
    ) -> Zone:
        """The zone that holds ``values``: heights or radii, or unsigned distances from a line.

        It is ``OPTIMAL`` if the bound proves it, and else ``unfinished``. Each doubt is a warning.
        """
        doubts = [f"The {self.subject} do not determine the feature: {each}." for each in doubts]
        for each in doubts:
            warnings.warn(f"{each} No part can pass on them.", stacklevel=3)
        high = float(values.max())
        low = float(values.min()) if signed else -high
        width, middle = high - low, (high + low) / 2
        resolution = max(self.resolution, _ROUND_OFF * abs(middle))
        proved = width * (1 - GAP) <= bound + resolution
        if "least_squares_diameter" in feature:
            feature["least_squares_diameter"] *= self.unit
            feature["radius"] = middle * self.unit
        elif signed:
            center = center + middle * feature["normal"]
        return Zone(
            self.kind,
            width * self.unit,
            min(bound, width) * self.unit,
            Status.OPTIMAL if proved else Status.CONVERGED if unfinished.ok else unfinished,
            float(least_squares_width) * self.unit,
            (center + self.origin) * self.unit,
            (values - middle) * self.unit,
            resolution=resolution * self.unit,
            doubts=tuple(doubts),
            **feature,
        )
