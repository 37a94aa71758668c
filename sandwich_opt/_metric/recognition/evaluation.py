"""Verification curves, and the paper's generalisation bound."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._modeling.checks import Array, check_array, check_integer, check_number


@dataclass(frozen=True, eq=False)
class Verification:
    """The ROC curve of "same class if the distance is at most a threshold".

    ``eer`` is the rate at which false accepts equal false rejects; papers quote 1 − ``eer``.
    """

    auc: float
    eer: float
    thresholds: Array = field(repr=False)
    false_accepts: Array = field(repr=False)
    true_accepts: Array = field(repr=False)

    @classmethod
    def of(cls, distances: Any, same: Any) -> "Verification":
        """From each pair's distance, and whether its two members share a class."""
        from sklearn.metrics import roc_curve  # slow to import

        distances, same = check_array("distances", distances, 1), np.asarray(same) > 0
        if same.shape != distances.shape:
            raise ValueError(
                f"same has shape {same.shape}, but there are {len(distances)} distances."
            )
        if same.all() or not same.any():
            raise ValueError("Verification needs both matching and non-matching pairs.")
        false, true, scores = roc_curve(same, -distances)
        eer = np.interp(1, false + true, false)
        return cls(float(np.trapezoid(true, false)), float(eer), -scores, false, true)


def generalization_bound(
    n: int,
    n_components: int,
    subspace_dim: int,
    *,
    strength: float,
    n_neighbors: int = 3,
    n_impostors: int = 20,
    push: float = 0.5,
    delta: float = 0.05,
) -> float:
    """Theorem 1 of the RLMNN paper: a bound on the expected loss less the training loss.

    In its letters ``strength`` is λ and ``push`` is μ. We take γ = d², which bounds ‖W‖², and
    G* = 2p, which bounds ‖Gᵢⱼ‖² at an orthonormal P. The paper leaves u and v undefined: we read
    them as ``n_neighbors`` and ``n_impostors``. At real sizes the bound is vacuous.
    """
    n, u = check_integer("n", n, 3), check_integer("n_neighbors", n_neighbors, 1)
    v = check_integer("n_impostors", n_impostors, 1)
    size = 2.0 * check_integer("subspace_dim", subspace_dim, 1)
    size *= check_integer("n_components", n_components, 1) ** 2
    size /= check_number("strength", strength, positive=True) ** 2
    push, delta = check_number("push", push), check_number("delta", delta, 0, 1, positive=True)
    phi = 2 * (n * v + n * u + u * v) / (n * (n - 1) * (n - 2)) * (size / v + push * (1 + 4 * size))
    complexity = (2 * (1 / v + 2 * push) * size + push) / np.sqrt(n // 3)
    return float(complexity + np.sqrt(n * phi**2 * np.log(1 / delta) / 2))
