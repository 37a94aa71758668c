"""Zones round planes and lines: each is a sandwich."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space

from .._modeling.checks import Array, check_choice
from .._modeling.deadline import Deadline
from .._modeling.linalg import leading_signs, row_squares
from .._modeling.result import Status
from .._sandwich.fitting.search import GAP
from .._sandwich.sandwich import Sandwich
from .._sandwich.slab import Slab
from ._columns import one_unit
from ._coverage import NARROW, Nominal, plane_doubts, spread_doubts
from ._datum import RULES, against, outward_normal, touching_plane
from ._errors import line_errors, plane_errors
from ._zone import Scan, Zone

_SEARCH: dict[str, Any] = {"tol": 1e-9, "n_init": 4}


class _Slab(NamedTuple):
    normal: Array
    lower_bound: float
    least_squares_width: float
    status: Status


def flatness(
    points: Any,
    *,
    axis: Any = None,
    solver: Any = "auto",
    method: str = "exact",
    time_limit: float | None = None,
) -> Zone:
    """The narrowest pair of parallel planes that holds the (n, 3) ``points``.

    ``axis`` is the nominal normal, which the planes' own must be near. It tells a narrow strip
    from one scan line. ``solver`` takes the convex steps. If their certificate does not close,
    ``"exact"`` goes on with a global search; any other ``method`` of ``Slab`` stops there. After
    ``time_limit`` seconds the best zone so far is returned.
    """
    deadline, nominal = Deadline(time_limit), Nominal.given(axis)
    scan = Scan(points, "flatness", 3)
    slab = _slab(scan, solver, method, deadline)
    # A scan line's own bow lies along the normal, so a breadth across the nominal one is real.
    if nominal:
        doubts = spread_doubts(scan.principal[:2], NARROW / 10) + nominal.doubts(slab.normal)
    else:
        doubts = plane_doubts(scan.principal)
    return _zone(scan, slab, doubts or plane_errors(scan))


def straightness(
    points: Any,
    *,
    axis: Any = None,
    solver: Any = "auto",
    method: str = "exact",
    time_limit: float | None = None,
) -> Zone:
    """The narrowest strip that holds (n, 2) ``points``, or cylinder that holds (n, 3) ones.

    A cylinder's width is its diameter. ``axis`` is the line's nominal direction, and the other
    options are as for ``flatness``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "straightness", 2)
    scan.require_span(1)
    nominal, doubts = Nominal.given(axis, size=len(scan.origin)), line_errors(scan)
    if len(scan.origin) == 2:
        slab = _slab(scan, solver, method, deadline)
        direction = slab.normal[::-1] * [1, -1]
        return _zone(scan, slab, doubts + nominal.doubts(direction), direction=direction)
    line = Sandwich(1, solver=solver, method=method, time_limit=deadline.left, **_SEARCH)
    found = line.fit(scan.points).distance(scan.points), line.center_, line.components_[0]
    plain = np.sqrt(row_squares(scan.principal[1:].T)), np.zeros(3), scan.axes[0]
    distances, center, direction = min(found, plain, key=lambda each: each[0].max())
    proof = line.lower_bound_, 2 * plain[0].max(), center, line.result_.status
    doubts += nominal.doubts(direction)
    return scan.zone(distances, *proof, doubts, signed=False, direction=direction)


def parallelism(
    points: Any,
    datum: Any,
    *,
    datum_rule: str = "minimum-zone",
    datum_outward: Any = None,
    solver: Any = "auto",
    time_limit: float | None = None,
) -> Zone:
    """The narrowest pair of planes, parallel to the datum plane, that holds the (n, 3) ``points``.

    The datum plane is fitted to the (m, 3) points ``datum`` by the ``datum_rule``:
    ``"minimum-zone"``, or ``"constrained-least-squares"``, which touches them from outside the
    material. ``datum_outward`` points to that side; by default it is away from ``points``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "parallelism", 2)
    scan.require_span(1)
    base, normal = _datum(datum, scan, datum_rule, datum_outward, solver, deadline)
    width = float(np.ptp(scan.points @ normal))
    slab = _Slab(normal, width, width, base.status)
    return against(_zone(scan, slab, plane_doubts(scan.principal)), base, datum_rule)


def perpendicularity(
    points: Any,
    datum: Any,
    *,
    datum_rule: str = "minimum-zone",
    datum_outward: Any = None,
    solver: Any = "auto",
    time_limit: float | None = None,
) -> Zone:
    """The narrowest pair of parallel planes, square to the datum plane, that holds a surface.

    ``points`` (n, 3) are the surface's, and the datum is as for ``parallelism``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "perpendicularity", 3)
    scan.require_span(2)
    base, normal = _datum(datum, scan, datum_rule, datum_outward, solver, deadline)
    plane = null_space(normal[None])  # seen from above the datum, the zone is a strip
    shadow = Scan(scan.points @ plane, "straightness", 3)
    across, bound, plain, status = _slab(shadow, solver, "exact", deadline)
    slab = _Slab(plane @ across, bound * shadow.unit, plain * shadow.unit, status)
    return against(_zone(scan, slab, plane_doubts(scan.principal)), base, datum_rule)


def _datum(
    points: Any, surface: Scan, rule: str, outward: Any, solver: Any, deadline: Deadline
) -> tuple[Zone, Array]:
    """The datum's flatness zone, and the normal of the datum plane."""
    check_choice("datum_rule", rule, RULES)
    scan = Scan(points, "flatness", 3, name="datum")
    one_unit(scan.units | surface.units, "The surface, with its datum,")
    slab = _slab(scan, solver, "exact", deadline)
    zone = _zone(scan, slab, plane_doubts(scan.principal))
    if rule == "minimum-zone":
        return zone, slab.normal
    touching = touching_plane(scan, outward_normal(zone, surface, outward))
    return zone, touching * np.sign(touching @ slab.normal)


def _slab(scan: Scan, solver: Any, method: str, deadline: Deadline) -> _Slab:
    points = scan.points
    scan.require_span(len(scan.origin) - 1)
    slab = Slab(solver=solver, method=method, time_limit=deadline.left, **_SEARCH).fit(points)
    normal, plain = _polished(points, slab.normal_), float(np.ptp(scan.principal[-1]))
    if np.ptp(points @ normal) > plain:  # the search was cut short
        normal = scan.axes[-1] * leading_signs(scan.axes[-1, :, None])
    return _Slab(normal, slab.lower_bound_, plain, slab.result_.status)


def _zone(scan: Scan, slab: _Slab, doubts: list[str], **more: Any) -> Zone:
    normal, bound, plain, status = slab
    heights = scan.points @ normal
    plain = max(plain, np.ptp(heights))  # they may differ by round-off
    return scan.zone(heights, bound, plain, 0 * normal, status, doubts, normal=normal, **more)


def _polished(points: Array, normal: Array) -> Array:
    """The normal that puts the contact points exactly on the two sides, if that is narrower.

    A part that is just at its tolerance must not fail by a solver's last digits.
    """
    heights = points @ normal
    width = np.ptp(heights)
    sides = (points[np.abs(heights - end) <= GAP * width] for end in (heights.min(), heights.max()))
    edges = np.vstack([side - side[0] for side in sides])
    exact = np.linalg.svd(np.vstack([edges, 0 * normal]), full_matrices=False)[2][-1]
    return np.copysign(1, exact @ normal) * exact if np.ptp(points @ exact) < width else normal
