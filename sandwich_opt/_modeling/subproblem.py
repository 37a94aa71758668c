"""A convex subproblem: arrays, and the CVXPY lines that say what to do with them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from scipy import sparse

from .checks import Array, UnsupportedError
from .linalg import dense


@dataclass(frozen=True, eq=False, repr=False)
class Subproblem(ABC):
    """Base of every subproblem. Subclass it as a frozen dataclass and write ``declare``.

    It holds arrays only, so it can be copied, pickled and handed to any solver.
    """

    #: The formula, shown in notebooks.
    latex: ClassVar[str] = ""
    #: Fields that enter ``declare`` by CVXPY's DPP rules. Small subproblems that differ only
    #: in these are compiled once.
    parameters: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def declare(self) -> cp.Problem:
        """Return a fresh ``cvxpy.Problem``, with a ``name`` on every variable."""

    def evaluate(self, values: Mapping[str, Array]) -> tuple[float, float]:
        """The objective and the largest relative constraint violation at a point."""
        return evaluate(self.declare(), values)

    def _advice(self, backend: str) -> dict[str, Any]:
        """Options of a CVXPY solver that suit this subproblem. The user's own come first."""
        return {}

    def gap(self, values: Mapping[str, Array]) -> float:
        """A proved bound on how far a feasible point is from optimal; inf if none is known."""
        return np.inf

    def _bound(self, duals: tuple[Any, ...]) -> float:
        """A lower bound that holds whatever the ``duals`` are, or NaN."""
        return np.nan

    def export(self, path: str | PathLike[str], solver: str = "SCS") -> None:
        """Write the matrices that ``solver`` would receive to an ``.npz`` file.

        Names are CVXPY's. A sparse matrix ``A`` becomes ``A_data``, ``A_indices``,
        ``A_indptr`` and ``A_shape`` (compressed columns), and ``cones`` is JSON text.
        """
        data = self.declare().get_problem_data(solver.upper())[0]
        arrays: dict[str, Any] = {"cones": json.dumps(vars(data["dims"]), default=float)}
        for name, value in data.items():
            if sparse.issparse(value):
                matrix = sparse.csc_array(value)
                for part in ("data", "indices", "indptr", "shape"):
                    arrays[f"{name}_{part}"] = getattr(matrix, part)
            elif isinstance(value, np.ndarray):
                arrays[name] = value
        np.savez_compressed(path, **arrays)

    def __repr__(self) -> str:
        shown = []
        for item in fields(self):
            value = getattr(self, item.name)
            text = "×".join(map(str, value.shape)) if getattr(value, "ndim", 0) else repr(value)
            shown.append(f"{item.name}: {text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __str__(self) -> str:
        with np.printoptions(threshold=4, edgeitems=1, precision=3):
            return f"{self!r}\n{self._with_named_arrays()}"

    def _with_named_arrays(self) -> cp.Problem:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and v.size}
        named: dict[str, Any] = {k: cp.Constant(v, name=k) for k, v in arrays.items()}
        try:
            return replace(self, **named).declare()
        except Exception:  # the declaration does NumPy arithmetic on a field: show numbers
            return self.declare()

    def _repr_latex_(self) -> str | None:
        formula = own(self, "latex")
        return f"$${formula}$$" if formula else None


def own(subproblem: Subproblem, name: str) -> Any:
    """A class attribute, or None if a subclass has redeclared the problem that it describes."""
    for cls in type(subproblem).__mro__:
        if name in vars(cls):
            return getattr(subproblem, name)
        if "declare" in vars(cls):
            break
    return None


def named_variables(problem: cp.Problem) -> dict[str, cp.Variable]:
    named: dict[str, cp.Variable] = {}
    for variable in problem.variables():
        if named.setdefault(variable.name(), variable) is not variable:
            raise UnsupportedError(
                f"Two variables are named {variable.name()!r}. A solution is keyed by name, so "
                "give each its own."
            )
    return named


def evaluate(problem: cp.Problem, values: Mapping[str, Array]) -> tuple[float, float]:
    """Objective and violation of a declared problem. A violation is relative past size 1."""
    violation = 0.0
    for variable in named_variables(problem).values():
        if variable.name() not in values:
            raise ValueError(f"No value for the variable {variable.name()!r}.")
        value = np.asarray(values[variable.name()], complex if variable.is_complex() else float)
        if value.shape != variable.shape:
            raise ValueError(
                f"The variable {variable.name()!r} has shape {variable.shape}, "
                f"but its value has shape {value.shape}."
            )
        if not np.isfinite(value).all():
            return np.nan, np.inf
        variable.save_value(value)  # unlike .value, it lets us measure an infeasible point
        violation = max(violation, _relative(value - variable.project(value), [value]))
    for constraint in problem.constraints:
        violation = max(violation, constraint_violation(constraint))
    return float(np.asarray(problem.objective.value).real), violation


def constraint_violation(constraint: cp.Constraint) -> float:
    return _relative(constraint.violation(), [side.value for side in constraint.args])


def _relative(excess: Any, sides: list[Any]) -> float:
    sizes = [np.abs(dense(side)).max() for side in sides]
    return float(np.max(np.abs(excess)) / max(1.0, *sizes))
