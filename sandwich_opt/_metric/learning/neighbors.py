"""Who should be near whom: targets, impostors, and the hinges that they define."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.limits import limits
from ..._modeling.views import VectorView

_TRUSTED = 0.1  # the label weight that a neighbour must pass
ALL_PAIRS = 600  # of this many sets, a neighbourhood holds all the others


@dataclass(frozen=True, eq=False)
class Hinges:
    """Costs ``pull``·D + μ[``margins`` + ``push``·D]₊ of the squared distances D of ``pairs``.

    Row t belongs to row t of ``rows``: a triplet (i, j, l) or a pair (i, j, ±1). Its share of the
    objective is ``mass[t]``. ``members`` leaves out the signs.
    """

    rows: Array
    members: Array
    pairs: Array
    pull: sparse.csr_array
    push: sparse.csr_array
    margins: Array
    mass: Array

    @property
    def targets(self) -> Array:
        """Indices of the pairs that are pulled together."""
        return np.unique(self.pull.indices)

    @cached_property
    def near(self) -> sparse.csr_array:
        """Picks the distance of each distinct (i, j) of the triplets."""
        codes = self.rows[:, :2] @ [self.rows.max() + 1, 1]
        return self.pull[np.unique(codes, return_index=True)[1]].sign()


def nearest(distances: Array, count: int) -> Array:
    """Columns of the ``count`` least entries of each row, in order; −1 where they run out."""
    count = min(count, distances.shape[1])
    columns = np.argpartition(distances, count - 1, axis=1)[:, :count]
    found = np.take_along_axis(distances, columns, 1)
    order = np.argsort(found, axis=1, kind="stable")
    return np.take_along_axis(np.where(np.isfinite(found), columns, -1), order, 1)


def evenly(labels: Array, count: int, run: int = 1) -> Array:
    """At most ``count`` rows, with the classes in proportion and in runs of ``run`` classmates."""
    if len(labels) <= count:
        return np.arange(len(labels))
    starts = np.linspace(0, len(labels) - run, count // run).astype(int)
    return np.unique(by_class(labels)[starts[:, None] + np.arange(run)])


def by_class(labels: Array) -> Array:
    """The rows in class order. A fixed shuffle undoes any order of the file within a class."""
    return np.lexsort((np.random.default_rng(0).permutation(len(labels)), labels))


class NothingToLearn(ValueError):
    """The labels define no target neighbour."""


@dataclass(frozen=True, eq=False)
class Task:
    """What to learn from: ``labels``, or else the user's triplets or pairs, ``given``.

    Each label has a weight in ``trust``, and each sample stands for ``counts`` copies. Only
    ``n_anchors`` samples get neighbours, so the search for them is linear in the samples.
    """

    data: Array
    labels: Any
    given: Array | None
    trust: Array
    counts: Any = 1.0
    n_anchors: int | None = None

    @cached_property
    def anchors(self) -> Array:
        return evenly(self.labels, self.n_anchors or len(self.data))

    @property
    def weights(self) -> Array:
        return self.trust * self.counts / np.mean(self.counts)

    def subset(self, rows: Array) -> "Task":
        parts = self.data, self.labels, self.trust, np.broadcast_to(self.counts, self.trust.shape)
        data, labels, trust, counts = (each[rows] for each in parts)
        return Task(data, labels, None, trust, counts, self.n_anchors)

    def search(self, seen: VectorView, *wanted: tuple[int, Any]) -> list[Array]:
        """Each anchor's nearest trusted points (never itself), for each (count, relation).

        The relation says which labels may be its neighbours', as ``np.equal`` does for targets.
        """
        found = []
        for part, distances in seen.blocks(self.anchors):
            distances[:, self.trust <= _TRUSTED] = np.inf
            distances[np.arange(len(distances)), self.anchors[part]] = np.inf
            pair = self.labels[self.anchors[part], None], self.labels
            found.append(
                [nearest(np.where(fits(*pair), distances, np.inf), k) for k, fits in wanted]
            )
        return [np.vstack(each) for each in zip(*found, strict=True)]

    def impostors(self, n_targets: int, count: int | None) -> tuple[int, Callable[..., Array]]:
        """For ``search``, if so many triplets fit in memory. None takes them all."""
        count = min(count or len(self.data), len(self.data))
        size = len(self.anchors) * n_targets * count
        limits.require("subproblem_entries", size, "The triplets", "Set n_impostors")
        return count, np.not_equal


def some(targets: Array) -> Array:
    if (targets < 0).all():
        raise NothingToLearn("y has no class with two members, so there are no targets.")
    return targets


def all_triplets(anchors: Array, targets: Array, impostors: Array) -> Array:
    parts = anchors[:, None, None], targets[:, :, None], impostors[:, None]
    grid = np.stack(np.broadcast_arrays(*parts), -1)
    return grid[(grid >= 0).all(axis=-1)]


def all_pairs(anchors: Array, targets: Array, impostors: Array) -> Array:
    """Rows (i, j, +1) for targets and (i, l, −1) for impostors."""
    others = np.hstack([targets, impostors])
    signs = np.repeat([1, -1], [targets.shape[1], impostors.shape[1]])
    return np.stack(np.broadcast_arrays(anchors[:, None], others, signs), -1)[others >= 0]


def _nearest_rows(rows: Callable[..., Array], task: Task, seen: VectorView, *counts: Any) -> Array:
    targets, impostors = task.search(seen, (counts[0], np.equal), task.impostors(*counts))
    return rows(task.anchors, some(targets), impostors)


def _surroundings(task: Task, seen: VectorView, *counts: Any) -> Array:
    """The pairs, and as many further ones as is affordable; a further classmate has the sign 0.

    A softmax over the nearest few alone did not improve verification.
    """
    (near,) = task.search(seen, (ALL_PAIRS**2 // len(task.anchors) + 1, lambda *_: True))
    further = all_pairs(task.anchors, near[:, :0], near)
    rows = np.vstack([_nearest_rows(all_pairs, task, seen, *counts), further])
    rows = rows[np.unique(rows[:, :2] @ [len(task.data), 1], return_index=True)[1]]
    rows[(rows[:, 2] < 0) & np.equal(*task.labels[rows[:, :2].T]), 2] = 0
    return rows


def _selectors(n: int, *groups: Array) -> tuple[Array, list[sparse.csr_array]]:
    """The distinct pairs, and for each group a matrix that picks its rows' pairs."""
    codes = np.concatenate([group.min(axis=1) * n + group.max(axis=1) for group in groups])
    codes, where = np.unique(codes, return_inverse=True)
    size = len(groups[0])
    pick = [
        sparse.csr_array((np.ones(size), columns, np.arange(size + 1)), (size, len(codes)))
        for columns in where.reshape(len(groups), size)
    ]
    return np.column_stack(np.divmod(codes, n)), pick


