"""Writes that never damage an existing file, and CSV in which text stays text."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import pandas as pd

from ._cells import PLAIN

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside ``path``, and take its place only when all is on disk."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def csv_text(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame = frame.rename(columns=_inert)
    for position, kind in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            frame.isetitem(position, frame.iloc[:, position].map(_inert))
    return str(frame.to_csv(index=False, lineterminator="\n"))


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    with atomic(path) as file:
        file.write(csv_text(frame).encode())


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = re.sub(r"\r\n?", "\n", value)  # a lone CR would not be quoted, and would start a row
    return f"'{value}" if _FORMULA.match(value) and not PLAIN.fullmatch(value) else value
