"""The commands' arguments and help."""

import argparse
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from .. import __version__

MODELS = {"sandwich": "Sandwich", "slab": "Slab", "rlmnn": "RLMNN", "lmnn": "LMNN"}
REPRESENTATIONS = {
    "space-time-patches": "SpaceTimePatches",
    "image-patches": "ImagePatches",
    "gradient-histograms": "GradientHistograms",
    "time-lagged": "TimeLagged",
}
ZONES = (
    *("flatness", "straightness", "roundness", "sphericity", "cylindricity"),
    *("parallelism", "perpendicularity"),
)
_EXIT_CODES = (
    "exit codes: 0 done; 1 out of tolerance; 2 a mistake in the command or the input;\n"
    "3 stopped at a limit, with the best model so far; 130 interrupted"
)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "sandwich-opt",
        description="Minimum-margin sandwiches, minimum zones and robust metric learning.",
        epilog=f"example:\n  sandwich-opt demo\n\n{_EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, example: str, plot: bool = True) -> ArgumentParser:
        epilog = f"example:\n  sandwich-opt {name} {example}\n\n{_EXIT_CODES}"
        sub = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        if plot:
            sub.add_argument("--plot", metavar="FILE", help="write a picture (.png, .svg or .pdf)")
        return sub

    demo = command("demo", "solve one formula by two methods, and both models", "--plot demo.png")
    demo.set_defaults(plot="sandwich-demo.png")

    fit = command("fit", "fit a model to a file", "slab points.csv --save slab.model")
    _model(fit)
    fit.add_argument("--solver", help="auto, SCS, OSQP, CLARABEL, ...")
    fit.add_argument("--save", metavar="FILE", help="write the model")
    fit.add_argument("--output", "-o", metavar="FILE", help="write each sample's result as CSV")
    _reading(fit)

    apply = command("apply", "score or classify new data", "slab.model new.csv -o scores.csv")
    apply.add_argument("saved", help="a file written by fit --save")
    apply.add_argument("input", help="the new data; columns are matched by name")
    apply.add_argument("--output", "-o", metavar="FILE", help="default: standard output")
    _reading(apply)

    zone = command("zone", "measure a minimum zone", "flatness scan.csv --tolerance 0.15")
    add = zone.add_argument
    add("kind", choices=ZONES)
    add("input", nargs="+", help="tables of points, one for each part; - is standard input")
    add("--tolerance", help="pass if the zone is at most this wide: 0.03, or with its unit 0.03mm")
    add("--axis", type=_direction, metavar="X,Y,Z", help="the nominal axis or normal, or just z")
    add("--diameter", type=float, help="the nominal diameter, in the file's unit")
    add("--datum", metavar="FILE", help="the datum plane's points (parallelism, perpendicularity)")
    add(
        "--datum-rule",
        choices=["minimum-zone", "constrained-least-squares"],
        help="how the datum plane is fitted; default: minimum-zone",
    )
    add(
        "--datum-outward",
        type=_direction,
        metavar="X,Y,Z",
        help="out of the material at the datum; default: away from the surface",
    )
    add("--polar", choices=["degrees", "radians"], help="the columns are angle and radius")
    add("--units", help="the files' unit of length, such as mm, if they state none")
    add("--time-limit", type=float, metavar="SECONDS", help="for each file")
    add("--output", "-o", metavar="FILE", help="write each point and its deviation as CSV")
    add("--html", metavar="FILE", help="write a self-contained inspection record")
    _reading(zone, sets=False)

    compare = command(
        "compare",
        "compare methods and solvers on a model, or on the Problems of a Python file",
        "sandwich a.csv b.csv --tols 1e-4,1e-7 --repeats 5 --html report.html",
    )
    _model(compare, "problem")
    add = compare.add_argument
    add("more", nargs="*", metavar="input", help="further data sets")
    add("--solvers", default="SCS,OSQP,CLARABEL", help="default: %(default)s")
    add("--methods", metavar="A,B", help="such as sqp,ccp, or the names of the file's own")
    add("--mode", choices=["fit", "replay"], default="fit", help="whole fits, or the same steps")
    add("--rank-by", choices=["total-time", "solve-time"], default="total-time")
    add("--grid", action="append", default=[], metavar="NAME=A,B", help="try each of the values")
    add("--tols", metavar="A,B", help="try each solver at each of these tolerances")
    add("--accuracy", type=float, default=1e-5, help="residuals that every answer must meet")
    add("--repeats", type=int, default=1, help="runs with successive seeds, for a spread")
    add("--timeout", type=float, default=600, help="seconds for one run")
    add("--jobs", type=int, help="parallel runs; they inflate the times")
    add("--journal", metavar="FILE", help="keep finished rows here, and resume from them")
    add("--output", "-o", metavar="FILE", help="write the rows as CSV")
    add("--html", metavar="FILE", help="write a self-contained report")
    add("--latex", metavar="FILE", help="write the summary as a LaTeX table")
    add("--export", metavar="FOLDER", help="write one run's steps as MPS files and SCS's data")
    _reading(compare)

    command("solvers", "list the solvers, and the steps that each takes", "--json", plot=False)
    return parser


