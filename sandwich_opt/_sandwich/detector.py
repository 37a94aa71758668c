"""Using a fitted sandwich: distances, novelty detection, and bounds on the outside rate."""

from dataclasses import dataclass
from math import lgamma, log
from typing import Any

import numpy as np
from scipy.special import betaincinv
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.result import Summarized
from .kernels import Kernel, choose_kernel
from .margin import Margin

_BUILT_IN = "holds only for the built-in formula, and this model was fitted with an objective"


@dataclass(eq=False, repr=False, kw_only=True)
class Detector(Summarized, OutlierMixin, BaseEstimator):
    """The half of Sandwich and Slab that works on new points."""

    nu: float = 0.0
    trim: float = 0.0
    kernel: Any = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0

    def _space(self, kernel: Kernel | None) -> Any:
        """The model's feature space, from ``linear.py`` or ``kernelized.py``."""
        raise NotImplementedError

    def _kernel(self, gamma: float | None) -> Kernel | None:
        return choose_kernel(self.kernel, gamma, self.degree, self.coef0)

    def _fitted_space(self) -> Any:
        check_is_fitted(self, "thickness_")
        return self._space(self._kernel(getattr(self, "gamma_", None)))

    def _validate(self, X: Any, space: Any, reset: bool = False) -> Any:
        linear = space.reads_blocks
        if linear and type(X).__module__.startswith("dask.array"):
            if X.ndim != 2 or not all(size > 0 for size in X.shape):
                raise ValueError(f"X must be 2-D and non-empty, of known shape; got {X.shape}.")
            return validate_data(self, X, reset=reset, skip_check_array=True)
        checks.check_present(X)
        # Blocked passes convert and check linear data, so that it is never copied whole.
        lazily = linear and getattr(X, "dtype", np.dtype(object)).kind in "fiu"
        dtype = None if lazily else float
        return validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite=not linear)

    def _margin(self, n: int, weights: Any = None) -> Margin:
        weights = 1.0 if weights is None else weights
        weights = np.full(n, weights) if np.isscalar(weights) else weights
        if len(weights := checks.check_array("sample_weight", weights, 1)) != n:
            raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows.")
        if weights.min() < 0 or not weights.any():
            raise ValueError(
                "sample_weight must be non-negative, and the weights cannot all be zero."
            )
        nu = checks.check_number("nu", self.nu, 0, 1)
        trim = checks.check_number("trim", self.trim, 0, min(0.5, 1 - nu))
        return Margin(weights / weights.sum(), nu, trim)

    def __getattr__(self, name: str) -> Any:
        if name in ("lower_bound_", "gap_") and "thickness_" in vars(self):
            raise AttributeError(f"{name} {_BUILT_IN}.")
        return object.__getattribute__(self, name)

    def distance(self, X: Any, diagonal: Any = None) -> Array:
        """Each row's distance from the middle of the sandwich.

        ``diagonal`` is k(x, x) for each row. Only a precomputed kernel needs it, and only if
        that is not constant.
        """
        space = self._fitted_space()
        return np.sqrt(space.errors(self._validate(X, space), self, diagonal))

    def score_samples(self, X: Any) -> Array:
        """Minus the distance: the higher, the more normal."""
        return -self.distance(X)

    def decision_function(self, X: Any) -> Array:
        """Half the thickness minus the distance: negative outside the sandwich."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """+1 inside the sandwich or on its boundary, −1 outside."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the thickness that ``X`` would need, so that higher is better."""
        errors = self.distance(X) ** 2
        return -2 * float(np.sqrt(self._margin(len(errors)).threshold(errors)))

    def outside_bound(self, delta: float = 0.05, X: Any = None) -> float:
        """A bound, at confidence 1 − ``delta``, on the chance that a new point falls outside.

        With held-out points ``X`` it is the Clopper–Pearson bound, which always holds.
        Otherwise it is the compression bound, which *assumes* that the support points and the
        points left outside determine the model. A unique ``OPTIMAL`` hard sandwich meets that
        assumption; a local optimum need not.
        """
        check_is_fitted(self, "thickness_")
        checks.check_number("delta", delta, 0, 1, positive=True)
        if X is not None:
            n, outside = len(labels := self.predict(X)), int(np.sum(labels < 0))
            return 1.0 if outside >= n else float(betaincinv(outside + 1, n - outside, 1 - delta))
        if not hasattr(self, "gap_"):
            raise ValueError(f"The compression bound {_BUILT_IN}. Pass held-out points as X.")
        n, kept = self.n_samples_fit_, np.union1d(self.support_, getattr(self, "landmarks_", []))
        if (s := len(kept) + (self.n_outside_ if self.trim else 0)) >= n:
            return 1.0
        subsets = lgamma(n + 1) - lgamma(s + 1) - lgamma(n - s + 1)  # ln C(n, s)
        return min(1.0, (subsets + log(n / delta)) / (n - s))

    def _facts(self) -> dict[str, Any]:
        return {
            "thickness": self.thickness_,
            "lower_bound": getattr(self, "lower_bound_", "none for a custom objective"),
            "gap": getattr(self, "gap_", "none"),
            "support_points": len(self.support_),
            "outside": self.n_outside_,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
