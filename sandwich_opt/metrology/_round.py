"""Roundness and sphericity."""

from typing import Any

import numpy as np

from .._modeling.checks import Array
from .._modeling.deadline import Deadline
from .._modeling.linalg import leading_signs
from .._sandwich.data.geometry import Flat
from ._annulus import thinnest_annulus
from ._coverage import Nominal, spread_doubts
from ._errors import round_errors
from ._shell import algebraic_centers, least_squares, radii, thinnest_shell
from ._zone import Scan, Zone


def roundness(
    points: Any,
    *,
    polar: str | None = None,
    axis: Any = None,
    diameter: float | None = None,
    time_limit: float | None = None,
) -> Zone:
    """The narrowest pair of concentric circles that holds the (n, 2) or (n, 3) ``points``.

    Points in 3-D are projected onto their least-squares plane. With ``polar="degrees"`` or
    ``"radians"`` the columns are angle and radius; a data frame need only name them so. The
    circles must be near the nominal ``axis`` and ``diameter``, if those are given.
    """
    deadline, nominal = Deadline(time_limit), Nominal.given(axis, diameter)
    scan = Scan(points, "roundness", 3, polar=polar)
    scan.require_span(2)
    if len(scan.origin) == 2:
        return _zone(scan, 2, nominal, [], None, deadline)
    _, narrow, off = np.ptp(scan.principal, axis=1)
    doubts = []
    if off > 0.1 * narrow:
        doubts.append(
            f"they stray over {off * scan.unit:.3g} from one plane, onto which they were "
            "projected. For a shaft or a ball, measure cylindricity or sphericity"
        )
    normal = scan.axes[2] * leading_signs(scan.axes[2:].T)
    return _zone(scan, 2, nominal, doubts, None, deadline, normal=normal)


def sphericity(
    points: Any,
    *,
    diameter: float | None = None,
    solver: Any = "PIQP",
    time_limit: float | None = None,
) -> Zone:
    """The narrowest pair of concentric spheres that holds the (n, 3) ``points``.

    The options are as for ``cylindricity``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "sphericity", 4)
    scan.require_span(3)
    return _zone(scan, 3, Nominal.given(diameter=diameter), [], solver, deadline)


def _zone(
    scan: Scan,
    size: int,
    nominal: Nominal,
    doubts: list[str],
    solver: Any,
    deadline: Deadline,
    **more: Any,
) -> Zone:
    """In the first ``size`` principal coordinates."""
    principal = scan.principal[:size]
    points, starts = principal.T, _starts(principal.T)
    plain = radii(points, starts[0])
    shell = thinnest_shell(points, principal, starts, solver, thinnest_annulus, deadline)
    doubts = doubts or spread_doubts(principal)
    doubts = doubts or round_errors(scan, shell.core.center, shell.radii.mean())
    doubts += nominal.doubts(more.get("normal", np.eye(3)[2]), 2 * shell.radii.mean() * scan.unit)
    proof = shell.bound, np.ptp(plain), shell.core.center @ scan.axes[:size], shell.status
    diameter = 2 * float(plain.mean())
    return scan.zone(shell.radii, *proof, doubts, least_squares_diameter=diameter, **more)


def _starts(points: Array) -> list[Flat]:
    """The least-squares centre; and the algebraic one, if that is somewhere else."""
    algebraic = Flat(np.zeros((points.shape[1], 0)), algebraic_centers(points))
    fitted, variance = least_squares(points, algebraic)
    apart = np.linalg.norm(fitted.center - algebraic.center) > np.sqrt(variance)
    return [fitted, algebraic] if apart else [fitted]
