"""What Sandwich and Slab share: check the settings, run the search, and store its outcome."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any, Self

import numpy as np

from .._drivers.loop import Step, announce, run
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.forms import OneClassQP
from .._modeling.linalg import EPS, complete, row_squares
from .._modeling.result import Result, Status
from .._modeling.terms import check_terms, worst_violation
from .._solvers.ledger import Ledger
from .detector import Detector
from .exact import exact_refusal
from .geometry import Flat
from .kernels import KERNELS, Features, Kernel, kernel_features
from .passes import Passes, squared_distances, weighted_mean
from .refine import FEASIBLE
from .search import METHODS, Plan, gap_closed
from .subproblems import SandwichQCQP, SandwichQP


class MarginModel(Detector):
    """Base of the sandwich estimators. A subclass says which flat it fits, and in what space."""

    result_: Result

    def _rank(self, size: int) -> int:
        """The flat's dimension in a space of ``size`` features."""
        raise NotImplementedError

    def _start(self, origin: Array) -> Flat | None:
        """The user's starting flat."""
        raise NotImplementedError

    def _store_linear(self, flat: Flat, X: Any, origin: Array) -> None:
        raise NotImplementedError

    def _fit_kernel(self, features: Features, mass: Array) -> Array:
        """Fit, set the kernel expansion, and return the indices of the points that it uses."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``: an array, a data frame, a memory map or a Dask array.

        A weight is the point's share of ``nu`` and ``trim``; weight 0 leaves the point out.
        Ctrl-C stores the best model so far, and is then raised again.
        """
        began = perf_counter()
        if not callable(self.kernel):
            checks.check_choice("kernel (if not a function)", self.kernel, KERNELS)
        X = self._validate(X, reset=True)
        mass = _check_weights(sample_weight, X.shape[0])
        self._rng = checks.make_rng(self.random_state)
        diagonal = None
        if self.kernel == "linear":
            errors = self._fit_linear(X, mass)
        else:
            diagonal = self._fit_with_kernel(X, mass)
            errors = self._errors(X, diagonal)
        del self._rng
        margin = self._margin(mass)
        edge = float(np.sqrt(margin.threshold(errors)))
        self.thickness_ = 2 * edge
        self.offset_ = -(edge * (1 + 1e-9) + self._slack(edge))
        self.n_outside_ = int(np.count_nonzero((np.sqrt(errors) > -self.offset_) & (mass > 0)))
        self.n_samples_fit_ = int(np.count_nonzero(mass))
        self._conclude(margin.value(errors), perf_counter() - began)
        announce(self.result_)
        return self

    def _slack(self, edge: float) -> float:
        """How far a distance can move with round-off, so that boundary points stay inside."""
        if self.kernel == "linear":
            return float(self._resolution)
        return float(np.sqrt(edge**2 + self._noise) - edge)

    def _conclude(self, value: float, elapsed: float) -> None:
        result = self.result_
        bound = min(result.lower_bound, value)
        proved = gap_closed(value, bound, self._resolution) and not self.terms
        if proved and result.status in (Status.CONVERGED, Status.STALLED):
            result = replace(result, status=Status.OPTIMAL)
        self.lower_bound_ = 2 * float(np.sqrt(bound))
        self.gap_ = float(1 - np.sqrt(bound / value)) if value > self._resolution**2 else 0.0
        self.n_iter_ = max(result.iterations, 1)
        self.result_ = replace(result, lower_bound=bound, total_time=elapsed)

    def _plan(self, size: int, rank: int) -> Plan:
        method = checks.check_choice("method", self.method, METHODS)
        terms = check_terms(self.terms, (size, rank))
        soft = bool(self.nu or self.trim or terms)
        if method == "exact" and (reason := exact_refusal(size, rank, soft)):
            raise ValueError(reason)
        default = SandwichQCQP if method == "qcqp" else SandwichQP if terms else OneClassQP
        form = self.subproblem or default
        allowed = (SandwichQCQP,) if terms else (SandwichQCQP, OneClassQP)
        if not (isinstance(form, type) and issubclass(form, allowed)):
            names = " or ".join(cls.__name__ for cls in allowed)
            raise ValueError(f"subproblem must be a subclass of {names} here, got {form!r}.")
        return Plan(
            method,
            form,
            terms,
            None if self.n_init is None else checks.check_integer("n_init", self.n_init, 1),
            None if self.schedule is None else checks.check_schedule("schedule", self.schedule),
            checks.check_choice("certificate", self.certificate, ("ascent", "sdp")),
            checks.check_number("tol", self.tol, positive=True),
        )

    def _middle(self, X: Any, mass: Array) -> Array:
        """The mean; or with trimming a median, which wild points cannot carry off."""
        mean, rows = weighted_mean(X, mass), np.flatnonzero(mass)
        return (
            np.median(np.asarray(X[rows[:: 1 + len(rows) // 2000]], dtype=float), axis=0)
            if self.trim
            else mean
        )

    def _fit_linear(self, X: Any, mass: Array) -> Array:
        n, size = X.shape
        rank, origin = self._rank(size), self._middle(X, mass) * bool(self.center)
        if start := self._start(origin):
            start = Flat(start.basis, (start.center - origin) * bool(self.center))
        if size <= 1.5 * max(n, rank + 1) or self.terms or start:
            flat, errors = self._search(X, origin, rank, mass, start, _shifted(origin))
        else:  # few points in many dimensions: work in their span
            centred = np.asarray(X, dtype=float) - origin
            span = complete(centred.T, max(n, rank + 1))
            flat, _ = self._search(
                centred @ span, np.zeros(span.shape[1]), rank, mass, None, _shifted(origin, span)
            )
            errors = squared_distances(X, flat)
        self._resolution += 4 * EPS * float(np.linalg.norm(origin))
        self._store_linear(flat, X, origin)
        return errors

    def _search_features(
        self, points: Array, rank: int, mass: Array, floor: Array | None
    ) -> tuple[Flat, Array]:
        origin = mass @ points * bool(self.center)
        return self._search(points, origin, rank, mass, None, _shifted(origin), floor)

    def _search(
        self,
        data: Any,
        origin: Array,
        rank: int,
        mass: Array,
        start: Flat | None,
        to_user: Callable[[Flat], Flat],
        floor: Array | None = None,
    ) -> tuple[Flat, Array]:
        """Run the driver; set ``result_`` and ``support_``; return the flat and its errors."""
        plan, ledger = self._plan(data.shape[1], rank), Ledger(self.solver)
        passes = Passes(
            data,
            origin,
            rank,
            self._margin(mass),
            bool(self.center),
            floor,
            plan,
            ledger,
            self._rng,
        )
        checks.check_callback(self.callback)

        def report(step: Step) -> None:
            self.callback(replace(step, point=to_user(step.point)))

        result = run(
            passes.steps(start, explore=start is None or self.n_init is not None),
            max_iter=self.max_iter,
            time_limit=self.time_limit,
            callback=self.callback and report,
            progress=self.verbose,
        )
        flat = result.point
        if (violation := worst_violation(plan.terms, flat.basis)) > FEASIBLE:
            if result.status is Status.INTERRUPTED:
                announce(result)
            raise ValueError(
                f"No orthonormal directions were found that satisfy {list(plan.terms)}: the "
                f"search ended {result.status} with a violation of {violation:.2g}."
            )
        if plan.terms:  # a solver leaves dust where the terms ask for zeros
            flat = replace(flat, basis=np.where(np.abs(flat.basis) < 1e-7, 0.0, flat.basis))
        self.support_ = passes.support(flat)
        thorough = result.status not in (Status.INTERRUPTED, Status.TIME_LIMIT)
        bound = passes.certify(flat, thorough)
        self._resolution = passes.search.cloud.resolution
        self.result_ = replace(ledger.sign(result), point=to_user(flat), lower_bound=bound)
        return self.result_.point, passes.errors(flat)

    def _fit_with_kernel(self, X: Array, mass: Array) -> Array:
        if self.terms or self.init is not None:
            raise ValueError(
                "terms and init refer to input features, so they need kernel='linear'."
            )
        if self.n_landmarks is not None:
            checks.check_integer("n_landmarks", self.n_landmarks, 1)
        if self.kernel == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed kernel X must be square, got shape {X.shape}.")
            diagonal = np.diag(X).copy()
            features = kernel_features(
                lambda rows: X[:, rows], diagonal, self.n_landmarks, self._rng
            )
            constant = np.ptp(diagonal) <= 1e-6 * diagonal.max()
            self._diagonal = float(diagonal.mean()) if constant else None
        else:
            squares = row_squares(X - self._middle(X, mass) * (self.kernel == "rbf"))
            size = float(np.average(squares, weights=mass * self._margin(mass).kept(squares)))
            gamma = 1 / (size or 1.0) if self.gamma is None else self.gamma
            self.gamma_ = checks.check_number("gamma", gamma, positive=True)
            checks.check_integer("degree", self.degree, 1)
            checks.check_number("coef0", self.coef0)
            kernel = self._kernel()
            diagonal = kernel.diagonal(X)
            features = kernel_features(
                lambda r: kernel(X, X[r]), diagonal, self.n_landmarks, self._rng
            )
        if not features.points.shape[1]:
            raise ValueError("The kernel matrix of X is zero.")
        self.landmarks_ = self._fit_kernel(features, mass)
        if self.kernel != "precomputed":
            self.landmark_points_ = X[self.landmarks_]
        self._noise = float(
            1e3 * EPS * diagonal.max() * (1 + np.abs(self.dual_coef_).sum(axis=1).max())
        )
        return diagonal

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, self.degree, self.coef0)

    def _expansion(self, X: Array) -> Array:
        """k(x, landmarks)·dual_coef_ᵀ for each row x."""
        if self.kernel == "precomputed":
            return X[:, self.landmarks_] @ self.dual_coef_.T
        kernel, size = self._kernel(), max(2**19 // len(self.landmarks_), 1)
        parts = (X[first : first + size] for first in range(0, len(X), size))
        return np.vstack(
            [kernel(part, self.landmark_points_) @ self.dual_coef_.T for part in parts]
        )


def _shifted(origin: Array, span: Array | None = None) -> Callable[[Flat], Flat]:
    if span is None:
        return lambda flat: Flat(flat.basis, flat.center + origin)
    return lambda flat: Flat(span @ flat.basis, span @ flat.center + origin)


def _check_weights(weights: Any, n: int) -> Array:
    if weights is None:
        return np.full(n, 1 / n)
    weights = checks.check_array(
        "sample_weight", np.full(n, weights) if np.isscalar(weights) else weights, 1
    )
    if len(weights) != n:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be non-negative, and the weights cannot all be zero.")
    return weights / weights.sum()
