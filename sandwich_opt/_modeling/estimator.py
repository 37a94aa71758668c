"""What all four models share: the settings of a run, and the account of a fit."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from .choices import Explained
from .result import Summarized


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(Explained, Summarized, BaseEstimator):
    """``Sandwich`` describes the parameters."""

    solver: Any = "auto"
    subproblem: Any = None
    warm_start: bool = False
    time_limit: float | None = None
    callback: Any = None
    verbose: bool = False
    random_state: Any = 0
