"""The search for descent along the active rows. Whatever it finds, the formula's values confirm."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Point
from ..graph.kinks import Hinge, Kink, Norm
from ..graph.nodes import Node
from ..graph.own import Reweighted
from ..graph.smooth import Atom, Elementwise
from ..step.active import ActiveSet
from ..step.work import DENSE_SIZE
from .examination import Examination
from .magnitudes import round_off
from .residuals import DIFFERENCE, lagrangian_gradient, random_move
from .units import VOID, by_variable

_KRYLOV = 12  # Hessian products that a large formula gets
_PROJECTED = 2000  # active rows up to which it gets a projection on them
_GUARD = 1e3  # the price of breaking a row by one unit, in the objective's variation
_CORRECTIONS = 3  # back to the active rows, each by the normals at the point itself
_HALVINGS = 30  # of a step that gains more than its slope promised
_POSITIVE = 1e-6  # an eigenvalue, beside the diagonal, that is surely not of a saddle
_SOFT = 1e-3  # one that may be a narrow valley's, whose bend spoils Newton's decrement
_FLAT = 1e-13  # one that round-off may have made
_NUDGES = (1e-1, 1e-2, 1e-3)  # in units
_EDGES = 200  # that are followed from a concave kink, the steepest first
_TIE = 1e-6  # pieces of a kink that are this near, in units, tie


class Search:
    """The Lagrangian's Hessian along the active rows is ``values`` on the ``vectors``.

    Those are in a ``metric`` that gives it a diagonal of about 1.
    """

    def __init__(self, exam: Examination) -> None:
        self.exam, self.point, self.negligible = exam, exam.point, exam.negligible
        scaling, y = exam.scaling, exam.multipliers.rows
        self.units = _telling_units(exam)
        stiffness = scaling.curvatures * (self.units / exam.units) ** 2 + exam.negligible / exam.tol
        self.metric = self.units / np.sqrt(np.where(stiffness, stiffness, 1))
        self.held = exam.held
        self.active = self._active_set()
        basis, images = self._subspace()
        self.values, vectors = np.linalg.eigh(basis.T @ images)
        self.vectors = basis @ vectors
        # A row with no multiplier has no penalty, and breaking it would look like descent.
        price = _GUARD * (exam.level or 1.0) / np.maximum(scaling.sizes, 1e-300)
        self.penalties = np.where(exam.formula.of_origin("manifold"), 0, 2 * np.abs(y) + price)

    def _active_set(self) -> ActiveSet:
        exam, point = self.exam, self.point
        if exam.derivatives is not None:
            normals = exam.derivatives.normals
            return ActiveSet(point, exam.multipliers, self.metric * ~self.held, normals)
        if exam.formula.has_kinks:  # exact zeros are a penalty's doing, and need no projection
            self.held = self.held | (point.x == 0) & exam.point.x.any()
        found = ActiveSet(point, exam.multipliers, self.metric * ~self.held)
        if found.count > _PROJECTED or not (exam.multipliers.rows.any() or exam.multipliers.kinks):
            found.rows, found.count = [], 0
        return found

    def _along(self, direction: Array) -> Array:
        if self.exam.derivatives is None:  # then manifolds have no rows
            direction = self.exam.formula.variables.tangent(self.point.x, direction.copy())
        return self.active.along(direction)

    def _product(self, direction: Array) -> Array:
        """The Hessian times a direction, in the metric."""
        exam, move = self.exam, (direction.T * self.metric).T
        if exam.derivatives is not None:
            return ((exam.derivatives.hessian @ move).T * self.metric).T
        length = DIFFERENCE / np.abs(move / self.units).max()
        x = exam.formula.variables.retract(self.point.x + length * move)
        near = Point(exam.formula, x).using(dict(exam.frozen.multipliers))
        change = lagrangian_gradient(near, exam.multipliers.rows) - exam.gradient
        return np.where(np.isfinite(change), change * self.metric / length, 0)

    def _subspace(self) -> tuple[Array, Array]:
        """An orthonormal basis of all the moves or of a Krylov space, and the Hessian times it."""
        size, exam = len(self.metric), self.exam
        if exam.derivatives is not None and size <= DENSE_SIZE:
            shares, vectors = np.linalg.eigh(self._along(np.eye(size)))
            basis = vectors[:, shares > 0.5]
            return basis, self._product(basis)
        (basis, images), count = np.zeros((2, _KRYLOV, size)), 0
        queue = [exam.gradient * self.metric, exam.rng.standard_normal(size)]
        while queue and count < _KRYLOV:
            given = queue.pop(0)
            vector = self._along(given)
            for _ in range(2):  # Gram-Schmidt, twice for its accuracy
                vector = vector - basis[:count] @ vector @ basis[:count]
            if (length := np.linalg.norm(vector)) > 1e-8 * np.linalg.norm(given):
                basis[count] = vector / length
                images[count] = self._product(basis[count])
                queue.append(images[count])
                count += 1
        return basis[:count].T, images[:count].T

    def _trial(self, move: Array) -> tuple[float, Point]:
        """The gain from a move, less the price of what it breaks, and where it leads."""
        point = self.point
        trial = point.moved(point.x + move)
        for _ in range(_CORRECTIONS if self.active.count else 0):
            trial = point.moved(trial.x + self.active.correction(trial, move))
        if not trial.is_finite:
            return -np.inf, trial
        broken = np.maximum(trial.violations - point.violations - self.exam.row_noise, 0)
        gain = point.objective - trial.objective - self.penalties[broken > 0] @ broken[broken > 0]
        gain -= self.exam.residuals.gap
        return (gain - round_off(trial)[0] if gain > 0 else gain), trial

    def finds_slope(self) -> bool:
        """Whether Newton's direction, or the slope where there is no curvature, really descends.

        Each is followed until its slope promises four times a negligible gain. A parabola keeps
        half of that promise just if its whole decrement is as large, so no units can fool the test.
        """
        slopes = self.vectors.T @ (self.exam.gradient * self.metric)
        is_flat = np.abs(self.values) <= _FLAT
        newton = -slopes / np.where(is_flat, np.inf, np.abs(self.values))
        worthwhile = [newton] if -slopes @ newton > self.negligible else []
        for direction in [*worthwhile, -slopes * is_flat]:
            if not (slope := -slopes @ direction) > 0:
                continue
            move = self._move(direction) * 4 * self.negligible / slope
            for _ in range(_HALVINGS):  # a gain far from the promise would be another valley's
                gain = self._trial(move)[0]
                if not gain > 8 * self.negligible:
                    break
                move /= 2
            if gain > self.negligible:
                return True
        return len(slopes) > 1 and self.values[0] < _SOFT and self._valley_descends(slopes)

    def _valley_descends(self, slopes: Array) -> bool:
        """Along the softest direction. Its valley may bend, so chord steps keep to the floor."""
        steps, stiffness = np.zeros(len(self.values)), self.values[1:].clip(_POSITIVE)
        longest = _NUDGES[0] / np.abs(self.metric * self.vectors[:, 0] / self.units).max()
        if np.abs(slopes).max() * longest < 4 * self.negligible:
            return False
        steps[1:] = -slopes[1:] / stiffness
        steps[0] = np.clip(-4 * self.negligible / self._slopes(steps)[0], -longest, longest)
        for _ in range(_CORRECTIONS):
            steps[1:] -= self._slopes(steps)[1:] / stiffness
        return self._trial(self._move(np.nan_to_num(steps)))[0] > self.negligible

    def _move(self, steps: Array) -> Array:
        return self.metric * (self.vectors @ steps)

    def _slopes(self, steps: Array) -> Array:
        """The Lagrangian's along the ``vectors``, after these steps along them."""
        at = self.point.moved(self.point.x + self._move(steps))
        at = at.using(dict(self.exam.frozen.multipliers))
        return self.vectors.T @ (lagrangian_gradient(at, self.exam.multipliers.rows) * self.metric)

    def lower_point(self) -> Point | None:
        """One that shows the stationary point to be a saddle."""
        for move in self._probes():
            gain, trial = max(self._trial(move), self._trial(-move), key=lambda pair: pair[0])
            if gain > self.negligible:
                return trial
        return None

    def _nudges(self, direction: Array) -> Iterator[Array]:
        if longest := np.abs(direction / self.units).max():
            yield from (length / longest * direction for length in _NUDGES)

    def _probes(self) -> Iterator[Array]:
        exam, values, vectors = self.exam, self.values, self.metric[:, None] * self.vectors
        if len(values) and values[0] < -_POSITIVE:
            # Far from the origin the units are too long, so go on until no gain could count.
            move = next(self._nudges(vectors[:, 0]))
            for _ in range(_HALVINGS):
                yield move
                if -values[0] * np.sum((move / self.metric) ** 2) < 32 * self.negligible:
                    break
                move = move / 4
        has_tie = _has_concave_tie(exam)
        is_doubtful = (values < _POSITIVE) | has_tie
        mixture = vectors[:, is_doubtful] @ exam.rng.standard_normal(is_doubtful.sum())
        leaves = np.where(mixture < 0, exam.formula.lower, exam.formula.upper) == self.point.x
        yield from self._nudges(np.where(leaves, -mixture, mixture))
        for edge in islice(self._edges(), _EDGES if has_tie else 0):
            yield from self._nudges(edge)
        for index in exam.rng.permutation(len(self.units))[: _EDGES if has_tie else 0]:
            yield _NUDGES[-1] * self.units * (np.arange(len(self.units)) == index)  # as in ℓ1 − ℓ∞

    def _edges(self) -> Iterator[Array]:
        """The moves that leave one active row or bound. Along each, another piece may take over."""
        exam, active = self.exam, self.active
        lengths = [node for node in exam.formula.nodes if isinstance(node, Hinge | Norm)]
        at_zero = {n: (n.slopes(exam.at).T * (n.of(n.rows(exam.at)) != 0)).T for n in lengths}
        gradient = exam.at.using(exam.at.multipliers | at_zero).gradient(exam.multipliers.rows)
        held = np.flatnonzero(self.held)
        slopes = np.append(active.shares(gradient)[0], gradient[held] * self.metric[held])
        for index in np.argsort(-np.abs(slopes)):
            if index < active.count:
                yield active.edge(index)
            else:
                yield self.units * (np.arange(len(gradient)) == held[index - active.count])


