"""Tables in the formats that are not delimited text, each through its library."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import arff
import numpy as np
import pandas as pd
from scipy import sparse

from .._modeling.checks import InputError
from ._arrays import as_text
from ._columns import Choice, Table, parts, positions
from ._files import Source, choose, library, require_size

# After any comments, and rows that lack features or labels: labels, and then index:value pairs.
LIBSVM = re.compile(
    rb"(?>\s*(#.*|[-+\d.eE,]+ *|(\d+:[-+\d.eE]+ *)+)\r?\n){0,99}\s*[-+\d.eE]+(, ?[-+\d.eE]+)*"
    rb"([ \t]+qid:\d+)?([ \t]+\d+:[-+\d.eE]+)+[ \t]*(#|\r|\n|$)"
)
ARFF = re.compile(rb"(?>.*\n){0,2000}?[ \t]*@attribute\s", re.IGNORECASE)
_WEIGHT = r",\s*\{[\d.eE+-]+\}[ \t]*$"
#: What Weka takes and liac-arff does not, each with a spelling that both take.
_RESPELT: dict[str, Any] = {
    r"""%[^'"\n]*$""": "",
    _WEIGHT: "",
    r"^[ \t]*@relation\b.*": "@relation data",
    r"""^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)[ \t]*""": r"@attribute \1 ",
    r"^(@attribute .*) date\b[^{}\n]*$": r"\1 string",
    r"^(@attribute .*) integer\s*$": r"\1 real",  # or it would cut off a fraction
    r"""^[^@,'"{\n]+$""": lambda row: ",".join(row[0].split()),
}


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


def from_frame(frame: pd.DataFrame, choice: Choice, notes: Sequence[str] = ()) -> Table:
    if frame.empty:
        raise InputError("it has no rows.")
    names, frame.columns = list(map(str, frame.columns)), range(frame.shape[1])
    return choice.table(choice.kept(frame.reset_index(drop=True)), names, list(notes))


def from_parquet(raw: bytes, path: Source, choice: Choice) -> Table:
    file = library("pyarrow.parquet", "parquet", "Parquet files").ParquetFile(io.BytesIO(raw))
    require_size(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
    frame = file.read().to_pandas()
    frame = frame.reset_index() if any(frame.index.names) else frame
    return from_frame(pd.concat([_unpacked(each) for _, each in frame.items()], axis=1), choice)


def _unpacked(column: pd.Series) -> Any:
    """A column of lists of numbers becomes the columns name_1, name_2, ... Other lists are text."""
    cells = column.dropna()
    if cells.empty or not isinstance(cells.iloc[0], np.ndarray | dict | bytes):
        return column
    if not all(isinstance(cell, np.ndarray) and cell.dtype.kind in "fiu" for cell in cells):
        return column.map(str)
    lengths = np.array([0 if cell is None else len(cell) for cell in column])
    if (odd := lengths != lengths[0]).any():
        raise InputError(
            f"row {odd.argmax() + 1}, column {column.name}: the list has {lengths[odd][0]} "
            f"numbers, but that of row 1 has {lengths[0]}."
        )
    names = [f"{column.name}_{j + 1}" for j in range(lengths[0])]
    return pd.DataFrame(np.stack(column.tolist()), column.index, names)


def from_arff(text: str, path: Source, choice: Choice, notes: list[str]) -> Table:
    """Only numeric attributes are coordinates."""
    if re.search(f"(?m){_WEIGHT}", text):
        notes.append("left out: the instances' weights")
    for pattern, spelling in _RESPELT.items():
        text = re.sub(f"(?im){pattern}", spelling, text)
    require_size(path, 8 * text.count("\n{") * text.count("@attribute"))  # sparse rows are filled
    try:
        found = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(f"it breaks the form of ARFF: {error}") from None
    names, kinds = zip(*found["attributes"], strict=True)
    texts = [j for j, kind in enumerate(kinds) if kind not in ("NUMERIC", "REAL")]
    frame = pd.DataFrame(found["data"], columns=names)
    return from_frame(frame, replace(choice, categorical=texts), notes)


def from_ply(raw: bytes, choice: Choice) -> Table:
    """The vertices. Their other properties, such as normals and colours, are columns too."""
    plyfile = library("plyfile", "ply", "PLY files")
    header, *rest = raw.partition(b"end_header")
    if b"format ascii" in header:  # keep every digit that was written, and any line ends
        header = re.sub(rb"(?m)^property\s+float(32)?\b", b"property double", _tidy(header))
        rest = [_tidy(b"".join(rest))]
    header = re.sub(rb"(?m)^(comment|obj_info)\b.*\n", b"", header)  # in any encoding
    header = header.decode(errors="replace").encode("ascii", "backslashreplace")  # for plyfile
    with TemporaryFile() as file:  # plyfile is far quicker on what it can map
        file.writelines([header, *rest])
        file.seek(0)
        try:
            ply = plyfile.PlyData.read(file)
        except plyfile.PlyParseError as error:
            raise InputError(f"its data and its PLY header disagree: {error}.") from None
        counted = sum(element.count for element in ply.elements)
        if rest[0].count(b"\n") - 1 > counted if ply.text else file.read().strip():
            raise InputError("its data and its PLY header disagree: there is more than it counts.")
    if "vertex" not in ply:
        raise InputError("it has no vertices.")
    vertices = ply["vertex"].data
    scalars = [name for name in vertices.dtype.names if vertices[name].dtype != object]
    frame = pd.DataFrame({name: vertices[name].astype(float) for name in scalars})
    if choice.columns is None and not choice.prefer and {*"xyz"} <= set(map(str.lower, scalars)):
        choice = replace(choice, columns="x,y,z")
    return from_frame(frame, choice)


def _tidy(text: bytes) -> bytes:
    return b"".join(line.strip() + b"\n" for line in text.splitlines() if line.strip())


def from_libsvm(raw: bytes, choice: Choice) -> Table:
    from sklearn.datasets import load_svmlight_file  # slow to import

    several = bool(re.search(rb"(?m)^[ \t]*[-+\d.eE]+[,:]", raw))  # or a row has no label
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(raw), zero_based=True, multilabel=several)
    except ValueError as error:
        raise InputError(f"it opens as LIBSVM text, but a line breaks that form: {error}") from None
    labels = np.array([",".join(as_text(each)) for each in labels]) if several else labels
    first = int(not (matrix.indices == 0).any())
    indices = np.arange(first, matrix.shape[1])
    return _from_sparse(sparse.csr_array(matrix[:, first:]), indices, {"label": labels}, choice)


def _from_sparse(matrix: Any, indices: Any, extras: dict[str, Any], choice: Choice) -> Table:
    """A column is named for its index in the file. One that the file never mentions is zero."""
    names, notes = [f"f{index}" for index in indices], []
    if unknown := [part for part in parts(choice.carry) if part.lower() not in extras]:
        raise InputError(f"a sparse table has no column {unknown[0]!r} to carry.")
    rows = choice.kept_rows(matrix.shape[0])
    matrix = matrix[rows].astype(float)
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
