"""``sandwich-opt compare``."""

import runpy
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import cvxpy as cp

from .._compare.plan import labelled, targets
from .._public import Problem, compare, export, get_solver, record
from .report import UNFINISHED, check_outputs, printable, show
from .samples import assignments, last_step, literal, model_and_samples


def run(args: Namespace) -> int:
    each_input = [Namespace(**vars(args) | {"input": path}) for path in [args.input, *args.more]]
    for arguments in each_input:
        check_outputs(arguments)
    solvers = [name.strip() for name in args.solvers.split(",")]
    for name in solvers:
        if (args.model, name.lower()) != ("problem", "nlp"):
            get_solver(name)
    grid = {
        name: list(map(literal, text.split(",")))
        for name, text in assignments(args.grid, "--grid").items()
    }
    notes: list[str] = []
    references: dict[str, Any] = {}
    own: dict[str, Any] = {}
    if args.model == "problem":
        paths, data = [each.input for each in each_input], None
        model, references, own = _problems(paths, args.accuracy)
        settings = {name: literal(text) for name, text in assignments(args.set, "--set").items()}
        settings |= {"time_limit": args.time_limit} if args.time_limit else {}
        grid |= {name: [value] for name, value in settings.items()}
        first = next(iter(model.values())), None, None
    else:
        read = {each.input: model_and_samples(each) for each in each_input}
        model, settings = min((m for m, _ in read.values()), key=_components), {}
        data = {path: (samples.X, samples.y) for path, (_, samples) in read.items()}
        notes = [note for _, samples in read.values() for note in samples.notes]
        first = model, *data[args.input]
    methods = own["methods"] if isinstance(own.get("methods"), dict | list | tuple) else None
    if args.methods:
        methods = {name: _method(name, own) for name in map(str.strip, args.methods.split(","))}
    if args.export:
        export(record(*first, **settings), args.export)
    study = compare(
        model,
        data if args.more else first[1],
        None if args.more else first[2],
        solvers,
        methods=methods,
        mode=args.mode,
        rank_by=args.rank_by.replace("-", "_"),
        grid=grid,
        repeats=args.repeats,
        tols=args.tols and list(map(literal, args.tols.split(","))),
        accuracy=args.accuracy,
        references=references if references and args.mode == "fit" else None,
        timeout=args.timeout,
        journal=args.journal,
        n_jobs=args.jobs,
        verbose=sys.stderr.isatty(),
    )
    writers = [study.to_csv, study.to_html, study.to_latex, study.save_figures]
    for path, write in zip([args.output, args.html, args.latex, args.plot], writers, strict=True):
        if path:
            write(path)  # type: ignore[operator]
    facts: dict[str, Any] = {"notes": notes}
    if args.json:
        facts |= {"recommendation": study.recommendation, "versions": study.versions}
        facts |= {"rows": study.to_frame().to_dict("records"), "hardware": study.hardware}
    else:
        print(printable(repr(study)))
    show(facts, args.json)
    return 0 if study.summary()["success_rate"].any() else UNFINISHED


def _method(name: str, own: dict[str, Any]) -> Any:
    """A label of the files' ``methods``, or a function of theirs, or else a built-in name."""
    listed = own.get("methods")
    if isinstance(listed, dict) and name in listed:
        return listed[name]
    return own[name] if callable(own.get(name)) else name


def _components(model: Any) -> float:
    """A default dimension is cut to fit the data, so the least of them fits every data set."""
    count = getattr(last_step(model), "n_components", None)
    return count if isinstance(count, int) else 0


def _problems(paths: list[str], accuracy: float) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Run each Python file, and take its Problems, any ``references``, and all its names.

    They are those of its dict or list ``problems``, or else all that have a name.
    """
    found: dict[str, Problem] = {}
    references: dict[str, Any] = {}
    everything: dict[str, Any] = {}
    for path in paths:
        if not path.lower().endswith(".py"):
            raise ValueError(f"compare problem takes a Python file, got {path}.")
        names, stem = runpy.run_path(path), Path(path).with_suffix("")
        everything |= names
        suite = _problems_in(names.get("problems"))
        if not (own := suite or _problems_in(names)):
            raise ValueError(f"{path} makes no Problem at its top level: problem = so.Problem(...)")
        found |= {f"{stem}.{name}": each for name, each in own.items()}
        known = targets(names.get("references") if suite else None, own, None, accuracy)
        references |= {f"{stem}.{name}": tuple(each.values()) for name, each in known.items()}
    return found, references, everything


def _problems_in(holder: Any) -> dict[Any, Any]:
    pairs = labelled(holder).items() if isinstance(holder, dict | list | tuple) and holder else ()
    found = {name: each for name, each in pairs if isinstance(each, Problem | cp.Problem)}
    # Beside a Problem of ours, a cvxpy.Problem is only a step of some method.
    return {name: each for name, each in found.items() if isinstance(each, Problem)} or found
