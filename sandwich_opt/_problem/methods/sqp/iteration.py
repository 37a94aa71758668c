"""The second half of a step: the line search, the damping, and when to ask the judge."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import numpy as np

from ...._modeling.result import Status
from ...graph.formula import Point
from ...judge.residuals import residuals
from ...step.active import ActiveSet
from ...step.curvature import predicted_residuals
from ...step.model import Multipliers
from ..run import Iterate
from .merit import extrapolated, line_search, second_order
from .proposal import Proposal, Proposer, State, variation

_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e6
_REFUTED = 4  # times that the judge may send back a run that gains nothing
_CRAWL = 3  # undamped steps that all prove too short, after which whitening is tried
_CONTRACTION = 30  # the most that C is taken to be in Newton's ‖Δₖ₊₁‖ = C·‖Δₖ‖², in units
_EXACT = 1e-13  # a distance from the rows, in units, that is not worth mending

Ending = Generator[Iterate, None, tuple[Point, Status | None]]


class Iteration(Proposer):
    def steps(self, point: Point, may_rescale: bool) -> Ending:
        """Return the last point, and the limit that stopped the solver, if one did."""
        state, refuted, least = self.begin(point), 0, np.inf
        modelled, length, restarts = state, 0.0, 0 if may_rescale else self.method.rescalings
        while state.damping <= _MOST_DAMPING and refuted < _REFUTED:
            try:
                proposal, modelled = self.proposal(state), state
            except (FloatingPointError, np.linalg.LinAlgError):  # a finite value, but no slope
                proposal, state = Status.FAILED, modelled
                modelled = _tightened(modelled)
            if isinstance(proposal, Status):
                ending, state, claim = proposal, _tightened(state), None
            else:
                ending, claim = proposal.direction.status, self._solution(proposal)
                if claim:
                    yield self._iterate(self._corrected(claim), is_settled=True)
                state, spent = self._advanced(state, proposal)
                if spent and not claim:
                    yield self._iterate(spent, is_settled=True)
                    claim = spent
            if claim:
                small = state.scaling.negligible(state.point.objective, self.run.tol)
                refuted = 0 if state.point.objective < least - 100 * small else refuted + 1
                least = min(least, state.point.objective)
            if ending is Status.TIME_LIMIT:
                break
            if not claim and isinstance(proposal, Proposal):
                if landed := self._landed(state, proposal, length):
                    yield self._iterate(landed, is_settled=True)
                length = proposal.length
            yield self._iterate(state)
            if may_rescale and state.crawled > _CRAWL:
                break
            if restarts and state.damping == _MOST_DAMPING and not self._is_feasible(state):
                # Its multipliers have run away. Fresh ones save most long chains of rigid links.
                state, restarts = self.begin(state.point), restarts - 1
        return state.point, ending if ending in (Status.MAX_ITER, Status.TIME_LIMIT) else None

    def _iterate(self, state: State, is_settled: bool = False) -> Iterate:
        return Iterate(
            point=state.point,
            is_feasible=self._is_feasible(state),
            is_settled=is_settled,
            multipliers=state.multipliers,
            scaling=state.scaling,
        )

    def _is_feasible(self, state: State) -> bool:
        return state.scaling.violation(state.point) <= self.run.feasible

    def _is_stationary(self, state: State) -> bool:
        found = residuals(state.point, state.multipliers, state.scaling)
        return found.are_within(self.run.tol, self.run.feasible)

    def _negligible(self, state: State) -> float:
        """Near a minimum of 0, it is what moving each coordinate by a tiny share would cost."""
        point, scaling, tol = state.point, state.scaling, self.run.tol
        own = scaling.curvatures @ (point.x / scaling.units) ** 2
        zero = (tol / 10) ** 2 * own
        floor = zero if abs(point.objective) <= zero else tol**3 * own
        return float(scaling.negligible(point.objective, tol) + floor)

    def _solution(self, proposal: Proposal) -> State | None:
        """The state, if it is stationary and a solved model shows nothing left to gain."""
        here = proposal.state
        is_spent = proposal.direction.status.ok and proposal.remaining <= self._negligible(here)
        return here if is_spent and self._is_stationary(here) else None

    def _landed(self, state: State, proposal: Proposal, before: float) -> State | None:
        """The state, if the steps have shrunk so fast that the next need not be solved."""
        if state.point is not proposal.trial or state.point.formula.has_kinks:
            return None
        length = proposal.length
        is_damped = proposal.state.damping * proposal.task.level * length > self._negligible(state)
        following = length**2 * min(length / before**2, _CONTRACTION)
        if is_damped or not following <= np.sqrt(self.run.tol):
            return None
        state = self._corrected(state)
        return state if self._is_stationary(state) else None

    def _advanced(self, before: State, proposal: Proposal) -> tuple[State, State | None]:
        """The next state, and this one if its step gained nothing."""
        here, task, direction, trial, merit, predicted, restored = proposal
        method = self.method
        if task.penalties is not None and direction.status.ok and not self._is_feasible(here):
            # If elastic rows will not mend, raise their penalty. At the last, they cannot.
            unit = variation(task, here.scaling)
            here = replace(here, elastic=max(here.elastic, method.elastic * unit))
            if restored <= 10 * self.run.tol * (merit.penalties @ here.point.violations):
                if here.elastic < method.elastic**3 * unit:
                    raised = method.elastic * here.elastic
                    return replace(before, elastic=raised, has_multipliers=True), None
                return _tightened(before), here

        bend = partial(second_order, here, task, direction.move, trial)
        length, reached = line_search(
            merit, trial, direction.move, predicted, bend, task.units, method.armijo
        )
        actual = 0.0 if reached is None else merit.now - merit(reached)
        # Only the solver's error, or a singular arc's flatness, may be keeping the steps going.
        negligible = self._negligible(here)
        is_flat = task.quadratic.exact is not None and proposal.remaining <= negligible / 10
        is_futile = actual <= negligible and (length < 1 or is_flat)
        is_spent = is_futile and direction.status.ok and self._is_feasible(here)
        spent = self._corrected(here) if is_spent else None

        if task.penalties is not None:  # its multipliers are just the penalties
            unknown = replace(here.multipliers, rows=0 * before.penalties)
            here = replace(here, multipliers=unknown, dual_scale=0.0, penalties=before.penalties)
        elif here.damping > method.damping:
            # Then the multipliers are mostly the damping's, and feed it: a rigid chain stalls.
            here = replace(here, dual_scale=min(here.dual_scale, before.dual_scale))
        if reached is None:
            return _tightened(here), spent
        is_undamped = here.damping <= _LEAST_DAMPING
        is_stiff = task.quadratic.exact is not None and is_undamped
        is_straight = length == 1 and actual > (1 - method.agreement) * predicted
        # Longer steps save half of them on a singular arc, such as the rocket's.
        if is_stiff and is_straight and here.multipliers.rows.any():
            active = ActiveSet(here.point, here.multipliers, task.units * (here.held == 0))
            reached = extrapolated(merit, reached, active.correction)
        if length < 1:
            factor = max(method.tighten, 1 / length)
        else:
            factor = method.relax if actual >= method.agreement * predicted else 1
        is_crawling = is_undamped and is_straight and not is_stiff
        here = replace(here, crawled=here.crawled + 1 if is_crawling else 0)
        damping = min(max(here.damping * factor, _LEAST_DAMPING), _MOST_DAMPING)
        old, new = before.multipliers.rows, here.multipliers.rows
        y = (old + length * (new - old)) * (new != 0)
        # These in the Hessian, and not the true residuals, solve NIST's MGH10 and Lanczos fits.
        squared = predicted_residuals(here.point, direction.move)
        here = replace(here, multipliers=Multipliers(y, here.multipliers.kinks, squared))
        return replace(here, point=reached, damping=damping, has_multipliers=True), spent

    def _corrected(self, state: State) -> State:
        """Back on its active rows. A short distance can be a large error where terms cancel."""
        point, scaling = state.point, state.scaling
        violation = scaling.violation(point)
        if violation <= _EXACT:
            return state
        active = ActiveSet(point, state.multipliers, scaling.units * (state.held == 0))
        closer = point.moved(point.x + active.correction(point))
        return replace(state, point=closer) if scaling.violation(closer) < violation else state


def _tightened(state: State) -> State:
    """No step was taken, so try again with more damping. Past the most, the run ends."""
    if state.damping >= _MOST_DAMPING:
        return replace(state, damping=np.inf)
    damping = np.clip(100 * state.damping, 1e-4, _MOST_DAMPING)
    return replace(state, damping=float(damping), has_multipliers=True)
