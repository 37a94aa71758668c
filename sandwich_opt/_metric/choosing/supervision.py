"""Checking what the user supervises with: labels, triplets or pairs."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..._modeling import checks
from ..._modeling.checks import Array


def check_supervision(
    owner: str, n: int, y: Any, triplets: Any, pairs: Any, n_neighbors: Any
) -> tuple[Any, Any, Any]:
    """The classes, the labels as 0, 1, ..., and the user's rows. Each is None if not given."""
    if triplets is not None and pairs is not None:
        raise ValueError("Give triplets or pairs, not both.")
    name, given = ("triplets", triplets) if pairs is None else ("pairs", pairs)
    given = None if given is None else _check_rows(name, given, n)
    if y is None:
        if given is None:
            raise ValueError(
                f"{owner} requires y to be passed, but the target y is None. "
                "Give labels, or triplets or pairs."
            )
        return None, None, given
    classes, labels, counts = np.unique(check_labels(y, n), return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise ValueError(f"y has 1 class ({classes[0]}), but a metric needs at least two.")
    wanted = checks.check_integer("n_neighbors", n_neighbors, 1)
    short = classes[counts <= wanted]
    if given is None and counts.max() > 1 and len(short):
        names = ", ".join(map(str, short[:20])) + ", ..." * (len(short) > 20)
        text = f"Classes {names} have too few members for n_neighbors={wanted}"
        warnings.warn(f"{text}, so they get fewer targets.", stacklevel=5)
    return classes, labels, given


def check_labels(y: Any, n: int) -> Array:
    y = column_or_1d(y, warn=True)
    if len(y) != n:
        raise ValueError(
            f"y has {len(y)} labels, but X has {n} samples: the numbers are inconsistent."
        )
    if y.dtype.kind == "f":
        checks.check_finite("y", y)
    if y.dtype == object and (missing := [i for i, v in enumerate(y) if v is None or v != v]):
        raise ValueError(f"y has no label at index {missing[0]}.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(y)
    return y


def _check_rows(name: str, rows: Any, n: int) -> Array:
    """Validate ``triplets`` (i, j, l) or ``pairs`` (i, j, ±1)."""
    rows = np.asarray(rows)
    if rows.ndim != 2 or rows.shape[1] != 3 or not len(rows) or rows.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be a non-empty integer array of shape (m, 3), "
            f"got {rows.dtype} of shape {rows.shape}."
        )
    indices = rows if name == "triplets" else rows[:, :2]
    faults = {
        f"has an index outside 0 to {n - 1}": ((indices < 0) | (indices >= n)).any(axis=1),
        "repeats an index": (np.diff(np.sort(indices, axis=1), axis=1) == 0).any(axis=1),
        "must end in +1 (similar) or −1": (np.abs(rows[:, 2]) != 1) & (name == "pairs"),
    }
    for cause, bad in faults.items():
        if bad.any():
            raise ValueError(f"{name}[{bad.argmax()}] = {rows[bad.argmax()].tolist()} {cause}.")
    if name == "pairs" and len(np.unique(rows[:, 2])) < 2:
        raise ValueError("pairs must include both similar (+1) and dissimilar (−1) pairs.")
    return rows.astype(np.intp)
