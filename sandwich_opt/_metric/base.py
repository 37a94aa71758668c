"""What RLMNN and LMNN share: validate the supervision, run the driver, and measure distances."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._drivers.loop import Steps, announce, run
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.forms import HingeQP
from .._modeling.losses import Loss, as_loss
from .._modeling.result import Summarized
from .._modeling.terms import Term, check_terms
from .._modeling.views import squared_distances
from .._solvers.ledger import Ledger
from .evaluation import Verification
from .learner import Settings, Task
from .neighbors import check_supervision
from .objective import State
from .proximal import is_ridge
from .steps import STEP_TOL, Spectrum, Stepper, check_whole_space
from .subproblems import MetricQP, MetricSOCP


class MetricModel(Summarized, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Base of the metric learners. A subclass writes ``fit`` and ``_embed``."""

    def _embed(self, X: Any) -> Array:
        raise NotImplementedError

    def _supervision(self, n: int, y: Any, triplets: Any, pairs: Any) -> tuple[Any, Array | None]:
        """The labels as 0, 1, ..., and the user's triplets or pairs. Sets ``classes_``."""
        if triplets is not None and pairs is not None:
            raise ValueError("Give triplets or pairs, not both.")
        name, given = ("triplets", triplets) if pairs is None else ("pairs", pairs)
        given = None if given is None else check_supervision(name, given, n)
        self.__dict__.pop("classes_", None)
        if y is None:
            if given is None:
                raise ValueError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None. "
                    "Give labels, or triplets or pairs."
                )
            return None, given
        y = check_labels(y, n)
        classes, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) < 2:
            raise ValueError(f"y has 1 class ({classes[0]}), but a metric needs at least two.")
        wanted = checks.check_integer("n_neighbors", self.n_neighbors, 1)
        if given is None and counts.max() > 1 and len(short := classes[counts <= wanted]):
            names = ", ".join(map(str, short[:20])) + ", ..." * (len(short) > 20)
            text = (
                f"Classes {names} have too few members for n_neighbors={wanted}, so they get "
                "fewer targets."
            )
            warnings.warn(text, stacklevel=3)
        self.classes_ = classes
        return labels, given

    def _losses(self, defaults: dict[str, str]) -> dict[str, Loss]:
        """The loss for each place where noise enters."""
        if isinstance(self.loss, Mapping):
            for place in self.loss:
                checks.check_choice("Each key of loss", place, defaults)
            return {place: as_loss(loss) for place, loss in {**defaults, **self.loss}.items()}
        loss = as_loss(self.loss)  # its scale is in the triplets' units, so it is theirs alone
        shared = dict.fromkeys(defaults, replace(loss, scale=None))
        return shared | {"triplets": loss, "entries": Loss("squared")}

    def _settings(
        self, terms: tuple[Term, ...], data: Array, width: int, **specific: Any
    ) -> Settings:
        search = checks.check_choice("search", self.search, ("basis", "full"))
        if full := search == "full" and self.method in ("qp", "conic"):
            check_whole_space(data, width)
        if self.n_impostors is not None:
            checks.check_integer("n_impostors", self.n_impostors, 1)
        return Settings(
            n_neighbors=checks.check_integer("n_neighbors", self.n_neighbors, 1),
            n_impostors=self.n_impostors,
            terms=terms,
            full=full,
            n_rounds=checks.check_integer("n_rounds", self.n_rounds, 1),
            tol=checks.check_number("tol", self.tol, positive=True),
            **specific,
        )

    def _ledger(self) -> Ledger:
        exacting = self.method == "sdp" or not all(map(is_ridge, check_terms(self.terms)))
        return Ledger(self.solver) if exacting else Ledger(self.solver, STEP_TOL)

    def _stepper(self, spectrum: Spectrum, full: bool, ledger: Ledger, rng: Any) -> Stepper:
        form = {"qp": HingeQP, "conic": MetricSOCP}.get(self.method)
        if self.subproblem is not None and self.method != "sdp":
            if not (
                form and isinstance(self.subproblem, type) and issubclass(self.subproblem, form)
            ):
                raise ValueError(
                    "subproblem must be a subclass of HingeQP or MetricQP for method='qp', or of "
                    f"MetricSOCP for method='conic'; got {self.subproblem!r}."
                )
            form = self.subproblem
            if self.terms and not issubclass(form, MetricQP):
                raise ValueError("With terms, subproblem must be a subclass of MetricQP.")
        if form:
            one = np.ones((1, 1))
            conic = {"roots": one[None], "in_sum": one[0], "in_hinges": one}
            ledger.require(
                form(one[0], one[0], one, **conic if issubclass(form, MetricSOCP) else {})
            )
        rate = checks.check_number("learn_rate", self.learn_rate, positive=True)
        return Stepper(ledger, spectrum, form, full, rate, rng, patient=self.tol < 1e-3)

    def _run(
        self, steps: Steps, task: Task, ledger: Ledger, began: float, axes: Array | None = None
    ) -> State:
        """Run the driver, and store the metric and its weights."""

        def matrix_of(state: State) -> Array:
            return state.matrix if axes is None else axes @ state.matrix

        spent = perf_counter() - began
        result = run(
            steps,
            max_iter=self.max_iter,
            time_limit=self.time_limit and max(self.time_limit - spent, 1e-9),
            callback=self.callback
            and (lambda s: self.callback(replace(s, point=matrix_of(s.point)))),
            progress=self.verbose,
        )
        state = result.point
        if np.isinf(result.objective):
            announce(result)
            raise ValueError(f"The fit ended {result.status} before it met the terms.")
        hinges = state.objective.hinges
        self.n_active_ = int(np.count_nonzero((state.slacks > 0) & (state.weights > 0)))
        if not self.n_active_:
            ledger.note("no triplet is active")
        self.components_ = matrix_of(state).T
        self.triplets_ = hinges.members
        self.triplet_weights_ = state.objective.loss.weight(state.costs)
        self.label_weights_ = task.trust
        self.n_iter_ = max(result.iterations, 1)
        elapsed = perf_counter() - began
        self.result_ = replace(ledger.sign(result), point=self.components_.T, total_time=elapsed)
        return state

    def _width(self, size: int, default: int, least: int) -> int:
        """d, from ``n_components`` or else from ``init``."""
        width = default if isinstance(self.init, str) else len(np.atleast_2d(self.init))
        width = width if self.n_components is None else self.n_components
        why = f" (X has n_features = {size})"
        return checks.check_integer("n_components", width, least, size, why)

    def _can_resume(self, shape: tuple[int, ...]) -> bool:
        return bool(self.warm_start) and getattr(self, "components_", np.zeros(0)).T.shape == shape

    def _check_limits(self) -> None:
        checks.check_integer("max_iter", self.max_iter, 0)
        if self.time_limit is not None:
            checks.check_number("time_limit", self.time_limit, positive=True)
        checks.check_callback(self.callback)

    def transform(self, X: Any) -> Array:
        """An embedding whose Euclidean distances are the learned ones."""
        return self._embed(X)

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Learned distances (not squared) from each sample of ``X`` to each of ``Y`` (or ``X``)."""
        first = self._embed(X)
        return np.sqrt(squared_distances(first, first if Y is None else self._embed(Y), exact=True))

    def verify(self, X: Any, y: Any) -> Verification:
        """The ROC curve over all pairs of the samples. Their classes may be new ones."""
        distances = self.pairwise_distances(X)
        y, (i, j) = check_labels(y, len(distances)), np.triu_indices(len(distances), 1)
        return Verification.of(distances[i, j], y[i] == y[j])

    def _facts(self) -> dict[str, Any]:
        return {
            "components": len(self.components_),
            "triplets": len(self.triplets_),
            "active_triplets": self.n_active_,
            "distrusted_labels": int(np.sum(self.label_weights_ <= 0.5)),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def check_labels(y: Any, n: int) -> Array:
    y = column_or_1d(y, warn=True)
    if len(y) != n:
        raise ValueError(
            f"y has {len(y)} labels, but X has {n} samples: the numbers are inconsistent."
        )
    if y.dtype.kind == "f":
        checks.check_finite("y", y)
    if y.dtype == object and (missing := [i for i, v in enumerate(y) if v is None or v != v]):
        raise ValueError(f"y has no label at index {missing[0]}.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(y)
    return y


def check_init(init: Any, shape: tuple[int, int]) -> Array:
    """The user's starting ``components_``, as P."""
    init = checks.check_array("init", init, 2)
    if init.shape != shape:
        raise ValueError(f"init must have shape {shape}, as components_ has; got {init.shape}.")
    if not init.any():
        raise ValueError("init is zero.")
    return init.T
