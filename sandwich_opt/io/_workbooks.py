"""A worksheet as delimited text, so that it is read like any other table."""

import warnings
from itertools import islice
from typing import Any

from ._cells import is_number
from ._files import Source, choose, require_size, require_zip_size


def read_sheet(path: Source, key: str | None, decimal: str) -> bytes:
    """Tab-separated, a line for each row. A formula with no stored value is given as it is."""
    import openpyxl

    require_zip_size(path)
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        book, formulas = (
            openpyxl.load_workbook(file, True, data_only=only) for only in (True, False)
        )
        for sheet in (*book.worksheets, *formulas.worksheets):
            sheet.reset_dimensions()  # the stated ones are often wrong
        used = [each.title for each in book.worksheets if each.title == key or _has_numbers(each)]
        name, rows, count = choose(used, key, "sheet of numbers"), [], 0
        for row in book[name].values:
            rows.append(row)
            count += len(row) + 1
            require_size(path, 8 * count)
        written = formulas[name].values if any(None in row for row in rows) else rows
        cells = [
            [_cell_text(*pair, decimal) for pair in zip(*both, strict=True)]
            for both in zip(rows, written, strict=True)
        ]
    width = max((j + 1 for row in cells for j, cell in enumerate(row) if cell), default=0)
    return "".join("\t".join((row + [""] * width)[:width]) + "\n" for row in cells).encode()


def _has_numbers(sheet: Any) -> bool:
    return any(is_number(str(cell)) for row in islice(sheet.values, 1000) for cell in row)


def _cell_text(value: Any, formula: Any, decimal: str) -> str:
    """Text is quoted, so that a header of numbers is still told from the numbers below it."""
    cell = formula if value is None else value
    if isinstance(cell, int | float):
        return str(cell).replace(".", decimal)
    text = " ".join(str(cell or "").split()).replace('"', '""')
    return f'"{text}"' if text else ""
