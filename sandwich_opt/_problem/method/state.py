"""What every method carries from one step to the next."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from ..._modeling.result import Status
from ..graph.formula import Point
from ..options import Options
from ..step.model import Multipliers
from .residuals import Yardsticks


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """``status`` is None until the method ends. No step may take the objective past ``ceiling``."""

    point: Point
    multipliers: Multipliers
    yardsticks: Yardsticks
    status: Status | None = None
    ceiling: float = np.inf

    def is_feasible(self, options: Options) -> bool:
        return self.yardsticks.violation(self.point) <= options.feasible


class Method(Protocol):
    State: ClassVar[type]

    def begin(self, point: Point, options: Options) -> Any: ...

    def step(self, state: Any, options: Options) -> Any: ...
