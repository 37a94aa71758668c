"""``sandwich-opt zone``."""

from argparse import Namespace

import numpy as np
import pandas as pd

from .. import metrology
from .._modeling.checks import check_number
from ..io import read_table
from ..io._writing import write_csv
from .report import OUT_OF_TOLERANCE, UNFINISHED, check_outputs, picture, show
from .samples import beside, reading_options

_WIDTHS = {"flatness": (3,), "straightness": (2, 3), "roundness": (2,)}


def run(args: Namespace) -> int:
    check_outputs(args)
    if args.tolerance is not None:
        check_number("--tolerance", args.tolerance)
    table = read_table(
        args.input, prefer=["xyz", "xy"][: 1 + (args.kind != "flatness")], **reading_options(args)
    )
    if (width := table.values.shape[1]) not in _WIDTHS[args.kind]:
        wanted = " or ".join(map(str, _WIDTHS[args.kind]))
        raise ValueError(
            f"{args.input} has {width} coordinates, but {args.kind} needs {wanted}. "
            "Choose them with --columns."
        )
    zone = getattr(metrology, args.kind)(table.values)
    if args.output:
        contact = np.isin(np.arange(len(table.values)), zone.contacts)
        write_csv(
            beside(table.carried, {"deviation": zone.deviations, "contact": contact}), args.output
        )
    if args.plot:
        from ..plots import deviations

        named = pd.DataFrame(table.values, columns=table.names) if table.names else table.values
        picture(args.plot, lambda ax: deviations(zone, named, ax))
    shown = (
        "kind",
        "width",
        "lower_bound",
        "status",
        "least_squares_width",
        "center",
        "normal",
        "direction",
        "radius",
    )
    facts = {name: getattr(zone, name) for name in shown}
    facts |= {
        "points": len(table.values),
        "columns": table.names,
        "contact_points": zone.contacts + 1,
    }
    code = 0 if zone.status.ok else UNFINISHED
    if args.tolerance is not None:
        slack = 1e-14 * np.abs(table.values).max()  # round-off must not fail a part at the limit
        passes, fails = (
            zone.width <= args.tolerance + slack,
            zone.status == "OPTIMAL" or zone.lower_bound > args.tolerance,
        )
        verdict, code = (
            ("pass", 0)
            if passes
            else ("fail", OUT_OF_TOLERANCE)
            if fails
            else ("undecided", UNFINISHED)
        )
        facts |= {"tolerance": args.tolerance, "verdict": verdict}
    show(facts | {"notes": table.notes}, args.json)
    return code
