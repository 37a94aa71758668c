"""Delimited text. We say which lines are the table, and pandas parses them."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from .._modeling.checks import InputError
from ._cells import find_decimal, find_delimiter, is_blank, is_comment, is_number, split
from ._columns import Choice, Table
from ._layout import Layout, find_layout

Parsed = tuple[pd.DataFrame, dict[int, list[str]]]  # by line: the rows; those blank or ragged
#: The options for pandas to read every line, and cells as they are written.
_EXACT: dict[str, Any] = {"header": None, "low_memory": False, "skip_blank_lines": False}
_EXACT |= {"na_values": [""], "keep_default_na": False}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # since then, floats are always exact
    _EXACT["float_precision"] = "round_trip"
_QUOTED = re.compile(r'"[\d.]+".+"[\d.]+"')  # two numbers that are written as text
_HEAD_LINES, _HEAD_BYTES, _BLOCK_BYTES = 300, 200_000, 2**20


def find_table(
    raw: bytes, header: bool | None, skip: int, delimiter: str | None, rows: Any, notes: list[str]
) -> Layout:
    """From the head of the text alone."""
    start = _offset(raw, skip)
    end = raw.find(b"\n", start + max(_HEAD_BYTES, 6 * (raw.find(b"\n", start) - start)))
    head = "\n" * skip + raw[start : end if end > 0 else None].decode()
    if hint := re.match(r'"?sep=(.)"?\n', head):  # Excel's convention
        delimiter, head = delimiter or hint[1], head[hint.end() - 1 :]
    delimiter = delimiter or find_delimiter(head)
    lines = (line for line in split(head, delimiter) if not is_blank(line[1]))
    quoted = [n for n, line in enumerate(head.split("\n"), 1) if _QUOTED.search(line)]
    return find_layout(list(islice(lines, _HEAD_LINES)), delimiter, header, quoted, rows, notes)


def read_rows(
    raw: bytes, layout: Layout, choice: Choice, decimal: str | None, notes: list[str]
) -> Table:
    full = [cells for _, cells in layout.data if len(cells) == layout.width]
    columns = [[cells[j] for cells in full] for j in range(layout.width)]
    fitted = choice.fitted(layout.names, columns)
    numbers, mark = [cell for j in fitted for cell in columns[j] if is_number(cell)], decimal or "."
    with suppress(InputError):  # later rows may settle it
        mark = decimal or find_decimal(numbers, layout.delimiter)
    frame, odd = _parse(raw, layout, fitted, mark)
    unused = {line for line, cells in odd.items() if is_blank(cells) or is_comment(cells)}
    frame = frame.drop(list(unused)) if unused else frame
    lines, frame = frame.index, choice.kept(frame.reset_index(drop=True))
    for line in sorted(odd.keys() - unused):
        if (row := lines.get_loc(line)) in frame.index:
            raise InputError(
                f"line {line} (row {row + 1}) has {len(odd[line])} fields, but the table has "
                f"{layout.width}. Mend it, or leave it out with `rows` or `skip`."
            )
    if (count := layout.count) not in (None, len(lines)):
        raise InputError(
            f"it opens with a count of {count} points, but has {len(lines)}. See `skip`."
        )
    unparsed = frame[fitted].select_dtypes(exclude="number").to_numpy().ravel()
    words = [cell.strip() for cell in unparsed if isinstance(cell, str)]
    if words and not decimal and (found := find_decimal(words + numbers, layout.delimiter)) != mark:
        return read_rows(raw, layout, choice, found, notes)
    if comments := sorted(line for line in unused if not is_blank(odd[line])):
        notes.append(f"skipped {len(comments)} comment lines, from line {comments[0]}")
    return replace(choice.table(frame, layout.names, notes, mark, lines), preamble=layout.preamble)


def _parse(raw: bytes, layout: Layout, fitted: list[int], decimal: str) -> Parsed:
    """In blocks of whole lines, so that an odd line slows only its own."""
    first, frames = layout.data[0][0], []
    odd: dict[int, list[str]] = {}
    start = _offset(raw, first - 1)
    size = len(raw) if raw.find(b'"', start) >= 0 else _BLOCK_BYTES + 2**15 * layout.width
    while start < len(raw):
        end = raw.find(b"\n", start + size) + 1 or len(raw)
        frame, found = _block(raw[start:end], first, layout, fitted, decimal)
        frames.append(frame)
        odd |= found
        start, first = end, first + len(frame)
    return pd.concat(frames), odd


def _block(text: bytes, first: int, layout: Layout, fitted: list[int], decimal: str) -> Parsed:
    width, delimiter = layout.width, layout.delimiter
    text = delimiter.join("0" * width).encode() + b"\n" + text  # a first row sets the width
    options = _EXACT | {"sep": delimiter.replace(" ", r"\s+"), "skipinitialspace": b" " in text}
    options |= {"decimal": decimal, "dtype": dict.fromkeys({*range(width)} - {*fitted}, object)}
    try:
        frame, doubtful = pd.read_csv(io.BytesIO(text), **options), False
    except pd.errors.ParserError as error:  # a line is too long, or a quotation runs on
        if "inside string" in str(error):
            list(split(text.decode(), delimiter, first - 1))  # this names the line
            raise InputError("a quotation in it is never closed.") from None
        frame, doubtful = pd.read_csv(io.BytesIO(text), usecols=range(width), **options), True
    frame = frame.iloc[1:].set_axis(range(first, first + len(frame) - 1))
    padded = frame[frame[width - 1].isna()]  # so pandas pads a short line
    odd: dict[int, list[str]] = {line: [] for line in padded.index[padded.isna().all(axis=1)]}
    if len(padded) > len(odd):  # with no long line and no quotation, a count clears them all
        uncounted = delimiter == " " or b'"' in text
        doubtful |= uncounted or text.count(delimiter.encode()) != (len(frame) + 1) * (width - 1)
    doubtful |= width == 1 and frame[0].dtype.kind == "O"  # a rule is as wide as a row
    if doubtful or (b'"' in text and text.rstrip().count(b"\n") > len(frame)):
        records = dict(islice(split(text.decode(), delimiter, first - 1), 1, None))
        odd = {n: c for n, c in records.items() if len(c) < width or any(c[width:]) or is_blank(c)}
        frame.index = list(records)
    return frame, odd


def _offset(raw: bytes, lines: int) -> int:
    return max((end.end() for end in islice(re.finditer(rb"\n|$", raw), lines)), default=0)
