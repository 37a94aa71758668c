"""From the models to a step: the proximal term, the constraints, and the way back to a point."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array, UnsupportedError
from .._solvers.base import Solver
from .._solvers.cones import CONE_NAMES, cone_of
from .formula import Formula, Point
from .freezing import Freezer, proximal
from .heat import with_bends
from .layout import Layout
from .orthonormal import Orthonormal, normals
from .rules import AFFINE, CONVEX, Kept, Model, Rules, curvature, monotony
from .scales import Scales
from .seeds import Seed
from .step import DerivedStep
from .vocabulary import exponent, is_constant, is_linear, is_rowwise, settings_of
from .watch import Watch

# The least atom that needs each cone.
_SPECIMENS: dict[str, tuple[Any, tuple[Any, ...], tuple[int, ...]]] = {
    "LP": (cp.abs, (), (1,)),
    "QP": (cp.sum_squares, (), (2,)),
    "SOC": (cp.pnorm, (2,), (2,)),
    "EXP": (cp.exp, (), (1,)),
    "PSD": (cp.lambda_max, (), (2, 2)),
}


class Abilities:
    """Which atoms a solver can keep. It is asked about a specimen step for each cone."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._refusals: dict[str, str | None] = {}
        self._cones: dict[Any, str] = {}

    def refusal(self, cone: str) -> str | None:
        if cone not in self._refusals:
            function, settings, shape = _SPECIMENS[cone]
            size = int(np.prod(shape))
            arg, freezer = Model(np.zeros(size), [Seed.picking(np.arange(size))]), Freezer(size)
            model = Model(
                np.zeros(1), [], [Kept(Seed.picking(0), function, settings, [arg], [shape])]
            )
            layout = Layout(freezer.add(model), freezer.add(Model(np.zeros(0))), (), (), ())
            self._refusals[cone] = self.solver.refusal(freezer.freeze(layout, whiten=False)[0])
        return self._refusals[cone]

    def require(self, cone: str) -> None:
        if reason := self.refusal(cone):
            raise UnsupportedError(reason)

    def lacks(self, atom: Any, summed: bool) -> str:
        if atom not in self._cones:
            self._cones[atom] = _cone(atom)
        cone = "SOC" if self._cones[atom] == "QP" and not summed else self._cones[atom]
        return CONE_NAMES[cone] if cone != "LP" and self.refusal(cone) else ""


def _cone(atom: Any) -> str:
    if isinstance(atom, cp.abs | cp.maximum | cp.max):
        return "LP"
    if exponent(atom) == 2 or is_rowwise(atom):
        return "SOC" if is_rowwise(atom) else "QP"
    args = [arg if is_constant(arg) else cp.Variable(arg.shape) for arg in atom.args]
    total = cp.sum(type(atom)(*args, *settings_of(atom)))
    return cone_of(cp.Problem(cp.Minimize(total if total.is_convex() else -total)))


@dataclass(frozen=True, eq=False)
class Posed:
    """A step whose solution x means the move ``basis @ x``. Its objective is 0 for no move."""

    step: DerivedStep
    basis: Any


class Poser:
    """Poses the steps of one formula for one solver.

    A constraint is ``penalised`` unless its model is exact and no retraction can break it. The
    others hold in every step. ``treated`` says what the rules have done with each atom.
    """

    def __init__(self, formula: Formula, abilities: Abilities) -> None:
        self.formula, self.abilities = formula, abilities
        # A QP is quicker than large cones. Whoever names a conic solver expects it to see them.
        self.watch = Watch(formula.size, 8_000 if abilities.solver.name == "auto" else 40_000)
        self.treated: dict[Any, set[str]] = {}
        self.strain = 0  # how badly the solver has lately fallen short of finishing a step
        exact = [
            (each.function.is_affine() if each.equality else each.function.is_convex())
            and self._is_kept(each.function, summed=False)
            for each in formula.conditions
        ]
        self.penalised = ~np.array(exact, dtype=bool)
        objective = formula.objective
        self.convex = all(exact) and objective.is_convex() and self._is_kept(objective, True)
        if self.convex:
            self.watch = Watch(everything=True)

    def _is_kept(self, node: Any, summed: bool) -> bool:
        """Whether a step can hold this DCP expression as it stands."""
        if not node.args:
            return not isinstance(node, Orthonormal)
        if not (linear := is_linear(node)):
            if not curvature(node) or self.abilities.lacks(node, summed):
                return False
            if not all(monotony(node, i) or arg.is_affine() for i, arg in enumerate(node.args)):
                return False
        return all(self._is_kept(arg, summed and linear) for arg in node.args)

    def linearised(self, point: Point) -> list[Any]:
        """The atoms whose tangents the steps take."""
        if not self.treated:
            rules = Rules(point, self.abilities.lacks, self.watch, self.treated, self.convex)
            rules.model(self.formula.objective, Seed.picking(0), CONVEX, summed=True)
            for each, loose in zip(self.formula.conditions, self.penalised, strict=True):
                replace(rules, exact=not loose).model(each.worst, Seed.picking(0), CONVEX)
        found = [node for node, reasons in self.treated.items() if reasons - {""}]
        return found + list(point.heat)

    def pose(
        self,
        point: Point,
        scales: Scales,
        weight: float,
        damping: float,
        prices: Array,
        whiten: bool = True,
    ) -> Posed:
        """min ``weight``·(f̂ + pricesᵀ[ĝ]₊ − their values now) + ``damping``·‖root·Δ‖².

        A constraint with no price is imposed if it is convex, and otherwise left out.
        """
        formula, freezer = self.formula, Freezer(self.formula.size)
        rules = Rules(point, self.abilities.lacks, self.watch, self.treated, self.convex)
        objective = Model(np.zeros(1))
        if weight:
            objective = rules.model(formula.objective, Seed.picking(0, weight), CONVEX, summed=True)
            objective.offset -= weight * point.objective
        softened = list(rules.softened)
        inequalities: list[Model] = []
        equalities, penalised, charges = [], [], []
        held = replace(rules, exact=True)
        for each, size, price, loose in zip(
            formula.conditions, scales.sizes, prices, self.penalised, strict=True
        ):
            value, whole = float(point[each.worst]), Seed.picking(0, 1 / size)
            if not np.isfinite(value) or (loose and not price):
                continue
            if price:
                rules.softened.clear()
                penalised.append(rules.model(each.worst, whole, CONVEX))
                charges.append(price * size * (weight or 1))
                softened += [(node, charges[-1] * share) for node, share in rules.softened]
                objective.offset -= charges[-1] * max(value, 0) / size
            elif each.equality:
                every = Seed.picking(np.arange(each.function.size), 1 / size)
                equalities.append(held.model(each.function, every, AFFINE))
            else:
                inequalities.append(held.model(each.worst, whole, CONVEX))
        if damping:
            root = np.sqrt(damping) * scales.root
            objective.kept.append(proximal(with_bends(root, point, softened)))
        for variable, place in formula.places.items():
            if isinstance(variable, Orthonormal):
                rows = Seed.of(normals(point[variable])).shifted(place.start)
                equalities.append(Model(np.zeros(rows.count), [rows]))
        groups = [tuple(map(freezer.add, each)) for each in (inequalities, equalities, penalised)]
        layout = Layout(freezer.add(objective), freezer.add(Model(np.array(charges))), *groups)
        return Posed(*freezer.freeze(layout, whiten))
