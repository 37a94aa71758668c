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

from charset_normalizer import from_bytes

from .._modeling.checks import InputError, TooLargeError
from .._modeling.limits import limits

Source = str | PathLike[str]
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A table has too few letters to tell more code pages apart.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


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
    opener, parts, size = _OPENERS.get(Path(path).suffix.lower(), open), [], 0
    with nullcontext(sys.stdin.buffer) if path == "-" else opener(path, "rb") as file:
        while part := file.read(2**26):
            parts.append(part)
            require_size(path, size := size + len(part))
    return b"".join(parts)


def as_utf8(raw: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """With plain line ends. Valid UTF-8 stays so, even if another reading looks tidier."""
    matches: Any = [] if encoding else from_bytes(raw, threshold=2, cp_isolation=_ENCODINGS)
    codec = min((m.encoding for m in matches), key=lambda name: name != "utf_8", default=encoding)
    if not codec:
        raise InputError("it is not text, or not in a usual `encoding`.")
    notes += [f"read as {codec} text; `encoding` changes that"] * (codec not in (encoding, "utf_8"))
    try:
        raw = raw.decode(codec).encode() if encoding or codec != "utf_8" else raw
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it cannot be read as {codec} text ({error}). Set `encoding`.") from None
    raw = raw.removeprefix("\ufeff".encode()).rstrip(b"\x1a")
    return raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


def library(name: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"{purpose} need the {extra!r} extra: pip install 'sandwich-opt[{extra}]'."
        ) from None


def choose(names: list[str], key: str | None, what: str, argument: str = "key") -> str:
    if key is None and len(names) == 1:
        return names[0]
    if key in names:
        return str(key)
    if not names:
        raise InputError(f"it holds no {what}.")
    raise InputError(f"choose a {what} with `{argument}`: {', '.join(names)}.")
