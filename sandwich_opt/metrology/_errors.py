"""The rule for a pass: the points could have shown each low-order error of their feature.

An error is a shape over the surface, of which the fit absorbs a part. What is left at the points
is held against what is left on the surface between them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._modeling.checks import Array
from .._modeling.linalg import complete
from .._sandwich.data.geometry import Flat
from ._coverage import NARROW
from ._zone import Scan

_SHOWN = 0.1  # the least share of an error that the points must show
_PLACES, _BETWEEN, _SAMPLE = 48, 400, 5000
#: Plans up to these sizes are spot checks, such as a plate's corners. They show one shape of the
#: second order, if each point can show its own error.
_SPOT_CHECK = {"plane": 8, "ring": 4}
_RINGS_OF_FOUR = 16  # up to so many places on a cylinder need show ovality in one direction only

#: From directions, as columns, to an error's shape for each.
Shapes = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Probing:
    """``spots`` on the ideal surface, of which the first ``count`` were probed.

    ``fit`` has a column for each unknown of the feature: how it moves the surface at each spot.
    """

    scan: Scan
    spots: Array
    count: int
    fit: Array

    def shares(self, shapes: Array) -> Array:
        """How much of each column the probed spots show."""
        shown = _residuals(self.fit[: self.count], shapes[: self.count])
        return np.ptp(shown, axis=0) / np.ptp(_residuals(self.fit, shapes), axis=0).clip(1e-12)

    def oriented(self, shapes: Shapes, size: int, worst: bool = True) -> Array:
        """The error that shows least, or else most, by a search in ever smaller clouds."""
        rng, best = np.random.default_rng(0), np.zeros((size, 1))
        for spread in (1, 0.1, 0.01):
            trials = best + spread * rng.standard_normal((size, 100 * size**2))
            trials /= np.linalg.norm(trials, axis=0)
            shares = self.shares(shapes(trials))
            best = trials[:, [shares.argmin() if worst else shares.argmax()]]
        return shapes(best)[:, 0]

    def lone(self, count: int) -> Array:
        """Those of the first spots that the fit follows, whatever their error: leverage 1."""
        kept = _residuals(self.fit[:count], np.eye(count)).diagonal()
        return np.flatnonzero(kept < _SHOWN**2)

    def doubts(self, errors: dict[str, Array]) -> list[str]:
        """The first error that would stay hidden, and where it would show most."""
        for name, shape in errors.items():
            if self.shares(shape[:, None])[0] < _SHOWN:
                absorbed = np.linalg.lstsq(self.fit[: self.count], shape[: self.count])[0]
                spot = int(np.abs(shape - self.fit @ absorbed).argmax())
                return [f"they could not show {name}. Probe also near {self._position(spot)}"]
        return [
            f"the one at {self._position(spot)} alone fixes a tilt or a size, so it could not "
            "show its own error. Probe more of that side"
            for spot in self.lone(self.count)[:1]
        ]

    def _position(self, spot: int) -> str:
        scan = self.scan
        point = (self.spots[spot] @ scan.axes[: self.spots.shape[1]] + scan.origin) * scan.unit
        digits = max(2 - int(np.log10(np.ptp(self.spots[:, 0]) * scan.unit)), 0)
        return f"({', '.join(f'{each:z.{digits}f}' for each in point)})"


def line_errors(scan: Scan) -> list[str]:
    spots, count = _spots(scan.principal[:1])
    plan = Probing(scan, spots, count, _affine(spots))
    return plan.doubts({"a bow": _scaled(spots)[:, 0] ** 2})


def plane_errors(scan: Scan) -> list[str]:
    spots, count = _spots(scan.principal[:2])
    plan, extents = Probing(scan, spots, count, _affine(spots)), np.ptp(spots, axis=0)
    if count <= _SPOT_CHECK["plane"] and not plan.lone(min(count, 4)).size:
        return []  # the outermost four are spread as corners are

    def twists(directions: Array) -> Array:
        x, y = _unit(directions.T / extents).T
        return (spots @ np.array([x, y])) * (spots @ np.array([-y, x])) / extents.prod()

    errors = {"a twist": plan.oriented(twists, 2)}
    if (extents[1] / extents[0]) ** 2 > _SHOWN:
        errors["a bow"] = plan.oriented(_squares(spots), 2)
    else:  # a bow grows as the span squared, so little of one fits across a strip
        errors["a bow"] = _scaled(spots)[:, 0] ** 2
    return plan.doubts(errors)


def round_errors(scan: Scan, center: Array, radius: float) -> list[str]:
    """Of a circle or a sphere."""
    spots, count = _spots(scan.principal[: len(center)])
    spots = _near_surface(spots, count, spots - center, radius)
    normals = _unit(spots - center)
    plan = Probing(scan, center + radius * normals, count, _affine(normals))
    if len(center) == 2 and count == _SPOT_CHECK["ring"]:
        return plan.doubts({})
    name = "ovality" if len(center) == 2 else "flattening"
    return plan.doubts({name: plan.oriented(_squares(normals), len(center))})


def cylinder_errors(scan: Scan, core: Flat, radius: float) -> list[str]:
    spots, count = _spots(scan.principal)
    across = complete(core.basis, 3)[:, 1:]
    spots = _near_surface(spots, count, (spots - core.center) @ across, radius)
    along = (spots - core.center) @ core.basis
    normals, heights = _unit((spots - core.center) @ across), _scaled(along)
    spots = core.center + along @ core.basis.T + radius * normals @ across.T
    shifts, tilts = _affine(normals), heights * normals
    plan = Probing(scan, spots, count, np.hstack([shifts, tilts]))
    upright = Probing(scan, spots, count, shifts)
    ovality = plan.oriented(_squares(normals), 2, worst=count > _RINGS_OF_FOUR)
    errors = {"taper": heights[:, 0], "ovality": ovality}
    tilt = upright.oriented(lambda directions: heights * (normals @ directions), 2)
    return plan.doubts(errors) or upright.doubts({"a tilt of the axis": tilt})


def _spots(principal: Array) -> tuple[Array, int]:
    """Separate places among the points, the outermost first, and then spots between them.

    Farthest-point traversal counts a place once, however often it was probed.
    """
    rng, total = np.random.default_rng(0), principal.shape[1]
    some = rng.choice(total, min(total, _SAMPLE), replace=False)
    points = principal[:, np.r_[principal.argmin(axis=1), principal.argmax(axis=1), some]].T
    scaled, chosen = _scaled(points), [0]
    apart = np.linalg.norm(scaled - scaled[0], axis=1)
    while len(chosen) < _PLACES and apart.max() > NARROW:
        chosen.append(int(apart.argmax()))
        apart = np.minimum(apart, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
    first, second = points[rng.choice(chosen, (2, _BETWEEN))]
    between = first + rng.random((_BETWEEN, 1)) * (second - first)
    return np.vstack([points[chosen], between]), len(chosen)


def _near_surface(spots: Array, count: int, offsets: Array, radius: float) -> Array:
    """The middle of a long chord would be projected far outside the band that was probed."""
    is_near = np.linalg.norm(offsets, axis=1) > radius / 2
    return spots[is_near | (np.arange(len(spots)) < count)]


def _squares(spots: Array) -> Shapes:
    """(d·x)² is a plane's bow, a ring's ovality and a sphere's flattening, along d."""
    return lambda directions: (_scaled(spots) @ directions) ** 2


def _residuals(fit: Array, shapes: Array) -> Array:
    return shapes - fit @ (np.linalg.pinv(fit, rcond=1e-10) @ shapes)


def _affine(spots: Array) -> Array:
    return np.column_stack([np.ones(len(spots)), _scaled(spots)])


def _scaled(spots: Array) -> Array:
    return (spots - spots.mean(axis=0)) / np.ptp(spots, axis=0).clip(1e-300)


def _unit(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
