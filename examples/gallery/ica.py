"""Independent components by maximum likelihood: unmix three spiky sources."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
sources, mixing = rng.laplace(size=(3, 500)), np.eye(3) + rng.uniform(0.3, 0.8, (3, 3))
X = mixing @ sources


def solve(solver="auto"):
    W = cp.Variable((3, 3), value=np.eye(3))
    surprise = cp.sum(2 * cp.logistic(W @ X) - W @ X) / 500  # under the logistic density
    result = so.Problem(cp.Minimize(surprise - so.logabsdet(W))).solve(solver)
    return result, W.value


def draw(ax, W):
    for label, signal in (("mixture", X[0]), ("unmixed", W[0] @ X)):
        ax.plot(sources[0], signal / signal.std(), ".", markersize=4, label=label)
    ax.set(xlabel="first source", ylabel="first signal, standardised")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
