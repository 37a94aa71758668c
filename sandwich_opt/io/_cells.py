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

_NUMBER = re.compile(r"[+\-−]?(\d[\d.,'’ \xa0\u202f]*|[.,]\d+)([eEdD][+\-−]?\d+)?", re.ASCII)
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?", re.ASCII)
_EITHER = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_RULE = re.compile(r"[-=_*~+ ]{3,}")
_TIDY = str.maketrans("−’\xa0\u202fdD", "-'  ee")
_SWAP = str.maketrans(",.", ".,")


def to_number(cell: str, decimal: str) -> float | None:
    cell = cell.translate(_TIDY)
    cell = cell.translate(_SWAP) if decimal == "," else cell
    if _PLAIN.fullmatch(cell):
        return float(cell)
    return float(re.sub("[,' ]", "", cell)) if _GROUPED.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell)) and any(to_number(cell, mark) is not None for mark in ".,")


def is_blank(cells: list[str]) -> bool:
    """An empty row, or a rule such as ``-----``."""
    text = "".join(cells)
    return not text or (bool(_RULE.fullmatch(text)) and any(len(cell) > 2 for cell in cells))


def split(text: str, delimiter: str) -> Iterator[Line]:
    """The lines that hold something."""
    text = text.replace("\t", " ") if delimiter == " " else text
    reader, number = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if reader.line_num > number and any(
            map(is_number, re.split(r"[\s,;|]", "".join(cells).partition("\n")[2])[1:-1])
        ):
            raise InputError(f"line {number} opens a quotation that swallows the next lines.")
        if delimiter == " " and cells[-1:] == [""]:
            cells.pop()
        if not is_blank(cells):
            yield number, cells
        number = reader.line_num + 1


def find_delimiter(sample: str) -> str:
    """The one that leaves least of the text outside numbers, in lines of equal length."""

    def fit(delimiter: str) -> tuple[bool, float]:
        rows = [line.split(None if delimiter == " " else delimiter) for line in sample.splitlines()]
        if '"' in sample:
            rows = list(csv.reader(sample.splitlines(), delimiter=delimiter, skipinitialspace=True))
        rows = [[cell.strip() for cell in row] for row in rows[:400]]
        rows = [row for row in rows if any(map(is_number, row))]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        digits = sum(
            sum(map(str.isdigit, c))
            for row in rows
            if len(row) == width
            for c in row
            if is_number(c)
        )
        return width > 1, digits

    return max(DELIMITERS.values(), key=fit)


def find_decimal(cells: list[str], delimiter: str) -> str:
    """The decimal mark of some numbers. 1,234 alone could be either, and is refused."""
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
            f"{commas[0]!r} has either a decimal comma or a thousands comma. Set --decimal."
        )
    return "," if commas else "."
