"""The status of a point.

============== ===================================================================================
Any success    The objective is finite, and each row holds beside its terms and as a distance
``CONVERGED``  Bounded multipliers make it stationary, and no descent is found along its rows
``OPTIMAL``    The formula is convex, and the residual is harmless in every choice of variables
``UNBOUNDED``  The point is feasible, and the objective has fallen, or falls along a ray, for ever
``INFEASIBLE`` The point is a minimum of the violation, well above round-off
============== ===================================================================================
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._modeling.checks import Array, TooLargeError
from ..._modeling.deadline import Deadline
from ..._modeling.result import Solution, Status
from ..._solvers.conic import ConicForm
from ..._solvers.log import SolveLog
from ..graph import algebra
from ..graph.compiler import Condition
from ..graph.formula import Formula, Point
from ..graph.kinks import Hinge, Norm
from ..graph.nodes import Constant, Node
from ..step.model import Multipliers
from ..step.work import DENSE_SIZE, LARGEST_DENSE, Work
from . import optimality
from .examination import Examination
from .residuals import ROUND_OFF, Residuals
from .search import Search, is_plateau
from .units import DUST, by_variable

_CHEAP = 1e5  # entries of derivatives that cost less than any solve
_BLURRED = 1e-4  # entries below this many units may be zeros of a kink
_TIGHT = 1e-9  # the tolerance of the solve that finds multipliers
_INFINITE = 1e20  # a fall of this many times the first objective, or of 1, has no limit
_FAR = 1e8  # a point this many times its first size away may be on a ray
_RAY = np.logspace(0, 100, 11)  # the multiples of its move at which that ray is checked
_NOT_FINITE = Residuals(np.inf, np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Verdict:
    """``status`` is None if the point has earned none, and ``note`` may say why.

    ``lower`` is a better point nearby, if this one is a saddle. ``bound`` is proved, or −inf.
    ``duals`` are those of the user's constraints, if it was the solver's own that were judged.
    """

    point: Point
    multipliers: Multipliers
    residuals: Residuals
    units: Array
    violations: Array
    is_feasible: bool
    negligible: float
    status: Status | None = None
    bound: float = -np.inf
    lower: Point | None = None
    note: str = ""
    duals: Any = None

    @classmethod
    def of(cls, exam: Examination) -> "Verdict":
        facts = exam.residuals, exam.units, exam.violations, exam.is_feasible, exam.negligible
        return cls(exam.point, exam.multipliers, *facts)


@dataclass(frozen=True, eq=False)
class Judge:
    """``natural`` are the sizes that the ``formula`` suggests for its variables."""

    formula: Formula
    natural: Array
    is_convex: bool
    tol: float
    deadline: Deadline

    @cached_property
    def _is_exact(self) -> bool:
        work = Work.of(self.formula)
        is_cheap = work.affords_hessian and work.hessian <= _CHEAP
        return work.suits_steps or is_cheap or (self.is_convex and work.affords_hessian)

    def _examined(self, point: Point, guess: Multipliers | None, exact: bool) -> Examination:
        formula = _on_support(self.formula, point.x)
        if point.formula is not formula or point.smoothing:
            point = Point(formula, point.x)
        multipliers = guess or Multipliers(np.zeros(len(point.rows)))
        return Examination(point, multipliers, self.natural, self.tol, exact)

    def measure(self, point: Point, guess: Multipliers | None = None) -> Verdict:
        """Only its residuals, and whether it is feasible."""
        if not point.is_finite:
            none = Multipliers(np.zeros(len(point.rows)))
            return Verdict(point, none, _NOT_FINITE, self.natural, point.violations, False, 0.0)
        is_exact = self.formula.size <= LARGEST_DENSE and self._is_exact
        return Verdict.of(self._examined(point, guess, is_exact))

    def __call__(
        self, point: Point, guess: Multipliers | None = None, solution: Solution | None = None
    ) -> Verdict:
        """``guess`` holds multipliers to try first; so may a solver's ``solution`` of the whole."""
        if solution and solution.certified:
            verdict = self.measure(point)  # a ray shows nothing unless some point is feasible
            is_shown = verdict.is_feasible == (solution.status is Status.UNBOUNDED)
            return replace(verdict, status=solution.status if is_shown else None)
        if not point.is_finite:
            return self.measure(point)
        if solution and solution.conic:
            return replace(self._of_conic(point, solution.conic), duals=solution.duals)
        try:
            exam = self._examined(point, guess, self._is_exact)
            if exam.is_feasible:
                return self._of_feasible(exam, guess)
            return self._of_rounded(point, guess) or self._of_broken(exam)
        except (FloatingPointError, np.linalg.LinAlgError, TooLargeError) as error:
            verdict = Verdict.of(self._examined(point, guess, exact=False))
            return replace(verdict, note=f"the point could not be checked: {error}")

    def residuals(self, point: Point) -> Residuals:
        """With the multipliers that fit the point best."""
        return self._fitted(self._examined(point, None, self._is_exact).bounded()).residuals

    def _fitted(self, exam: Examination) -> Examination:
        formula = exam.formula
        has_multipliers = formula.has_kinks or not formula.of_origin("manifold").all()
        return exam.fitted(SolveLog("auto", _TIGHT, self.deadline)) if has_multipliers else exam

    def _of_feasible(self, exam: Examination, guess: Multipliers | None) -> Verdict:
        exam = exam.bounded()
        if not exam.is_stationary and (guess is None or self._is_exact):
            exam = self._fitted(exam)
        verdict = Verdict.of(exam)
        if not exam.is_stationary:
            return verdict
        search = Search(exam)
        if search.finds_slope():
            return verdict
        if self.is_convex:
            if optimality.is_optimal(exam):
                return _optimal(verdict, optimality.box_bound(exam))
            return verdict if self._is_exact else replace(verdict, status=Status.CONVERGED)
        if (lower := search.lower_point()) is not None:
            return replace(verdict, lower=lower, note="the point is a saddle")
        if is_plateau(exam):
            return replace(verdict, note=_PLATEAU)
        return replace(verdict, status=Status.CONVERGED)

    def _of_conic(self, point: Point, form: ConicForm) -> Verdict:
        is_cheap = Work.of(self.formula).hessian <= _CHEAP
        exam = self._examined(point, None, exact=is_cheap and self._is_exact)
        gap, size = abs(point.objective - form.lagrangian), exam.negligible / (10 * self.tol)
        stationarity = np.abs(form.residual).max() / (form.gradient_terms.max() or 1)
        found = exam.residuals._replace(
            stationarity=stationarity, complementarity=gap and gap / size
        )
        verdict = replace(Verdict.of(exam), residuals=found)
        if not exam.is_feasible:
            return verdict
        bound = optimality.conic_bound(form, point.objective + exam.negligible)
        is_met = abs(point.objective - bound) <= exam.negligible
        is_optimal = is_met or optimality.is_conic_optimal(form, point.objective, exam.negligible)
        is_small = exam.derivatives is not None and self.formula.size <= DENSE_SIZE
        if is_optimal and not is_met and len(form.cones) and is_small:
            # A cone's edge may flatten towards an infimum, as that of 1/y does.
            is_optimal = not Search(self._fitted(exam)).finds_slope()
        if is_optimal:
            return _optimal(verdict, bound)
        return replace(verdict, bound=min(bound, point.objective))

    def _of_rounded(self, point: Point, guess: Multipliers | None) -> Verdict | None:
        """A success with zeros for round-off, which never meets a row such as x₁ + x₂ = 0."""
        is_noise = np.abs(point.x) <= ROUND_OFF * by_variable(self.formula, point.x)
        if not point.x[is_noise].any():
            return None
        formula = point.formula
        rounded = Point(formula, np.clip(point.x * ~is_noise, formula.lower, formula.upper))
        exam = self._examined(rounded, guess, self._is_exact) if rounded.is_finite else None
        found = self._of_feasible(exam, guess) if exam and exam.is_feasible else None
        return found if found and found.status else None

    def _of_broken(self, exam: Examination) -> Verdict:
        """The verdict on the least violation of the broken rows, under those that hold."""
        verdict, y = Verdict.of(exam), exam.multipliers.rows
        broken = exam.violations > 10 * self.tol
        if exam.formula.counts or not np.isfinite(exam.point.rows).all():
            return verdict
        weights = np.abs(y) if y[broken].any() else np.ones(len(y))
        formula = _violation_of(exam.formula, broken, weights)
        inner = replace(self, formula=formula)
        kinks = {
            node: each for node, each in exam.multipliers.kinks.items() if node in formula.nodes
        }
        guess = Multipliers(y[~broken], kinks) if y[broken].any() else None
        least = inner._examined(exam.point, guess, inner._is_exact)
        if not (least.is_feasible and least.point.objective > 100 * least.negligible):
            return verdict
        found = inner._of_feasible(least, guess) if formula.objective.degree else None
        if found and found.lower is not None:
            return replace(verdict, lower=Point(exam.formula, found.lower.x))
        if found and not found.status:
            return verdict
        is_proved = not found or found.status is Status.OPTIMAL
        return replace(verdict, status=Status.INFEASIBLE, note="" if is_proved else _LOCAL)

    def cleared(self, verdict: Verdict) -> Verdict:
        """With exact zeros where a kink holds entries at zero, if the point is then as good."""
        point = verdict.point
        if not any(isinstance(node, Hinge | Norm) for node in self.formula.nodes):
            return verdict
        bar, slope = point.objective + verdict.negligible / 10, np.sqrt(self.tol / 10)
        for threshold in (_BLURRED, DUST):
            kept = np.abs(point.x) > threshold * verdict.units
            if not point.x[~kept].any():
                break
            clean = Point(point.formula, point.formula.pinned(~kept).valid(point.x) * kept)
            if clean.objective > bar:
                continue
            found = self.measure(clean, verdict.multipliers)
            is_level = verdict.status is Status.OPTIMAL or found.residuals.stationarity <= slope
            if found.is_feasible and is_level:
                return replace(verdict, point=clean, bound=min(verdict.bound, clean.objective))
        return verdict

    def has_fallen(self, point: Point, start: Point) -> bool:
        """Without limit, if this point is a run's last. Before that, a huge fall may yet end."""
        first = start.objective if start.is_finite else 0.0
        is_boxed = np.isfinite(self.formula.upper - self.formula.lower).all()
        is_low = point.objective < -_INFINITE * max(abs(first), 1)
        return is_low and not is_boxed and self.measure(point).is_feasible

    def is_on_ray(self, point: Point, start: Point) -> bool:
        """Whether the way from the ``start`` to this point goes on, and falls for ever."""
        first = start.objective if start.is_finite else 0.0
        is_far = np.abs(point.x) > _FAR * np.maximum(np.abs(start.x), self.natural)
        if self.formula.objective.nonneg or not (is_far.any() and point.objective < first):
            return False
        values = []
        for multiple in _RAY:  # each fall must be as great as the last, as even a logarithm's is
            trial = Point(self.formula, np.where(is_far, multiple * point.x, point.x))
            values.append(trial.objective)
            falls = -np.diff(values)
            is_inside = ((self.formula.lower <= trial.x) & (trial.x <= self.formula.upper)).all()
            is_falling = (falls > 0).all() and (falls[1:] > 0.99 * falls[:-1]).all()
            if not (is_inside and is_falling and self.measure(trial).is_feasible):
                return False
            if values[-1] < -(_INFINITE**2) * max(abs(first), 1):
                break
        return True


