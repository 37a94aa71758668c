"""Copies of a training set, which would otherwise vouch for each other."""

from typing import Any, NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.folds import find_copies


class Copies(NamedTuple):
    """The ``kept`` rows, and for each row ``which`` of them stands for it.

    Equal sets whose labels differ are separate observations. They are all kept, and share their
    entry of ``groups``.
    """

    kept: Array
    which: Array
    groups: Array

    @classmethod
    def of(cls, sets: list[Array], labels: Any) -> "Copies":
        """With no ``labels`` nothing is merged."""
        rows = np.arange(len(sets))
        if labels is None:
            return cls(rows, rows, rows)
        first = find_copies(np.vstack(sets) if max(map(len, sets)) == 1 else sets)
        disputed = np.isin(first, first[labels != labels[first]])
        kept, which = np.unique(np.where(disputed, rows, first), return_inverse=True)
        if np.bincount(labels[kept]).max() < 2:  # only the copies could be targets
            return cls(rows, rows, first)
        return cls(kept, which, first[kept])
