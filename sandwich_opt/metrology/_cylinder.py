"""Cylindricity: starts from many directions, convex steps, and a branch and bound on the axis."""

from functools import partial
from typing import Any

import numpy as np

from .._modeling.boxes import Boxes
from .._modeling.checks import Array
from .._modeling.deadline import Deadline
from .._modeling.linalg import complete, leading_signs, row_squares
from .._sandwich.data.geometry import Flat
from .._sandwich.fitting.search import GAP
from ._annulus import lift, widths
from ._coverage import FAULTY, TILT, Nominal, angle, spread_doubts
from ._errors import cylinder_errors
from ._shell import Shell, algebraic_centers, least_squares, radii, thinnest_shell
from ._zone import Scan, Zone

_SAMPLE, _DIRECTIONS, _FITS, _STARTS = 400, 400, 8, 3
_MAX_BOXES = 40_000
_SPARE, _LARGE = 120, 200_000  # further batches of boxes in all, for a scan of fewer points
_FEW = 12  # points; on fewer, some wrong cylinder often fits by chance


def cylindricity(
    points: Any,
    *,
    axis: Any = None,
    diameter: float | None = None,
    solver: Any = "PIQP",
    time_limit: float | None = None,
) -> Zone:
    """The narrowest pair of coaxial cylinders that holds the (n, 3) ``points``.

    A nominal ``axis`` (a direction) or ``diameter`` says which cylinder is meant, where several
    fit. The zone is then the narrowest near that one; its axis and its size are still free.
    ``solver`` takes the convex steps, and a global search follows. A QP solver keeps more digits
    of a thin zone than a conic one.
    """
    deadline, nominal = Deadline(time_limit), Nominal.given(axis, diameter)
    scan = Scan(points, "cylindricity", 5)
    scan.require_span(3)
    points, count = scan.principal.T, min(len(scan.points), _SAMPLE)
    sample = points[np.random.default_rng(0).choice(len(points), count, replace=False)]

    def differences(core: Flat) -> list[str]:
        size = 2 * radii(sample, core).mean() * scan.unit
        return nominal.doubts(core.basis.T @ scan.axes, size)

    def admits(core: Flat) -> bool:
        return not nominal or (_is_cylinder(radii(sample, core)) and not differences(core))

    fits = _local_fits(sample, [] if nominal.axis is None else [scan.axes @ nominal.axis])
    fits = [fit for fit in fits if admits(fit[0])] or fits
    starts = _starts(points, fits)
    spare = iter(range(_SPARE if len(points) < _LARGE else 0))  # else keep pace with flatness
    cone = TILT if nominal else np.pi / 2
    prove = partial(_search_axes, cone=cone, deadline=deadline, spare=spare)
    shell = thinnest_shell(points, scan.principal, starts, solver, prove, deadline, admits)
    if np.ptp(scan.principal[2]) < np.ptp(shell.radii):
        raise ValueError(
            "A flat slab fits the points better than any cylinder that was found. For a single "
            "ring, measure roundness."
        )
    doubts = differences(shell.core) or spread_doubts(scan.principal, first=3)
    doubts = doubts or _rivals(scan, sample, shell, [core for core, _ in fits])
    doubts = doubts or cylinder_errors(scan, shell.core, shell.radii.mean())
    along, center = scan.axes.T @ shell.core.basis, shell.core.center @ scan.axes
    plain = radii(points, starts[0])
    return scan.zone(
        shell.radii,
        shell.bound,
        np.ptp(plain),
        center - along @ (center @ along),
        shell.status,
        doubts,
        direction=along[:, 0] * leading_signs(along),
        least_squares_diameter=2 * float(plain.mean()),
    )


def _is_cylinder(r: Array) -> bool:
    return bool(np.ptp(r) <= FAULTY * r.mean())


