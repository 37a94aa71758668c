"""From a command's arguments to a model and its samples, and from a model to a table of results."""

from argparse import Namespace
from ast import literal_eval
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .. import _public
from ..io import read_sets, read_table
from ..io._columns import LABEL_NAMES
from ..io._files import reading
from ..io._read_sets import densified, find_column
from .parser import MODELS, REPRESENTATIONS

_READING = ("columns", "carry", "rows", "header", "skip", "delimiter", "decimal", "encoding", "key")
_SETTINGS = ("n_components", "nu", "trim", "contamination", "kernel", "subspace_dim")
_CONTROLS = ("time_limit", "random_state", "solver")


@dataclass(frozen=True, eq=False)
class Samples:
    X: Any
    y: Any
    names: list[str] | None
    carried: pd.DataFrame
    notes: list[str]


def reading_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _READING}


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def transformed(model: Any, samples: Samples) -> Samples:
    """The samples as a pipeline's last step sees them."""
    if not isinstance(model, Pipeline):
        return samples
    X = samples.X
    for _, step in model.steps[:-1]:
        X = X if step in (None, "passthrough") else step.transform(X)
    return transformed(model[-1], replace(samples, X=X))


def read_samples(args: Namespace, whole: Any, labelled: bool) -> Samples:
    options, model = reading_options(args), last_step(whole)
    if isinstance(model, _public.RLMNN):
        options |= {name: getattr(args, name) for name in ("group", "label", "size", "axes")}
        sets = read_sets(args.input, **options)
        carried = pd.DataFrame({"set": sets.ids, "label": sets.labels}).dropna(axis=1)
        samples = Samples(sets.frames, sets.labels, sets.names, carried, sets.notes)
    else:
        if args.group or args.size or args.axes:
            raise ValueError("--group, --size and --axes apply only to rlmnn.")
        options["carry"] = ",".join(filter(None, dict.fromkeys([args.carry, args.label]))) or None
        table, y = read_table(args.input, **options), None
        if whole is not model or not get_tags(model).input_tags.sparse:
            table = densified(table, args.input)
        if isinstance(model, _public.LMNN):
            with reading(args.input, "a table"):
                y = find_column(table, args.label, LABEL_NAMES | {"y"}, "labels")
        named = table.names and len(set(table.names)) == len(table.names)
        named = named and not sparse.issparse(table.values)
        X = pd.DataFrame(table.values, columns=table.names, copy=False) if named else table.values
        samples = Samples(X, y, table.names, table.carried, table.notes)
    if labelled and samples.y is None:
        raise ValueError(
            f"{args.input} has no labels. "
            "Name their column with --label, or lay folders out as class/set/frame."
        )
    return samples


def literal(text: str) -> Any:
    try:
        return literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return {"inf": np.inf, "true": True, "false": False, "none": None}.get(text.lower(), text)


def assignments(texts: list[str], flag: str) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise ValueError(f"{flag} takes NAME=VALUE, got {bad[0]!r}.")
    pairs = (text.split("=", 1) for text in texts)
    return {name.strip().replace("-", "_"): value.strip() for name, value in pairs}


def model_and_samples(args: Namespace) -> tuple[Any, Samples]:
    model = getattr(_public, MODELS[args.model])()
    given = {name: getattr(args, name, None) for name in _SETTINGS + _CONTROLS}
    settings = {name: value for name, value in given.items() if value is not None}
    settings |= {name: literal(value) for name, value in assignments(args.set, "--set").items()}
    if args.representation and args.model != "rlmnn":
        raise ValueError("--representation applies only to rlmnn.")
    kinds = [(name.replace("-", "_"), REPRESENTATIONS[name]) for name in args.representation]
    steps = [(name, getattr(_public, kind)()) for name, kind in kinds]
    whole = Pipeline([*steps, (args.model, model)]) if steps else model
    nested = [name for name in settings if steps and "__" in name]
    whole.set_params(**{name: settings.pop(name) for name in nested})
    if unknown := set(settings) - set(model.get_params()):
        raise ValueError(
            f"{args.model} has no setting {min(unknown)}. It has {', '.join(model.get_params())}."
        )
    model.set_params(**settings)
    samples = read_samples(args, model, labelled=args.model in ("rlmnn", "lmnn"))
    if args.model == "sandwich" and model.kernel == "linear" and "n_components" not in settings:
        model.n_components = min(model.n_components, samples.X.shape[1] - 1)
    return whole, samples


def results(model: Any, samples: Samples) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The carried columns beside each sample's result, and a summary."""
    found: dict[str, Any] = {}
    facts: dict[str, Any] = {"samples": len(samples.carried)}
    if isinstance(model, _public.RLMNN):
        if hasattr(model, "classes_"):
            found["predicted"] = model.predict(samples.X).astype(str)
            found["confidence"] = model.predict_proba(samples.X).max(axis=1)
            if samples.y is not None:
                facts["accuracy"] = float(np.mean(found["predicted"] == samples.y))
        found["nearest_distance"] = model.kneighbors(samples.X, 1)[0][:, 0]
    else:
        if hasattr(model, "distance"):
            found["distance"] = model.distance(samples.X)
            found["inside"] = found["distance"] <= -model.offset_
            facts["outside"] = int(np.sum(~found["inside"]))
            facts["largest_distance"] = found["distance"].max()
        if hasattr(model, "transform"):
            for j, column in enumerate(np.asarray(model.transform(samples.X)).T):
                found[f"component_{j + 1}"] = column
    return beside(samples.carried, found), facts


def beside(carried: pd.DataFrame, found: dict[str, Any]) -> pd.DataFrame:
    carried = carried.rename(columns=lambda name: f"{name}_input" if name in found else name)
    return pd.concat([carried, pd.DataFrame(found)], axis=1)
