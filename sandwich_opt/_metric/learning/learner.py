"""The driver: rounds of reweighted descent, each with its own neighbours and loss scales."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._drivers.descent import anneal
from ..._drivers.loop import Step, Steps
from ..._modeling.checks import Array
from ..._modeling.linalg import orthonormalize
from ..._modeling.losses import Loss
from ..._modeling.result import Status
from ..._modeling.terms import Term
from ..._modeling.views import SubspaceView, VectorView, images_of
from ..sets.spectrum import Span, Spectrum
from .gauges import Sphere, gauge_for
from .neighbors import COMPARISONS, Comparison, Hinges, Task, all_triplets, some
from .objective import Objective, State
from .proximal import is_ridge
from .steps import AsWritten, Stepper

_MAX_TRIPLETS = 200_000  # that vectors look through for broken margins


@dataclass(frozen=True)
class Settings:
    """What to minimise, and how far. The estimators document each field."""

    comparison: Comparison
    n_neighbors: int
    n_impostors: int | None
    margin: float
    push: float
    loss: Loss
    terms: tuple[Term, ...]
    n_rounds: int
    tol: float
    entry_loss: Loss | None = None
    objective: Callable[..., Objective] = Objective
    horizon: float = 1.0  # in margins: a gap below minus this adds nothing to the objective

    @property
    def plain(self) -> bool:
        """Whether the terms need no proximal steps."""
        return all(map(is_ridge, self.terms))


class Learner:
    """Learns P from ``task``. A subclass says how samples are compared, and with which others."""

    view: Callable[[Array], VectorView] = VectorView

    def __init__(self, task: Task, settings: Settings, anchor: Array) -> None:
        self.task, self.settings, self.anchor = task, settings, anchor
        self.gauge = gauge_for(anchor, settings.terms)

    def _rows(self, seen: VectorView, last: State | None) -> Array:
        """The triplets or pairs that the labels give a round."""
        counts = self.settings.n_neighbors, self.settings.n_impostors
        return self.settings.comparison.rows(self.task, seen, *counts)

    def _measure(self, seen: Any, hinges: Hinges, left: int) -> tuple[VectorView, float]:
        """A round's view of the images, and its unit of distance."""
        return seen, 1.0

    def hinges(self, seen: VectorView, last: State | None = None) -> Hinges:
        rows = self._rows(seen, last) if self.task.given is None else self.task.given
        return self.settings.comparison.hinges(rows, self.task.trust, self.settings.margin)

    def objective(self, hinges: Hinges, view: Any, unit: float, strength: float) -> Objective:
        settings = self.settings
        # On the plane ‖P‖² = ‖P − P₀‖² + ‖P₀‖², so this penalty is only more strength.
        ridge = sum(term.strength for term in settings.terms if is_ridge(term))
        others = tuple(term for term in settings.terms if not is_ridge(term))
        strength += 0 if isinstance(self.gauge, Sphere) else ridge
        risk = hinges, unit, settings.push, settings.loss
        regularization = self.gauge, strength, others, ridge * self.gauge.level
        return settings.objective(self.task.data, view, *risk, *regularization)

    def state(
        self, matrix: Array, strength: float = 0.0, left: int = 1, last: State | None = None
    ) -> State:
        """The start of a round at ``matrix``. With it, ``left`` rounds remain."""
        seen = self.view(images_of(self.task.data, matrix))
        hinges = self.hinges(seen, last)
        seen, unit = self._measure(seen, hinges, left)
        goal = self.objective(hinges, seen.of, unit, strength)
        return goal.started(matrix, seen, goal.loss.schedule[-left:][0])

    def keepsake(self, goal: Objective) -> dict[str, Any]:
        """What ``recalled`` needs of a round, beside the members of its rows."""
        signs = goal.hinges.rows[:, goal.hinges.members.shape[1] :]
        kept = {"sums": self._sums(), "signs": signs, "unit": goal.unit, "scales": goal.scales()}
        return kept | ({"entry_scale": goal.entry_loss.scale} if goal.entry_loss else {})

    def recalled(self, kept: Any, members: Array, trust: Array) -> Objective | None:
        """That round again, or None if it was one of other data or settings."""
        if not np.allclose(kept["sums"], self._sums(), rtol=1e-9, atol=0):
            return None
        rows, settings, view = np.hstack([members, kept["signs"]]), self.settings, self.view
        if bool(settings.entry_loss) != ("entry_scale" in kept):
            return None
        if settings.entry_loss:
            loss = replace(settings.entry_loss, scale=kept["entry_scale"], schedule=(1.0,))
            view = partial(SubspaceView, loss=loss)
        hinges = settings.comparison.hinges(rows, trust, settings.margin)
        return self.objective(hinges, view, kept["unit"], 0.0).with_scales(kept["scales"])

    def _sums(self) -> list[float]:
        task, settings = self.task, self.settings
        sizes = np.sum((task.data @ np.cos(np.arange(task.data.shape[2]))) ** 2, axis=1)
        parts = [np.ravel(0 if part is None else part) for part in (sizes, task.labels, task.given)]
        sums = [float(part @ (2 + np.cos(np.arange(len(part))))) for part in parts]
        kind = COMPARISONS.index(settings.comparison)
        counts = settings.n_neighbors, settings.n_impostors or 0
        return [*sums, kind, *counts, settings.loss.scale or 0]

    def steps(
        self,
        stepper: Stepper | AsWritten,
        matrix: Array,
        strength: float = 0.0,
        early: float | None = None,
    ) -> Steps:
        """Anneal over the number of rounds left, so that every schedule ends with the last.

        An infinite ``strength`` stays at ``matrix``. With an ``early`` one the rounds take that,
        and their end is P₀ of one more round (iterated Tikhonov regularisation).
        """
        if np.isinf(strength):
            state = self.state(matrix)
            yield Step(state, state.value, "start")
            return Status.CONVERGED
        settings, rounds = self.settings, self.settings.n_rounds + bool(early)

        def descent(last: State | None, left: float) -> Steps:
            start = last.matrix if last else matrix
            if not early:
                state = self.state(start, strength, int(left), last)
            elif left > 1:
                state = self.state(start, early, int(left) - 1, last)
            else:
                self.gauge = gauge_for(Sphere(self.anchor).retract(start), settings.terms)
                state = self.state(self.gauge.anchor, strength, 1, last)
            phase = f"round {rounds + 1 - left:.0f}"
            return stepper.descent(state, settings.tol, phase, first=last is None, last=left == 1)

        return (yield from anneal(None, descent, range(rounds, 0, -1)))


