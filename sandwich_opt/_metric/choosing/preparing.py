"""What comes before descent: which ingredients to use, the encoded sets, and the starts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._modeling.checks import Array, check_choice, check_number
from ..base import check_init, is_word
from ..recognition.rules import kernel_rule, soft_errors
from ..sets.encoding import Encoded, Encoder
from ..sets.scaling import Recipe
from ..sets.spectrum import Spectrum

INGREDIENTS = (*Recipe._fields, "soft", "residual_test")
COMPONENTS = 100  # when not every dimension is kept
SAMPLE = 600  # sets that judge a start
_WHITENINGS = (0.0, 1.0)
_FLOOR = 0.1  # under whitening of every dimension, as a share of the mean eigenvalue
_MAX_FEATURES, _MAX_IMAGES = 2048, 1_500_000  # what keeping every dimension may cost
_SOFT_DEPTH = 3  # a soft projector's directions, in multiples of subspace_dim


def ingredients(options: dict[str, Any], sets: list[Array], free: bool) -> list[tuple[str, ...]]:
    """The names of those to use; and other choices, if the labels should decide."""
    lengths = [len(each) for each in sets]
    single = max(lengths) == 1
    on = dict.fromkeys(Recipe._fields, free and single)
    on["sqrt"] = free and all(each.min() >= 0 for each in sets)
    on |= {"soft": free and not single, "residual_test": True}
    for name, value in options.items():
        if isinstance(value, bool | np.bool_):
            on[name] = bool(value)
        elif not is_word(value, "auto"):
            raise ValueError(f"{name} must be True, False or 'auto', got {value!r}.")
    # Long sets of few features all span much the same space, so their position may say more.
    crowded = free and not single and 2 * np.median(lengths) >= sets[0].shape[1]
    doubts = {"affine": crowded, "sqrt": on["sqrt"] and not single}
    undecided = [name for name in doubts if doubts[name] and is_word(options[name], "auto")]
    choices = [on, *(on | {name: not on[name]} for name in undecided)]
    return [tuple(name for name in each if each[name]) for each in choices]


class Setup(NamedTuple):
    """The encoded sets, their bases' spectrum, and P₀ for each whitening."""

    ingredients: tuple[str, ...]
    encoder: Encoder
    encoded: Encoded
    spectrum: Spectrum
    starts: dict[float, Array]

    def errors(self, labels: Array) -> dict[float, float]:
        """Each start's unlearned leave-one-out error."""
        rows = np.argsort(labels, kind="stable")
        if len(rows) > SAMPLE:  # runs of neighbours in class order, so that most have classmates
            rows = rows[np.arange(len(rows)) // 10 % -(-len(rows) // SAMPLE) == 0]
        sample, labels, found = self.encoded.subset(rows), labels[rows], {}
        for whiten, start in self.starts.items():
            left_out = kernel_rule(sample.projectors(start), labels, np.ones(len(rows)))[1]
            found[whiten] = float(soft_errors(left_out.scores, labels).mean())
        return found

    def shortlisted(self, labels: Array) -> "Setup":
        """With only the starts whose error is near the least, best first."""
        if len(self.starts) == 1:
            return self
        errors = self.errors(labels)
        near = min(errors.values()) + 0.5 / np.sqrt(min(len(labels), SAMPLE))
        kept = [key for key in sorted(errors, key=errors.__getitem__) if errors[key] <= near]
        return self._replace(starts={key: self.starts[key] for key in kept})


@dataclass(frozen=True, eq=False)
class Preparer:
    """Makes a ``Setup``. ``similar`` pairs stand in for missing ``labels``.

    A ``free`` P keeps every dimension. Otherwise it has ``width`` columns, or by default the
    leading ones that the data reach.
    """

    sets: list[Array]
    labels: Any
    similar: Array | None
    rank: int
    table: Array | None
    free: bool
    width: int | None
    init: Any
    whiten: Any

    def best(self, choices: list[tuple[str, ...]]) -> Setup:
        """The first choice of ingredients, unless another errs a fifth less."""
        if len(choices) == 1 or self.labels is None:
            return self.setup(choices[0])

        def error(setup: Setup) -> float:
            lead = 0.8 if setup.ingredients == choices[0] else 1.0
            return lead * min(setup.errors(self.labels).values())

        return min(map(self.setup, choices), key=error)

    def setup(self, on: tuple[str, ...], scaling: Any = None) -> Setup:
        sets, rank = self.sets, self.rank
        room = min(max(map(len, sets)), sets[0].shape[1] + ("affine" in on))
        depth = max(min(_SOFT_DEPTH * rank, room), rank) if "soft" in on else rank
        scaling = scaling or Recipe.of(on).fit(sets, self.labels, self.similar)
        encoder = Encoder(rank, depth, self.table, "residual_test" in on, scaling)
        if not (encoded := encoder(sets)).directions.any():
            raise ValueError("X is all zeros, so its sets span no subspace.")
        spectrum = Spectrum.of(encoded.bases)
        whiten = 0.0 if "decorrelate" in on and is_word(self.whiten, "auto") else self.whiten
        return Setup(on, encoder, encoded, spectrum, self._starts(spectrum, whiten))

    def fold(self, whole: Setup, train: Array) -> Setup:
        """``whole`` again, with no help from the labels outside the mask ``train``."""
        if not (recipe := Recipe.of(whole.ingredients)).uses_labels:
            return whole
        sets = [self.sets[index] for index in np.flatnonzero(train)]
        again = self.setup(whole.ingredients, recipe.fit(sets, self.labels[train], None))
        return again._replace(starts=whole.starts | again.starts)

    def _width(self, spectrum: Spectrum) -> int:
        size, reached = spectrum.vectors.shape
        if self.free and len(self.sets) * self.rank * reached <= _MAX_IMAGES:
            return size if size <= _MAX_FEATURES else max(reached, self.rank + 1)
        return self.width or max(min(reached, COMPONENTS), self.rank + 1)

    def _starts(self, spectrum: Spectrum, whiten: Any) -> dict[float, Array]:
        """P₀ for each whitening to try, with ‖P₀‖² = d."""
        size, width, auto = len(spectrum.vectors), self._width(spectrum), is_word(whiten, "auto")
        powers = _WHITENINGS if auto else [check_number("whiten (if not 'auto')", whiten, 0, 2)]
        if not auto and whiten and not is_word(self.init, "pca"):
            raise ValueError("whiten scales the principal directions, so it needs init='pca'.")
        if not isinstance(self.init, str):
            starts = {0.0: check_init(self.init, (width, size))}
        elif check_choice("init (if not an array)", self.init, ("pca", "identity")) == "identity":
            starts = {0.0: np.eye(size, width)}
        else:
            axes, floor = spectrum.principal(width), _FLOOR * self.free
            starts = {each: axes * spectrum.whitening(width, each, floor) for each in powers}
        return {key: start * np.sqrt(width / np.sum(start**2)) for key, start in starts.items()}
