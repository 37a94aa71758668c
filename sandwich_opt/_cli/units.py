"""Units of length: a file's, and a tolerance's."""

import re
from dataclasses import dataclass

from .._modeling.checks import check_number
from ..io import Table
from ..metrology._columns import MILLIMETRES, header_units, one_unit, unit_named


def stated_unit(table: Table, path: str) -> str | None:
    """From the names, a row of units, a line such as ``Units: mm``, or a column named ``unit``."""
    units, texts = header_units(table.names or []), []
    others = table.carried.attrs.get("positions", [])
    for cells in table.preamble:
        line = " ".join(cells)
        texts += re.findall(r"(?i)\b(?:units?|einheit)\b(?: are| in)?[\s:=]+(\w+)", line)
        texts += re.findall(r"(?i)(?:\bin |[(\[])(\w+)[)\]]?\.?\s*$", line)  # "Plate 4 (inch)"
        row = [cell for j, cell in enumerate(cells) if cell and j not in others]
        if all(map(unit_named, row)):
            texts += row
    for name, column in table.carried.items():
        if str(name).lower() in ("unit", "units"):
            texts += list(column.unique())
    return one_unit(units | {unit for unit in map(unit_named, texts) if unit}, path)


@dataclass(frozen=True)
class Tolerance:
    """A width, with its unit if the user gave one."""

    value: float
    unit: str | None

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        found = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)", text)
        if not found or (found[2] and not unit_named(found[2])):
            raise ValueError(
                "--tolerance must be a number, perhaps with one of the units "
                f"{', '.join(MILLIMETRES)}, as in 0.03mm; got {text!r}."
            )
        return cls(check_number("--tolerance", float(found[1])), unit_named(found[2]))

    def within(self, unit: str | None, path: str) -> float:
        """The width in a file's ``unit``."""
        if self.unit in (None, unit):
            return self.value
        if unit not in MILLIMETRES:
            raise ValueError(
                f"The tolerance is {self}, but {path} states no known unit. Give it with --units."
            )
        return self.value * MILLIMETRES[str(self.unit)] / MILLIMETRES[unit]

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit or ''}".strip()
