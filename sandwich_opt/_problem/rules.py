"""The rules: from an expression to its model, which is convex and equal to it to first order.

An atom is kept where it bends the right way and the solver has its cone. Everywhere else the
model takes its tangent, and goes on into the arguments. For a product that is the product rule,
for a concave atom the convex-concave procedure, and for a robust loss it is IRLS.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from .._modeling.checks import Array
from .atoms import OwnAtom
from .formula import Point
from .seeds import Seed
from .slopes import fibres, pull, spread
from .vocabulary import (
    degrees,
    exponent,
    has_degree_one,
    is_a,
    is_constant,
    is_linear,
    is_rowwise,
    settings_of,
)
from .watch import Watch

CONVEX, AFFINE, CONCAVE = 1, 0, -1


@dataclass(eq=False)
class Model:
    """A vector function of the step Δ: ``offset`` + Σ ``slopes``·Δ + Σ ``kept`` atoms."""

    offset: Array
    slopes: list[Seed] = field(default_factory=list)
    kept: list["Kept"] = field(default_factory=list)


@dataclass(eq=False)
class Kept:
    """``mix`` @ ``function``(*``args``, *``settings``), with each model in its ``shapes`` entry."""

    mix: Seed
    function: Callable[..., Any]
    settings: tuple[Any, ...]
    args: list[Model]
    shapes: list[tuple[int, ...]]


@dataclass(eq=False)
class Rules:
    """Models at one ``point``.

    ``lacks(atom, summed)`` names a cone that the solver would need for the atom, and has not;
    ``summed`` says that the atom is only added into the objective, where a square needs no cone.
    ``treated`` records why each atom was replaced by its tangent, with "" where it was kept.
    Unless the model is to be ``exact``, a large atom is kept only near its kinks.
    ``softened`` gathers the soft maxima whose tangents were taken, each with its weight.
    """

    point: Point
    lacks: Callable[[Any, bool], str] = lambda atom, summed: ""
    watch: Watch = field(default_factory=lambda: Watch(everything=True))
    treated: dict[Any, set[str]] = field(default_factory=dict)
    exact: bool = False
    softened: list[tuple[Any, float]] = field(default_factory=list)

    def model(self, node: Any, seed: Seed, sense: int, summed: bool = False) -> Model:
        """A model of ``seed`` @ ``node``, whose rows are convex, affine or concave by ``sense``."""
        model = Model(seed @ self.point[node])
        self._add(model, node, seed, sense, summed)
        return model

    def _add(self, model: Model, node: Any, seed: Seed | None, sense: int, summed: bool) -> None:
        if is_constant(node) or not seed:
            return
        if isinstance(node, cp.Variable):
            model.slopes.append(seed.shifted(self.point.formula.places[node].start))
            return
        if not is_linear(node):
            seed = seed.merged()
            kept = self._to_keep(node, seed, sense, summed)
            if kept.any():
                (self._cut if self.lacks(node, summed) else self._keep)(model, node, seed[kept])
            if not (seed := seed[~kept]):
                return
        values = [self.point[arg] for arg in node.args]
        seeds = pull(node, seed, values, self.point.heat.get(node))
        for arg, tangent in zip(node.args, seeds, strict=False):
            self._add(model, arg, tangent, sense, summed)

    def _to_keep(self, node: Any, seed: Seed, sense: int, summed: bool) -> Array:
        """Which of the seed's uses of the atom stay as they are."""
        if isinstance(node, cp.max) and node in self.point.heat:  # soft, and so smooth
            self.softened.append((node, float(np.maximum(sense * seed.weights, 0).sum())))
            return np.zeros(len(seed), dtype=bool)
        reasons = self.treated.setdefault(node, set())
        kept = sense * curvature(node) * seed.weights > 0
        if not kept.all():
            reasons.add("curvature")
        if kept.any() and (cone := self.lacks(node, summed)):
            reasons.add(cone)
            return kept & self.watch.turning(node, seed.entries[kept], self.point)[seed.entries]
        if kept.any():
            near = self.exact | self.watch.near_kinks(node, seed, self.point, summed)
            reasons.update([""] if near.all() else ["", "far"])
            kept &= near
        return kept

    def _keep(self, model: Model, node: Any, seed: Seed) -> None:
        """Add the atom, on convex models where it increases and concave ones where it decreases."""
        entries, sources, function, settings = self._parts(node, seed)
        mix = replace(seed, entries=np.searchsorted(entries, seed.entries))
        values = [np.ravel(self.point[a])[s] for a, s in zip(node.args, sources, strict=True)]
        mix, factors, at_rest = _scaled(node, mix, values, np.ravel(self.point[node])[entries])
        args = [
            self.model(arg, Seed.picking(rows, factor), curvature(node) * monotony(node, index))
            for index, (arg, rows, factor) in enumerate(
                zip(node.args, sources, factors, strict=True)
            )
        ]
        if isinstance(node, cp.max):  # max u = top + max(u − top), which has smaller numbers
            args[0].offset -= np.repeat(at_rest, sources[0].shape[1])
        else:
            model.offset = _less(model.offset, mix @ at_rest)
        model.kept.append(Kept(mix, function, settings, args, [rows.shape for rows in sources]))

    def _cut(self, model: Model, node: Any, seed: Seed) -> None:
        """With no cone, a norm near its kink is the largest of several tangents: max dᵀu ≤ ‖u‖."""
        entries, which = np.unique(seed.entries, return_inverse=True)
        directions = self.watch.directions(node, self.point)[entries]
        count, cuts, width = directions.shape
        weights = np.zeros(count)
        np.maximum.at(weights, which, np.abs(seed.weights))
        rows = Seed.picking(np.arange(count * cuts), weights.repeat(cuts)).through(
            fibres(node, entries).repeat(cuts, axis=0), directions.reshape(-1, width)
        )
        mix = Seed(seed.count, seed.rows, which, seed.weights / weights[which])
        model.offset = _less(model.offset, seed @ self.point[node])
        tangents = self.model(node.args[0], rows, AFFINE)
        model.kept.append(Kept(mix, cp.max, (1,), [tangents], [(count, cuts)]))

    def _parts(self, node: Any, seed: Seed) -> tuple[Array, list[Array], Any, tuple[Any, ...]]:
        """The atom's entries to declare, the arguments' entries behind them, and the atom."""
        entries = np.unique(seed.entries)
        if isinstance(node, Elementwise):
            sources = [spread(arg, node, entries) for arg in node.args]
            return entries, sources, type(node), settings_of(node)
        if isinstance(node, cp.max):
            rows = self.watch.largest(node, fibres(node, entries), self.point)
            return entries, [rows], cp.max, (1,)
        if is_rowwise(node):
            return entries, [fibres(node, entries)], cp.pnorm, (2, 1)
        sources = [np.arange(arg.size).reshape(arg.shape) for arg in node.args]
        if is_a(node, "sum_largest") and node.size == 1:
            rows = self.watch.largest(node, sources[0].reshape(1, -1), self.point)
            return entries, [rows[0]], cp.sum_largest, (node.k,)
        return np.arange(node.size), sources, type(node), settings_of(node)


