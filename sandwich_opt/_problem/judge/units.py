"""The size of each coordinate, taken from the formula, so that the user's units do not matter."""

from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph import nodes, own
from ..graph.adjoints import Adjoint
from ..graph.derivatives import stacked
from ..graph.formula import Formula, Point
from ..graph.kinks import Kink, Norm
from ..graph.matrices import Inverse, TraceFunction
from ..graph.smooth import Atom, Elementwise, Product
from ..step.curvature import Derivatives
from .magnitudes import constant_term

#: Entries below this many units are taken for zeros that a solver has blurred.
DUST = 1e-7
#: The share of its natural size below which a variable's own size says nothing.
VOID = 1e-2
#: Random moves, or adjoints, from which a length is estimated.
PROBES = 4
_LEAST_UNIT = 0.1  # of the move that matters as much as another coordinate's whole value
_EDGE = 100  # the greatest unit, in distances to an edge at which a slope is infinite


def rms(values: Any) -> float:
    entries = np.abs(values[np.isfinite(values)])
    top = entries.max(initial=0)
    return float(top * np.sqrt(np.sum((entries / top) ** 2) / values.size)) if top else 0.0


def natural_units(formula: Formula, *points: Array) -> list[Array]:
    """A typical size for each variable's entries, by dimensional analysis.

    The logarithm of each node's size is linear in those of the variables. Terms that are added
    or compared should be alike in size, and least squares settles that. Scalars say less than
    arrays do, and the values at each of the ``points`` only decide what nothing else does.
    """
    variables = formula.variables
    if variables.on_manifold.all():
        return [on_manifolds(formula, np.ones(formula.size)) for _ in points]
    owners = variables.blocks
    basis = np.eye(owners.max() + 2)
    one, equations = basis[-1], [0 * basis[-1]]
    logs: dict[Any, Array] = {variables.x: np.bincount(owners, minlength=len(basis)) / len(owners)}
    logs |= {n: one * np.log(size) for n, data in formula.constants.items() if (size := rms(data))}
    for node in formula.nodes:
        if isinstance(node, nodes.Gather) and node.args[0] is variables.x:
            logs[node] = np.bincount(owners[node.index], minlength=len(basis)) / max(node.size, 1)
        elif (args := [arg for arg in node.args if arg in logs]) and node is not formula.rows:
            sizes = np.array([logs[arg] for arg in args])
            if isinstance(node, nodes.Add):
                weights = np.abs([node.weights[node.args.index(arg)] for arg in args])
                sizes = sizes + np.outer(np.log(np.where(weights, weights, 1)), one)
            if (log := _size(node, args, sizes, one, equations)) is not None:
                logs[node] = log
    for bound in formula.bounds:
        if size := rms(bound.edges):
            equations.append(0.1 * (basis[owners[bound.index[0]]] - one * np.log(size)))
    found = []
    for x in points:
        known, system = on_manifolds(formula, x.copy()), list(equations)
        for kind, row in enumerate(basis[:-1]):
            if size := rms(known[owners == kind]):
                trust = 1e3 if variables.on_manifold[owners == kind].any() else 1e-4
                system.append(trust * (row - one * np.log(size)))
        matrix = np.array(system)
        solved = np.linalg.lstsq(matrix[:, :-1], -matrix[:, -1], 1e-12)[0]
        found.append(np.exp(solved.clip(-200, 200))[owners])
    return found


def _size(node: Any, args: list[Any], sizes: Array, one: Array, equations: list[Array]) -> Any:
    if isinstance(node, nodes.Multiply | nodes.MatMul):
        terms = getattr(node, "inner", 1)
        return sizes.sum(0) + one * np.log(terms) / 2 if len(args) == 2 else None
    if isinstance(node, nodes.SparseProduct):
        terms = node.sparsity([1]) or 1
        return sizes[0] + one * np.log((rms(node.matrix.data) or 1) * np.sqrt(terms))
    if isinstance(node, nodes.Sum | Norm):
        return sizes[0] + one * np.log(args[0].size / node.size) / (1 + isinstance(node, Norm))
    if node.linear or isinstance(node, Kink | own.Reweighted | own.Trimming | own.Selection):
        says = np.array([1.0 if arg.size > 1 else 0.1 for arg in args])
        mean = says @ sizes / says.sum()
        equations += list(says.min() * (sizes - mean)) if len(args) > 1 else []
        return mean
    if isinstance(node, Product | Inverse) or getattr(node, "exponent", None):
        return sizes[0] * (getattr(node, "exponent", None) or getattr(node, "width", -1))
    is_log = isinstance(node, Elementwise | TraceFunction) and node.function.value is np.log
    if not (is_log or isinstance(node, own.Distances)):  # exp and its like take pure numbers
        equations.append(0.1 * sizes[0])
    return 0 * one


def on_manifolds(formula: Formula, units: Array) -> Array:
    for manifold, index in formula.variables.manifolds:
        units[index] = manifold.radius / np.sqrt(index.shape[1])
    return units


def by_variable(formula: Formula, x: Array) -> Array:
    """The largest entry of each coordinate's variable."""
    starts = formula.variables.starts
    largest = np.maximum.reduceat(np.abs(x), starts)
    return on_manifolds(formula, largest.repeat(np.diff(starts, append=len(x))))


