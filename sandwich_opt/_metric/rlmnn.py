"""The RLMNN estimator."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import announce, interrupt
from .._modeling.checks import Array
from .._modeling.deadline import Deadline
from .._modeling.losses import Loss
from .._modeling.projectors import Projectors
from .._modeling.views import SubspaceView, images_of
from .._problem.problem import Problem
from .base import MetricModel, paced
from .choosing.preparing import COMPONENTS
from .choosing.subspaces import LOSSES, SubspacePlan
from .choosing.supervision import check_labels
from .formula import between_subspaces, formula
from .learning.learner import SubspaceLearner
from .learning.neighbors import TRIPLETS, Task, triplet_hinges
from .learning.printed import printed_steps
from .recognition.gallery import Gallery
from .sets.encoding import Encoded
from .sets.frames import check_sets


@dataclass(eq=False, repr=False)
class RLMNN(ClassifierMixin, MetricModel):
    """Robust large-margin metric learning for sets of frames, on the Grassmann manifold.

    Each set becomes a subspace H. A map P is learned so that the subspaces PᵀH of one class are
    near each other, and a margin away from the rest.

    Parameters
    ----------
    n_components
        d, the number of columns of P. None keeps every dimension, where that is affordable;
        and D keeps them all, with the constant that ``affine="auto"`` appends.
    subspace_dim
        p, the dimension of each subspace. None is about the square root of a set's length.
    n_neighbors, n_impostors
        How many of the nearest sets of its own class, and of the others, each set is compared
        with. ``n_impostors=None`` takes them all.
    n_anchors
        How many sets get such neighbours: up to 5,000 under ``"auto"``, and all under None.
    loss
        A ``Loss``, a name or a function, for frames, labels and triplets; ``"squared"`` trusts
        everything. Or a dict with any of the keys ``"frames"``, ``"labels"``, ``"triplets"`` and
        ``"entries"`` (the paper's weights, otherwise off).
    strength
        λ in λ‖P − P₀‖². ``"auto"`` cross-validates it, with inf ("do not move") as a candidate,
        but is 0 under a penalty or an ``objective``, and 0.01/d under a penalised trace norm.
        Of a pair, the rounds take the first, and their end is P₀ of one more at the second.
    objective
        A function of two CVXPY vectors, to minimise in place of equation 11: ``near``, the squared
        distance of each target pair, and ``gaps``, near less far for each triplet.
    terms
        Penalties, bounds and constraints on P (D×d), convex or not.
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
        This and the four above are off under ``"auto"`` if P must act on your own features:
        with ``n_components`` below D, ``init``, ``terms`` or ``method="printed"``.
    residual_test
        Also distrust a frame that the others of its set cannot reconstruct.
    classifier
        ``"nearest"``, ``"kernel"`` (ridge regression on the learned distance), or ``"auto"``,
        which is ``"kernel"`` unless over 2,000 sets have under ten in a class.
    model
        ``"triplet"`` (equation 12), ``"pairwise"`` (equation 8), or ``"neighborhood"``, a softmax
        over the other sets at a temperature of 0.4 margins. ``"auto"`` is the last for up to 600
        labelled vectors, unless P must act on your own features; and otherwise the first.
    margin, push
        The margin, in units of the mean target distance at P₀; and μ, the hinges' weight.
    method
        The P-step: ``"qp"``, ``"conic"``, ``"subgradient"`` (equation 15, with ``learn_rate``),
        or ``"printed"`` (see ``as_printed``).
    search
        ``"basis"`` steps within a dozen recent directions, and ``"full"`` in all of P's,
        which suits only a small P. ``"auto"`` takes that for up to 100 entries and 200 sets.
    subproblem
        A subclass of ``HingeQP``, ``MetricQP`` or ``MetricSOCP`` to use for each step.
    n_rounds
        Descents, with the neighbours and the losses' scales refreshed between them.
    solver, warm_start, max_iter, tol, time_limit, callback, verbose, random_state
        As in ``Sandwich``.

    Attributes
    ----------
    components_, init_components_
        Pᵀ and P₀ᵀ (d×D), with ⟨P, P₀⟩ = ‖P₀‖² = d, or under a trace norm ‖P‖² = d. ``affine``
        adds a column.
    ingredients_
        The names of the options from ``sqrt`` to ``residual_test`` that were on.
    subspace_dim_, strength_, whiten_, model_, classifier_, cv_results_
        The settings used, and each cross-validated candidate with its smoothed error and
        its accuracy.
    frame_weights_, label_weights_
        From 1 (trusted) to 0, for each training set's frames and for its label.
    triplets_, triplet_weights_, n_active_
        The last round's triplets (or pairs), their weights, and how many break the margin.
    choices_, result_
        Every automatic choice, which ``explain()`` prints; and status, history and timings.
    """

    subspace_dim: int | None = None
    n_neighbors: int = 3
    _: KW_ONLY
    strength: float | tuple[float, float] | str = "auto"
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
        loss: dict[str, Any] = dict.fromkeys(LOSSES, "squared")
        loss["entries"] = Loss("logistic", 0.1, sharpness=0.08)
        model = cls(n_components, subspace_dim, loss=loss, strength=0.1, method="printed")
        return model.set_params(**{"init": "identity", "classifier": "nearest"} | changes)

    def fit(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Self:
        """Fit to a list of (frames, D) arrays, a 3-D array, or a table with one frame in each row.

        In place of labels give ``triplets``, rows (i, j, l) where i should be nearer to j than
        to l; or ``pairs``, rows (i, j, +1) for similar sets and (i, j, −1) for the others.
        """
        plan = SubspacePlan(self, X, (y, triplets, pairs), self if self.warm_start else None)
        width, clock, (kept, which, _) = plan.shape[1], plan.clock, plan.copies
        on, encoder, encoded, spectrum, _ = plan.setup
        stepper, interrupted = plan.stepper(plan.shape, spectrum), False
        try:
            table, held_out = plan.cross_validate()
        except KeyboardInterrupt:
            table, held_out, interrupted = [], None, True
        learner = SubspaceLearner(plan.task, plan.settings, plan.start)
        first = self.components_.T if plan.earlier else learner.anchor

        def gallery_at(matrix: Array, clock: Deadline) -> Gallery:
            known = encoded.projectors(matrix)
            return Gallery.of(known, plan.task, plan.classifier, clock, held_out)

        # Under a time limit, the start's classifier shows how long the last one will take.
        began, gallery = clock.elapsed, gallery_at(first, clock) if self.time_limit else None
        if clock.end and np.isfinite(plan.strength):
            clock.end -= clock.elapsed - began
        outward: Any = np.asarray
        if self.method == "printed":
            steps = printed_steps(learner, plan.strength, self.learn_rate)
        else:
            steps, outward = learner.final_steps(stepper, first, plan.strength, plan.early)
        steps = interrupt(steps) if interrupted else paced(steps, stepper.log, clock)
        result, state = self._run(steps, Deadline() if interrupted else clock, outward)
        if gallery is None or not np.allclose(result.point, first, rtol=0, atol=1e-12):
            gallery = gallery_at(result.point, Deadline())
        if np.isinf(plan.strength):
            plan.made.pop("steps", None)
            stepper.log.note("the start was kept, since strength is inf")

        named = X if hasattr(X, "columns") else plan.preparer.sets[0]
        self._store(named, plan, learner, stepper.log.sign(result), state)
        goal, anchor, strength = state.objective, learner.anchor, plan.strength
        if plan.early and not np.allclose(moved := outward(goal.gauge.anchor), anchor):
            anchor = moved
        elif plan.early:  # it was cut short before its last round
            strength = plan.early
        self.init_components_, self._unit = anchor.T, goal.unit
        self.whiten_, self.strength_, self.cv_results_ = plan.whiten, strength, table
        self.model_, self.classifier_ = plan.model, plan.classifier
        self.subspace_dim_, self.ingredients_, self._encoder = encoder.rank, on, encoder
        # A copy has the weights and the projector of the set that stood for it.
        self.triplets_, self.label_weights_ = kept[self.triplets_], self.label_weights_[which]
        self.frame_weights_ = [encoded.weights[row] for row in which]
        support = None if gallery.support is None else kept[gallery.support]
        self._gallery = replace(gallery, roots=gallery.roots[which], support=support)
        self._n_features_out = self._gallery.width(exact=width <= COMPONENTS or bool(plan.own))
        announce(self.result_)
        return self

    def problem(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Problem:
        """The model's formula on these data, as a ``Problem`` in the variable P.

        P holds the fitted point, or the start if there has been no fit. On the training data the
        formula is that of the last round, so that its value is ``result_.objective``.
        """
        plan, last = SubspacePlan(self, X, (y, triplets, pairs), self), None
        if self.method == "printed":
            raise ValueError("method='printed' has no formula: each of its steps redefines it.")
        learner = SubspaceLearner(plan.task, plan.settings, plan.start)
        matrix, (kept, which, _) = self.components_.T if plan.earlier else plan.start, plan.copies
        if plan.earlier and hasattr(self, "_round") and len(which) == len(self.label_weights_):
            last = learner.recalled(self._round, which[self.triplets_], self.label_weights_[kept])
        goal = last or learner.state(matrix).objective
        return formula(goal, between_subspaces, matrix, plan.strength, plan.terms)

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
        found = self._gallery.scores(new).argmax(axis=1)
        return self.classes_[found]

    def decision_function(self, X: Any) -> Array:
        """Each class's score, highest for the predicted. Of two classes, the second's lead."""
        new = self._project(X)
        scores = self._gallery.scores(new)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability: a softmax of the scores, calibrated on held-out sets."""
        new = self._project(X)
        return softmax(self._gallery.sharpness * self._gallery.scores(new), axis=1)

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

    def triplet_loss(self, X: Any, y: Any) -> float:
        """The mean of equation 11 over these sets' own nearest triplets, without weights.

        Its value on held-out sets, less that on the training sets, is the generalisation gap.
        """
        view = SubspaceView(images_of(self._encode(X).bases, self.components_.T))
        labels = np.unique(check_labels(y, len(view.images)), return_inverse=True)[1]
        if not 0 < labels.max() < len(labels) - 1:
            raise ValueError("y defines no triplet: it needs two classes, one with two members.")
        task = Task(view.images, labels, None, np.ones(len(labels)))
        rows = TRIPLETS.rows(task, view, self.n_neighbors, self.n_impostors)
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
