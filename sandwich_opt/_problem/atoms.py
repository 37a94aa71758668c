"""The field's own atoms. CVXPY can evaluate and compose them; only ``Problem`` can solve them."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from scipy.special import logsumexp, softmax

from .._modeling.blocks import blocks
from .._modeling.checks import Array, check_array, check_number, check_schedule
from .._modeling.losses import Loss, as_loss
from .._modeling.views import SubspaceView, images_of
from .seeds import Seed, require_room


class OwnAtom(Atom):
    """A function of one argument, with a value and a slope. A step always takes its tangent.

    ``schedule`` lists the stages to anneal through, and ``temperature`` turns one into the
    argument of ``value_at`` and ``pull``. None is the true function.
    """

    word, treatment, reason = "", "linearised", "its tangent stands in"
    schedule: Sequence[float] = ()

    def __init__(self, argument: Any, *settings: Any) -> None:
        self.settings = settings
        super().__init__(argument)

    def value_at(self, values: Array, temperature: float | None) -> Array:
        raise NotImplementedError

    def pull(self, seed: Seed, values: Array, temperature: float | None) -> Seed:
        """The seed times this atom's Jacobian."""
        raise NotImplementedError

    def temperature(self, stage: float, values: Array) -> float | None:
        return stage

    def numeric(self, values: list[Array]) -> Array:
        return self.value_at(np.asarray(values[0], dtype=float), None)

    def _grad(self, values: list[Array]) -> list[Any]:
        argument, in_columns = self.args[0], np.arange(self.size).reshape(self.shape).T
        slopes = self.pull(Seed.picking(in_columns), np.asarray(values[0], dtype=float), None)
        order = np.arange(argument.size).reshape(argument.shape).T.ravel()
        return [slopes.matrix(argument.size)[:, order].T]

    def graph_implementation(self, *_: Any, **__: Any) -> Any:
        raise ValueError(f"{self.word} has no conic form. Solve it with sandwich_opt.Problem.")

    def name(self) -> str:
        return f"{self.word}({self.args[0].name()})"

    def get_data(self) -> Any:
        return list(self.settings)

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return self.args[0].is_nonneg(), False

    def is_atom_convex(self) -> bool:
        return False

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False


class _ConcaveIncreasing(OwnAtom):
    def is_atom_concave(self) -> bool:
        return True

    def is_incr(self, idx: int) -> bool:
        return True


class Robust(_ConcaveIncreasing):
    """Its one setting is a list that holds the Loss, so that copies share a scale once set."""

    word, treatment = "robust", "reweighted"
    reason = "IRLS: each cost is weighted by the slope of the loss"

    @property
    def loss(self) -> Loss:
        return self.settings[0][0]

    @property
    def schedule(self) -> Sequence[float]:  # type: ignore[override]
        return self.loss.schedule[:-1]

    def settle(self, costs: Array) -> None:
        """Take a missing scale from these costs, for good."""
        loss = self.loss
        scale = loss.scale_for(np.maximum(costs, 0))
        self.settings[0][0] = Loss(loss.shape, scale, loss.schedule, loss.sharpness)

    def _at(self, costs: Array, temperature: float | None) -> Loss:
        if temperature == np.inf:
            return Loss("squared", 1.0)
        return self.loss.fixed(costs, temperature or self.loss.schedule[-1])

    def value_at(self, values: Array, temperature: float | None) -> Array:
        if not np.isfinite(values).all():
            return values * np.nan
        costs = np.maximum(values, 0)  # below 0, which round-off can reach, it goes on straight
        loss = self._at(costs, temperature)
        return loss(costs) + loss.weight(np.zeros(1))[0] * (values - costs)

    def pull(self, seed: Seed, values: Array, temperature: float | None) -> Seed:
        costs = np.maximum(values, 0).ravel()
        return seed.through(seed.entries, self._at(costs, temperature).weight(costs[seed.entries]))


class Trimmed(OwnAtom):
    word, treatment = "trimmed", "reselected"
    reason = "each step drops the costs that are largest now"

    def _kept(self, values: Array) -> Array:
        fraction, shares = self.settings
        order, kept = np.argsort(-values, axis=None, kind="stable"), np.empty(values.size, bool)
        kept[order] = shares[order].cumsum() > fraction * (1 + 1e-9)  # 5% of 100 are 5
        return kept

    def value_at(self, values: Array, temperature: float | None) -> Array:
        return values * self._kept(values).reshape(values.shape)

    def pull(self, seed: Seed, values: Array, temperature: float | None) -> Seed:
        return seed[self._kept(values)[seed.entries]]


class Select(_ConcaveIncreasing):
    """The options lie along the last axis. Hot, it is −T·log mean exp(−cost/T): the mean field."""

    word, treatment = "select", "reselected"
    reason = "each step takes the options that are least now"

    @property
    def schedule(self) -> Sequence[float]:  # type: ignore[override]
        return self.settings[0]

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape[:-1]

    def temperature(self, stage: float, values: Array) -> float | None:
        # Heat draws the options together. Their spread then shrinks too, so they never merge.
        return stage * float(np.mean(values - values.min(axis=-1, keepdims=True))) or None

    def value_at(self, values: Array, temperature: float | None) -> Array:
        if temperature is None:
            return values.min(axis=-1)
        return -temperature * logsumexp(-values / temperature, axis=-1, b=1 / values.shape[-1])

    def pull(self, seed: Seed, values: Array, temperature: float | None) -> Seed:
        count = values.shape[-1]
        options, first = values.reshape(-1, count)[seed.entries], seed.entries * count
        if temperature is None:
            return seed.through(first + options.argmin(axis=1))
        return seed.through(first[:, None] + np.arange(count), softmax(-options / temperature, 1))


