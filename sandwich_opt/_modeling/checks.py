"""Errors, and argument checks whose messages name the argument and the cause."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]


class UnsupportedError(ValueError):
    """A solver cannot take a subproblem. Raised before any work."""


class InputError(ValueError):
    """A file cannot be read as asked. The message says where and why."""


class TooLargeError(ValueError):
    """A request passes one of ``sandwich_opt.limits``. Raised before allocating."""


def check_integer(name: str, value: Any, low: int, high: float = np.inf, why: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be an integer {span}{why}, got {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0, high: float = np.inf, *, positive: bool = False
) -> float:
    """Require low <= value < high, and value > low if ``positive``."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not low <= value < high or (positive and value == low):
        span = f"{'(' if positive else '['}{low:g}, {high:g})"
        raise ValueError(f"{name} must be a number in {span}, got {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def check_finite(name: str, values: Array, first_row: int = 0) -> None:
    if np.isfinite(values).all():
        return
    where = np.argwhere(~np.isfinite(values))[0]
    kind = "NaN" if np.isnan(values[tuple(where)]) else "infinity"
    where[0] += first_row
    raise ValueError(f"{name} contains {kind} at index {where.tolist()}.")


def check_array(name: str, values: Any, ndim: int) -> Array:
    """Return ``values`` as a finite, non-empty float array with ``ndim`` axes."""
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, but dense data is required. Use {name}.toarray().")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them or drop their rows.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise ValueError(f"its type is {array.dtype}")
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    if array.ndim != ndim:
        raise ValueError(f"{name} must be a {ndim}-D array, got shape {array.shape}.")
    check_finite(name, array)
    return array


def check_present(X: Any) -> None:
    """Refuse masked or empty data, without converting it."""
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries. Fill them or drop their rows.")
    if getattr(X, "shape", ())[:1] == (0,) or (isinstance(X, list) and not X):
        raise ValueError("X is empty: it has 0 samples, while a minimum of 1 is required.")


def check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of one Step, got {callback!r}.")


def check_schedule(name: str, values: Any) -> tuple[float, ...]:
    """Return the positive numbers of an annealing schedule."""
    if isinstance(values, str) or not isinstance(values, Collection):
        raise ValueError(f"{name} must be a list of positive numbers, got {values!r}.")
    return tuple(check_number(f"Each entry of {name}", value, positive=True) for value in values)


def make_rng(random_state: Any) -> np.random.Generator:
    """A private generator from a seed, None, or either kind of NumPy generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    elif not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_integer("random_state", random_state, 0)
    return np.random.default_rng(random_state)
