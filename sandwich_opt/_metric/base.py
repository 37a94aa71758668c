"""What RLMNN and LMNN share: their common parameters, running a driver, and measuring distances."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from .._drivers.loop import Steps, announce, run
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.forms import HingeQP
from .._modeling.limits import limits
from .._modeling.losses import Loss, as_loss
from .._modeling.result import Result, Summarized
from .._modeling.terms import check_terms
from .._problem.problem import Problem
from .._solvers.ledger import Ledger
from .formula import formula, large_margin, neighborhood
from .learning.custom import CustomObjective
from .learning.derived import Deriver
from .learning.learner import Learner, Settings
from .learning.neighborhood import NeighborhoodObjective
from .learning.neighbors import NEIGHBORHOODS, PAIRS, TRUSTED_TRIPLETS
from .learning.objective import State
from .learning.proximal import is_ridge
from .learning.steps import STEP_TOL, Basis, Blend, Stepper, Subgradient, Tuning, WholeSpace
from .learning.subproblems import MetricQP, MetricSOCP
from .learning.surrogate import hinge_step
from .recognition.evaluation import Verification
from .sets.spectrum import Spectrum
from .supervision import check_labels

_FORMS = {"qp": HingeQP, "conic": MetricSOCP}


@dataclass(eq=False, repr=False)
class MetricModel(Summarized, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Base of the metric learners. A subclass writes ``fit`` and the distances."""

    n_components: int | None = None
    _: KW_ONLY
    n_impostors: int | None = 20
    loss: Any = "welsch"
    objective: Any = None
    terms: Any = ()
    init: Any = "pca"
    method: str = "qp"
    search: str = "basis"
    subproblem: Any = None
    learn_rate: float = 1.0
    n_rounds: int = 2
    solver: Any = "auto"
    warm_start: bool = False
    max_iter: int = 500
    tol: float = 1e-3
    time_limit: float | None = None
    callback: Any = None
    verbose: bool = False
    random_state: Any = 0

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        raise NotImplementedError

    def _check_common(self, other_method: str) -> None:
        checks.check_integer("max_iter", self.max_iter, 0)
        if self.time_limit is not None:
            checks.check_number("time_limit", self.time_limit, positive=True)
        checks.check_callback(self.callback)
        checks.check_choice("method", self.method, (*_FORMS, "subgradient", other_method))
        checks.check_choice("search", self.search, ("basis", "full"))
        checks.check_number("learn_rate", self.learn_rate, positive=True)

    def _width(self, size: int, default: int, least: int) -> int:
        """d, from ``n_components`` or else from ``init``."""
        width = default if isinstance(self.init, str) else len(np.atleast_2d(self.init))
        width = width if self.n_components is None else self.n_components
        why = f" (X has n_features = {size})"
        return checks.check_integer("n_components", width, least, size, why)

    def _losses(self, defaults: dict[str, str]) -> dict[str, Loss]:
        """The loss for each place where noise enters."""
        if isinstance(self.loss, Mapping):
            for place in self.loss:
                checks.check_choice("Each key of loss", place, defaults)
            return {place: as_loss(loss) for place, loss in {**defaults, **self.loss}.items()}
        loss = as_loss(self.loss)  # its scale is in the triplets' units, so it is theirs alone
        shared = dict.fromkeys(defaults, replace(loss, scale=None))
        return shared | {"triplets": loss, "entries": Loss("squared")}

    def _settings(self, shape: Any, n_neighbors: Any, **specific: Any) -> Settings:
        if self.n_impostors is not None:
            checks.check_integer("n_impostors", self.n_impostors, 1)
        settings = Settings(
            n_neighbors=checks.check_integer("n_neighbors", n_neighbors, 1),
            n_impostors=self.n_impostors,
            terms=check_terms(self.terms, shape),
            n_rounds=checks.check_integer("n_rounds", self.n_rounds, 1),
            tol=checks.check_number("tol", self.tol, positive=True),
            **specific,
        )
        if self.objective is None:
            return settings
        if not callable(self.objective):
            raise ValueError(f"objective must be a function of near and gaps: {self.objective!r}.")
        if self.method != "qp" or self.subproblem is not None:
            raise ValueError("objective derives its own step: leave method and subproblem unset.")
        if settings.comparison in (PAIRS, NEIGHBORHOODS):
            raise ValueError("objective takes the gaps of triplets, so it cannot use pairs.")
        own = partial(CustomObjective, function=self.objective)
        return replace(settings, objective=own, comparison=TRUSTED_TRIPLETS, horizon=np.inf)

    def _stepper(
        self, data: Array, width: int, spectrum: Spectrum, rng: Any, floor: float
    ) -> Stepper:
        """The way to pose a step that ``method``, ``search`` and ``terms`` call for."""
        plain = all(map(is_ridge, check_terms(self.terms)))
        ledger = Ledger(self.solver, STEP_TOL) if plain else Ledger(self.solver)
        form = self._form(ledger)
        route: Any = Subgradient if form is None else Basis if plain else Blend
        if form and self.search == "full":
            route, size = WholeSpace, data.shape[2] * width
            entries = size * max(data[:, :, 0].size * width, 10 * size)
            limits.require(
                "subproblem_entries", entries, "The full-space step", "Use search='basis'"
            )
        left_to_us = is_word(self.solver, "auto") and not (self.subproblem or self.objective)
        quasi_newton = left_to_us and route is Basis and form is HingeQP
        tuning = Tuning(self.learn_rate, floor, quasi_newton)
        build: Any = partial(hinge_step, form, rng)
        if self.objective is not None:
            build = Deriver(ledger, rng)
            ledger.note("objective replaces the hinge, its weight and the loss on triplets")
        return route(ledger, spectrum, rng, build, tuning)

    def _form(self, ledger: Ledger) -> Any:
        """The class of each step's subproblem, once the solver has agreed to take it."""
        form, own = _FORMS.get(self.method), self.subproblem
        if own is not None:
            if not (form and isinstance(own, type) and issubclass(own, form)):
                raise ValueError(
                    "subproblem must be a subclass of HingeQP or MetricQP for method='qp', or of "
                    f"MetricSOCP for method='conic'; got {own!r}."
                )
            if self.terms and not issubclass(own, MetricQP):
                raise ValueError("With terms, subproblem must be a subclass of MetricQP.")
        if form := own or form:
            one = np.ones((1, 1))
            conic = {"roots": one[None], "in_sum": one[0], "in_hinges": one}
            extra = conic if issubclass(form, MetricSOCP) else {}
            ledger.require(form(one[0], one[0], one, **extra))
        return form

    def _fitted_with(self, shape: tuple[int, ...]) -> bool:
        return getattr(self, "components_", np.zeros(0)).T.shape == shape

    def _run(self, steps: Steps, began: float, outward: Any = np.asarray) -> tuple[Result, State]:
        """The driver's result, and its best state. ``outward`` turns a state's matrix into P."""

        def with_matrix(step: Any) -> Any:
            return replace(step, point=outward(step.point.matrix))

        result = run(
            steps,
            max_iter=self.max_iter,
            time_limit=self.time_limit and max(self.time_limit - (perf_counter() - began), 1e-9),
            callback=self.callback and (lambda step: self.callback(with_matrix(step))),
            progress=self.verbose,
        )
        if np.isinf(result.objective):
            announce(result)
            raise ValueError(f"The fit ended {result.status} before it met the terms.")
        return replace(with_matrix(result), total_time=perf_counter() - began), result.point

    def _store(
        self, table: Any, classes: Any, learner: Learner, result: Result, state: State
    ) -> None:
        """Keep what every metric has. ``table`` gives the features' number and names."""
        validate_data(self, table, skip_check_array=True)
        for stale in ("classes_", "_columns", "_frame_shape", "_group"):
            self.__dict__.pop(stale, None)
        if classes is not None:
            self.classes_ = classes
        self.components_, self.label_weights_ = result.point.T, learner.task.trust
        self.triplets_, self._round = (
            state.objective.hinges.members,
            learner.keepsake(state.objective),
        )
        self.triplet_weights_ = state.row_weights
        self.n_active_ = int(np.count_nonzero((state.slacks > 0) & (state.weights > 0)))
        idle = () if self.n_active_ else ("no triplet is active",)
        self.result_ = replace(result, notes=result.notes + idle)
        self.n_iter_ = max(result.iterations, 1)

    def _problem(
        self, learner: Learner, matrix: Array, between: Any, strength: float, metric_terms: Any = ()
    ) -> Problem:
        """The formula of the fit's last round; or, on other data, of a round at ``matrix``."""
        kept = getattr(self, "_round", None) if self._fitted_with(matrix.shape) else None
        last = kept and learner.recalled(kept, self.triplets_, self.label_weights_)
        goal: Any = last or learner.state(matrix).objective
        built_in: Any = neighborhood if isinstance(goal, NeighborhoodObjective) else large_margin
        risk = partial(built_in, goal) if self.objective is None else goal.risk
        P, terms = cp.Variable(matrix.shape, name="P", value=matrix.copy()), learner.settings.terms
        return formula(
            lambda P: risk(between(goal, P)), P, learner.anchor, strength, terms, metric_terms
        )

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


def is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def check_init(init: Any, shape: tuple[int, int]) -> Array:
    """The user's starting ``components_``, as P."""
    init = checks.check_array("init", init, 2)
    if init.shape != shape:
        raise ValueError(f"init must have shape {shape}, as components_ has; got {init.shape}.")
    if not init.any():
        raise ValueError("init is zero.")
    return init.T
