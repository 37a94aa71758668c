"""The Slab estimator."""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from .._modeling.checks import Array, check_array, check_integer
from .._modeling.linalg import complete, leading_signs
from .base import MarginModel
from .geometry import Cloud, Flat
from .kernels import Features
from .margin import Margin
from .passes import checked_blocks


class Slab(MarginModel):
    """The thinnest pair of parallel hyperplanes that holds the points: a Sandwich with k = D − 1.

    The parameters are those of ``Sandwich``, except for these.

    Parameters
    ----------
    kernel_components
        A kernel slab lives in this many leading kernel principal directions, or in all of
        them if there are fewer. In the whole space of a full-rank kernel it has thickness 0.
    init
        A starting normal vector.

    Attributes
    ----------
    normal_, center_
        The unit normal, and a point midway between the hyperplanes, for the linear kernel.
    """

    terms = ()

    def __init__(
        self,
        *,
        nu: float = 0.0,
        trim: float = 0.0,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: int | None = None,
        kernel_components: int = 10,
        center: bool = True,
        method: str = "auto",
        subproblem: Any = None,
        solver: Any = "auto",
        init: Any = None,
        n_init: int | None = None,
        schedule: Any = None,
        certificate: str = "ascent",
        warm_start: bool = False,
        max_iter: int = 2000,
        tol: float = 1e-7,
        time_limit: float | None = None,
        callback: Any = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.nu = nu
        self.trim = trim
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.kernel_components = kernel_components
        self.center = center
        self.method = method
        self.subproblem = subproblem
        self.solver = solver
        self.init = init
        self.n_init = n_init
        self.schedule = schedule
        self.certificate = certificate
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol
        self.time_limit = time_limit
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def _rank(self, size: int) -> int:
        return size - 1

    def _start(self, origin: Array) -> Flat | None:
        if self.warm_start and getattr(self, "normal_", np.zeros(0)).shape == origin.shape:
            return Flat(null_space(self.normal_[None]), self.center_)
        if self.init is None:
            return None
        normal = check_array("init", self.init, 1)
        if normal.shape != origin.shape or not normal.any():
            raise ValueError(f"init must be a non-zero normal vector of shape {origin.shape}.")
        return Flat(null_space(normal[None]), origin)

    def _store_linear(self, flat: Flat, X: Any, origin: Array) -> None:
        normal = complete(flat.basis, len(origin))[:, -1:]
        self.normal_ = (normal * leading_signs(normal))[:, 0]
        self.center_ = origin + self.normal_ * (self.normal_ @ (flat.center - origin))

    def _fit_kernel(self, features: Features, mass: Array) -> Array:
        wanted = check_integer("kernel_components", self.kernel_components, 1)
        rows = Cloud(features.points, 0, Margin(mass), bool(self.center)).weighted(mass)[0]
        _, spread, axes = np.linalg.svd(rows, full_matrices=False)
        axes = axes[: np.clip(np.sum(spread > 1e-5 * spread[0]), 1, wanted)].T
        flat, _ = self._search_features(features.points @ axes, axes.shape[1] - 1, mass, None)
        normal = complete(flat.basis, axes.shape[1])[:, -1]
        self.dual_coef_ = (features.weights @ axes @ normal)[None]
        self._shifts = np.array([normal @ flat.center])
        return features.landmarks

    def _errors(self, X: Any, diagonal: Any) -> Array:
        if self.kernel != "linear":
            return (self._expansion(X) - self._shifts)[:, 0] ** 2
        return np.concatenate([(b - self.center_) @ self.normal_ for b in checked_blocks(X)]) ** 2
