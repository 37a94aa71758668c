"""Local descent on a flat by convex steps: one-class SVMs, or QCQPs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._drivers.descent import Proposal, descend, with_momentum
from .._drivers.loop import Step, Steps
from .._modeling.checks import Array
from .._modeling.forms import OneClassQP, fill_largest
from .._modeling.limits import limits
from .._modeling.linalg import orthonormalize, row_squares
from .._modeling.result import Status
from .._modeling.subproblem import Subproblem
from .._modeling.terms import Term, total_penalty, worst_violation
from .._solvers.ledger import Ledger
from .geometry import Cloud, Flat
from .margin import capped_softmax, into_simplex
from .subproblems import SandwichQCQP

FEASIBLE = 1e-6
_MAX_BAND = 200  # rows on each side of the margin that one subproblem sees
_MAX_WATCHED = 200


@dataclass(frozen=True, eq=False)
class Local:
    """The cloud as a step from ``flat`` sees it: R, Z̃S^(-1/2) and r, in units of ``level``."""

    flat: Flat
    level: float
    points: Array
    scores: Array
    whiten: Array
    errors: Array
    caps: Array

    @classmethod
    def at(cls, cloud: Cloud, flat: Flat, errors: Array, level: float) -> "Local":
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
        return cls(flat, level, cloud.points, scores @ whiten, whiten, errors / level, caps)

    def residuals(self, rows: Array) -> Array:
        return self.flat.split(self.points[rows])[1] / np.sqrt(self.level)

    def pull(self, alpha: Array) -> Array:
        """Rᵀdiag(α)Z̃."""
        used = np.flatnonzero(alpha)
        pull = (self.points[used] - self.flat.center).T @ (alpha[used, None] * self.scores[used])
        for _ in range(2):  # once leaves round-off that a thin sandwich would feel
            pull -= self.flat.basis @ (self.flat.basis.T @ pull)
        return pull / np.sqrt(self.level)

    def moved(self, step: Array, alpha: Array | None) -> Flat:
        change, rank = np.sqrt(self.level) * step @ self.whiten.T, self.flat.basis.shape[1]
        center = self.flat.center + change[:, rank:].sum(axis=1)
        return Flat(orthonormalize(self.flat.basis + change[:, :rank]), center, alpha)


Outcome = tuple[Flat | None, float, Status]  # the trial, the model's value there, the status


@dataclass
class Refiner:
    """Proposes steps from the subproblem class ``form``, on a working set of far points.

    ``price`` is charged on any violation of the terms that the steps have yet to remove.
    """

    cloud: Cloud
    ledger: Ledger
    form: Any = OneClassQP
    terms: tuple[Term, ...] = ()
    price: float = 0.0
    _watched: Array = field(default_factory=lambda: np.zeros(0, dtype=int))

    @property
    def dual(self) -> bool:
        return issubclass(self.form, OneClassQP)

    def objective(self, flat: Flat, errors: Array | None = None) -> float:
        value = self.cloud.margin.value(self.cloud.errors(flat) if errors is None else errors)
        if self.terms:
            value += total_penalty(self.terms, flat.basis)
            value += self.price * max(worst_violation(self.terms, flat.basis) - FEASIBLE / 2, 0)
        return value

    def descend(self, flat: Flat, tol: float) -> Steps:
        phase = "qcqp" if self.form is SandwichQCQP else "saddle"
        propose = with_momentum(self.propose, _ahead, lambda now: self.objective(now) * (1 - tol))
        return descend(Step(flat, self.objective(flat), phase), propose, tol=tol, damping=2.0)

    def propose(self, flat: Flat, damping: float) -> Proposal:
        cloud, errors = self.cloud, self.cloud.errors(flat)
        level, before = cloud.margin.value(errors), self.objective(flat, errors)
        if self.terms:
            level = max(level, 1e-6 * cloud.reach) or 1.0
        elif level <= cloud.resolution**2 or not (cloud.rank or cloud.free_center):
            return Proposal(flat, before, 0.0)
        local = Local.at(cloud, flat, errors, level)
        outside = fill_largest(errors, local.caps) > 0
        for _ in range(6):  # a failure may be due to a point that the subproblem did not see
            rows = self._working_set(local, int(outside.sum()))
            held = outside.copy()
            held[rows] = False
            if self.dual:
                trial, model, status = self._dual_step(local, rows, held, damping)
            else:
                trial, model, status = self._primal_step(local, rows, damping)
            if trial is None:
                return Proposal(None, status=status)
            errors = cloud.errors(trial)
            after = self.objective(trial, errors)
            crossed = np.flatnonzero((fill_largest(errors, local.caps) > 0) != held)
            if not len(missed := np.setdiff1d(crossed, rows)):
                break
            farthest = np.setdiff1d(np.argsort(-errors * (local.caps > 0) * ~held)[:16], rows)
            self._watched = np.concatenate([missed, farthest, self._watched])[:_MAX_WATCHED]
            if after < before:
                break
        return Proposal(trial, after, before - level * model, status)

    def _working_set(self, local: Local, outside: int) -> Array:
        """The points near the margin. In the dual, those far outside are held at their caps."""
        order = np.argsort(-local.errors, kind="stable")
        order = order[local.caps[order] > 0]
        alpha = np.zeros(len(local.caps)) if local.flat.duals is None else local.flat.duals
        free = np.flatnonzero((alpha > 1e-4 * alpha.max()) & (alpha < 0.999 * local.caps))
        band = min(max(24, len(free), 4 * self.cloud.rank, outside // 20), _MAX_BAND)
        near = order[max(outside - band, 0) if self.dual else 0 : outside + band]
        free = free[np.argsort(-alpha[free])[: 4 * _MAX_BAND]]
        rows = np.unique(np.concatenate([near, free, self._watched]))
        return rows[local.caps[rows] > 0]

    def _dual_step(self, local: Local, rows: Array, held: Array, damping: float) -> Outcome:
        """max αᵀr − αᵀQα with Q = (RRᵀ)∘(Z̃S⁻¹Z̃ᵀ), then Δ = Rᵀdiag(α)Z̃S⁻¹."""
        residuals, scores = local.residuals(rows), local.scores[rows]
        alpha = local.caps * held
        share = 1 - alpha.sum()
        gram = (residuals @ residuals.T) * (scores @ scores.T) / damping
        held_pull = local.pull(alpha)
        from_held = np.sum(residuals @ held_pull * scores, axis=1) / damping
        caps = np.minimum(local.caps[rows] / share, 1)
        qp = self.form(share * gram, local.errors[rows] - 2 * from_held, caps)
        solution = self.ledger.solve(qp)
        if not solution.values:
            return None, np.nan, solution.status
        alpha[rows] = share * into_simplex(solution["alpha"], caps)
        step = (held_pull + residuals.T @ (alpha[rows, None] * scores)) / damping
        model = alpha @ local.errors - damping * np.sum(step**2)
        return local.moved(step, alpha), model, solution.status

    def _primal_step(self, local: Local, rows: Array, damping: float) -> Outcome:
        solution = self.ledger.solve(self._primal(local, rows, damping))
        if solution.status is Status.INFEASIBLE and self.terms:
            raise ValueError(f"No directions satisfy the terms {list(self.terms)}.")
        if not solution.values:
            return None, np.nan, solution.status
        alpha = None
        if solution.duals and np.shape(solution.duals[0]) == rows.shape:
            alpha = np.zeros(len(local.errors))
            alpha[rows] = into_simplex(solution.duals[0], local.caps[rows])
        return local.moved(solution["step"], alpha), solution.objective, solution.status

    def _primal(self, local: Local, rows: Array, damping: float) -> Subproblem:
        residuals, scores = local.residuals(rows), local.scores[rows]
        advice = "Use method='saddle' without terms, or fewer features"
        limits.require("subproblem_entries", residuals.size * scores.shape[1], "The step", advice)
        majorises = self.form is SandwichQCQP and not self.terms  # so it needs little damping
        return self.form(
            residuals=residuals,
            scores=scores,
            floor=np.maximum(local.errors[rows] - row_squares(residuals), 0),
            caps=local.caps[rows],
            damping=damping * (0.01 if majorises else 1),
            basis=local.flat.basis,
            to_basis=np.sqrt(local.level) * local.whiten[: self.cloud.rank].T,
            level=local.level,
            price=self.price,
            terms=self.terms,
        )

    def probe(self, flat: Flat) -> Subproblem:
        """A subproblem of the kind to come, for a solver to refuse before any work."""
        if self.dual or not (self.cloud.rank or self.cloud.free_center):
            return (self.form if self.dual else OneClassQP)(np.eye(2), np.ones(2), np.ones(2))
        errors = self.cloud.errors(flat)
        local = Local.at(self.cloud, flat, errors, errors.max() or 1.0)
        return self._primal(local, self._working_set(local, 1), 1.0)


def _ahead(before: Flat, now: Flat, momentum: float) -> Flat:
    basis = orthonormalize(now.basis + momentum * (now.basis - before.basis))
    return Flat(basis, now.center + momentum * (now.center - before.center), now.duals)
