import cvxpy as cp
import numpy as np

import sandwich_opt as so

from .marking import exercise, formula, require


def widths(X, degrees):
    angles = np.radians(degrees)
    return np.ptp(X @ np.array([np.cos(angles), np.sin(angles)]), axis=0)


@exercise
def start(X, angle):
    w = so.Orthonormal(2, value=[np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    end = so.Problem(cp.Minimize(cp.max(X @ w) - cp.min(X @ w))).solve().objective
    around = widths(X, np.arange(0, 180, 0.01))
    dips = np.sort(around[(around < np.roll(around, 1)) & (around < np.roll(around, -1))])
    require(
        abs(end - dips[1]) < 0.01,
        f"From {angle:g}° the descent ends at a thickness of {end:.3f}, in another valley.",
        "Find the second lowest dip in the picture, and start between the peaks on its two sides.",
    )


@exercise
def chord(X, ends):
    first, second = ends
    left, middle, right = widths(X, [first, (first + second) / 2, second])
    require(
        middle > (left + right) / 2 + 1e-9,
        f"At the middle angle the width is {middle:.3f}, and the chord is at "
        f"{(left + right) / 2:.3f}. A convex function could do that.",
        "The curve must rise above the chord. Where in the picture does it bulge upwards?",
    )


@exercise
def mean_distance(write):
    X, w, b = np.random.default_rng(1).standard_normal((7, 2)), so.Orthonormal(2), cp.Variable()
    formula(
        write(X, w, b),
        [w, b],
        lambda w, b: np.abs(X @ w - b).mean(),
        "A distance is never negative, whichever side the point is on. Then average it.",
    )


@exercise
def normals(find):
    rng = np.random.default_rng(1)
    for count in (3, 4, 5, 7, 8):
        angles = np.sort(rng.uniform(0, 2 * np.pi, count))
        corners = np.c_[3 * np.cos(angles), np.sin(angles)]
        W = np.asarray(find(corners), dtype=float)
        require(
            W.ndim == 2 and W.shape[1] == 2 and len(W) <= count,
            f"For {count} corners you return an array of shape {W.shape}.",
            "Return one direction in each row, and no more rows than there are corners.",
        )
        require(
            np.allclose(np.linalg.norm(W, axis=1), 1),
            "Some of your directions do not have length 1.",
            "The width is measured along a unit vector.",
        )
        require(
            np.ptp(corners @ W.T, axis=0).min() <= widths(corners, np.arange(0, 180, 0.01)).min(),
            f"On a polygon of {count} corners, a fine grid beats all of your directions.",
            "At a kink two corners are equally far along w. What does that say about w and the "
            "edge between them? Have you used every edge?",
        )