def curvature(node: Any) -> int:
    """How the atom itself bends. AFFINE stands for "no way that a solver could keep"."""
    if isinstance(node, OwnAtom) or is_a(node, "AffAtom"):
        return AFFINE
    return CONVEX if node.is_atom_convex() else CONCAVE if node.is_atom_concave() else AFFINE


def monotony(node: Any, index: int) -> int:
    if is_a(node, "dotsort"):  # it depends on the signs of data, which a step does not declare
        return 0
    return 1 if node.is_incr(index) else -1 if node.is_decr(index) else 0


def _scaled(node: Any, mix: Seed, args: list[Array], values: Array) -> tuple[Seed, list, Array]:
    """Rescale a kept atom by its homogeneity, so that the solver sees numbers without units.

    Returns the new mix, the factors on the arguments' entries, and the atom's new values.
    """
    if has_degree_one(node) or exponent(node) == 2:  # w·f(u) = f(wu), or f(√w·u)
        weights = np.zeros(len(values))
        np.maximum.at(weights, mix.entries, np.abs(mix.weights))
        if isinstance(node, Elementwise) or is_rowwise(node):
            factor = weights.repeat(args[0].size // len(weights))
        else:
            factor = weights = np.full(1, weights.max())
        each = np.broadcast_to(weights, values.shape)
        # A sum of n kinks has small rows and large duals, which ADMM wants balanced.
        balance = np.sqrt(len(mix) / mix.count) if has_degree_one(node) else 1.0
        mix = replace(mix, weights=mix.weights / each[mix.entries] / balance)
        factor = balance * factor ** (1 / (exponent(node) or 1))
        return mix, [factor] * len(args), balance * each * values
    if powers := degrees(node):
        sizes = np.array([np.abs(arg).mean() or 1.0 for arg in args])
        mix = replace(mix, weights=mix.weights * np.prod(sizes ** np.array(powers)))
        scaled = [arg / size for arg, size in zip(args, sizes, strict=True)]
        return mix, list(1 / sizes), np.ravel(node.numeric(scaled))
    return mix, [1.0] * len(args), values


def _less(total: Array, part: Array) -> Array:
    """The difference, with round-off cleared, so that a bare atom keeps its sign."""
    return np.where(np.abs(total - part) <= 1e-14 * np.abs(part), 0, total - part)
