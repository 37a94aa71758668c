"""Settings chosen on the training data: the start, the pull towards it, and the decision rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from time import perf_counter

import numpy as np

from .._modeling.checks import Array
from .geometry import SubspaceView, images_of, squared_distances
from .learner import Learner, NothingToLearn, Task
from .rules import MAX_KERNEL_SAMPLES, fit_kernel_rule, held_out_scores, soft_errors

WHITENINGS = (0.0, 0.5, 1.0)
STRENGTHS = (np.inf, 1.0, 0.1, 0.01)  # times 1/d; inf means "do not move from the start"
_STEPS = 12  # for each strength, warm from the one before
_FOLDS = 3
_ONE_FOLD_FROM = 600
_SAMPLE = 600  # sets that judge a start


@dataclass(frozen=True)
class Candidate:
    """One choice of settings, and its smoothed error on the held-out folds."""

    whiten: float
    strength: float
    classifier: str
    error: float


def embed(data: Array, matrix: Array) -> Array:
    return SubspaceView(images_of(data, matrix)).embedding


def rank_starts(task: Task, starts: dict[float, Array]) -> list[float]:
    """The whitenings, best first, by the leave-one-out error of their unlearned distances."""
    rows = np.argsort(task.labels, kind="stable")
    if len(rows) > _SAMPLE:  # runs of neighbours in class order, so that most have classmates
        rows = rows[np.arange(len(rows)) // 10 % -(-len(rows) // _SAMPLE) == 0]
    task = task.subset(rows)

    def error(whiten: float) -> float:
        embedding = embed(task.data, starts[whiten])
        squares = squared_distances(embedding, embedding)
        return task.trust @ soft_errors(
            fit_kernel_rule(squares, task.labels, task.trust)[1], task.labels
        )

    return sorted(starts, key=error) if len(starts) > 1 else list(starts)


def cross_validate(
    task: Task,
    starts: dict[float, Array],
    strengths: Sequence[float],
    rules: Sequence[str],
    make_learner: Callable[[Task, Array], Learner],
    rng: np.random.Generator,
    deadline: float,
) -> list[Candidate]:
    """Every candidate, best first. Empty if the classes are too small, or time runs out."""
    n = len(task.labels)
    order = rng.permutation(n)
    folds = np.empty(n, dtype=int)
    folds[order[np.argsort(task.labels[order], kind="stable")]] = np.arange(n) % _FOLDS
    folds[np.bincount(task.labels)[task.labels] < 2] = -1
    rules = [r for r in rules if r == "nearest" or n <= MAX_KERNEL_SAMPLES] or ["nearest"]
    errors: dict[tuple[float, float, str], list[Array]] = {}
    for fold in range(_FOLDS if n < _ONE_FOLD_FROM else 1):
        train, test = task.subset(folds != fold), task.subset(folds == fold)
        for whiten, matrix in starts.items() if len(test.labels) else ():
            learner = make_learner(train, matrix)
            for strength in strengths:
                if perf_counter() > deadline:
                    return []
                try:
                    if np.isfinite(strength):
                        *_, last = islice(learner.steps(matrix, strength), _STEPS + 1)
                        matrix = last.point.matrix
                except NothingToLearn:
                    return []
                known, new = embed(train.data, matrix), embed(test.data, matrix)
                for rule in rules:
                    scores = held_out_scores(rule, known, train.labels, train.trust, new)
                    found = test.trust * soft_errors(scores, test.labels)
                    errors.setdefault((whiten, strength, rule), []).append(found)
    candidates = [Candidate(*key, float(np.concatenate(e).mean())) for key, e in errors.items()]
    return sorted(candidates, key=lambda candidate: candidate.error)
