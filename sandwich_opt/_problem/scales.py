"""Every scale that a descent needs, taken from the problem itself, so that units do not matter."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .atoms import OwnAtom, SubspaceDistances
from .formula import Formula, Point
from .orthonormal import Orthonormal
from .rules import AFFINE, Rules
from .seeds import Seed
from .vocabulary import degrees, has_degree_one, is_a, is_constant, is_linear

_FULL_METRIC = 150  # variables; past this the metric is diagonal
_SAMPLE = 2000  # entries of one node that the metric looks at
_PROBES = 0.3 * np.array([1, -1, 1e-2, -1e-2, 1e-5, -1e-5])  # shorter, to stay in a domain


def rms(values: Any) -> float:
    entries = values.data if sparse.issparse(values) else np.ravel(values)
    entries = np.abs(entries[np.isfinite(entries)])
    top = entries.max(initial=0)
    return (
        float(top * np.sqrt(np.sum((entries / top) ** 2) / np.prod(values.shape))) if top else 0.0
    )


def natural_units(formula: Formula, given: dict[Any, Array]) -> Array:
    """A typical size for each variable's entries, by dimensional analysis.

    The logarithm of each node's size is linear in those of the variables. Terms that are added
    or compared should be alike in size, and least squares settles that. Scalars say less than
    arrays do, and the ``given`` values only decide what nothing else does.
    """
    basis = np.eye(len(formula.variables) + 1)
    one, equations = basis[-1], [0 * basis[-1]]
    logs: dict[Any, Array] = {}
    for row, variable in zip(basis, formula.variables, strict=False):
        logs[variable] = row
        if isinstance(variable, Orthonormal):
            equations.append(1e3 * (row + one * np.log(variable.shape[0]) / 2))
        elif size := rms(given.get(variable, np.zeros(1))):
            equations.append(1e-4 * (row - one * np.log(size)))
    for node in formula.nodes:
        if is_constant(node) and (size := rms(node.value)):
            logs[node] = one * np.log(size)
        if not (args := [arg for arg in node.args if arg in logs]):
            continue
        sizes, powers = np.array([logs[arg] for arg in args]), degrees(node)
        if is_a(node, "MulExpression", "kron", "conv", "convolve", "DivExpression"):
            powers = (1, -1 if is_a(node, "DivExpression") else 1)
        if powers and len(args) == len(node.args):
            inner = node.args[0].shape[-1] if type(node).__name__ == "MulExpression" else 1
            logs[node] = np.array(powers) @ sizes + one * np.log(inner) / 2
        elif isinstance(node, SubspaceDistances):
            logs[node] = 0 * one
        elif not powers and (is_linear(node) or has_degree_one(node) or isinstance(node, OwnAtom)):
            says = np.array([1.0 if _is_varied(arg) else 0.1 for arg in args])
            mean = says @ sizes / says.sum()
            equations += list(says.min() * (sizes - mean)) if len(args) > 1 else []
            gathered = node.args[0].size / node.size if is_a(node, "Sum", "Pnorm") else 1
            order = float(node.p) if is_a(node, "Pnorm") else 1
            logs[node] = mean + one * np.log(gathered) / order
        elif not powers:  # exp, logistic and their like take pure numbers
            equations += list(0.1 * sizes)
            logs[node] = 0 * one
    system = np.array(equations)
    units = np.exp(np.linalg.lstsq(system[:, :-1], -system[:, -1], 1e-12)[0])
    return np.repeat(units, [variable.size for variable in formula.variables])


def _is_varied(node: Any) -> bool:
    if is_constant(node):
        return sparse.issparse(node.value) or bool(np.ptp(np.nan_to_num(node.value)) > 0)
    return node.size > 1


@dataclass(frozen=True, eq=False)
class Scales:
    """The sizes of things near one point.

    Attributes
    ----------
    units
        The size of each variable's entries.
    root
        ‖root·Δ‖ is the relative change that a step makes in whatever the model linearises.
        That is what the model's error depends on, so it is the proximal term.
    variation, variations
        How much the objective, and each constraint, change over a step of length 1.
    sizes
        What each constraint's violation is measured against.
    """

    units: Array
    root: Any
    variation: float
    variations: Array
    sizes: Array

    @classmethod
    def at(cls, point: Point, natural: Array, linearised: list[Any]) -> "Scales":
        formula, units = point.formula, natural.copy()
        for place in formula.places.values():
            units[place] = max(rms(point.x[place]), natural[place.start])
        metric = _metric(point, units, linearised)
        reach = units / np.sqrt(1 + formula.size * metric.diagonal())
        root = np.linalg.cholesky(metric).T if isinstance(metric, np.ndarray) else metric.sqrt()
        variation, *rest = _variations(point, reach)
        terms = [_largest_term(point, each.function) for each in formula.conditions]
        sizes = np.clip(terms, 1e-3 * np.array(rest), rest)
        return cls(units, root @ sparse.diags_array(1 / units), variation, np.array(rest), sizes)

    def level(self, objective: float) -> float:
        """What gains are measured against: the objective, unless near 0 or mostly constant."""
        return float(np.clip(abs(objective), 1e-6 * self.variation, self.variation))


def _metric(point: Point, units: Array, linearised: list[Any]) -> Any:
    """The mean of JᵀJ/‖u‖² over the linearised atoms' arguments u, in ``units``."""
    formula, rng = point.formula, np.random.default_rng(0)
    args = {variable: False for variable in formula.variables if isinstance(variable, Orthonormal)}
    for node in linearised:
        scales = has_degree_one(node) or degrees(node) or is_a(node, "AffAtom", "OwnAtom", "Prod")
        args |= {arg: not scales for arg in node.args if not is_constant(arg)}
    full = formula.size <= _FULL_METRIC
    total = np.zeros((formula.size,) * (1 + full))
    for arg, unitless in args.items():
        count = min(arg.size, max(_SAMPLE, 2 * formula.size))
        if not isinstance(arg, cp.Variable):  # its rows may be dense
            count = min(count, max(2_000_000 // formula.size, 1))
        entries = rng.choice(arg.size, count, replace=False) if count < arg.size else range(count)
        model = Rules(point).model(arg, Seed.picking(np.sort(entries)), AFFINE)
        if not model.slopes:
            continue
        parts = [
            seed.dense(formula.size) if full else seed.matrix(formula.size) for seed in model.slopes
        ]
        slopes = sum(parts[1:], parts[0]) * units
        squares = (slopes**2).sum(axis=0)
        size = max(count * unitless, np.sum(model.offset**2), 1e-4 * squares.sum())
        if 0 < size < np.inf:
            total += (slopes.T @ slopes if full else squares) / size / len(args)
    floor = np.full(formula.size, 1e-4 / formula.size)
    return total + np.diag(floor) if full else sparse.diags_array(total + floor).tocsr()


def _variations(point: Point, reach: Array) -> Array:
    """Probe the objective and the constraints' functions by a few random steps."""
    formula, rng = point.formula, np.random.default_rng(0)
    functions = [formula.objective, *(each.function for each in formula.conditions)]
    found = np.full((3, len(functions)), np.nan)
    with np.errstate(all="ignore"):
        for row in found:
            move = reach * rng.standard_normal(formula.size)
            for length in _PROBES:
                trial = point.moved(point.x + length * move)
                for index in np.flatnonzero(~np.isfinite(row)):
                    change = np.abs(trial[functions[index]] - point[functions[index]])
                    known = np.isfinite(point[functions[index]])
                    row[index] = np.sqrt(np.sum(change**2, where=known) / change.size) / abs(length)
    typical = np.nan_to_num(found, posinf=0)
    typical = np.sqrt(np.median(typical, axis=0)) * np.sqrt(typical.max(axis=0))
    fallback = [_largest_term(point, function) or 1.0 for function in functions]
    return np.where(typical > 0, typical, fallback)


def _largest_term(point: Point, node: Any) -> float:
    if is_a(node, "AddExpression", "NegExpression"):
        return max(_largest_term(point, arg) for arg in node.args)
    values = np.abs(point[node])
    return float(values.max(initial=0, where=np.isfinite(values)))
