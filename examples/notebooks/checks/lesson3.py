import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

from .marking import agree, exercise, formula, require


@exercise
def fraction(nu):
    require(0 < nu <= 1, f"ν is {nu:g}, but it is a fraction.", "Choose it above 0, and at most 1.")
    most = 80 * nu
    require(
        most <= 6 + 1e-9,
        f"With this ν, the weights of {most:.3g} points could all be at the cap.",
        "Each point outside has its weight at the cap, and the weights sum to 1.",
    )
    require(most > 6 - 1e-6, "That is safe, but a larger ν is safe too.", "Make the bound tight.")


@exercise
def kernel_distance(write):
    rng = np.random.default_rng(0)
    X, new, alpha = rng.normal(size=(6, 3)), rng.normal(size=3), rng.dirichlet(np.ones(6))
    agree(
        write(X @ X.T, X @ new, new @ new, alpha),
        np.sum((new - alpha @ X) ** 2),
        "Your squared distance",
        "Expand ‖φ(x) − Σαᵢφ(xᵢ)‖². It has three terms, and one is the same for every x.",
    )


@exercise
def ring(write):
    X, c = np.random.default_rng(1).standard_normal((9, 2)), cp.Variable((1, 2))
    formula(
        write(X, c),
        [c],
        lambda c: np.ptp(cdist(X, c)),
        "The ring reaches from the nearest point to the farthest. Its width is a length.",
    )


@exercise
def step(write):
    rng = np.random.default_rng(0)
    for mu in (1.0, 0.3, 4.0):
        G, r, d, t = rng.normal(size=(7, 3)), rng.uniform(size=7), cp.Variable(3), cp.Variable()
        below = r + G @ d <= t
        cp.Problem(cp.Minimize(t + mu / 2 * cp.sum_squares(d)), [below]).solve("CLARABEL")
        agree(
            write(G, below.dual_value, mu),
            d.value,
            f"For μ = {mu:g}, your step",
            "Set the Lagrangian's derivative in d to zero. Mind the sign, and μ.",
            tol=1e-4,
        )
