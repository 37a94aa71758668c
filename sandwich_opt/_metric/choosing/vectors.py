"""LMNN's plan."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..._modeling import checks
from ..._modeling.checks import Array
from ..._modeling.terms import check_terms
from ..._modeling.views import VectorView
from ..learning.learner import VectorLearner
from ..learning.neighbors import PAIRS, TRIPLETS_BY_PAIR, Task
from ..sets.spectrum import Spectrum
from .plan import Plan, check_init, require_room

_INITS = "auto", "pca", "identity", "random"


class VectorPlan(Plan):
    """The ``learner``, and its ``start``: the ``earlier`` map, if that has the right shape."""

    floor, quasi_newton = 1e-3, False

    def __init__(self, asked: Any, X: Any, supervision: tuple, earlier: Array | None) -> None:
        super().__init__(asked, "sdp")
        checks.check_present(X)
        X = check_array(X, dtype=float, estimator=asked, input_name="X")
        (n, size), losses = X.shape, self.losses({"labels": "squared", "triplets": "squared"})
        self.supervise(n, *supervision)
        width = self.width(size, 1) or self.choose("n_components", size, "X has as many features")
        share = checks.check_number("regularization", asked.regularization, 0, 1, positive=True)
        self.metric_terms = check_terms(asked.metric_terms, (size, size))
        if self.metric_terms and asked.method != "sdp":
            raise ValueError("metric_terms act on M = PPᵀ, so they need method='sdp'.")
        if asked.method == "sdp" and width < size:
            raise ValueError("method='sdp' learns a full M, so it needs n_components=None.")
        risk = {"margin": 1.0, "push": (1 - share) / share, "loss": losses["triplets"]}
        self.settle((size, width), comparison=PAIRS if self.paired else TRIPLETS_BY_PAIR, **risk)
        if not (data := (X - X.mean(axis=0))[:, None]).any():
            raise ValueError("All rows of X are equal, so there is no distance to learn.")
        require_room(data, width)
        anchors = self.anchors(VectorView(data))
        self.task = Task(data, self.labels, self.given, np.ones(n), n_anchors=anchors)
        self.weigh_labels(
            lambda rows: VectorView(data[rows]).blocks(np.arange(len(rows))), losses["labels"]
        )
        self.learner = VectorLearner(self.task, self.settings, (size, width))
        self.spectrum = Spectrum.of(data, self.clock, width)
        self.start = self._start(size, width, earlier)

    def _start(self, size: int, width: int, earlier: Any) -> Array:
        init, full = self.asked.init, size == width
        given = None if isinstance(init, str) else check_init(init, (width, size))
        if given is None:
            checks.check_choice("init (if not an array)", init, _INITS)
        if np.shape(earlier) == (size, width):
            self.choose("start", "the last fit's map", "warm_start is set", "warm_start=False")
            return earlier
        if given is not None:
            return given
        why = "every dimension is kept" if full else "fewer dimensions are kept than X has"
        init = self.choose("init", "identity" if full else "pca", why)
        if init == "random":
            return self.learner.scaled(self.rng.standard_normal((size, width)))
        start = self.spectrum.principal(width) if init == "pca" else np.eye(size, width)
        return self.learner.scaled(start)
