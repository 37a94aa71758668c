"""The P-step of a user's objective: ``Problem``'s rules, over a few directions and rows."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from ..._problem.freezing import Freezer
from ..._problem.layout import Layout
from ..._problem.posing import Abilities
from ..._problem.rules import AFFINE, CONVEX, Model, Rules
from ..._problem.seeds import Seed
from ..._problem.step import DerivedStep
from ..._problem.watch import Watch
from ..._solvers.ledger import Ledger
from .custom import CustomState
from .subproblems import MetricQP
from .surrogate import MAX_ROWS, Directions, Surrogate, draw, placement, whitening

_RUNAWAY = 1e12


@dataclass(frozen=True, eq=False, repr=False)
class CustomStep(MetricQP):
    """``MetricQP``, with the convex atoms of a ``DerivedStep``'s ``layout`` for its hinges."""

    layout: Any = None

    latex = r"\min_x\ \tfrac12\|x\|^2 + g^\top x + \hat f(a + Jx)"

    def surrogate(self, x: cp.Variable) -> cp.Expression:
        return self.gradient @ x + DerivedStep(self.slopes, self.offsets, self.layout).over(x)[0]


class _Sampled(Rules):
    """Of an atom with many rows, keeps the tangent of them all and the bend of a sample."""

    rng: np.random.Generator
    probes: dict[float, Any]  # from a reach to the points that far on either side

    def _keep(self, model: Model, node: Any, seed: Seed) -> None:
        if isinstance(node, Elementwise) and len(seed) > MAX_ROWS:
            bends = sum(
                np.abs(above[node] + below[node] - 2 * self.point[node]) / reach**3
                for reach, (above, below) in self.probes.items()
            )
            bends = np.nan_to_num(np.ravel(bends)[seed.entries], posinf=0)
            bends = np.abs(seed.weights) * bends
            # A row that is straight to round-off would only make the solver's cone degenerate.
            rows, factors = draw(bends * (bends * min(self.probes) ** 3 > 1e-15), self.rng)
            weights = np.zeros(len(seed))
            weights[rows] = factors * seed.weights[rows]
            self._add(model, node, replace(seed, weights=seed.weights - weights), AFFINE, False)
            seed = replace(seed, weights=weights)[rows]
        if seed:
            super()._keep(model, node, seed)


class Deriver:
    """Poses the step of a ``CustomObjective``, for the ledger's solver."""

    def __init__(self, ledger: Ledger, rng: np.random.Generator) -> None:
        self.ledger, self.rng, self.abilities = ledger, rng, Abilities(ledger.solver)

    def _lacks(self, atom: Any, summed: bool) -> str:
        by_row = isinstance(atom, Elementwise | cp.max | cp.sum_largest)
        if not by_row and atom.args[0].size > 10 * MAX_ROWS:
            return "room"
        if cone := self.abilities.lacks(atom, summed):
            self.ledger.note(f"{self.ledger.solver.name} lacks {cone}, so a tangent was used")
        return cone

    def __call__(
        self, state: CustomState, directions: Directions, damping: float, width: float
    ) -> Surrogate:
        goal, point = state.objective, state.point
        if state.risk < -_RUNAWAY * goal.scale:
            raise ValueError("objective falls without limit. Bound it below, or bound P by terms.")
        level = max(abs(state.risk), 1e-3 * goal.scale)
        rules = _Sampled(point, self._lacks, _Crowded())
        rules.rng, reaches = self.rng, width * np.array([1, 4, 16])
        rules.probes = {r: (point.moved(point.x + r), point.moved(point.x - r)) for r in reaches}
        model = rules.model(point.formula.objective, Seed.picking(0, 1 / level), CONVEX, True)

        # The model is in near and gaps. Their tangents carry it to the shares x.
        coefficients = whitening(state, directions, damping, level)
        linear = directions.along(state.gradient_of(level * goal.on_pairs(model))) / level
        freezer, atoms = Freezer(point.formula.size), Model(model.offset, [], model.kept)
        layout = Layout(freezer.add(atoms), freezer.add(Model(np.zeros(0))), (), (), ())
        step = freezer.freeze(layout, whiten=False)[0]
        on_pairs = step.slopes @ goal.arguments
        used = np.unique(on_pairs.indices)
        tangents = state.view.slopes(goal.hinges.pairs[used], directions.moves) / goal.unit
        slopes = on_pairs[:, used] @ tangents @ coefficients
        extra = placement(state, directions, coefficients, level)
        posed = CustomStep(linear @ coefficients, step.offsets, slopes, **extra, layout=layout)
        at_rest = (state.risk + (state.penalty if directions.terms else 0)) / level
        return Surrogate(posed, coefficients, level, at_rest)


class _Crowded(Watch):
    """A maximum keeps its leading rows. Hinges are left to the sample."""

    def largest(self, node: Any, sources: Any, point: Any) -> Any:
        order = np.argsort(-np.ravel(point[node.args[0]])[sources], axis=1)
        return np.take_along_axis(sources, order[:, : MAX_ROWS + int(getattr(node, "k", 0))], 1)

    def near_kinks(self, node: Any, seed: Seed, point: Any, summed: bool) -> Any:
        return np.ones(len(seed), dtype=bool)
