"""The minimum-zone cylinder: two coaxial cylinders, as close as can be, that hold every point."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
angles, radii = rng.uniform(0, 2 * np.pi, 300), 1 + rng.uniform(-0.01, 0.01, 300)
upright = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), rng.uniform(-3, 3, 300)])
X = upright @ np.linalg.qr(rng.standard_normal((3, 3)))[0] + [1, 2, 3]
longest = np.linalg.svd(X - X.mean(axis=0))[2][:1].T


def solve(solver="auto"):
    axis, c = so.Orthonormal((3, 1), value=longest), cp.Variable((1, 3), value=X.mean(0)[None])
    r = cp.norm((X - c) - (X - c) @ axis @ axis.T, axis=1)
    result = so.Problem(cp.Minimize(cp.max(r) - cp.min(r))).solve(solver)
    return result, axis.value, c.value


def draw(ax, axis, c):
    along = (X - c) @ axis
    r = np.linalg.norm(X - c - along @ axis.T, axis=1)
    ax.plot(along, r, ".")
    ax.hlines([r.min(), r.max()], along.min(), along.max(), "C1")
    ax.set(xlabel="position along the axis", ylabel="distance from the axis")


if __name__ == "__main__":
    print(solve()[0])
