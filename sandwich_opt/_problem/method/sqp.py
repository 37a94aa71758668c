"""Sequential convex programming, with the Lagrangian's curvature and an ℓ1 line search.

This is Nocedal and Wright's Algorithm 18.3, for Fletcher's composite functions. Each step:

1. models the formula at x, with its kinks kept and the Lagrangian's Hessian made convex;
2. solves the model with its constraints hard, or elastic if they are inconsistent, and goes on
   towards Newton's step along the rows that are active;
3. stops if the new multipliers meet the first-order conditions at x, and x is no saddle;
4. sets each row's penalty above its multiplier, and backtracks until the merit falls.

The first two, and the penalties, are in ``proposal.py``.
"""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..options import Options
from ..step.builder import Direction, StepBuilder
from ..step.curvature import predicted_residuals
from ..step.model import Multipliers
from . import saddles
from .correction import Correction, second_order
from .merit import Merit, extrapolated, line_search
from .proposal import Proposal, Proposer, SqpState
from .residuals import residuals


class Sqp(Proposer):
    State: ClassVar[type] = SqpState

    def __init__(self, builder: StepBuilder, natural: Array, order: str, seed: int) -> None:
        super().__init__(builder, natural, order)
        self.seed = seed

    def step(self, state: SqpState, options: Options) -> SqpState:
        try:
            proposal = self.proposal(state, options)
        except (FloatingPointError, np.linalg.LinAlgError):
            proposal = Status.FAILED
        if isinstance(proposal, Status):
            return _tightened(state, proposal, options)
        here, task, direction, trial, merit, predicted, mended = proposal
        if solution := self._solution(proposal, options):
            return self._concluded(solution, merit, Status.CONVERGED, options)

        if task.penalties is not None and direction.status.ok and not here.is_feasible(options):
            # If elastic rows will not mend, raise their penalty. At the last, they cannot.
            here = replace(here, elastic=max(state.elastic, options.elastic * task.variation))
            if mended <= options.residual_tol * (merit.penalties @ state.point.violations):
                if here.elastic >= options.elastic**3 * task.variation:
                    return self._concluded(here, merit, Status.INFEASIBLE, options)
                return replace(state, elastic=options.elastic * here.elastic, has_multipliers=True)

        bend = partial(second_order, here, task, direction.move, trial, options)
        length, reached = line_search(
            merit, trial, direction.move, predicted, bend, task.units, options
        )
        actual = 0.0 if reached is None else merit.now - merit(reached)
        if solution := self._spent(proposal, length, actual, options):
            return self._concluded(solution, merit, Status.CONVERGED, options)

        if task.penalties is not None:  # its multipliers are just the penalties
            unknown = replace(here.multipliers, rows=0 * state.penalties)
            here = replace(here, multipliers=unknown, pull=0.0, penalties=state.penalties)
        elif state.damping > options.damping:  # then the pull is mostly its own, and would feed it
            here = replace(here, pull=min(here.pull, state.pull))
        if reached is None:
            return _tightened(here, direction.status, options)
        is_stiff = task.quadratic.exact is not None and state.damping <= options.least_damping
        is_straight = length == 1 and actual > (1 - options.agreement) * predicted
        if is_stiff and is_straight and here.multipliers.rows.any():
            reached = extrapolated(merit, reached, Correction(here, task.units).move, options)
        agrees = actual >= options.agreement * predicted
        factor = max(options.tighten, 1 / length) if length < 1 else options.relax if agrees else 1
        damping = min(max(state.damping * factor, options.least_damping), options.most_damping)
        y = state.multipliers.rows + length * (here.multipliers.rows - state.multipliers.rows)
        squared = predicted_residuals(state.point, direction.move, options)
        multipliers = Multipliers(y * (here.multipliers.rows != 0), here.multipliers.kinks, squared)
        return replace(
            here, point=reached, multipliers=multipliers, damping=damping, has_multipliers=True
        )

    def _solution(self, proposal: Proposal, options: Options) -> SqpState | None:
        """The state, if it is stationary and a solved model shows nothing left to gain."""
        here, task, direction, trial, merit, predicted, _ = proposal
        point, yardsticks = here.point, here.yardsticks
        if not direction.status.ok:
            return None
        # By convexity, the model could gain no more than this within one unit, were it not damped.
        length = np.linalg.norm(direction.move / task.units)
        remaining = abs(predicted) + here.damping * task.level * length
        negligible = yardsticks.negligible(point.objective, options, point.x)
        if remaining <= negligible and _is_stationary(here, options):
            last = replace(here, point=trial)  # the step is solved already, so take its digits
            is_closer = yardsticks.violation(trial) < yardsticks.violation(point) / 2
            bar = merit.now + (negligible if is_closer else -options.round_off * abs(merit.now))
            return last if merit(trial) < bar and _is_stationary(last, options) else here
        if self._has_vanished(here, direction, options):
            here = replace(here, yardsticks=replace(yardsticks, slope=options.tol * here.first))
            return here if _is_stationary(here, options) else None
        return None

    def _spent(
        self, proposal: Proposal, length: float, actual: float, options: Options
    ) -> SqpState | None:
        """The state, if it is stationary and only the solver's error keeps the steps going."""
        here, task = proposal.state, proposal.task
        negligible = here.yardsticks.negligible(here.point.objective, options, here.point.x)
        if not proposal.direction.status.ok or actual > negligible:
            return None
        if length < 1 and actual <= negligible / 100 and _is_stationary(here, options):
            return here
        if proposal.predicted <= negligible and any(k.cone.kind == "PSD" for k in task.model.kept):
            for each in (here.multipliers, *self.refined(task, options)):
                if _is_stationary(
                    here := replace(here, multipliers=each), options, options.conic_factor
                ):
                    return here
        return None

    def _has_vanished(self, state: SqpState, direction: Direction, options: Options) -> bool:
        """At a degenerate minimum of 0 the derivatives vanish too: only the start gives a scale."""
        sizes = np.minimum(state.yardsticks.units, np.maximum(np.abs(state.point.x), self.natural))
        # At a kink the objective follows the error, and not its square.
        zero = options.round_off if state.point.formula.has_kinks else options.tol**3
        is_zero = abs(state.point.objective) <= zero * state.first
        return is_zero and bool((np.abs(direction.move) <= options.residual_tol * sizes).all())

    def _concluded(
        self, state: SqpState, merit: Merit, status: Status, options: Options
    ) -> SqpState:
        """End with the ``status``, unless the point is a saddle that can be left."""
        lower = saddles.descent(state, merit, self.order, np.random.default_rng(self.seed), options)
        if lower is None:
            return replace(state, status=status)
        return replace(
            state,
            point=lower,
            damping=options.damping,
            has_multipliers=True,
            held=0 * state.held,
            elastic=0.0,
        )


def _is_stationary(state: SqpState, options: Options, factor: float = 1.0) -> bool:
    return residuals(state.point, state.multipliers, state.yardsticks).are_within(options, factor)


def _tightened(state: SqpState, failure: Status, options: Options) -> SqpState:
    """No step was taken. Try again with more damping, if there is more to be had."""
    if state.damping >= options.most_damping or failure is Status.TIME_LIMIT:
        at_limit = failure in (Status.MAX_ITER, Status.TIME_LIMIT)
        return replace(state, status=failure if at_limit else Status.STALLED)
    return replace(state, damping=max(100 * state.damping, 1e-4), has_multipliers=True)
