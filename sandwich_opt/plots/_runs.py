"""Figures of runs and of comparisons."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from ._style import BLUE, GREY, axes, legend_below, line, plain


def convergence(result: Any, ax: Any = None) -> Any:
    """The objective at each step of a Result or a fitted model, above its lower bound.

    The line breaks where the objective was redefined.
    """
    result, ax = getattr(result, "result_", result), axes(ax, "step", "objective")
    for history in (*result.earlier, result.history):
        steps, values = zip(
            *((record.iteration, record.objective) for record in history), strict=True
        )
        ax.plot(
            steps,
            values,
            ".-",
            color=BLUE,
            label="objective" if history is result.history else None,
        )
    if np.isfinite(result.lower_bound):
        ax.axhline(result.lower_bound, color=GREY, linestyle="--", label="lower bound")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def performance_profile(study: Any, ax: Any = None) -> Any:
    """The share of a Study's problems that each solver finishes within a factor of the fastest."""
    ratios, ax = study.time_ratios(), axes(ax, "time over the fastest", "share of problems solved")
    values = ratios.to_numpy()
    factors = np.unique([1, *values[np.isfinite(values)]])
    factors = np.append(factors, 2 * factors[-1])
    for index, name in enumerate(ratios):
        shares = np.mean(values[:, index, None] <= factors, axis=0)
        ax.step(factors, shares, where="post", label=plain(name), **line(index))
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.set_ylim(-0.03, 1.03)
    return legend_below(ax)


def objective_against_time(study: Any, ax: Any = None) -> Any:
    """The best objective so far in each whole fit of a Study."""
    histories, ax = study.histories(), axes(ax, "seconds", "objective")
    if not histories:
        raise ValueError("study has no finished fit. A replay has no histories.")
    several, names = len({key[0] for key in histories}) > 1, []
    for (label, solver, _), history in histories.items():
        name = plain(f"{label}: {solver}" if several else solver)
        first = name not in names
        names += [name] * first
        ax.step(*history.T, where="post", label=name if first else None, **line(names.index(name)))
    return legend_below(ax, 2 if several else 4)
