"""``read_sets``: sets of frames from a long table, arrays, image folders or videos."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._modeling.checks import Array, InputError, check_integer
from ._arrays import ARRAY_SUFFIXES, read_arrays
from ._columns import GROUP_NAMES, LABEL_NAMES, Table, parts, positions
from ._files import Source, reading, require_size
from ._pictures import PICTURE_SUFFIXES, read_pictures
from ._read_table import read_table
from ._stacks import Sets, read_stack


def read_sets(
    path: Source,
    *,
    group: Any = None,
    label: Any = None,
    size: tuple[int, int] | None = None,
    axes: Any = None,
    **options: Any,
) -> Sets:
    """Read a class/set/frame folder of images, a class/video folder, a video, arrays or a table.

    Images turn grey, come in natural order, and are resized to ``size`` (width, height) if it is
    given. Videos need the ``video`` extra. In a table, rows that share the ``group`` column form
    a set; without one, each row is a set. ``options`` go to ``read_table``.

    An array is shaped (sets, frames, features) and a MATLAB cell (frames, features), unless
    ``axes`` names another order, such as ``"features,frames,sets"``. There, ``rows`` counts sets.
    """
    for side in size or ():
        check_integer("Each entry of size", side, 1)
    given = options | {"group": group, "label": label, "axes": axes}
    holds_arrays = Path(path).suffix.lower() in ARRAY_SUFFIXES
    with reading(path, "a set of frames"):
        if Path(path).is_dir() or Path(path).suffix.lower() in PICTURE_SUFFIXES:
            _refuse(given, list(given), "images or videos")
            return read_pictures(Path(path), size)
        arrays = read_arrays(path) if holds_arrays else {}
        if found := read_stack(arrays, options.get("key"), label, axes, options.get("rows")):
            _refuse(given, ["columns", "carry", "group"], "arrays of sets")
            return found
        _refuse(given, ["axes"], "tables")
        named = [str(each) for each in (group, label) if each is not None]
        options["carry"] = list(dict.fromkeys(parts(options.get("carry")) + named))
        table = densified(read_table(path, **options), path)
        usual = LABEL_NAMES | {"y"} if holds_arrays and not table.names else LABEL_NAMES
        groups = find_column(table, group, GROUP_NAMES, "groups")
        return _from_table(table, groups, find_column(table, label, usual, "labels"))


def densified(table: Table, path: Source) -> Table:
    if not sparse.issparse(table.values):
        return table
    require_size(path, 8 * np.prod(table.values.shape, dtype=float))
    return replace(table, values=table.values.toarray())


def _refuse(given: dict[str, Any], names: list[str], source: str) -> None:
    for name in filter(given.get, names):
        raise InputError(f"`{name}` does not apply to {source}.")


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
    if "" in values:
        row = np.argmax(values == "") + 1
        raise InputError(f"row {row}, column {names[found[0]]}: the value is missing.")
    for one, other in pairwise(sorted(np.unique(values).tolist(), key=str.lower)):
        if one.lower() == other.lower() and len(one) > 1:
            raise InputError(
                f"the {role} {one!r} and {other!r} differ only in letter case. "
                "Make them agree, or rename one."
            )
    table.notes.append(f"{role}: column {names[found[0]]}")
    return values


def _from_table(table: Table, groups: Array | None, labels: Array | None) -> Sets:
    if groups is None:
        table.notes.append("each row is a set; `group` joins rows")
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
    frames = [table.values[rows] for rows in members]
    return Sets(frames, labels, list(map(str, ids)), table.names, table.notes)
