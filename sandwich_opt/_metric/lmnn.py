"""The LMNN estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._drivers.loop import announce
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.terms import check_terms
from .._modeling.views import VectorView, squared_distances
from .._problem.problem import Problem
from .._solvers.ledger import Ledger
from .base import MetricModel, check_init
from .formula import between_vectors
from .learning.learner import VectorLearner
from .learning.neighbors import PAIRS, TRIPLETS_BY_PAIR, Task
from .learning.sdp import on_metric, sdp_steps
from .learning.trust import label_weights
from .sets.spectrum import Spectrum
from .supervision import check_supervision

_INITS = ("auto", "pca", "identity", "random")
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
        began, rng = perf_counter(), checks.make_rng(self.random_state)
        learner, classes = self._learner(X, y, triplets, pairs)
        task, shape = learner.task, learner.anchor.shape
        spectrum = Spectrum.of(task.data)
        start = self._start(learner, spectrum, rng, resume=self.warm_start)
        if self.method == "sdp":
            terms = *map(on_metric, learner.settings.terms), *check_terms(self.metric_terms)
            learner.settings, ledger = replace(learner.settings, terms=()), Ledger(self.solver)
            steps = sdp_steps(learner, ledger, start, terms, self.subproblem)
        else:
            stepper = self._stepper(task.data, shape[1], spectrum, rng, floor=1e-3)
            steps, ledger = learner.steps(stepper, start), stepper.ledger
        result, state = self._run(steps, began)
        if learner.truncated:
            ledger.note(_TRUNCATED)
        self._store(X, classes, learner, ledger.sign(result), state)
        self._n_features_out = shape[1]
        announce(self.result_)
        return self

    def problem(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Problem:
        """The model's formula on these data, in the variable P, as for ``RLMNN.problem``."""
        learner, rng = self._learner(X, y, triplets, pairs)[0], checks.make_rng(self.random_state)
        start = self._start(learner, Spectrum.of(learner.task.data), rng, resume=True)
        return self._problem(learner, start, between_vectors, 0.0, check_terms(self.metric_terms))

    def _learner(self, X: Any, y: Any, triplets: Any, pairs: Any) -> tuple[VectorLearner, Any]:
        """The checked data and settings, and the classes."""
        checks.check_present(X)
        X = check_array(X, dtype=float, estimator=self, input_name="X")
        (n, size), name = X.shape, type(self).__name__
        classes, labels, given = check_supervision(name, n, y, triplets, pairs, self.n_neighbors)
        self._check_common("sdp")
        shape = size, self._width(size, size, least=1)
        share = checks.check_number("regularization", self.regularization, 0, 1, positive=True)
        losses = self._losses({"labels": "squared", "triplets": "squared"})
        if check_terms(self.metric_terms, (size, size)) and self.method != "sdp":
            raise ValueError("metric_terms act on M = PPᵀ, so they need method='sdp'.")
        if self.method == "sdp" and shape[1] < size:
            raise ValueError("method='sdp' learns a full M, so it needs n_components=None.")
        settings = self._settings(
            shape,
            self.n_neighbors,
            comparison=TRIPLETS_BY_PAIR if pairs is None else PAIRS,
            margin=1.0,
            push=(1 - share) / share,
            loss=losses["triplets"],
        )
        if not (X := X - X.mean(axis=0)).any():
            raise ValueError("All rows of X are equal, so there is no distance to learn.")
        distances = VectorView(X[:, None]).blocks()
        trust = np.ones(n) if labels is None else label_weights(distances, labels, losses["labels"])
        return VectorLearner(Task(X[:, None], labels, given, trust), settings, shape), classes

    def _start(self, learner: VectorLearner, spectrum: Spectrum, rng: Any, resume: bool) -> Array:
        size, width = learner.anchor.shape
        if not isinstance(self.init, str):
            start = check_init(self.init, (width, size))
        elif checks.check_choice("init (if not an array)", self.init, _INITS) == "random":
            start = rng.standard_normal((size, width))
        elif self.init == "identity" or (self.init == "auto" and size == width):
            start = np.eye(size, width)
        else:
            start = spectrum.principal(width)
        if resume and self._fitted_with(start.shape):
            return self.components_.T
        return learner.scaled(start) if isinstance(self.init, str) else start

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