class SubspaceDistances(OwnAtom):
    word = "subspace_distances"

    def shape_from_args(self) -> tuple[int, ...]:
        return (len(self.settings[1]),)

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def value_at(self, values: Array, temperature: float | None) -> Array:
        bases, pairs = self.settings
        if not np.isfinite(values).all():
            return np.full(len(pairs), np.nan)
        return SubspaceView(images_of(bases, values)).costs(pairs)

    def pull(self, seed: Seed, values: Array, temperature: float | None) -> Seed:
        require_room(seed.count * values.size)
        bases, pairs = self.settings
        view, weights = SubspaceView(images_of(bases, values)), seed.matrix(len(pairs))
        if seed.count == 1:
            moves = view.gradient(pairs, weights.toarray()[0])
            return Seed.of(np.tensordot(bases, moves, ((0, 1), (0, 1))).reshape(1, -1))
        used, total = np.unique(seed.entries), np.zeros((seed.count, values.size))
        for part in blocks(len(used), values.size):
            i, j = pairs[used[part]].T
            first, second = view.derivatives(i, j)
            jacobian = bases[i].mT @ first + bases[j].mT @ second
            total += weights[:, used[part]] @ jacobian.reshape(len(i), -1)
        return Seed.of(total)


def robust(costs: Any, loss: Any = "cauchy") -> cp.Expression:
    """ρ of each non-negative cost, such as a squared residual. Its steps are those of IRLS.

    ``loss`` is a ``Loss``, a name or a function. Without a scale it takes one from the costs at
    the first start, and keeps it. With a ``schedule`` it is annealed, as in graduated
    non-convexity.
    """
    loss = as_loss(loss)
    return cp.Expression.cast_to_const(costs) if loss.shape == "squared" else Robust(costs, [loss])


def trimmed(costs: Any, fraction: float, weights: Any = None) -> cp.Expression:
    """The non-negative ``costs``, with the largest ``fraction`` of them set to 0.

    So ``cp.sum(trimmed(...))`` is a trimmed sum, and ``cp.max(trimmed(...))`` a trimmed maximum.
    With ``weights``, one for each cost, the fraction is one of their total.
    """
    costs = cp.Expression.cast_to_const(costs)
    shares = (
        np.ones(costs.shape) if weights is None else check_array("weights", weights, costs.ndim)
    )
    if shares.shape != costs.shape or shares.min() < 0 or not shares.any():
        raise ValueError(f"weights must have shape {costs.shape}, none negative and not all zero.")
    return Trimmed(costs, check_number("fraction", fraction, 0, 1), shares.ravel() / shares.sum())


def select(options: Any, schedule: Sequence[float] = (1, 0.5, 0.25, 0.1, 0.03)) -> cp.Expression:
    """The least of several costs, entry by entry, found by mean-field annealing.

    ``options`` is a list of expressions of one shape, or one expression with the options along
    its last axis. ``schedule`` holds the temperatures, as multiples of the options' mean excess
    over the least; ``()`` selects outright from the first step.
    """
    schedule = check_schedule("schedule", schedule)
    if not isinstance(options, list | tuple):
        if not np.ndim(options):
            raise ValueError("options must be a list, or have an axis that holds the options.")
        return Select(options, schedule)
    options = [cp.Expression.cast_to_const(option) for option in options]
    if len(shapes := {option.shape for option in options} - {()}) > 1 or not options:
        raise ValueError(f"options must be one or more costs of one shape, got {sorted(shapes)}.")
    shape = shapes.pop() if shapes else ()
    rows = [cp.vec(o if o.shape == shape else o * np.ones(shape), order="F") for o in options]
    least = Select(cp.vstack(rows).T, schedule)
    return least if len(shape) == 1 else cp.reshape(least, shape, order="F")


def subspace_distances(matrix: Any, bases: Any, pairs: Any) -> cp.Expression:
    """The squared distance ½‖Πᵢ − Πⱼ‖² of each pair (i, j) of subspaces, after a map P.

    ``matrix`` is P (D×d). ``bases`` is shaped (sets, p, D), as ``Subspaces`` returns it, and Πᵢ
    projects on the rows of ``bases[i] @ P``. ``pairs`` is an integer array shaped (pairs, 2).
    """
    matrix, bases = cp.Expression.cast_to_const(matrix), check_array("bases", bases, 3)
    if matrix.ndim != 2 or matrix.shape[0] != bases.shape[2]:
        raise ValueError(f"matrix must have shape ({bases.shape[2]}, d), got {matrix.shape}.")
    pairs = np.asarray(pairs)
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,) or not len(pairs):
        raise ValueError(f"pairs must be integers shaped (pairs, 2), got shape {pairs.shape}.")
    if pairs.min() < 0 or pairs.max() >= len(bases):
        raise ValueError(f"pairs has an index outside 0 to {len(bases) - 1}.")
    return SubspaceDistances(matrix, bases, pairs.astype(np.intp))
