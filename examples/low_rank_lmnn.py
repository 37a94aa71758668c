"""Fantope and capped-trace LMNN, two rivals in the RLMNN paper.

Both penalise only the small eigenvalues of M. That is concave, so each round takes its tangent,
tr(WM), where W projects on the eigenvectors that are penalised.
"""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X, y = load_wine(return_X_y=True)
X, y = scale(X)[::3, :8], y[::3]
plain = so.LMNN(method="sdp").fit(X, y).get_mahalanobis_matrix()


def penalise(is_small):
    M = plain
    for _ in range(3):
        values, vectors = np.linalg.eigh(M)
        small = vectors[:, is_small(values)]
        tangent = so.Penalty(lambda M, W=small @ small.T: cp.trace(W @ M), 10.0)
        M = so.LMNN(method="sdp", metric_terms=[tangent]).fit(X, y).get_mahalanobis_matrix()
    return M


metrics = {
    "plain": plain,
    "fantope": penalise(lambda values: values < values[-2]),  # all but the largest two
    "capped trace": penalise(lambda values: values < 0.2),  # those below the cap
}
ranks = {name: int(np.linalg.matrix_rank(M, 1e-3)) for name, M in metrics.items()}
print("rank of M:", ranks)
