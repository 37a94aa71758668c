"""Using a fitted metric on new sets: distances, retrieval, classes and their probabilities."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._modeling import checks
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.projectors import Projectors
from ..learning.neighbors import Task, nearest
from .rules import RULES, HeldOut

_MAX_LANDMARKS = 1000


@dataclass(frozen=True, eq=False)
class Gallery:
    """The training sets' projectors and, given labels, a ``rule`` and its scores' ``sharpness``.

    The rule takes the distances to the sets in ``support``, or in old files to all.
    """

    roots: Array
    rule: Any = None
    sharpness: float = 1.0
    support: Array | None = None

    @classmethod
    def of(
        cls,
        known: Projectors,
        task: Task,
        rule: str,
        clock: Deadline,
        held_out: HeldOut | None = None,
    ) -> "Gallery":
        """Without scores from folds, the rule's own leave-one-out scores calibrate it."""
        if task.labels is None:
            return cls(known.roots)
        fitted, support, left_out = RULES[rule](known, task, clock)
        sharpness = held_out.sharpness() / left_out.spread if held_out else left_out.sharpness()
        return cls(known.roots, fitted, sharpness, support)

    @property
    def _known(self) -> Projectors:
        """Not cached, or a model would keep the large embedding after its first query."""
        return Projectors(self.roots)

    def width(self, exact: bool) -> int:
        """Of ``transform``: a projector's upper triangle, or coordinates among landmarks."""
        n, _, size = self.roots.shape
        triangle = size * (size + 1) // 2
        return triangle if exact else min(n, _MAX_LANDMARKS) + 1

    def warn_of_unlike(self, new: Projectors, lengths: Array, seen: list[int]) -> None:
        """``lengths`` counts the frames of the new sets, and ``seen`` those of the known."""
        least = self._known.sizes.min()
        odd = (4 * lengths < min(seen)) | ((lengths > 1) & (max(seen) == 1))
        unlike = np.flatnonzero(odd | (new.sizes < least - 0.5))
        if len(unlike):
            first = unlike[0]
            warnings.warn(
                f"{len(unlike)} of {len(new)} sets are unlike the training sets, so their results "
                f"are unreliable. X[{first}] has {lengths[first]} frames that span "
                f"{new.sizes[first]:.0f} directions; the training sets have {min(seen)} to "
                f"{max(seen)} frames, and at least {least:.0f} directions.",
                stacklevel=4,
            )

    def embed(self, new: Projectors, width: int) -> Array:
        if width == self.width(exact=True):
            return new.embedding
        landmarks = np.linspace(0, len(self.roots) - 1, width - 1).round().astype(int)
        return new.coordinates(self._known[landmarks])

    def neighbors(self, new: Projectors, count: int) -> tuple[Array, Array]:
        known, indices, squares = self._known, [], []
        checks.check_integer("n_neighbors", count, 1, len(known))
        for _, block in new.blocks(known):
            indices.append(nearest(block, count))
            squares.append(np.take_along_axis(block, indices[-1], 1))
        rows, found = np.arange(len(new))[:, None], np.vstack(indices)
        return np.sqrt(new.refined(known, rows, found, np.vstack(squares))), found

    def scores(self, new: Projectors) -> Array:
        if self.rule is None:
            raise ValueError("This model was fitted without labels, so it cannot predict any.")
        known = self._known if self.support is None else self._known[self.support]
        return np.concatenate([self.rule.scores(each) for _, each in new.blocks(known)])
