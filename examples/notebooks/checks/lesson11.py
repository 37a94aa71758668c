import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from .marking import agree, exercise, formula, require


@exercise
def dimension(count):
    require(
        count == 4,
        f"It takes {'fewer' if count > 4 else 'more'} than {count}.",
        "How many different equations are in WᵀW = I? Which moves of W leave its plane as it is?",
    )


@exercise
def projection(write):
    rng = np.random.default_rng(0)
    W, G = np.linalg.qr(rng.standard_normal((5, 3)))[0], rng.standard_normal((5, 3))
    inner = W.T @ np.eye(15).reshape(15, 5, 3)
    tangents = null_space((inner + inner.mT).reshape(15, 9).T)
    agree(
        write(W, G),
        (tangents @ tangents.T @ G.ravel()).reshape(5, 3),
        "Your move",
        "Split WᵀG into a symmetric and a skew part. Which does the tangent equation forbid?",
    )


@exercise
def alignment(write):
    (source, target), R = np.random.default_rng(1).standard_normal((2, 7, 3)), cp.Variable((3, 3))
    formula(
        write(source, target, R),
        [R],
        lambda R: np.linalg.norm(source @ R - target, axis=1).sum(),
        "Each row is one point, and has its own distance.",
    )


@exercise
def mean(write):
    bases = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 5, 2)))[0]
    W = np.asarray(write(bases))
    require(
        W.shape == (5, 2) and np.allclose(W.T @ W, np.eye(2)),
        "Your answer is not a D×k matrix with orthonormal columns.",
        "Return a basis of the subspace, and not its projector.",
    )
    agree(
        12 - np.sum((W.T @ bases) ** 2),
        12 - np.sum(np.linalg.svd(np.hstack(bases))[1][:2] ** 2),
        "The sum of the distances from your subspace",
        "Use D = k − ‖WᵀH‖², and write the sum as the trace of WᵀSW for one matrix S.",
    )
