"""From a model and a quadratic to a subproblem in numbers near 1, and from its answer back."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dsygv, dtrtri

from ..._modeling.checks import Array
from ..._modeling.linalg import dense
from ..._modeling.result import Status
from ..._solvers.choice import Auto
from ..._solvers.cones import CONE_NAMES
from ..._solvers.log import SolveLog
from ..graph.adjoints import Adjoint
from ..graph.derivatives import row_lengths, scaled, stacked
from ..graph.kinks import Kink, Norm, Spectral
from ..graph.nodes import Constant
from ..graph.printing import show
from ..graph.smooth import FUNCTIONS
from .curvature import Quadratic
from .model import MAXIMUM, Model
from .polish import Polished, towards_newton
from .subproblem import DerivedStep, Layout

_DEAREST = 1e2  # the greatest cost of a slack that a solver is shown
_IDLE = 1e5  # the slack of a row that no step can meet, in lengths of a gradient step


@dataclass(frozen=True, eq=False)
class Task:
    """min f̂ + ``quadratic``(Δ/``units``), s.t. ĉ ≤ ``targets``, within the formula's bounds.

    A row with a finite one of the ``penalties`` is *elastic*: it may be broken at that rate.
    ``level`` is the size of the slope that drives the step, and ``gradient`` the objective's.
    Δ stays between ``lower`` and ``upper``.
    """

    model: Model
    quadratic: Quadratic
    units: Array
    level: float
    gradient: Array
    lower: Array
    upper: Array
    targets: Array
    penalties: Array | None = None


@dataclass(frozen=True, eq=False)
class Direction:
    """A step's answer: Δ, the change in the model's ``rows``, and their ``duals``.

    ``held`` is −1 or 1 for each coordinate that its lower or upper bound holds.
    """

    move: Array
    rows: Array
    duals: Array
    held: Array
    status: Status


class StepBuilder:
    """Poses the steps for the log's solver, and has them solved. Only ``"auto"`` is polished."""

    def __init__(self, log: SolveLog) -> None:
        self.log, self.is_auto = log, isinstance(log.solver, Auto)
        self.solver = Polished(**log.solver.limits()) if self.is_auto else log.solver  # type: ignore[attr-defined]
        self._refusals: dict[str, str | None] = {}

    def refusal(self, kind: str) -> str | None:
        if kind not in self._refusals:
            self._refusals[kind] = None if self.is_auto else self.solver.refusal(_specimen(kind))
        return self._refusals[kind]

    def lacks(self, kind: str) -> bool:
        return kind != "LP" and self.refusal(kind) is not None

    def substitution(self, node: Any, kind: str) -> str:
        """The note for an atom whose cone the solver lacks."""
        text = f"the step differs, since {self.solver.name} lacks {CONE_NAMES[kind]}"
        return (
            f"{text}: it takes the expansion of {show(node.source[0], depth=2)}"
            if node.source
            else text
        )

    def solve(self, task: Task, quiet: bool = False, newton: bool = False) -> Direction | Status:
        """If ``quiet``, a failure is an answer, and is not noted.

        With ``newton``, the answer is carried on towards the step of the exact Hessian.
        """
        is_qp = all(each.cone is MAXIMUM for each in task.model.kept)
        posed = _Posed(task, is_diagonal=not (is_qp and self.log.is_free))
        step = posed.step
        solution = self.log.solve(step, self.solver, quiet)
        if not solution.values:
            return solution.status
        x, y, qp = solution["x"], step.multipliers(solution), step._matrices
        if y is None:  # a solver of the user's need give no duals, and then gets only QPs
            self._refusals |= dict.fromkeys(("SOC", "EXP", "PSD"), "it gives no duals")
        if y is None or not np.isfinite(y).all():
            return Status.FAILED
        if newton and qp and solution.status.ok and task.quadratic.exact is not None:
            x, y = towards_newton(qp, posed.exact, x, y)
        return posed.direction(x, y, solution.status)


@cache
def _specimen(kind: str) -> DerivedStep:
    """The least step that needs a cone, to ask a solver about."""
    cone, shape = {
        "QP": (None, ()),
        "SOC": (Norm.cone, (1, 2)),
        "EXP": (FUNCTIONS["exp"].cone, (1,)),
        "PSD": (Spectral(Constant(np.zeros((1, 2, 2)))).cone, (1, 2, 2)),
    }[kind]
    height = 1 + (cone is not None) * (int(np.prod(shape)) + 1)
    layout = Layout(0, 0, ((cone, 1, shape),) if cone else ())
    return DerivedStep(np.ones(1), np.ones((height, 1)), np.zeros(height), layout)


