"""Form and orientation errors of measured points, as minimum zones.

A zone is the region between two parallel planes or lines, between two concentric circles,
spheres or cylinders, or inside one cylinder. The minimum zone is the narrowest that holds every
point.
"""

from ._cylinder import cylindricity
from ._flat import flatness, parallelism, perpendicularity, straightness
from ._round import roundness, sphericity
from ._zone import Zone

__all__ = [
    "Zone",
    "cylindricity",
    "flatness",
    "parallelism",
    "perpendicularity",
    "roundness",
    "sphericity",
    "straightness",
]
