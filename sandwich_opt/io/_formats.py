"""Tables in the formats that are not delimited text, each through its library."""

import io
import re
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from plyfile import PlyData, PlyParseError
from scipy import sparse

from .._modeling.checks import InputError
from ._arrays import as_text
from ._columns import Choice, Table, parts, positions
from ._files import Source, choose, library, require_size

# After any comments, and rows with no features: a label, and then index:value pairs.
LIBSVM = re.compile(
    rb"(?>\s*(#.*|[-+\d.eE]+ *)\r?\n){0,99}\s*[-+\d.eE]+([ \t]+qid:\d+)?"
    rb"([ \t]+\d+:[-+\d.eE]+)+[ \t]*(#|\r|\n|$)"
)


def from_arrays(arrays: dict[str, Any], key: str | None, choice: Choice) -> Table:
    """A 2-D array, with vectors of its length carried by name; or else the vectors as columns."""
    arrays = {name: each for name, each in arrays.items() if not isinstance(each, list)}
    real = {name: each for name, each in arrays.items() if each.dtype.kind in "fiub"}
    tables = [name for name, each in real.items() if each.ndim == 2]
    vectors = {n: a for n, a in real.items() if a.ndim == 1 and a.dtype != bool and len(a) > 1}
    if not tables and len(vectors) > 1 and len({len(each) for each in vectors.values()}) == 1:
        return from_frame(pd.DataFrame(vectors), choice)
    array = arrays[choose(tables, key, "2-D array of real numbers")]
    if 0 in array.shape:
        raise InputError(f"its array is empty: the shape is {array.shape}.")
    extras = {name: each for name, each in arrays.items() if each.shape == array.shape[:1]}
    if sparse.issparse(array):
        return _from_sparse(array, np.arange(array.shape[1]) + 1, extras, choice)
    choice = replace(choice, carry=[part for part in parts(choice.carry) if part not in extras])
    frame = choice.kept(pd.DataFrame(array * 1 if array.dtype == bool else array, copy=False))
    table = choice.table(frame, None, [])
    for name, each in extras.items():
        table.carried[name] = as_text(each[frame.index])
    return table


def from_frame(frame: pd.DataFrame, choice: Choice) -> Table:
    if frame.empty:
        raise InputError("it has no rows.")
    names, frame.columns = list(map(str, frame.columns)), range(frame.shape[1])
    return choice.table(choice.kept(frame.reset_index(drop=True)), names, [])


def from_parquet(raw: bytes, path: Source, choice: Choice) -> Table:
    file = library("pyarrow.parquet", "parquet", "Parquet files").ParquetFile(io.BytesIO(raw))
    require_size(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
    frame = file.read().to_pandas()
    return from_frame(frame.reset_index() if any(frame.index.names) else frame, choice)


def from_ply(raw: bytes, choice: Choice) -> Table:
    """The vertices. Their other properties, such as normals and colours, are columns too."""
    with TemporaryFile() as file:  # plyfile is far quicker on what it can map
        file.write(raw)
        file.seek(0)
        try:
            ply = PlyData.read(file)
        except PlyParseError as error:
            raise InputError(f"its data and its PLY header disagree: {error}.") from None
        if ply.text:
            lines = raw.partition(b"end_header")[2].strip().count(b"\n") + 1
            is_longer = lines > sum(element.count for element in ply.elements)
        else:
            is_longer = bool(file.read().strip())
    if is_longer:
        raise InputError("its data and its PLY header disagree: there is more than it counts.")
    if "vertex" not in ply:
        raise InputError("it has no vertices.")
    vertices = ply["vertex"].data
    columns = {
        n: vertices[n].astype(float) for n in vertices.dtype.names if vertices[n].dtype != object
    }
    return from_frame(pd.DataFrame(columns), replace(choice, prefer=[*choice.prefer, "xyz"]))


def from_libsvm(raw: bytes, choice: Choice) -> Table:
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(raw), zero_based=True)
    except ValueError as error:
        raise InputError(f"it opens as LIBSVM text, but a line breaks that form: {error}") from None
    first = int(not (matrix.indices == 0).any())
    indices = np.arange(first, matrix.shape[1])
    return _from_sparse(sparse.csr_array(matrix[:, first:]), indices, {"label": labels}, choice)


def _from_sparse(matrix: Any, indices: Any, extras: dict[str, Any], choice: Choice) -> Table:
    """A column is named for its index in the file. One that the file never mentions is zero."""
    names, notes = [f"f{index}" for index in indices], []
    if unknown := [part for part in parts(choice.carry) if part.lower() not in extras]:
        raise InputError(f"a sparse table has no column {unknown[0]!r} to carry.")
    rows = choice.kept(pd.DataFrame(index=range(matrix.shape[0]))).index
    matrix = matrix[rows.to_numpy()].astype(float)
    if choice.columns is not None:
        named = [part for part in parts(choice.columns) if re.fullmatch(r"f\d+", part)]
        names = list(dict.fromkeys(names + named))
        matrix.resize(len(rows), len(names))
        fitted, stored = positions(choice.columns, names, len(names)), matrix.nnz
        matrix, names = matrix[:, fitted], [names[j] for j in fitted]
        if stored > matrix.nnz:
            notes.append(f"left out: {stored - matrix.nnz} values in other columns")
    if (bad := ~np.isfinite(matrix.data)).any():
        row, column = (each[bad][0] for each in matrix.tocoo().coords)
        raise InputError(f"row {rows[row] + 1}, column {names[column]}: the value is not finite.")
    carried = {name: as_text(each[rows]) for name, each in extras.items()}
    return Table(matrix, names, pd.DataFrame(carried, range(len(rows))), notes)
