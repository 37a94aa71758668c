"""Sets that hold every feasible point whose objective is at most some cutoff."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.linalg import is_definite
from .forms import ROUND_OFF, Forms
from .program import Program

_PASSES = 20  # of propagation, which gains less with each
_TESTED = 50  # rows whose convexity is worth a factorisation each


def inequalities(program: Program, cutoff: float) -> Forms:
    """All that is known to be ≤ 0: the objective less the cutoff, the rows, and −equalities."""
    parts = [program.rows, -program.rows[program.equality]]
    if np.isfinite(cutoff):
        parts.insert(0, Forms.added([program.objective, Forms.affine([[-cutoff]])]))
    return Forms.stacked(parts)


def tightened(program: Program, cutoff: float) -> Program | None:
    """With the bounds that interval arithmetic derives from each row (bound propagation).

    A row is a sum of parabolas a·zᵢ² + b·zᵢ and products c·zᵢzⱼ. Each is at most minus the least
    that the others add up to. None says that the set is empty.
    """
    forms, width = inequalities(program, cutoff), program.width
    single = forms.where((forms.first == 0) | (forms.first == forms.second))
    places, place = np.unique(single.rows * width + single.second, return_inverse=True)
    a, b = (np.bincount(place, single.weights * (side == (single.first > 0))) for side in (1, 0))
    own, pairs = places % width, forms.where((forms.first > 0) & (forms.first != forms.second))
    rows = np.append(places // width, pairs.rows)
    lower, upper = program.lower.copy(), program.upper.copy()
    for _ in range(_PASSES):
        before, ends = np.append(lower, upper), np.array([lower, upper])
        vertex = np.clip(np.where(a > 0, -b / (2 * a), lower[own]), lower[own], upper[own])
        parabolas = [_times(t, _times(a, t) + b) for t in (*ends[:, own], vertex)]
        corners = [_times(s, t) for s in ends[:, pairs.first] for t in ends[:, pairs.second]]
        least = np.append(np.min(parabolas, 0), np.min(pairs.weights * np.array(corners), 0))
        is_open, least = np.isinf(least), np.where(np.isinf(least), 0, least)
        sums = np.bincount(rows, least - ROUND_OFF * np.abs(least))
        room = np.where(np.bincount(rows, is_open)[rows] > is_open, np.inf, least - sums[rows])
        found = [(own, *_parabola(a, b, room[: len(own)], lower[own], upper[own]))]
        for i, j in ((pairs.first, pairs.second), (pairs.second, pairs.first)):
            factors = pairs.weights * ends[:, j]
            edges = room[len(own) :] / factors
            is_rising, is_falling = (factors > 0).all(0), (factors < 0).all(0)
            low = np.where(is_falling, edges.min(0), -np.inf)
            found.append((i, low, np.where(is_rising, edges.max(0), np.inf)))
        for index, low, high in found:
            np.fmax.at(lower, index, low - ROUND_OFF * np.abs(low))
            np.fmin.at(upper, index, high + ROUND_OFF * np.abs(high))
        lower[0] = upper[0] = 1
        if (lower > upper).any():
            return None
        if np.allclose(before, np.append(lower, upper), 1e-3, 0):
            break
    return replace(program, lower=lower, upper=upper)


def _times(a: Array, b: Array) -> Array:
    """With 0·∞ = 0."""
    return np.where((a == 0) | (b == 0), 0, a * b)


def _parabola(a: Array, b: Array, room: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The ends of the set where a·t² + b·t ≤ room, or NaN for an end that is not known."""
    spread = b * b + 4 * a * room
    spread += np.sign(a) * ROUND_OFF * (b * b + 4 * np.abs(a * room))
    half = -(b + np.copysign(np.sqrt(spread), b)) / 2
    far, near = half / a, -room / half  # each root without cancellation
    margin = np.sign(a) * np.abs(near) * np.sqrt(ROUND_OFF)  # a double root has half the digits
    left, right = np.minimum(far, near) - margin, np.maximum(far, near) + margin
    lows = [a > 0, (a < 0) & (lower > left), (a == 0) & (b < 0)]
    highs = [a > 0, (a < 0) & (upper < right), (a == 0) & (b > 0)]
    return (
        np.select(lows, [left, right, room / b], np.nan),
        np.select(highs, [right, left, room / b], np.nan),
    )


def ellipsoid(program: Program, cutoff: float, units: Array, curved: Array) -> Forms:
    """A convex quadratic that is ≤ 0 on the set: the mean of its convex rows, plus that of the
    boxes of the ``curved`` coordinates.
    """
    forms, width = inequalities(program, cutoff), program.width
    square, cross = (forms.first == forms.second) & (forms.first > 0), forms.first != forms.second
    rises = np.bincount(forms.rows, forms.weights * units[forms.first] ** 2 * square, forms.count)
    is_convex = (rises > 0) & ~forms.marked(~curved[forms.second] & (forms.second > 0))
    is_plain = ~forms.marked((cross & (forms.first > 0)) | (square & (forms.weights < 0)))
    covered = np.bincount(forms.first[square & (is_convex & is_plain)[forms.rows]], None, width) > 0
    is_boxed = curved & np.isfinite(program.lower) & np.isfinite(program.upper) & ~covered
    others, is_convex = np.flatnonzero(is_convex & ~is_plain), is_convex & is_plain
    is_open = (curved & ~covered & ~is_boxed).any()
    for row in others[:_TESTED] if is_open else ():
        matrix = forms.where(forms.rows == row).matrix(width)[1:, 1:]
        shift = np.where(matrix.diagonal(), ROUND_OFF * matrix.diagonal(), ROUND_OFF**2)
        is_convex[row] = is_definite(matrix + sparse.diags_array(shift))
    spans = np.maximum(program.upper - program.lower, 1e-3 * units)[is_boxed]
    parts = [forms.total(is_convex / np.where(is_convex, rises, 1) / max(is_convex.sum(), 1))]
    return Forms.added([*parts, program.boxes(is_boxed).total(4 / spans**2 / max(len(spans), 1))])
