"""Local descent on a flat by convex steps: one-class SVMs, or their primal forms."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._drivers.descent import Proposal, descend
from ..._drivers.loop import Step, Steps
from ..._drivers.working import WorkingSet
from ..._modeling.checks import Array
from ..._modeling.forms import OneClassQP, fill_largest
from ..._modeling.limits import limits
from ..._modeling.linalg import orthonormalize, row_squares
from ..._modeling.result import Status
from ..._modeling.subproblem import Subproblem
from ..._modeling.terms import FEASIBLE, Term, total_penalty, worst_violation
from ..._solvers.log import SolveLog
from ..data.geometry import Cloud, Flat
from ..data.margin import capped_softmax, into_simplex
from .subproblems import SandwichQCQP, SandwichQP

_MAX_BAND = 200  # rows on each side of the margin that one subproblem sees

Trial = tuple[Flat | None, float, Status]  # the new flat, the model's value there, the status


@dataclass(frozen=True, eq=False)
class Local:
    """The cloud as a step from ``flat`` sees it: R, Z̃S^(-1/2) and r, in units of ``level``."""

    flat: Flat
    level: float
    cloud: Cloud
    scores: Array
    whiten: Array
    errors: Array
    caps: Array
    outside: Array
    penalty_parameter: float

    @classmethod
    def at(cls, cloud: Cloud, flat: Flat, errors: Array, level: float, penalty: float) -> "Local":
        scores = cloud.points @ flat.basis - flat.center @ flat.basis
        if cloud.free_center:
            scores = np.column_stack([scores, np.ones(len(scores))])
        caps = cloud.margin.caps(errors)
        even = cloud.margin.mass * (caps > 0)
        previous = flat.duals
        if previous is None:
            previous = capped_softmax(50 * errors / level, caps, cloud.margin.mass)[0]
        metric = scores.T * (0.9 * previous + 0.1 * even / even.sum()) @ scores
        metric[: cloud.rank, : cloud.rank] += 1e-6 * level * np.eye(cloud.rank)
        units = np.sqrt(np.diag(metric))
        values, vectors = np.linalg.eigh(metric / np.outer(units, units))
        whiten = vectors / np.sqrt(np.maximum(values, 1e-3)) / units[:, None]
        errors = errors / level
        scores, outside = scores @ whiten, fill_largest(errors, caps) > 0
        return cls(flat, level, cloud, scores, whiten, errors, caps, outside, penalty)

    def near_margin(self) -> tuple[Array, Array]:
        """The rows that may cross the margin, and those far outside it."""
        order, outside = np.argsort(-self.errors), int(self.outside.sum())
        order = order[self.caps[order] > 0]
        alpha = np.zeros(len(self.caps)) if self.flat.duals is None else self.flat.duals
        free = np.flatnonzero((alpha > 1e-4 * alpha.max()) & (alpha < 0.999 * self.caps))
        band = min(max(24, len(free), 4 * self.flat.basis.shape[1], outside // 20), _MAX_BAND)
        beyond, near = np.split(order[: outside + band], [max(outside - band, 0)])
        return np.append(near, free[np.argsort(-alpha[free])[: 4 * _MAX_BAND]]), beyond

    def residuals(self, rows: Array) -> Array:
        return self.flat.split(self.cloud.points[rows])[1] / np.sqrt(self.level)

    def downhill(self, alpha: Array) -> Array:
        """Rᵀdiag(α)Z̃, which is minus half the gradient of αᵀr."""
        used = np.flatnonzero(alpha) if np.count_nonzero(alpha) < len(alpha) / 4 else slice(None)
        scores = alpha[used, None] * self.scores[used]
        total = (scores.T @ self.cloud.points[used]).T
        total -= np.outer(self.flat.center, scores.sum(axis=0))
        for _ in range(2):  # once leaves round-off that a thin sandwich would feel
            total -= self.flat.basis @ (self.flat.basis.T @ total)
        return total / np.sqrt(self.level)

    def moved(self, step: Array, alpha: Array | None) -> Flat:
        change, rank = np.sqrt(self.level) * step @ self.whiten.T, self.flat.basis.shape[1]
        center = self.flat.center + change[:, rank:].sum(axis=1)
        return Flat(orthonormalize(self.flat.basis + change[:, :rank]), center, alpha)


@dataclass(frozen=True)
class DualStep:
    """max αᵀr − αᵀQα with Q = (RRᵀ)∘(Z̃S⁻¹Z̃ᵀ), then Δ = Rᵀdiag(α)Z̃S⁻¹."""

    form: Any = OneClassQP
    phase: str = "saddle"

    def rows(self, local: Local) -> Array:
        """The points far outside need no variable: they are held at their caps."""
        return local.near_margin()[0]

    def take(self, local: Local, rows: Array, damping: float, log: SolveLog) -> Trial:
        cloud, flat, scores = local.cloud, local.flat, local.scores[rows]
        alpha = local.caps * local.outside
        alpha[rows] = 0
        share = 1 - alpha.sum()
        gram = cloud.residual_gram(flat, rows) * (scores @ scores.T) / (local.level * damping)
        held = local.downhill(alpha)
        along = (cloud.points[rows] @ held - flat.center @ held) / np.sqrt(local.level)
        from_held = np.sum(along * scores, axis=1) / damping
        caps = np.minimum(local.caps[rows] / share, 1)
        qp = self.form(share * gram, local.errors[rows] - 2 * from_held, caps)
        solution = log.solve(qp)
        if not solution.values:
            return None, np.nan, solution.status
        free = np.bincount(rows, share * into_simplex(solution["alpha"], caps), len(alpha))
        alpha, step = alpha + free, (held + local.downhill(free)) / damping
        model = alpha @ local.errors - damping * np.sum(step**2)
        return local.moved(step, alpha), model, solution.status


@dataclass(frozen=True)
class PrimalStep:
    """Solve for the move Δ itself, so that ``terms`` can act on the new directions."""

    form: Any
    terms: tuple[Term, ...]
    phase: str
    caution: float  # the share of the damping that the step needs

    def rows(self, local: Local) -> Array:
        return np.concatenate(local.near_margin())

    def take(self, local: Local, rows: Array, damping: float, log: SolveLog) -> Trial:
        solution = log.solve(self._pose(local, rows, damping))
        if solution.status is Status.INFEASIBLE and self.terms:
            raise ValueError(f"No directions satisfy the terms {list(self.terms)}.")
        if not solution.values:
            return None, np.nan, solution.status
        alpha = None
        if solution.duals and np.shape(solution.duals[0]) == rows.shape:
            alpha = np.zeros(len(local.errors))
            alpha[rows] = into_simplex(solution.duals[0], local.caps[rows])
        return local.moved(solution["step"], alpha), solution.objective, solution.status

    def _pose(self, local: Local, rows: Array, damping: float) -> Subproblem:
        residuals, scores = local.residuals(rows), local.scores[rows]
        advice = "Use method='saddle' without terms, or fewer features"
        limits.require("subproblem_entries", residuals.size * scores.shape[1], "The step", advice)
        return self.form(
            residuals=residuals,
            scores=scores,
            floor=np.maximum(local.errors[rows] - row_squares(residuals), 0),
            caps=local.caps[rows],
            damping=damping * self.caution,
            basis=local.flat.basis,
            to_basis=np.sqrt(local.level) * local.whiten[: local.flat.basis.shape[1]].T,
            level=local.level,
            price=local.penalty_parameter,
            terms=self.terms,
        )


def choose_step(method: str, subproblem: Any, terms: tuple[Term, ...]) -> DualStep | PrimalStep:
    form = subproblem or (SandwichQCQP if method == "qcqp" else SandwichQP if terms else OneClassQP)
    allowed = (SandwichQCQP,) if terms else (SandwichQCQP, OneClassQP)
    if not (isinstance(form, type) and issubclass(form, allowed)):
        names = " or ".join(cls.__name__ for cls in allowed)
        raise ValueError(f"subproblem must be a subclass of {names} here, got {form!r}.")
    if issubclass(form, OneClassQP):
        return DualStep(form)
    if form is SandwichQCQP:  # without terms it majorises, and so needs little damping
        return PrimalStep(form, terms, "qcqp", 1.0 if terms else 0.01)
    return PrimalStep(form, terms, "saddle", 1.0)


@dataclass
class Refiner:
    """``penalty_parameter`` weighs any violation of the terms that the steps have yet to remove."""

    cloud: Cloud
    log: SolveLog
    step: DualStep | PrimalStep
    terms: tuple[Term, ...]
    penalty_parameter: float = 0.0
    working: WorkingSet = field(default_factory=lambda: WorkingSet(capacity=200))

    def charge(self, flat: Flat) -> float:
        """The terms' share of the objective."""
        violation = max(worst_violation(self.terms, flat.basis) - FEASIBLE / 2, 0)
        return total_penalty(self.terms, flat.basis) + self.penalty_parameter * violation

    def objective(self, flat: Flat) -> float:
        return self.cloud.objective(flat) + self.charge(flat)

    def descend(self, flat: Flat, tol: float) -> Steps:
        start = Step(flat, self.objective(flat), self.step.phase)
        return descend(start, self.propose, tol=tol, damping=2.0)

    def propose(self, flat: Flat, damping: float) -> Proposal:
        cloud, errors = self.cloud, self.cloud.errors(flat)
        level = cloud.margin.value(errors)
        before = level + self.charge(flat)
        if self.terms:
            level = max(level, 1e-6 * cloud.reach) or 1.0
        elif level <= cloud.resolution**2 or not (cloud.rank or cloud.free_center):
            return Proposal(flat, before, 0.0)
        local = Local.at(cloud, flat, errors, level, self.penalty_parameter)
        near, counted = self.step.rows(local), local.caps > 0
        for kept in self.working.rounds(6):  # a failure may be due to a point not seen
            self.log.deadline.check()
            unseen = counted.copy()
            unseen[near] = unseen[kept] = False
            rows = np.flatnonzero(counted & ~unseen)
            trial, model, status = self.step.take(local, rows, damping, self.log)
            if trial is None:
                return Proposal(None, status=status)
            errors = cloud.errors(trial)
            after = cloud.margin.value(errors) + self.charge(trial)
            crossed = unseen & ((fill_largest(errors, local.caps) > 0) != local.outside)
            if crossed.any():
                farthest = np.argsort(-errors * counted * ~(unseen & local.outside))[:16]
                self.working.add(np.append(np.flatnonzero(crossed), farthest[unseen[farthest]]))
            if after < before:
                break
        return Proposal(trial, after, before - level * model, status)
