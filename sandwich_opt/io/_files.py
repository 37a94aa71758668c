"""A user's file: its bytes within the size limit, its text, and errors that name it."""

import bz2
import gzip
import lzma
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import chardet

from .._modeling.checks import InputError, TooLargeError
from .._modeling.limits import limits

Source = str | PathLike[str]
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A table has too few letters to tell more code pages apart.
_CODECS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@contextmanager
def reading(path: Source, what: str, refusal: str = "") -> Iterator[None]:
    """Every failure of a library on a user's file becomes an InputError that names the file."""
    try:
        yield
    except TooLargeError:
        raise
    except InputError as error:
        named = str(error).startswith(str(path))
        raise error if named else InputError(f"{path}: {refusal or error}") from None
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
    opener, parts = _OPENERS.get(Path(path).suffix.lower(), open), []
    with nullcontext(sys.stdin.buffer) if path == "-" else opener(path, "rb") as file:
        while part := file.read(2**26):
            parts.append(part)
            require_size(path, sum(map(len, parts)))
    return b"".join(parts)


def as_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """With plain line ends."""
    if encoding is None:
        found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_CODECS)
        encoding = found["encoding"] or "utf-8"
        if not encoding.lower().startswith(("ascii", "utf-8")):
            notes.append(f"read as {encoding} text; `encoding` changes that")
    try:
        text = raw.decode(encoding).removeprefix("\ufeff").rstrip("\x1a")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it is not text in {encoding} ({error}). Set `encoding`.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").encode()


def library(name: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        advice = f"pip install 'sandwich-opt[{extra}]'"
        raise InputError(f"{purpose} need the {extra!r} extra: {advice}.") from None


def choose(names: list[str], key: str | None, what: str, argument: str = "key") -> str:
    if key is None and len(names) == 1:
        return names[0]
    if key in names:
        return str(key)
    if not names:
        raise InputError(f"it holds no {what}.")
    raise InputError(f"choose a {what} with `{argument}`: {', '.join(names)}.")
