"""Reading sets of frames: from a long table, a 3-D array, image folders or videos."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._modeling.checks import Array, InputError, check_integer
from ._arrays import as_text
from ._pictures import PICTURE_SUFFIXES, read_pictures
from ._sources import ARRAY_SUFFIXES, Source, choose, read_arrays, reading
from ._table import GROUP_NAMES, LABEL_NAMES, Table, positions
from ._tables import read_table


@dataclass(frozen=True, eq=False)
class Sets:
    """One array of ``frames`` for each set, with its entry in ``ids`` and in ``labels`` (or None).

    Images are shaped (frames, height, width). ``names`` are a table's feature names, and
    ``notes`` lists whatever the reader skipped or decided.
    """

    frames: list[Array] = field(repr=False)
    labels: Array | None = field(repr=False)
    ids: list[str] = field(repr=False)
    names: list[str] | None
    notes: list[str]


def read_sets(
    path: Source,
    *,
    group: Any = None,
    label: Any = None,
    size: tuple[int, int] | None = None,
    **options: Any,
) -> Sets:
    """Read a class/set/frame folder of images, a class/video folder, a video, or a table.

    Images turn grey, come in natural order, and are resized to ``size`` (width, height) if it is
    given. Videos need the ``video`` extra. In a table, rows that share the ``group`` column form
    a set; without one, each row is a set. A 3-D array is (sets, frames, features). ``options``
    go to ``read_table``.
    """
    for side in size or ():
        check_integer("Each entry of size", side, 1)
    with reading(path, "a set of frames"):
        if Path(path).is_dir() or Path(path).suffix.lower() in PICTURE_SUFFIXES:
            if given := [k for k, v in (options | {"group": group, "label": label}).items() if v]:
                raise InputError(f"--{given[0]} applies to tables, not to images or videos.")
            return Sets(*read_pictures(Path(path), size))
        if Path(path).suffix.lower() in ARRAY_SUFFIXES and (
            found := _from_stack(path, label, options.get("key"))
        ):
            if given := [name for name in ("columns", "rows", "carry") if options.get(name)] + [
                "group"
            ] * bool(group):
                raise InputError(f"--{given[0]} applies to tables, not to a 3-D array.")
            return found
        carry = options.pop("carry", None) or []
        carry = [
            *(carry.split(",") if isinstance(carry, str) else carry),
            *(c for c in (group, label) if c is not None),
        ]
        table = read_table(path, carry=list(dict.fromkeys(carry)), **options)
        return _from_table(
            table,
            find_column(table, group, GROUP_NAMES, "groups"),
            find_column(table, label, LABEL_NAMES, "labels"),
        )


def find_column(table: Table, choice: Any, usual: frozenset[str], role: str) -> Array | None:
    """The carried column that the user chose, or else the only one with a usual name."""
    names = list(table.carried)
    if choice is None:
        found = [j for j, name in enumerate(names) if name.lower() in usual]
    elif str(choice).isdecimal() and str(choice) not in names:
        found = [table.carried.attrs["positions"].index(int(choice) - 1)]
    else:
        found = positions([choice], names, 0)
    if len(found) != 1:
        return None
    values = table.carried.iloc[:, found[0]].astype(str).str.normalize("NFC").to_numpy(dtype=str)
    if (values == "").any():
        raise InputError(
            f"row {np.argmax(values == '') + 1}, column {names[found[0]]}: the value is missing."
        )
    spellings: dict[str, list[str]] = {}
    for value in np.unique(values).tolist():
        spellings.setdefault(value.lower(), []).append(value)
    if clash := next((each for each in spellings.values() if each[1:] and each[0][1:]), None):
        raise InputError(
            f"the {role} {clash[0]!r} and {clash[1]!r} differ only in letter case. "
            "Make them agree, or rename one."
        )
    table.notes.append(f"{role}: column {names[found[0]]}")
    return values


def _from_table(table: Table, groups: Array | None, labels: Array | None) -> Sets:
    if groups is None:
        table.notes.append("each row is a set; --group joins rows")
        groups = np.arange(1, len(table.values) + 1).astype(str)
    codes, ids = pd.factorize(groups)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    if labels is not None:
        for name, rows in zip(ids, members, strict=True):
            if len(found := np.unique(labels[rows])) > 1:
                raise InputError(
                    f"the set {str(name)!r} has two labels, {found[0]} and {found[1]}. "
                    "Give each set its own name."
                )
        labels = labels[[rows[0] for rows in members]]
    return Sets(
        [table.values[rows] for rows in members],
        labels,
        list(map(str, ids)),
        table.names,
        table.notes,
    )


def _from_stack(path: Source, label: Any, key: str | None) -> Sets | None:
    arrays = read_arrays(path)
    stacks = [
        name for name, array in arrays.items() if array.ndim > 2 and array.dtype.kind in "fiub"
    ]
    if not stacks or (key in arrays and key not in stacks):
        return None
    stack = arrays[choose(stacks, key, "3-D array")]
    vectors = [name for name, array in arrays.items() if array.shape == stack.shape[:1]]
    usual = [name for name in vectors if name.lower() in {"y", *LABEL_NAMES}]
    name = choose(vectors, label, "vector of labels") if label else next(iter(usual), None)
    labels, notes = (as_text(arrays[name]), [f"labels: array {name}"]) if name else (None, [])
    return Sets(list(stack), labels, [str(i + 1) for i in range(len(stack))], None, notes)
