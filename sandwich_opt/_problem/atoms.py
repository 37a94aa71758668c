"""The field's own atoms. CVXPY can evaluate and compose them; only ``Problem`` can solve them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from scipy import sparse

from .._modeling.checks import Array, check_array, check_integer, check_number, check_schedule
from .._modeling.losses import Loss, as_loss
from .graph import algebra as al
from .graph import matrices, own
from .graph.adjoints import Adjoint
from .graph.nodes import Coordinates, Node, walk


class _At(dict):
    smoothing: dict[Node, Any] = {}


class OwnAtom(Atom):
    """A function of one argument, whose value and derivatives are those of its ``node``."""

    word, treatment, reason = "", "linearised", "its tangent stands in"

    def __init__(self, argument: Any, *settings: Any) -> None:
        self.settings = settings
        super().__init__(argument)

    def node(self, arg: Node) -> Node:
        raise NotImplementedError

    def likeness(self) -> Any:
        """Equal for the atoms of this kind that one node can stand for."""
        return id(self)

    def _evaluated(self, value: Any) -> tuple[list[Node], _At]:
        """Its nodes, from the argument's entries to the atom itself, and their values."""
        x = Coordinates(np.size(value))
        at = _At({x: np.ravel(value).astype(float)})
        nodes = walk([self.node(al.reshape(x, (1, *self.args[0].shape)))])
        for node in nodes[1:]:
            at[node] = node.value(at)
        return nodes, at

    def numeric(self, values: list[Array]) -> Array:
        nodes, at = self._evaluated(values[0])
        return at[nodes[-1]].reshape(self.shape)

    def _grad(self, values: list[Array]) -> list[Any]:
        nodes, at = self._evaluated(values[0])
        pending = {nodes[-1]: [Adjoint.picking(al.places(self.shape).T)]}  # CVXPY counts by columns
        for node in reversed(nodes[1:]):
            adjoint = Adjoint.joined(pending[node])
            for index, arg in enumerate(node.args):
                pending.setdefault(arg, []).append(node.sparse_vjp(at, adjoint, index))
        jacobian = Adjoint.joined(pending[nodes[0]]).matrix(self.size, nodes[0].size)
        return [jacobian[:, al.places(self.args[0].shape).T.ravel()].T]

    def graph_implementation(self, *_: Any, **__: Any) -> Any:
        raise ValueError(f"{self.word} has no conic form. Solve it with sandwich_opt.Problem.")

    def name(self) -> str:
        return f"{self.word}({self.args[0].name()})"

    def get_data(self) -> Any:
        return list(self.settings)

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return self.args[0].is_nonneg(), False

    def is_atom_convex(self) -> bool:
        return False

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False


class _ConcaveIncreasing(OwnAtom):
    def is_atom_concave(self) -> bool:
        return True

    def is_incr(self, idx: int) -> bool:
        return True


@dataclass(eq=False)
class _Scaled:
    """The loss as it was ``given``, and the scale that a solve took for it, if it had none."""

    given: Loss
    scale: float | None = None

    @property
    def loss(self) -> Loss:
        return replace(self.given, scale=self.scale) if self.scale else self.given

    def settle(self, costs: Array) -> None:
        self.scale = self.given.scale_for(np.maximum(costs, 0))


class Robust(_ConcaveIncreasing):
    """The atom that ``robust`` makes. ``linearize(..., only=Robust)`` takes IRLS's tangents."""

    # Its one setting is a ``_Scaled``, so that copies share a scale.

    word, treatment = "robust", "reweighted"
    reason = "IRLS: each cost is weighted by the slope of the loss"

    @property
    def loss(self) -> Loss:
        return self.settings[0].loss

    def pin(self, scale: float) -> None:
        """Give the loss this scale for good."""
        self.settings[0].given, self.settings[0].scale = replace(self.loss, scale=scale), None

    def node(self, arg: Node) -> Node:
        return own.Reweighted(arg, self.settings[0])

    def likeness(self) -> Any:
        given = self.settings[0].given
        return given if given.scale else id(self)


