"""What the names of columns say: which are the coordinates, and in what unit."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..io._columns import Request, sample_cells
from ._polar import cartesian, polar_columns

#: The numbers of coordinates that each kind of zone takes, if not just 3.
_SIZES = {"straightness": (2, 3), "roundness": (2, 3)}
MILLIMETRES = {"nm": 1e-6, "µm": 1e-3, "mm": 1, "cm": 10, "m": 1e3}
MILLIMETRES |= {"mil": 0.0254, "in": 25.4, "ft": 304.8}
_SPELLINGS = {
    "nm": "nm|nanomet(er|re)s?",
    "µm": "[µμu]m|microns?|micromet(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
    "cm": "cm|centimet(er|re)s?",
    "m": "m|met(er|re)s?",
    "mil": "mils?|thou",
    "in": 'in|inch(es)?|zoll|"',
    "ft": "ft|f(oo|ee)t",
}


def sizes_for(kind: str) -> tuple[int, ...]:
    return _SIZES.get(kind, (3,))


def preferred_names(kind: str) -> list[str]:
    return ["xyz", "xy"][: len(sizes_for(kind))]


def unit_named(text: str) -> str | None:
    """The unit of length that ``text`` spells, perhaps in brackets."""
    text = text.strip("()[]. ").lower()
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, text)), None)


def header_units(names: list[str]) -> set[str]:
    """From the ends of names such as ``x (mm)`` and ``z_in``. An angle has none."""
    lengths = np.delete(names, polar_columns(names)[:1])
    ends = (re.split(r"[\s_(\[/,]+", name.strip())[1:][-1:] for name in lengths)
    return {unit for end in ends for unit in map(unit_named, end) if unit}


def one_unit(units: Iterable[str], subject: str) -> str | None:
    units = sorted(set(units))
    if len(units) > 1:
        raise ValueError(f"{subject} mixes the units {' and '.join(units)} in its coordinates.")
    return min(units, default=None)


def coordinates(
    points: Any, kind: str, polar: str | None = None, quiet: bool = False
) -> tuple[Any, set[str]]:
    """Cartesian points, and any unit that they state. A frame is read as a file would be."""
    units: set[str] = set()
    notes: list[str] = []
    if isinstance(points, pd.DataFrame) and all(isinstance(each, str) for each in points.columns):
        names = [name.strip() for name in points.columns]
        cells = sample_cells(points.set_axis(range(len(names)), axis=1))
        points = points.iloc[:, Request(prefer=preferred_names(kind)).roles(names, cells, notes)[0]]
        units = header_units(list(points.columns))
        one_unit(units, "The data frame")
    points, read = cartesian(points, polar)
    for note in () if quiet else notes + (read if polar is None else []):
        warnings.warn(note, stacklevel=4)
    return points, units
