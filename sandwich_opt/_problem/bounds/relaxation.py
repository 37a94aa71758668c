"""The semidefinite relaxation, the bound that its duals prove, and its rounding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.result import Solution
from ..._modeling.subproblem import Subproblem
from ..graph.derivatives import scaled
from ..graph.kinks import Kink
from ..graph.smooth import Elementwise
from .duality import Goal, Lagrangian
from .forms import Forms, require_room
from .lifting import Lifting
from .program import ConvexTerm, Program

_TILTS = (0, 1e-3, 1e-1)  # between the planes of a fan, which costs about their square


@dataclass(frozen=True, eq=False, repr=False)
class Relaxation(Subproblem):
    """X stands for zzᵀ, so each quadratic is linear in it (Shor). z is in the lifting's units.

    ``rest`` holds the coordinates that are in no product, and the values of the convex atoms.
    """

    lifting: Lifting

    latex = (
        r"\min_{X\succeq0,\ X_{00}=1}\ \langle C,X\rangle \quad\text{s.t.}\quad "
        r"\langle A_i,X\rangle\le0,\quad \langle B_j,X\rangle=0"
    )

    @cached_property
    def _rest(self) -> Array:
        """The coordinates that are neither lifted nor unused."""
        program, used = self.lifting.program, np.zeros(len(self.lifting.lifted), dtype=bool)
        for forms in (program.objective, program.rows, *(each.argument for each in program.kept)):
            used[forms.second] = True
        for each in program.kept:
            used[each.values] = True
        return used & ~self.lifting.lifted

    def _matrix(self, forms: Forms) -> Any:
        """For (vec X, rest)."""
        lifted, units = self.lifting.lifted, self.lifting.units
        order, place = lifted.sum(), np.where(lifted, lifted.cumsum(), self._rest.cumsum()) - 1
        i, j = forms.first, forms.second
        columns = np.where(lifted[j], place[i] * order, order**2) + place[j]
        shape = forms.count, order**2 + self._rest.sum()
        return sparse.csr_array((forms.weights * units[i] * units[j], (forms.rows, columns)), shape)

    @cached_property
    def _rows(self) -> tuple[Any, Array]:
        """The objective and the rows, each divided by its largest entry; and those entries."""
        program = self.lifting.program
        varying = program.objective.where(program.objective.second > 0)
        matrix = self._matrix(Forms.stacked([varying, program.rows]))
        sizes = abs(matrix).max(axis=1).toarray().ravel()
        sizes[sizes == 0] = 1
        return scaled(matrix, 1 / sizes), sizes

    def declare(self) -> cp.Problem:
        """Its constraints are the inequalities, the equalities, and then the atoms' arguments."""
        program, order = self.lifting.program, int(self.lifting.lifted.sum())
        X = cp.Variable((order, order), name="X", symmetric=True)
        entries = cp.vec(X, order="C")
        if self._rest.any():
            entries = cp.hstack([entries, cp.Variable(self._rest.sum(), name="rest")])
        objective, rows = self._rows[0][[0]].toarray()[0], self._rows[0][1:]
        constraints, cones = [], []
        if not program.equality.all():
            constraints.append(cp.Constant(rows[~program.equality], "inequalities") @ entries <= 0)
        if program.equality.any():
            constraints.append(cp.Constant(rows[program.equality], "equalities") @ entries == 0)
        for number, atom in enumerate(program.kept):
            node, u = atom.node, cp.Variable(atom.argument.count, name=f"u{number}")
            argument = self._matrix(atom.argument) / self._unit(atom)
            constraints.append(cp.Constant(argument, f"argument{number}") @ entries == u)
            each: Any = cp.reshape(u, (node.size, -1), order="C") if node.row_shape else u
            if len(node.row_shape) == 2:  # a list, since CVXPY is slow with three axes
                each = [cp.reshape(each[i], node.row_shape, order="C") for i in range(node.size)]
            value = entries[order**2 - 1 + self._rest.cumsum()[atom.values]]
            found = node.cone.function(each, *node.cone.settings)
            cones.append(found <= value if node.curvature > 0 else found >= value)
        cost = cp.Constant(objective, "objective") @ entries
        return cp.Problem(cp.Minimize(cost), [*constraints, *cones, X >> 0, X[0, 0] == 1])

    def _unit(self, atom: ConvexTerm) -> float:
        """That of the argument, for which the atom's value has its own."""
        degree = atom.node.cone.degree
        return self.lifting.units[atom.values[0]] ** (1 / degree) if degree else 1.0

    def unscaled(self) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The objective in the formula's own units, and the constraints."""
        declared = self.declare()
        return self.value(declared.objective.expr), declared.constraints

    def value(self, scaled: Any) -> Any:
        """The formula's objective, from the declared one."""
        objective = self.lifting.program.objective
        return self._rows[1][0] * scaled + objective.weights[objective.second == 0].sum()

    def bound(self, solution: Solution, goal: Goal) -> float:
        """From the duals, whatever they are. Each atom is replaced by a plane below it.

        If that leaves a slope in a variable with no limits, a fan of planes can cancel it.
        """
        for tilt in _TILTS if self.lifting.program.kept else [0]:
            program, y = self._multipliers(solution, tilt)
            if not np.isfinite(y).all():
                break
            if (found := Lagrangian(program, y, self.lifting.units, goal).bound()) > -np.inf:
                return found
        return -np.inf

    def _multipliers(self, solution: Solution, tilt: float) -> tuple[Program, Array]:
        program, units, sizes = self.lifting.program, self.lifting.units, self._rows[1]
        duals, y = iter(solution.duals), np.zeros(program.rows.count)
        for marks in filter(np.any, (~program.equality, program.equality)):
            y[marks] = next(duals) * sizes[0] / sizes[1:][marks]
        slopes = [next(duals) for _ in program.kept]
        for number, (atom, slope) in enumerate(zip(program.kept, slopes, strict=True)):
            weights, width = np.ravel(next(duals)), atom.node.width
            u = solution[f"u{number}"].reshape(-1, width)
            shares = slope.reshape(u.shape) / np.where(weights > 0, weights, np.inf)[:, None]
            if isinstance(atom.node, Elementwise):  # to where it has the slope that the duals ask
                function = atom.node.function
                moves = (atom.node.curvature * shares - function.slope(u)) / function.second(u)
                u = u + np.where(np.abs(moves) < _TILTS[1] * (1 + np.abs(u)), moves, 0)
            fan = [0]
            if tilt:
                require_room(2 * width * len(atom.argument.rows))
                fan += [*tilt * np.eye(width), *-tilt * np.eye(width)]
            planes = [_plane(atom, self._unit(atom), u + move, shares + move) for move in fan]
            program = program.joined(Forms.stacked(planes))
            y = np.append(y, np.tile(weights * sizes[0] / units[atom.values] / len(fan), len(fan)))
        return program, y

    def split(self, solution: Solution) -> tuple[int, float] | None:
        """The coordinate of x in whose products X is farthest from zzᵀ, and where to cut it."""
        lifting, X, program = self.lifting, solution["X"], self.lifting.program
        index = np.flatnonzero(lifting.lifted)
        matrix, sizes = self._rows
        count = 1 + lifting.stated
        y = np.append(1, self._multipliers(solution, 0)[1])[:count] * sizes[:count] / sizes[0]
        used = ((np.abs(y) + 1e-3) @ abs(matrix[:count]))[: X.size]  # by the rows that bind
        errors = np.abs(X - np.outer(X[0], X[0])) * (used.reshape(X.shape) + 1e-6)
        lower, upper = program.lower[index], program.upper[index]
        spread = np.sqrt(np.abs(X.diagonal() - X[0] ** 2))
        scores = (errors + errors.T).sum(axis=1) * spread * (lifting.spans[index] > 0)
        best = int(np.argmax(scores))
        if not scores[best] > 0:
            return None
        mean, middle = X[0, best] * lifting.units[index[best]], (lower[best] + upper[best]) / 2
        cut = (np.clip(mean, lower[best], upper[best]) + middle) / 2
        return index[best] - 1, cut + program.origin[index[best]]

    def roundings(
        self, solution: Solution, rng: np.random.Generator, count: int
    ) -> Iterator[Array]:
        """Values of x: the mean moved along X's leading directions, and then along random ones."""
        lifting, X, centre = self.lifting, solution["X"], self.lifting.program.centre
        values, vectors = np.linalg.eigh(X[1:, 1:] - np.outer(X[0, 1:], X[0, 1:]))
        root, index = (vectors * np.sqrt(values.clip(0)))[:, ::-1], np.flatnonzero(lifting.lifted)
        for draw in range(count):
            z = np.zeros(len(lifting.lifted))
            z[self._rest] = solution.values.get("rest", 0)
            mix = rng.standard_normal(len(root)) if draw > 1 else np.eye(1, len(root))[0]
            move = root @ mix * (-1) ** draw
            z[index[1:]] = X[0, 1:] + move * np.linalg.norm(root) / (np.linalg.norm(move) or 1)
            x = centre + (z * lifting.units)[1 : 1 + len(centre)]
            for gram in lifting.grams:
                own = np.searchsorted(index, 1 + gram[:, 0])
                values, vectors = np.linalg.eigh(X[np.ix_(own, own)])
                factor = (vectors * np.sqrt(values.clip(0)))[:, ::-1]
                shape = len(factor), gram.shape[1]
                x[gram] = factor @ (rng.standard_normal(shape) if draw > 1 else np.eye(*shape))
            yield x


def _plane(atom: ConvexTerm, unit: float, u: Array, shares: Array) -> Forms:
    """Rows ≤ 0 which say that the atom's value is beyond its tangent, or its supporting plane."""
    node, shape = atom.node, (atom.node.size, *atom.node.row_shape)
    if isinstance(node, Kink):
        slopes, offsets = node.project(shares.reshape(shape)), np.zeros(node.size)
    else:
        u = unit * u.reshape(shape)
        if not node.row_shape:  # a solver may end just outside the domain
            u = np.where(np.isfinite(node.of(u) + node.gradient(u)), u, 1e-12 * unit)
        slopes = node.gradient(u)
        offsets = node.of(u) - (slopes * u).reshape(node.size, -1).sum(axis=1)
    rows = np.arange(node.size)
    mixing = sparse.csr_array((slopes.ravel(), (rows.repeat(node.width), np.arange(slopes.size))))
    value = Forms(node.size, rows, 0 * rows, atom.values, -np.ones(node.size))
    plane = Forms.added([atom.argument.mixed(mixing), Forms.affine(offsets[:, None]), value])
    return plane if node.curvature > 0 else -plane
