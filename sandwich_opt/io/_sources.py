"""Bytes, text and arrays from a file, within the size limit."""

import bz2
import codecs
import gzip
import lzma
import math
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from .._modeling.checks import Array, InputError, TooLargeError
from .._modeling.limits import limits
from ._cells import is_number

Source = str | PathLike[str]
ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@contextmanager
def reading(path: Source, what: str) -> Iterator[None]:
    """Every failure of a library on a user's file becomes an InputError that names the file."""
    try:
        yield
    except TooLargeError:
        raise
    except InputError as error:
        named = str(error).startswith(str(path))
        raise error if named else InputError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except Exception as error:
        raise InputError(f"{path}: it is damaged, or is not {what} ({error}).") from error


def require_size(path: Source, size: float) -> None:
    limits.require("input_bytes", size, f"{path}, unpacked,", "Split the file")


def require_zip_size(path: Source) -> None:
    with zipfile.ZipFile(path) as archive:
        require_size(path, sum(member.file_size for member in archive.infolist()))


def read_bytes(path: Source) -> bytes:
    """A file, a compressed file, or standard input for ``"-"``."""
    if opener := _OPENERS.get(Path(path).suffix.lower()):
        with opener(path) as file:  # measure first, keeping nothing
            while file.read(2**24):
                require_size(path, file.tell())
    elif path != "-":
        require_size(path, Path(path).stat().st_size)
    parts, size = [], 0
    with (
        open(sys.stdin.fileno(), "rb", closefd=False)
        if path == "-"
        else (opener or open)(path, "rb") as file
    ):
        while part := file.read(2**26):
            parts.append(part)
            require_size(path, size := size + len(part))
    return b"".join(parts)


def decode(raw: bytes, encoding: str | None, notes: list[str]) -> str:
    """Text with plain line ends."""
    encoding = encoding or next((name for bom, name in _BOMS.items() if raw.startswith(bom)), None)
    head = raw[:2000]
    if not encoding and head.count(0) > len(head) / 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        text = raw.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown.") from None
    except UnicodeDecodeError as error:
        if encoding:
            raise InputError(
                f"it is not {encoding} text ({error.reason}). Set --encoding."
            ) from None
        text = raw.decode("cp1252", "replace")
        notes.append("read as Windows-1252 text; --encoding changes that")
    if "\0" in text:
        raise InputError("it is not text. Tables may be text, .xlsx, .npy, .npz or .mat files.")
    text = text.lstrip("\ufeff").rstrip("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_npy(file: Any, size: int) -> Array:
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


def read_archive(path: Source) -> dict[str, Array]:
    require_zip_size(path)
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    arrays[member.filename[:-4]] = read_npy(file, member.file_size)
    return arrays


def read_arrays(path: Source) -> dict[str, Array]:
    """The arrays of an .npy, .npz or .mat file, by name."""
    suffix, size = Path(path).suffix.lower(), Path(path).stat().st_size
    require_size(path, size)
    if suffix == ".npz":
        return read_archive(path)
    with open(path, "rb") as file:
        if suffix == ".npy":
            return {"array": read_npy(file, size)}
        if io.matlab.matfile_version(file)[0] == 2:
            raise InputError("MATLAB's -v7.3 format is not read. Save it with -v7.")
        plain = {
            name: shape
            for name, shape, kind in io.whosmat(file)
            if kind not in ("cell", "struct", "object")
        }
        require_size(path, 8 * sum(map(math.prod, plain.values())))
        found = io.loadmat(file, variable_names=list(plain))
    dense = {
        name: found[name].toarray() if sparse.issparse(found[name]) else found[name]
        for name in plain
    }
    return {name: a.ravel() if a.ndim == 2 and 1 in a.shape else a for name, a in dense.items()}


def choose(names: list[str], key: str | None, what: str) -> str:
    if key is None and len(names) == 1:
        return names[0]
    if key in names:
        return str(key)
    if not names:
        raise InputError(f"it holds no {what}.")
    raise InputError(f"choose a {what} with --key: {', '.join(names)}.")


def _has_numbers(sheet: Any) -> bool:
    return any(is_number(str(cell)) for row in islice(sheet.values, 1000) for cell in row)


def read_sheet(path: Source, key: str | None, decimal: str) -> list[list[str]]:
    """The cells of one worksheet, as text. A formula with no stored value is given as it is."""
    import openpyxl

    require_zip_size(path)
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        book, formulas = (
            openpyxl.load_workbook(file, True, data_only=only) for only in (True, False)
        )
        for sheet in (*book.worksheets, *formulas.worksheets):
            sheet.reset_dimensions()  # the stated ones are often wrong
        used = [each.title for each in book.worksheets if each.title == key or _has_numbers(each)]
        name, rows, count = choose(used, key, "sheet of numbers"), [], 0
        for row in book[name].values:
            rows.append(list(row))
            require_size(path, 8 * (count := count + len(row) + 1))
        if any(None in row for row in rows):
            for row, written in zip(rows, formulas[name].values, strict=True):
                row[:] = [
                    formula if cell is None else cell
                    for cell, formula in zip(row, written, strict=True)
                ]
    return [[_cell_text(cell, decimal) for cell in row] for row in rows]


def _cell_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", decimal)
    return "" if cell is None else str(cell)
