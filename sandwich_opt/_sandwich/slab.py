"""The Slab estimator."""

from dataclasses import dataclass

from .base import MarginModel
from .spaces.kernelized import KernelSlab
from .spaces.kernels import Kernel
from .spaces.linear import LinearSlab


@dataclass(eq=False, repr=False, kw_only=True)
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

    kernel_components: int = 10
    tol: float = 1e-7

    terms = ()

    def _space_of(self, kernel: Kernel | None) -> LinearSlab | KernelSlab:
        if kernel is None:
            return LinearSlab(bool(self.center), self.init)
        if self.init is not None:
            raise ValueError("init refers to input features, so it needs kernel='linear'.")
        return KernelSlab(kernel, bool(self.center), self.n_landmarks, self.kernel_components)
