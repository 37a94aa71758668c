"""Settings chosen on the training data: the start, and the strength of the pull towards it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from .._modeling.checks import Array, check_choice, check_number
from .._modeling.forms import HingeQP
from .._modeling.regularizers import REGULARIZERS
from .._modeling.terms import Bound, Term
from .._modeling.views import SubspaceView, images_of, squared_distances
from .._solvers.ledger import Ledger
from .base import check_init
from .learner import Settings, SubspaceLearner
from .neighbors import NothingToLearn, Task
from .rules import fit_kernel_rule, soft_errors
from .spectrum import LEADING, Spectrum
from .steps import STEP_TOL, Basis, Stepper
from .surrogate import hinge_step

WHITENINGS = (0.0, 1.0)
STRENGTHS = (np.inf, 1.0, 0.1, 0.01)  # times 1/d; inf means "do not move from the start"
TRIAL_STEPS = 12  # for each strength, warm from the one before
_FOLDS = 4
_SAMPLE = 600  # sets that judge a start; past this, one fold is held out, not each in turn

Errors = dict[tuple[float, float], Array]  # from (whiten, strength) to each held-out set's error


def embed(data: Array, matrix: Array) -> Array:
    return SubspaceView(images_of(data, matrix)).embedding


def make_starts(
    init: Any, whiten: Any, spectrum: Spectrum, width: int, least: int | None
) -> dict[float, Array]:
    """P₀ for each whitening to try, with ‖P₀‖² = d. ``least`` lets d shrink to the data's rank."""
    size, auto = len(spectrum.vectors), isinstance(whiten, str) and whiten == "auto"
    powers = WHITENINGS if auto else [check_number("whiten (if not 'auto')", whiten, 0, 2)]
    if not auto and whiten and not (isinstance(init, str) and init == "pca"):
        raise ValueError("whiten scales the principal directions, so it needs init='pca'.")
    if not isinstance(init, str):
        starts = {0.0: check_init(init, (width, size))}
    elif check_choice("init (if not an array)", init, ("pca", "identity")) == "identity":
        starts = {0.0: np.eye(size, width)}
    else:
        width = min(width, max(len(spectrum.values), least or width))
        starts = {power: spectrum.principal(width, power) for power in powers}
    return {power: start * np.sqrt(width / np.sum(start**2)) for power, start in starts.items()}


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


def rank_starts(task: Task, starts: dict[float, Array]) -> list[float]:
    """The whitenings, best first, whose unlearned leave-one-out error is near the least."""
    rows = np.argsort(task.labels, kind="stable")
    if len(rows) > _SAMPLE:  # runs of neighbours in class order, so that most have classmates
        rows = rows[np.arange(len(rows)) // 10 % -(-len(rows) // _SAMPLE) == 0]
    task = task.subset(rows)

    def error(whiten: float) -> float:
        embedding = embed(task.data, starts[whiten])
        squares = squared_distances(embedding, embedding)
        left_out = fit_kernel_rule(squares, task.labels, task.trust)[1]
        return float(soft_errors(left_out, task.labels).mean())

    errors = {whiten: error(whiten) if len(starts) > 1 else 0.0 for whiten in starts}
    near = min(errors.values()) + 0.5 / np.sqrt(len(rows))
    return [whiten for whiten in sorted(errors, key=errors.__getitem__) if errors[whiten] <= near]


class Choice(NamedTuple):
    whiten: float
    strength: float
    table: list[dict[str, float]]
    interrupted: bool  # by Ctrl-C


def middling(strengths: Sequence[float]) -> float:
    """The strength to use when the candidates cannot be compared."""
    return strengths[len(strengths) // 2]


@dataclass(frozen=True)
class Trials:
    """Short runs, which the rule from ``fit_rule`` judges on held-out folds.

    They leave out the terms and use the built-in QP step, so every solver gets the same choice.
    """

    settings: Settings
    stepper: Stepper
    fit_rule: Callable[[Array, Array, Array], Any]
    deadline: float

    def choose(self, task: Task, starts: dict[float, Array], strengths: Sequence[float]) -> Choice:
        """The best candidate, if there is time to compare them."""
        errors: Errors = {}
        interrupted, note = False, self.stepper.ledger.note
        if len(strengths) > 1:
            try:
                if perf_counter() < self.deadline:
                    errors = self._errors(task, starts, strengths)
            except KeyboardInterrupt:
                interrupted = True
            if not errors:
                note("strength was not cross-validated")
        whiten, strength = _winner(errors) if errors else (next(iter(starts)), middling(strengths))
        if errors and np.isinf(strength):
            note("cross-validation chose not to move from the start")
        table = [
            {"whiten": w, "strength": s, "error": float(e.mean())} for (w, s), e in errors.items()
        ]
        return Choice(whiten, strength, table, interrupted)

    def _errors(self, task: Task, starts: dict[float, Array], strengths: Sequence[float]) -> Errors:
        """Empty if the classes are too small, or time runs out."""
        settings, stepper = replace(self.settings, terms=(), n_rounds=1), self.stepper
        ledger, pose = Ledger("auto", STEP_TOL), partial(hinge_step, HingeQP, stepper.rng)
        top = (spectrum := stepper.spectrum).leading(LEADING)
        if top.holds(starts.values()):  # these coordinates are enough to judge by
            task, spectrum = task.along(top.vectors), top.diagonal()
            starts = {whiten: top.vectors.T @ start for whiten, start in starts.items()}
        found: dict[tuple[float, float], list[Array]] = {}
        for held_out in _folds(task.labels, stepper.rng):
            train, test = task.subset(~held_out), task.subset(held_out)
            for whiten, matrix in starts.items():
                learner = SubspaceLearner(train, settings, matrix)
                quick = Basis(ledger, spectrum, stepper.rng, pose, stepper.tuning)
                for strength in strengths:
                    if perf_counter() > self.deadline:
                        return {}
                    try:
                        *_, last = islice(learner.steps(quick, matrix, strength), TRIAL_STEPS + 1)
                    except NothingToLearn:
                        return {}
                    matrix = last.point.matrix
                    known, new = embed(train.data, matrix), embed(test.data, matrix)
                    rule = self.fit_rule(known, train.labels, train.trust)
                    errors = soft_errors(rule.scores(squared_distances(new, known)), test.labels)
                    found.setdefault((whiten, strength), []).append(test.trust * errors)
        return {key: np.concatenate(errors) for key, errors in found.items()}


def _folds(labels: Array, rng: np.random.Generator) -> list[Array]:
    """Stratified masks. A class of one is never held out."""
    order, folds = rng.permutation(len(labels)), np.empty(len(labels), dtype=int)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % _FOLDS
    folds[np.bincount(labels)[labels] < 2] = -1
    masks = [folds == fold for fold in range(_FOLDS) if fold in folds]
    return masks if len(labels) <= _SAMPLE else masks[:1]


def _winner(errors: Errors) -> tuple[float, float]:
    """The least error; but moving must gain half a standard error, and more than two sets."""
    ranked = sorted(errors, key=lambda key: errors[key].mean())
    unmoved = next((key for key in ranked if np.isinf(key[1])), ranked[0])
    gains = errors[unmoved] - errors[ranked[0]]
    clear = gains.sum() > max(gains.std() * np.sqrt(len(gains)) / 2, 2.5)
    return ranked[0] if clear else unmoved
