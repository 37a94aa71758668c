"""Where the table is: its preamble, its header, and its first row of data."""

from collections import Counter
from dataclasses import dataclass

from .._modeling.checks import InputError
from ._cells import MISSING, Line, is_number


@dataclass(frozen=True)
class Layout:
    """``names`` is None without a header. ``data`` is the sample's rows of data."""

    names: list[str] | None
    width: int
    data: list[Line]


def find_layout(lines: list[Line], header: bool | None, notes: list[str]) -> Layout:
    """A line before the data is skipped only if it cannot be a damaged row, and is reported."""
    counted = [(line, [is_number(cell) for cell in line[1]]) for line in lines]
    rows = [marks for (_, cells), marks in counted if any(marks) and not _is_comment(cells)]
    if not rows:
        raise InputError("it holds no numbers." if lines else "it is empty.")
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    rows = [marks for marks in rows if len(marks) == width]
    numeric = [j for j in range(width) if 2 * sum(marks[j] for marks in rows) >= len(rows)]

    def is_data(cells: list[str], marks: list[bool]) -> bool:
        if _is_comment(cells):
            return False
        filled = [j for j, cell in enumerate(cells) if cell.lower() not in MISSING]
        if not filled or all(marks[j] for j in filled):
            return True
        found = sum(marks[j] for j in numeric if j < len(marks))
        # "Operator,7" is a preamble; "p1,7," and "1.5,oops,oops" are rows to be refused.
        return found > 0 and (
            2 * found > len(numeric) or marks[0] or (len(cells) == width and found > 1)
        )

    first = next((i for i, ((_, cells), marks) in enumerate(counted) if is_data(cells, marks)), 0)
    before = [(n, _uncommented(cells, width)) for n, cells in lines[:first]]
    headers = [
        (n, cells)
        for n, cells in before
        if len(cells) == width and 2 * sum(map(bool, cells)) >= width
    ]
    distinct = [
        (n, cells) for n, cells in headers if len(set(cells) - {""}) == sum(map(bool, cells))
    ]
    named = [(n, cells) for n, cells in distinct if not any(is_number(cells[j]) for j in numeric)]
    if header and not headers:
        named, first = [lines[first]], first + 1
    elif suspect := [n for n, cells in headers if any(is_number(cells[j]) for j in numeric)]:
        if not header and not named:
            raise InputError(
                f"line {suspect[-1]} is half text, half numbers. Mend it, or use --header or --skip."
            )
    elif (
        header is None
        and not headers
        and [c for c in lines[first][1] if c]
        == [str(j) for j in range(sum(map(bool, lines[first][1])))]
    ):
        if any("." in cell or "," in cell for _, cells in lines[first + 1 :] for cell in cells):
            raise InputError(
                f"line {lines[first][0]} may be column numbers or data. Use --header or --no-header."
            )
    chosen = None if header is False else next(iter((named or headers)[::-1]), None)
    if header is False and headers:
        first = min(first, [n for n, _ in lines].index(headers[-1][0]))
    if skipped := [n for n, _ in lines[:first] if not chosen or n != chosen[0]]:
        notes.append(
            f"skipped as preamble: line{'s' * (len(skipped) > 1)} {', '.join(map(str, skipped))}"
        )
    if first == len(lines):
        raise InputError("it has a header but no rows.")
    return Layout(chosen[1] if chosen else None, width, lines[first:])


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith(("# ", "% ", "//"))


def _uncommented(cells: list[str], width: int) -> list[str]:
    """A header without the ``#`` that NumPy puts first, or empty cells at its end."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    return cells[:width] if not any(cells[width:]) else cells
