"""Where the table is: its preamble, its header, and its first row of data."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._modeling.checks import InputError
from ._cells import MISSING, Line, either_number, is_comment, is_number, is_rule
from ._columns import LABEL_NAMES, REMARKS

_UNIT = re.compile(
    r"[\[(].*[\])]|[µuncmk]?m|in|[mk]?g|m?s|deg(rees)?|rad|[a-z]*met(er|re)s?|microns?|inch(es)?|%|°.?|-|"
)
_TITLES = LABEL_NAMES | {"id", "name", "sample", "kind", "type"}


@dataclass(frozen=True)
class Layout:
    """``names`` is None without a header. ``data`` is the sample's rows of data, and ``count``
    the number of points, if the file opens with one. ``preamble`` is the lines that were skipped.
    """

    names: list[str] | None
    width: int
    data: list[Line]
    delimiter: str
    count: int | None
    preamble: list[list[str]]


def find_layout(
    lines: list[Line],
    delimiter: str,
    header: bool | None,
    quoted: list[int],
    rows: Any,
    notes: list[str],
) -> Layout:
    """A line before the data is skipped only if it cannot be a damaged row, and is reported."""
    width, numeric = _shape(lines)
    starts = [i for i, line in enumerate(lines) if _is_data(line[1], width, numeric)] or [0]
    first, count, (opening, *rest) = starts[0], None, lines[starts[0]][1]
    headed = any(sum(map(bool, cells)) == width for _, cells in lines[:first])
    if numeric[1:] and starts[1:] and opening.isdecimal() and not (any(rest) or headed):
        lines, first, count = lines[:first] + lines[first + 1 :], starts[1] - 1, int(opening)
    before = {i: _as_header(lines[i][1], lines[first][1], width) for i in range(first)}
    chosen, worded, units = _best_header(before, width, numeric)
    below = {cell for _, cells in lines[first + 1 :] for cell in cells}
    titles = [cell for cell in lines[first][1] if cell.lower() in _TITLES and cell not in below]
    if header is False:
        first, chosen = first if chosen is None else chosen, None
    elif chosen is None and (header or titles):  # such as sample,400,410
        chosen, before[first], first, header = first, lines[first][1], first + 1, True
    elif header is None and chosen is not None and not worded:
        raise InputError(
            f"line {lines[chosen][0]} is half text, half numbers. "
            "Mend it, or set `header=True` or `skip`."
        )
    if chosen is not None:  # after a header, only units and comments are not data
        after = (i for i in range(chosen + 1, first) if i not in units)
        first = next((i for i in after if not is_comment(lines[i][1])), first)
    while header and lines[first:]:  # a header may have further rows
        if not (_are_units(lines[first][1][1:]) or _is_axis(lines[first:], quoted, False)):
            break
        first += 1
    is_open = header is None and (chosen is None or rows is None)
    if is_open and _is_axis(lines[first:], quoted, chosen is None):
        otherwise = "`header=False`" if chosen is None else "`rows` to 1-"
        raise InputError(
            f"line {lines[first][0]} may be a header of numbers, such as wavelengths, or data. "
            f"Set `header=True` or {otherwise}."
        )
    if skipped := [str(lines[i][0]) for i in range(first) if i != chosen]:
        notes.append(f"skipped as preamble: line{'s' if skipped[1:] else ''} {', '.join(skipped)}")
    if first == len(lines):
        raise InputError("it has a header but no rows.")
    names = None if chosen is None else before[chosen]
    preamble = [cells for i, (_, cells) in enumerate(lines[:first]) if i != chosen]
    return Layout(names, width, lines[first:], delimiter, count, preamble)


def _best_header(
    before: dict[int, list[str]], width: int, numeric: list[int]
) -> tuple[int | None, bool, list[int]]:
    """The last line most like a header, whether it is all words, and the lines of units."""
    units, ranked = [], []
    for index, line in before.items():
        cells = [line[j] for j in numeric] if len(line) == width else []
        if _are_units(cells):
            units.append(index)
        if 2 * sum(map(bool, cells)) > len(numeric) and not is_rule(cells):
            distinct = index not in units and (len(set(cells)) > 1 or len(cells) == 1)
            ranked.append((not any(map(is_number, cells)), distinct, index))
    worded, _, chosen = max(ranked) if ranked else (False, False, None)
    return chosen, worded, units


def _are_units(cells: list[str]) -> bool:
    return is_rule(cells) or (bool({*cells} - {"", "-"}) and all(map(_UNIT.fullmatch, cells)))


def _shape(lines: list[Line]) -> tuple[int, list[int]]:
    """The usual width of the lines that hold numbers, and the columns that mostly do."""
    marked = ([is_number(cell) for cell in cells] for _, cells in lines if not is_comment(cells))
    if not (rows := [marks for marks in marked if any(marks)]):
        raise InputError("it holds no numbers." if lines else "it is empty.")
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    rows = [marks for marks in rows if len(marks) == width]
    return width, [j for j in range(width) if 2 * sum(marks[j] for marks in rows) >= len(rows)]


def _is_data(cells: list[str], width: int, numeric: list[int]) -> bool:
    """``Operator,7`` is a preamble, but ``p1,NA,NA`` and ``1.5,oops,oops`` are rows to refuse."""
    if is_comment(cells):
        return False
    marks = [is_number(cell) or (len(cell) > 1 and cell.lower() in MISSING) for cell in cells]
    found = sum(marks[j] for j in numeric if j < len(cells))
    only_numbers = all(mark for mark, cell in zip(marks, cells, strict=True) if cell)
    if only_numbers or 2 * found > len(numeric):
        return True
    return found > 0 and (is_number(cells[0]) or (len(cells) == width and found > 1))


def _is_axis(lines: list[Line], quoted: list[int], headless: bool) -> bool:
    """Whether the first line numbers the columns, as wavelengths or 1, 2, 3 do.

    Either it alone is written as text, or it rises or falls and shows two more signs.
    """
    (number, first), *rest = lines
    columns = [j for j, cell in enumerate(first) if is_number(cell)]
    full = [cells for _, cells in lines if len(cells) == len(first)]
    values = np.array([[either_number(cells[j]) for j in columns] for cells in full])
    values = values[np.isfinite(values).all(axis=1) | (np.arange(len(full)) == 0)]
    if len(columns) < 2 or len(values) < 2:
        return False
    if number in quoted and 2 * sum(n in quoted for n, _ in rest) < len(rest):
        return True
    steps, row, others = np.diff(values), values[0], values[1:]
    ordered = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    spaced = np.ptp(steps, axis=1) <= 0.01 * np.abs(steps[:, 0])
    even = (spaced[0] and spaced[1:].mean() < 0.5) or (row == range(len(row))).all()
    far = np.abs(row - np.median(others, axis=0)) > 2 * np.ptp(others, axis=0)
    signs = [
        headless,
        even and len(row) > 3,
        even and not (row % 1).any() and (others % 1).any(axis=0).all(),
        len(row) > 2 and len(others) > 2 and far.mean() > 0.75,
        len(row) > 7 and ordered[1:].mean() < 0.5,
    ]
    return bool(ordered[0]) and sum(map(bool, signs)) >= 2


def _as_header(cells: list[str], row: list[str], width: int) -> list[str]:
    """A line as the names of the columns of ``row``, in the ways that programs write them."""
    if cells[0] == "#" and len(cells) == width + 1:  # NumPy's
        return cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    if len(cells) < width and not any(row[len(cells) :]):  # the rows end in a delimiter
        return cells + [""] * (width - len(cells))
    if len(cells) == width - 1 > 1 and not {".", ","} & set(row[0]):  # R's, without the row names
        return ["", *cells]
    return cells[:width] if all(cell.lower() in {"", *REMARKS} for cell in cells[width:]) else cells
