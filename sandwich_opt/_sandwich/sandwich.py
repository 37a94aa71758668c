"""The Sandwich estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._modeling.checks import Array, check_array
from .._modeling.terms import Term, check_terms
from .base import MarginModel
from .data.task import Task
from .spaces.kernelized import KernelSandwich
from .spaces.kernels import Kernel
from .spaces.linear import LinearSandwich

_BUILT_IN = ("nu", "trim", "method", "subproblem", "schedule", "certificate")


@dataclass(eq=False, repr=False)
class Sandwich(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MarginModel):
    """The subspace whose farthest point is nearest: min over W, c of maxᵢ ‖(I − WWᵀ)(xᵢ − c)‖².

    Parameters
    ----------
    n_components
        The dimension k, from 0 (the smallest ball) to D − 1 (a slab). With a kernel, ``"auto"``
        takes the number of principal directions that hold 60% of the variance, up to 100.
    contamination
        The share of new normal points that ``predict`` should flag. The threshold then comes
        from cross-fitting. None flags what lies outside the sandwich.
    nu
        The fraction of the points that may lie outside, at a linear cost.
    trim
        The fraction of the points, the farthest, that is ignored altogether.
    kernel
        ``"linear"``, ``"poly"``, ``"rbf"``, ``"precomputed"``, or a function of two arrays.
    gamma, degree, coef0
        As in scikit-learn. ``gamma=None`` is 1 over the total variance (RBF), or over the mean
        squared norm (polynomial). With ``"auto"`` components the RBF's is 4 over the median
        squared distance between points.
    n_landmarks
        The rank of the kernel's approximation. None is exact up to 1,500 points, then 300.
    center
        False makes the subspace pass through the origin.
    method
        ``"saddle"``, ``"qcqp"``, ``"selection"``, ``"exact"``, or ``"auto"``, which is
        ``"saddle"`` followed, for slabs in 2-D and 3-D, by ``"exact"``.
    terms
        Penalties, bounds and constraints on the directions W (D×k), convex or not.
    objective
        A function from the residuals R (one row each) to a CVXPY scalar, which replaces the
        formula. ``Problem`` solves it, from one start unless ``n_init`` is set.
    subproblem
        A subclass of ``OneClassQP``, ``SandwichQP`` or ``SandwichQCQP`` to use for each step.
    solver
        A name, or a ``Solver``.
    init
        Starting directions (k×D), or a pair of them and a centre. There are then no other
        starts, unless ``n_init`` is set.
    n_init
        The number of starts. None takes as many as a fixed budget buys.
    schedule
        The annealing temperatures. None is the method's default; ``()`` turns annealing off.
    certificate
        ``"ascent"`` finds the lower bound by mirror ascent; ``"sdp"`` adds the declared SDP,
        and ``"moments"`` the tighter degree-4 relaxation, for few features.
    warm_start
        Start from the previous fit, as from ``init``. For the linear kernel.
    max_iter, tol, time_limit
        The cap on all outer steps, the relative reduction that counts as none, and the whole
        fit's seconds.
    callback, verbose
        A function that sees each ``Step``; a progress bar.
    random_state
        The seed of the starts.

    Attributes
    ----------
    thickness_
        Twice the largest distance of a point kept inside.
    lower_bound_, gap_
        A bound on 2√objective, which with ``nu`` = 0 is the thickness, and 1 minus their ratio.
    components_, center_
        Wᵀ (k×D) and c, for the linear kernel.
    n_components_, gamma_
        The dimension and the kernel's width that were used.
    offset_
        Minus the distance past which ``predict`` flags a point.
    support_
        Indices of the points on the margin or beyond it, trimmed ones aside.
    landmarks_, landmark_points_, dual_coef_
        The indices, points and coefficients that express [W c] in a kernel's feature space.
    choices_
        What the fit chose for itself, which ``explain()`` prints.
    result_
        Status, history and timings. Its objective is in squared units.
    """

    n_components: int | str = 2
    _: KW_ONLY
    terms: Any = ()
    objective: Any = None

    def _space_of(self, kernel: Kernel | None) -> LinearSandwich | KernelSandwich:
        automatic, terms = self.n_components == "auto", check_terms(self.terms)
        if kernel is None and automatic:
            raise ValueError("n_components='auto' needs a kernel, such as kernel='rbf'.")
        if kernel is None:
            return LinearSandwich(bool(self.center), self.init, self.n_components, not terms)
        if terms or self.init is not None:
            raise ValueError("terms and init refer to input features: they need kernel='linear'.")
        rank, built_in = 0 if automatic else self.n_components, self.objective is None
        return KernelSandwich(kernel, bool(self.center), self.n_landmarks, rank, built_in)

    def _variant(self, task: Task) -> tuple[tuple[Term, ...], Any]:
        if self.objective is not None:
            given = {name: getattr(self, name) for name in _BUILT_IN}
            unused = [k for k, v in given.items() if not np.array_equal(v, getattr(MarginModel, k))]
            if np.ptp(task.margin.mass[task.margin.mass > 0]):
                unused.append("sample_weight")
            if unused:
                raise ValueError(
                    f"objective replaces the formula, so {', '.join(unused)} would be ignored. "
                    "Write weights and trimming (so.trimmed) into the objective."
                )
        return check_terms(self.terms, task.shape), self.objective

    @property
    def n_components_(self) -> int:
        """The dimension of the fitted subspace."""
        return self._n_features_out

    def _facts(self) -> dict[str, Any]:
        chosen = {"components": self.n_components_, "gamma": getattr(self, "gamma_", None)}
        return super()._facts() | (chosen if self.n_components == "auto" else {})

    def transform(self, X: Any, *, lazy: bool = False) -> Array:
        """Coordinates Wᵀ(x − c) along the subspace. ``lazy`` is as for ``distance``."""
        check_is_fitted(self, "thickness_")
        width = self.n_components_
        return self._each_row(X, lazy, lambda space, X, m: space.coordinates(X, m), width)

    @available_if(lambda self: self.kernel == "linear")
    def inverse_transform(self, Z: Any) -> Array:
        """The points of the subspace that have coordinates ``Z``."""
        check_is_fitted(self, "thickness_")
        rank = len(self.components_)
        Z = check_array("Z", Z, 2) if rank else np.asarray(Z, dtype=float)
        if Z.ndim != 2 or Z.shape[1] != rank:
            raise ValueError(f"Z must have {rank} columns, got shape {Z.shape}.")
        return Z @ self.components_ + self.center_
