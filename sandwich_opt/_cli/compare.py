"""``sandwich-opt compare``."""

import sys
from argparse import Namespace

from .._compare.compare import compare
from .report import UNFINISHED, check_outputs, picture, printable, show
from .samples import assignments, literal, model_and_samples


def run(args: Namespace) -> int:
    check_outputs(args)
    model, samples = model_and_samples(args)
    grid = {
        name: list(map(literal, text.split(",")))
        for name, text in assignments(args.grid, "--grid").items()
    }
    study = compare(
        model,
        samples.X,
        samples.y,
        [name.strip() for name in args.solvers.split(",")],
        mode=args.mode,
        grid=grid,
        repeats=args.repeats,
        timeout=args.timeout,
        journal=args.journal,
        n_jobs=args.jobs,
        verbose=sys.stderr.isatty(),
    )
    if args.output:
        study.to_csv(args.output)
    if args.html:
        study.to_html(args.html)
    if args.plot:
        from .. import plots

        draw = plots.objective_against_time if study.histories() else plots.performance_profile
        picture(args.plot, lambda ax: draw(study, ax))
    facts = {"notes": samples.notes}
    if args.json:
        facts |= {"rows": study.to_frame().to_dict("records"), "versions": study.versions}  # type: ignore[dict-item]
    else:
        print(printable(repr(study)))
    show(facts, args.json)
    return 0 if study.summary()["success_rate"].any() else UNFINISHED
