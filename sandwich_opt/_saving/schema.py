"""What a saved model holds: the attributes that are listed, and no cache or other state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._modeling.checks import InputError

Entries = dict[str, Any]

# A model's choices, what scikit-learn puts on any estimator, and the command line's columns.
_SHARED = (
    "choices_",
    *("n_features_in_", "feature_names_in_", "_sklearn_output_config"),
    *("_columns", "_frame_shape", "_group"),
)


@dataclass(frozen=True)
class Schema:
    """The fitted state of one class. A key, once released, keeps its name and its meaning.

    The ``attributes`` are saved under their own names. What a model lacks is left out of its file.
    ``migrate(parameters, state)`` edits the entries of any file in place, before the model is
    built. A parameter that is then still missing takes its default.
    """

    model: type
    attributes: tuple[str, ...] = ()
    migrate: Callable[[Entries, Entries], None] | None = None

    def state(self, model: Any) -> Entries:
        names = (*_SHARED, *self.attributes)
        return {name: getattr(model, name) for name in names if hasattr(model, name)}

    def build(self, parameters: Entries, state: Entries) -> Any:
        if self.migrate:
            self.migrate(parameters, state)
        state.pop("_metadata_request", None)  # early files hold a stub that clone cannot copy
        model = self.model(**parameters)
        for name, value in state.items():
            if hasattr(model, name) or not (name.startswith("_") or name.endswith("_")):
                raise InputError(f"it is damaged: {name!r} is not part of a fitted model.")
            setattr(model, name, value)
        return model
