"""LMNN's plan."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..._modeling import checks
from ..._modeling.checks import Array
from ..._modeling.limits import limits
from ..._modeling.terms import are_convex, check_terms
from ..._modeling.views import VectorView
from ..formula import between_vectors
from ..learning.learner import VectorLearner
from ..learning.neighbors import PAIRS, TRIPLETS_BY_PAIR, Task
from ..learning.proximal import is_named
from ..sets.spectrum import Spectrum
from .plan import Plan, check_init, require_room

_INITS = "auto", "pca", "identity", "random"


class VectorPlan(Plan):
    """The ``learner``, and its ``start``: the ``earlier`` map, if that has the right shape."""

    floor, quasi_newton = 0.0, False  # the objective is the same in any linear coordinates
    least_damping = 0.1  # it stands for the distances' curvature, which never vanishes
    plateaus = False
    between = staticmethod(between_vectors)

    def __init__(self, asked: Any, X: Any, supervision: tuple, earlier: Array | None) -> None:
        super().__init__(asked, "sdp")
        checks.check_present(X)
        X = check_array(X, dtype=float, estimator=asked, input_name="X")
        (n, size), losses = X.shape, self.losses({"labels": "squared", "triplets": "squared"})
        self.supervise(n, *supervision)
        width = self.width(size, 1) or self.choose("n_components", size, "X has as many features")
        share = checks.check_number("regularization", asked.regularization, 0, 1, positive=True)
        self.metric_terms = check_terms(asked.metric_terms, (size, size))
        if not are_convex(self.metric_terms, (size, size)):
            raise ValueError("metric_terms must be convex, and in M alone. Put others in terms.")
        if self.metric_terms and asked.method != "sdp":
            raise ValueError("metric_terms act on M = PPᵀ, so they need method='sdp'.")
        if asked.method == "sdp" and width < size:
            raise ValueError("method='sdp' learns a full M, so it needs n_components=None.")
        risk = {"margin": 1.0, "push": (1 - share) / share, "loss": losses["triplets"]}
        self.settle((size, width), comparison=PAIRS if self.paired else TRIPLETS_BY_PAIR, **risk)
        data = (X - X.mean(axis=0))[:, None]
        if not data.any():
            raise ValueError("All rows of X are equal, so there is no distance to learn.")
        # No rotation changes these two norms, so wide data may be seen in their own coordinates.
        turns = all(is_named(term, "frobenius") or is_named(term, "nuclear") for term in self.terms)
        self.is_wide = n < size and turns and not (self.metric_terms or self.subproblem)
        limits.require(
            "kernel_entries", size * width, f"A {size}×{width} map", "Lower n_components"
        )
        reached = n if self.is_wide else size
        require_room(data[:, :, :reached], min(width, reached))
        anchors = self.anchors(VectorView(data))
        self.task = Task(data, self.labels, self.given, np.ones(n), n_anchors=anchors)
        self.weigh_labels(
            lambda rows: VectorView(data[rows]).blocks(np.arange(len(rows))), losses["labels"]
        )
        self.learner = VectorLearner(self.task, self.settings, (size, width))
        self.spectrum = Spectrum.of(data, self.clock, width)
        # Short of time the spectrum is that of a sample, and may not span the data.
        self.is_wide &= bool(np.isclose(n * self.spectrum.values.sum(), np.sum(data**2), 1e-9, 0))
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
