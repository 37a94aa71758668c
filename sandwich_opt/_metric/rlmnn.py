"""The RLMNN estimator."""

from dataclasses import asdict, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import announce, interrupt
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.limits import limits
from .._modeling.losses import Loss
from .._modeling.terms import Penalty, check_terms
from .._solvers.ledger import Ledger
from .base import MetricModel, check_init, check_labels
from .choosing import STRENGTHS, WHITENINGS, Candidate, cross_validate, embed, rank_starts
from .geometry import SubspaceView, distance_blocks, images_of, squared_distances
from .learner import Learner, Settings, Task
from .neighbors import all_triplets, find_neighbors, nearest, triplet_hinges
from .printed import printed_steps
from .rules import MAX_KERNEL_SAMPLES, fit_kernel_rule
from .sets import bases_of, check_sets, default_subspace_dim
from .steps import Spectrum, Stepper
from .trust import label_weights

_LOSSES = {"frames": "welsch", "labels": "welsch", "triplets": "welsch", "entries": "squared"}
_COMPONENTS = 64


class RLMNN(ClassifierMixin, MetricModel):
    """Robust large-margin metric learning for sets of frames, on the Grassmann manifold.

    Each set becomes a subspace H. A map P is learned so that the subspaces PᵀH of one class are
    near each other, and a margin away from the rest.

    Parameters
    ----------
    n_components
        d, the number of columns of P. None is 64, or the data's rank if that is less.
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
        but is 0 if ``terms`` has a penalty.
    terms
        Penalties, bounds and constraints on P (D×d).
    init, whiten
        P₀: ``"pca"``, ``"identity"`` or an array like ``components_``. The principal directions
        are divided by their singular values to the power ``whiten``, which ``"auto"`` chooses.
    classifier
        ``"nearest"``, ``"kernel"`` (ridge regression on the learned distance), or ``"auto"``.
    model
        ``"triplet"`` (equation 12) or ``"pairwise"`` (equation 8).
    margin, push
        The margin, in units of the mean target distance at P₀; and μ, the hinges' weight.
    method
        The P-step: ``"qp"``, ``"conic"``, ``"subgradient"`` (equation 15, with ``learn_rate``),
        or ``"printed"`` (see :meth:`as_printed`).
    search
        ``"basis"`` steps within a dozen recent directions, and ``"full"`` in all of P's.
        ``"auto"`` is ``"full"`` only for a small P with terms of the user's own.
    subproblem
        A subclass of ``HingeQP``, ``MetricQP`` or ``MetricSOCP`` to use for each step.
    n_rounds
        Descents, with the neighbours and the losses' scales refreshed between them.
    solver, max_iter, tol, time_limit, callback, verbose, random_state
        As in :class:`Sandwich`.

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

    def __init__(
        self,
        n_components: int | None = None,
        subspace_dim: int | None = None,
        n_neighbors: int = 3,
        *,
        n_impostors: int | None = 20,
        loss: Any = "welsch",
        strength: float | str = "auto",
        terms: Any = (),
        init: Any = "pca",
        whiten: float | str = "auto",
        classifier: str = "auto",
        model: str = "triplet",
        margin: float = 1.0,
        push: float = 0.5,
        method: str = "qp",
        search: str = "auto",
        subproblem: Any = None,
        learn_rate: float = 1.0,
        n_rounds: int = 2,
        solver: Any = "auto",
        max_iter: int = 500,
        tol: float = 1e-3,
        time_limit: float | None = None,
        callback: Any = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.subspace_dim = subspace_dim
        self.n_neighbors = n_neighbors
        self.n_impostors = n_impostors
        self.loss = loss
        self.strength = strength
        self.terms = terms
        self.init = init
        self.whiten = whiten
        self.classifier = classifier
        self.model = model
        self.margin = margin
        self.push = push
        self.method = method
        self.search = search
        self.subproblem = subproblem
        self.learn_rate = learn_rate
        self.n_rounds = n_rounds
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.time_limit = time_limit
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def as_printed(cls, n_components: int, subspace_dim: int, **changes: Any) -> Self:
        """Algorithm 1 as the paper prints it, with its η = 0.8, ϱ = 0.1, λ = 0.1 and μ = 0.5."""
        loss = dict.fromkeys(_LOSSES, "squared") | {
            "entries": Loss("logistic", 0.1, sharpness=0.08)
        }
        preset = {"method": "printed", "loss": loss, "strength": 0.1, "init": "identity"}
        return cls(n_components, subspace_dim, **preset | {"classifier": "nearest"} | changes)

    def fit(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Self:
        """Fit to a list of (frames, D) arrays, a 3-D array, or a table with one frame in each row.

        In place of labels give ``triplets``, rows (i, j, l) where i should be nearer to j than
        to l; or ``pairs``, rows (i, j, +1) for similar sets and (i, j, −1) for the others.
        """
        began, sets = perf_counter(), check_sets(X)
        validate_data(self, X if hasattr(X, "columns") else sets[0], skip_check_array=True)
        labels, given = self._supervision(len(sets), y, triplets, pairs)
        self._check_limits()
        checks.check_choice("method", self.method, ("qp", "conic", "subgradient", "printed"))
        checks.check_choice("classifier", self.classifier, ("auto", "nearest", "kernel"))
        losses, ledger = self._losses(_LOSSES), Ledger(self.solver)
        rng, wanted = checks.make_rng(self.random_state), self._dimensions(sets)
        self._frame_loss = losses["frames"]
        data, self.frame_weights_ = bases_of(sets, self.subspace_dim_, self._frame_loss)
        if not data.any():
            raise ValueError("X is all zeros, so its sets span no subspace.")
        spectrum = Spectrum.of(data, max(wanted, 256))
        starts = self._starts(spectrum, wanted)
        shape = next(iter(starts.values())).shape
        model = checks.check_choice("model", self.model, ("triplet", "pairwise"))
        settings = self._settings(
            check_terms(self.terms, shape),
            shape[0] * shape[1],
            subspaces=True,
            pairwise=model == "pairwise" if given is None else pairs is not None,
            margin=checks.check_number("margin", self.margin),
            push=checks.check_number("push", self.push),
            loss=losses["triplets"],
            entry_loss=None if losses["entries"].shape == "squared" else losses["entries"],
        )
        if self.method == "printed" and settings.terms:
            raise ValueError("method='printed' takes no terms: its only regulariser is strength.")
        stepper = self._stepper(spectrum, settings.full, ledger, rng)
        task = Task(data, labels, given, np.ones(len(data)))
        if labels is not None:
            order = rank_starts(task, starts)
            trust = label_weights(embed(data, starts[order[0]]), labels, losses["labels"])
            task, starts = replace(task, trust=trust), {w: starts[w] for w in order[:2]}
        choice, interrupted = self._choose(task, starts, settings, stepper, began)
        self.whiten_, self.strength_, start = choice.whiten, choice.strength, starts[choice.whiten]
        learner = Learner(task, settings, start, stepper.fresh())
        if self.method == "printed":
            steps = printed_steps(learner, self.strength_, self.learn_rate)
        else:
            steps = learner.steps(start, self.strength_)
        state = self._run(interrupt(steps) if interrupted else steps, task, ledger, began)
        if np.isinf(self.strength_) and self.cv_results_ and (trouble := ledger.trouble()):
            self.result_ = replace(self.result_, status=trouble)  # it may be why learning lost
        self.init_components_, self._unit = start.T, state.objective.unit
        self._remember(task, choice.classifier)
        announce(self.result_)
        return self

    def _dimensions(self, sets: list[Array]) -> int:
        """Set p, and return d."""
        size = self.n_features_in_
        wanted = (
            min(size, _COMPONENTS) if isinstance(self.init, str) else len(np.atleast_2d(self.init))
        )
        wanted = wanted if self.n_components is None else self.n_components
        wanted = checks.check_integer(
            "n_components", wanted, 2, size, f" (X has n_features = {size})"
        )
        rank = (
            default_subspace_dim(sets, wanted) if self.subspace_dim is None else self.subspace_dim
        )
        why = f" (below n_components = {wanted}, or all subspaces would coincide)"
        self.subspace_dim_ = checks.check_integer("subspace_dim", rank, 1, wanted - 1, why)
        return wanted

    def _starts(self, spectrum: Spectrum, wanted: int) -> dict[float, Array]:
        """P₀ for each whitening to try, scaled to ‖P₀‖² = d."""
        size, auto = self.n_features_in_, isinstance(self.whiten, str) and self.whiten == "auto"
        powers = (
            WHITENINGS
            if auto
            else [checks.check_number("whiten (if not 'auto')", self.whiten, 0, 2)]
        )
        if not isinstance(self.init, str):
            starts = {0.0: check_init(self.init, (wanted, size))}
        elif (
            checks.check_choice("init (if not an array)", self.init, ("pca", "identity"))
            == "identity"
        ):
            starts = {0.0: np.eye(size, wanted)}
        else:
            if self.n_components is None:
                wanted = min(wanted, max(len(spectrum.values), self.subspace_dim_ + 1))
            starts = {power: spectrum.principal(wanted, power) for power in powers}
        return {
            power: start * np.sqrt(wanted / np.sum(start**2)) for power, start in starts.items()
        }

    def _choose(
        self,
        task: Task,
        starts: dict[float, Array],
        settings: Settings,
        stepper: Stepper,
        began: float,
    ) -> tuple[Candidate, bool]:
        """The settings to use, and whether Ctrl-C cut their search short."""
        width, strengths = next(iter(starts.values())).shape[1], [self.strength]
        if not isinstance(self.strength, str) or self.strength != "auto":
            if self.strength != np.inf or settings.terms:
                checks.check_number("strength (if not 'auto')", self.strength)
        elif any(isinstance(term, Penalty) for term in settings.terms):
            strengths = [0.0]
        else:  # a bound may forbid staying at the start
            strengths = [
                s / width for s in STRENGTHS[bool(settings.terms) or self.method == "printed" :]
            ]
        rules = ["kernel", "nearest"] if self.classifier == "auto" else [self.classifier]
        found, interrupted = [], False
        if len(strengths) > 1 and task.given is None:
            quick = replace(settings, terms=(), n_rounds=1, full=self.search == "full")

            def make_learner(part: Task, start: Array) -> Learner:
                return Learner(part, quick, start, replace(stepper.fresh(), full=quick.full))

            deadline = began + (self.time_limit or np.inf) / 2
            try:
                found = cross_validate(
                    task, starts, strengths, rules, make_learner, stepper.rng, deadline
                )
            except KeyboardInterrupt:
                interrupted = True
            if not found:
                stepper.ledger.note("strength was not cross-validated")
        self.cv_results_ = [asdict(candidate) for candidate in found]
        strength = float(strengths[-2] if len(strengths) > 1 else strengths[0])
        rule = rules[0] if len(task.data) <= MAX_KERNEL_SAMPLES else rules[-1]
        return found[0] if found else Candidate(
            next(iter(starts)), strength, rule, np.nan
        ), interrupted

    def _remember(self, task: Task, classifier: str) -> None:
        """Keep what prediction and retrieval need of the training sets."""
        self._images, self._labels = images_of(task.data, self.components_.T), task.labels
        self._n_features_out = len(self.components_) * (len(self.components_) + 1) // 2
        self.classifier_, self._rule = classifier, None
        if classifier == "kernel" and task.labels is not None:
            limits.require(
                "kernel_entries",
                4 * len(task.data) ** 2,
                "The kernel rule",
                "Use classifier='nearest'",
            )
            known = SubspaceView(self._images).embedding
            self._rule = fit_kernel_rule(squared_distances(known, known), task.labels, task.trust)[
                0
            ]

    def _bases(self, X: Any) -> Array:
        check_is_fitted(self, "components_")
        sets = check_sets(X, self.n_features_in_, type(self).__name__)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return bases_of(sets, self.subspace_dim_, self._frame_loss)[0]

    def _embed(self, X: Any) -> Array:
        return embed(self._bases(X), self.components_.T)

    def predict(self, X: Any) -> Array:
        """The class of each set, by ``classifier_``. Distrusted labels have no say."""
        new, found = self._embed(X), []
        if self._labels is None:
            raise ValueError("This model was fitted without labels, so it cannot predict any.")
        for _, squares in distance_blocks(new, SubspaceView(self._images).embedding):
            if self._rule is None:
                found.append(
                    self._labels[
                        np.where(self.label_weights_ > 0.5, squares, np.inf).argmin(axis=1)
                    ]
                )
            else:
                found.append(self._rule.scores(squares).argmax(axis=1))
        return self.classes_[np.concatenate(found)]

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Array, Array]:
        """The distances to each set's nearest training sets, and their indices, nearest first."""
        new, known = self._embed(X), SubspaceView(self._images).embedding
        checks.check_integer("n_neighbors", n_neighbors, 1, len(known))
        indices = np.vstack(
            [nearest(block, n_neighbors) for _, block in distance_blocks(new, known)]
        )
        return np.column_stack([np.linalg.norm(new - known[i], axis=1) for i in indices.T]), indices

    def triplet_loss(self, X: Any, y: Any) -> float:
        """The mean of equation 11 over these sets' own nearest triplets, without weights.

        Its value on held-out sets, less that on the training sets, is the generalisation gap.
        """
        view = SubspaceView(images_of(self._bases(X), self.components_.T))
        labels = np.unique(check_labels(y, len(view.images)), return_inverse=True)[1]
        trust = np.ones(len(labels))
        found = find_neighbors(
            view.embedding, labels, self.n_neighbors, self.n_impostors, trust > 0
        )
        if not len(rows := all_triplets(*found)):
            raise ValueError("y defines no triplet: it needs two classes, one with two members.")
        hinges = triplet_hinges(rows, trust, self.margin)
        distances = view.costs(hinges.pairs) / self._unit
        pushed = np.maximum(hinges.margins + hinges.push @ distances, 0)
        return float(np.mean(hinges.pull @ distances + self.push * pushed))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # a lone vector counts only as a line through 0
        return tags
