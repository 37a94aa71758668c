"""``sandwich-opt fit``."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
from scipy import sparse

from .._saving.archive import save
from ..io._writing import write_csv
from .report import INTERRUPTED, UNFINISHED, check_outputs, picture, show
from .samples import Samples, last_step, model_and_samples, results, transformed


def run(args: Namespace) -> int:
    check_outputs(args)
    whole, samples = model_and_samples(args)
    model = last_step(whole).set_params(verbose=sys.stderr.isatty())
    try:
        whole.fit(samples.X, samples.y)
    except KeyboardInterrupt:
        if getattr(getattr(model, "result_", None), "status", "") != "INTERRUPTED":
            raise  # there is no model yet
    result = model.set_params(verbose=False).result_
    if args.model == "rlmnn":  # so that apply can match columns, or resize images
        model._columns, model._frame_shape = samples.names, samples.X[0].shape[1:]
        model._group = args.group
    elif sparse.issparse(samples.X):
        model._columns = samples.names
    if args.save:
        save(whole, args.save)
    samples = transformed(whole, samples) if args.output or args.plot else samples
    if args.output:
        write_csv(results(model, samples)[0], args.output)
    if args.plot:
        _draw(args.plot, model, samples)
    facts = {"model": args.model, "status": result.status, "samples": len(samples.carried)}
    facts |= {"columns": samples.names} | model._facts()
    for name in ("normal", "center"):
        if hasattr(model, f"{name}_"):
            facts[name] = getattr(model, f"{name}_")
    facts |= {"objective": result.objective, "iterations": result.iterations}
    facts["seconds"] = round(result.total_time, 3)
    show(facts | {"notes": [*samples.notes, *result.notes]}, args.json)
    if result.status.ok:
        return 0
    return INTERRUPTED if result.status == "INTERRUPTED" else UNFINISHED


def _draw(path: str, model: Any, samples: Samples) -> None:
    from .. import plots

    panels, in_3d = [lambda ax: plots.convergence(model, ax)], False
    if not hasattr(model, "kernel"):
        panels.insert(0, lambda ax: plots.embedding(model, samples.X, samples.y, ax))
    elif model.kernel == "linear":
        panels.insert(0, lambda ax: plots.sandwich(model, samples.X, ax))
        in_3d = np.shape(samples.X)[1] == 3
    elif np.shape(samples.X)[1] == 2:
        panels.insert(0, lambda ax: plots.contours(model, samples.X, ax))
    picture(path, *panels, in_3d=in_3d)
