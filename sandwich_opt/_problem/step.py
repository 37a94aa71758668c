"""A derived step, frozen into arrays: what solvers, ``record``, replay and export see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .._modeling.subproblem import Subproblem
from .rules import Kept, Model
from .seeds import Seed, require_room

_DENSE_ENTRIES = 60_000  # up to here, a step's data are CVXPY parameters


@dataclass(frozen=True)
class _Atom:
    """A ``Kept`` without its data. The mix is in bytes, so that equal layouts compare equal."""

    mix: tuple[bytes, bytes, bytes]
    function: Callable[..., Any]
    settings: tuple[Any, ...]
    args: tuple[tuple["_Sum", tuple[int, ...]], ...]


@dataclass(frozen=True)
class _Sum:
    """A ``Model`` without its data: where its rows of slopes and offsets begin, if it has any."""

    count: int
    slopes: int | None
    offsets: int | None
    atoms: tuple[_Atom, ...]


@dataclass(frozen=True)
class Layout:
    objective: _Sum
    prices: _Sum
    inequalities: tuple[_Sum, ...]
    equalities: tuple[_Sum, ...]
    penalised: tuple[_Sum, ...]

    def __repr__(self) -> str:
        counts = (len(self.inequalities) + len(self.equalities), len(self.penalised))
        return "{} constraints and {} penalised".format(*counts)


@dataclass(frozen=True, eq=False, repr=False)
class DerivedStep(Subproblem):
    """The convex step that ``Problem`` derives from a formula.

    Every affine piece is some rows of ``slopes`` times the step x, plus some of ``offsets``.
    ``layout`` says which convex atoms they go into. The objective includes the proximal term.
    ``stiffness`` adds that much of ‖x‖², which a first-order solver may need to finish.
    """

    slopes: Any
    offsets: Array
    layout: Layout
    stiffness: float = 0.0

    latex = (
        r"\min_{x,\ s\ge0}\ \hat f(x) + \mu\|Rx\|^2 + \text{prices}^\top s \quad\text{s.t.}\quad"
        r"\hat g_j(x) \le s_j,\ \text{the convex constraints},\ \text{the tangent spaces}"
    )

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if sparse.issparse(self.slopes) else ("slopes", "offsets")

    def _advice(self, backend: str) -> dict[str, Any]:
        if backend == "CLARABEL":  # its other factorisation is far slower on dense cones
            return {"direct_solve_method": "qdldl"} if self.slopes.shape[1] < 300 else {}
        functions = {atom.function for atom in self.layout.objective.atoms}
        if backend == "SCS" and _proximal in functions and not sparse.issparse(self.slopes):
            return {"normalize": False}  # the step is whitened already
        kinked = bool(functions & {cp.max, cp.abs, cp.maximum})
        if backend == "OSQP" and _proximal in functions and (kinked or functions == {_proximal}):
            # The step is scaled already, and near a solution an adaptive ρ runs away. Polishing
            # prints unless some row is active, as one of a kink always is.
            return {"adaptive_rho": False, "rho": 1.0, "polishing": kinked}
        return {}

    def declare(self) -> cp.Problem:
        objective, constraints = self.over(cp.Variable(self.slopes.shape[1], name="x"))
        return cp.Problem(cp.Minimize(objective), constraints)

    def over(
        self, x: cp.Expression, breaches: Any = None
    ) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The objective and the constraints, for any affine expression as the step."""
        layout = self.layout
        objective = cp.sum(self._sum(layout.objective, x))
        if self.stiffness:
            objective += self.stiffness * cp.sum_squares(x)
        constraints = [self._rows(each, x) <= 0 for each in layout.inequalities]
        constraints += [self._sum(each, x) == 0 for each in layout.equalities]
        if layout.penalised:
            excess = cp.Variable(len(layout.penalised), name="excess")
            excess.value = breaches
            objective += self._sum(layout.prices, x) @ excess
            constraints += [self._rows(g, x) <= excess[j] for j, g in enumerate(layout.penalised)]
            constraints += [excess >= 0]
        return objective, constraints

    def _rows(self, part: _Sum, x: cp.Expression) -> cp.Expression:
        """The rows of a maximum, which a constraint can bound one by one."""
        if part.slopes is None and [atom.function for atom in part.atoms] == [cp.max]:
            return self._sum(part.atoms[0].args[0][0], x) + self._sum(replace(part, atoms=()), x)
        return self._sum(part, x)

    def _sum(self, part: _Sum, x: cp.Expression) -> cp.Expression:
        terms: list[Any] = [self._atom(atom, part.count, x) for atom in part.atoms]
        if part.slopes is not None:
            terms.append(self.slopes[part.slopes : part.slopes + part.count] @ x)
        if part.offsets is not None:
            terms.append(self.offsets[part.offsets : part.offsets + part.count])
        total: Any = sum(terms[1:], terms[0]) if terms else np.zeros(part.count)
        return cp.Expression.cast_to_const(total)

    def _atom(self, atom: _Atom, count: int, x: cp.Expression) -> cp.Expression:
        args = [_shaped(self._sum(part, x), shape) for part, shape in atom.args]
        values = atom.function(*args, *atom.settings)
        if not values.is_dcp():  # the atom is monotone only for its true argument's sign
            values = atom.function(*map(_clipped, args), *atom.settings)
        values = _shaped(values, (values.size,))
        rows, entries = (np.frombuffer(each, int) for each in atom.mix[:2])
        weights = np.frombuffer(atom.mix[2])
        if count == values.size == len(rows) and (rows == entries).all() and (weights == 1).all():
            return values
        return Seed(count, rows, entries, weights).matrix(values.size) @ values


