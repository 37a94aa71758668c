"""The named arrays of an .npy, .npz or .mat file."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .._modeling.checks import Array, InputError
from ._files import Source, require_size, require_zip_size
from ._matlab import read_matlab

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")


def read_arrays(path: Source) -> dict[str, Any]:
    """A MATLAB cell array is a list. A row or a column beside a larger array is a vector."""
    suffix, size = Path(path).suffix.lower(), Path(path).stat().st_size
    require_size(path, size)
    if suffix == ".npy":
        with open(path, "rb") as file:
            return {"array": _read_npy(file, size)}
    arrays: dict[str, Any] = read_archive(path) if suffix == ".npz" else read_matlab(path)
    if suffix == ".npz" and {"format", "shape", "data"} <= set(arrays):
        return {"array": sparse.csr_array(sparse.load_npz(path))}
    thin = {n for n, a in arrays.items() if getattr(a, "ndim", 0) == 2 and 1 in a.shape}
    if suffix == ".npz" and all(a.ndim < 2 or n in thin for n, a in arrays.items()):
        return arrays  # the table itself has one row or one column
    return {name: a.ravel() if name in thin else a for name, a in arrays.items()}


def as_text(values: Any) -> Array:
    values = np.asarray(values)
    whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return np.char.strip((values.astype(np.int64) if whole else values).astype(str))


def read_archive(path: Source) -> dict[str, Array]:
    require_zip_size(path)
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    arrays[member.filename[:-4]] = _read_npy(file, member.file_size)
    return arrays


def _read_npy(file: Any, size: int) -> Array:
    """An array whose header is believed only as far as the file's ``size`` allows."""
    header = np.lib.format
    read = (
        header.read_array_header_1_0
        if header.read_magic(file) == (1, 0)
        else header.read_array_header_2_0
    )
    shape, _, kind = read(file)
    if kind.hasobject:
        raise InputError("it holds Python objects, which are unsafe to load. Save plain arrays.")
    if math.prod(shape) * max(kind.itemsize, 1) > size:
        raise InputError(f"it is truncated: it is too short for an array of shape {shape}.")
    file.seek(0)
    return header.read_array(file, allow_pickle=False)
