"""A table that has been read, and the choice of its columns and rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._modeling.checks import Array, InputError
from ._cells import MISSING, is_number

LABEL_NAMES = frozenset({"label", "labels", "class", "target", "species", "category"})
_IDENTIFIER = re.compile(
    r"(#|no|nr|num|number|idx|index|row|point|pt|sample|serial|name|step|group|set|frame"
    r"|unnamed: ?\d+|(point|sample|row|part)?_?id)\.?"
    r"|.*[ _.-](id|no|nr|index)\.?|id[ _].*"
)
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|min|max|std ?(dev)?):?"
)
_WITH_UNIT = re.compile(r"[$€£<>~]?\s*[+-]?\d+[.,]?\d*\s*([%€$°\"]|[µuncmk]?m|in|[mk]?g|m?s|deg)?")


@dataclass(frozen=True, eq=False)
class Table:
    """``values`` (rows × columns) and their ``names``; None if the file has no header.

    ``carried`` holds identifier, label and text columns, as text. ``notes`` lists whatever the
    reader skipped or decided.
    """

    values: Array = field(repr=False)
    names: list[str] | None
    carried: pd.DataFrame = field(repr=False)
    notes: list[str]


@dataclass(frozen=True)
class Choice:
    """The user's choice of columns and rows. See ``read_table``."""

    columns: Any = None
    carry: Any = None
    rows: Any = None
    prefer: Sequence[str] = ()

    def roles(
        self, names: list[str] | None, samples: list[list[str]], notes: list[str]
    ) -> tuple[list[int], list[int]]:
        """The positions of the coordinates and of the carried columns, from some cells of each."""
        width, keys = len(samples), [name.lower() for name in names or [""] * len(samples)]
        wanted = self.columns
        if wanted is None and self.prefer and all(keys.count(key) == 1 for key in self.prefer):
            wanted = list(self.prefer)
        carried = positions(self.carry or [], names, width)
        empty = [j for j in range(width) if not keys[j] and not any(samples[j])]
        marked = [
            j for j in range(width) if j not in empty and _is_identifier(j, names, samples[j])
        ]
        if wanted is None:
            fitted = [j for j in range(width) if j not in (*carried, *marked, *empty)]
        elif clash := set(fitted := positions(wanted, names, width)) & set(carried):
            raise InputError(
                f"column {title(min(clash), names)} cannot be both a coordinate and a label."
            )
        if not fitted:
            raise InputError("it has no column of coordinates. Choose some with --columns.")
        carried = sorted({*carried, *marked} - set(fitted))
        unused = [j for j in range(width) if j not in (*fitted, *carried, *empty)]
        for verb, found in (("carried, not fitted", carried), ("left out", unused)):
            if found:
                notes.append(f"{verb}: {', '.join(title(j, names) for j in found)}")
        return fitted, sorted(carried + unused)

    def row_mask(self, count: int) -> Array:
        mask = np.full(count, self.rows is None)
        for part in _parts(self.rows or []):
            span = re.fullmatch(r"(\d+)(-(\d*))?", part)
            first, last = (
                (int(span[1]), int(span[3] or count) if span[2] else int(span[1]))
                if span
                else (0, 0)
            )
            if not 1 <= first <= last <= count:
                raise InputError(
                    f"--rows takes ranges within 1-{count}, such as 1-{count}; got {part!r}."
                )
            mask[first - 1 : last] = True
        return mask

    def table(
        self,
        values: Array,
        names: list[str] | None,
        fitted: list[int],
        carried: dict[int, Any],
        notes: list[str],
    ) -> Table:
        for j, column in zip(fitted, values.T, strict=True):
            coordinate = names is not None and re.fullmatch(r"[xyzuvwt]\d*\b.*", names[j].lower())
            counts = len(column) > 4 and column[1] == column[0] + 1 and column[0] % 1 == 0
            if self.columns is None and not coordinate and counts and (np.diff(column) == 1).all():
                raise InputError(
                    f"column {title(j, names)} counts the rows, so it may be an identifier. "
                    "Choose the coordinates with --columns, or name it in --carry."
                )
        frame = pd.DataFrame(carried, index=range(len(values)))
        for row, cells in frame.tail(5).iterrows() if self.rows is None and len(values) > 2 else ():
            for j, cell in cells.items():
                if _SUMMARY.fullmatch(str(cell).lower()) and (frame[j] == cell).sum() == 1:
                    raise InputError(
                        f"row {row + 1} ({cell}) looks like a summary. "
                        f"Choose the --rows to use, such as 1-{row}."
                    )
        frame.columns = [names[j] if names and names[j] else str(j + 1) for j in carried]
        frame.attrs["positions"] = list(carried)
        return Table(values, names and [names[j] for j in fitted], frame, notes)


def _is_identifier(position: int, names: list[str] | None, cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    if present and not any(is_number(cell) or _WITH_UNIT.fullmatch(cell) for cell in present):
        return True
    if names is None:
        return False
    name = names[position].lower()
    whole = not any(
        is_number(cell) and float(cell) % 1
        for cell in present
        if cell.replace(".", "", 1).isdecimal()
    )
    unnamed = position == 0 and not name
    return name in LABEL_NAMES or (whole and (unnamed or bool(_IDENTIFIER.fullmatch(name))))


def title(position: int, names: list[str] | None) -> str:
    return f"{position + 1} ({names[position]})" if names and names[position] else str(position + 1)


def _parts(choice: Any) -> list[str]:
    items = (
        choice.split(",")
        if isinstance(choice, str)
        else np.atleast_1d(np.array(choice, dtype=object))
    )
    return [str(item).strip() for item in items]


def positions(choice: Any, names: list[str] | None, width: int) -> list[int]:
    """Columns by name (exactly, or else in any letter case), or by position counting from 1."""
    found: list[int] = []
    for part in _parts(choice):
        matches = [j for j, name in enumerate(names or []) if name == part]
        matches = matches or [
            j for j, name in enumerate(names or []) if name.lower() == part.lower()
        ]
        if len(matches) > 1:
            raise InputError(f"several columns are named {part!r}. Choose by position.")
        if not matches and (span := re.fullmatch(r"(\d+)(?:-(\d+))?", part)):
            first, last = int(span[1]), int(span[2] or span[1])
            matches = list(range(first - 1, last)) if 1 <= first <= last <= width else []
        if not matches:
            known = f"Its columns are {', '.join(names[:30])}" if names else "It has no header"
            raise InputError(
                f"it has no column {part!r}. {known}; positions run from 1 to {width}."
            )
        found += matches
    if len(set(found)) < len(found):
        raise InputError(f"a column is chosen twice in {choice!r}.")
    return found
