import numpy as np
from scipy.optimize import minimize_scalar

import sandwich_opt as so

from .marking import agree, exercise, formula, require


@exercise
def weights(X, alpha):
    alpha = np.asarray(alpha, dtype=float)
    require(
        alpha.shape == (len(X),) and alpha.min() >= 0 and abs(alpha.sum() - 1) < 1e-3,
        "These are not weights on the points.",
        "Give one for each point, none negative, with a sum of 1.",
    )
    proved = 2 * np.sqrt(np.linalg.eigvalsh(np.cov(X.T, aweights=alpha, bias=True))[:2].sum())
    require(
        proved >= 1.3,
        f"For a plane, your weights prove a thickness of only {proved:.4f}.",
        "The best weights depend on the dimension of the subspace.",
    )


@exercise
def worst_group(write):
    groups, w = list(np.random.default_rng(1).standard_normal((3, 8, 4))), so.Orthonormal((4, 1))
    groups[0] = 1.1 * groups[0][:5]
    formula(
        write(groups, w),
        [w],
        lambda w: max(np.mean((G**2).sum(axis=1) - (G @ w)[:, 0] ** 2) for G in groups),
        "Average the squared distances within each group, and then take the worst group.",
    )


@exercise
def group_bound(write):
    rng = np.random.default_rng(0)
    groups = [rng.standard_normal((n, 2)) * [2, 1] + [1, shift] for n, shift in ((5, 2), (9, -1))]
    for alpha in rng.dirichlet([1, 1], 3):

        def average(angle, alpha=alpha):
            return alpha @ [np.mean((G @ [np.cos(angle), np.sin(angle)]) ** 2) for G in groups]

        agree(
            write(groups, alpha),
            min(minimize_scalar(average, bounds=(a, a + 2)).fun for a in (0, 1.5)),
            "Your bound",
            "Write the weighted mean of the groups' errors as tr S − wᵀSw. This line passes "
            "through the origin, so should S be centred?",
        )
