"""Cross-validation of the start, and of the strength of the pull towards it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.folds import assign_folds
from ..learning.clock import Clock
from ..learning.lbfgs import lbfgs_steps
from ..learning.learner import Settings, SubspaceLearner
from ..learning.neighbors import Task, evenly
from ..recognition.rules import LANDMARKS, RULES, HeldOut, soft_errors
from ..sets.spectrum import LEADING, Span, Spectrum
from .preparing import SAMPLE, Setup

TRIAL_STEPS = 12  # for each strength, warm from the one before
SHARE = 0.5  # of the time limit, by when the trials must end
_FOLDS = 4
_WIDE = 128  # a P with more columns is tried in this many leading directions

Candidate = tuple[float, float]  # whiten and strength
Scores = dict[Candidate, list[HeldOut]]  # one for each fold


def folds(labels: Array, copies: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Rows to train on and to hold out. Of many sets, one fold of a sample is enough."""
    rows = evenly(labels, LANDMARKS, run=10)
    found = assign_folds(copies[rows], rng, labels[rows], _FOLDS)
    held = np.unique(found[found >= 0])[: _FOLDS if len(labels) <= SAMPLE else 1]
    return [(rows[found != fold], rows[found == fold]) for fold in held]


@dataclass(frozen=True)
class Trials:
    """Short runs, which the ``classifier`` judges on held-out folds.

    They leave out the terms and take L-BFGS steps, so every solver gets the same choice.
    ``setup(train)`` encodes all the sets, with no help from the labels outside those rows.
    """

    task: Task
    settings: Settings
    classifier: str
    clock: Clock
    setup: Callable[[Array], Setup]

    def scores(self, splits: Any, whitenings: Sequence[float], strengths: Any) -> Scores:
        found: Scores = {}
        for known, new in splits:
            *_, encoded, spectrum, starts = self.setup(known)
            train = replace(self.task, data=encoded.bases).subset(known)
            labels, weights = self.task.labels[new], self.task.weights[new]
            for whiten in whitenings:
                for strength, matrix in self._path(train, spectrum, starts[whiten], strengths):
                    sets, held = (encoded.subset(rows).projectors(matrix) for rows in (known, new))
                    rule, support, left_out = RULES[self.classifier](sets, train, self.clock)
                    scores = rule.scores(held.squares(sets[support])) / left_out.spread
                    each = found.setdefault((whiten, strength), [])
                    each.append(HeldOut(scores, labels, weights))
        return found

    def _path(
        self, train: Task, spectrum: Spectrum, matrix: Array, strengths: Sequence[float]
    ) -> Iterator[tuple[float, Array]]:
        """P after a few steps at each strength."""
        outward: Any = np.asarray
        top = spectrum.leading(LEADING if matrix.shape[1] <= _WIDE else _WIDE)
        if span := Span.of(top, matrix):  # enough to judge by
            train, spectrum = train.along(span.axes), top.diagonal()
            matrix, outward = span.inward(matrix), span.outward
        learner = SubspaceLearner(train, replace(self.settings, terms=()), matrix)
        for strength in strengths:
            self.clock.check(SHARE)
            if np.isfinite(strength):
                first = learner.state(matrix, strength)
                for step in lbfgs_steps(first, spectrum, self.settings.tol, TRIAL_STEPS):
                    matrix = step.point.matrix
                    self.clock.check(SHARE)
            yield strength, outward(matrix)


def middle(strengths: Sequence[float]) -> float:
    return strengths[len(strengths) // 2]


def joined(each: list[HeldOut]) -> HeldOut:
    return HeldOut(*map(np.concatenate, zip(*each, strict=True)))


def winner(scores: Scores, favorite: float) -> tuple[Candidate, list[dict[str, float]]]:
    """The least error, if it saves 2.5 errors on the favourite, and half a standard error.

    With it comes the table of all the candidates.
    """
    errors, table = {}, []
    for key, each in scores.items():
        errors[key] = np.concatenate([f.trust * soft_errors(f.scores, f.labels) for f in each])
        right = np.concatenate([f.scores.argmax(axis=1) == f.labels for f in each])
        row = (*key, float(errors[key].mean()), float(right.mean()))
        table.append(dict(zip(("whiten", "strength", "error", "accuracy"), row, strict=True)))
    ranked = sorted(errors, key=lambda key: errors[key].mean())
    holder = next((key for key in ranked if key[1] == favorite), ranked[0])
    gains = errors[holder] - errors[ranked[0]]
    clear = gains.sum() > max(gains.std() * np.sqrt(len(gains)) / 2, 2.5)
    return ranked[0] if clear else holder, table