def block_means(formula: Formula, values: Array) -> Array:
    blocks = formula.variables.blocks
    if not blocks.any():
        return np.full(len(values), values.mean())
    return (np.bincount(blocks, values) / np.bincount(blocks))[blocks]


def sensitivities(point: Point, rng: np.random.Generator) -> Array:
    """The lengths of the Jacobian's columns within each variable, from a few random adjoints.

    The estimates are rough, so only what differs from its variable by a wide factor counts.
    """
    formula = point.formula
    atoms = [node for node in formula.nodes if isinstance(node, Atom)]
    if formula.variables.on_manifold.all() or not atoms:
        return np.ones(formula.size)
    adjoints, squares = point.adjoints(np.ones(formula.rows.size)), np.zeros(formula.size)
    weights = {
        arg: np.sqrt(rms(adjoints[node] * point[node])) / (rms(point[arg]) or np.inf)
        for node in atoms
        if node in adjoints and (arg := node.args[0]).degree
    }
    for _ in range(PROBES):
        seeds = {arg: w * (rng.random(arg.shape) - 0.5) for arg, w in weights.items()}
        squares += point.backward(seeds)[formula.variables.x] ** 2
    known = np.isfinite(logs := np.log(squares) / 2)
    logs = np.where(known, logs, 0)
    means = block_means(formula, logs) / block_means(formula, 1.0 * known).clip(1e-9)
    logs = known * (logs - means)
    spread = np.sqrt(block_means(formula, logs**2))
    return np.where((spread > 1) & ~formula.variables.on_manifold, np.exp(logs), 1)


def block_units(formula: Formula, x: Array, natural: Array, relative: Array) -> Array:
    """One size for each variable, shared out by the coordinates' ``relative`` sensitivities."""
    sizes = np.sqrt(block_means(formula, (x * relative) ** 2)) / relative
    usual = natural / relative
    return on_manifolds(formula, np.where(sizes > VOID * usual, sizes, usual))


def _largest_terms(rows: Adjoint, x: Array, count: int) -> Array:
    """The largest |slope·coordinate| in each of ``count`` rows."""
    largest = np.zeros(count)
    np.maximum.at(largest, rows.rows, np.abs(rows.weights * x[rows.entries]))
    return largest


def coordinate_scale(point: Point, found: Derivatives, natural: Array, terms: Any = 0) -> Array:
    """Each coordinate's own size, unless that says nothing since it is zero or nearly so.

    Then the Jacobian's columns decide, as in Moré's scaling: the unit is the move that changes
    some row by as much as another coordinate's whole value does, or as its other ``terms`` are.
    """
    formula, sizes = point.formula, np.abs(point.x)
    roots = np.sqrt(np.abs(found.hessian.diagonal()))
    rows = Adjoint.of(stacked([np.array([roots, found.gradient * (roots == 0)]), found.jacobian]))
    slopes = np.abs(rows.weights)
    largest = _largest_terms(rows, point.x, found.jacobian.shape[0] + 2)
    largest[2:] = np.fmax(largest[2:], terms)
    value = abs(point.objective - constant_term(formula.objective))
    largest[1] = max(largest[1], largest[0] ** 2, value)  # all are terms of the objective
    radius, used = np.full(formula.size, np.inf), largest[rows.rows] > 0
    np.fmin.at(radius, rows.entries[used], largest[rows.rows[used]] / slopes[used])
    most = by_variable(formula, point.x)
    is_void = most <= DUST * natural
    radius = np.where(is_void, natural, np.minimum(radius, most))
    is_zero = is_void | (sizes <= DUST * radius)
    return on_manifolds(formula, np.where(is_zero, radius, np.maximum(sizes, _LEAST_UNIT * radius)))


def starting_scale(point: Point, found: Derivatives, natural: Array) -> Array:
    """A guess of zero takes the widest of its rows' units, as some rows may be all but zero too."""
    scale = coordinate_scale(point, found, natural)
    if point.x.all():
        return scale
    rows, widest = Adjoint.of(found.jacobian), np.zeros(len(scale))
    rows = rows[rows.weights != 0]
    largest = _largest_terms(rows, point.x, found.jacobian.shape[0])
    np.fmax.at(widest, rows.entries, largest[rows.rows] / np.abs(rows.weights))
    widest = np.minimum(widest, by_variable(point.formula, point.x))
    return np.maximum(scale, widest * (point.x == 0))


def units_at(point: Point, scale: Array, found: Derivatives) -> Array:
    """Each coordinate's size now, or its first ``scale`` unless that now dwarfs the others.

    Near an edge at which a slope is infinite, the distance to it sets the unit (affine scaling).
    """
    sizes, roots = np.abs(point.x), np.sqrt(np.abs(found.hessian.diagonal()))
    effects = np.sort((np.maximum(sizes, scale) * roots)[roots > 0])
    if len(effects) > 1:
        usual = max((sizes * roots).max(), effects[(len(effects) - 1) // 2]) / _LEAST_UNIT
        scale = np.where(point.formula.variables.on_manifold, scale, np.fmin(scale, usual / roots))
    formula, units = point.formula, np.maximum(sizes, scale)
    if not formula.is_open.any():
        return units
    room = np.array([point.x - formula.lower, formula.upper - point.x])
    room = np.where(formula.is_open & (room > 0), room, np.inf).min(axis=0)
    return np.minimum(units, _EDGE * room)
