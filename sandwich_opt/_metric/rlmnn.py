"""The RLMNN estimator."""

from dataclasses import replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from .._drivers.loop import Steps, announce, interrupt
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.losses import Loss
from .._modeling.terms import Penalty, check_terms
from .choosing import (
    STRENGTHS,
    TRIAL_STEPS,
    Trials,
    embed,
    feasible_starts,
    make_starts,
    rank_starts,
    winner,
)
from .learner import Learner, Settings, Task
from .printed import printed_steps
from .proximal import is_ridge
from .recognition import SetRecognizer
from .sets import bases_of, check_sets, default_subspace_dim, weight_table
from .steps import Spectrum, Stepper
from .trust import label_weights

_LOSSES = {"frames": "welsch", "labels": "welsch", "triplets": "welsch", "entries": "squared"}
_COMPONENTS = 100


class RLMNN(SetRecognizer):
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
        but is 0 if ``terms`` has a penalty.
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

    init_components_: Array
    whiten_: float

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
        search: str = "basis",
        subproblem: Any = None,
        learn_rate: float = 1.0,
        n_rounds: int = 2,
        solver: Any = "auto",
        warm_start: bool = False,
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
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol
        self.time_limit = time_limit
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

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
        validate_data(self, X if hasattr(X, "columns") else sets[0], skip_check_array=True)
        labels, given = self._supervision(len(sets), y, triplets, pairs)
        self._check_limits()
        checks.check_choice("method", self.method, ("qp", "conic", "subgradient", "printed"))
        losses, ledger, wanted = self._losses(_LOSSES), self._ledger(), self._dimensions(sets)
        self.classifier_ = self._classifier(len(sets))
        self._frame_table = weight_table(losses["frames"])
        data, self.frame_weights_ = bases_of(sets, self.subspace_dim_, self._frame_table)
        if not data.any():
            raise ValueError("X is all zeros, so its sets span no subspace.")
        spectrum = Spectrum.of(data)
        starts = make_starts(self.init, self.whiten, spectrum, wanted, self._least_components())
        shape = next(iter(starts.values())).shape
        pairwise = None if given is None else pairs is not None
        settings = self._rlmnn_settings(data, shape, losses, pairwise)
        stepper = self._stepper(spectrum, settings.full, ledger, checks.make_rng(self.random_state))
        task = Task(data, labels, given, np.ones(len(data)))
        strengths = self._strengths(settings, shape[1])
        if warm := self._can_resume(shape):
            starts = {self.whiten_: self.init_components_.T}
            strengths = [self.strength_ if self.strength_ in strengths else _middling(strengths)]
        starts = feasible_starts(starts, settings.terms)
        if labels is not None:
            order = rank_starts(task, starts)
            trust = label_weights(embed(data, starts[order[0]]), labels, losses["labels"])
            task, starts = replace(task, trust=trust), {w: starts[w] for w in order}
        deadline = began + (self.time_limit or np.inf) / 2
        trials = Trials(settings, stepper, self.classifier_, deadline)
        interrupted = self._choose(trials, task, starts, strengths)
        start = starts[self.whiten_]
        first = self.components_.T if warm else start
        steps, axes = self._steps(task, settings, stepper, start, first)
        state = self._run(interrupt(steps) if interrupted else steps, task, ledger, began, axes)
        self.init_components_, self._unit = start.T, state.objective.unit
        self._remember(task)
        announce(self.result_)
        return self

    def _dimensions(self, sets: list[Array]) -> int:
        """Set p, and return d."""
        if (size := self.n_features_in_) < 2:
            raise ValueError("X has n_features = 1, but subspaces need at least 2.")
        wanted = self._width(size, min(size, _COMPONENTS), least=2)
        rank = self.subspace_dim
        rank = default_subspace_dim(sets, wanted) if rank is None else rank
        why = f" (below n_components = {wanted}, or all subspaces would coincide)"
        self.subspace_dim_ = checks.check_integer("subspace_dim", rank, 1, wanted - 1, why)
        return wanted

    def _least_components(self) -> int | None:
        """How far a default d may shrink to the data's rank."""
        return self.subspace_dim_ + 1 if self.n_components is None else None

    def _rlmnn_settings(
        self, data: Array, shape: Any, losses: dict[str, Loss], pairs: bool | None
    ) -> Settings:
        model = checks.check_choice("model", self.model, ("triplet", "pairwise"))
        if (terms := check_terms(self.terms, shape)) and self.method == "printed":
            raise ValueError("method='printed' takes no terms: its only regulariser is strength.")
        return self._settings(
            terms,
            data,
            shape[1],
            subspaces=True,
            pairwise=model == "pairwise" if pairs is None else pairs,
            margin=checks.check_number("margin", self.margin),
            push=checks.check_number("push", self.push),
            loss=losses["triplets"],
            entry_loss=None if losses["entries"].shape == "squared" else losses["entries"],
        )

    def _strengths(self, settings: Settings, width: int) -> list[float]:
        must_move = bool(settings.terms or self.subproblem) or self.method == "printed"
        if isinstance(self.strength, str) and self.strength == "auto":
            penalised = any(isinstance(term, Penalty) for term in settings.terms)
            return [0.0] if penalised else [s / width for s in STRENGTHS[must_move:]]
        if self.strength == np.inf and not must_move:
            return [np.inf]
        return [checks.check_number("strength (if not 'auto')", self.strength)]

    def _choose(self, trials: Trials, task: Task, starts: dict, strengths: list[float]) -> bool:
        """Set the whitening and the strength. True if Ctrl-C cut their search short."""
        errors, interrupted = {}, False
        if len(strengths) > 1:
            try:
                if task.given is None and self.max_iter >= TRIAL_STEPS:
                    errors = trials.errors(task, starts, strengths)
            except KeyboardInterrupt:
                interrupted = True
            if not errors:
                trials.stepper.ledger.note("strength was not cross-validated")
        fallback = next(iter(starts)), _middling(strengths)
        self.whiten_, self.strength_ = winner(errors) if errors else fallback
        if errors and np.isinf(self.strength_):
            trials.stepper.ledger.note("cross-validation chose not to move from the start")
        self.cv_results_ = [
            {"whiten": whiten, "strength": strength, "error": float(found.mean())}
            for (whiten, strength), found in errors.items()
        ]
        return interrupted

    def _steps(
        self, task: Task, settings: Settings, stepper: Stepper, start: Array, first: Array
    ) -> tuple[Steps, Array | None]:
        """The driver, and the axes of the coordinates that it works in, if not the features."""
        if self.method == "printed":
            learner = Learner(task, settings, start, stepper)
            return printed_steps(learner, self.strength_, self.learn_rate), None
        spectrum, axes = stepper.spectrum, None
        free = np.isfinite(self.strength_) and all(map(is_ridge, settings.terms))
        if free and 2 * len(spectrum.values) < len(start) and spectrum.holds([start, first]):
            # Every step lies in the span of the data, which is far smaller than the space.
            axes, stepper = spectrum.vectors, replace(stepper, spectrum=spectrum.diagonal())
            task, start, first = task.along(axes), axes.T @ start, axes.T @ first
        return Learner(task, settings, start, stepper).steps(first, self.strength_), axes


def _middling(strengths: list[float]) -> float:
    """The strength to use when the candidates cannot be compared."""
    return strengths[len(strengths) // 2]
