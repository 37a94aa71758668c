"""The semidefinite relaxation, whose duals are the best weights for weighted PCA."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.subproblem import Subproblem


@dataclass(frozen=True, eq=False, repr=False)
class SandwichSDP(Subproblem):
    """The semidefinite relaxation: the projector I − WWᵀ becomes any 0 ⪯ Q ⪯ I of trace D − k.

    With ``lifted``, each row of ``points`` ends in a 1, which frees the centre. The duals of
    the first constraint are the weights α that certify the lower bound.
    """

    points: Array
    caps: Array
    rank: int
    lifted: bool = True

    latex = (
        r"\min_{M\succeq0,\,t,\,\xi\ge0}\ t + \text{caps}^\top\xi \quad\text{s.t.}\quad"
        r"\tilde x_i^\top M\tilde x_i \le t + \xi_i,\ Q = M_{1:D,1:D} \preceq I,\ "
        r"\operatorname{tr} Q = D - k"
    )

    def __post_init__(self) -> None:
        if self.lifted and (np.ptp(last := self.points[:, -1]) > 0 or not last.any()):
            raise ValueError(
                "With lifted=True each row of points must end in a 1, which frees the centre. "
                "Pass np.c_[X, np.ones(len(X))], or lifted=False for a subspace through 0."
            )

    def declare(self) -> cp.Problem:
        order = self.points.shape[1]
        size = order - self.lifted
        moment = cp.Variable((order, order), symmetric=True, name="moment")
        t, excess = cp.Variable(name="t"), cp.Variable(self.caps.shape, name="excess")
        errors = cp.sum(cp.multiply(self.points @ moment, self.points), axis=1)
        projector = moment[:size, :size]
        constraints = [
            errors <= t + excess,
            excess >= 0,
            moment >> 0,
            projector << np.eye(size),
            cp.trace(projector) == size - self.rank,
        ]
        return cp.Problem(cp.Minimize(t + self.caps @ excess), constraints)
