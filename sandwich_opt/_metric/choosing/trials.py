"""Settings chosen on the training data: the start, and the strength of the pull towards it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.regularizers import REGULARIZERS
from ..._modeling.terms import Bound, Term
from ..learning.lbfgs import lbfgs_steps
from ..learning.learner import Settings, SubspaceLearner
from ..learning.neighbors import NothingToLearn, Task
from ..recognition.rules import HeldOut, soft_errors
from ..sets.spectrum import LEADING, Span, Spectrum
from .preparing import SAMPLE, Setup

STRENGTHS = (np.inf, 1.0, 0.1, 0.01)  # times 1/d; inf means "do not move from the start"
TRIAL_STEPS = 12  # for each strength, warm from the one before
_FOLDS = 4
_WIDE = 128  # a P with more columns is tried in this many leading directions

Candidate = tuple[float, float]  # whiten and strength


def feasible_starts(starts: dict[float, Array], terms: tuple[Term, ...]) -> dict[float, Array]:
    """The starts whose gauge allows the named bounds. If none does, refuse."""
    for term in terms:
        if isinstance(term, Bound) and isinstance(term.regularizer, str):
            regularizer = REGULARIZERS[term.regularizer]
            least = {key: regularizer.least(P, float(np.sum(P**2))) for key, P in starts.items()}
            starts = {key: P for key, P in starts.items() if least[key] * (1 - 1e-12) <= term.limit}
            if not starts:
                raise ValueError(
                    f"{term!r} is infeasible: the least feasible value is "
                    f"{min(least.values()) * (1 + 1e-7):.8g}, since the gauge ⟨P, P₀⟩ = d stops P "
                    "from shrinking."
                )
    return starts


class Choice(NamedTuple):
    whiten: float
    strength: float
    table: list[dict[str, float]]
    interrupted: bool  # by Ctrl-C
    held_out: HeldOut | None


def middling(strengths: Sequence[float]) -> float:
    """The strength to use when the candidates cannot be compared."""
    return strengths[len(strengths) // 2]


@dataclass(frozen=True)
class Trials:
    """Short runs, which the rule from ``fit_rule`` judges on held-out folds.

    They leave out the terms and take quasi-Newton steps, so every solver gets the same choice.
    ``setup(train)`` encodes all the sets, with no help from the labels outside that mask.
    The ``favorite`` strength is kept unless another is clearly better.
    """

    settings: Settings
    rng: np.random.Generator
    note: Callable[[str], None]
    fit_rule: Callable[..., Any]
    deadline: float
    setup: Callable[[Array], Setup]
    favorite: float

    def choose(
        self, task: Task, whitenings: list[float], strengths: Sequence[float], scaled: bool
    ) -> Choice:
        """The best candidate, if there is time to compare them.

        If labels have ``scaled`` the features, even one candidate needs the folds, to calibrate by.
        """
        found: dict[Candidate, list[HeldOut]] = {}
        interrupted, several = False, len(strengths) > 1
        try:
            if (several or scaled) and perf_counter() < self.deadline:
                tried = (whitenings, strengths) if several else (whitenings[:1], [np.inf])
                found = self._scores(task, *tried)
        except KeyboardInterrupt:
            interrupted = True
        joined = {
            key: HeldOut(*map(np.concatenate, zip(*folds, strict=True)))
            for key, folds in found.items()
        }
        if not (several and found):
            if several:
                self.note("strength was not cross-validated")
            held_out = next(iter(joined.values()), None)
            return Choice(whitenings[0], middling(strengths), [], interrupted, held_out)
        errors = {
            key: np.concatenate([f.trust * soft_errors(f.scores, f.labels) for f in folds])
            for key, folds in found.items()
        }
        best = _winner(errors, self.favorite)
        if np.isinf(best[1]):
            self.note("cross-validation chose not to move from the start")
        table = [
            {
                "whiten": key[0],
                "strength": key[1],
                "error": float(errors[key].mean()),
                "accuracy": float(np.mean(each.scores.argmax(axis=1) == each.labels)),
            }
            for key, each in joined.items()
        ]
        return Choice(*best, table, interrupted, joined[best])

    def _scores(
        self, task: Task, whitenings: list[float], strengths: Sequence[float]
    ) -> dict[Candidate, list[HeldOut]]:
        """Empty if the classes are too small, or time runs out."""
        found: dict[Candidate, list[HeldOut]] = {}
        for test in _folds(task.labels, self.rng):
            *_, encoded, spectrum, starts = self.setup(~test)
            train = replace(task, data=encoded.bases).subset(~test)
            for whiten in whitenings:
                path = self._path(train, spectrum, starts[whiten], strengths)
                for strength in strengths:
                    if perf_counter() > self.deadline:
                        return {}
                    try:
                        sets = encoded.projectors(next(path))
                    except NothingToLearn:
                        return {}
                    rule = self.fit_rule(known := sets[~test], train.labels, train.trust)[0]
                    scores = rule.scores(sets[test].squares(known))
                    held_out = HeldOut(scores, task.labels[test], task.trust[test])
                    found.setdefault((whiten, strength), []).append(held_out)
        return found

    def _path(
        self, train: Task, spectrum: Spectrum, matrix: Array, strengths: Sequence[float]
    ) -> Iterator[Array]:
        """P after a few steps at each strength."""
        outward: Any = np.asarray
        top = spectrum.leading(LEADING if matrix.shape[1] <= _WIDE else _WIDE)
        if span := Span.of(top, matrix):  # enough to judge by
            train, spectrum = train.along(span.axes), top.diagonal()
            matrix, outward = span.inward(matrix), span.outward
        learner = SubspaceLearner(train, replace(self.settings, terms=()), matrix)
        for strength in strengths:
            if np.isfinite(strength):
                first = learner.state(matrix, strength)
                for step in lbfgs_steps(first, spectrum, self.settings.tol, TRIAL_STEPS):
                    matrix = step.point.matrix
            yield outward(matrix)


def _folds(labels: Array, rng: np.random.Generator) -> list[Array]:
    """Stratified masks. A class of one is never held out."""
    order, folds = rng.permutation(len(labels)), np.empty(len(labels), dtype=int)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % _FOLDS
    folds[np.bincount(labels)[labels] < 2] = -1
    masks = [folds == fold for fold in range(_FOLDS) if fold in folds]
    return masks if len(labels) <= SAMPLE else masks[:1]


def _winner(errors: dict[Candidate, Array], favorite: float) -> Candidate:
    """The least error, if it saves 2.5 errors on the favourite, and half a standard error."""
    ranked = sorted(errors, key=lambda key: errors[key].mean())
    holder = next((key for key in ranked if key[1] == favorite), ranked[0])
    gains = errors[holder] - errors[ranked[0]]
    clear = gains.sum() > max(gains.std() * np.sqrt(len(gains)) / 2, 2.5)
    return ranked[0] if clear else holder
