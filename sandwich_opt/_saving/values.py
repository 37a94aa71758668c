"""Values as JSON and arrays. Only the records listed here are ever built from a file."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._modeling.checks import Array
from .._modeling.choices import Choice, Choices
from .._modeling.losses import Loss
from .._modeling.result import Record, Result, Status
from .._modeling.terms import Bound, Constraint, Penalty, name_of
from .._solvers.backend import Backend
from .._solvers.choice import Auto
from .._solvers.direct import Coordinate, Direct
from . import metric, sandwich

_RECORDS: dict[str, Any] = {
    "Result": Result,
    "Record": Record,
    "Choice": Choice,
    "Choices": Choices,
    "Loss": Loss,
    "Penalty": Penalty,
    "Bound": Bound,
    "Constraint": Constraint,
    "Backend": Backend,
    "Auto": Auto,
    "Direct": Direct,
    "Coordinate": Coordinate,
    **sandwich.RECORDS,
    **metric.RECORDS,
}
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
_KINDS = {cls: kind for kind, cls in _RECORDS.items()}


@dataclass(frozen=True)
class NotSaved:
    """Stands in a loaded model for the user's own code, which only a new fit would need."""

    name: str

    def __call__(self, *_: Any) -> None:
        raise ValueError(
            f"{self.name} is code, which a saved model does not hold. Set it again to refit."
        )


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON, in which every object has one key that names its kind."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Status):
        return {"Status": str(value)}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        items = [encode(each, arrays) for each in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": {str(name): encode(each, arrays) for name, each in value.items()}}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": encode(value.tolist(), arrays)}
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": encode(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": encode(value.bit_generator.state, arrays)}
    if kind := _KINDS.get(type(value)):
        names = (
            each.name for each in fields(value) if each.init and each.metadata.get("saved", True)
        )
        return {kind: {name: encode(getattr(value, name), arrays) for name in names}}
    return {"NotSaved": value.name if isinstance(value, NotSaved) else name_of(value)}


def decode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [decode(each, arrays) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "dict" or kind in _RECORDS:
        return _RECORDS.get(kind, dict)(
            **{name: decode(each, arrays) for name, each in content.items()}
        )
    makers: dict[str, Any] = {
        "Status": Status,
        "float": float,
        "tuple": tuple,
        "objects": lambda items: np.array(items, dtype=object),
        "array": arrays.__getitem__,
        "NotSaved": NotSaved,
        "RandomState": _random_state,
        "Generator": lambda state: np.random.Generator(_bits(state)),
    }
    return makers[kind](decode(content, arrays))


def _bits(state: dict[str, Any]) -> Any:
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bits(state))
    generator.set_state(state)
    return generator
