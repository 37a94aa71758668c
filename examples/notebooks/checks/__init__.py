"""The exercises' checks, one module for each lesson. Reading them may spoil an exercise."""

import matplotlib.pyplot as plt
from IPython.display import display

import sandwich_opt as so


def watch(problem, **settings):
    """Show the convex step of a problem, solve it, and draw how its objective fell."""
    display(problem.explain())
    result = problem.solve(**settings)
    print(f"{result.status} at {result.objective:.4g}")
    so.plots.convergence(result)
    plt.show()
