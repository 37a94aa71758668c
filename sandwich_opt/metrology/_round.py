"""Roundness and sphericity."""

import warnings
from typing import Any

import numpy as np

from .._modeling.checks import Array
from .._modeling.linalg import leading_signs
from .._sandwich.data.geometry import Flat
from .._sandwich.deadline import Deadline
from ._annulus import thinnest_annulus
from ._polar import cartesian
from ._shell import algebraic_centers, least_squares, radii, thinnest_shell
from ._zone import Scan, Zone


def roundness(points: Any, *, polar: str | None = None, time_limit: float | None = None) -> Zone:
    """The narrowest pair of concentric circles that holds the (n, 2) or (n, 3) ``points``.

    Points in 3-D are projected onto their least-squares plane. With ``polar="degrees"`` or
    ``"radians"`` the columns are angle and radius; a data frame need only name them so.
    """
    deadline, (points, notes) = Deadline(time_limit), cartesian(points, polar)
    for note in notes if polar is None else ():
        warnings.warn(note, stacklevel=2)
    scan = Scan(points, "roundness", (2, 3), 3)
    scan.require_span(2)
    if len(scan.origin) == 2:
        return _zone(scan, None, deadline)
    _, narrow, off = np.ptp(scan.principal, axis=1)
    if off > 0.1 * narrow:
        warnings.warn(
            f"The points stray over {off * scan.unit:.3g} from one plane, onto which they were "
            "projected. For a shaft or a ball, measure cylindricity or sphericity.",
            stacklevel=2,
        )
    return _zone(scan, None, deadline, 2, normal=scan.axes[2] * leading_signs(scan.axes[2:].T))


def sphericity(points: Any, *, solver: Any = "PIQP", time_limit: float | None = None) -> Zone:
    """The narrowest pair of concentric spheres that holds the (n, 3) ``points``.

    The options are as for ``cylindricity``.
    """
    deadline, scan = Deadline(time_limit), Scan(points, "sphericity", (3,), 4)
    scan.require_span(3)
    return _zone(scan, solver, deadline)


def _zone(
    scan: Scan, solver: Any, deadline: Deadline, size: int | None = None, **more: Any
) -> Zone:
    """In the first ``size`` principal coordinates."""
    principal = scan.principal[:size]
    points, starts = principal.T, _starts(principal.T)
    plain = radii(points, starts[0])
    shell = thinnest_shell(points, principal, starts, solver, thinnest_annulus, deadline)
    verdict = shell.bound, np.ptp(plain), shell.core.center @ scan.axes[:size], shell.status
    return scan.zone(shell.radii, *verdict, least_squares_diameter=2 * float(plain.mean()), **more)


def _starts(points: Array) -> list[Flat]:
    """The least-squares centre; and the algebraic one, if that is somewhere else."""
    algebraic = Flat(np.zeros((points.shape[1], 0)), algebraic_centers(points))
    fitted, variance = least_squares(points, algebraic)
    apart = np.linalg.norm(fitted.center - algebraic.center) > np.sqrt(variance)
    return [fitted, algebraic][: 1 + apart]