_PLATEAU = (
    "the objective is flat here, on a plateau such as a bounded loss has far from the data; "
    "start nearer, or anneal the loss with a schedule"
)
_LOCAL = "the violation has only a local minimum here, so another start may find a feasible point"


def _optimal(verdict: Verdict, bound: float) -> Verdict:
    """With the bound, if it is near enough to prove the status."""
    objective = verdict.point.objective
    bound = max(bound, 0.0) if verdict.point.formula.objective.nonneg else bound
    is_met = objective - bound <= verdict.negligible
    return replace(
        verdict, status=Status.OPTIMAL, bound=min(bound, objective) if is_met else -np.inf
    )


def _on_support(formula: Formula, x: Array) -> Formula:
    """With the zeros pinned, for each bound on ``nonzeros`` that allows no more entries."""
    zeros = np.zeros(formula.size, dtype=bool)
    for count in formula.counts:
        used = x[count.groups].any(axis=1)
        if used.sum() > count.limit:
            return formula
        zeros[count.groups[~used]] |= used.sum() == count.limit
    return formula.pinned(zeros) if formula.counts else formula


def _violation_of(formula: Formula, broken: Array, weights: Array) -> Formula:
    """min Σ ``weights``·violations of the ``broken`` rows, subject to the other rows."""
    terms, conditions = [], []
    for each, start in zip(formula.conditions, formula.rows.ends, strict=False):
        own = slice(start, start + each.function.size)
        marked, kept = np.flatnonzero(broken[own]), np.flatnonzero(~broken[own])
        if not len(marked):
            conditions.append(each)
            continue
        rows = algebra.gather(each.function, marked[None])
        if isinstance(rows, Constant):
            violations: Node = Constant(np.abs(rows.data))
        else:
            violations = Hinge(rows, -1.0 if each.equality else 0.0)
        weighted = algebra.multiply(Constant(weights[own][marked][None]), violations)
        terms.append(algebra.total(weighted, (1,)))
        holding = algebra.gather(each.function, kept)
        conditions.append(Condition(holding, each.equality, each.origin))
    return formula.variant([c for c in conditions if c.function.size], algebra.add(terms))
