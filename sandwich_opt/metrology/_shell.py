"""What circles, spheres and cylinders share: each is a shell at a radius from a core.

The core is a ``Flat``: a point, or a cylinder's axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import leastsq

from .._drivers.loop import announce
from .._drivers.working import WorkingSet
from .._modeling.blocks import blocks
from .._modeling.checks import Array
from .._modeling.deadline import Deadline
from .._modeling.linalg import complete, row_squares
from .._modeling.result import Status
from .._problem.sets.manifolds import Orthonormal
from .._problem.problem import Problem
from .._sandwich.data.geometry import Flat

_GRID = 4  # cells along each side of the points' box; each gives its extreme points


def formula(points: Array, core: Flat) -> tuple[Problem, Callable[[], Flat]]:
    """min over the core of max r − min r, started at ``core``; and a way to read the answer."""
    c = cp.Variable((1, len(core.center)), "c", value=core.center[None])
    axis: Any = Orthonormal(core.basis.shape, "axis", value=core.basis) if core.basis.size else None
    offsets = points - c if axis is None else (points - c) - (points - c) @ axis @ axis.T
    r = cp.norm(offsets, axis=1)

    def answer() -> Flat:
        return Flat(core.basis if axis is None else axis.value, np.ravel(np.array(c.value)))

    return Problem(cp.Minimize(cp.max(r) - cp.min(r))), answer


def radii(points: Array, core: Flat) -> Array:
    across = complete(core.basis, len(core.center))[:, core.basis.shape[1] :].T
    shift, parts = (across @ core.center)[:, None], blocks(len(points), 32)
    return np.concatenate([np.linalg.norm(across @ points[b].T - shift, axis=0) for b in parts])


def algebraic_centers(points: Array) -> Array:
    """For stacks of centred points: the c for which ‖x‖² − 2c·x varies least."""
    moments = points.mT @ row_squares(points)[..., None]
    return (np.linalg.pinv(points.mT @ points) @ moments)[..., 0] / 2


def least_squares(points: Array, core: Flat, steps: int = 100) -> tuple[Flat, float]:
    """The nearby core of least variance of the radii, by Levenberg-Marquardt; and that variance.

    Across the first core, the unknowns are a shift of the centre, and then a tilt of the axis.
    """
    rank, size = core.basis.shape[1], len(core.center)
    frame = np.roll(complete(core.basis, size), -rank, axis=1)  # the axis comes last
    origin, free = core.center @ frame, size - rank

    def core_at(move: Array) -> Flat:
        axis = np.append(move[free:], 1.0)[:, None] if rank else core.basis
        return Flat(axis / np.linalg.norm(axis, axis=0), origin + np.pad(move[:free], (0, rank)))

    root = lru_cache(1)(lambda *move: _root(points, frame, core_at(np.array(move))))
    start = np.zeros(free * (1 + rank))
    options = {"full_output": True, "maxfev": steps, "ftol": 1e-13, "xtol": 1e-13}
    move, _, found, *_ = leastsq(
        lambda move: root(*move)[:, -1].copy(),
        start,
        Dfun=lambda move: root(*move)[:, :-1].copy(),
        diag=np.ones_like(start),
        **options,
    )
    basis, center = frame @ core_at(move).basis, frame @ core_at(move).center
    return Flat(basis, center - basis @ (center @ basis)), float(np.sum(found["fvec"] ** 2))


def _root(points: Array, frame: Array, core: Flat) -> Array:
    """A square root of the covariance of (∂r/∂move, r), for a ``core`` given in ``frame``.

    Its few rows stand for those of all the points: they give the same sum of squares and step.
    """
    first, second, shift, free = 0.0, 0.0, None, len(frame) - core.basis.shape[1]
    for rows in blocks(len(points), 32):
        across = frame.T @ points[rows].T - core.center[:, None]
        along = core.basis.T @ across
        across -= core.basis * along if len(along) else 0
        r = np.sqrt(row_squares(across.T))
        inward = across[:free] / -np.maximum(r, 1e-300)
        terms = np.vstack([inward, *(inward * z for z in along * core.basis[-1, :, None]), r])
        shift = terms.mean(axis=1, keepdims=True) if shift is None else shift
        terms -= shift  # keeps the digits of a small variance
        first, second = first + terms.sum(axis=1), second + terms @ terms.T
    covariance = (second - np.outer(first, first) / len(points)) / len(points)
    units = np.sqrt(covariance.diagonal().clip(1e-300))  # round-off can make a variance negative
    values, vectors = np.linalg.eigh((covariance / units / units[:, None]).clip(-1, 1))
    return np.sqrt(values.clip(0))[:, None] * vectors.T * units


@dataclass(frozen=True, eq=False)
class Shell:
    """The thinnest shell that was found, with a lower bound on any."""

    core: Flat
    radii: Array
    bound: float
    status: Status


def thinnest_shell(
    points: Array,
    principal: Array,
    starts: list[Flat],
    solver: Any,
    prove: Callable[[Array, Flat], tuple[Flat, float]],
    deadline: Deadline,
    admits: Callable[[Flat], bool] = lambda core: True,
) -> Shell:
    """Solve for a few extreme points, add those that the answer leaves outside, and repeat.

    The ``formula`` is solved from each start, unless ``solver`` is None. Then ``prove(points,
    core)`` searches globally, and returns a core and a bound. The first start is never beaten by
    a wider shell, and a descent counts only if it ends at a core that ``admits`` accepts.
    """
    cells = _cells(principal)
    best = Shell(starts[0], radii(points, starts[0]), 0.0, Status.CONVERGED)
    working, bound = WorkingSet(_extremes(cells, best.radii)), 0.0

    def holds_all(core: Flat, rows: Array) -> bool:
        nonlocal best
        r = radii(points, core)
        best = min(best, Shell(core, r, 0.0, best.status), key=lambda each: np.ptp(each.radii))
        far, slack = _extremes(cells, r), 1e-10 * np.ptp(r)
        outside = (r[far] > r[rows].max() + slack) | (r[far] < r[rows].min() - slack)
        return not (outside.any() and working.add(far))

    for rows in working.rounds(30):
        if not deadline.allows(0):
            break
        few = points[rows]
        if solver is not None:
            ends = [_descend(few, start, solver, deadline) for start in starts]
            starts = list(filter(admits, ends)) or starts
        starts = [min(starts, key=lambda core: np.ptp(radii(few, core)))]
        if solver is None or holds_all(starts[0], rows):
            core, proved = prove(few, starts[0])
            starts, bound = [core], max(bound, proved)
            holds_all(core, rows)
    return Shell(
        best.core, best.radii, bound, Status.TIME_LIMIT if deadline.missed else best.status
    )


def _descend(points: Array, start: Flat, solver: Any, deadline: Deadline) -> Flat:
    problem, answer = formula(points, start)
    result = problem._solve(solver, time_limit=deadline.left, max_iter=30)
    if result.status is Status.INTERRUPTED:
        announce(result)
    return answer()


def _cells(principal: Array) -> Array:
    cells = np.zeros(principal.shape[1], dtype=np.intp)
    for each in principal:
        low, span = each.min(), np.ptp(each) * (1 + 1e-9) + 1e-300
        cells = cells * _GRID + ((each - low) * (_GRID / span)).astype(np.intp)
    return cells


def _extremes(cells: Array, values: Array) -> Array:
    """The rows of the least and the largest value in each cell."""
    found = []
    for signed in (values, -values):
        top = np.full(_GRID**3, -np.inf)
        np.maximum.at(top, cells, signed)
        rows = np.flatnonzero(signed == top[cells])
        found.append(rows[np.unique(cells[rows], return_index=True)[1]])
    return np.concatenate(found)
