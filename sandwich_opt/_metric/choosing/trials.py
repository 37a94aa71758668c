"""Cross-validation of the start, and of the strength of the pull towards it."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.folds import assign_folds
from ..learning.lbfgs import lbfgs_steps
from ..learning.learner import SubspaceLearner
from ..learning.neighbors import evenly
from ..recognition.rules import LANDMARKS, RULES, HeldOut, soft_errors
from ..sets.spectrum import LEADING, Spectrum
from .preparing import SAMPLE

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


def scores(plan: Any, whitenings: Sequence[float], strengths: Sequence[float]) -> Scores:
    """Short runs, which the ``plan``'s classifier judges on held-out folds.

    They leave out the terms and take L-BFGS steps, so every solver gets the same choice.
    """
    found: Scores = {}
    task, settings = plan.task, replace(plan.settings, terms=())
    # A copy of the generator, so that descent draws the same with and without trials.
    for known, new in folds(task.labels, plan.copies.groups, deepcopy(plan.rng)):
        plan.clock.check(SHARE)
        *_, encoded, spectrum, starts = plan.preparer.fold(plan.setup, known)
        train = replace(task, data=encoded.bases).subset(known)
        for whiten in whitenings:
            learner = SubspaceLearner(train, settings, starts[whiten])
            for strength, matrix in _path(learner, spectrum, strengths, plan.clock):
                sets, held = (encoded.subset(rows).projectors(matrix) for rows in (known, new))
                rule, support, left_out = RULES[plan.classifier](sets, train, plan.clock)
                given = rule.scores(held.squares(sets[support])) / left_out.spread
                each = found.setdefault((whiten, strength), [])
                each.append(HeldOut(given, task.labels[new], task.weights[new]))
    return found


def _path(
    learner: SubspaceLearner, spectrum: Spectrum, strengths: Sequence[float], clock: Deadline
) -> Iterator[tuple[float, Array]]:
    """P after a few steps at each strength. The leading directions are enough to judge by."""
    top = spectrum.leading(LEADING if learner.anchor.shape[1] <= _WIDE else _WIDE)
    learner, top, matrix, outward = learner.inside(top, learner.anchor)
    for strength in strengths:
        clock.check(SHARE)
        if np.isfinite(strength):
            first = learner.state(matrix, strength)
            for step in lbfgs_steps(first, top, learner.settings.tol, TRIAL_STEPS):
                matrix = step.point.matrix
                clock.check(SHARE)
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