def _is_flat(exam: Examination) -> Array:
    """The coordinates of which a whole unit changes nothing that counts."""
    variation = np.abs(exam.gradient) * exam.units + exam.scaling.curvatures
    return (variation <= exam.negligible) & ~exam.held


def _telling_units(exam: Examination) -> Array:
    """A variable that has all but vanished is too small to show its saddle in its own size."""
    has_vanished = by_variable(exam.formula, exam.point.x) < VOID * exam.natural
    return np.where(has_vanished & _is_flat(exam), np.fmax(exam.units, exam.natural), exam.units)


def _has_concave_tie(exam: Examination) -> bool:
    """Whether a kink that bends the wrong way has other subgradients here, or very near."""
    if not exam.formula.has_kinks:
        return False
    adjoints = exam.at.adjoints(exam.multipliers.rows)
    concave = [n for n, each in adjoints.items() if isinstance(n, Kink) and (each < 0).any()]
    move = _TIE * exam.units * exam.rng.standard_normal(len(exam.units))
    ahead, behind = (Point(exam.formula, exam.point.x + each) for each in (move, -move))
    for node in concave:
        jumps = np.abs(node.slopes(ahead) - node.slopes(behind)).reshape(node.size, -1)
        if (jumps[adjoints[node].ravel() < 0] > 0.1).any():
            return True
    return False


