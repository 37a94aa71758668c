"""Figures of one run."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from ._style import BLUE, GREY, axes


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
