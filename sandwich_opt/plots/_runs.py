"""Figures of one run."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from .._problem.problem import Problem
from ._landscape import film
from ._sandwich import moving_sandwich
from ._style import BLUE, GREY, axes


def convergence(result: Any, ax: Any = None) -> Any:
    """The objective at each step of a Result or a fitted model, above its lower bound.

    The line breaks where the objective was redefined.
    """
    result, ax = getattr(result, "result_", result), axes(ax, "step", "objective")
    for history in (*result.earlier, result.history):
        steps, values = np.transpose([(each.iteration, each.objective) for each in history])
        label = "objective" if history is result.history else None
        ax.plot(steps, values, ".-", color=BLUE, label=label)
    if np.isfinite(result.lower_bound):
        ax.axhline(result.lower_bound, color=GREY, linestyle="--", label="lower bound")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def animate(model: Any, X: Any = None, ax: Any = None, **options: Any) -> Any:
    """An animation of the iterates of a ``Problem``, or of a linear model on 2-D points ``X``.

    A ``Problem`` is drawn as by ``landscape``, and takes its ``limits`` and settings. For one of
    any size, pass ``draw``: a function of the Axes, called with the variables at each iterate.
    Neither the problem nor the model is changed. A long run is shown at about 16 of its steps.

    Save the result with ``.save("fit.gif", writer="pillow")``, or show it with ``.to_jshtml()``.
    """
    if isinstance(model, Problem) and X is None:
        return film(model, ax, **options)
    if isinstance(model, Problem) or X is None or options:
        raise TypeError("animate takes a Problem with no X, or a model with X and no options.")
    return moving_sandwich(model, X, ax)
