"""Text as cells: which delimiter splits it, and which cells are numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

from .._modeling.checks import InputError

Line = tuple[int, list[str]]  # the line's number, and its cells
DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
MISSING = frozenset(
    {"", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a", "inf", "-inf", "+inf"}
)

PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?", re.ASCII)
_EITHER = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_TORN = re.compile(r"^[-+\d.,eE]*\d,?[\s;,|]+[-+\d.][-+\d.,eE\s;|]*$|^\d+,$")
_RULE = re.compile(r"[-=_*~+ ]{3,}")
_TIDY = str.maketrans("−’\xa0\u202f", "-'  ")
_SWAP = str.maketrans(",.", ".,")


def to_number(cell: str, decimal: str) -> float | None:
    cell = cell.translate(_TIDY).replace("D+", "e+").replace("D-", "e-")
    cell = cell.translate(_SWAP) if decimal == "," else cell
    if PLAIN.fullmatch(cell):
        return float(cell)
    return float(re.sub("[,' ]", "", cell)) if _GROUPED.fullmatch(cell) else None


def either_number(cell: str) -> float:
    """Taking any comma for a decimal mark; NaN if it is no number."""
    number = to_number(cell.replace(",", "."), ".")
    return float("nan") if number is None else number


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return bool(PLAIN.fullmatch(cell)) or any(to_number(cell, mark) is not None for mark in ".,")


def is_rule(cells: list[str]) -> bool:
    return bool(_RULE.fullmatch("".join(cells))) and any(len(cell) > 2 for cell in cells)


def is_blank(cells: list[str]) -> bool:
    """An empty row, or one rule across it. Several might be failed readings, and are kept."""
    return not any(cells) or (sum(map(bool, cells)) == 1 and is_rule(cells))


def is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith(("# ", "% ", "//"))


def split(text: str, delimiter: str, first: int = 1) -> Iterator[Line]:
    """Each line's cells, as they stand. The first line has the number ``first``."""
    text = text.replace("\t", " ") if delimiter == " " else text
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    number = first
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        swallowed = "".join(cells).partition("\n")[2]
        if swallowed and any(map(is_number, re.split(r"[\s,;|]", swallowed)[1:-1])):
            raise InputError(f"line {number} opens a quotation that swallows the next lines.")
        yield number, cells[:-1] if delimiter == " " and cells[-1:] == [""] else cells
        number = reader.line_num + first


def find_delimiter(sample: str) -> str:
    """Of those that find numbers in lines of equal length, the first that tears none apart."""
    lines, found = sample.splitlines()[:400], {}
    for delimiter in DELIMITERS.values():
        rows = [line.split(None if delimiter == " " else delimiter) for line in lines]
        if '"' in sample:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        rows = [[cell.strip() for cell in row] for row in rows if len(row) > 1]
        rows = [row for row in rows if any(map(is_number, row))]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        rows = [row for row in rows if len(row) == width]
        torn = sum(bool(_TORN.search(cell)) and not is_number(cell) for row in rows for cell in row)
        found[delimiter] = len(rows), torn > len(rows) / 2
    most = max(count for count, _ in found.values())
    return min(found, key=lambda each: (found[each][0] <= most / 2, found[each][1]))


def find_decimal(cells: list[str], delimiter: str) -> str:
    """The decimal mark of some numbers. 1,234 alone could be either, and is refused."""
    if "," not in "".join(cells):
        return "."
    only = {
        mark: [c for c in cells if to_number(c, mark) is not None and to_number(c, other) is None]
        for mark, other in (".,", ",.")
    }
    if only["."] and only[","]:
        raise InputError(f"it mixes decimal marks, as in {only['.'][0]!r} and {only[','][0]!r}.")
    if only["."] or only[","]:
        return "." if only["."] else ","
    commas = [cell for cell in cells if "," in cell and _EITHER.fullmatch(cell)]
    if commas and (delimiter != ";" or any("." in cell for cell in cells)):
        raise InputError(
            f"{commas[0]!r} has either a decimal comma or a thousands comma. Set `decimal`."
        )
    return "," if commas else "."
