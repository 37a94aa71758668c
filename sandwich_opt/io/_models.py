"""Saved models: a zip file of arrays and JSON, from which no code is ever run."""

import json
import zipfile
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._metric.lmnn import LMNN
from .._metric.representations import ImagePatches, SpaceTimePatches, Subspaces, TimeLagged
from .._metric.rlmnn import RLMNN
from .._metric.rules import KernelRule
from .._modeling.checks import Array, InputError
from .._modeling.losses import Loss
from .._modeling.result import Record, Result, Status
from .._modeling.terms import Bound, Constraint, Penalty, name_of
from .._sandwich.geometry import Flat
from .._sandwich.sandwich import Sandwich
from .._sandwich.slab import Slab
from .._solvers.backend import Backend
from .._solvers.choice import Auto
from .._solvers.direct import Coordinate, Direct
from ._sources import Source, read_archive, reading, require_zip_size
from ._writing import atomic

_FORMAT, _VERSION = "sandwich-opt model", 1
_MODELS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (Sandwich, Slab, RLMNN, LMNN, Subspaces, TimeLagged, SpaceTimePatches, ImagePatches)
}
_RECORDS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        Result,
        Record,
        Flat,
        KernelRule,
        Loss,
        Penalty,
        Bound,
        Constraint,
        Backend,
        Auto,
        Direct,
        Coordinate,
    )
}


@dataclass(frozen=True)
class NotSaved:
    """Stands in a loaded model for the user's own code, which only a new fit would need."""

    name: str

    def __call__(self, *_: Any) -> None:
        raise ValueError(
            f"{self.name} is code, which a saved model does not hold. Set it again to refit."
        )


def save(model: Any, path: Source) -> None:
    """Write a fitted model. An existing file survives a failed write."""
    if _MODELS.get(type(model).__name__) is not type(model):
        raise TypeError(f"model must be one of {', '.join(_MODELS)}, got {type(model).__name__}.")
    check_is_fitted(model, "result_" if hasattr(model, "solver") else None)
    arrays: dict[str, Array] = {}
    parameters = model.get_params(deep=False)
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": __version__,
        "model": type(model).__name__,
        "parameters": {name: _encode(value, arrays) for name, value in parameters.items()},
        "state": {
            name: _encode(v, arrays) for name, v in vars(model).items() if name not in parameters
        },
    }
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
            document = (
                json.loads(archive.read("model.json")) if "model.json" in archive.namelist() else {}
            )
        if document.get("format") != _FORMAT:
            raise InputError("it is not a saved model of sandwich_opt.")
        if document["version"] != _VERSION:
            raise InputError(
                f"it has format version {document['version']}, from a newer sandwich_opt; "
                f"this one reads version {_VERSION}. Upgrade to load it."
            )
        arrays = read_archive(path)
        model = _MODELS[document["model"]](
            **{k: _decode(v, arrays) for k, v in document["parameters"].items()}
        )
        for name, value in document["state"].items():
            if hasattr(model, name) or not (name.startswith("_") or name.endswith("_")):
                raise InputError(f"it is damaged: {name!r} is not part of a fitted model.")
            setattr(model, name, _decode(value, arrays))
        check_is_fitted(model, "result_" if hasattr(model, "solver") else None)
        if isinstance(wanted := getattr(model, "kernel", None), NotSaved):
            if not callable(kernel):
                raise InputError(
                    f"it needs its kernel, {wanted.name}. Call load(path, kernel=...)."
                )
            model.kernel = kernel
        elif kernel is not None:
            raise InputError("it was not fitted with a kernel function, so it takes no kernel.")
        return model


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON, in which every object has one key that names its kind."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Status):
        return {"Status": str(value)}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        items = [_encode(each, arrays) for each in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": {str(name): _encode(each, arrays) for name, each in value.items()}}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": _encode(value.tolist(), arrays)}
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if _RECORDS.get(type(value).__name__) is type(value):
        return {
            type(value).__name__: {
                f.name: _encode(getattr(value, f.name), arrays) for f in fields(value) if f.init
            }
        }
    return {"NotSaved": value.name if isinstance(value, NotSaved) else name_of(value)}


def _decode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_decode(each, arrays) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "dict" or kind in _RECORDS:
        return _RECORDS.get(kind, dict)(
            **{name: _decode(each, arrays) for name, each in content.items()}
        )
    makers: dict[str, Any] = {
        "Status": Status,
        "float": float,
        "tuple": tuple,
        "objects": lambda items: np.array(items, dtype=object),
        "array": arrays.__getitem__,
        "NotSaved": NotSaved,
    }
    return makers[kind](_decode(content, arrays))
