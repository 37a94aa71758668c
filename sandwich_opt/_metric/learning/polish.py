"""Finer steps after convergence, where the problem is small enough for them to be cheap.

The usual proximal term charges every move of the images, even one within a subspace, and so can
stop a descent on a plateau. These steps are charged for the angles that the subspaces turn.
"""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..._drivers.descent import descend
from ..._drivers.loop import Follower, Steps
from .steps import Basis, Stepper, WholeSpace
from .surrogate import Directions, Surrogate

MAX_ENTRIES, MAX_SETS = 100, 200
_TOL, _STEPS = 3e-5, 200


def polished(steps: Steps, stepper: Stepper, max_iter: int) -> Steps:
    """``steps``, and then what ``max_iter`` leaves room for. The status is that of ``steps``."""

    def by_angle(state: Any, directions: Directions, damping: float, width: float) -> Surrogate:
        view, moves = state.view, directions.moves
        turns = view.inverse[:, None] @ moves.reshape(*moves.shape[:2], *view.bases.shape[1:])
        turns -= turns @ view.bases[:, None].mT @ view.bases[:, None]
        felt = turns.reshape(moves.shape) * np.sqrt(view.typical_size())
        return stepper.build(state, directions._replace(felt=felt), damping, width)

    rounds = Follower(steps)
    for step in rounds:
        max_iter -= 1
        yield step
    if rounds.status.ok:
        route = WholeSpace if isinstance(stepper, Basis) else type(stepper)
        finer = route(stepper.ledger, stepper.spectrum, stepper.rng, by_angle, stepper.tuning)
        last = replace(rounds.best, reset=False)
        further = descend(last, finer.propose, tol=_TOL, damping=stepper.damping / 30)
        yield from islice(further, 1, 1 + min(max_iter, _STEPS))
    return rounds.status