def _rivals(scan: Scan, sample: Array, shell: Shell, cores: list[Flat]) -> list[str]:
    """A doubt if the points may as well come from a cylinder on another axis.

    That is so if it fits about as closely. It is also so if it could be a faulty part, unless
    many points surround the narrowest cylinder clearly better.
    """
    width, few = np.ptp(shell.radii), len(np.unique(sample, axis=0)) < _FEW
    if not _is_cylinder(shell.radii):
        return ["the narrowest zone is so wide for its radius that they outline no cylinder"]

    def surrounded(core: Flat) -> float:
        outline = (sample - sample.mean(axis=0)) @ complete(core.basis, 3)[:, 1:]
        wide, narrow = np.linalg.svd(outline, compute_uv=False)
        return float(narrow / wide)

    for core in (each for each in cores if angle(each.basis, shell.core.basis) > TILT / 3):
        r = radii(sample, core)
        close = np.ptp(r) <= 2 * width + 1e3 * scan.resolution
        likely = few or surrounded(core) > 0.9 * surrounded(shell.core)
        if close or (likely and _is_cylinder(r)):
            along = scan.axes.T @ core.basis
            return [
                f"they also fit a cylinder of diameter {2 * r.mean() * scan.unit:.4g} along "
                f"{((along[:, 0] * leading_signs(along)).round(2) + 0).tolist()}, within "
                f"{np.ptp(r) * scan.unit:.3g}. Give the nominal axis or diameter, or measure more "
                "sections"
            ]
    return []


def _frames(polar: Array, azimuth: Array) -> Array:
    """For each direction, columns that run across it, across it again, and along it."""
    sin, cos, east, north = np.sin(polar), np.cos(polar), np.cos(azimuth), np.sin(azimuth)
    rows = [
        [cos * east, cos * north, -sin],
        [-north, east, 0 * sin],
        [sin * east, sin * north, cos],
    ]
    return np.array(rows).T


def _local_fits(sample: Array, nominal: list[Array]) -> list[tuple[Flat, float]]:
    """Local least-squares axes, each with its variance, the best first.

    They descend from any nominal axis, from the principal axes, and from the directions that
    show the roundest outline.
    """
    turns, mean = np.arange(_DIRECTIONS) + 0.5, sample.mean(axis=0)
    frames = _frames(np.arccos(turns / _DIRECTIONS), turns * np.pi * (3 - np.sqrt(5)))
    given = [complete(axis[:, None], 3)[:, ::-1] for axis in (*nominal, *np.eye(3))]
    frames = np.concatenate([given, frames])
    seen = (sample - mean) @ frames[:, :, :2]
    centers = algebraic_centers(seen)
    chosen = list(range(len(given)))
    for i in np.argsort(np.sqrt(row_squares(seen - centers[:, None])).std(axis=1)):
        nearest = np.abs(frames[chosen, :, 2] @ frames[i, :, 2]).max()
        if nearest < (0.98 if len(chosen) > len(given) else 1):
            chosen.append(i)
        if len(chosen) >= _FITS * (3 if len(sample) < 30 else 1):
            break
    guesses = [Flat(frames[i, :, 2:], mean + frames[i, :, :2] @ centers[i]) for i in chosen]
    guesses.append(_leaning(sample))
    return sorted((least_squares(sample, guess, 30) for guess in guesses), key=lambda fit: fit[1])


def _starts(points: Array, fits: list[tuple[Flat, float]]) -> list[Flat]:
    """The least-squares axis, then other local ones that are nearly as good."""
    starts = [least_squares(points, fits[0][0])[0]]
    for core, variance in fits[1:]:
        if variance < 4 * fits[0][1] and all(abs(core.basis.T @ s.basis) < 0.999 for s in starts):
            starts.append(core)
    return starts[:_STARTS]


def _leaning(points: Array) -> Flat:
    """For a long shaft: a linear fit of circles whose centre c + tz drifts along the first axis."""
    z, across = points[:, :1] / np.abs(points[:, 0]).max(), points[:, 1:]
    terms = np.hstack([2 * across, 2 * across * z, z ** np.arange(3)])
    center, drift = np.linalg.lstsq(terms, row_squares(across))[0][:4].reshape(2, 2)
    axis = np.append(np.abs(points[:, 0]).max(), drift)
    return Flat(axis[:, None] / np.linalg.norm(axis), np.append(0, center))


