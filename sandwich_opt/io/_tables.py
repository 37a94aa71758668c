"""Reading a table from text, a workbook or arrays."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._modeling.checks import InputError, check_integer
from ._arrays import table_of
from ._cells import (
    DELIMITERS,
    MISSING,
    Line,
    find_decimal,
    find_delimiter,
    is_blank,
    is_comment,
    is_number,
    split,
    to_number,
)
from ._layout import Layout, find_layout
from ._sources import (
    ARRAY_SUFFIXES,
    Source,
    decode,
    read_arrays,
    read_bytes,
    read_sheet,
    reading,
)
from ._table import Choice, Table, title

# From 3.1, pandas reads every float exactly without being asked.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 300, 200_000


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
    """Read a text table (``"-"`` is standard input), or an .xlsx, .npy, .npz or .mat file.

    What is left as None is worked out from the file. Where it is ambiguous or a value is bad,
    ``InputError`` gives the place, and the command line's flag, which has
    the name of the argument here.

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
        raise ValueError(
            "delimiter must be one character, 'tab' or 'space'; decimal must be '.' or ','."
        )
    check_integer("skip", skip, 0)
    choice, suffix, notes = Choice(columns, carry, rows, prefer), Path(path).suffix.lower(), []  # type: ignore[var-annotated]
    with reading(path, "a table"):
        if suffix in ARRAY_SUFFIXES:
            return table_of(read_arrays(path), key, choice)
        if suffix not in (".xlsx", ".xlsm"):
            return _from_text(
                decode(read_bytes(path), encoding, notes),
                choice,
                header,
                skip,
                delimiter,
                decimal,
                notes,
            )
        sheet = read_sheet(path, key, decimal or ".")
        width = max(max((j + 1 for j, cell in enumerate(row) if cell), default=0) for row in sheet)
        padded = ([cell.strip() for cell in (row + [""] * width)[:width]] for row in sheet)
        lines = [(n, row) for n, row in enumerate(padded, 1) if n > skip and not is_blank(row)]
        layout = find_layout(lines[:_SAMPLE_LINES], header, notes)
        return _from_lines(lines, layout, choice, decimal, "", notes)


def _from_text(
    text: str,
    choice: Choice,
    header: bool | None,
    skip: int,
    delimiter: str | None,
    decimal: str | None,
    notes: list[str],
) -> Table:
    if skip:
        text = "\n" * skip + "".join(text.split("\n", skip)[skip:])
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's convention
        delimiter, text = delimiter or hint[1], text[hint.end() - 1 :]
    end = text.find("\n", max(_SAMPLE_CHARACTERS, 6 * text.find("\n")))
    head = text if end < 0 else text[:end]
    delimiter = delimiter or find_delimiter(head)
    layout = find_layout(list(islice(split(head, delimiter), _SAMPLE_LINES)), header, notes)
    if (
        end > 0
        and choice.rows is None
        and (table := _quickly(text, layout, choice, decimal, delimiter, notes))
    ):
        return table
    return _from_lines(split(text, delimiter), layout, choice, decimal, delimiter, notes)


def _roles(
    layout: Layout, sample: list[Line], choice: Choice, notes: list[str]
) -> tuple[list[int], list[int]]:
    full = [cells for _, cells in sample if len(cells) == layout.width]
    return choice.roles(
        layout.names, [[cells[j] for cells in full] for j in range(layout.width)], notes
    )


def _from_lines(
    lines: Iterable[Line],
    layout: Layout,
    choice: Choice,
    decimal: str | None,
    delimiter: str,
    notes: list[str],
) -> Table:
    """The strict reader, which can say where a fault is."""
    data = [line for line in lines if line[0] >= layout.data[0][0]]
    if comments := {n for n, cells in data if is_comment(cells) and len(cells) != layout.width}:
        notes.append(f"skipped {len(comments)} comment lines, from line {min(comments)}")
        data = [line for line in data if line[0] not in comments]
    chosen = [(row, *data[row]) for row in np.flatnonzero(choice.row_mask(len(data)))]
    for row, number, cells in chosen:
        if len(cells) != layout.width and (len(cells) < layout.width or any(cells[layout.width :])):
            raise InputError(
                f"line {number} (row {row + 1}) has {len(cells)} fields, but the table has "
                f"{layout.width}. "
                "Mend it, or leave it out with --rows or --skip."
            )
    fitted, carried = _roles(
        layout, [(n, cells[: layout.width]) for _, n, cells in chosen], choice, notes
    )
    marked = {cells[j] for _, _, cells in chosen for j in fitted if "," in cells[j]}
    if marked and not decimal:
        decimal = find_decimal([cells[j] for _, _, cells in chosen for j in fitted], delimiter)
    values = np.empty((len(chosen), len(fitted)))
    for index, (row, number, cells) in enumerate(chosen):
        for column, j in enumerate(fitted):
            if (value := to_number(cells[j], decimal or ".")) is None or not np.isfinite(value):
                fault = (
                    "is missing"
                    if cells[j].lower() in MISSING - {"inf", "-inf", "+inf"}
                    else "is not a finite number"
                )
                raise InputError(
                    f"line {number} (row {row + 1}), column {title(j, layout.names)}: the value "
                    f"{cells[j][:40]!r} {fault}. Mend it, or choose other --columns or --rows."
                )
            values[index, column] = value
    text = {j: [cells[j] for _, _, cells in chosen] for j in carried}
    return choice.table(values, layout.names, fitted, text, notes)


def _quickly(
    text: str, layout: Layout, choice: Choice, decimal: str | None, delimiter: str, notes: list[str]
) -> Table | None:
    """pandas' reader, for a long table. At the least doubt, None: the strict reader decides."""
    notes = list(notes)
    body = text.split("\n", layout.data[0][0] - 1)[-1]
    body = body[: body.find("\n", len(body.rstrip(f"{delimiter} \n"))) + 1 or None]
    try:
        fitted, carried = _roles(layout, layout.data, choice, [])
        numbers = [cells[j] for _, cells in layout.data for j in fitted if is_number(cells[j])]
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=r"\s+" if delimiter == " " else delimiter,
                decimal=decimal or find_decimal(numbers, delimiter),
                header=None,
                dtype=dict.fromkeys(range(layout.width), str) | dict.fromkeys(fitted, float),
                na_filter=False,
                skipinitialspace=True,
                **_EXACT,
            )
        spread = frame.iloc[:: 1 + len(frame) // 2000].astype(str).to_numpy().tolist()
        if _roles(layout, layout.data + [(0, cells) for cells in spread], choice, notes) != (
            fitted,
            carried,
        ):
            return None
    except (ValueError, IndexError, Warning):
        return None
    if frame.shape[1] != layout.width or not np.isfinite(values := frame[fitted].to_numpy()).all():
        return None
    unused = [j for j in range(layout.width) if j not in (*fitted, *carried)]
    whole_rows = body.count(delimiter) == len(frame) * (layout.width - 1)  # pandas pads short ones
    if (frame[unused] != "").any(axis=None) or (
        not whole_rows and (frame[carried] == "").any(axis=None)
    ):
        return None
    if '"' in body and any(frame[j].str.contains("\n", regex=False).any() for j in carried):
        return None
    return choice.table(
        values, layout.names, fitted, {j: frame[j].str.strip() for j in carried}, notes
    )
