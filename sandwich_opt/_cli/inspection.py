"""One file of measured points, from its text to its verdict."""

import hashlib
import os
import warnings
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .. import metrology
from .._modeling.checks import Array
from ..io import read_table
from ..io._read_sets import densified
from ..metrology._columns import preferred_names, sizes_for, unit_named
from ..metrology._datum import RULES
from ..metrology._polar import cartesian
from .report import with_flags
from .samples import beside, reading_options
from .units import Tolerance, stated_unit

#: The flags that are arguments of the same name, where a zone takes them.
OPTIONS = ("axis", "diameter", "datum_rule", "datum_outward")
_SHOWN = (
    *("kind", "width", "lower_bound", "status", "least_squares_width", "least_squares_diameter"),
    *("center", "normal", "direction", "radius"),
)


@dataclass(frozen=True, eq=False)
class Points:
    """``columns`` holds the coordinates as the file has them, and as x and y if it is polar."""

    path: str
    values: Array
    columns: dict[str, Array]
    names: list[str] | None
    carried: pd.DataFrame
    units: str | None
    notes: list[str]
    sha256: str


def read_points(path: str, args: Namespace, **overrides: Any) -> Points:
    wanted, prefer = sizes_for(args.kind), preferred_names(args.kind)
    table = densified(read_table(path, prefer=prefer, **reading_options(args) | overrides), path)
    table.notes[:] = map(with_flags, table.notes)
    if (width := table.values.shape[1]) not in wanted:
        raise ValueError(
            f"{path} has {width} coordinates, but {args.kind} needs "
            f"{' or '.join(map(str, wanted))}. Choose them with --columns."
        )
    names = table.names or []
    frame = pd.DataFrame(table.values, columns=names, copy=False) if names else table.values
    values, notes = cartesian(frame, args.polar)
    values, usual = np.asarray(values), list("xyz")[:width]
    plain = ["angle", "radius", "z"][:width] if notes else usual
    titles = names if len({*names} - {""}) == width else plain
    columns = dict(zip(titles, table.values.T, strict=True))
    if notes:
        columns |= dict(zip(usual, values.T, strict=True))
    stated, unit = stated_unit(table, path), args.units and (unit_named(args.units) or args.units)
    if stated and unit and stated != unit:
        clash = f"the header says {stated}, but --units says {args.units}"
        if args.tolerance is not None:
            raise ValueError(f"{path}: {clash}. To convert, write the tolerance as in 0.03mm.")
        notes.append(f"{clash}; nothing was converted")
    found = table.names, table.carried, unit or stated, table.notes + notes
    return Points(path, values, columns, *found, _checksum(path))


def _checksum(path: str) -> str:
    if not os.path.isfile(path):
        return "none: the points came from a stream"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(eq=False)
class Inspection:
    """A file with its ``points`` and ``zone``, or with the ``error`` that stopped it.

    ``tolerance`` is what was ``asked``, in the file's unit. ``options`` went to the zone.
    """

    path: str
    asked: Tolerance | None
    datum: Points | None
    options: dict[str, Any]
    tolerance: float | None = None
    points: Any = None
    zone: Any = None
    error: str = ""
    cautions: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str | None:
        if self.error:
            return "error"
        return None if self.tolerance is None else self.zone.verdict(self.tolerance)

    def facts(self) -> dict[str, Any]:
        if self.error:
            return {"verdict": "error", "error": self.error}
        facts = {name: getattr(self.zone, name) for name in _SHOWN} | {
            "units": self.points.units,
            "points": len(self.points.values),
            "columns": self.points.names,
            "contact_points": self.zone.contacts + 1,
            "sha256": self.points.sha256,
        }
        facts |= {f"nominal_{k}": v for k, v in self.options.items() if k in ("axis", "diameter")}
        notes = [*self.points.notes, *self.cautions]
        if self.datum:
            facts |= {"datum": self.datum.path, "datum_flatness": self.zone.datum.width}
            facts |= {"datum_rule": self.zone.datum_rule, "datum_sha256": self.datum.sha256}
            notes.append(f"the datum plane is {RULES[self.zone.datum_rule]}")
            notes += [f"datum: {note}" for note in self.datum.notes]
        if self.tolerance is not None:
            facts |= {"tolerance": self.tolerance, "verdict": self.verdict}
        if self.asked and self.asked.unit not in (None, self.points.units):
            notes.append(f"the tolerance was given as {self.asked}")
        return facts | {"notes": notes}

    def deviations(self, with_file: bool = False) -> pd.DataFrame:
        contact = np.isin(np.arange(len(self.points.values)), self.zone.contacts)
        found = self.points.columns | {"deviation": self.zone.deviations, "contact": contact}
        frame = beside(self.points.carried, found | ({"file": self.path} if with_file else {}))
        return frame[["file", *frame.columns[:-1]]] if with_file else frame

    def draw(self, ax: Any, with_file: bool = False) -> None:
        from ..plots import deviations
        from ..plots._style import plain

        values = self.points.values
        named = pd.DataFrame(values, columns=list(self.points.columns)[-values.shape[1] :])
        deviations(self.zone, named, ax, tolerance=self.tolerance, units=self.points.units or "")
        if with_file:
            name = self.path if len(self.path) <= 40 else f"…{self.path[-39:]}"
            ax.title.set_text(f"{plain(name)}\n{ax.get_title()}")


def inspect(path: str, args: Namespace, datum: Points | None) -> Inspection:
    """Warnings are printed, and also kept for the record."""
    options = {name: value for name in OPTIONS if (value := getattr(args, name)) is not None}
    part = Inspection(path, args.tolerance, datum, options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            part.points = read_points(path, args)
            if datum and len({datum.units, part.points.units} - {None}) > 1:
                raise ValueError(
                    f"It is in {part.points.units}, but the datum is in {datum.units}."
                )
            part.tolerance = args.tolerance and args.tolerance.within(part.points.units, path)
            surfaces = [each.values for each in (part.points, datum) if each]
            measure = getattr(metrology, args.kind)
            part.zone = measure(*surfaces, time_limit=args.time_limit, **options)
        except (ValueError, OSError, MemoryError) as error:
            part.error = with_flags(str(error)) or "out of memory"
    part.cautions = [str(each.message) for each in caught]
    for text in part.cautions:
        warnings.warn(f"{path}: {text}", stacklevel=1)
    return part
