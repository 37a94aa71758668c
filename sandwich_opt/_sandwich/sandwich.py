"""The Sandwich estimator."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._modeling.checks import Array, check_array, check_integer
from .._modeling.linalg import leading_signs, orthonormalize, row_squares
from .base import MarginModel
from .geometry import Flat
from .kernels import Features, onto_support
from .passes import checked_blocks, squared_distances


class Sandwich(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MarginModel):
    """The subspace whose farthest point is nearest: min over W, c of maxᵢ ‖(I − WWᵀ)(xᵢ − c)‖².

    Parameters
    ----------
    n_components
        The dimension k, from 0 (the smallest ball) to D − 1 (a slab).
    nu
        The fraction of the points that may lie outside, at a linear cost.
    trim
        The fraction of the points, the farthest, that is ignored altogether.
    kernel
        ``"linear"``, ``"poly"``, ``"rbf"``, ``"precomputed"``, or a function of two arrays.
    gamma, degree, coef0
        As in scikit-learn. ``gamma=None`` is 1 over the total variance (RBF), or over the mean
        squared norm (polynomial).
    n_landmarks
        The rank of the kernel's approximation. None is exact up to 1,500 points, then 300.
    center
        False makes the subspace pass through the origin.
    method
        ``"saddle"``, ``"qcqp"``, ``"selection"``, ``"exact"``, or ``"auto"``, which is
        ``"saddle"`` followed, for slabs in 2-D and 3-D, by ``"exact"``.
    terms
        Penalties, bounds and constraints on the directions W (D×k).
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
        ``"ascent"`` finds the lower bound by mirror ascent; ``"sdp"`` adds the declared SDP.
    warm_start
        Start from the previous fit, as from ``init``. For the linear kernel.
    max_iter, tol, time_limit
        The cap on all outer steps together, the relative decrease that counts as none, and
        the cap on the search's seconds.
    callback, verbose
        A function that sees each ``Step``; a progress bar.
    random_state
        The seed of the starts.

    Attributes
    ----------
    thickness_
        Twice the largest distance of a point kept inside.
    lower_bound_
        No sandwich is thinner. With ``nu`` > 0 it bounds 2√objective instead.
    gap_
        1 − ``lower_bound_`` / 2√objective.
    components_, center_
        Wᵀ (k×D) and c, for the linear kernel.
    support_
        Indices of the points on the margin or beyond it, trimmed ones aside.
    landmarks_, landmark_points_, dual_coef_
        The indices, points and coefficients that express [W c] in a kernel's feature space.
    result_
        Status, history and timings. Its objective is in squared units.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        nu: float = 0.0,
        trim: float = 0.0,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: int | None = None,
        center: bool = True,
        method: str = "auto",
        terms: Any = (),
        subproblem: Any = None,
        solver: Any = "auto",
        init: Any = None,
        n_init: int | None = None,
        schedule: Any = None,
        certificate: str = "ascent",
        warm_start: bool = False,
        max_iter: int = 2000,
        tol: float = 1e-5,
        time_limit: float | None = None,
        callback: Any = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.nu = nu
        self.trim = trim
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.center = center
        self.method = method
        self.terms = terms
        self.subproblem = subproblem
        self.solver = solver
        self.init = init
        self.n_init = n_init
        self.schedule = schedule
        self.certificate = certificate
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol
        self.time_limit = time_limit
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def _rank(self, size: int) -> int:
        why = f" (X has n_features = {size})"
        return check_integer("n_components", self.n_components, 0, size - 1, why)

    def _start(self, origin: Array) -> Flat | None:
        shape = (self.n_components, len(origin))
        if self.warm_start and getattr(self, "components_", np.zeros(0)).shape == shape:
            return Flat(self.components_.T, self.center_)
        if self.init is None:
            return None
        paired = isinstance(self.init, tuple) and len(self.init) == 2 and np.ndim(self.init[0]) == 2
        directions, center = self.init if paired else (self.init, origin)
        directions, center = check_array("init", directions, 2), check_array("init", center, 1)
        if directions.shape != shape or center.shape != origin.shape:
            raise ValueError(f"init must have shape {shape}, and its centre shape {origin.shape}.")
        if np.linalg.matrix_rank(directions) < len(directions):
            raise ValueError("The rows of init are not independent.")
        return Flat(orthonormalize(directions.T), center)

    def _store_linear(self, flat: Flat, X: Any, origin: Array) -> None:
        """The flat fixes neither its basis nor its centre's place on it: choose as PCA does."""
        basis = flat.basis
        if not self.terms and basis.size:
            scores = (np.asarray(X[:: max(1, X.shape[0] // 20_000)], dtype=float) - origin) @ basis
            basis = basis @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1]
            basis = basis * leading_signs(basis)
        self.components_ = basis.T
        self.center_ = flat.center + basis @ (basis.T @ (origin - flat.center))
        self._n_features_out = len(self.components_)

    def _fit_kernel(self, features: Features, mass: Array) -> Array:
        self._n_features_out = check_integer("n_components", self.n_components, 0)
        points, size = features.points, features.points.shape[1]
        if self.n_components >= size:  # a spare dimension lets the flat hold the whole span
            points = np.pad(points, [(0, 0), (0, 1)])
        rank = min(self.n_components, size)
        flat, errors = self._search_features(points, rank, mass, features.floor)
        flat = Flat(np.eye(size) if self.n_components >= size else flat.basis, flat.center[:size])
        landmarks, coefficients = features.landmarks, features.expand(flat)
        if features.floor is None:
            edge = self._margin(mass).threshold(errors)
            landmarks, coefficients, flat = onto_support(features, flat, self.support_, edge)
            self.support_ = landmarks
        missing = self.n_components - flat.basis.shape[1]
        self.dual_coef_ = np.insert(coefficients.T, [-1] * missing, 0, axis=0)
        shifts = np.append(flat.center @ flat.basis, flat.center @ flat.center)
        self._shifts = np.insert(shifts, [-1] * missing, 0)
        return landmarks

    def _errors(self, X: Any, diagonal: Any) -> Array:
        if self.kernel == "linear":
            return squared_distances(X, Flat(self.components_.T, self.center_))
        products = self._expansion(X)  # ⟨φ(x), W⟩ and ⟨φ(x), c⟩
        from_center = self._self_similarity(X, diagonal) - 2 * products[:, -1] + self._shifts[-1]
        return np.maximum(from_center - row_squares(products[:, :-1] - self._shifts[:-1]), 0)

    def _self_similarity(self, X: Array, diagonal: Any) -> Array:
        if diagonal is not None:
            if (diagonal := check_array("diagonal", diagonal, 1)).shape != (len(X),):
                raise ValueError(f"diagonal has {len(diagonal)} entries, but X has {len(X)} rows.")
            return diagonal
        if self.kernel != "precomputed":
            return self._kernel().diagonal(X)
        if X.shape[0] == X.shape[1] and np.allclose(X, X.T, atol=0):  # the training matrix
            return np.diag(X)
        if self._diagonal is None:
            raise ValueError(
                "This precomputed kernel's k(x, x) varies, and X does not hold it. "
                "Call distance(X, diagonal=...)."
            )
        return np.full(len(X), self._diagonal)

    def transform(self, X: Any) -> Array:
        """Coordinates Wᵀ(x − c) along the subspace."""
        X = self._validate(X, reset=False)
        if self.kernel != "linear":
            return (self._expansion(X) - self._shifts)[:, :-1]
        return np.vstack([(b - self.center_) @ self.components_.T for b in checked_blocks(X)])

    @available_if(lambda self: self.kernel == "linear")
    def inverse_transform(self, Z: Any) -> Array:
        """The points of the subspace that have coordinates ``Z``."""
        check_is_fitted(self, "thickness_")
        rank = len(self.components_)
        Z = check_array("Z", Z, 2) if rank else np.asarray(Z, dtype=float)
        if Z.ndim != 2 or Z.shape[1] != rank:
            raise ValueError(f"Z must have {rank} columns, got shape {Z.shape}.")
        return Z @ self.components_ + self.center_
