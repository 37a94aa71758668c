"""The file: a zip archive of arrays and JSON, from which no code is ever run."""

import json
import zipfile
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._modeling.checks import Array, InputError
from ..io._arrays import read_archive
from ..io._files import Source, reading, require_zip_size
from ..io._writing import atomic
from . import metric, pipelines, sandwich
from .values import NotSaved, decode, encode

_FORMAT, _VERSION = "sandwich-opt model", 3
_SCHEMAS = sandwich.SCHEMAS | metric.SCHEMAS | pipelines.SCHEMAS
_KINDS = {schema.model: kind for kind, schema in _SCHEMAS.items()}


def save(model: Any, path: Source) -> None:
    """Write a fitted model. An existing file survives a failed write.

    A scikit-learn ``Pipeline`` may hold our models and representations, ``StandardScaler`` and
    ``PCA``.
    """
    arrays: dict[str, Array] = {}
    document: dict[str, Any] = {"format": _FORMAT, "version": _VERSION, "written_by": __version__}
    document |= _described(model, arrays)
    with atomic(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: Source, *, kernel: Any = None) -> Any:
    """Read a saved model. If it was fitted with a ``kernel`` function of yours, pass that again."""
    with reading(path, "a saved model"):
        require_zip_size(path)
        with zipfile.ZipFile(path) as archive:
            is_ours = "model.json" in archive.namelist()
            document = json.loads(archive.read("model.json")) if is_ours else {}
        if document.get("format") != _FORMAT:
            raise InputError("it is not a saved model of sandwich_opt.")
        if document["version"] not in range(1, _VERSION + 1):
            raise InputError(
                f"it has format version {document['version']}, from a newer sandwich_opt; "
                f"this one reads up to version {_VERSION}. Upgrade to load it."
            )
        needy: list[Any] = []
        model = _built(document, read_archive(path), needy)
        if kernel is not None and not needy:
            raise InputError("it was not fitted with a kernel function, so it takes no kernel.")
        for each in needy:
            if not callable(kernel):
                raise InputError(
                    f"it needs its kernel, {each.kernel.name}. Call load(path, kernel=...)."
                )
            each.kernel = kernel
        return model


def _described(model: Any, arrays: dict[str, Array]) -> dict[str, Any]:
    if type(model) is Pipeline:
        steps = [
            [name, step if step in (None, "passthrough") else _described(step, arrays)]
            for name, step in model.steps
        ]
        if sum(callable(v) for k, v in model.get_params().items() if k.endswith("__kernel")) > 1:
            raise TypeError("load takes one kernel function, so save these steps apart.")
        return {"model": "Pipeline", "steps": steps}
    if not (kind := _KINDS.get(type(model))):
        raise TypeError(
            f"model must be one of {', '.join(_SCHEMAS)}, or a Pipeline of these; "
            f"got {type(model).__name__}."
        )
    check_is_fitted(model, "result_" if hasattr(model, "solver") else None)
    parameters, state = model.get_params(deep=False), _SCHEMAS[kind].state(model)
    return {
        "model": kind,
        "parameters": {name: encode(value, arrays) for name, value in parameters.items()},
        "state": {key: encode(value, arrays) for key, value in state.items()},
    }


def _built(document: dict[str, Any], arrays: dict[str, Array], needy: list[Any]) -> Any:
    """``needy`` collects the models whose kernel is a user's function."""
    if document["model"] == "Pipeline":
        steps = [
            (name, step if step in (None, "passthrough") else _built(step, arrays, needy))
            for name, step in document["steps"]
        ]
        return Pipeline(steps)
    parameters = decode({"dict": document["parameters"]}, arrays)
    state = decode({"dict": document["state"]}, arrays)
    model = _SCHEMAS[document["model"]].build(parameters, state)
    check_is_fitted(model, "result_" if hasattr(model, "solver") else None)
    if isinstance(getattr(model, "kernel", None), NotSaved):
        needy.append(model)
    return model
