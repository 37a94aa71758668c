"""What all four models share: the settings of a run, and the account of a fit."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from .choices import Explained
from .result import html_table


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(Explained, BaseEstimator):
    """``Sandwich`` describes the parameters."""

    solver: Any = "auto"
    subproblem: Any = None
    warm_start: bool = False
    time_limit: float | None = None
    callback: Any = None
    verbose: bool = False
    random_state: Any = 0

    def _facts(self) -> dict[str, Any]:
        """How the fit went, for a notebook and for the command line."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        rows = [("model", repr(self))]
        if result := getattr(self, "result_", None):
            for name, value in self._facts().items():
                rows.append((name, f"{value:.6g}" if isinstance(value, float) else str(value)))
            rows += [row for row in result._rows() if row[0] != "lower_bound"]
        return {"text/plain": repr(self), "text/html": html_table(rows)}
