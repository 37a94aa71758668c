"""A worksheet as delimited text, so that it is read like any other table."""

import csv
import io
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
            rows.append(list(row))
            require_size(path, 8 * (count := count + len(row) + 1))
        if any(None in row for row in rows):
            for row, written in zip(rows, formulas[name].values, strict=True):
                row[:] = [
                    formula if cell is None else cell
                    for cell, formula in zip(row, written, strict=True)
                ]
    cells, text = [[_cell_text(cell, decimal) for cell in row] for row in rows], io.StringIO()
    width = max((j + 1 for row in cells for j, cell in enumerate(row) if cell), default=0)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        (row + [""] * width)[:width] for row in cells
    )
    return text.getvalue().encode()


def _has_numbers(sheet: Any) -> bool:
    return any(is_number(str(cell)) for row in islice(sheet.values, 1000) for cell in row)


def _cell_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", decimal)
    return "" if cell is None else str(cell).strip().replace("\n", " ").replace("\r", "")
