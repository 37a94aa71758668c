"""Rotation averaging: the orientations of twelve cameras, from noisy turns between pairs."""

from itertools import accumulate

import cvxpy as cp
import numpy as np
from scipy.spatial.transform import Rotation

import sandwich_opt as so

rng = np.random.default_rng(0)
truth = Rotation.from_quat(rng.standard_normal((12, 4))).as_matrix()
i = np.tile(np.arange(12), 3)
j = (i + np.repeat([1, 2, 5], 12)) % 12
Z = truth[i].mT @ truth[j] @ Rotation.from_rotvec(rng.normal(0, 0.05, (36, 3))).as_matrix()
chained = np.array(list(accumulate(Z[:11], np.matmul, initial=truth[0])))


def solve(solver="auto"):
    R = so.Rotation((12, 3, 3), value=chained)
    result = so.Problem(cp.Minimize(cp.sum_squares(R[i] @ Z - R[j]))).solve(solver)
    return result, R.value


def degrees(R):
    """Each camera's error, but for one turn of them all, which the pairs cannot show."""
    turns = Rotation.from_matrix(truth @ R.mT)
    return np.degrees((turns.mean().inv() * turns).magnitude())


def draw(ax, R):
    ax.bar(np.arange(1, 13) - 0.2, degrees(chained), 0.4, label="chained")
    ax.bar(np.arange(1, 13) + 0.2, degrees(R), 0.4, label="averaged")
    ax.set(xlabel="camera", ylabel="error (degrees)")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