def triplet_hinges(triplets: Array, trust: Array, margin: float, per_pair: bool = False) -> Hinges:
    """Equation 11: Dᵢⱼ/v + μ[margin + Dᵢⱼ − Dᵢₗ]₊, where the pair (i, j) has v impostors.

    The costs are averaged over the triplets or, with ``per_pair``, over the target pairs.
    """
    n = len(trust)
    pairs, (near, far) = _selectors(n, triplets[:, [0, 1]], triplets[:, [0, 2]])
    _, which, counts = np.unique(triplets[:, :2] @ [n, 1], return_inverse=True, return_counts=True)
    pull = sparse.csr_array(sparse.diags_array(1 / counts[which]) @ near)
    mass = trust[triplets].prod(axis=1) / len(counts if per_pair else triplets)
    return Hinges(triplets, triplets, pairs, pull, near - far, np.full(len(triplets), margin), mass)


def pair_hinges(signed: Array, trust: Array, margin: float) -> Hinges:
    """The pairwise model: Dᵢⱼ for similar pairs, and μ[1 + margin − Dᵢₗ]₊ for the others."""
    pairs, (pick,) = _selectors(len(trust), signed[:, :2])
    similar = (signed[:, 2] > 0).astype(float)
    pull, push = (sparse.csr_array(sparse.diags_array(d) @ pick) for d in (similar, similar - 1))
    pull.eliminate_zeros()
    push.eliminate_zeros()
    mass = trust[signed[:, :2]].prod(axis=1) / len(signed)
    return Hinges(signed, signed[:, :2], pairs, pull, push, np.where(similar, -1, 1 + margin), mass)


def _smooth_hinges(signed: Array, trust: Array, margin: float) -> Hinges:
    """The same pairs, for a risk that has no kinks."""
    hinges = pair_hinges(signed, trust, margin)
    return replace(hinges, push=sparse.csr_array(hinges.push.shape), margins=np.ones(len(signed)))


def _trusted_hinges(triplets: Array, trust: Array, margin: float) -> Hinges:
    return triplet_hinges(triplets[trust[triplets[:, 0]] > _TRUSTED], trust, margin)


class Comparison(NamedTuple):
    """How a task, a view and the neighbours' counts give ``rows``, and rows give ``hinges``."""

    rows: Callable[..., Array]
    hinges: Callable[[Array, Array, float], Hinges]


_triplets = partial(_nearest_rows, all_triplets)
TRIPLETS = Comparison(_triplets, triplet_hinges)
TRIPLETS_BY_PAIR = Comparison(_triplets, partial(triplet_hinges, per_pair=True))
TRUSTED_TRIPLETS = Comparison(_triplets, _trusted_hinges)  # for a risk that has no weights
PAIRS = Comparison(partial(_nearest_rows, all_pairs), pair_hinges)
NEIGHBORHOODS = Comparison(_surroundings, _smooth_hinges)
COMPARISONS = TRIPLETS, TRIPLETS_BY_PAIR, TRUSTED_TRIPLETS, PAIRS, NEIGHBORHOODS
