"""Minimum-zone form errors: flatness, straightness and roundness.

A zone is the region between two parallel planes, two parallel lines or two concentric circles,
or inside a cylinder. The minimum zone is the narrowest that holds every point.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_array
from .._modeling.linalg import row_squares
from .._modeling.result import Status
from .._sandwich.sandwich import Sandwich
from .._sandwich.search import GAP
from .._sandwich.slab import Slab
from ._annulus import least_squares_center, thinnest_annulus

__all__ = ["Zone", "flatness", "roundness", "straightness"]


@dataclass(frozen=True, eq=False)
class Zone:
    """A minimum zone, in the points' units.

    Attributes
    ----------
    kind
        ``"flatness"``, ``"straightness"`` or ``"roundness"``.
    width, lower_bound, status
        The zone's width, a width that no zone can beat, and ``OPTIMAL`` if they meet.
    least_squares_width
        The width of the zone round the least-squares feature.
    center, normal, direction, radius
        The reference feature, in the middle of the zone: a plane (``center``, ``normal``), a
        line (``center``, ``direction``) or a circle (``center``, ``radius``).
    deviations
        Each point's signed distance from that feature. Round an axis in 3-D it has no sign.
    contacts
        Indices of the points that touch the zone's boundary.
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

    @property
    def contacts(self) -> Array:
        """Indices of the points that touch the zone's boundary."""
        return np.flatnonzero(np.abs(self.deviations) >= self.width / 2 * (1 - 1e-5))


def _check_points(points: Any, what: str, columns: tuple[int, ...], least: int) -> Array:
    points = check_array("points", points, 2)
    if points.shape[1] not in columns:
        wanted = " or ".join(map(str, columns))
        raise ValueError(f"points must have {wanted} columns for {what}, got {points.shape[1]}.")
    if len(points) < least:
        raise ValueError(f"points must have at least {least} rows for {what}, got {len(points)}.")
    return points


def _least_squares(points: Array, rank: int, what: str) -> Array:
    """Residuals from the least-squares flat: signed heights, or vectors round an axis."""
    centred = np.ascontiguousarray(points.T)
    centred = centred - centred.mean(axis=1, keepdims=True)
    coordinates = np.linalg.eigh(centred @ centred.T)[1].T[::-1] @ centred
    if np.ptp(coordinates[rank - 1]) <= 1e-12 * np.abs(points).max():
        shape = "lie on one line" if rank == 2 else "coincide"
        raise ValueError(f"The points {shape}, so their {what} is undefined.")
    return coordinates[rank:].T


def _polished(points: Array, normal: Array) -> Array:
    """The normal that puts the contact points exactly on the two sides, if that is narrower.

    A part that is just at its tolerance must not fail by a solver's last digits.
    """
    width = np.ptp(heights := points @ normal)
    sides = (points[np.abs(heights - end) <= GAP * width] for end in (heights.min(), heights.max()))
    edges = np.vstack([side - side[0] for side in sides])
    exact = np.linalg.svd(np.vstack([edges, 0 * normal]), full_matrices=False)[2][-1]
    return np.copysign(1, exact @ normal) * exact if np.ptp(points @ exact) < width else normal


def _slab_zone(points: Array, kind: str, solver: Any, method: str) -> Zone:
    least_squares = float(np.ptp(_least_squares(points, points.shape[1] - 1, kind)))
    slab = Slab(solver=solver, method=method, tol=1e-9, n_init=4).fit(points)
    normal = _polished(centred := points - slab.center_, slab.normal_)
    heights = centred @ normal
    middle, width = (heights.max() + heights.min()) / 2, float(np.ptp(heights))
    return Zone(
        kind,
        width,
        min(slab.lower_bound_, width),
        slab.result_.status,
        least_squares,
        slab.center_ + middle * normal,
        heights - middle,
        normal=normal,
        direction=normal[::-1] * [1, -1] if points.shape[1] == 2 else None,
    )


def flatness(points: Any, *, solver: Any = "auto", method: str = "exact") -> Zone:
    """The narrowest pair of parallel planes that holds the (n, 3) ``points``.

    ``solver`` takes the convex steps. If their certificate does not close, ``"exact"`` goes on
    with a global search; any other ``method`` of ``Slab`` stops there.
    """
    return _slab_zone(_check_points(points, "flatness", (3,), 3), "flatness", solver, method)


def straightness(points: Any, *, solver: Any = "auto", method: str = "exact") -> Zone:
    """The narrowest strip that holds (n, 2) ``points``, or cylinder that holds (n, 3) ones.

    A cylinder's width is its diameter. ``solver`` and ``method`` are as for ``flatness``.
    """
    points = _check_points(points, "straightness", (2, 3), 2)
    if points.shape[1] == 2:
        return _slab_zone(points, "straightness", solver, method)
    least_squares = 2 * float(np.sqrt(row_squares(_least_squares(points, 1, "straightness")).max()))
    line = Sandwich(1, solver=solver, method=method, tol=1e-9, n_init=4).fit(points)
    return Zone(
        "straightness",
        line.thickness_,
        line.lower_bound_,
        line.result_.status,
        least_squares,
        line.center_,
        line.distance(points),
        direction=line.components_[0],
    )


def roundness(points: Any) -> Zone:
    """The narrowest pair of concentric circles that holds the (n, 2) ``points``."""
    points = _check_points(points, "roundness", (2,), 3)
    origin = points.mean(axis=0)
    points = points - origin
    spread = np.linalg.svd(points, compute_uv=False)
    if spread[1] <= 1e-10 * spread[0]:
        raise ValueError("The points lie on one line, so their roundness is undefined.")
    pilot = least_squares_center(points)
    center, bound = thinnest_annulus(points, pilot)
    radii = np.linalg.norm(points - center, axis=1)
    width, radius = float(np.ptp(radii)), float(radii.max() + radii.min()) / 2
    proved = width * (1 - GAP) <= bound + 1e-14 * radius
    return Zone(
        "roundness",
        width,
        min(bound, width),
        Status.OPTIMAL if proved else Status.MAX_ITER,
        float(np.ptp(np.linalg.norm(points - pilot, axis=1))),
        center + origin,
        radii - radius,
        radius=radius,
    )
