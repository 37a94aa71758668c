"""Your own manifold: a torus, and the point on it that is nearest to a cloud in the worst case."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so


class Torus(so.Manifold):
    """The points at distance 1 from a circle of radius 3 about the z-axis."""

    def project(self, value):
        centre = 3 * np.append(value[:2], 0) / np.linalg.norm(value[:2])
        return centre + (value - centre) / np.linalg.norm(value - centre)

    def equations(self):
        return cp.square(cp.norm(self[:2]) - 3) + cp.square(self[2]) - 1


cloud = np.random.default_rng(0).normal([5, 1, 2], 0.5, (20, 3))
point = Torus(3)
farthest = cp.max(cp.norm(cloud - cp.reshape(point, (1, 3), "C"), axis=1))
result = so.Problem(cp.Minimize(farthest)).solve(n_init=3)
print(result, point.value)
