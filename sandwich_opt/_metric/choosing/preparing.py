"""What comes before descent: the sets encoded with some ingredients, and the starts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._modeling.checks import Array, check_choice
from ..._modeling.deadline import Deadline
from ..learning.neighbors import Task, evenly
from ..recognition.rules import kernel_rule, soft_errors
from ..sets.encoding import Encoded, Encoder
from ..sets.scaling import Recipe
from ..sets.spectrum import Spectrum
from .plan import check_init, require_room

COMPONENTS = 100  # when not every dimension is kept
SAMPLE = 600  # sets that judge a start
_MAX_FEATURES, _MAX_IMAGES = 2048, 1_500_000  # what keeping every dimension may cost
_SOFT_DEPTH = 3  # a soft projector's directions, in multiples of subspace_dim


class Setup(NamedTuple):
    """The encoded sets, their bases' spectrum, and P₀ for each whitening."""

    ingredients: tuple[str, ...]
    encoder: Encoder
    encoded: Encoded
    spectrum: Spectrum
    starts: dict[float, Array]

    def errors(self, labels: Array) -> dict[float, float]:
        """Each start's unlearned leave-one-out error."""
        rows, found = evenly(labels, SAMPLE, run=10), {}
        sample = self.encoded.subset(rows)
        task = Task(sample.directions, labels[rows], None, np.ones(len(rows)))
        for whiten, start in self.starts.items():
            *_, left_out = kernel_rule(sample.projectors(start), task, Deadline())
            found[whiten] = float(soft_errors(left_out.scores, task.labels).mean())
        return found


@dataclass(frozen=True, eq=False)
class Preparer:
    """Makes a ``Setup``. ``similar`` pairs stand in for missing ``labels``.

    P has ``width`` columns, or one for each feature if that is inf. With None it has as many as
    are affordable, and if ``narrow`` at most the leading 100.
    """

    sets: list[Array]
    labels: Any
    similar: Array | None
    rank: int
    table: Array | None
    width: Any
    narrow: bool
    init: Any
    whitenings: tuple[float, ...]
    clock: Deadline

    def setup(self, on: tuple[str, ...], scaling: Any = None) -> Setup:
        sets, rank = self.sets, self.rank
        room = min(max(map(len, sets)), sets[0].shape[1] + ("affine" in on))
        depth = max(min(_SOFT_DEPTH * rank, room), rank) if "soft" in on else rank
        scaling = scaling or Recipe.of(on).fit(sets, self.labels, self.similar, self.clock)
        encoder = Encoder(rank, depth, self.table, "residual_test" in on, scaling)
        encoded = encoder(sets, self.clock)
        if not encoded.directions.any():
            raise ValueError("X is all zeros, so its sets span no subspace.")
        bases = encoded.bases
        spectrum = Spectrum.of(bases, self.clock, self.width or COMPONENTS)
        size, width = len(spectrum.vectors), self._width(*spectrum.vectors.shape)
        require_room(bases, width)
        if not isinstance(self.init, str):
            starts = {0.0: check_init(self.init, (width, size))}
        elif check_choice("init (if not an array)", self.init, ("pca", "identity")) == "identity":
            starts = {0.0: np.eye(size, width)}
        else:
            axes = spectrum.principal(width)
            starts = {each: axes * spectrum.whitening(width, each) for each in self.whitenings}
        starts = {key: start * np.sqrt(width / np.sum(start**2)) for key, start in starts.items()}
        return Setup(on, encoder, encoded, spectrum, starts)

    def fold(self, whole: Setup, train: Array) -> Setup:
        """``whole`` again, with no help from the labels outside the rows ``train``."""
        if not (recipe := Recipe.of(whole.ingredients)).uses_labels:
            return whole
        scaling = recipe.fit(
            [self.sets[row] for row in train], self.labels[train], None, self.clock
        )
        return self.setup(whole.ingredients, scaling)

    def _width(self, size: int, reached: int) -> int:
        """Of ``size`` features, the sets reach so many directions."""
        if self.width is not None:
            return min(self.width, size)
        affordable = len(self.sets) * self.rank * reached <= _MAX_IMAGES
        affordable &= not (self.narrow or self.clock.missed)
        if size <= (_MAX_FEATURES if affordable else COMPONENTS + 1):
            return size
        return max(reached if affordable else min(reached, COMPONENTS), self.rank + 1)
