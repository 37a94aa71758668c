"""The exercises' checks, one module for each lesson. Reading them may spoil an exercise."""

import matplotlib.pyplot as plt
from IPython.display import display

import sandwich_opt as so


def watch(problem, method="auto", **settings):
    """Show a named method's step, or else the explanation. Then solve, and draw the descent."""
    if method == "auto":
        display(problem.explain())
    else:
        print(problem.subproblem(method=method))
    result = problem.solve(method=method, **settings)
    print(f"{result.status} at {result.objective:.4g}")
    so.plots.convergence(result)
    plt.show()
