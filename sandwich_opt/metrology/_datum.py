"""Datum planes: the rules that turn a measured surface into an ideal plane."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import nnls

from .._modeling.checks import Array
from ._coverage import unit_vector
from ._zone import Scan, Zone

#: Each rule, in the words of a record.
RULES = {
    "minimum-zone": "parallel to the datum's minimum zone (the minimax plane of ISO 5459:2011)",
    "constrained-least-squares": "the least-squares plane that touches the datum from outside "
    "the material (Shakarji and Srinivasan; ASME Y14.5.1-2019)",
}


def outward_normal(base: Zone, surface: Scan, outward: Any) -> Array:
    """Out of the material: as the user says, or else away from the toleranced surface."""
    normal = np.asarray(base.normal)
    if outward is not None:
        side = unit_vector("datum_outward", outward, 3) @ normal
        if abs(side) < 0.5:
            raise ValueError(
                f"datum_outward must point off the datum, whose normal is ±{normal.round(3)}."
            )
        return np.sign(side) * normal
    heights = ((surface.points + surface.origin) * surface.unit - base.center) @ normal
    side = heights.max() + heights.min()
    if abs(side) <= 0.5 * np.ptp(heights) + 10 * base.width:
        raise ValueError(
            "The surface does not lie to one side of the datum, so it does not show where the "
            "material is. Give datum_outward."
        )
    return -np.sign(side) * normal


def touching_plane(datum: Scan, outward: Array) -> Array:
    """The normal of the plane of least Σ d² for which every depth d below it is at least 0.

    Let Q span the affine functions on the datum, and e be the heights' least-squares residuals.
    That is min ‖y‖ subject to Qy ≥ e, a least-distance program, whose dual is non-negative least
    squares. Depths run along ``outward``, which is right to second order in the small tilt.
    """
    plane, heights = null_space(outward[None]), datum.points @ outward
    Q, R = np.linalg.qr(np.column_stack([datum.points @ plane, np.ones(len(heights))]))
    fitted = heights @ Q
    residuals = heights - Q @ fitted
    scale = float(np.linalg.norm(residuals)) or 1.0
    dual = np.vstack([Q.T, residuals / scale])
    left = dual @ nnls(dual, np.eye(4)[3])[0] - np.eye(4)[3]
    normal = outward - plane @ np.linalg.solve(R, fitted - scale * left[:3] / left[3])[:2]
    return normal / np.linalg.norm(normal)


def against(zone: Zone, datum: Zone, rule: str) -> Zone:
    """Nothing is proved against a datum that is not."""
    zone = replace(zone, datum=datum, datum_rule=rule, doubts=zone.doubts + datum.doubts)
    if datum.status != "OPTIMAL":
        return replace(zone, status=datum.status, lower_bound=0.0)
    return zone
