"""Figures of a Problem: its true objective, its convex model, and its iterates."""

from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_integer
from .._problem.problem import Problem
from .._problem.surveying import Chart, model, truth
from ._style import BLUE, GREY, ORANGE, RED, axes, legend_below

_FRAMES = 16


def landscape(
    problem: Problem, ax: Any = None, *, step: int = 0, limits: Any = None, **settings: Any
) -> Any:
    """A Problem with one or two free numbers: its objective, its iterates, and one convex model.

    A unit vector counts by its angles, in radians. Where a constraint fails, the picture is grey.
    The problem is solved afresh from its start, and its variables keep their values.

    Parameters
    ----------
    step
        The iterate at which the model is taken. The model is drawn without its proximal term.
    limits
        A pair (low, high) for each free number. By default they surround the iterates.
    settings
        Arguments of ``Problem.solve``.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a sandwich_opt.Problem, got {type(problem).__name__}.")
    with problem._borrowed():
        scene = _Scene(problem, limits, settings)
        step = check_integer("step", step, 0, len(scene.steps) - 1)
        return scene.frame(step, len(scene.steps))(axes(ax, "", ""))


def film(problem: Problem, ax: Any, draw: Any = None, limits: Any = None, **settings: Any) -> Any:
    from matplotlib.animation import FuncAnimation

    with problem._borrowed():
        scene = None if draw else _Scene(problem, limits, settings)
        steps = scene.steps if scene else problem._path(**settings)
        spread = np.geomspace(1, len(steps), _FRAMES).round().astype(int) - 1  # the first move most
        shown = sorted({*range(min(len(steps), _FRAMES // 2)), *spread})
        frames = {index: scene.frame(index, index + 1) for index in shown} if scene else {}
    ax = axes(ax, "", "")

    def show(index: int) -> list[Any]:
        ax.clear()
        with problem._borrowed():
            for variable, value in steps[index].point.items():
                variable.save_value(value)
            frames.get(index, draw)(ax)
        ax.set_title(f"step {index} ({steps[index].phase}): {steps[index].objective:.4g}")
        return []

    return FuncAnimation(ax.figure, show, shown, interval=700)


class _Scene:
    def __init__(self, problem: Problem, limits: Any, settings: dict[str, Any]) -> None:
        solver = settings.get("solver", "auto")
        self.chart = chart = Chart(problem._start(solver).formula)
        if len(chart.names) > 2:
            raise ValueError(
                f"A landscape has one or two free numbers, but the problem has {len(chart.names)}. "
                "Draw its result with convergence, or animate it with draw=."
            )
        self.steps, self.run = problem._path(**settings), problem._start(solver).prepared()
        self.points = [chart.formula.variables.pack(step.point) for step in self.steps]
        self.path = path = np.array([chart.numbers(x) for x in self.points])
        path[:, chart.is_angle] = np.unwrap(path[:, chart.is_angle], axis=0)
        self.limits = self._window() if limits is None else _checked(limits, len(chart.names))
        self.grid, self.true = self._survey(lambda n: truth(self.run.formula, chart.point(n)), 71)

    def _window(self) -> Array:
        low, high = self.path.min(axis=0), self.path.max(axis=0)
        half = np.maximum(high - low, 0.5 * np.abs(self.path).max(axis=0))
        half = np.where(self.chart.is_angle, np.maximum(half, np.pi / 2), np.where(half, half, 1))
        window = (low + high)[:, None] / 2 + np.outer(half, [-1, 1])
        if self.chart.names[-1].startswith("latitude of "):
            window[-1] = -np.pi / 2, np.pi / 2
        return window

    def _survey(self, function: Callable[[Array], Any], count: int) -> tuple[list[Array], Any]:
        count *= 6 if len(self.limits) == 1 else 1
        grid = [np.linspace(low, high, count) for low, high in self.limits]
        with np.errstate(all="ignore"):
            values = np.array([function(np.array(numbers)) for numbers in product(*grid)])
        return grid, np.ma.masked_invalid(values.reshape(*map(len, grid), -1).T)

    def frame(self, step: int, count: int) -> Callable[[Any], Any]:
        """What draws the model at ``step``, and the first ``count`` iterates."""
        x, modelled = self.points[step], None
        with suppress(FloatingPointError):
            convex = model(self.run, x)
            modelled = self._survey(lambda n: convex(self.chart.point(n, x)), 29)
        draw = self._curves if len(self.limits) == 1 else self._contours
        return lambda ax: legend_below(draw(ax, modelled, step, count), 3)

    def _curves(self, ax: Any, modelled: Any, step: int, count: int) -> Any:
        (grid,), (true, worst, *_) = self.grid, self.true
        heights = [each.objective for each in self.steps]
        ax.plot(grid, true, color=BLUE, label="true objective")
        ax.plot(self.path[:count], heights[:count], "o:", color=RED, ms=4, label="iterates")
        low, high = ax.get_ylim()
        if (broken := (worst > 0).filled(False)).any():
            ax.fill_between(
                grid, low, high, broken, color=GREY, alpha=0.3, lw=0, label="infeasible"
            )
        if modelled:
            ax.plot(*modelled[0], modelled[1][0], "--", color=ORANGE, label="convex model")
        ax.plot(self.path[step], heights[step], "o", color=ORANGE, mec="k", ms=8)
        ax.set(
            xlabel=self.chart.names[0], ylabel="objective", xlim=self.limits[0], ylim=(low, high)
        )
        return ax

    def _contours(self, ax: Any, modelled: Any, step: int, count: int) -> Any:
        true, worst, *equalities = self.true
        # Levels by rank, so that they crowd where the objective is flat.
        levels = np.unique(np.quantile(true.compressed(), np.linspace(0.01, 0.99, 9)))
        lines = ax.contour(*self.grid, true, levels, colors=BLUE, linewidths=0.8, linestyles="-")
        ax.clabel(lines, fmt="%.3g", fontsize=7)
        ax.plot([], color=BLUE, label="true objective")
        if (worst > 0).filled(False).any():
            ax.contourf(*self.grid, worst, [0, np.inf], colors=GREY, alpha=0.3)
            ax.fill([], color=GREY, alpha=0.3, lw=0, label="infeasible")
        for each in equalities:
            ax.contour(*self.grid, each, [0], colors="k", linewidths=1)
        if equalities:
            ax.plot([], color="k", lw=1, label="equality constraint")
        if modelled:
            grid, (values, below) = modelled
            ax.contour(*grid, values, levels, colors=ORANGE, linewidths=0.8, linestyles="--")
            ax.plot([], "--", color=ORANGE, label="convex model")
            if below.count() and below.min() < 0 < below.max():
                ax.contour(*grid, below, [0], colors=ORANGE, linewidths=2)
                ax.plot([], color=ORANGE, lw=2, label="edge of its constraints")
        ax.plot(*self.path[:count].T, "o-", color=RED, ms=4, lw=1, label="iterates")
        ax.plot(*self.path[step], "o", color=ORANGE, mec="k", ms=8)
        ax.set(xlabel=self.chart.names[0], ylabel=self.chart.names[1])
        ax.set(xlim=self.limits[0], ylim=self.limits[1])
        return ax


def _checked(limits: Any, count: int) -> Array:
    pairs = np.atleast_2d(np.asarray(limits, dtype=float))
    if pairs.shape != (count, 2) or not (np.isfinite(pairs).all() and (np.diff(pairs) > 0).all()):
        raise ValueError(f"limits must be {count} pairs (low, high), got {limits!r}.")
    return pairs
