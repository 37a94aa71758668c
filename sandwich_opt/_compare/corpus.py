"""Recorded steps as files that other tools read without us."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import cvxpy as cp
import highspy
import numpy as np
import pandas as pd
from scipy import io, sparse

from .._modeling.subproblem import Subproblem
from .._solvers.cones import cone_of
from ..io._writing import write_csv


def export(subproblems: Iterable[Subproblem], folder: str | PathLike[str]) -> pd.DataFrame:
    """Write each step to a new or empty folder, with an ``index.csv``, and return that index.

    LPs and QPs become MPS files. Conic steps become MATLAB files of SCS's data: ``A``, ``b``,
    ``c``, any ``P``, and ``cone``. The step's objective is ``sign`` × the file's + ``offset``.
    """
    folder, steps = Path(folder), list(subproblems)
    if not all(isinstance(step, Subproblem) for step in steps):
        raise TypeError("subproblems must be a list of Subproblems, as record returns.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} is not an empty folder. Choose another.")
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index, step in enumerate(steps):
        problem, kind = step.declare(), type(step).__name__
        cone = cone_of(problem)
        if cone == "MIP":
            raise ValueError(f"{kind} has integer variables, which SCS's data cannot hold.")
        data, _, inverse = problem.get_problem_data(cp.SCS, solver_opts={})
        path = folder / f"{index:04}-{kind}.{'mps' if cone in ('LP', 'QP') else 'mat'}"
        (_write_mps if path.suffix == ".mps" else _write_mat)(data, path)
        sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
        sizes = dict(zip(["constraints", "variables"], data["A"].shape, strict=True))
        shift = {"sign": sign, "offset": sign * float(inverse[-1]["offset"])}
        rows.append({"file": path.name, "kind": kind, "cone": cone} | sizes | shift)
    frame = pd.DataFrame(rows)
    write_csv(frame, folder / "index.csv")
    return frame


def _write_mat(data: Any, path: Path) -> None:
    dims, arrays = data["dims"], {name: data[name] for name in ("A", "b", "c")}
    if "P" in data:
        arrays["P"] = sparse.triu(data["P"], format="csc")
    cone = {"z": dims.zero, "l": dims.nonneg, "q": dims.soc, "s": dims.psd, "ep": dims.exp}
    io.savemat(path, arrays | {"cone": cone | {"p": dims.p3d}}, True, oned_as="column")


def _write_mps(data: Any, path: Path) -> None:
    """min ½xᵀPx + cᵀx, where the first rows of Ax ≤ b are equalities."""
    A = sparse.csr_array(data["A"])
    b = data["b"]
    size = len(data["c"])
    model, lower = highspy.Highs(), np.where(np.arange(len(b)) < data["dims"].zero, b, -np.inf)
    model.silent()
    model.setOptionValue("small_matrix_value", 1e-12)
    model.addVars(size, np.full(size, -np.inf), np.full(size, np.inf))
    model.changeColsCost(size, np.arange(size), data["c"])
    model.addRows(len(b), lower, b, A.nnz, A.indptr[:-1], A.indices, A.data)
    if "P" in data:
        P, half = sparse.tril(data["P"], format="csc"), int(highspy.HessianFormat.kTriangular)
        model.passHessian(size, P.nnz, half, P.indptr[:-1], P.indices, P.data)
    if model.writeModel(str(path)) == highspy.HighsStatus.kError:
        raise OSError(f"Cannot write {path}.")
