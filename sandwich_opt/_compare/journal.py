"""Finished rows on disk, so that an interrupted study resumes."""

import json
from contextlib import suppress
from os import PathLike
from pathlib import Path

from .works import Row

_FIRST_LINE = '{"format": "sandwich-opt study", "version": 1}\n'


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
            with suppress(ValueError, KeyError, TypeError):  # a line cut short is run again
                row = json.loads(line)
                self.rows[row["key"]] = row
        if not text.endswith("\n"):
            self._append("\n" if text else _FIRST_LINE)

    def add(self, row: Row) -> None:
        self.rows[row["key"]] = row
        self._append(json.dumps(row) + "\n")

    def _append(self, text: str) -> None:
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
