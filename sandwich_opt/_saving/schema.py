"""What a saved model holds, so that a file does not depend on how the model stores it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._modeling.checks import InputError

Entries = dict[str, Any]

# A model's choices, what scikit-learn puts on any estimator, and the command line's columns.
_SHARED = (
    "choices_",
    *("n_features_in_", "feature_names_in_", "_sklearn_output_config"),
    *("_columns", "_frame_shape", "_group"),
)


def _unchanged(parameters: Entries, state: Entries) -> None:
    pass


@dataclass(frozen=True)
class Schema:
    """The fitted state of one class. A key, once released, keeps its name and its meaning.

    ``public`` attributes are saved under their own names, and ``private`` maps each other key
    to the attribute that holds it today. What a model lacks is left out of its file.

    ``migrate(parameters, state)`` edits the entries of any file in place, before the model is
    built. A parameter that is then still missing takes its default.
    """

    model: type
    public: tuple[str, ...] = ()
    private: Mapping[str, str] = field(default_factory=dict)
    migrate: Callable[[Entries, Entries], None] = _unchanged

    def state(self, model: Any) -> Entries:
        attributes = {name: name for name in (*_SHARED, *self.public)} | dict(self.private)
        return {
            key: getattr(model, name) for key, name in attributes.items() if hasattr(model, name)
        }

    def build(self, parameters: Entries, state: Entries) -> Any:
        self.migrate(parameters, state)
        state.pop("_metadata_request", None)  # early files hold a stub that clone cannot copy
        model = self.model(**parameters)
        for key, value in state.items():
            name = self.private.get(key, key)
            if hasattr(model, name) or not (name.startswith("_") or name.endswith("_")):
                raise InputError(f"it is damaged: {key!r} is not part of a fitted model.")
            setattr(model, name, value)
        return model
