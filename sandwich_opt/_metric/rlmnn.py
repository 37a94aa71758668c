"""The RLMNN estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import announce, interrupt
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.limits import limits
from .._modeling.losses import Loss
from .._modeling.terms import Penalty
from .._modeling.views import SubspaceView, distance_blocks, images_of
from .._problem.problem import Problem
from . import choosing
from .base import MetricModel
from .choosing import embed
from .formula import between_subspaces
from .learner import Settings, SubspaceLearner
from .neighbors import PAIRS, TRIPLETS, Task, all_triplets, nearest, triplet_hinges
from .printed import printed_steps
from .rules import MAX_KERNEL_SAMPLES, NearestRule, kernel_rule, nearest_rule
from .sets import bases_of, check_sets, default_subspace_dim, weight_table
from .spectrum import Spectrum
from .supervision import check_labels, check_supervision
from .trust import label_weights

_LOSSES = {"frames": "welsch", "labels": "welsch", "triplets": "welsch", "entries": "squared"}
_RULES = {"nearest": nearest_rule, "kernel": kernel_rule}
_COMPONENTS = 100


class _Plan(NamedTuple):
    """A fit before its choices: the candidate ``starts`` (best first) and ``strengths``."""

    task: Task
    settings: Settings
    spectrum: Spectrum
    starts: dict[float, Array]
    strengths: list[float]
    classes: Any
    frame_table: Array | None
    frame_weights: list[Array]


@dataclass(eq=False, repr=False)
class RLMNN(ClassifierMixin, MetricModel):
    """Robust large-margin metric learning for sets of frames, on the Grassmann manifold.

    Each set becomes a subspace H. A map P is learned so that the subspaces PᵀH of one class are
    near each other, and a margin away from the rest.

    Parameters
    ----------
    n_components
        d, the number of columns of P. None is 100, or the data's rank if that is less.
    subspace_dim
        p, the dimension of each subspace. None is about the square root of a set's length.
    n_neighbors, n_impostors
        How many of the nearest sets of its own class, and of the others, each set is compared
        with. ``n_impostors=None`` takes them all.
    loss
        A ``Loss``, a name or a function, for frames, labels and triplets; ``"squared"`` trusts
        everything. Or a dict with any of the keys ``"frames"``, ``"labels"``, ``"triplets"`` and
        ``"entries"`` (the paper's weights, otherwise off).
    strength
        λ in λ‖P − P₀‖². ``"auto"`` cross-validates it, with inf ("do not move") as a candidate,
        but is 0 if ``terms`` has a penalty or there is an ``objective``.
    objective
        A function of two CVXPY vectors, to minimise in place of equation 11: ``near``, the squared
        distance of each target pair, and ``gaps``, near less far for each triplet.
    terms
        Penalties, bounds and constraints on P (D×d).
    init, whiten
        P₀: ``"pca"``, ``"identity"`` or an array like ``components_``. The principal directions
        are divided by their singular values to the power ``whiten``, which ``"auto"`` chooses.
    classifier
        ``"nearest"``, ``"kernel"`` (ridge regression on the learned distance), or ``"auto"``,
        which is ``"kernel"`` for up to 2,000 training sets.
    model
        ``"triplet"`` (equation 12) or ``"pairwise"`` (equation 8).
    margin, push
        The margin, in units of the mean target distance at P₀; and μ, the hinges' weight.
    method
        The P-step: ``"qp"``, ``"conic"``, ``"subgradient"`` (equation 15, with ``learn_rate``),
        or ``"printed"`` (see ``as_printed``).
    search
        ``"basis"`` steps within a dozen recent directions, and ``"full"`` in all of P's,
        which suits only a small P.
    subproblem
        A subclass of ``HingeQP``, ``MetricQP`` or ``MetricSOCP`` to use for each step.
    n_rounds
        Descents, with the neighbours and the losses' scales refreshed between them.
    solver, warm_start, max_iter, tol, time_limit, callback, verbose, random_state
        As in ``Sandwich``.

    Attributes
    ----------
    components_, init_components_
        Pᵀ and P₀ᵀ (d×D), with ⟨P, P₀⟩ = ‖P₀‖² = d.
    subspace_dim_, strength_, whiten_, classifier_, cv_results_
        The settings used, and each cross-validated candidate with its smoothed error.
    frame_weights_, label_weights_
        From 1 (trusted) to 0, for each training set's frames and for its label.
    triplets_, triplet_weights_, n_active_
        The last round's triplets (or pairs), their weights, and how many break the margin.
    result_
        Status, history and timings.
    """

    subspace_dim: int | None = None
    n_neighbors: int = 3
    _: KW_ONLY
    strength: float | str = "auto"
    whiten: float | str = "auto"
    classifier: str = "auto"
    model: str = "triplet"
    margin: float = 1.0
    push: float = 0.5

    @classmethod
    def as_printed(cls, n_components: int, subspace_dim: int, **changes: Any) -> Self:
        """Algorithm 1 as the paper prints it, with its η = 0.8, ϱ = 0.1, λ = 0.1 and μ = 0.5."""
        loss: dict[str, Any] = dict.fromkeys(_LOSSES, "squared")
        loss["entries"] = Loss("logistic", 0.1, sharpness=0.08)
        model = cls(n_components, subspace_dim, loss=loss, strength=0.1, method="printed")
        return model.set_params(**{"init": "identity", "classifier": "nearest"} | changes)

    def fit(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Self:
        """Fit to a list of (frames, D) arrays, a 3-D array, or a table with one frame in each row.

        In place of labels give ``triplets``, rows (i, j, l) where i should be nearer to j than
        to l; or ``pairs``, rows (i, j, +1) for similar sets and (i, j, −1) for the others.
        """
        began, sets = perf_counter(), check_sets(X)
        plan = self._plan(sets, y, triplets, pairs, resume=self.warm_start)
        task, settings, spectrum, starts, strengths = plan[:5]
        classifier, shape = self._classifier(len(sets)), next(iter(starts.values())).shape
        # Subspaces reach better minima if the faintest directions are not boosted in full.
        rng = checks.make_rng(self.random_state)
        stepper = self._stepper(task.data, shape[1], spectrum, rng, floor=0.3)
        can_try = task.given is None and self.max_iter >= choosing.TRIAL_STEPS
        deadline = began + ((self.time_limit or np.inf) / 2 if can_try else 0)
        trials = choosing.Trials(settings, stepper, _RULES[classifier], deadline)
        choice = trials.choose(task, starts, strengths)
        start, axes = starts[choice.whiten], None
        first = self.components_.T if self.warm_start and self._fitted_with(shape) else start
        learner = SubspaceLearner(task, settings, start)
        if self.method == "printed":
            steps = printed_steps(learner, choice.strength, self.learn_rate)
        else:
            steps, axes = learner.final_steps(stepper, first, choice.strength, self.max_iter)
        result, state = self._run(interrupt(steps) if choice.interrupted else steps, began, axes)

        table = X if hasattr(X, "columns") else sets[0]
        self._store(table, plan.classes, learner, stepper.ledger.sign(result), state)
        self.init_components_, self._unit = start.T, state.objective.unit
        self.whiten_, self.strength_, self.cv_results_ = choice[:3]
        self.subspace_dim_, self.classifier_ = task.data.shape[1], classifier
        self._frame_table, self.frame_weights_ = plan.frame_table, plan.frame_weights
        self._images, self._labels = images_of(task.data, result.point), task.labels
        self._n_features_out, self._rule = shape[1] * (shape[1] + 1) // 2, None
        if classifier == "kernel" and task.labels is not None:
            self._rule = kernel_rule(SubspaceView(self._images).embedding, task.labels, task.trust)
        announce(self.result_)
        return self

    def problem(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Problem:
        """The model's formula on these data, as a ``Problem`` in the variable P.

        P holds the fitted point, or the start if there has been no fit. On the training data the
        formula is that of the last round, so that its value is ``result_.objective``.
        """
        plan = self._plan(check_sets(X), y, triplets, pairs, resume=True)
        if self.method == "printed":
            raise ValueError("method='printed' has no formula: each of its steps redefines it.")
        if plan.settings.entry_loss:
            raise ValueError("A loss on 'entries' has no formula: no atom weighs the entries.")
        start = next(iter(plan.starts.values()))
        matrix = self.components_.T if self._fitted_with(start.shape) else start
        learner = SubspaceLearner(plan.task, plan.settings, start)
        return self._problem(learner, matrix, between_subspaces, choosing.middling(plan.strengths))

    def _plan(self, sets: list[Array], y: Any, triplets: Any, pairs: Any, resume: bool) -> _Plan:
        n, name = len(sets), type(self).__name__
        classes, labels, given = check_supervision(name, n, y, triplets, pairs, self.n_neighbors)
        self._check_common("printed")
        losses, (wanted, rank) = self._losses(_LOSSES), self._dimensions(sets)
        data, frame_weights = bases_of(sets, rank, table := weight_table(losses["frames"]))
        if not data.any():
            raise ValueError("X is all zeros, so its sets span no subspace.")
        spectrum, least = Spectrum.of(data), rank + 1 if self.n_components is None else None
        starts = choosing.make_starts(self.init, self.whiten, spectrum, wanted, least)
        shape = next(iter(starts.values())).shape
        pairwise = checks.check_choice("model", self.model, ("triplet", "pairwise")) == "pairwise"
        settings = self._settings(
            shape,
            self.n_neighbors,
            comparison=PAIRS if pairs is not None or (pairwise and given is None) else TRIPLETS,
            margin=checks.check_number("margin", self.margin),
            push=checks.check_number("push", self.push),
            loss=losses["triplets"],
            entry_loss=None if losses["entries"].shape == "squared" else losses["entries"],
        )
        if settings.terms and self.method == "printed":
            raise ValueError("method='printed' takes no terms: its only regulariser is strength.")
        task, strengths = Task(data, labels, given, np.ones(n)), self._strengths(settings, shape[1])
        if resume and self._fitted_with(shape):
            starts = {self.whiten_: self.init_components_.T}
            strengths = [
                self.strength_ if self.strength_ in strengths else choosing.middling(strengths)
            ]
        starts = choosing.feasible_starts(starts, settings.terms)
        if labels is not None:
            starts = {whiten: starts[whiten] for whiten in choosing.rank_starts(task, starts)}
            best = embed(data, next(iter(starts.values())))
            task = replace(task, trust=label_weights(best, labels, losses["labels"]))
        return _Plan(task, settings, spectrum, starts, strengths, classes, table, frame_weights)

    def _dimensions(self, sets: list[Array]) -> tuple[int, int]:
        """d and p."""
        if (size := sets[0].shape[1]) < 2:
            raise ValueError("X has n_features = 1, but subspaces need at least 2.")
        wanted, rank = self._width(size, min(size, _COMPONENTS), least=2), self.subspace_dim
        rank = default_subspace_dim(sets, wanted) if rank is None else rank
        why = f" (below n_components = {wanted}, or all subspaces would coincide)"
        return wanted, checks.check_integer("subspace_dim", rank, 1, wanted - 1, why)

    def _strengths(self, settings: Settings, width: int) -> list[float]:
        must_move = bool(settings.terms or self.subproblem) or self.method == "printed"
        if isinstance(self.strength, str) and self.strength == "auto":
            own = self.objective or any(isinstance(term, Penalty) for term in settings.terms)
            return [0.0] if own else [s / width for s in choosing.STRENGTHS[must_move:]]
        if self.strength == np.inf and not must_move:
            return [np.inf]
        return [checks.check_number("strength (if not 'auto')", self.strength)]

    def _classifier(self, n: int) -> str:
        rule = checks.check_choice("classifier", self.classifier, ("auto", *_RULES))
        if rule == "kernel":
            advice = "Use classifier='nearest'"
            limits.require("kernel_entries", 4 * n**2, "The kernel rule", advice)
        return rule if rule != "auto" else "kernel" if n <= MAX_KERNEL_SAMPLES else "nearest"

    def _bases(self, X: Any) -> Array:
        check_is_fitted(self, "components_")
        sets = check_sets(X, self.n_features_in_, type(self).__name__)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return bases_of(sets, self.subspace_dim_, self._frame_table)[0]

    def _embed(self, X: Any) -> Array:
        return embed(self._bases(X), self.components_.T)

    def predict(self, X: Any) -> Array:
        """The class of each set, by ``classifier_``. Distrusted labels have no say."""
        blocks = distance_blocks(self._embed(X), SubspaceView(self._images).embedding)
        if self._labels is None:
            raise ValueError("This model was fitted without labels, so it cannot predict any.")
        rule = self._rule or NearestRule(self._labels, self.label_weights_)
        return self.classes_[np.concatenate([rule.predict(squares) for _, squares in blocks])]

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Array, Array]:
        """The distances to each set's nearest training sets, and their indices, nearest first."""
        new, known = self._embed(X), SubspaceView(self._images).embedding
        checks.check_integer("n_neighbors", n_neighbors, 1, len(known))
        found = np.vstack([nearest(block, n_neighbors) for _, block in distance_blocks(new, known)])
        return np.column_stack([np.linalg.norm(new - known[i], axis=1) for i in found.T]), found

    def triplet_loss(self, X: Any, y: Any) -> float:
        """The mean of equation 11 over these sets' own nearest triplets, without weights.

        Its value on held-out sets, less that on the training sets, is the generalisation gap.
        """
        view = SubspaceView(images_of(self._bases(X), self.components_.T))
        labels = np.unique(check_labels(y, len(view.images)), return_inverse=True)[1]
        if not 0 < labels.max() < len(labels) - 1:
            raise ValueError("y defines no triplet: it needs two classes, one with two members.")
        task = Task(view.images, labels, None, np.ones(len(labels)))
        rows = all_triplets(*task.neighbors(view.embedding, self.n_neighbors, self.n_impostors))
        hinges = triplet_hinges(rows, task.trust, self.margin)
        distances = view.costs(hinges.pairs) / self._unit
        pushed = np.maximum(hinges.margins + hinges.push @ distances, 0)
        return float(np.mean(hinges.pull @ distances + self.push * pushed))

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {
            "distrusted_frames": int(sum(np.sum(each <= 0.5) for each in self.frame_weights_)),
            "subspace_dim": self.subspace_dim_,
            "strength": self.strength_,
            "whiten": self.whiten_,
            "classifier": self.classifier_,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # a lone vector counts only as a line through 0
        return tags