def _whitened(task: Task, slopes: Any, is_diagonal: bool) -> tuple[Any, Any]:
    """A basis T for Δ/units in which the quadratic and the rows are well conditioned, and TᵀBT.

    First-order solvers need that, and it frees the step of the variables' units. CVXPY compiles a
    step only once if TᵀBT ``is_diagonal``.
    """
    matrix, lengths = task.quadratic.matrix, row_lengths(slopes)
    rows = scaled(slopes, 1 / np.where(lengths, lengths, 1))
    share = task.level * min(1, len(task.units) / max(len(lengths), 1))
    if sparse.issparse(matrix):
        basis = 1 / np.sqrt(matrix.diagonal() + share * row_lengths(rows.T) ** 2)
        return sparse.diags_array(basis, format="csr"), scaled(matrix, basis, basis)
    metric = matrix + share * dense(rows.T @ rows)
    scale = 1 / np.sqrt(metric.diagonal())
    metric = scaled(metric, scale, scale) + 1e-14 * len(scale) * np.eye(len(scale))
    if not is_diagonal:  # Cholesky's factor of the metric costs far less than eigenvectors
        root, failed = dpotrf(metric)
        if failed:
            raise FloatingPointError
        basis = scale[:, None] * dtrtri(root)[0]
        return basis, basis.T @ matrix @ basis
    values, vectors, failed = dsygv(scaled(matrix, scale, scale), metric)
    if failed:
        raise FloatingPointError
    return scale[:, None] * vectors, np.maximum(values, 1e-15)


