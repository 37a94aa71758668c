"""The inspection record: one HTML file that needs no other."""

from datetime import datetime
from html import escape
from typing import Any

import numpy as np

from .. import __version__
from ..io._writing import atomic
from .inspection import Inspection
from .report import as_text

_STYLE = """
body { font-family: sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 } img { max-width: 100% }
th, td { border-bottom: 1px solid #ccc; padding: .25em .8em; text-align: left }
.pass { color: #00704f } .fail, .error { color: #b33c00 } .undecided { color: #8a6100 }
@media print { section + section { break-before: page } }
"""
_MEANING = (
    "The width is that of the narrowest zone found that holds every point, and no zone is narrower "
    "than the lower bound. A part passes if the width is within the tolerance, and fails if the "
    "lower bound is not. It cannot pass if its points do not determine the feature. Measurement "
    "uncertainty is not included. Points count from 1."
)
_MAX_CONTACTS = 50
_LENGTHS = (
    *("width", "lower_bound", "least_squares_width", "least_squares_diameter"),
    *("center", "radius", "datum_flatness", "tolerance"),
)


def decimals(part: Inspection) -> int:
    """For four digits of the width or the tolerance, and more if the verdict would not show."""
    zone, limit = part.zone, part.tolerance
    size = max(zone.width, (limit or 0) / 10, 1e7 * zone.resolution)
    count = max(3 - int(np.floor(np.log10(size))), 0)
    is_failure = limit is not None and part.verdict == "fail"
    while is_failure and round(zone.lower_bound, count) <= round(limit or 0, count):
        count += 1
    return count


def _fixed(value: Any, count: int) -> str:
    return ", ".join(f"{each:z.{count}f}" for each in np.ravel(value))


def rounded(part: Inspection) -> dict[str, Any]:
    """The facts, with every length to the same decimal place."""
    facts = {name: value for name, value in part.facts().items() if value is not None}
    lengths = {name: _fixed(facts[name], decimals(part)) for name in _LENGTHS if name in facts}
    turns = {name: _fixed(facts[name], 7) for name in ("normal", "direction") if name in facts}
    return facts | lengths | turns


def summary(parts: list[Inspection]) -> list[list[str]]:
    """A row of headings, then a row for each file. Empty columns are left out."""
    names = ("width", "units", "lower_bound", "status", "tolerance", "verdict")
    rows = [["file", *(name.replace("_", " ") for name in names), "note"]]
    for part in parts:
        facts = rounded(part)
        texts = [as_text(facts.get(name, "")) for name in names]
        rows.append([part.path, *texts, part.error or "; ".join(part.cautions)])
    used = [j for j in range(len(rows[0])) if any(row[j] for row in rows[1:])]
    return [[row[j] for j in used] for row in rows]


def write_record(parts: list[Inspection], path: str) -> None:
    made = datetime.now().astimezone().isoformat(" ", "seconds")
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Inspection record</title>'
        f"<style>{_STYLE}</style><h1>Inspection record</h1>"
        f"<p>Made {made} by sandwich-opt {__version__}.</p>"
        f"{_table(summary(parts)) if len(parts) > 1 else ''}"
        f"{''.join(map(_section, parts))}<p>{_MEANING}</p></html>"
    )
    with atomic(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _section(part: Inspection) -> str:
    from ..plots._style import figure_of, html_image  # slow to import

    verdict = part.verdict or "no tolerance given"
    title = f'<h2>{escape(part.path)}: <span class="{part.verdict}">{verdict}</span></h2>'
    if part.error:
        return f"<section>{title}<p>{escape(part.error)}</p></section>"
    facts, unit = {"file": part.path} | rounded(part), part.points.units
    facts |= {name: f"{facts[name]} {unit}" for name in _LENGTHS if unit and name in facts}
    if not unit and "tolerance" in facts:
        facts["tolerance"] += " in the file's own unit, which it does not state"
    notes = [["note", note] for note in facts.pop("notes")]
    facts["units"] = unit or "not stated"
    rows = [[name.replace("_", " "), value] for name, value in facts.items()]
    contacts = part.deviations().iloc[part.zone.contacts[:_MAX_CONTACTS], :-1]
    listed = [
        [row + 1, *(_fixed(c, decimals(part)) if isinstance(c, float) else c for c in cells)]
        for row, *cells in contacts.itertuples(name=None)
    ]
    image = html_image(figure_of(part.draw, polar=part.zone.kind == "roundness"), "deviations")
    return (
        f"<section>{title}{_table([['item', 'value'], *rows, *notes])}{image}"
        f"<h3>Contact points ({len(contacts)} of {len(part.zone.contacts)})</h3>"
        f"{_table([['point', *contacts.columns], *listed])}</section>"
    )


def _table(rows: list[list[Any]]) -> str:
    def line(row: list[Any], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(as_text(cell))}</{tag}>' for cell in row)}</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
