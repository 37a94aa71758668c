"""Phase retrieval: recover x from the squares (aᵀx)², although a tenth of them are wrong."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so

rng = np.random.default_rng(0)
A, truth = rng.standard_normal((160, 20)), rng.standard_normal(20)
b = (A @ truth) ** 2
b[:16] = rng.uniform(0, 100, 16)
small = A[b <= np.median(b)]  # these rows are nearly orthogonal to x: the spectral start
start = np.linalg.eigh(small.T @ small)[1][:, 0] * np.sqrt(np.median(b) / 0.455)


def solve(solver="auto"):
    x = cp.Variable(20, value=start)
    result = so.Problem(cp.Minimize(cp.norm1(cp.square(A @ x) - b))).solve(solver)
    return result, x.value


def draw(ax, x):
    ax.plot(truth, np.sign(start @ truth) * start, ".", label="start")
    ax.plot(truth, np.sign(x @ truth) * x, "o", label="recovered")
    ax.set(xlabel="true entry of x", ylabel="estimate")
    ax.legend()


if __name__ == "__main__":
    print(solve()[0])