class _Posed:
    """The ``step`` of a task. Its variables are the whitened Δ, the atoms' changes, and slacks."""

    def __init__(self, task: Task, is_diagonal: bool) -> None:
        self.task, model = task, task.model
        size, count = len(task.units), len(model.constraints)
        self.lows, self.highs = (np.isfinite(b).nonzero()[0] for b in (task.lower, task.upper))
        bounded, height = np.concatenate([self.lows, self.highs]), len(model.values)
        signs = np.repeat([-1.0, 1.0], [len(self.lows), len(self.highs)])
        is_dense = isinstance(task.quadratic.matrix, np.ndarray)
        edges = Adjoint(np.arange(len(signs)), bounded, signs).matrix(len(signs), size, is_dense)
        moves = dense(model.slopes[:, :size]) if is_dense else model.slopes[:, :size]
        moves = scaled(stacked([moves, edges]), None, task.units)
        offsets = np.concatenate([model.values, task.lower[self.lows], -task.upper[self.highs]])
        offsets[0], offsets[1 : count + 1] = 0, offsets[1 : count + 1] - task.targets
        equal = model.point.formula.equality[model.constraints]

        # The step is about ``extent`` long: that of a gradient step, or that which mends a row.
        basis, curvature = _whitened(task, moves[1:], is_diagonal)
        moves, own = moves @ basis, offsets[1 : count + 1]
        lengths = row_lengths(moves)
        divisors = np.where(lengths, lengths, np.inf)[1 : count + 1]
        broken = np.where(equal, np.abs(own), own) / divisors
        slope = task.gradient * task.units @ basis
        extent = max(np.sqrt(slope @ slope), min(broken.max(initial=0), np.sqrt(task.level)))
        extent = max(extent, 1e-12 * np.sqrt(task.level), np.sqrt(task.level) * bool(model.kept))
        self.basis, self.level = basis * extent, extent**2
        moves, lengths = moves * extent, lengths * extent

        extra, costs, atoms, common = self._atoms(offsets, lengths)
        extra, costs, slacks = self._elastic(extra, costs, equal, lengths, offsets)
        if (excess := costs.max(initial=0) / self.level / _DEAREST) > 1:
            self.level, curvature = self.level * excess, curvature / excess
        width, total = len(costs), len(offsets) + len(common) + slacks
        offsets = np.concatenate([offsets, [rest for rest, _ in common], np.zeros(slacks)])
        is_dense = is_dense and (width <= 2 * size + 16)
        padding = (np.zeros if is_dense else sparse.csr_array)((total - moves.shape[0], size))
        slopes = stacked([stacked([moves, padding]), extra.matrix(total, width, is_dense)], 1)

        # Linear rows get length 1. An atom's rows share one factor, by its homogeneity.
        lengths = row_lengths(slopes)
        lengths = np.where(lengths, lengths, np.where(offsets, np.abs(offsets), 1))
        self.factors = 1 / lengths
        is_equal, in_cone = np.zeros((2, total), dtype=bool)
        is_equal[1 : count + 1], in_cone[0] = equal, True
        for rows, factors in atoms:
            self.factors[rows], in_cone[rows] = factors, True
        self.factors[0] = 1 / self.level
        parts: list[Any] = [[0], is_equal.nonzero()[0], (~is_equal & ~in_cone).nonzero()[0]]
        self.order = np.concatenate([*parts, *(rows for rows, _ in atoms)]).astype(int)
        slopes = scaled(slopes, self.factors)[self.order]
        linear = np.concatenate([task.quadratic.linear @ self.basis, costs]) / self.level
        if is_dense:
            slopes[0] += linear
        else:
            slopes = stacked([slopes[:1] + linear[None], slopes[1:]])
        if curvature.ndim == 1 or is_dense:
            curvature = np.pad(curvature, (0, width)) if width else curvature
        else:
            curvature = sparse.block_diag([curvature, sparse.csr_array((width, width))], "csc")
        offsets = (offsets * self.factors)[self.order]
        # A row out of all reach is made idle: it spoils a solver's scaling, and PIQP prints.
        self.idle = (offsets < -_IDLE) & (~is_equal & ~in_cone)[self.order]
        if self.idle.any():
            slopes, offsets = scaled(slopes, 1.0 - self.idle), np.where(self.idle, -1, offsets)
        if not np.isfinite(slopes.sum() + offsets.sum()):
            raise FloatingPointError
        curved = [each for each in model.kept if each.cone is not MAXIMUM]
        cones = tuple((each.cone, each.node.curvature, each.shape) for each in curved)
        layout = Layout(len(parts[1]), len(parts[2]), cones)
        self.step, self.height = DerivedStep(curvature, slopes, offsets, layout), height

    @property
    def exact(self) -> Any:
        """The step's curvature, had it not been made convex."""
        matrix = self.basis.T @ self.task.quadratic.exact @ self.basis / self.level
        width = self.step.slopes.shape[1] - matrix.shape[0]
        if not sparse.issparse(self.step.slopes):
            return np.pad(matrix, (0, width))
        return sparse.block_diag([matrix, sparse.csr_array((width, width))], "csc")

    def _atoms(self, offsets: Array, lengths: Array) -> tuple[Adjoint, Array, list[Any], list[Any]]:
        """Columns for the kept atoms' changes τ, in units that follow their arguments'.

        A maximum becomes the rows piece − τ ≤ 0, in ``offsets``. A cone gets rows for its value.
        """
        model, size = self.task.model, len(self.task.units)
        changes = model.slopes[:, size:]
        self.sizes, parts, atoms = np.ones(changes.shape[1]), [], []
        common: list[Any] = []
        for kept in reversed(model.kept):
            columns = np.arange(kept.columns.start, kept.columns.stop) - size
            rows, at_rest = np.arange(kept.rows.start, kept.rows.stop), kept.at_rest
            radius = lengths[rows] + abs(changes[kept.rows]) @ self.sizes
            degree, width = kept.cone.degree, len(rows) // len(columns)
            if not isinstance(kept.node, Kink):
                radius = radius + np.abs(offsets[rows])
            radius = radius.reshape(-1, width).max(axis=1)
            radius = np.where(radius, radius, 1.0) if degree else np.ones(len(radius))
            self.sizes[columns] = radius ** (degree or 1)
            if kept.cone is MAXIMUM:
                offsets[rows] -= at_rest.repeat(width)
                parts.append(Adjoint(rows, columns.repeat(width), -radius.repeat(width)))
                continue
            values = len(offsets) + len(common) + np.arange(len(columns))
            common += list(zip(at_rest, columns, strict=True))
            parts.append(Adjoint(values, columns, self.sizes[columns]))
            factors = 1 / np.r_[radius.repeat(width), self.sizes[columns]]
            atoms.append((np.r_[rows, values], factors))
        if model.kept:
            parts.append(Adjoint.of(scaled(changes, None, self.sizes)))
        self._rows = len(offsets) + len(common)
        return Adjoint.joined(parts), np.zeros(len(self.sizes)), atoms[::-1], common

    def _elastic(
        self, extra: Adjoint, costs: Array, equal: Array, lengths: Array, offsets: Array
    ) -> tuple[Adjoint, Array, int]:
        """Columns for slacks s ≥ 0: a row becomes c − s, and an equality c − s + s′."""
        if (penalties := self.task.penalties) is None:
            return extra, costs, 0
        loose = np.isfinite(penalties)
        rows = np.concatenate([loose.nonzero()[0], (loose & equal).nonzero()[0]])
        signs = np.where(np.arange(len(rows)) < loose.sum(), -1.0, 1.0)
        sizes, columns = (lengths + np.abs(offsets))[rows + 1], len(costs) + np.arange(len(rows))
        sizes[sizes == 0] = 1
        floors = Adjoint(self._rows + np.arange(len(rows)), columns, -np.ones(len(rows)))
        extra = Adjoint.joined([extra, Adjoint(rows + 1, columns, signs * sizes), floors])
        return extra, np.concatenate([costs, penalties[rows] * sizes]), len(rows)

    def direction(self, x: Array, y: Array, status: Status) -> Direction:
        task, model, size = self.task, self.task.model, len(self.task.units)
        duals = np.zeros(len(self.factors))
        duals[self.order[1:]] = y * ~self.idle[1:]
        duals *= self.factors * self.level
        held, edges = np.zeros(size), duals[self.height :]
        held[self.lows[edges[: len(self.lows)] > 0]] = -1
        held[self.highs[edges[len(self.lows) :][: len(self.highs)] > 0]] = 1
        move = (self.basis @ x[:size] * task.units).clip(task.lower, task.upper)
        changes = np.concatenate([move, x[size:][: len(self.sizes)] * self.sizes])
        for kept in reversed(model.kept):  # a solver's bound on an atom need not be tight
            if isinstance(kept.node, Kink):
                rows = model.values[kept.rows] + model.slopes[kept.rows] @ changes
                rows = rows.reshape(kept.shape)
                value = rows.max(axis=1) if kept.cone is MAXIMUM else kept.node.of(rows)
                changes[kept.columns] = value - kept.at_rest
        return Direction(move, model.slopes @ changes, duals[: self.height], held, status)
