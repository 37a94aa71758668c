"""Starting points: many flats annealed side by side on a soft maximum, the worse ones dropped."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ..._drivers.descent import Proposal, anneal, descend
from ..._drivers.loop import Step, Steps
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.linalg import row_squares
from ..data.geometry import Cloud, Flat
from ..data.margin import capped_softmax

SCHEDULE = (0.3, 0.12, 0.05, 0.02, 0.008, 0.003)
FINISH = (0.003, 0.0005)  # for a flat that is nearly right already
_STEPS = 20  # at each temperature; twice as many for the last two flats
_KURTOSIS_WORK = 5e7  # starts × entries of the data

Finalists = Generator[Step, None, list[Flat]]  # it returns the flats that are worth refining


def explore(search: Any, count: int, schedule: Sequence[float]) -> Finalists:
    """Anneal ``count`` starts, by successive halving."""
    cloud, rng, size = search.cloud, search.rng, search.cloud.points.shape[1]
    starts = list(search.plan.deadline.pace(starting_flats(search, count), 1))
    if not schedule:
        return starts
    from_top, from_middle, finalists = starts, [], []
    if len(starts) >= 32:  # high temperatures leave few basins, so half begin at a lower one
        from_top, from_middle = starts[::2], starts[1::2]
    from_middle += flattest(cloud, rng) if cloud.rank == size - 1 > 5 else []
    groups = (from_top, schedule), (from_middle, schedule[len(schedule) // 2 :])
    for flats, temperatures in groups[: 1 + bool(from_middle)]:
        survivors = 1 + min(len(flats) // 12, 2)
        for step in successive_halving(cloud, flats, temperatures, survivors, search.plan.deadline):
            flats = step.point
            yield search.step(flats[0], "annealing")
        finalists += flats[:survivors]
    return finalists


def starting_flats(search: Any, count: int) -> Iterator[Flat]:
    """PCA, then PCA under sparse random weights."""
    cloud, rng, n = search.cloud, search.rng, len(search.mass)
    for index in range(count):
        weights = search.mass
        if index:
            size = min(n, int(rng.integers(cloud.rank + 2, 3 * cloud.rank + 8)))
            weights = np.zeros(n)
            weights[rng.choice(n, size, replace=False)] = rng.exponential(size=size)
        flat = cloud.principal(weights)
        # Least trimmed squares leaves the outliers before they can tilt it.
        for _ in range(3 if cloud.margin.trim else 0):
            flat = cloud.principal(search.mass * cloud.margin.kept(cloud.errors(flat)))
        yield flat


def flattest(cloud: Cloud, rng: np.random.Generator) -> list[Flat]:
    """The slab across the direction of least m₄ − m₃², for standardised moments m.

    A thin direction of ordinary variance, such as ±1 among Gaussians, escapes weighted PCA.
    That measure is 3 for a Gaussian, and has its least value, 1, for points on two planes.
    """
    points = cloud.points[cloud.margin.kept(cloud.squares)]
    n, size = points.shape
    count = min(10 * size, int(_KURTOSIS_WORK / points.size))
    if n < 3 * size or count < 10:
        return []
    mean = points.mean(axis=0) * cloud.free_center
    white, spread, axes = np.linalg.svd(points - mean, full_matrices=False)
    if spread[-1] <= 1e-8 * spread[0]:
        return []
    white = (white * np.sqrt(n)).astype(np.float32)
    w = rng.standard_normal((count, size), dtype=np.float32)
    w[0] = row_squares(white) @ white + w[0]  # along the skew, if one side holds most points
    w /= np.linalg.norm(w, axis=1, keepdims=True)
    for steps, length, momentum in ((24, 2.0, 0.9), (20, 0.7, 0.5)):  # roam, then settle the best
        velocity = np.zeros_like(w)
        for _ in range(steps):
            heights = w @ white.T
            squares = np.square(heights)
            skews = np.einsum("rn,rn->r", squares, heights)[:, None] * (cloud.free_center / n)
            heights -= 1.5 * skews
            gradient = np.multiply(squares, heights, out=squares) @ white / n
            along = np.sum(gradient * w, axis=1, keepdims=True)
            velocity = momentum * velocity - length * (gradient - along * w) / along.clip(3)
            w += velocity
            w /= np.linalg.norm(w, axis=1, keepdims=True)
        w = w[np.argsort((along + skews**2 / 2)[:, 0])[:32]]
    normals = w / spread @ axes
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    heights = normals @ (points - mean).T
    best = np.ptp(heights, axis=1).argmin()
    middle = (heights[best].max() + heights[best].min()) / 2 * cloud.free_center
    return [Flat(null_space(normals[best, None]), mean + middle * normals[best])]


class SoftMaximum:
    """T·log Σ exp(rᵢ/T), and its gradient, for a stack of flats [W c] of shape (R, D, k + 1)."""

    def __init__(self, cloud: Cloud, dtype: Any = float) -> None:
        self.cloud, self.dtype = cloud, dtype
        self.rows, self.columns = cloud.lifted(dtype)
        self.squares = cloud.squares + (0 if cloud.floor is None else cloud.floor)

    def __call__(self, flats: Array, temperature: float) -> tuple[Array, Array, Array]:
        """The values, minus half the gradients Rᵀdiag(α)Z̃, and the metrics Z̃ᵀdiag(α)Z̃."""
        (count, size, width), margin = flats.shape, self.cloud.margin
        basis, center = flats[:, :, :-1], flats[:, :, -1:]
        maps = np.concatenate([flats.mT, -flats.mT @ center], axis=2)  # (x, 1) to Wᵀ(x − c)
        maps[:, -1, :-1] *= 2  # and to ‖x‖² − ‖x − c‖²
        scores = maps.reshape(-1, size + 1).astype(self.dtype) @ self.columns
        scores = scores.reshape(count, width, -1)
        errors = self.squares - scores[:, -1]
        errors -= np.einsum("rkn,rkn->rn", scores[:, :-1], scores[:, :-1])
        scores[:, -1] = 1  # z̃ = (z, 1)
        alpha, values = capped_softmax(errors / temperature, margin.caps(errors), margin.mass)
        scores *= (alpha + 1e-15).astype(self.dtype)[:, None]  # subnormal numbers are slow
        sums = (scores.reshape(count * width, -1) @ self.rows).reshape(maps.shape).mT
        descent = sums[:, :-1] - center * sums[:, -1:]
        along = basis.mT @ descent
        metric = np.concatenate([along, sums[:, -1:]], axis=1)
        return temperature * values, descent - basis @ along, metric


def successive_halving(
    cloud: Cloud, flats: list[Flat], schedule: Any, survivors: int, deadline: Deadline
) -> Steps:
    """After each temperature, a step whose point is the flats that survive, best first.

    Temperatures are fractions of the objective.
    """
    level = min(map(cloud.objective, flats))
    coarse = 1e-12 < cloud.squares.max() < min(100 * level, 1e12)  # half the digits will do
    soft = SoftMaximum(cloud, np.float32 if coarse else float)

    def stage(flats: list[Flat], fraction: float) -> Any:
        nonlocal level
        stack = np.stack([flat.frame for flat in flats])
        stack, values = _cool(soft, stack, fraction * level, deadline)
        order = np.argsort(values)
        distinct = np.diff(values[order], prepend=-np.inf) > 1e-6 * level
        stack = stack[order[distinct][: max(survivors, len(stack) // 2)]]
        flats = [Flat(each[:, :-1], each[:, -1]) for each in stack]
        value = cloud.objective(flats[0])
        level = min(level, value)
        yield Step(flats, value)

    noise = level < 1e-11 * cloud.reach  # too thin for the fast formula for r
    return anneal(flats, stage, () if noise else schedule)


def _cool(soft: SoftMaximum, flats: Array, temperature: float, deadline: Deadline) -> Any:
    """Damped least-squares steps with momentum. A point is a flat, its descent and its velocity."""
    values, descent, metric = soft(flats, temperature)
    free = flats.shape[2] - (not soft.cloud.free_center)
    metric = metric[:, :free, :free]
    diagonal = np.einsum("rkk->rk", metric)[:, :, None] * np.eye(free)
    inverse = np.linalg.pinv(metric + 0.1 * diagonal, rcond=1e-30, hermitian=True)

    def propose(points: Array, damping: Array) -> Proposal:
        trial = points.copy()
        points[:, 2] = 0  # a flat whose trial fails starts again from rest
        flats, descent, velocity = trial.swapaxes(0, 1)
        velocity *= 0.8
        move = descent[:, :, :free] @ inverse / damping[:, None, None]
        velocity[:, :, :free] += move
        predicted = 2 * np.einsum("rdk,rdk->r", descent[:, :, :free], move)
        flats += velocity
        if soft.cloud.rank:
            q, r = np.linalg.qr(flats[:, :, :-1])
            flats[:, :, :-1] = q * np.copysign(1, r.diagonal(0, 1, 2))[:, None]
        values, descent[:], _ = soft(flats, temperature)
        return Proposal(trial, values, predicted)

    def gently(reduction: Array, _: Any) -> Array:
        return np.where(reduction > 0, 1 / 1.2, 2.0)

    start = Step(np.stack([flats, descent, 0 * flats], axis=1), values)  # type: ignore[arg-type]
    damping, limit = np.full(len(flats), 10.0), _STEPS * (1 if len(flats) > 2 else 2)
    steps = descend(start, propose, damping=damping, adapt=gently, limit=limit)
    (end,) = deque(deadline.pace(steps, 1), maxlen=1)
    return end.point[:, 0], np.asarray(end.objective)
