"""Minimum-margin sandwiches and robust Grassmann metric learning, as declared convex subproblems.

The names in ``__all__`` are the public interface. They load on first use, so that the command
line starts without CVXPY or scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._public import *  # noqa: F403

__version__ = "0.1.0"

_SUBMODULES = ("io", "methods", "metrology", "plots")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    if name == "__all__" or not name.startswith("_"):
        public = import_module("._public", __name__)
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *_SUBMODULES, "__version__"]