class SubspaceLearner(Learner):
    """Subspaces are gauged to the start ``anchor``, and get new neighbours in each round."""

    view = SubspaceView
    _unit = 0.0

    def _measure(self, seen: SubspaceView, hinges: Hinges, left: int) -> tuple[VectorView, float]:
        if loss := self.settings.entry_loss:
            targets = hinges.pairs[hinges.targets]
            entries = seen.differences(*targets[:: 1 + len(targets) // 500].T) ** 2
            seen = SubspaceView(seen.images, loss.fixed(entries, loss.schedule[-left:][0]))
        if loss or not self._unit:  # the mean target distance at the start
            costs = seen.of(images_of(self.task.data, self.anchor)).costs
            near, sample = costs(hinges.pairs[hinges.targets]), costs(hinges.pairs[::-20])
            self._unit = max(near.mean(), 1e-3 * sample.mean(), 1e-12)
        return seen, self._unit

    def inside(self, spectrum: Spectrum, matrix: Array) -> tuple[Self, Spectrum, Array, Any]:
        """The learner, ``spectrum`` and ``matrix`` in coordinates along the spectrum, if they
        have such; and the map from those coordinates to P."""
        span = spectrum.span(self.anchor)
        if span is None or not np.allclose(span.outward(span.inward(matrix)), matrix):
            return self, spectrum, matrix, np.asarray
        task = replace(self.task, data=images_of(self.task.data, span.axes))
        inner = type(self)(task, self.settings, span.inward(self.anchor))
        return inner, spectrum.diagonal(), span.inward(matrix), span.outward

    def final_steps(
        self, stepper: Stepper | AsWritten, matrix: Array, strength: float, early: float | None
    ) -> tuple[Steps, Any]:
        """Without terms every step lies in the data's span, which may be much smaller."""
        learner, outward, reached = self, np.asarray, len(stepper.spectrum.values)
        if self.settings.plain and reached < max(len(matrix) / 2, matrix.shape[1]):
            learner, stepper.spectrum, matrix, outward = self.inside(stepper.spectrum, matrix)
        return learner.steps(stepper, matrix, strength, early), outward


class VectorLearner(Learner):
    """Vectors are free, and keep their targets: the rounds renew one problem's working set."""

    def __init__(self, task: Task, settings: Settings, shape: tuple[int, int]) -> None:
        super().__init__(task, settings, np.zeros(shape))
        self._targets = np.zeros(0)
        self.truncated = False  # whether the working set has left out broken margins

    def inside(self, spectrum: Spectrum, matrix: Array) -> tuple[Self, Spectrum, Array, Any]:
        """As for subspaces. Every gradient lies in the data's span, and in P's row space there."""
        reached, width = spectrum.vectors.T @ matrix, matrix.shape[1]
        columns = orthonormalize(reached.T) if width > len(reached) else np.eye(width)
        span = Span.of(spectrum.vectors, matrix, columns)
        if self.settings.terms:  # what the data do not reach could only add to a norm
            span = replace(span, rest=0 * span.rest)
        task = replace(self.task, data=images_of(self.task.data, span.axes))
        inner = span.inward(matrix)
        return (
            type(self)(task, self.settings, inner.shape),
            spectrum.diagonal(),
            inner,
            span.outward,
        )

    def _rows(self, seen: VectorView, last: State | None) -> Array:
        rows, cube = self._near_triplets(seen), (len(seen.images),) * 3
        if last is None:
            return rows
        close = last.objective.hinges.members[last.slacks > -self.settings.margin / 2]
        codes = np.ravel_multi_index(tuple(np.vstack([rows, close]).T), cube)
        return np.column_stack(np.unravel_index(np.unique(codes), cube))

    def _near_triplets(self, seen: VectorView) -> Array:
        """With each anchor's nearest impostors, and any others that break the margin."""
        task, n = self.task, len(seen.images)
        if not self._targets.size:
            wanted = self.settings.n_neighbors, np.equal
            self._targets = some(*task.search(VectorView(task.data), wanted))
        least = self.settings.n_impostors or n
        count = max(least, _MAX_TRIPLETS // self._targets.size)
        (impostors,) = task.search(seen, task.impostors(self.settings.n_neighbors, count))

        def costs(others: Array) -> Array:
            pairs = np.column_stack([np.repeat(task.anchors, others.shape[1]), others.ravel()])
            return seen.costs(pairs).reshape(others.shape)

        reach = np.where(self._targets < 0, 0, costs(self._targets)).max(axis=1, keepdims=True)
        idle = costs(impostors) > self.settings.horizon * self.settings.margin + reach
        impostors[:, least:][idle[:, least:]] = -1
        self.truncated = count < n and bool(np.any(~idle[:, -1] & (impostors[:, -1] >= 0)))
        return all_triplets(task.anchors, self._targets, impostors)

    def scaled(self, matrix: Array) -> Array:
        """The best multiple of ``matrix``, so that the data's units do not matter."""
        state = self.state(matrix)
        hinges = state.objective.hinges
        typical = state.distances[hinges.targets].mean() or state.distances.mean() or 1.0
        pull, push = hinges.mass @ (hinges.pull @ state.distances), hinges.push @ state.distances

        def cost(factor: float) -> float:
            hinged = hinges.mass @ np.maximum(hinges.margins + factor * push, 0)
            return factor * pull + self.settings.push * hinged

        return matrix * np.sqrt(min(np.geomspace(1, 100, 9) / typical, key=cost))
