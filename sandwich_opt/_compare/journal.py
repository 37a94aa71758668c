"""Finished rows on disk, so that an interrupted study resumes."""

import json
from contextlib import suppress
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import joblib

from .runs import Row

_FIRST_LINE = '{"format": "sandwich-opt study", "version": 1}\n'


def fingerprint(*parts: Any) -> str:
    """The same for the same work in any process, so that a changed study reuses no row."""
    return str(joblib.hash(_plain(parts)))


def _plain(value: Any) -> Any:
    if hasattr(value, "__code__"):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        # A closure may hold its own function or class, so those are not followed further.
        cells = [getattr(cell, "__code__", cell) for cell in cells if not isinstance(cell, type)]
        return _plain([value.__code__, value.__defaults__, value.__kwdefaults__, cells])
    if hasattr(value, "co_code"):
        return value.co_code, value.co_names, _plain(value.co_consts)
    if isinstance(value, type):
        return value.__qualname__, _plain(
            [v for k, v in vars(value).items() if k in ("solve", "declare")]
        )
    if hasattr(value, "get_params"):
        return type(value).__name__, _plain(value.get_params(deep=False))
    if is_dataclass(value):
        return _plain([type(value), *(getattr(value, f.name) for f in fields(value) if f.init)])
    if isinstance(value, dict):
        return _plain(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    try:
        return joblib.hash(value)
    except Exception:  # it cannot be pickled
        return repr(value)


class Journal:
    """``rows`` by key, mirrored in a file of JSON lines if there is a ``path``."""

    def __init__(self, path: str | PathLike[str] | None) -> None:
        self.rows: dict[str, Row] = {}
        self._path = None if path is None else Path(path)
        if self._path is None:
            return
        text = self._path.read_text("utf-8", "replace") if self._path.exists() else ""
        if text and not text.startswith(_FIRST_LINE):
            raise ValueError(f"{path} exists and is not a study's journal. Choose another path.")
        for line in text.splitlines()[1:]:
            with suppress(
                ValueError, KeyError, TypeError
            ):  # a line that was cut short is run again
                row = json.loads(line)
                self.rows[row["key"]] = row
        self._append("\n" * (not text.endswith("\n")) if text else _FIRST_LINE)

    def add(self, row: Row) -> None:
        self.rows[row["key"]] = row
        self._append(json.dumps(row) + "\n")

    def _append(self, text: str) -> None:
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