def _model(parser: ArgumentParser, *others: str) -> None:
    parser.add_argument("model", choices=[*MODELS, *others])
    parser.add_argument("input", help="a table (- is standard input), or a class/set/frame folder")
    add = parser.add_argument_group("model").add_argument
    add(
        "--components",
        "-k",
        dest="n_components",
        type=_components,
        metavar="K",
        help="the dimension to keep; or auto, for a sandwich with a kernel",
    )
    add("--nu", type=float, help="the share of points that may lie outside (sandwich, slab)")
    add("--trim", type=float, help="the share of outliers to ignore (sandwich, slab)")
    add("--contamination", type=float, help="the share of normal points to flag (sandwich, slab)")
    add("--kernel", choices=["linear", "poly", "rbf"], help="(sandwich, slab)")
    add("--subspace-dim", type=int, metavar="P", help="directions of each set (rlmnn)")
    add(
        "--representation",
        action="append",
        default=[],
        type=str.lower,
        choices=REPRESENTATIONS,
        help="describe the frames this way first; --set NAME__PARAMETER=VALUE tunes it (rlmnn)",
    )
    add("--time-limit", type=float, metavar="SECONDS")
    add("--seed", dest="random_state", type=int, metavar="SEED")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="any other parameter")


def _reading(parser: ArgumentParser, sets: bool = True) -> None:
    add = parser.add_argument_group("reading (worked out from the file unless given)").add_argument
    add("--columns", help="the coordinates, by name or by position from 1: x,y,z or 2-4")
    add("--carry", metavar="COLUMNS", help="identifiers, to copy to the output and not fit")
    add("--rows", help="the rows of data to use, such as 1-26")
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is a row of names")
    add("--skip", type=int, default=0, metavar="LINES", help="ignore the first lines")
    add("--delimiter", help="one character, or tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal point or comma")
    add("--encoding", help="such as cp1250")
    add("--key", help="the worksheet or array to read")
    if sets:
        add("--label", metavar="COLUMN", help="the classes")
        add("--group", metavar="COLUMN", help="rows that share it form a set (rlmnn)")
        add("--axes", metavar="A,B,C", help="an array's axes, such as features,frames,sets (rlmnn)")
        add("--size", type=_size, metavar="WxH", help="resize images and video frames (rlmnn)")


def _components(text: str) -> int | str:
    try:
        return "auto" if text.lower() == "auto" else int(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a whole number or auto; got {text!r}") from None


def _direction(text: str) -> list[float]:
    if (name := text.lower().lstrip("+-")) in ("x", "y", "z"):
        return [(-1.0 if text[0] == "-" else 1.0) if name == each else 0.0 for each in "xyz"]
    try:
        return [float(each) for each in text.strip("[]()").replace(",", " ").split()]
    except ValueError:
        raise ArgumentTypeError(f"expected a direction, such as 0,0,1 or z; got {text!r}") from None


def _size(text: str) -> Any:
    sides = text.lower().split("x")
    if len(sides) != 2 or not all(side.isdecimal() and int(side) for side in sides):
        raise ArgumentTypeError(f"expected a width and a height, such as 24x24; got {text!r}")
    return tuple(map(int, sides))
