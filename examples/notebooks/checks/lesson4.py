import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

import sandwich_opt as so

from .marking import agree, exercise, formula, require


@exercise
def scale(readings, s):
    weights = so.Loss("cauchy", s).weight((readings - np.median(readings)) ** 2)
    require(
        weights[:-1].min() >= 0.9,
        f"A good reading gets a weight of only {weights[:-1].min():.2f}.",
        "The scale is compared with squared residuals. It should be well above the good ones.",
    )
    require(
        weights[-1] <= 0.02,
        f"The bad reading still has a weight of {weights[-1]:.2f}.",
        "The scale should be far below the bad reading's squared residual.",
    )


@exercise
def circle(write):
    X = np.random.default_rng(1).standard_normal((9, 2))
    c, radius, loss = cp.Variable((1, 2)), cp.Variable(), so.Loss("cauchy", 0.3)
    formula(
        write(X, c, radius, loss),
        [c, radius],
        lambda c, radius: loss((cdist(X, c) - radius) ** 2).sum(),
        "A point's cost is the square of its distance from the circle. Sum the loss of each cost.",
    )


@exercise
def weight(write):
    costs = np.linspace(0.1, 6, 12)
    agree(
        write(costs),
        so.Loss(lambda c: c / (1 + c), 1).weight(costs),
        "Your weight",
        "The weight is the slope of the loss in the cost c. It is not the loss divided by c.",
        tol=1e-4,
    )


@exercise
def median_weight(write):
    residuals = np.linspace(-4, 4, 801)
    for now in (0.5, -2.0, 3.0):
        gap = abs(now) + write(now) * (residuals**2 - now**2) - np.abs(residuals)
        require(
            gap.min() >= -1e-9,
            f"With the current residual {now:g}, your parabola dips below |r| at "
            f"r = {residuals[gap.argmin()]:.2f}.",
            "Write |r| as a function of the cost c = r², and take the tangent in c.",
        )
