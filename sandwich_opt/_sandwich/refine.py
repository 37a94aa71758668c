"""Local descent on a flat by convex steps, each posed on a working set of far points."""

from dataclasses import dataclass, field

import numpy as np

from .._drivers.descent import Proposal, descend, with_momentum
from .._drivers.loop import Step, Steps
from .._drivers.working import WorkingSet
from .._modeling.forms import fill_largest
from .._modeling.linalg import orthonormalize
from .._modeling.terms import Term, total_penalty, worst_violation
from .._solvers.ledger import Ledger
from .geometry import Cloud, Flat
from .steps import DualStep, Local, PrimalStep
from .task import FEASIBLE


@dataclass
class Refiner:
    """``price`` is charged on any violation of the terms that the steps have yet to remove."""

    cloud: Cloud
    ledger: Ledger
    step: DualStep | PrimalStep
    terms: tuple[Term, ...]
    price: float = 0.0
    watched: WorkingSet = field(default_factory=lambda: WorkingSet(capacity=200))

    def charge(self, flat: Flat) -> float:
        """The terms' share of the objective."""
        violation = max(worst_violation(self.terms, flat.basis) - FEASIBLE / 2, 0)
        return total_penalty(self.terms, flat.basis) + self.price * violation

    def objective(self, flat: Flat) -> float:
        return self.cloud.objective(flat) + self.charge(flat)

    def descend(self, flat: Flat, tol: float) -> Steps:
        propose = with_momentum(self.propose, _ahead, lambda now: self.objective(now) * (1 - tol))
        start = Step(flat, self.objective(flat), self.step.phase)
        return descend(start, propose, tol=tol, damping=2.0)

    def propose(self, flat: Flat, damping: float) -> Proposal:
        cloud, errors = self.cloud, self.cloud.errors(flat)
        level = cloud.margin.value(errors)
        before = level + self.charge(flat)
        if self.terms:
            level = max(level, 1e-6 * cloud.reach) or 1.0
        elif level <= cloud.resolution**2 or not (cloud.rank or cloud.free_center):
            return Proposal(flat, before, 0.0)
        local = Local.at(cloud, flat, errors, level, self.price)
        near, counted = self.step.rows(local), local.caps > 0
        for watched in self.watched.rounds(6):  # a failure may be due to a point not seen
            unseen = counted.copy()
            unseen[near] = unseen[watched] = False
            rows = np.flatnonzero(counted & ~unseen)
            trial, model, status = self.step.take(local, rows, damping, self.ledger)
            if trial is None:
                return Proposal(None, status=status)
            errors = cloud.errors(trial)
            after = cloud.margin.value(errors) + self.charge(trial)
            crossed = unseen & ((fill_largest(errors, local.caps) > 0) != local.outside)
            if crossed.any():
                farthest = np.argsort(-errors * counted * ~(unseen & local.outside))[:16]
                self.watched.add(np.append(np.flatnonzero(crossed), farthest[unseen[farthest]]))
            if after < before:
                break
        return Proposal(trial, after, before - level * model, status)


def _ahead(before: Flat, now: Flat, momentum: float) -> Flat:
    basis = orthonormalize(now.basis + momentum * (now.basis - before.basis))
    return Flat(basis, now.center + momentum * (now.center - before.center), now.duals)