def is_plateau(exam: Examination) -> bool:
    """Whether some coordinates change nothing, as an atom that is not convex has flattened out."""
    point, objective = exam.point, exam.formula.objective
    if not objective.degree or (objective.nonneg and point.objective <= exam.negligible):
        return False
    is_flat = _is_flat(exam)
    if not is_flat.any():
        return False
    seeds: dict = {}
    kinds = Node if is_flat.all() else Elementwise | Reweighted  # a maximum may well ignore some
    for node, adjoint in exam.at.adjoints().items():
        if isinstance(node, kinds) and len(node.args) == 1 and not node.linear:
            is_bent, arg = (node.curvature * adjoint <= 0) & (adjoint != 0), node.args[0]
            is_rowwise = isinstance(node, Atom)
            marks = is_bent.repeat(arg.size // node.size) if is_rowwise else is_bent.any()
            weights = marks * exam.rng.standard_normal(arg.size)
            seeds[arg] = seeds.get(arg, 0) + weights.reshape(arg.shape)
    is_flat &= exam.at.backward(seeds)[exam.formula.variables.x] != 0
    # Rows, manifolds and kinks hold a coordinate without curvature, so the values must confirm it.
    move = _NUDGES[0] * is_flat * random_move(point, np.fmax(exam.units, exam.natural), exam.rng)
    trials = point.moved(point.x + move), point.moved(point.x - move)
    has_moved = (np.abs(trials[0].x - trials[1].x) >= _NUDGES[1] * exam.units)[is_flat].any()
    return bool(has_moved) and all(
        abs(trial.objective - point.objective) <= exam.negligible
        and (trial.violations <= point.violations + exam.row_noise).all()
        for trial in trials
    )
