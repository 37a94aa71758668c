"""What Sandwich and Slab share: pose the task, solve it, store the answer, judge new points."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import lgamma, log
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from scipy.special import betaincinv
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._drivers.loop import Step, Steps, announce, run
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.choices import Choices
from .._modeling.deadline import Deadline
from .._modeling.estimator import Estimator
from .._modeling.result import Status
from .._modeling.terms import Term, are_convex
from .._problem.problem import Problem
from .._problem.solving.multistart import charged
from .certificates.exact import choose_search
from .certificates.relaxations import RELAXATIONS
from .choosing import settle
from .data.margin import Margin
from .data.rows import is_dask, rows_of
from .data.task import Outcome, Task
from .fitting import annealing, passes, selection
from .fitting.search import Plan, gap_closed
from .fitting.steps import choose_step
from .formula import problem_at, solve_as_written
from .novelty import Folds, check_contamination, conformal_threshold, warn_of_blind_spots
from .spaces.base import GUESS, Attributes
from .spaces.kernels import Kernel, choose_kernel

_METHODS = ("auto", "saddle", "qcqp", "selection", "exact")
_NAMES = ("n_features_in_", "feature_names_in_")
_GEOMETRY = (
    *("components_", "normal_", "center_"),
    *("gamma_", "landmarks_", "landmark_points_", "dual_coef_", "_shifts", "_diagonal", "_span"),
)
_ONLY_IN_SOME_FITS = (*_GEOMETRY, "feature_names_in_", "lower_bound_", "gap_")
_BUILT_IN = "holds only for the built-in formula, and this model was fitted with an objective"
_INCOMPARABLE = (
    "score does not compare across gamma, degree, nu or trim: a wider kernel or a larger share "
    "left out always looks thinner. Search with labels and scoring='roc_auc', or use "
    "Sandwich('auto', kernel='rbf')."
)


@dataclass(eq=False, repr=False, kw_only=True)
class MarginModel(OutlierMixin, Estimator):
    """A subclass chooses its feature space. ``Sandwich`` describes the parameters."""

    nu: float = 0.0
    trim: float = 0.0
    contamination: float | None = None
    kernel: Any = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    center: bool = True
    n_landmarks: int | None = None
    method: str = "auto"
    init: Any = None
    n_init: int | None = None
    schedule: Any = None
    certificate: str = "ascent"
    max_iter: int = 2000
    tol: float = 1e-5

    novelty = True  # as in LocalOutlierFactor: contamination is the rate among new points

    def _space_of(self, kernel: Kernel | None) -> Any:
        """One of the classes of ``spaces``."""
        raise NotImplementedError

    def _variant(self, task: Task) -> tuple[tuple[Term, ...], Any]:
        """The user's terms and objective."""
        return (), None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``: an array, a frame, a memory map, or a sparse or Dask array.

        A weight is the point's share of ``nu`` and ``trim``; weight 0 leaves the point out.
        Ctrl-C stores the best model so far, and is then raised again.
        """
        began, space, draft = perf_counter(), self._space(), copy(self)
        deadline, rng = Deadline(self.time_limit), checks.make_rng(self.random_state)
        X = draft._validate(X, space, reset=True)
        checks.check_callback(self.callback)
        checks.check_choice("method", self.method, _METHODS)
        margin = self._margin(X.shape[0], sample_weight)
        if self.contamination is None:
            fitted = self._fit(X, margin, rng, deadline)
        else:
            fitted = self._calibrated(X, margin, rng, deadline)
        fitted["result_"] = replace(fitted["result_"], total_time=perf_counter() - began)
        for name in _ONLY_IN_SOME_FITS:
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted | {k: v for k, v in vars(draft).items() if k in _NAMES})
        announce(self.result_)
        detects = self.contamination or getattr(self, "n_components", None) == "auto"
        if detects and self.kernel in ("rbf", "poly"):
            errors = partial(self._fitted_space().errors, model=self, diagonal=None)
            warn_of_blind_spots(X, margin.mass, lambda rows: errors(rows) <= self.offset_**2)
        return self

    def _fit(self, X: Any, margin: Margin, rng: Any, deadline: Deadline) -> Attributes:
        settled, task, choices = settle(self, X, margin, rng, deadline)
        terms, objective = self._variant(task)
        outcome = settled._solve(task, terms, objective, rng, deadline)
        found, outcome = settled._space().express(X, task, outcome)
        verdict = _verdict(outcome, margin, bool(terms), objective is None)
        return verdict | found | {"choices_": choices}

    def _calibrated(self, X: Any, margin: Margin, rng: Any, deadline: Deadline) -> Attributes:
        """A fit whose ``offset_`` comes from points that the same model did not see."""
        folds = Folds.of(X, self._space(), margin.mass, self.contamination, rng.spawn(1)[0])
        fitted = self._fit(X, margin, rng, deadline.share(1 + len(folds.held_out)))
        fitted["choices_"] = Choices((*fitted["choices_"].made, *folds.choices()))
        if fitted["result_"].status is not Status.INTERRUPTED:
            ended = run(self._cross_fit(X, margin, folds, rng, deadline, fitted))
            if not ended.status.ok:
                notes = (*fitted["result_"].notes, *ended.notes)
                fitted["result_"] = replace(fitted["result_"], status=ended.status, notes=notes)
        return fitted

    def _cross_fit(
        self, X: Any, margin: Margin, folds: Folds, rng: Any, deadline: Deadline, fitted: Attributes
    ) -> Steps:
        """Set ``offset_`` from each fold's distances to the same model of the other points."""
        yield Step(None, 0.0)
        twin = copy(self).set_params(**fitted["choices_"].arguments())
        twin.set_params(
            callback=None, warm_start=False, certificate="ascent", tol=max(self.tol, 1e-3)
        )
        space, status = twin._space(), Status.CONVERGED
        rows, distances = np.zeros(0, dtype=int), np.zeros(0)
        for done, fold in enumerate(folds.held_out):
            if folds.share * (len(rows) + 1) >= 1 and not deadline.allows(0):
                status = Status.TIME_LIMIT  # these suffice for a threshold
                break
            known, mass, new, diagonal = space.hold_out(X, margin.mass, fold)
            part = replace(margin, mass=mass / mass.sum())
            clock = deadline.share(len(folds.held_out) - done)
            model = SimpleNamespace(**twin._fit(known, part, rng, clock))
            if model.result_.status is Status.INTERRUPTED:
                raise KeyboardInterrupt
            status = Status.TIME_LIMIT if model.result_.status is Status.TIME_LIMIT else status
            errors = np.asarray(space.errors(new, model, diagonal)) / space.horizon(model)
            rows, distances = np.append(rows, fold), np.append(distances, np.sqrt(errors))
        count = folds.count(rows, distances)
        edge = conformal_threshold(distances, margin.mass[rows], folds.share, count)
        edge *= np.sqrt(space.horizon(SimpleNamespace(**fitted)))
        round_off = -fitted["offset_"] - fitted["thickness_"] / 2
        fitted["offset_"] = -edge - round_off
        return status

    def calibrate(self, X: Any, contamination: float = 0.05) -> Self:
        """Set the threshold of ``predict`` from normal points ``X`` that the fit did not see.

        This is split conformal prediction: a new point from the same source is flagged with
        probability at most ``contamination``.
        """
        distances = -self.score_samples(X)
        share = check_contamination(contamination, len(distances))
        self.offset_ = -conformal_threshold(
            distances, np.ones(len(distances)), share, len(distances)
        )
        return self

    def problem(self, X: Any, y: Any = None, sample_weight: Any = None) -> Problem:
        """The model's formula on ``X``, in the variables ``W``, ``c`` and (with ``nu``) ``t``.

        They hold the fitted point, or before a fit the start. Solving leaves the model as it is.
        """
        fitted = hasattr(self, "thickness_")
        model = copy(self).set_params(gamma=getattr(self, "gamma_", self.gamma), warm_start=False)
        X = model._validate(np.asarray(X) if is_dask(X) else X, self._space(), reset=not fitted)
        margin, rng = self._margin(X.shape[0], sample_weight), checks.make_rng(self.random_state)
        model, task, _ = settle(model, X, margin, rng, Deadline())
        cloud = replace(task, origin=0 * task.origin).load(np.flatnonzero(margin.mass))
        start = task.absolute(task.start) if task.start else cloud.principal(cloud.margin.mass)
        flat = model._space().locate(X, task, self) or start
        return problem_at(cloud, start, flat, *self._variant(task))

    def _solve(
        self, task: Task, terms: tuple[Term, ...], objective: Any, rng: Any, deadline: Deadline
    ) -> Outcome:
        n_init = None if self.n_init is None else checks.check_integer("n_init", self.n_init, 1)
        tol = checks.check_number("tol", self.tol, positive=True)
        loop = {key: getattr(self, key) for key in ("solver", "max_iter", "callback")}
        written: Any = loop | {"tol": tol, "verbose": self.verbose, "random_state": rng}
        if objective is not None:
            return solve_as_written(task, terms, objective, deadline, n_init=n_init, **written)
        if not are_convex(terms, task.shape):
            # The fit without the terms gives a start, and a bound that holds with them too.
            quiet = copy(self).set_params(callback=None, verbose=False)
            plain = quiet._solve(task, (), None, rng, deadline.share(2)).result
            if plain.status is Status.INTERRUPTED:
                announce(plain)
            better = None if task.start else task.relative(plain.point)
            outcome = solve_as_written(task, terms, None, deadline, better=better, **written)
            result = charged(outcome.result, [plain, outcome.result])
            return replace(outcome, result=replace(result, lower_bound=plain.lower_bound))
        plan = Plan(
            selection.explore if self.method == "selection" and task.rank else annealing.explore,
            choose_search(task, bool(terms)) if self.method == "exact" else None,
            choose_step(self.method, self.subproblem, terms),
            terms,
            n_init,
            checks.check_schedule("schedule", self.schedule),
            RELAXATIONS[checks.check_choice("certificate", self.certificate, RELAXATIONS)],
            tol,
            deadline,
        )
        return passes.solve(task, plan, rng=rng, progress=self.verbose, **loop)

    def _space(self, gamma: float | None = None) -> Any:
        gamma = self.gamma if gamma is None else gamma
        return self._space_of(choose_kernel(self.kernel, gamma, self.degree, self.coef0))

    def _fitted_space(self) -> Any:
        check_is_fitted(self, "thickness_")
        return self._space(getattr(self, "gamma_", None))

    def _validate(self, X: Any, space: Any, reset: bool = False) -> Any:
        linear = space.reads_blocks
        if is_dask(X) and (linear or not reset):
            if X.dtype.kind not in "fiub":
                raise ValueError(f"X must hold real numbers, but its type is {X.dtype}.")
            if X.ndim != 2 or not all(size > 0 for size in X.shape):
                raise ValueError(f"X must be 2-D and non-empty, of known shape; got {X.shape}.")
            return validate_data(self, X, reset=reset, skip_check_array=True)
        checks.check_present(X)
        # Blocked passes convert and check linear data, so that it is never copied whole.
        lazily = linear and getattr(X, "dtype", np.dtype(object)).kind in "fiu"
        dtype = None if lazily else float
        rules = {"dtype": dtype, "ensure_all_finite": not linear, "accept_sparse": linear and "csr"}
        return validate_data(self, X, reset=reset, **rules)

    def _each_row(self, X: Any, lazy: bool, measure: Callable[..., Array], *shape: int) -> Any:
        """``measure(space, X, model)``. For a Dask array it runs on the workers."""
        space = self._fitted_space()
        X = self._validate(X, space)
        if is_dask(X) and self.kernel != "precomputed":
            fitted = SimpleNamespace(**{k: v for k, v in vars(self).items() if k in _GEOMETRY})
            found = rows_of(X).map(lambda block: measure(space, block, fitted), *shape)
            return found if lazy else found.compute()
        if lazy:
            raise ValueError("lazy=True needs X to be a Dask array, and no precomputed kernel.")
        return measure(space, self._validate(np.asarray(X), space) if is_dask(X) else X, self)

    def _margin(self, n: int, weights: Any = None) -> Margin:
        weights = 1.0 if weights is None else weights
        weights = np.full(n, weights) if np.isscalar(weights) else weights
        weights = checks.check_array("sample_weight", weights, 1)
        if len(weights) != n:
            raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows.")
        if weights.min() < 0 or not weights.any():
            raise ValueError("sample_weight must be non-negative, and cannot be all zero.")
        nu = checks.check_number("nu", self.nu, 0, 1)
        trim = checks.check_number("trim", self.trim, 0, min(0.5, 1 - nu))
        mass = weights / weights.sum()
        least = mass[mass > 0].min() / (1 + 1e-6)  # a share that no point fits into changes nothing
        return Margin(mass, nu * (nu > least), trim * (trim > least))

    def __getattr__(self, name: str) -> Any:
        if name in ("lower_bound_", "gap_") and "thickness_" in vars(self):
            raise AttributeError(f"{name} {_BUILT_IN}.")
        return object.__getattribute__(self, name)

    def distance(self, X: Any, diagonal: Any = None, *, lazy: bool = False) -> Array:
        """Each row's distance from the middle of the sandwich.

        ``diagonal`` is k(x, x) for each row. Only a precomputed kernel needs it, and only if
        that is not constant. With ``lazy``, a Dask array gives a Dask array, yet to be computed.
        """
        if is_dask(X) and diagonal is not None and self.kernel != "precomputed":
            raise ValueError("With a Dask array, diagonal is only for a precomputed kernel.")
        return np.sqrt(self._each_row(X, lazy, lambda space, X, m: space.errors(X, m, diagonal)))

    def score_samples(self, X: Any, *, lazy: bool = False) -> Array:
        """Minus the distance: the higher, the more normal."""
        return -np.sqrt(self._each_row(X, lazy, lambda space, X, m: space.errors(X, m, GUESS)))

    def decision_function(self, X: Any, *, lazy: bool = False) -> Array:
        """The threshold minus the distance. By default the threshold is half the thickness."""
        return self.score_samples(X, lazy=lazy) - self.offset_

    def predict(self, X: Any, *, lazy: bool = False) -> Array:
        """+1 up to the threshold, −1 beyond it."""
        return np.where(self.decision_function(X, lazy=lazy) >= 0, 1, -1)

    def fit_predict(self, X: Any, y: Any = None, **weights: Any) -> Array:
        """Fit, and label the same points. With ``contamination``, that share of them gets −1."""
        self.fit(X, **weights)
        if self.contamination is None:
            return self.predict(X)
        scores = self.score_samples(X)
        return np.where(scores < np.quantile(scores, self.contamination), -1, 1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the thickness that ``X`` would need, so that higher is better.

        It compares only models that measure distance alike and leave out the same share.
        """
        if self.nu or self.trim or self.kernel in ("rbf", "poly"):
            warnings.warn(_INCOMPARABLE, stacklevel=2)
        errors = self.score_samples(X) ** 2
        return -2 * float(np.sqrt(self._margin(len(errors)).threshold(errors)))

    def outside_bound(self, delta: float = 0.05, X: Any = None) -> float:
        """A bound, at confidence 1 − ``delta``, on the chance that a new point falls outside.

        With held-out points ``X`` it is the Clopper–Pearson bound, which always holds.
        Otherwise it is the compression bound, which *assumes* that the support points and the
        points left outside determine the model. A unique ``OPTIMAL`` hard sandwich meets that
        assumption; a local optimum need not.
        """
        check_is_fitted(self, "thickness_")
        checks.check_number("delta", delta, 0, 1, positive=True)
        if X is not None:
            labels = self.predict(X)
            n, outside = len(labels), int(np.sum(labels < 0))
            return 1.0 if outside >= n else float(betaincinv(outside + 1, n - outside, 1 - delta))
        if not hasattr(self, "gap_"):
            raise ValueError(f"The compression bound {_BUILT_IN}. Pass held-out points as X.")
        if -self.offset_ < self.thickness_ / 2:
            raise ValueError(
                "The compression bound is for the sandwich's own boundary, and this model's "
                "threshold lies inside that. Pass held-out points as X."
            )
        n, kept = self.n_samples_fit_, np.union1d(self.support_, getattr(self, "landmarks_", []))
        if (s := len(kept) + (self.n_outside_ if self.trim else 0)) >= n:
            return 1.0
        subsets = lgamma(n + 1) - lgamma(s + 1) - lgamma(n - s + 1)  # ln C(n, s)
        return min(1.0, (subsets + log(n / delta)) / (n - s))

    def _facts(self) -> dict[str, Any]:
        return {
            "thickness": self.thickness_,
            "lower_bound": getattr(self, "lower_bound_", "none for a custom objective"),
            "gap": getattr(self, "gap_", "none"),
            "support_points": len(self.support_),
            "outside": self.n_outside_,
        } | ({} if self.contamination is None else {"threshold": -self.offset_})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.kernel == "linear"
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _verdict(outcome: Outcome, margin: Margin, has_terms: bool, is_built_in: bool) -> Attributes:
    """The thickness and the gap, from the errors of the model as it is stored."""
    result, errors, resolution = outcome.result, outcome.errors, outcome.resolution
    edge, value = float(np.sqrt(margin.threshold(errors))), margin.value(errors)
    boundary = float(np.sqrt(edge**2 + outcome.noise) + 1e-9 * edge + resolution)
    bound, bounds = min(result.lower_bound, value) if is_built_in else -np.inf, {}
    if np.isfinite(bound) and not has_terms and value < result.objective:  # see onto_support
        history = (*result.history[:-1], replace(result.history[-1], objective=value))
        result = replace(result, objective=value, history=history)
    if np.isfinite(bound):
        gap = float(1 - np.sqrt(bound / value)) if value > resolution**2 else 0.0
        bounds = {"lower_bound_": 2 * float(np.sqrt(bound)), "gap_": gap}
        proved = gap_closed(value, bound, resolution) and not has_terms
        if proved and result.status in (Status.CONVERGED, Status.STALLED):
            result = replace(result, status=Status.OPTIMAL)
    return bounds | {
        "thickness_": 2 * edge,
        "offset_": -boundary,
        "support_": outcome.support,
        "n_outside_": int(np.count_nonzero((np.sqrt(errors) > boundary) & (margin.mass > 0))),
        "n_samples_fit_": int(np.count_nonzero(margin.mass)),
        "n_iter_": max(result.iterations, 1),
        "result_": replace(result, lower_bound=bound) if is_built_in else result,
    }
