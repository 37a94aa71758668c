"""``sandwich-opt apply``."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._saving.archive import load
from ..io._cells import is_number
from ..io._writing import csv_text, write_csv
from .report import as_text, check_outputs, picture, show
from .samples import Samples, last_step, read_samples, results, transformed


def run(args: Namespace) -> int:
    check_outputs(args)
    model = last_step(whole := load(args.saved))
    if not hasattr(model, "result_"):
        raise ValueError(
            f"{args.saved} holds a {type(model).__name__}, which only Python can apply."
        )
    samples = transformed(whole, _matching_samples(args, whole))
    frame, facts = results(model, samples)
    if args.plot:
        picture(args.plot, lambda ax: _draw(model, samples, frame, ax))
    facts["notes"] = samples.notes
    if args.output:
        write_csv(frame, args.output)
    elif args.json:
        facts["rows"] = frame.to_dict("records")
    else:
        sys.stdout.write(csv_text(frame))
    show(facts, args.json, None if args.output or args.json else sys.stderr)
    return 0


def _matching_samples(args: Namespace, whole: Any) -> Samples:
    """The model's columns by name, unless the user chose others; images at the model's size."""
    model = last_step(whole)
    names = getattr(whole, "feature_names_in_", getattr(model, "_columns", None))
    if len(shape := getattr(model, "_frame_shape", ())) == 2:
        args.size = args.size or shape[::-1]
    args.group = args.group or getattr(model, "_group", None)
    if names is not None and Path(args.input).is_dir():
        raise ValueError(f"{args.saved} was fitted to a table, so it cannot take a folder.")
    if names is not None and args.columns is None:
        if args.header is None and any(map(is_number, names)):  # such a header looks like data
            args.header = True
        args.columns = list(names)
    try:
        samples = read_samples(args, whole, labelled=False)
    except ValueError as error:
        if "has no column" in str(error) and isinstance(args.columns, list):
            raise ValueError(
                f"{error} The model needs {as_text(args.columns)}: give theirs with --columns."
            ) from None
        raise
    if isinstance(samples.X, list):
        return samples
    values: Any = samples.X if sparse.issparse(samples.X) else np.asarray(samples.X)
    if values.shape[1] != (width := getattr(whole, "n_features_in_", values.shape[1])):
        raise ValueError(
            f"{args.input} has {values.shape[1]} coordinates, but the model needs "
            f"{width}. Choose them with --columns."
        )
    if hasattr(whole, "feature_names_in_"):
        dense = values.toarray() if sparse.issparse(values) else values
        values = pd.DataFrame(dense, columns=names)
    return replace(samples, X=values)


def _draw(model: Any, samples: Samples, frame: pd.DataFrame, ax: Any) -> None:
    from .. import plots
    from ..plots._style import BLUE, RED

    if "distance" in frame:
        ax.plot(frame.index + 1, frame["distance"], ".", color=BLUE)
        ax.axhline(-model.offset_, color=RED, linestyle="--", label="boundary")
        ax.set(xlabel="row", ylabel="distance")
        ax.legend()
    else:
        guessed = frame.get("predicted", ["samples"] * len(frame))
        labels = guessed if samples.y is None else samples.y
        plots.embedding(model, samples.X, labels, ax)
