"""The LMNN estimator."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import announce
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.terms import check_terms
from .base import MetricModel, check_init
from .learner import Learner, Task
from .sdp import on_metric, sdp_steps
from .steps import Spectrum
from .trust import label_weights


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

    def __init__(
        self,
        n_components: int | None = None,
        n_neighbors: int = 3,
        *,
        regularization: float = 0.5,
        n_impostors: int | None = 10,
        loss: Any = "squared",
        terms: Any = (),
        metric_terms: Any = (),
        init: Any = "auto",
        method: str = "qp",
        search: str = "basis",
        subproblem: Any = None,
        learn_rate: float = 1.0,
        n_rounds: int = 4,
        solver: Any = "auto",
        warm_start: bool = False,
        max_iter: int = 1000,
        tol: float = 1e-3,
        time_limit: float | None = None,
        callback: Any = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.regularization = regularization
        self.n_impostors = n_impostors
        self.loss = loss
        self.terms = terms
        self.metric_terms = metric_terms
        self.init = init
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

    def fit(self, X: Any, y: Any = None, *, triplets: Any = None, pairs: Any = None) -> Self:
        """Fit to the rows of ``X``, with labels, triplets or pairs as for ``RLMNN.fit``."""
        began, X = perf_counter(), self._validate(X, reset=True)
        labels, given = self._supervision(len(X), y, triplets, pairs)
        self._check_limits()
        checks.check_choice("method", self.method, ("qp", "conic", "subgradient", "sdp"))
        size = X.shape[1]
        width = self._width(size, size, least=1)
        share = checks.check_number("regularization", self.regularization, 0, 1, positive=True)
        losses = self._losses({"labels": "squared", "triplets": "squared"})
        terms, metric_terms = (
            check_terms(self.terms, (size, width)),
            check_terms(self.metric_terms, (size, size)),
        )
        if metric_terms and self.method != "sdp":
            raise ValueError("metric_terms act on M = PPᵀ, so they need method='sdp'.")
        if self.method == "sdp" and width < size:
            raise ValueError("method='sdp' learns a full M, so it needs n_components=None.")
        settings = self._settings(
            () if self.method == "sdp" else terms,
            X[:, None],
            width,
            subspaces=False,
            pairwise=pairs is not None,
            margin=1.0,
            push=(1 - share) / share,
            loss=losses["triplets"],
            entry_loss=None,
        )
        data = (X - X.mean(axis=0))[:, None]
        if not data.any():
            raise ValueError("All rows of X are equal, so there is no distance to learn.")
        trust = (
            np.ones(len(X))
            if labels is None
            else label_weights(data[:, 0], labels, losses["labels"])
        )
        task, ledger = Task(data, labels, given, trust), self._ledger()
        rng, spectrum = checks.make_rng(self.random_state), Spectrum.of(data)
        start = self._start(spectrum, (size, width), rng)
        learner = Learner(
            task, settings, start, self._stepper(spectrum, settings.full, ledger, rng)
        )
        if self._can_resume(start.shape):
            start = self.components_.T
        elif isinstance(self.init, str):
            start = learner.scaled(start)
        if self.method == "sdp":
            steps = sdp_steps(
                learner, start, (*map(on_metric, terms), *metric_terms), self.subproblem
            )
        else:
            steps = learner.steps(start, 0.0)
        self._run(steps, task, ledger, began)
        if learner.truncated:
            note = (
                "some points have more impostors than were counted; raise n_impostors to count all"
            )
            self.result_ = replace(self.result_, notes=(*self.result_.notes, note))
        self._n_features_out = width
        announce(self.result_)
        return self

    def _start(self, spectrum: Spectrum, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        if not isinstance(self.init, str):
            return check_init(self.init, shape[::-1])
        checks.check_choice(
            "init (if not an array)", self.init, ("auto", "pca", "identity", "random")
        )
        if self.init == "random":
            return rng.standard_normal(shape)
        if self.init == "identity" or (self.init == "auto" and shape[0] == shape[1]):
            return np.eye(*shape)
        return spectrum.principal(shape[1], 0.0)

    def _validate(self, X: Any, reset: bool) -> Array:
        checks.check_present(X)
        return validate_data(self, X, reset=reset, dtype=float)

    def _embed(self, X: Any) -> Array:
        check_is_fitted(self, "components_")
        return self._validate(X, reset=False) @ self.components_.T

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
