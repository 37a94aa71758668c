"""Zones round planes and lines: each is a sandwich."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from .._modeling.checks import Array
from .._modeling.linalg import leading_signs, row_squares
from .._modeling.result import Status
from .._sandwich.deadline import Deadline
from .._sandwich.fitting.search import GAP
from .._sandwich.sandwich import Sandwich
from .._sandwich.slab import Slab
from ._zone import Scan, Zone

_SEARCH: dict[str, Any] = {"tol": 1e-9, "n_init": 4}


def flatness(
    points: Any, *, solver: Any = "auto", method: str = "exact", time_limit: float | None = None
) -> Zone:
    """The narrowest pair of parallel planes that holds the (n, 3) ``points``.

    ``solver`` takes the convex steps. If their certificate does not close, ``"exact"`` goes on
    with a global search; any other ``method`` of ``Slab`` stops there. After ``time_limit``
    seconds the best zone so far is returned.
    """
    deadline = Deadline(time_limit)
    return _slab_zone(Scan(points, "flatness", (3,), 3), solver, method, deadline)


def straightness(
    points: Any, *, solver: Any = "auto", method: str = "exact", time_limit: float | None = None
) -> Zone:
    """The narrowest strip that holds (n, 2) ``points``, or cylinder that holds (n, 3) ones.

    A cylinder's width is its diameter. The options are as for ``flatness``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "straightness", (2, 3), 2)
    if scan.points.shape[1] == 2:
        zone = _slab_zone(scan, solver, method, deadline)
        return replace(zone, direction=np.asarray(zone.normal)[::-1] * [1, -1])
    scan.require_span(1)
    line = Sandwich(1, solver=solver, method=method, time_limit=deadline.left, **_SEARCH)
    found = line.fit(scan.points).distance(scan.points), line.center_, line.components_[0]
    plain = np.sqrt(row_squares(scan.principal[1:].T)), np.zeros(3), scan.axes[0]
    distances, center, direction = min(found, plain, key=lambda each: each[0].max())
    verdict = line.lower_bound_, 2 * plain[0].max(), center, line.result_.status
    return scan.zone(distances, *verdict, signed=False, direction=direction)


def parallelism(
    points: Any, datum: Any, *, solver: Any = "auto", time_limit: float | None = None
) -> Zone:
    """The narrowest pair of planes, parallel to the datum plane, that holds the (n, 3) ``points``.

    The datum plane is the minimum-zone plane of the (m, 3) points ``datum``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "parallelism", (3,), 2)
    base = _datum(datum, solver, deadline)
    heights = scan.points @ base.normal
    width = float(np.ptp(heights))
    zone = scan.zone(heights, width, width, np.zeros(3), base.status, normal=base.normal)
    return _against(zone, base)


def perpendicularity(
    points: Any, datum: Any, *, solver: Any = "auto", time_limit: float | None = None
) -> Zone:
    """The narrowest pair of parallel planes, square to the datum plane, that holds a surface.

    ``points`` (n, 3) are the surface's, and ``datum`` is as for ``parallelism``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "perpendicularity", (3,), 3)
    scan.require_span(2)
    base = _datum(datum, solver, deadline)
    plane = null_space(np.atleast_2d(base.normal))  # seen from above the datum, the zone is a strip
    strip = straightness(scan.points @ plane, solver=solver, time_limit=deadline.left)
    normal = plane @ strip.normal
    verdict = strip.lower_bound, strip.least_squares_width, np.zeros(3), strip.status
    return _against(scan.zone(scan.points @ normal, *verdict, normal=normal), base)


def _datum(points: Any, solver: Any, deadline: Deadline) -> Any:
    scan = Scan(points, "flatness", (3,), 3, name="datum")
    return _slab_zone(scan, solver, "exact", deadline)


def _against(zone: Zone, datum: Zone) -> Zone:
    """Nothing is proved against a datum that is not."""
    if datum.status is Status.OPTIMAL:
        return replace(zone, datum=datum)
    return replace(zone, datum=datum, status=datum.status, lower_bound=0.0)


def _slab_zone(scan: Scan, solver: Any, method: str, deadline: Deadline) -> Zone:
    points, size = scan.points, len(scan.origin)
    scan.require_span(size - 1)
    slab = Slab(solver=solver, method=method, time_limit=deadline.left, **_SEARCH).fit(points)
    normal, plain = _polished(points, slab.normal_), float(np.ptp(scan.principal[-1]))
    if np.ptp(heights := points @ normal) > plain:  # the search was cut short
        (sign,) = leading_signs(scan.axes[-1, :, None])
        normal, heights = sign * scan.axes[-1], sign * scan.principal[-1]
    verdict = slab.lower_bound_, plain, np.zeros(size), slab.result_.status
    return scan.zone(heights, *verdict, normal=normal)


def _polished(points: Array, normal: Array) -> Array:
    """The normal that puts the contact points exactly on the two sides, if that is narrower.

    A part that is just at its tolerance must not fail by a solver's last digits.
    """
    width = np.ptp(heights := points @ normal)
    sides = (points[np.abs(heights - end) <= GAP * width] for end in (heights.min(), heights.max()))
    edges = np.vstack([side - side[0] for side in sides])
    exact = np.linalg.svd(np.vstack([edges, 0 * normal]), full_matrices=False)[2][-1]
    return np.copysign(1, exact @ normal) * exact if np.ptp(points @ exact) < width else normal
