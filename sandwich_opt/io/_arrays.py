"""A table from the arrays of an .npy, .npz or .mat file."""

from dataclasses import replace

import numpy as np

from .._modeling.checks import Array, InputError
from ._sources import choose
from ._table import Choice, Table


def table_of(arrays: dict[str, Array], key: str | None, choice: Choice) -> Table:
    """A 2-D array, with vectors of its length carried by name; or else the vectors as columns."""
    tables = [
        name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiub"
    ]
    vectors = {
        name: a
        for name, a in arrays.items()
        if a.ndim == 1 and a.dtype.kind in "fiu" and len(a) > 1
    }
    names = None
    if not tables and len(vectors) > 1 and len({len(each) for each in vectors.values()}) == 1:
        arrays, names = {"table": np.column_stack(list(vectors.values()))}, list(vectors)
        tables, key = ["table"], None
    array, notes = arrays[choose(tables, key, "2-D array of real numbers")], []  # type: ignore[var-annotated]
    if not array.size:
        raise InputError(f"its array is empty: the shape is {array.shape}.")
    extras = {name: each for name, each in arrays.items() if each.shape == array.shape[:1]}
    carry = [
        c
        for c in (choice.carry.split(",") if isinstance(choice.carry, str) else choice.carry or [])
        if c not in extras
    ]
    fitted, carried = replace(choice, carry=carry).roles(
        names, as_text(array[:100].T).tolist(), notes
    )
    kept = np.flatnonzero(choice.row_mask(len(array)))
    array = array if choice.rows is None else array[kept]
    values = (array if fitted == list(range(array.shape[1])) else array[:, fitted]).astype(
        float, copy=False
    )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"row {kept[row] + 1}, column {fitted[column] + 1}: the value is {values[row, column]}."
        )
    table = choice.table(values, names, fitted, {j: as_text(array[:, j]) for j in carried}, notes)
    for name, each in extras.items():
        table.carried[name] = as_text(each[kept])
    return table


def as_text(values: Array) -> Array:
    whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return np.char.strip((values.astype(np.int64) if whole else values).astype(str))
