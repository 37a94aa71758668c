"""``read_table``: which format a file has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._modeling.checks import InputError, check_integer
from ._arrays import ARRAY_SUFFIXES, read_arrays
from ._cells import DELIMITERS
from ._columns import Request, Table
from ._delimited import find_table, read_rows
from ._files import Source, as_utf8, read_bytes, reading
from ._formats import ARFF, LIBSVM, from_arff, from_arrays, from_libsvm, from_parquet, from_ply
from ._workbooks import read_sheet

_READ = "Tables may be delimited text, .xlsx, .npy, .npz, .mat, Parquet, PLY, ARFF or LIBSVM files."
_NOT_READ = {
    "an old or binary Excel workbook": ".xls .xlsb",
    "an OpenDocument or Numbers spreadsheet": ".ods .numbers",
    "a mesh or a CAD model": ".obj .stl .off .glb .gltf .step .stp .iges .igs .dxf .vtk .qif",
    "a point cloud": ".las .laz .e57 .pcd .ptx .x3p",
    "HDF5 or NetCDF": ".h5 .hdf5 .hdf .nc",
    "JSON, XML or HTML": ".json .jsonl .xml .html .htm",
    "an archive": ".zip .tar .tgz .7z .rar .zst",
    "a document": ".pdf .doc .docx",
    "a file of Python objects": ".pkl .pickle .joblib .pt",
    "a statistics package's own file": ".rds .rdata .rda .sav .dta .sas7bdat",
    "a database or an Arrow file": ".db .sqlite .feather .arrow",
    "a picture or a video": ".png .jpg .jpeg .tif .tiff .gif .bmp .mp4 .avi .mov",
}


def read_table(
    path: Source,
    columns: Any = None,
    *,
    carry: Any = None,
    rows: Any = None,
    prefer: Sequence[Sequence[str]] = (),
    header: bool | None = None,
    skip: int = 0,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    key: str | None = None,
) -> Table:
    """Read delimited text, a workbook, arrays, Parquet, PLY, ARFF or LIBSVM text.

    The path ``"-"`` is standard input.
    What is left as None is worked out from the file. Where it is ambiguous or a value is bad,
    ``InputError`` gives the place, and the argument that settles it.

    Parameters
    ----------
    columns, carry
        The coordinates, and the columns to keep as text: names, or positions *counting from 1*,
        as a list or as text such as ``"x,y,z"`` or ``"2-4"``.
    rows
        Rows of data to keep, counting from 1, such as ``"1-26"``.
    prefer
        Lists of lower-case names. The first that the header has in full are the coordinates.
    header, skip
        Whether there is a row of names, and how many lines to ignore first.
    delimiter, decimal, encoding
        One character (or ``"tab"``, ``"space"``); ``"."`` or ``","``; a Python codec.
    key
        The worksheet or array, if the file has several.
    """
    delimiter = DELIMITERS.get(delimiter or "", "\t" if delimiter == r"\t" else delimiter)
    if (delimiter and len(delimiter) > 1) or decimal not in (None, ".", ","):
        raise ValueError("delimiter must be one character, tab or space; decimal, '.' or ','.")
    check_integer("skip", skip, 0)
    choice, suffix = Request(columns, carry, rows, prefer), Path(path).suffix.lower()
    notes: list[str] = []
    # A format is named only after a failure, since instruments often save plain text as .xls.
    kind = next((kind for kind, suffixes in _NOT_READ.items() if suffix in suffixes.split()), "")
    with reading(path, "a table", kind and f"it is {kind} ({suffix}), which is not read. {_READ}"):
        if suffix in ARRAY_SUFFIXES:
            return from_arrays(read_arrays(path), key, choice)
        if suffix in (".xlsx", ".xlsm"):
            raw, delimiter = read_sheet(path, key, decimal or "."), "\t"
        else:
            raw = read_bytes(path)
            if raw.startswith(b"PAR1") and b"\0" in raw:
                return from_parquet(raw, path, choice)
            raw = raw if _is_ply(raw) else as_utf8(raw, encoding, notes)
        if _is_ply(raw):
            return from_ply(raw, choice)
        if b"\0" in raw or (suffix == ".obj" and b"\nf " in raw):  # faces would pass for points
            raise InputError(f"it is not text that holds a table. {_READ}")
        if ARFF.match(raw):
            return from_arff(raw.decode(), path, choice, notes)
        if LIBSVM.match(raw) and not delimiter:
            return from_libsvm(raw, choice)
        layout = find_table(raw, header, skip, delimiter, rows, notes)
        if suffix == ".pts" and layout.count and layout.width in (4, 6, 7) and columns is None:
            choice = replace(choice, columns="1-3")  # then come the intensity and the colour
        return read_rows(raw, layout, choice, decimal, notes)


def _is_ply(raw: bytes) -> bool:
    return raw[:9].lower().split()[:1] == [b"ply"] and b"end_header" in raw
