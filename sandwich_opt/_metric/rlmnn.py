"""The RLMNN estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import announce, interrupt
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.losses import Loss
from .._modeling.projectors import Projectors
from .._modeling.terms import Penalty, check_terms
from .._modeling.views import SubspaceView, images_of
from .._problem.problem import Problem
from .base import MetricModel, is_word
from .choosing import automatic, trials
from .choosing.preparing import COMPONENTS, INGREDIENTS, Preparer, Setup, ingredients
from .formula import between_subspaces
from .learning.learner import Settings, SubspaceLearner
from .learning.neighbors import Task, all_triplets, triplet_hinges
from .learning.printed import printed_steps
from .learning.trust import label_weights
from .recognition.gallery import Gallery
from .recognition.rules import RULES
from .sets.encoding import Encoded
from .sets.frames import check_sets, weight_table
from .sets.scaling import Recipe
from .supervision import check_labels, check_supervision

_LOSSES = {"frames": "welsch", "labels": "welsch", "triplets": "welsch", "entries": "squared"}
_HINGE_ONLY = "margin", "push", "n_impostors", "method", "search", "subproblem", "objective"
_FREE_WIDTH = 10  # stands for d in the strengths: a P of every dimension overfits sooner


class _Plan(NamedTuple):
    """A fit before its choices: the candidate starts (best first) and ``strengths``."""

    task: Task
    settings: Settings
    setup: Setup
    strengths: list[float]
    classes: Any
    preparer: Preparer
    model: str


@dataclass(eq=False, repr=False)
class RLMNN(ClassifierMixin, MetricModel):
    """Robust large-margin metric learning for sets of frames, on the Grassmann manifold.

    Each set becomes a subspace H. A map P is learned so that the subspaces PᵀH of one class are
    near each other, and a margin away from the rest.

    Parameters
    ----------
    n_components
        d, the number of columns of P. None keeps every dimension, where that is affordable.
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
    sqrt, standardize, decorrelate, affine
        Steps before the subspaces: take square roots; divide each feature by its spread within
        classes; damp the directions that vary most within classes; append a constant, so that a
        vector keeps its sign and length. ``"auto"`` takes the root if no feature is negative, and
        the others if each set is one frame. For longer sets the labels can overrule it on the
        root and, where the features are few, on ``affine``.
    soft
        Compare sets by projectors that fade out past ``subspace_dim``, in place of a sharp cut.
        This and the four above are off under ``"auto"`` if you give ``n_components``, ``init``
        or ``terms``, or choose a step that builds each projector (conic, printed, entries).
    residual_test
        Also distrust a frame that the others of its set cannot reconstruct.
    classifier
        ``"nearest"``, ``"kernel"`` (ridge regression on the learned distance), or ``"auto"``,
        which is ``"kernel"`` for up to 2,000 training sets.
    model
        ``"triplet"`` (equation 12), ``"pairwise"`` (equation 8), or ``"neighborhood"``, a softmax
        over the other sets at a temperature of 0.4 margins. ``"auto"`` is the last for up to 600
        labelled vectors, if every dimension is kept and nothing is set that only a hinge uses;
        and otherwise the first.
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
        Pᵀ and P₀ᵀ (d×D), with ⟨P, P₀⟩ = ‖P₀‖² = d. ``affine`` adds a column.
    ingredients_
        The names of the options from ``sqrt`` to ``residual_test`` that were on.
    subspace_dim_, strength_, whiten_, model_, classifier_, cv_results_
        The settings used, and each cross-validated candidate with its smoothed error and
        its accuracy.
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
    model: str = "auto"
    margin: float = 1.0
    push: float = 0.5
    sqrt: bool | str = "auto"
    standardize: bool | str = "auto"
    decorrelate: bool | str = "auto"
    affine: bool | str = "auto"
    soft: bool | str = "auto"
    residual_test: bool = True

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
        task, settings, setup, strengths, classes, preparer, model = plan
        on, encoder, encoded, spectrum, starts = setup
        classifier = automatic.classifier(self.classifier, len(sets))
        shape = next(iter(starts.values())).shape
        # Subspaces reach better minima if the faintest directions are not boosted in full.
        rng = checks.make_rng(self.random_state)
        stepper = self._stepper(task.data, shape[1], spectrum, rng, floor=0.3)
        can_try = task.given is None and self.max_iter >= trials.TRIAL_STEPS
        deadline = began + ((self.time_limit or np.inf) / 2 if can_try else 0)
        note, fold = stepper.ledger.note, partial(preparer.fold, setup)
        # The smooth loss mostly improves the distance, even where it changes few predictions.
        gentle = model == "neighborhood" and preparer.free
        favorite = trials.middling(strengths) if gentle else np.inf
        judge = trials.Trials(settings, rng, note, RULES[classifier], deadline, fold, favorite)
        choice = judge.choose(task, list(starts), strengths, Recipe.of(on).uses_labels)
        start = starts[choice.whiten]
        first = self.components_.T if self.warm_start and self._fitted_with(shape) else start
        learner = SubspaceLearner(task, settings, start)
        outward: Any = np.asarray
        if self.method == "printed":
            steps = printed_steps(learner, choice.strength, self.learn_rate)
        else:
            steps, outward = learner.final_steps(stepper, first, choice.strength, self.max_iter)
        result, state = self._run(interrupt(steps) if choice.interrupted else steps, began, outward)
        known = encoded.projectors(result.point)
        gallery = Gallery.of(known, task.labels, task.trust, classifier, choice.held_out)
        exact = shape[1] <= COMPONENTS or not preparer.free

        table = X if hasattr(X, "columns") else sets[0]
        self._store(table, classes, learner, stepper.ledger.sign(result), state)
        self.init_components_, self._unit = start.T, state.objective.unit
        self.whiten_, self.strength_, self.cv_results_ = choice[:3]
        self.subspace_dim_, self.model_, self.classifier_ = encoder.rank, model, classifier
        self.frame_weights_, self.ingredients_ = encoded.weights, on
        self._encoder, self._gallery = encoder, gallery
        self._n_features_out = gallery.width(exact)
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
        start = next(iter(plan.setup.starts.values()))
        matrix = self.components_.T if self._fitted_with(start.shape) else start
        learner = SubspaceLearner(plan.task, plan.settings, start)
        return self._problem(learner, matrix, between_subspaces, trials.middling(plan.strengths))

    def transform(self, X: Any) -> Array:
        """An embedding whose Euclidean distances are the learned ones.

        If more than 100 dimensions were kept by default, it has one coordinate for each training
        set (up to 1,000) and one more. Distances to those sets are exact; others are too small.
        """
        new = self._project(X)
        return self._gallery.embed(new, self._n_features_out)

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Learned distances (not squared) from each set of ``X`` to each of ``Y`` (or ``X``)."""
        first = self._project(X)
        second = first if Y is None else self._project(Y)
        i, j = np.ogrid[: len(first), : len(second)]
        return np.sqrt(first.refined(second, i, j, first.squares(second)))

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Array, Array]:
        """The distances to each set's nearest training sets, and their indices, nearest first."""
        new = self._project(X)
        return self._gallery.neighbors(new, n_neighbors)

    def predict(self, X: Any) -> Array:
        """The class of each set, by ``classifier_``. Distrusted labels have no say."""
        new = self._project(X)
        found = self._gallery.classes(new)
        return self.classes_[found]

    def decision_function(self, X: Any) -> Array:
        """Each class's score, highest for the predicted. Of two classes, the second's lead."""
        new = self._project(X)
        scores = self._gallery.scores(new)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability: a softmax of the scores, calibrated on held-out sets."""
        new = self._project(X)
        return self._gallery.probabilities(new)

    def _encode(self, X: Any) -> Encoded:
        check_is_fitted(self, "components_")
        sets = check_sets(X, self.n_features_in_, type(self).__name__)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._encoder(sets)

    def _project(self, X: Any) -> Projectors:
        encoded = self._encode(X)
        new = encoded.projectors(self.components_.T)
        lengths = np.array([len(each) for each in encoded.weights])
        self._gallery.warn_of_unlike(new, lengths, [len(each) for each in self.frame_weights_])
        return new

    def _plan(self, sets: list[Array], y: Any, triplets: Any, pairs: Any, resume: bool) -> _Plan:
        n, name = len(sets), type(self).__name__
        classes, labels, given = check_supervision(name, n, y, triplets, pairs, self.n_neighbors)
        self._check_common("printed")
        losses = self._losses(_LOSSES)
        similar = given if pairs is None or given is None else given[given[:, 2] > 0]
        preparer, choices = self._preparer(sets, labels, similar, losses)
        same = getattr(self, "n_features_in_", 0) == sets[0].shape[1]
        if resume and same and self.ingredients_ in choices:  # P is in the fitted scaling's terms
            setup = preparer.setup(self.ingredients_, self._encoder.scaling)
        else:
            setup = preparer.best(choices)
        starts, shape = setup.starts, next(iter(setup.starts.values())).shape
        tuned = not all(np.array_equal(getattr(self, k), getattr(RLMNN, k)) for k in _HINGE_ONLY)
        model = automatic.model(self.model, preparer, given is not None, pairs is not None, tuned)
        settings = self._settings(
            shape,
            self.n_neighbors,
            **automatic.risk(model, self.margin),
            push=checks.check_number("push", self.push),
            loss=losses["triplets"],
            entry_loss=None if losses["entries"].shape == "squared" else losses["entries"],
        )
        if settings.terms and self.method == "printed":
            raise ValueError("method='printed' takes no terms: its only regulariser is strength.")
        task = Task(setup.encoded.bases, labels, given, np.ones(n))
        must_move = bool(settings.terms or self.subproblem) or self.method == "printed"
        penalized = bool(self.objective) or any(isinstance(t, Penalty) for t in settings.terms)
        width = _FREE_WIDTH if preparer.free else shape[1]
        strengths = automatic.strengths(self.strength, width, must_move, penalized)
        strengths = strengths[:3] if model == "neighborhood" and preparer.free else strengths
        if resume and self._fitted_with(shape):
            starts = {self.whiten_: self.init_components_.T}
            strengths = [
                self.strength_ if self.strength_ in strengths else trials.middling(strengths)
            ]
        setup = setup._replace(starts=trials.feasible_starts(starts, settings.terms))
        if labels is not None:
            setup = setup.shortlisted(labels)
            best = setup.encoded.projectors(next(iter(setup.starts.values())))
            task = replace(task, trust=label_weights(best.blocks(best), labels, losses["labels"]))
        return _Plan(task, settings, setup, strengths, classes, preparer, model)

    def _preparer(
        self, sets: list[Array], labels: Any, similar: Any, losses: dict[str, Loss]
    ) -> tuple[Preparer, list[tuple[str, ...]]]:
        """P is free if nothing that the user has said depends on its shape, or needs it small."""
        entrywise = losses["entries"].shape != "squared" or self.method in ("conic", "printed")
        open_width = self.n_components is None and is_word(self.init, "pca")
        free = open_width and not (entrywise or check_terms(self.terms))
        choices = ingredients({name: getattr(self, name) for name in INGREDIENTS}, sets, free)
        if (size := sets[0].shape[1] + ("affine" in choices[0])) < 2:
            raise ValueError("X has n_features = 1, but subspaces need at least 2.")
        wanted = self._width(size, min(size, COMPONENTS), least=2)
        rank = automatic.subspace_dim(self.subspace_dim, sets, wanted, "soft" in choices[0])
        start = None if open_width else wanted, self.init, self.whiten
        table = weight_table(losses["frames"])
        return Preparer(sets, labels, similar, rank, table, free, *start), choices

    def triplet_loss(self, X: Any, y: Any) -> float:
        """The mean of equation 11 over these sets' own nearest triplets, without weights.

        Its value on held-out sets, less that on the training sets, is the generalisation gap.
        """
        view = SubspaceView(images_of(self._encode(X).bases, self.components_.T))
        labels = np.unique(check_labels(y, len(view.images)), return_inverse=True)[1]
        if not 0 < labels.max() < len(labels) - 1:
            raise ValueError("y defines no triplet: it needs two classes, one with two members.")
        task = Task(view.images, labels, None, np.ones(len(labels)))
        rows = all_triplets(*task.neighbors(view, self.n_neighbors, self.n_impostors))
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
            "formula": self.model_,
            "classifier": self.classifier_,
            "ingredients": list(self.ingredients_),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = self.n_components is not None  # vectors are then lines
        return tags
