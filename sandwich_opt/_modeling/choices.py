"""What a model chose for itself, and why.

A fitted model holds one ``Choices`` in its attribute ``choices_``, which is saved with it.
``Explained`` gives it ``explain()``, which prints that record and the solvers that were called.
"""

from dataclasses import dataclass
from typing import Any

from sklearn.utils.validation import check_is_fitted


@dataclass(frozen=True)
class Choice:
    """One automatic choice: the argument ``name`` came to ``value``, for this ``reason``.

    Where no argument takes the value as it stands (a route, say), ``name`` is a plain noun and
    ``override`` says how to get another. A value is one that ``save`` can write.
    """

    name: str
    value: Any
    reason: str
    override: str = ""

    @property
    def text(self) -> str:
        """The value, as it is printed."""
        if self.override:
            return str(self.value)
        return f"{self.value:.6g}" if isinstance(self.value, float) else repr(self.value)

    def __str__(self) -> str:
        if self.override:
            return f"{self.name}: {self.text}. Why: {self.reason}. Override: {self.override}."
        return f"{self.name} = {self.text}. Why: {self.reason}. Override: {self.name}=."


@dataclass(frozen=True)
class Choices:
    """A fit's automatic choices, in the order in which they were made.

    What the user set is not among them. ``choices["name"]`` is that choice's value.
    """

    made: tuple[Choice, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return {each.name: each.value for each in self.made}[name]

    def arguments(self) -> dict[str, Any]:
        """The arguments, for ``set_params``, that hold these choices fixed."""
        return {each.name: each.value for each in self.made if not each.override}

    def __str__(self) -> str:
        return "\n".join(f"  {each}" for each in self.made) or "  nothing: every setting was given"


class Explained:
    """Gives ``explain`` to an estimator whose ``fit`` sets ``choices_`` and ``result_``."""

    def explain(self) -> str:
        """What the fit chose, why, the argument that overrides it, and which solvers it called."""
        check_is_fitted(self, "result_")
        name, result = type(self).__name__, self.result_  # type: ignore[attr-defined]
        if (choices := getattr(self, "choices_", None)) is None:
            chosen = f"This {name} comes from a file that holds no record of its choices."
        else:
            chosen = f"{name} chose:\n{choices}"
        solves = ", ".join(f"{count} by {solver}" for solver, count in result.solves.items())
        called = f"Subproblems solved: {solves}." if solves else "No solver was called."
        return "\n".join([chosen, called, *(f"Note: {note}" for note in result.notes)])