def robust_atoms(expression: Any) -> list[Robust]:
    return [node for node in walk([expression]) if isinstance(node, Robust)]


class Trimmed(OwnAtom):
    word, treatment = "trimmed", "reselected"
    reason = "each step drops the costs that are largest now"

    def node(self, arg: Node) -> Node:
        return own.Trimming(arg, *self.settings)


class Select(_ConcaveIncreasing):
    """The options lie along the last axis."""

    word, treatment = "select", "reselected"
    reason = "each step takes the options that are least now"

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape[:-1]

    def node(self, arg: Node) -> Node:
        return own.Selection(arg, self.settings[0])

    def likeness(self) -> Any:
        return self.settings


class SubspaceDistances(OwnAtom):
    word = "subspace_distances"

    def shape_from_args(self) -> tuple[int, ...]:
        return (len(self.settings[1]),)

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def node(self, arg: Node) -> Node:
        return own.Distances(arg, *self.settings)


class OfMatrices(OwnAtom):
    """A function of each matrix in a stack. Its settings are its ``word``, the function that
    builds its node, and the shape of its value for one matrix.
    """

    def __init__(self, argument: Any, word: str, *settings: Any) -> None:
        self.word = word
        super().__init__(argument, word, *settings)

    def shape_from_args(self) -> tuple[int, ...]:
        return *self.args[0].shape[:-2], *self.settings[2]

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def node(self, arg: Node) -> Node:
        *lead, height, width = arg.shape
        stack = al.reshape(arg, (prod(lead), height, width))
        return al.reshape(self.settings[1](stack), (lead[0], *self.shape))

    def likeness(self) -> Any:
        return self.word


class Nonzeros(OwnAtom):
    """It has no node: a bound on it is kept by choosing the support."""

    word = "nonzeros"

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def validate_arguments(self) -> None:
        pass  # unlike most atoms, it takes complex numbers

    def numeric(self, values: list[Array]) -> Any:
        (axis,), used = self.settings, np.asarray(values[0]) != 0
        return float(np.sum(used if axis is None else used.any(axis=axis)))

    def _grad(self, values: list[Array]) -> list[Any]:
        return [None]


class UserAtom(OwnAtom):
    """Its settings are the user's two functions, and the shape of the value."""

    word = "atom"

    def shape_from_args(self) -> tuple[int, ...]:
        return self.settings[2]

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def node(self, arg: Node) -> Node:
        return own.UserFunction(arg, self.shape, self.settings[0], self.jacobian)

    def jacobian(self, u: Array) -> Any:
        """The user's, as a matrix with a row for each entry of the value."""
        found = self.settings[1](u)
        shape = found.shape if sparse.issparse(found) else np.shape(found)
        if shape in ((self.size, u.size), (*self.shape, *u.shape)):
            return found if sparse.issparse(found) else np.reshape(found, (self.size, u.size))
        if shape == self.shape == u.shape:
            return sparse.diags_array(np.ravel(found).astype(float))
        raise ValueError(
            f"jacobian must have the shape {(*self.shape, *u.shape)}, or that of the argument if "
            f"the function acts entry by entry; got {shape}."
        )

    def check(self, u: Array) -> None:
        """Hold the Jacobian against central differences, along a few directions from near u."""
        value, rng = self.settings[0], np.random.default_rng(0)
        sizes = np.where(u, np.abs(u), np.abs(u).mean() or 1.0)
        for near, move in sizes * rng.standard_normal((3, 2, *u.shape)):
            here = u + 1e-3 * near  # off any zero, at which a wrong factor would not show
            claimed = self.jacobian(here) @ move.ravel()
            errors, estimates = [], []
            for step in (1e-4, 1e-6, 1e-8):
                ahead, behind = (np.ravel(value(here + h * move)) for h in (step, -step))
                found, noise = (ahead - behind) / (2 * step), 1e-14 * np.abs(ahead) / step
                allowed = 1e-3 * (np.abs(found) + 1e-3 * np.abs(found).max()) + noise
                errors.append(np.abs(claimed - found) > allowed)
                estimates.append(found)
            found = estimates[1]  # differences that disagree with each other are round-off
            is_sure = np.abs(found - estimates[0]) <= 0.1 * np.abs(found - claimed)
            if (wrong := np.all(errors, axis=0) & is_sure).any():
                entry = int(np.argmax(wrong))
                raise ValueError(
                    f"The jacobian of the atom {getattr(value, '__name__', value)} does not match "
                    f"differences of its value: along one direction, entry {entry} has the slope "
                    f"{found[entry]:.6g}, but the jacobian gives {claimed[entry]:.6g}."
                )


