"""The LMNN estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import announce
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.views import squared_distances
from .._problem.problem import Problem
from .._solvers.log import SolveLog
from .base import MetricModel, paced
from .choosing.vectors import VectorPlan
from .formula import between_vectors, formula
from .learning.sdp import on_metric, sdp_steps

_TRUNCATED = "some points have more impostors than were counted; raise n_impostors to count all"


@dataclass(eq=False, repr=False)
class LMNN(MetricModel):
    """Large-margin nearest neighbours for vectors (equations 1 to 3), in metric-learn's terms.

    It minimises the mean over target pairs of Dᵢⱼ + μ·Σₗ[1 + Dᵢⱼ − Dᵢₗ]₊, plus the penalties.
    The targets are the nearest points of the same class in the input space. The parameters are
    those of ``RLMNN``, except for these.

    Parameters
    ----------
    n_components
        The number of rows of ``components_``. None keeps every dimension.
    regularization
        The share of the pull, so that μ = (1 − regularization)/regularization.
    n_impostors, n_rounds
        Each round takes this many of each point's nearest impostors, and any others that break
        the margin, up to about 200,000 triplets in all.
    init
        ``"auto"``, ``"pca"``, ``"identity"``, ``"random"`` or an array like ``components_``.
    loss
        For ``"labels"`` and ``"triplets"``. The default is the classical model.
    method
        ``"qp"``, ``"conic"``, ``"subgradient"``, or ``"sdp"``, which solves for M = PPᵀ directly.
    metric_terms
        Terms on M, as in equation 3. They need ``method="sdp"``, under which ``terms`` (on P)
        may only use ``"frobenius"``, the trace of M.
    """

    n_neighbors: int = 3
    _: KW_ONLY
    regularization: float = 0.5
    metric_terms: Any = ()
    n_impostors: int | None = 10
    loss: Any = "squared"
    init: Any = "auto"
    n_rounds: int = 4
    max_iter: int = 1000

    def fit(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Self:
        """Fit to the rows of ``X``, with labels, triplets or pairs as for ``RLMNN.fit``."""
        earlier = self.components_.T if self.warm_start and hasattr(self, "components_") else None
        plan = VectorPlan(self, X, (y, triplets, pairs), earlier)
        learner, spectrum, start, outward = plan.learner, plan.spectrum, plan.start, np.asarray
        if plan.is_wide:
            learner, spectrum, start, outward = learner.inside(spectrum, start)
        if self.method == "sdp":
            terms = *map(on_metric, plan.terms), *plan.metric_terms
            learner.settings, log = replace(learner.settings, terms=()), SolveLog(self.solver)
            steps = sdp_steps(learner, log, start, terms, self.subproblem)
        else:
            stepper = plan.stepper(start.shape, spectrum)
            steps, log = learner.steps(stepper, start), stepper.log
        result, state = self._run(paced(steps, log, plan.clock), plan.clock, outward)
        if learner.truncated:
            log.note(_TRUNCATED)
        self._store(X, plan, plan.learner, log.sign(result), state)
        self._n_features_out = plan.start.shape[1]
        announce(self.result_)
        return self

    def problem(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Problem:
        """The model's formula on these data, in the variable P, as for ``RLMNN.problem``."""
        earlier = self.components_.T if hasattr(self, "components_") else None
        plan, last = VectorPlan(self, X, (y, triplets, pairs), earlier), None
        if plan.start is earlier and hasattr(self, "_round"):
            last = plan.learner.recalled(self._round, self.triplets_, self.label_weights_)
        goal = last or plan.learner.state(plan.start).objective
        return formula(goal, between_vectors, plan.start, 0.0, plan.terms, plan.metric_terms)

    def transform(self, X: Any) -> Array:
        """Pᵀx, whose Euclidean distances are the learned ones."""
        return self._embed(X)

    def _embed(self, X: Any) -> Array:
        check_is_fitted(self, "components_")
        checks.check_present(X)
        return validate_data(self, X, reset=False, dtype=float) @ self.components_.T

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Learned distances (not squared) from each row of ``X`` to each of ``Y`` (or ``X``)."""
        first = self._embed(X)
        return np.sqrt(squared_distances(first, first if Y is None else self._embed(Y), exact=True))

    def get_mahalanobis_matrix(self) -> Array:
        """M = PPᵀ."""
        check_is_fitted(self, "components_")
        return self.components_.T @ self.components_

    def get_metric(self) -> Callable[..., float]:
        """The learned distance, as a function of two vectors."""
        check_is_fitted(self, "components_")
        components = self.components_.copy()

        def metric(u: Array, v: Array, squared: bool = False) -> float:
            return float(np.linalg.norm(components @ np.subtract(u, v)) ** (1 + squared))

        return metric

    def pair_distance(self, pairs: Any) -> Array:
        """The distance within each pair of an array shaped (pairs, 2, D)."""
        pairs = checks.check_array("pairs", pairs, 3)
        if pairs.shape[1] != 2:
            raise ValueError(f"pairs must have shape (pairs, 2, D), got {pairs.shape}.")
        return np.linalg.norm(self._embed(pairs[:, 0] - pairs[:, 1]), axis=1)
