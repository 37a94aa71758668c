"""RLMNN's plan: each of its automatic choices, in the order in which they are made."""

import warnings
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ..._modeling.checks import Array, check_choice, check_integer, check_number, check_schedule
from ..._modeling.deadline import OutOfTime
from ..._modeling.terms import Bound, Penalty, has_trace_norm
from ..._modeling.views import SubspaceView, images_of
from ..formula import between_subspaces
from ..learning.gauges import gauge_for
from ..learning.neighborhood import NeighborhoodObjective
from ..learning.neighbors import ALL_PAIRS, NEIGHBORHOODS, PAIRS, TRIPLETS, NothingToLearn, Task
from ..recognition.rules import LANDMARKS, RULES, HeldOut
from ..sets.copies import Copies
from ..sets.encoding import default_subspace_dim
from ..sets.frames import check_sets, weight_table
from ..sets.scaling import Recipe
from . import trials
from .plan import Plan, is_word
from .preparing import COMPONENTS, SAMPLE, Preparer

LOSSES = {"frames": "welsch", "labels": "welsch", "triplets": "welsch", "entries": "squared"}
_MODELS = {"triplet": TRIPLETS, "pairwise": PAIRS, "neighborhood": NEIGHBORHOODS}
_TEMPERATURE = 0.4  # of a neighbourhood's softmax, in margins
_STRENGTHS = (np.inf, 1.0, 0.1, 0.01)  # times 1/d; inf means "do not move from the start"
_FREE_WIDTH = 10  # stands for d in the strengths: a P of every dimension overfits sooner
_LEAD = 0.8  # a plainer choice is kept unless another has less than this share of its error
_EARLY = 0.25  # of the time limit, by when ingredients and starts may still be compared
_KEPT = "warm_start keeps the last fit's"


def _first(causes: dict[str, Any]) -> str:
    return next((cause for cause, holds in causes.items() if holds), "")