def _shaped(expression: Any, shape: tuple[int, ...]) -> Any:
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")


def _clipped(arg: cp.Expression) -> cp.Expression:
    return arg if arg.is_affine() else cp.pos(arg) if arg.is_convex() else -cp.pos(-arg)


def _row_squares(rows: cp.Expression) -> cp.Expression:
    return cp.sum_squares(rows) if rows.ndim == 1 else cp.square(cp.pnorm(rows, 2, axis=1))


def _proximal(move: cp.Expression) -> cp.Expression:
    return cp.sum_squares(move)


def proximal(root: Any) -> Kept:
    """‖root·Δ‖², as an atom."""
    move = Model(np.zeros(root.shape[0]), [Seed.of(root)])
    return Kept(Seed.picking(0), _proximal, (), [move], [move.offset.shape])


class Freezer:
    """Gathers models of a step of ``size`` numbers into one matrix and one vector."""

    def __init__(self, size: int) -> None:
        self._size, self._height = size, 0
        self._slopes: list[tuple[Array, Array, Array]] = []
        self._offsets: list[Array] = []
        self._length = 0

    def add(self, model: Model) -> _Sum:
        slopes = offsets = None
        if model.slopes:
            slopes, self._height = self._height, self._height + len(model.offset)
            self._slopes += [(s.rows + slopes, s.entries, s.weights) for s in model.slopes]
        if model.slopes or model.offset.any():
            offsets, self._length = self._length, self._length + len(model.offset)
            self._offsets.append(model.offset)
        return _Sum(len(model.offset), slopes, offsets, tuple(map(self._atom, model.kept)))

    def _atom(self, kept: Kept) -> _Atom:
        kept = self._grouped(kept)
        rows, entries = (each.astype(int).tobytes() for each in (kept.mix.rows, kept.mix.entries))
        args = tuple(zip(map(self.add, kept.args), kept.shapes, strict=True))
        return _Atom(
            (rows, entries, kept.mix.weights.tobytes()), kept.function, kept.settings, args
        )

    def _grouped(self, kept: Kept) -> Kept:
        """Squares that are only added up need one cone for each sum, and few rows in it."""
        mix, (model, *_) = kept.mix, kept.args
        if kept.function.__name__.lower()[:5] != "power" or kept.settings[0] != 2:
            return kept
        rows, count = np.unique(mix.rows), len(model.offset)
        in_blocks = len(mix) == count and np.array_equal(mix.rows, rows.repeat(count // len(rows)))
        if not (in_blocks and (mix.entries == np.arange(count)).all() and len(rows) < count):
            return kept
        mix = Seed(mix.count, rows, np.arange(len(rows)), mix.weights[: len(rows)])
        if len(rows) > 1:
            return Kept(mix, _row_squares, (), [model], [(len(rows), count // len(rows))])
        stored = sum(map(len, model.slopes))
        if not model.kept and count > self._size + 1 and 2 * stored > self._size**2:
            model = _compressed(model, self._size)
        return Kept(mix, _row_squares, (), [model], [model.offset.shape])

    def freeze(self, layout: Layout, whiten: bool = True) -> tuple[DerivedStep, Any]:
        """The step, and the matrix T for which its solution x means Δ = Tx.

        T makes the columns of the slopes orthonormal, or at least of one length. First-order
        solvers need that, and it frees the step of the variables' units.
        """
        parts = self._slopes or [(np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0))]
        seed = Seed(max(self._height, 1), *map(np.concatenate, zip(*parts, strict=True)))
        require_room(len(seed))
        offsets, entries = np.concatenate([np.zeros(0), *self._offsets]), seed.count * self._size
        if not (np.isfinite(seed.weights).all() and np.isfinite(offsets).all()):
            raise FloatingPointError
        thin = not whiten or entries > max(_DENSE_ENTRIES, 2 * len(seed))
        slopes: Any = seed.matrix(self._size) if thin else seed.dense(self._size)
        lengths = np.sqrt((slopes**2).sum(axis=0))
        factors = 1 / np.where(whiten & (lengths > 0), lengths, 1)
        if thin:
            basis = sparse.diags_array(factors)
            return DerivedStep(sparse.csr_array(slopes @ basis), offsets, layout), basis
        slopes *= factors
        values, vectors = np.linalg.eigh(slopes.T @ slopes)
        turn = vectors / np.sqrt(np.maximum(values, 1e-14)) @ vectors.T
        turn *= np.sqrt(seed.count / self._size)
        return DerivedStep(slopes @ turn, offsets, layout), factors[:, None] * turn


def _compressed(model: Model, size: int) -> Model:
    """‖AΔ + b‖ = ‖R(Δ, 1)‖, where [A b] = QR."""
    require_room(len(model.offset) * size)
    slopes = sum(seed.dense(size) for seed in model.slopes)
    root: Any = np.linalg.qr(np.column_stack([slopes, model.offset]), mode="r")
    return Model(root[:, -1], [Seed.of(root[:, :-1])])
