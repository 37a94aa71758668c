"""What every feature space does."""

from abc import ABC, abstractmethod
from typing import Any

from ..._modeling.checks import Array
from ..data.geometry import Flat
from ..data.task import Task

Attributes = dict[str, Any]
GUESS = object()  # for the methods to which k(x, x) cannot be passed


class Space(ABC):
    """A space poses a task, expresses its outcome as attributes, and measures new points."""

    @abstractmethod
    def errors(self, X: Any, model: Any, diagonal: Any) -> Array:
        """Squared distances from the fitted ``model``. ``diagonal`` is k(x, x), or ``GUESS``."""

    @abstractmethod
    def locate(self, X: Any, task: Task, model: Any) -> Flat | None:
        """The fitted ``model``'s flat in the task's coordinates, if it suits them."""

    def require_determined(self, size: int, count: int) -> None:
        """Refuse to cross-fit if ``count`` points with ``size`` features leave the flat open."""
        return None

    def horizon(self, model: Any) -> float:
        """The unit in which squared distances compare between fits to different samples."""
        return 1.0
