"""Where the table is: its preamble, its header, and its first row of data."""

import re
from collections import Counter
from dataclasses import dataclass

from .._modeling.checks import InputError
from ._cells import MISSING, Line, is_number

_UNIT = re.compile(r"[\[(].*[\])]|[µuncmk]?m|in|[mk]?g|m?s|deg|rad|%|°.?|-|")


@dataclass(frozen=True)
class Layout:
    """``names`` is None without a header. ``data`` is the sample's rows of data."""

    names: list[str] | None
    width: int
    data: list[Line]


def find_layout(lines: list[Line], header: bool | None, notes: list[str]) -> Layout:
    """A line before the data is skipped only if it cannot be a damaged row, and is reported."""
    width, numeric = _shape(lines)
    first = next((i for i, line in enumerate(lines) if _is_data(line[1], width, numeric)), 0)
    before = {i: _uncommented(cells, width) for i, (_, cells) in enumerate(lines[:first])}
    full = [
        i
        for i, cells in before.items()
        if len(cells) == width and 2 * sum(map(bool, cells)) >= width
    ]
    units = [
        i
        for i, cells in before.items()
        if all(map(_UNIT.fullmatch, cells[min(numeric, default=0) :]))
    ]
    worded = [i for i in full if not any(is_number(before[i][j]) for j in numeric)]
    chosen = next(iter(([i for i in worded if i not in units] or worded or full)[::-1]), None)
    if header is False:
        first, chosen = first if chosen is None else chosen, None
    elif header and chosen is None:
        chosen, before[first], first = first, lines[first][1], first + 1
    elif header is None and chosen is not None and chosen not in worded:
        raise InputError(
            f"line {lines[chosen][0]} is half text, half numbers. "
            "Mend it, or use --header or --skip."
        )
    elif header is None and chosen is None and _numbers_the_columns(lines[first:]):
        raise InputError(
            f"line {lines[first][0]} may be column numbers or data. Use --header or --no-header."
        )
    if chosen is not None:  # after a header, only units and comments are not data
        first = next(
            (
                i
                for i in range(chosen + 1, first)
                if i not in units and not _is_comment(lines[i][1])
            ),
            first,
        )
    if skipped := [str(lines[i][0]) for i in range(first) if i != chosen]:
        notes.append(f"skipped as preamble: line{'s' * (len(skipped) > 1)} {', '.join(skipped)}")
    if first == len(lines):
        raise InputError("it has a header but no rows.")
    return Layout(None if chosen is None else before[chosen], width, lines[first:])


def _shape(lines: list[Line]) -> tuple[int, list[int]]:
    """The usual width of the lines that hold numbers, and the columns that mostly do."""
    marked = ([is_number(cell) for cell in cells] for _, cells in lines if not _is_comment(cells))
    if not (rows := [marks for marks in marked if any(marks)]):
        raise InputError("it holds no numbers." if lines else "it is empty.")
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    rows = [marks for marks in rows if len(marks) == width]
    return width, [j for j in range(width) if 2 * sum(marks[j] for marks in rows) >= len(rows)]


def _is_data(cells: list[str], width: int, numeric: list[int]) -> bool:
    """``Operator,7`` is a preamble, but ``p1,NA,NA`` and ``1.5,oops,oops`` are rows to refuse."""
    if _is_comment(cells):
        return False
    marks = [is_number(cell) or (len(cell) > 1 and cell.lower() in MISSING) for cell in cells]
    found = sum(marks[j] for j in numeric if j < len(cells))
    if all(mark for mark, cell in zip(marks, cells, strict=True) if cell) or 2 * found > len(
        numeric
    ):
        return True
    return found > 0 and (is_number(cells[0]) or (len(cells) == width and found > 1))


def _numbers_the_columns(lines: list[Line]) -> bool:
    """The header 0, 1, 2, ... that pandas writes for an array, above fractions."""
    cells = [cell for cell in lines[0][1] if cell]
    fractions = any("." in cell or "," in cell for _, row in lines[1:] for cell in row)
    return fractions and cells == [str(j) for j in range(len(cells))]


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith(("# ", "% ", "//"))


def _uncommented(cells: list[str], width: int) -> list[str]:
    """A header without the ``#`` that NumPy puts first, or empty cells at its end."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    return cells[:width] if not any(cells[width:]) else cells
