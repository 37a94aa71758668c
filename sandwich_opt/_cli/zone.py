"""``sandwich-opt zone``."""

from argparse import Namespace
from functools import partial
from inspect import signature

import pandas as pd

from .. import metrology
from .._modeling.checks import check_number
from ..io._writing import write_csv
from .inspection import OPTIONS, Inspection, inspect, read_points
from .record import summary, write_record
from .report import (
    MISTAKE,
    OUT_OF_TOLERANCE,
    UNFINISHED,
    picture,
    print_columns,
    show,
)
from .units import Tolerance

_CODES = {"error": MISTAKE, "fail": OUT_OF_TOLERANCE, "undecided": UNFINISHED, "pass": 0}


def run(args: Namespace) -> int:
    if args.tolerance is not None:
        args.tolerance = Tolerance.parse(args.tolerance)
    if args.time_limit is not None:
        check_number("--time-limit", args.time_limit, positive=True)
    if (args.kind in ("parallelism", "perpendicularity")) != bool(args.datum):
        raise ValueError(
            "parallelism and perpendicularity need --datum, and no other zone takes it."
        )
    for name in OPTIONS:
        takes = signature(getattr(metrology, args.kind)).parameters
        if getattr(args, name) is not None and name not in takes:
            raise ValueError(f"{args.kind} takes no --{name.replace('_', '-')}.")
    datum = read_points(args.datum, args, rows=None) if args.datum else None
    parts = [inspect(path, args, datum) for path in args.input]
    if len(parts) == 1 and parts[0].error:
        raise ValueError(parts[0].error)
    measured = [part for part in parts if not part.error]
    units = {part.points.units for part in measured} - {None}
    if len(units) > 1 and args.tolerance and not args.tolerance.unit:
        raise ValueError(
            f"The files' units differ ({', '.join(sorted(units))}), so the tolerance needs its "
            f"unit, as in --tolerance {args.tolerance}{max(units)}."
        )
    if len(units) > 1 and args.diameter:
        raise ValueError(f"One --diameter cannot serve files in {' and '.join(sorted(units))}.")
    if args.output and measured:
        tables = [part.deviations(with_file=len(parts) > 1) for part in measured]
        write_csv(pd.concat(tables), args.output)
    if args.plot and measured:
        panels = [partial(part.draw, with_file=len(parts) > 1) for part in measured]
        picture(args.plot, *panels, polar=args.kind == "roundness")
    if args.html:
        write_record(parts, args.html)
    if len(parts) == 1:
        show(parts[0].facts(), args.json)
    elif args.json:
        show({"files": [{"file": part.path} | part.facts() for part in parts]}, True)
    else:
        print_columns(summary(parts))
    outcomes = {_outcome(part) for part in parts}
    return next(code for outcome, code in _CODES.items() if outcome in outcomes)


def _outcome(part: Inspection) -> str:
    return part.verdict or ("pass" if part.zone.status.ok and not part.zone.doubts else "undecided")