def _search_axes(
    points: Array, best: Flat, cone: float, deadline: Deadline, spare: Any
) -> tuple[Flat, float]:
    """Branch and bound in polar angles about the best axis, up to the angle ``cone`` from it.

    Seen along an axis the zone is an annulus, which is found exactly for a few points. Turning
    the axis within a box moves them a little, and narrows the annulus by at most twice that.
    """
    world, origin = complete(best.basis, 3)[:, ::-1], points.mean(axis=0)
    local, r = (points - origin) @ world, radii(points, best)
    width, order = float(np.ptp(r)), np.argsort(-np.abs(r - (r.max() + r.min()) / 2))
    working = np.union1d(order[:24], np.append(local.argmin(axis=0), local.argmax(axis=0)))
    held = 7 if len(points) < 2 * _FEW else 6  # points behind a box's bound; few points often tie
    half = np.array([cone / 2, np.pi / 4])
    middles = np.column_stack([np.ones(4), np.arange(1, 8, 2)]) * half
    boxes, noise = Boxes(middles, half, np.resize(order, held)), 1e-14 * r.max()
    while boxes.bound < (enough := width * (1 - GAP / 2) - noise):
        if (boxes.visited > _MAX_BOXES and next(spare, None) is None) or not deadline.allows(0):
            break
        angles, halves, rows = boxes.take()
        frames = _frames(*angles.T)
        moved, costs = _movement(local[rows], frames, angles[:, 0], halves)
        own, seen = local[rows] @ frames[:, :, :2], local[working] @ frames[:, :, :2]
        normals, least = _annuli(own)
        heights, others = ((lift(each) @ normals.mT)[..., 0] for each in (own, seen))
        rows = _exchange(rows, working, heights, others)
        reached = widths(seen, normals)[:, 0]
        i = reached.argmin()
        u = normals[i, 0]
        if reached[i] < width and abs(u[2]) * r.max() > 1e-9 * np.abs(u[:2]).max():
            frame = world @ frames[i]
            core = Flat(frame[:, 2:], origin - frame[:, :2] @ u[:2] / (2 * u[2]))
            trial = radii(points, core)
            working = np.union1d(working, [trial.argmin(), trial.argmax()])
            if np.ptp(trial) < width:
                best, width = core, float(np.ptp(trial))
        boxes.split(least - 2 * moved, rows, costs, enough)
    return best, boxes.bound


def _exchange(rows: Array, working: Array, heights: Array, others: Array) -> Array:
    """Swap each annulus's least needed point for the working one that it fits worst."""
    middles = (heights.max(axis=1) + heights.min(axis=1))[:, None] / 2
    outward = np.abs(heights - middles)
    outward[np.triu(rows[:, :, None] == rows[:, None], 1).any(axis=1)] = -1  # repeats
    rows = np.take_along_axis(rows, np.argsort(-outward), axis=1)
    rows[:, -1] = working[np.abs(others - middles).argmax(axis=1)]
    return rows


def _annuli(points: Array) -> tuple[Array, Array]:
    """For each stack of points in the plane, the normal and the width of the thinnest annulus."""
    i, j = np.triu_indices(points.shape[1], 1)
    a, b = np.triu_indices(len(i), 1)
    lifted = np.ascontiguousarray(lift(points).T)  # the long axis last, for speed
    x, y, z = lifted[:, i] - lifted[:, j]
    crossed = [y[a] * z[b] - z[a] * y[b], z[a] * x[b] - x[a] * z[b], x[a] * y[b] - y[a] * x[b]]
    normals = np.concatenate([crossed, [y, -x, 0 * z]], axis=1).T
    found = widths(points, normals)
    best = np.take_along_axis(normals, found.argmin(axis=1)[:, None, None], axis=1)
    return best, np.nan_to_num(found.min(axis=1), posinf=0)


def _movement(points: Array, frames: Array, polar: Array, halves: Array) -> tuple[Array, Array]:
    """How far the points seem to move within each box; and the share due to each of its sides."""
    points = points - points.mean(axis=1, keepdims=True)
    seen = points @ frames
    depth = np.ptp(seen[..., 2], axis=1) / 2
    breadth = np.sqrt(row_squares(seen[..., :2]).max(axis=1))

    def tilted(angle: Array) -> Array:
        return depth * angle + breadth * angle**2 / 2

    # A change of azimuth is a turn about the pole, or a tilt: whichever moves the points less.
    tilt = tilted(halves[:, 0])
    turn = np.sqrt(row_squares(points[..., :2]).max(axis=1)) * halves[:, 1]
    arc = np.sin(np.minimum(polar + halves[:, 0], np.pi / 2)) * halves[:, 1]
    moved = np.minimum(tilt + turn, tilted(np.hypot(halves[:, 0], arc)))
    return moved, np.column_stack([tilt, np.minimum(turn, tilted(arc))])