class SubspacePlan(Plan):
    """All that a fit needs. It follows the choices of an ``earlier`` model where it can.

    ``own`` is the setting, if any, that speaks of the user's own features and rules out others.
    ``strengths`` and the ``setup``'s starts are candidates until ``cross_validate`` has run.
    """

    floor, quasi_newton = 0.3, True  # fully boosted faint directions lead to worse minima
    least_damping, plateaus = 0.0, True
    between = staticmethod(between_subspaces)
    early: float | None = None  # the strength of a short descent, whose end becomes the start

    def __init__(self, asked: Any, X: Any, supervision: tuple, earlier: Any) -> None:
        super().__init__(asked, "printed")
        sets, width = check_sets(X), asked.n_components
        self.supervise(len(sets), *supervision)
        self.size, self.single = sets[0].shape[1], max(map(len, sets)) == 1
        self.earlier: Any = earlier if getattr(earlier, "n_features_in_", 0) == self.size else None
        causes = {
            "init is given": not is_word(asked.init, "pca"),
            "terms are given": self.terms,
            "n_components reduces them": isinstance(width, Integral) and int(width) < self.size,
            "method is 'printed'": asked.method == "printed",
        }
        self.loss_on, self.own = self.losses(LOSSES), _first(causes)
        self._prepare(self._distinct(sets))
        self._choose_model()
        self._list_strengths()
        self._shortlist_starts()
        bases, counts = self.setup.encoded.bases, np.bincount(self.copies.which)
        anchors = self.anchors(SubspaceView(images_of(bases, self.start)))
        self.task = Task(bases, self.labels, self.given, np.ones(len(bases)), counts, anchors)
        self._weigh_labels()
        self._choose_classifier()

    @property
    def start(self) -> Array:
        """P₀."""
        return self.setup.starts[self.whiten]

    def _distinct(self, sets: list[Array]) -> list[Array]:
        merges = self.given is None and (not self.earlier or hasattr(self.earlier, "choices_"))
        self.copies = Copies.of(sets, self.labels if merges else None)  # old models kept them
        if merged := len(sets) - len(self.copies.kept):
            why = "a copy would be its original's neighbour, and flatter each held-out test"
            self.choose("copies", f"{merged} merged", why, "give triplets or pairs")
            self.labels = self.labels[self.copies.kept]
        return [sets[row] for row in self.copies.kept]

    def _ingredients(self, sets: list[Array]) -> tuple[dict[str, Any], list[str]]:
        """Whether to use each; and those on which the labels should decide."""
        positive = all(each.min() >= 0 for each in sets)
        kind = "each set is one frame" if self.single else "the sets have several frames"
        found = dict.fromkeys(Recipe._fields, (self.single, kind))
        found["soft"] = not self.single, kind
        found["sqrt"] = positive, "no feature is negative" if positive else "X has negative entries"
        if self.own:
            found = dict.fromkeys(found, (False, f"P acts on your own features, since {self.own}"))
        elif self.earlier:
            found = {name: (name in self.earlier.ingredients_, _KEPT) for name in found}
        found["residual_test"] = True, "it finds frames that the test of neighbours misses"
        on = {name: self.choose(name, *each) for name, each in found.items()}
        for name, value in on.items():
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"{name} must be True, False or 'auto', got {value!r}.")
        # Long sets of few features all span much the same space, so their position may say more.
        doubts = {"affine": 2 * np.median(list(map(len, sets))) >= self.size, "sqrt": positive}
        is_open = not (self.own or self.earlier or self.single or self.labels is None)
        return on, [name for name in doubts if is_open and doubts[name] and name in self.made]

    def _prepare(self, sets: list[Array]) -> None:
        """The ingredients, p and d; and with them the ``setup``."""
        asked, (on, doubts) = self.asked, self._ingredients(sets)
        if (size := self.size + on["affine"]) < 2:
            raise ValueError("X has n_features = 1, but subspaces need at least 2.")
        # To keep every dimension is also to keep a constant that the plan itself has appended.
        whole = "affine" in self.made and not self.own and asked.n_components == self.size
        width: Any = np.inf if whole else self.width(size, least=2)
        entrywise = self.loss_on["entries"].shape != "squared" or asked.method == "conic"
        narrow = _first({self.own: self.own, "each step builds d×d projectors": entrywise})
        rank = self._rank(sets, min(size, width or COMPONENTS), on["soft"])
        similar = self.given[self.given[:, 2] > 0] if self.paired else self.given
        data = sets, self.labels, similar, rank, weight_table(self.loss_on["frames"])
        start = width, bool(narrow), asked.init, self._whitenings(on)
        self.preparer = Preparer(*data, *start, self.clock)
        names = tuple(name for name in on if on[name])
        resumes = self.earlier and names == self.earlier.ingredients_  # P is in that scaling
        self.setup = self.preparer.setup(names, self.earlier._encoder.scaling if resumes else None)
        if doubts:
            self._try_ingredients(on, doubts)
        self.shape = size, width = next(iter(self.setup.starts.values())).shape
        if "n_components" not in self.made:
            why = f"the leading directions are enough, since {narrow or 'the data are large'}"
            self.choose("n_components", width, "every dimension is kept" if size == width else why)

    def _rank(self, sets: list[Array], width: int, soft: bool) -> int:
        """A soft projector reaches past this dimension, so it is left more room."""
        room = max(2 * width // 3, min(width, 8)) if soft else width
        why = "it is near the root of a typical set's length, but at most 10 and well below d"
        rank = self.choose("subspace_dim", default_subspace_dim(sets, room), why)
        why = f" (below n_components = {width}, or all subspaces would coincide)"
        return check_integer("subspace_dim", rank, 1, width - 1, why)

    def _whitenings(self, on: dict[str, Any]) -> tuple[float, ...]:
        if is_word(self.asked.whiten):
            return (0.0,) if on["decorrelate"] else (0.0, 1.0)
        whiten = check_number("whiten (if not 'auto')", self.asked.whiten, 0, 2)
        if whiten and not is_word(self.asked.init, "pca"):
            raise ValueError("whiten scales the principal directions, so it needs init='pca'.")
        return (whiten,)

    def _try_ingredients(self, on: dict[str, Any], doubts: list[str]) -> None:
        """Overrule at most one of them, if that removes a fifth of the error."""
        best, first, least = "", self.setup, None
        for name in (name for name in doubts if self.clock.before(_EARLY)):
            least = _LEAD * min(first.errors(self.labels).values()) if least is None else least
            setup = self.preparer.setup(tuple(each for each in on if on[each] != (each == name)))
            if (error := min(setup.errors(self.labels).values())) < least:
                best, self.setup, least = name, setup, error
        if best:
            self.choose(best, not on[best], "this removes a fifth of the leave-one-out error")

    def _choose_model(self) -> None:
        asked, name = self.asked, check_choice("model", self.asked.model, ("auto", *_MODELS))
        causes = {
            "objective takes triplets": asked.objective,
            self.own: self.own,
            "the sets have several frames": not self.single,
            f"there are over {ALL_PAIRS} vectors": len(self.copies.kept) > ALL_PAIRS,
            _KEPT: getattr(self.earlier, "model_", "") == "triplet",
        }
        if self.given is not None:
            if name == "neighborhood":
                raise ValueError("model='neighborhood' learns from labels, not triplets or pairs.")
            name = "pairwise" if self.paired else "triplet"
            self.choose("model", name, "it fits the rows that you gave")
        elif cause := _first(causes):
            name = self.choose("model", "triplet", f"it is the paper's, and {cause}")
        else:
            why = f"it gives up to {ALL_PAIRS} single vectors a better distance than the hinge does"
            name = self.choose("model", "neighborhood", why)
        self.model, smooth = name, name == "neighborhood"
        margin = check_number("margin", asked.margin, positive=smooth)
        risk: dict[str, Any] = {"margin": margin, "push": check_number("push", asked.push)}
        if smooth:
            risk["objective"] = partial(NeighborhoodObjective, temperature=_TEMPERATURE * margin)
        if self.loss_on["entries"].shape != "squared":
            risk["entry_loss"] = self.loss_on["entries"]
        if smooth and "model" in self.made and not np.isclose(asked.push, type(asked).push, 1e-3):
            text = "push has no effect on model='neighborhood', which 'auto' chose"
            warnings.warn(f"{text}. Set model='triplet' to use it.", stacklevel=4)
        self.settle(self.shape, comparison=_MODELS[name], loss=self.loss_on["triplets"], **risk)
        if self.terms and asked.method == "printed":
            raise ValueError("method='printed' takes no terms: its only regulariser is strength.")

    def _list_strengths(self) -> None:
        """The candidates for λ, and the ``favorite``, which only a clearly better one beats."""
        asked = self.asked
        must_move = bool(self.terms or self.subproblem) or asked.method == "printed"
        self.penalized = any(isinstance(term, Penalty) for term in self.terms)
        # The smooth loss mostly improves the distance, even where it changes few predictions.
        gentle = self.model == "neighborhood" and not self.own
        width = self.shape[1] if self.own else _FREE_WIDTH
        found = [each / width for each in _STRENGTHS[must_move : 3 if gentle else None]]
        self._weakest = _STRENGTHS[-1] / width
        self.favorite = trials.middle(found) if gentle else np.inf
        if isinstance(asked.strength, tuple | list) and len(asked.strength) == 2:
            if asked.method == "printed":
                raise ValueError("method='printed' has no rounds, so it takes only one strength.")
            self.early, *found = check_schedule("strength", asked.strength)
        elif not is_word(asked.strength):
            if (stays := asked.strength == np.inf) and must_move:
                raise ValueError(
                    "strength=inf keeps P at its start, so terms, subproblem and method='printed' "
                    "would have no effect. Give strength a finite value."
                )
            found = [np.inf if stays else check_number("strength (if not 'auto')", asked.strength)]
        elif self.penalized and any(has_trace_norm(term, self.shape) for term in self.terms):
            why = "with none, the risk can fall to 0, and any trace norm then gives the same rank"
            found = [self.choose("strength", found[-1], f"it is the weakest candidate: {why}")]
        elif self.penalized or asked.objective:
            found = [self.choose("strength", 0.0, "your penalty or objective takes its place")]
        if self.earlier and self.earlier.components_.T.shape == self.shape:
            if len(found) > 1 and self.earlier.strength_ in found:
                found = [self.choose("strength", self.earlier.strength_, _KEPT)]
            found, self.early = [trials.middle(found)], None
            starts = {self.earlier.whiten_: self.earlier.init_components_.T}
            self.setup = self.setup._replace(starts=starts)
        else:
            self.earlier = None
        self.strengths, self.strength = found, trials.middle(found)

    def _shortlist_starts(self) -> None:
        """Keep those that allow the bounds and whose error is near the least, best first."""
        starts = self.setup.starts
        for bound in (term for term in self.terms if isinstance(term, Bound)):
            starts = _allowing(bound, self.terms, starts)
        kept, why = list(starts), "init, decorrelate or a bound leaves no other start"
        if len(kept) > 1 and (self.labels is None or not self.clock.before(_EARLY)):
            why = "there were no labels, or no time, to compare the starts by"
        elif len(kept) > 1:
            errors, why = self.setup.errors(self.labels), "it has the least leave-one-out error"
            # Whitening moves the gauge onto faint features, which makes it cheaper to collapse P.
            if self.penalized and errors[1.0] > _LEAD * errors[0.0]:
                kept, why = [0.0], "a penalty keeps its scale, and whitening gains under a fifth"
            near = min(map(errors.__getitem__, kept)) + 0.5 / np.sqrt(min(len(self.labels), SAMPLE))
            kept = sorted((key for key in kept if errors[key] <= near), key=errors.__getitem__)
        # A pull towards a P₀ of full rank would undo what a bound on the trace norm is for.
        gauge, rank = gauge_for(starts[kept[0]], self.terms), self.preparer.rank
        starts = {key: gauge.enter(starts[key], self.terms, rank) for key in kept}
        self.setup = self.setup._replace(starts=starts)
        self.whiten = kept[0]
        self.choose("whiten", self.whiten, _KEPT if self.earlier else why)

    def _weigh_labels(self) -> None:
        def distances(rows: Array) -> Any:
            known = self.setup.encoded.subset(rows).projectors(self.start)
            return known.blocks(known)

        self.weigh_labels(distances, self.loss_on["labels"])

    def _choose_classifier(self) -> None:
        check_choice("classifier", self.asked.classifier, ("auto", *RULES))
        n, classes = len(self.task.data), 0 if self.classes is None else len(self.classes)
        rule, why = "kernel", "it weighs many neighbours, and so errs less where classes overlap"
        if LANDMARKS < n < 10 * classes:
            rule, why = "nearest", f"{classes:,} classes are too many for the kernel's landmarks"
        self.classifier = self.choose("classifier", rule, why)

    def cross_validate(self) -> tuple[list[dict[str, float]], HeldOut | None]:
        """Settle ``whiten`` and ``strength``. Return all the results, and the winner's scores.

        If labels have scaled the features, even one candidate needs the folds, to calibrate by.
        """
        several, scores = len(self.strengths) > 1, {}
        tried = (list(self.setup.starts), self.strengths) if several else ([self.whiten], [np.inf])
        obstacles = {
            "triplets or pairs are given": self.given is not None,
            "max_iter is too low": self.asked.max_iter < trials.TRIAL_STEPS,
        }
        if not _first(obstacles) and (several or Recipe.of(self.setup.ingredients).uses_labels):
            with suppress(NothingToLearn, OutOfTime):
                scores = trials.scores(self, *tried)
        if several and scores:
            (whiten, self.strength), table = trials.winner(scores, self.favorite)
            why = "none clearly beat it" if self.strength == self.favorite else "it did best"
            self.choose("strength", self.strength, f"{why} in cross-validation (see cv_results_)")
            winner = scores[whiten, self.strength]
            if self.strength == self._weakest and not self.terms and self.asked.method != "printed":
                self._stop_early()
            if whiten != self.whiten:
                self.whiten = self.choose("whiten", whiten, "it did best in cross-validation")
                self._weigh_labels()
            return table, trials.joined(winner)
        if "strength" not in self.made:
            obstacles |= {"the last fit goes on": self.earlier, "time ran out": self.clock.missed}
            why = _first(obstacles) or "the classes are too small"
            self.choose("strength", self.strength, f"it is the middle one, untried since {why}")
        return [], next(map(trials.joined, scores.values()), None)

    def _stop_early(self) -> None:
        """The trials were short. So weak a formula's minimum fades the sets' weaker directions."""
        pair = self.strength, max(filter(np.isfinite, self.strengths))
        why = "a short descent at the first did best in cross-validation; its minimum would overfit"
        self.early, self.strength = self.choose("strength", pair, why)


def _allowing(bound: Bound, terms: Any, starts: dict[float, Array]) -> dict[float, Array]:
    """The starts whose gauge leaves some P within the bound."""
    if not isinstance(bound.regularizer, str):
        return starts
    gauges = {key: gauge_for(start, terms) for key, start in starts.items()}
    least = {key: gauge.least(bound.regularizer) for key, gauge in gauges.items()}
    if (lowest := min(least.values())) * (1 - 1e-12) > bound.limit:
        raise ValueError(
            f"{bound!r} is infeasible: the least feasible value is {lowest * (1 + 1e-7):.8g}, "
            f"since the gauge {next(iter(gauges.values())).name} stops P from shrinking."
        )
    return {key: starts[key] for key in starts if least[key] * (1 - 1e-12) <= bound.limit}
