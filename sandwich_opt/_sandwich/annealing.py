"""Starting points: many flats annealed side by side on a soft maximum, the worse ones dropped."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._modeling.checks import Array
from .geometry import Cloud, Flat
from .margin import capped_softmax

SCHEDULE = (0.3, 0.12, 0.05, 0.02, 0.008, 0.003)
_STEPS = 20  # at each temperature; twice as many for the last two in the race
_WORK = 8e6  # multiplications for one step of all the starts


def affordable_starts(cloud: Cloud) -> int:
    """As many starts as a fixed budget buys. Local minima multiply as k nears D − 1."""
    n, size = cloud.points.shape
    if cloud.rank == 0 and not cloud.margin.trim:
        return 1  # the smallest ball is a convex problem
    affordable = _WORK / (n * (size + 10) * (cloud.rank + 1))
    return int(np.clip(affordable, 1 if size > 200 else 4, 16 * min(size - 1, 8) or 1))


def starting_flats(cloud: Cloud, count: int, rng: np.random.Generator) -> list[Flat]:
    """PCA, then PCA under sparse random weights."""
    mass = cloud.margin.mass
    flats = [cloud.principal(mass)]
    for _ in range(count - 1):
        size = min(len(mass), int(rng.integers(cloud.rank + 2, 3 * cloud.rank + 8)))
        weights = np.zeros(len(mass))
        weights[rng.choice(len(mass), size, replace=False)] = rng.exponential(size=size)
        flats.append(cloud.principal(weights))
    if cloud.margin.trim:  # least trimmed squares leaves the outliers before they can pull
        for _ in range(3):
            flats = [cloud.principal(mass * cloud.margin.kept(cloud.errors(f))) for f in flats]
    return flats


class SoftMaximum:
    """T·log Σ exp(rᵢ/T), and its gradient, for a stack of flats [W c] of shape (R, D, k + 1)."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.columns = np.ascontiguousarray(cloud.points.T)
        self.squares = cloud.squares + (0 if cloud.floor is None else cloud.floor)

    def errors(self, flats: Array) -> tuple[Array, Array]:
        """r (R, n), and the coordinates z̃ = (z, 1) as (R, k + 1, n)."""
        count, size, width = flats.shape
        scores = (flats.mT.reshape(-1, size) @ self.columns).reshape(count, width, -1)
        shifts = flats.mT @ flats[:, :, -1:]
        errors = self.squares - 2 * scores[:, -1] + shifts[:, -1]
        scores -= shifts
        errors -= np.einsum("rkn,rkn->rn", scores[:, :-1], scores[:, :-1])
        scores[:, -1] = 1
        return errors, scores

    def __call__(self, flats: Array, temperature: Array) -> tuple[Array, Array, Array]:
        """The values, minus half the gradients Rᵀdiag(α)Z̃, and the metrics Z̃ᵀdiag(α)Z̃."""
        errors, scores = self.errors(flats)
        margin = self.cloud.margin
        alpha, values = capped_softmax(
            errors / temperature[:, None], margin.caps(errors), margin.mass
        )
        weighted = scores * alpha[:, None]
        pull = (weighted.reshape(-1, alpha.shape[1]) @ self.cloud.points).reshape(flats.mT.shape).mT
        metric = weighted @ scores.mT
        pull = pull - flats[:, :, -1:] * metric[:, -1:]
        pull -= flats[:, :, :-1] @ (flats[:, :, :-1].mT @ pull)
        return temperature * values, pull, metric


def race(
    cloud: Cloud, flats: list[Flat], schedule: Sequence[float], survivors: int
) -> Iterator[list[Flat]]:
    """Yield the flats still in the race after each temperature, best first.

    Temperatures are fractions of the objective.
    """
    soft = SoftMaximum(cloud)
    stack = np.stack([flat.frame for flat in flats])
    level = min(map(cloud.objective, flats))
    if level < 1e-11 * cloud.reach:  # so thin that the fast formula for r is noise
        return
    for fraction in schedule:
        stack, values = _descend(soft, stack, np.full(len(stack), fraction * level))
        order = np.argsort(values)
        distinct = np.diff(values[order], prepend=-np.inf) > 1e-6 * level
        stack = stack[order[distinct][: max(survivors, len(stack) // 2)]]
        flats = [Flat(each[:, :-1], each[:, -1]) for each in stack]
        level = min(level, cloud.objective(flats[0]))
        yield flats


def _descend(soft: SoftMaximum, flats: Array, temperature: Array) -> tuple[Array, Array]:
    """Damped least-squares steps with momentum. Each flat keeps its own step length."""
    values, pull, metric = soft(flats, temperature)
    free = flats.shape[2] - (not soft.cloud.free_center)
    metric = metric[:, :free, :free]
    diagonal = np.einsum("rkk->rk", metric)[:, :, None] * np.eye(free)
    inverse = np.linalg.pinv(metric + 0.1 * diagonal, rcond=1e-30, hermitian=True)
    length, velocity = np.full((len(flats), 1, 1), 0.1), np.zeros_like(flats)
    for _ in range(_STEPS * (1 if len(flats) > 2 else 2)):
        velocity *= 0.8
        velocity[:, :, :free] += length * (pull[:, :, :free] @ inverse)
        trial = flats + velocity
        basis = trial[:, :, :-1]
        if basis.size:
            q, r = np.linalg.qr(basis)
            basis[:] = q * np.where(np.einsum("rkk->rk", r) < 0, -1, 1)[:, None]
        trial_values, trial_pull, _ = soft(trial, temperature)
        better = (trial_values < values)[:, None, None]
        flats, pull = np.where(better, trial, flats), np.where(better, trial_pull, pull)
        values = np.fmin(values, trial_values)
        velocity *= better
        length *= np.where(better, 1.2, 0.5)
    return flats, values
