"""Delimited text. We say which lines are the table, and pandas parses them."""

import codecs
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from os import cpu_count
from typing import Any

import numpy as np
import pandas as pd

from .._modeling.checks import InputError
from ._cells import find_decimal, find_delimiter, is_blank, is_comment, is_number, split
from ._columns import Choice, Table
from ._layout import Layout, find_layout

# From 3.1, pandas reads every float exactly without being asked.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_HEAD_LINES, _HEAD_BYTES, _BLOCK_BYTES = 300, 200_000, 2**21
_COMMENT = -1  # in place of a line's number of fields


def find_table(
    raw: bytes, header: bool | None, skip: int, delimiter: str | None, notes: list[str]
) -> Layout:
    """From the head of the text alone."""
    start = _offset(raw, skip)
    end = raw.find(b"\n", start + max(_HEAD_BYTES, 6 * (raw.find(b"\n", start) - start)))
    head = raw[start : end if end > 0 else None].decode().lstrip("\ufeff").rstrip("\x1a")
    head = "\n" * skip + re.sub(r"\r\n?", "\n", head)
    if hint := re.match(r'"?sep=(.)"?\n', head):  # Excel's convention
        delimiter, head = delimiter or hint[1], head[hint.end() - 1 :]
    delimiter = delimiter or find_delimiter(head)
    lines = (line for line in split(head, delimiter) if not is_blank(line[1]))
    return find_layout(list(islice(lines, _HEAD_LINES)), delimiter, header, notes)


def read_rows(
    raw: bytes, layout: Layout, choice: Choice, decimal: str | None, notes: list[str]
) -> Table:
    columns = [
        [cells[j] for _, cells in layout.data if len(cells) == layout.width]
        for j in range(layout.width)
    ]
    fitted = choice.roles(layout.names, columns, [])[0]
    numbers, mark = [cell for j in fitted for cell in columns[j] if is_number(cell)], decimal or "."
    with suppress(InputError):  # later rows may settle it
        mark = decimal or find_decimal(numbers, layout.delimiter)
    frame = _parse(raw, layout, fitted, mark)
    comments = frame["line"][frame["fields"] == _COMMENT]
    frame = (frame.drop(comments.index) if len(comments) else frame).reset_index(drop=True)
    count, frame = len(frame), choice.kept(frame)
    for row, line, fields in frame[frame["fields"] != layout.width][
        ["line", "fields"]
    ].itertuples():
        raise InputError(
            f"line {line} (row {row + 1}) has {fields} fields, but the table has {layout.width}. "
            "Mend it, or leave it out with `rows` or `skip`."
        )
    if layout.count not in (None, count):
        raise InputError(
            f"it opens with a count of {layout.count} points, but has {count}. "
            "Mend it, or leave that line out with `skip`."
        )
    unparsed = frame[fitted].select_dtypes(exclude="number").to_numpy().ravel()
    words = [cell.strip() for cell in unparsed if isinstance(cell, str)]
    if words and not decimal and (found := find_decimal(words + numbers, layout.delimiter)) != mark:
        return read_rows(raw, layout, choice, found, notes)
    if len(comments):
        notes.append(f"skipped {len(comments)} comment lines, from line {comments.min()}")
    return choice.table(frame, layout.names, notes, mark)


def _parse(raw: bytes, layout: Layout, fitted: list[int], decimal: str) -> pd.DataFrame:
    """A row for each line that holds something, with its ``line`` and its number of ``fields``."""
    line, texts = layout.data[0][0], set(range(layout.width + 1)) - set(fitted)
    start = _offset(raw, line - 1) or len(codecs.BOM_UTF8) * raw.startswith(codecs.BOM_UTF8)
    parse = partial(_block, layout=layout, decimal=decimal, dtype=dict.fromkeys(texts, str))
    try:
        with ThreadPoolExecutor(cpu_count()) as threads:
            blocks = list(threads.map(parse, _blocks(raw, start, layout.width)))
    except (InputError, pd.errors.ParserError):
        list(split(raw[start:].decode(), layout.delimiter, line))  # this names the line
        raise InputError("a quotation in it is never closed.") from None
    for frame, count in blocks:
        frame["line"] += line
        line += count
    return pd.concat([frame for frame, _ in blocks], ignore_index=True)


def _blocks(raw: bytes, start: int, width: int) -> Iterator[memoryview]:
    """Whole lines. An odd line then slows only its own block."""
    size = len(raw) if raw.find(b'"', start) >= 0 else _BLOCK_BYTES + 2**15 * width
    while start < len(raw):
        end = raw.find(b"\n", start + size) + 1 or len(raw)
        yield memoryview(raw)[start:end]
        start = end


def _block(view: memoryview, layout: Layout, **options: Any) -> tuple[pd.DataFrame, int]:
    """One more column than the table has shows the lines that are too long."""
    width, delimiter = layout.width, layout.delimiter
    text = (delimiter.join("x" * (width + 1)).encode() + b"\n" + view).rstrip(b"\x1a")
    if b"\r" in text:  # pandas miscounts the lines that end in a lone CR
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    frame = pd.read_csv(
        io.BytesIO(text),
        sep=r"\s+" if delimiter == " " else delimiter,
        header=0,
        names=range(width + 1),
        usecols=range(width + 1),
        na_values=[""],
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        **options,
        **_EXACT,
    )
    held, count = frame.notna().to_numpy(), len(frame)
    lines, fields = np.arange(count), np.where(held.any(axis=1), width, 0)
    # pandas pads a short line, and a quotation may span lines.
    is_plain = delimiter != " " and b'"' not in text
    short = (~held[:, -2] & (fields > 0)).any() and not (
        is_plain and text.count(delimiter.encode()) == width + count * (width - 1)
    )
    ruled = width == 1 and frame[0].dtype.kind == "O"
    if short or ruled or held[:, -1].any() or (b'"' in text and text.rstrip().count(b"\n") > count):
        records = list(split(text.decode(), delimiter, -1))[1:]
        lines, fields = np.array([(line, _fields(cells, width)) for line, cells in records]).T
    frame = frame.drop(columns=width).assign(line=lines, fields=fields)
    return frame if fields.all() else frame[fields != 0], count


def _fields(cells: list[str], width: int) -> int:
    if is_blank(cells):
        return 0
    if len(cells) != width and is_comment(cells):
        return _COMMENT
    return len(cells) if any(cells[width:]) else min(len(cells), width)


def _offset(raw: bytes, lines: int) -> int:
    ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n|$", raw), lines)]
    return ends[-1] if ends else 0