def robust(costs: Any, loss: Any = "cauchy") -> cp.Expression:
    """ρ of each non-negative cost, such as a squared residual. Its steps are those of IRLS.

    ``loss`` is a ``Loss``, a name or a function. Without a scale it takes one from the costs at
    the start of each fresh solve. With a ``schedule`` it is annealed, as in graduated
    non-convexity.
    """
    loss = as_loss(loss)
    if loss.shape == "squared":
        return cp.Expression.cast_to_const(costs)
    return Robust(costs, _Scaled(loss))


def trimmed(costs: Any, fraction: float, weights: Any = None) -> cp.Expression:
    """The non-negative ``costs``, with the largest ``fraction`` of them set to 0.

    So ``cp.sum(trimmed(...))`` is a trimmed sum, and ``cp.max(trimmed(...))`` a trimmed maximum.
    With ``weights``, one for each cost, the fraction is one of their total.
    """
    costs = cp.Expression.cast_to_const(costs)
    shares = np.ones(costs.shape)
    if weights is not None:
        shares = check_array("weights", weights, costs.ndim)
    if shares.shape != costs.shape or shares.min() < 0 or not shares.any():
        raise ValueError(f"weights must have shape {costs.shape}, none negative and not all zero.")
    return Trimmed(costs, check_number("fraction", fraction, 0, 1), shares.ravel() / shares.sum())


def select(options: Any, schedule: Sequence[float] = (1, 0.5, 0.25, 0.1, 0.03)) -> cp.Expression:
    """The least of several costs, entry by entry, found by mean-field annealing.

    ``options`` is a list of expressions of one shape, or one expression with the options along
    its last axis. ``schedule`` holds the temperatures, as multiples of the options' mean excess
    over the least; ``()`` selects outright from the first step.
    """
    schedule = check_schedule("schedule", schedule)
    if not isinstance(options, list | tuple):
        if not np.ndim(options):
            raise ValueError("options must be a list, or have an axis that holds the options.")
        return Select(options, schedule)
    options = [cp.Expression.cast_to_const(option) for option in options]
    shapes = {option.shape for option in options} - {()}
    if len(shapes) > 1 or not options:
        raise ValueError(f"options must be one or more costs of one shape, got {sorted(shapes)}.")
    shape = shapes.pop() if shapes else ()
    rows = [cp.vec(o if o.shape == shape else o * np.ones(shape), order="F") for o in options]
    least = Select(cp.vstack(rows).T, schedule)
    return least if len(shape) == 1 else cp.reshape(least, shape, order="F")


def subspace_distances(matrix: Any, bases: Any, pairs: Any) -> cp.Expression:
    """The squared distance ½‖Πᵢ − Πⱼ‖² of each pair (i, j) of subspaces, after a map P.

    ``matrix`` is P (D×d). ``bases`` is shaped (sets, p, D), as ``Subspaces`` returns it, and Πᵢ
    projects on the rows of ``bases[i] @ P``. ``pairs`` is an integer array shaped (pairs, 2).
    """
    matrix, bases = cp.Expression.cast_to_const(matrix), check_array("bases", bases, 3)
    if matrix.ndim != 2 or matrix.shape[0] != bases.shape[2]:
        raise ValueError(f"matrix must have shape ({bases.shape[2]}, d), got {matrix.shape}.")
    pairs = np.asarray(pairs)
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,) or not len(pairs):
        raise ValueError(f"pairs must be integers shaped (pairs, 2), got shape {pairs.shape}.")
    if pairs.min() < 0 or pairs.max() >= len(bases):
        raise ValueError(f"pairs has an index outside 0 to {len(bases) - 1}.")
    return SubspaceDistances(matrix, bases, pairs.astype(np.intp))


