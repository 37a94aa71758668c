"""The named arrays of an .npy, .npz or .mat file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from .._modeling.checks import Array, InputError
from ._files import Source, library, require_size, require_zip_size

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_UNREAD = ("struct", "object")


def read_arrays(path: Source) -> dict[str, Any]:
    """A MATLAB cell array is a list. A row or a column beside a larger array is a vector."""
    suffix = Path(path).suffix.lower()
    require_size(path, Path(path).stat().st_size)
    arrays: dict[str, Any] = _read_matlab(path) if suffix == ".mat" else read_archive(path)
    if suffix == ".npz" and {"format", "shape", "data"} <= set(arrays):
        return {"array": sparse.csr_array(sparse.load_npz(path))}
    thin = {n for n, a in arrays.items() if getattr(a, "ndim", 0) == 2 and 1 in a.shape}
    if suffix != ".mat" and all(a.ndim < 2 or n in thin for n, a in arrays.items()):
        return arrays  # the table itself has one row or one column
    return {name: a.ravel() if name in thin else a for name, a in arrays.items()}


def as_text(values: Any) -> Array:
    values = np.asarray(values)
    whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return np.char.strip((values.astype(np.int64) if whole else values).astype(str))


def read_archive(path: Source) -> dict[str, Array]:
    """NumPy's arrays, by name. No pickle is ever loaded."""
    try:
        with open(path, "rb") as file:
            found = np.load(file, allow_pickle=False)
            if isinstance(found, np.ndarray):
                return {"array": found}
            require_zip_size(path)
            return {name: each for name, each in found.items() if isinstance(each, np.ndarray)}
    except ValueError as error:
        if "pickle" in str(error):  # NumPy's own message would advise loading it
            raise InputError("it holds more than plain arrays, and is unsafe to load.") from None
        raise


def _read_matlab(path: Source) -> dict[str, Any]:
    """Through SciPy up to version 7, and through h5py for 7.3."""
    with open(path, "rb") as file:
        if io.matlab.matfile_version(file)[0] < 2:
            shapes = {n: shape for n, shape, kind in io.whosmat(file) if kind not in _UNREAD}
            require_size(path, 8 * sum(map(math.prod, shapes.values())))
            found = io.loadmat(file, variable_names=list(shapes))
            return {name: _plain(found[name]) for name in shapes}
    with library("h5py", "matlab", "MATLAB 7.3 files").File(path) as file:
        sizes: list[int] = []
        file.visititems(lambda _, node: sizes.append(8 * (getattr(node, "size", 0) or 0)))
        require_size(path, sum(sizes))
        found = {name: _from_hdf5(node, path) for name, node in file.items() if name[0] != "#"}
        return {name: _plain(value) for name, value in found.items() if value is not None}


def _from_hdf5(node: Any, path: Source) -> Any:
    """What SciPy gives for an older file, or None for a struct or an object."""
    kind = np.bytes_(node.attrs.get("MATLAB_class", "")).decode()
    if (rows := node.attrs.get("MATLAB_sparse")) is not None:
        require_size(path, 8 * int(rows) * len(node["jc"]))
        parts = tuple(np.array(node.get(name, [])) for name in ("data", "ir", "jc"))
        return sparse.csc_array(parts, (int(rows), len(node["jc"]) - 1))
    if kind in _UNREAD or "MATLAB_object_decode" in node.attrs or not hasattr(node, "dtype"):
        return None
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    values = node[()].T  # MATLAB stores columns first
    if kind == "char":
        return np.array(["".join(map(chr, row)) for row in values])
    if values.dtype.hasobject:
        return np.frompyfunc(lambda cell: _from_hdf5(node.file[cell], path), 1, 1)(values)
    return values


def _plain(value: Any) -> Any:
    """Dense. Cells come in MATLAB's order, and cells of one word or number each as a vector."""
    if sparse.issparse(value):
        return value.toarray()
    if not (value := np.asarray(value)).dtype.hasobject or not value.ndim:
        return value
    cells = [_plain(cell) for cell in value.ravel("F")]
    single = all(getattr(cell, "size", 0) == 1 for cell in cells)
    return np.array([cell.item() for cell in cells]) if single else cells
