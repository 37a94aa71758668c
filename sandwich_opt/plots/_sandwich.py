"""Figures of sandwiches."""

from typing import Any

import numpy as np
from scipy.linalg import null_space
from sklearn.base import clone

from .._modeling.checks import Array, check_array, check_schedule, make_rng
from .._sandwich.data.geometry import Flat
from .._sandwich.fitting.selection import SCHEDULE, longest, mean_field
from .._solvers.log import SolveLog
from ._style import BLUE, GREY, ORANGE, RED, axes, legend_below


def column_names(X: Any) -> list[str]:
    return [
        str(name)
        for name in getattr(X, "columns", [f"feature {i + 1}" for i in range(np.shape(X)[1])])
    ]


def _draw(ax: Any, flat: Flat, half: float, points: Array, **style: Any) -> None:
    """The boundary at distance ``half`` from the flat, as far along it as the points reach."""
    size, rank = flat.basis.shape
    across, along = null_space(flat.basis.T) if rank else np.eye(size), flat.split(points)[0]
    low, high, turn = along.min(axis=0), along.max(axis=0), np.linspace(0, 2 * np.pi, 61)
    circle, curves = half * np.column_stack([np.cos(turn), np.sin(turn)]), []
    if rank == size - 1:
        corners = (
            [low, high] if rank == 1 else [low, [low[0], high[1]], high, [high[0], low[1]], low]
        )
        curves = [np.array(corners) @ flat.basis.T + side * half * across.T for side in (-1, 1)]
    elif rank == 1:
        curves = [circle @ across.T + end @ flat.basis.T for end in (low, high)]
        curves += [np.array([curves[0][i], curves[1][i]]) for i in range(0, 60, 15)]
    else:
        curves = [circle @ np.roll(np.eye(size), i, 0)[:2] for i in range(1 if size == 2 else 3)]
    gap = np.full((1, size), np.nan)
    ax.plot(
        *np.vstack([part for curve in curves for part in (curve + flat.center, gap)]).T, **style
    )


def _scatter(ax: Any, points: Array, support: Array) -> None:
    ax.scatter(*points[:: 1 + len(points) // 5000].T, s=8, color=GREY, linewidths=0)
    rings = {"s": 55, "facecolors": "none", "edgecolors": RED, "linewidths": 1.5}
    ax.scatter(*points[support].T, label="support points", **rings)


def sandwich(model: Any, X: Any, ax: Any = None) -> Any:
    """A linear Sandwich or Slab round its training data in 2-D or 3-D, beside PCA's.

    With more features it shows each point's distance from the subspace, against PCA's.
    """
    if model.kernel != "linear":
        raise ValueError("model has a kernel. Draw it with contours.")
    distances, points, flat = model.distance(X), check_array("X", X, 2), model.result_.point
    mean = points.mean(axis=0) * model.center
    directions = np.linalg.eigh((points - mean).T @ (points - mean))[1][:, ::-1]
    pca = Flat(directions[:, : flat.basis.shape[1]], mean)
    others, half = np.sqrt(pca.errors(points)), model.thickness_ / 2
    ours = {"color": BLUE, "label": f"sandwich, {2 * half:.3g} thick"}
    theirs = {"color": ORANGE, "linestyle": "--", "label": f"PCA, {2 * others.max():.3g} thick"}
    if points.shape[1] in (2, 3):
        ax = axes(ax, *column_names(X))
        _scatter(ax, points, model.support_)
        _draw(ax, flat, half, points, **ours)
        _draw(ax, pca, others.max(), points, **theirs)
        ax.set_aspect("equal", adjustable="datalim")
        if points.shape[1] == 3:  # look nearly along the flat, where its thickness shows
            x, y, z = flat.basis[:, -1] if flat.basis.size else np.ones(3)
            elevation, azimuth = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
            ax.view_init(elevation + 12, azimuth + 25)
            ax.locator_params(nbins=3)
    else:
        ax = axes(ax, "distance from PCA's subspace", "distance from the sandwich's")
        _scatter(ax, np.column_stack([others, distances]), model.support_)
        ax.axhline(half, **ours)
        ax.axvline(others.max(), **theirs)
    return legend_below(ax, 3)


def contours(model: Any, X: Any, ax: Any = None) -> Any:
    """The distance from a kernel sandwich fitted to the 2-D points ``X``, and its boundary."""
    points = check_array("X", X, 2)
    if points.shape[1] != 2:
        raise ValueError(f"X must have 2 features for contours, got {points.shape[1]}.")
    ax, pad = axes(ax, *column_names(X)), 0.2 * np.ptp(points, axis=0)
    grid = np.meshgrid(*np.linspace(points.min(axis=0) - pad, points.max(axis=0) + pad, 160).T)
    nodes = np.reshape(grid, (2, -1)).T
    heights = model.distance(type(X)(nodes, columns=X.columns) if hasattr(X, "columns") else nodes)
    heights = heights.reshape(grid[0].shape)
    shading = ax.contourf(*grid, heights, 12, cmap="Blues", alpha=0.5)
    ax.figure.colorbar(shading, ax=ax, label="distance in feature space")
    ax.contour(*grid, heights, [-model.offset_], colors="black")
    ax.plot([], [], color="black", label="boundary")
    _scatter(ax, points, model.support_)
    return legend_below(ax)


def selection(X: Any, schedule: Any = None, random_state: Any = 0, ax: Any = None) -> Any:
    """Each point's selection variable as the temperature falls, for a line through the origin."""
    schedule = np.geomspace(50, SCHEDULE[-1], 30) if schedule is None else schedule
    schedule = check_schedule("schedule", schedule)
    points, rng = longest(check_array("X", X, 2)), make_rng(random_state)
    found = np.array([each for each, _ in mean_field(points, schedule, SolveLog("auto"), rng)[1:]])
    ax = axes(ax, "temperature (falling)", "selection variable σ")
    for path in found.T:
        ax.semilogx(schedule, path, color=BLUE if path[-1] > 0.5 else ORANGE, linewidth=1)
    ax.invert_xaxis()
    return ax


def moving_sandwich(model: Any, X: Any, ax: Any) -> Any:
    from matplotlib.animation import FuncAnimation

    points, steps = check_array("X", X, 2), []  # type: ignore[var-annotated]
    if points.shape[1] != 2 or model.kernel != "linear":
        raise ValueError("animate needs a linear model and X with 2 features.")
    clone(model).set_params(callback=steps.append).fit(X)
    ax = axes(ax, *column_names(X))
    ax.scatter(*points.T, s=8, color=GREY)
    ax.margins(0.2)
    ax.set_aspect("equal")
    ax.autoscale_view()
    ax.autoscale(False)

    def show(index: int) -> list[Any]:
        for artist in list(ax.lines):
            artist.remove()
        half = np.sqrt(steps[index].objective)
        _draw(ax, steps[index].point, half, points, color=BLUE)
        ax.set_title(f"step {index} ({steps[index].phase}): {2 * half:.4g} thick")
        return list(ax.lines)

    return FuncAnimation(ax.figure, show, len(steps), interval=500)