def projector(basis: Any) -> cp.Expression:
    """Z(ZᵀZ)⁻¹Zᵀ, which projects on the columns of a matrix Z, or of each matrix in a stack.

    It is NaN where the columns are dependent.
    """
    basis = cp.Expression.cast_to_const(basis)
    if basis.ndim < 2 or basis.shape[-2] < basis.shape[-1]:
        raise ValueError(f"projector takes matrices that are not wide, got shape {basis.shape}.")
    return OfMatrices(basis, "projector", _projectors, (basis.shape[-2],) * 2)


def _projectors(bases: Node) -> Node:
    rows = al.transposed(bases)
    return al.matmul(bases, al.matmul(al.inverse(al.matmul(rows, bases), definite=True), rows))


def exp(exponent: Any) -> cp.Expression:
    """``cvxpy.exp``, but also of a complex expression, as in the phases ``exp(1j * angles)``."""
    exponent = cp.Expression.cast_to_const(exponent)
    if not exponent.is_complex():
        return cp.exp(exponent)
    angle = cp.imag(exponent)
    phase = cp.nlp.cos(angle) + 1j * cp.nlp.sin(angle)
    return phase if exponent.is_imag() else cp.multiply(cp.exp(cp.real(exponent)), phase)


def inv(matrix: Any) -> cp.Expression:
    """The inverse of a square matrix, or of each in a stack. It need not be symmetric."""
    return _of_squares(matrix, "inv", al.inverse, is_number=False)


def expm(matrix: Any) -> cp.Expression:
    """The exponential I + A + A²/2 + … of a square matrix, or of each in a stack."""
    return _of_squares(matrix, "expm", matrices.Exponential, is_number=False)


def det(matrix: Any) -> cp.Expression:
    """The determinant of a square matrix, or of each in a stack."""
    return _of_squares(matrix, "det", matrices.Determinant, is_number=True)


def logabsdet(matrix: Any) -> cp.Expression:
    """log |det A| of a square matrix, or of each in a stack. It need not be symmetric."""
    return _of_squares(matrix, "logabsdet", matrices.LogAbsDeterminant, is_number=True)


def _of_squares(matrix: Any, word: str, node: Callable[[Node], Node], is_number: bool) -> Any:
    matrix = cp.Expression.cast_to_const(matrix)
    if matrix.ndim < 2 or matrix.shape[-2] != matrix.shape[-1]:
        raise ValueError(f"{word} takes square matrices, got shape {matrix.shape}.")
    return OfMatrices(matrix, word, node, () if is_number else matrix.shape[-2:])


def nonzeros(x: Any, axis: int | None = None) -> cp.Expression:
    """The number of non-zero entries of a variable, for the constraint ``nonzeros(x) <= k``.

    With ``axis=1`` it counts the rows that are not all zero, and with ``axis=0`` the columns.
    """
    x = cp.Expression.cast_to_const(x)
    if axis is not None:
        axis = check_integer("axis", axis, -x.ndim, x.ndim - 1) % x.ndim
    return Nonzeros(x, axis)


def atom(value: Callable[[Array], Any], jacobian: Callable[[Array], Any]) -> Callable[[Any], Any]:
    """Make a smooth NumPy function of one array into an atom: a function of an expression.

    ``jacobian`` returns the derivatives, with the value's axes first and the argument's after
    them. It may also be a sparse matrix of the flattened entries or, for a function that acts
    entry by entry, just the slopes. Each solve holds it against differences of ``value``.
    """
    if not (callable(value) and callable(jacobian)):
        raise TypeError("atom takes two functions: the value, and its Jacobian.")

    def applied(expression: Any) -> cp.Expression:
        expression = cp.Expression.cast_to_const(expression)
        known = expression.value
        with np.errstate(all="ignore"):  # only the shape is wanted
            sample = value(np.ones(expression.shape) if known is None else np.asarray(known))
        return UserAtom(expression, value, jacobian, np.shape(sample))

    return applied
