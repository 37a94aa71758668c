"""Sequential quadratic programming, with the Lagrangian's curvature and an ℓ1 line search.

This is Nocedal and Wright's Algorithm 18.3, for Fletcher's composite functions. Each step:

1. models the formula at x, with its kinks kept and the Lagrangian's Hessian made convex;
2. solves the model with its constraints hard, or elastic if they are inconsistent;
3. settles if the new multipliers meet the first-order conditions at x;
4. sets each row's penalty above its multiplier, and backtracks until the merit falls.

The first two are in ``proposal.py``, and the others in ``iteration.py``.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from ...._modeling.checks import UnsupportedError, check_choice
from ...graph.formula import Point
from ...step.work import LARGEST_DENSE
from ..base import Compiled, Treatment
from ..domains import entered
from ..run import Iterates, Run
from .iteration import Iteration
from .reading import readable_step, treatments
from .whitening import Whitened


@dataclass(frozen=True)
class SQP(Compiled):
    """Each convex step adds the Lagrangian's curvature, and is shortened until the merit falls.

    Parameters
    ----------
    hessian
        ``"exact"``; ``"gauss-newton"``, which has only the convex atoms' curvature; or ``"none"``,
        which leaves the prox-linear method. ``"auto"`` is exact, if that is affordable.
    newton
        Whether an answer is carried on towards Newton's step, where the Hessian had to be made
        convex. That is our work and not the solver's, so by default only ``"auto"`` gets it.
    damping, relax, tighten
        Levenberg and Marquardt's damping at first, at which a gradient step is one unit long, and
        its factors after a full step and (at least) after a short one.
    warm
        The first damping's factor in a solve that goes on from the last, with its multipliers.
    armijo, agreement
        The share of the predicted reduction that a step must achieve, and that after which it is
        damped less.
    elastic
        An elastic row's penalty, in the objective's variation for one unit of violation.
    rescalings
        How often a run that is stuck may begin again, in whitened variables if they are few.
    """

    hessian: str = "auto"
    newton: bool | None = None
    damping: float = 1.0
    warm: float = 1e-8
    relax: float = 0.02
    tighten: float = 4.0
    armijo: float = 1e-2
    agreement: float = 0.25
    elastic: float = 1e3
    rescalings: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("hessian", self.hessian, ["auto", "exact", "gauss-newton", "none"])

    def steps(self, run: Run, point: Point) -> Iterates:
        if reason := run.builder.refusal("QP"):
            raise UnsupportedError(reason)
        formula, point = run.formula, run.inside(entered(run, point))
        if not point.is_finite:
            return None
        is_possible = formula.size <= LARGEST_DENSE and not formula.variables.on_manifold.any()
        point, limit = yield from Iteration(self, run).steps(point, is_possible)
        for left in reversed(range(self.rescalings if is_possible and not limit else 0)):
            before, whitened = point, Whitened(point)
            inner = replace(run.on(whitened.formula), natural=np.ones(formula.size))
            for iterate in Iteration(self, inner).steps(whitened.origin, left > 0):
                iterate = whitened.restored(iterate)
                point = iterate.point
                yield iterate
            if np.array_equal(point.x, before.x):
                break
        return limit

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        return treatments(Iteration(self, run), point)

    def subproblem(self, run: Run, point: Point) -> cp.Problem:
        return readable_step(Iteration(self, run), point)
