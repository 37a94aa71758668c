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

import pandas as pd

from .._modeling.checks import InputError
from ._cells import find_decimal, find_delimiter, is_blank, is_comment, is_number, split
from ._columns import Choice, Table
from ._layout import Layout, find_layout

# From 3.1, pandas reads every float exactly without being asked.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_HEAD_LINES, _HEAD_BYTES, _BLOCK_BYTES = 300, 200_000, 2**22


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
    frame, ragged, comments = _parse(raw, layout, fitted, mark)
    lines, count = frame.index, len(frame)
    frame = choice.kept(frame.reset_index(drop=True))
    for line, fields in ragged.items():
        if (row := lines.get_loc(line)) in frame.index:
            raise InputError(
                f"line {line} (row {row + 1}) has {fields} fields, but the table has "
                f"{layout.width}. Mend it, or leave it out with `rows` or `skip`."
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
    if comments:
        notes.append(f"skipped {len(comments)} comment lines, from line {comments[0]}")
    return choice.table(frame, layout.names, notes, mark, lines)


def _parse(
    raw: bytes, layout: Layout, fitted: list[int], decimal: str
) -> tuple[pd.DataFrame, dict[int, int], list[int]]:
    """The rows by their lines; the number of fields on each ragged line; the comments' lines."""
    first, texts = layout.data[0][0], set(range(layout.width)) - set(fitted)
    start = _offset(raw, first - 1) or len(codecs.BOM_UTF8) * raw.startswith(codecs.BOM_UTF8)
    parse = partial(_block, layout=layout, decimal=decimal, dtype=dict.fromkeys(texts, object))
    try:
        with ThreadPoolExecutor(cpu_count()) as threads:
            blocks = list(threads.map(parse, _blocks(raw, start, layout.width)))
    except (InputError, pd.errors.ParserError):
        list(split(raw[start:].decode(), layout.delimiter, first))  # this names the line
        raise InputError("a quotation in it is never closed.") from None
    frames, comments = [], []
    ragged: dict[int, int] = {}
    for frame, odd in blocks:
        unused = [line for line, cells in odd.items() if is_blank(cells) or is_comment(cells)]
        comments += [first + line for line in unused if not is_blank(odd[line])]
        ragged |= {first + line: len(odd[line]) for line in sorted(odd.keys() - set(unused))}
        kept = frame.drop(unused) if unused else frame
        frames.append(kept.set_axis(kept.index + first))
        first += len(frame)
    return pd.concat(frames), ragged, comments


def _blocks(raw: bytes, start: int, width: int) -> Iterator[memoryview]:
    """Whole lines. An odd line then slows only its own block."""
    size = len(raw) if raw.find(b'"', start) >= 0 else _BLOCK_BYTES + 2**15 * width
    while start < len(raw):
        end = raw.find(b"\n", start + size) + 1 or len(raw)
        yield memoryview(raw)[start:end]
        start = end


def _block(
    view: memoryview, layout: Layout, **options: Any
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """A row for each line, from 0, and the cells of the lines that are blank or do not fit."""
    width, delimiter = layout.width, layout.delimiter
    text = (delimiter.join("0" * width).encode() + b"\n" + view).rstrip(b"\x1a")  # sets the width
    if b"\r" in text:  # pandas miscounts the lines that end in a lone CR
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    options |= _EXACT | {
        "sep": r"\s+" if delimiter == " " else delimiter,
        "header": None,
        "na_values": [""],
        "keep_default_na": False,
        "skip_blank_lines": False,
        "skipinitialspace": b" " in text,
        "low_memory": False,
    }
    try:
        frame, doubtful = pd.read_csv(io.BytesIO(text), **options), False
    except pd.errors.ParserError:  # a line is too long
        frame, doubtful = pd.read_csv(io.BytesIO(text), usecols=range(width), **options), True
    frame = frame.iloc[1:].reset_index(drop=True)
    padded = frame[frame[width - 1].isna()]  # so pandas pads a short line
    odd: dict[int, list[str]] = {line: [] for line in padded.index[padded.isna().all(axis=1)]}
    if len(padded) > len(odd):  # with no long line and no quotation, a count clears them all
        uncounted = delimiter == " " or b'"' in text
        doubtful |= uncounted or text.count(delimiter.encode()) != (len(frame) + 1) * (width - 1)
    doubtful |= width == 1 and frame[0].dtype.kind == "O"  # a rule is as wide as a row
    if doubtful or (b'"' in text and text.rstrip().count(b"\n") > len(frame)):
        records = dict(islice(split(text.decode(), delimiter, -1), 1, None))
        odd = {line: cells for line, cells in records.items() if not _fits(cells, width)}
        frame.index = list(records)
    return frame, odd


def _fits(cells: list[str], width: int) -> bool:
    """Empty fields beyond the last column do no harm."""
    return len(cells) >= width and not (any(cells[width:]) or is_blank(cells))


def _offset(raw: bytes, lines: int) -> int:
    ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n|$", raw), lines)]
    return ends[-1] if ends else 0
