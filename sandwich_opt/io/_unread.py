"""The formats that we do not read, so that they are named and not called damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._modeling.checks import InputError
from ._files import Source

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


def require_text(raw: bytes, suffix: str) -> bytes:
    """The faces of a mesh would pass for more points."""
    if b"\0" in raw or (suffix == ".obj" and b"\nf " in raw):
        raise InputError(f"it is not text that holds a table. {_READ}")
    return raw


@contextmanager
def naming_the_format(path: Source) -> Iterator[None]:
    """Only after a failure, since instruments often save plain text as .xls or the like."""
    try:
        yield
    except InputError:
        for kind, suffixes in _NOT_READ.items():
            if (suffix := Path(path).suffix.lower()) in suffixes.split():
                raise InputError(f"it is {kind} ({suffix}), which is not read. {_READ}") from None
        raise
