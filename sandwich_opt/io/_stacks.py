"""Sets of frames among a file's arrays: a stack, a MATLAB cell array, or frames with offsets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._modeling.checks import Array, InputError
from ._arrays import as_text
from ._columns import LABEL_NAMES, Choice, parts
from ._files import choose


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


def read_stack(arrays: dict[str, Any], key: Any, label: Any, axes: Any, rows: Any) -> Sets | None:
    """None if the file holds only a table."""
    order, offsets = [name.lower() for name in parts(axes)], arrays.get("offsets")
    notes: list[str] = []
    stacks = [name for name, each in arrays.items() if _holds_sets(each, offsets)]
    if not stacks or (key in arrays and key not in stacks):
        return None
    stack = arrays[choose(stacks, key, "stack of sets")]
    if isinstance(stack, list):
        sets = _from_cells(stack, [name for name in order if name != "sets"], notes)
    elif _cuts(offsets, stack) and not order:
        sets = np.split(stack, arrays["offsets"][1:-1].astype(int))
        notes.append("sets: cut at the array offsets")
    else:
        sets = list(_arranged(stack, order, ["sets", "frames"]))
    vectors = {name: a for name, a in arrays.items() if getattr(a, "ndim", 0) == 1}
    usual = [name for name in arrays if name.lower() in {"y", *LABEL_NAMES} - set(stacks)]
    name = choose(list(vectors), label, "vector of labels", "label") if label else None
    fitting = [name for name in usual if name in vectors and len(vectors[name]) == len(sets)]
    name = name or next(iter(fitting + usual), None)
    labels, kept = None, Choice(rows=rows).kept_rows(len(sets))
    if name in vectors:
        if len(vectors[name]) != len(sets):
            raise InputError(
                f"it has {len(sets)} sets, but {len(vectors[name])} labels in {name}. If the sets "
                "lie along another axis, set `axes`, such as features,frames,sets."
            )
        labels = as_text(vectors[name])[kept]
        notes.append(f"labels: array {name}")
    elif name:
        notes.append(f"not used as labels, since it is not a vector: {name}")
    return Sets([sets[i] for i in kept], labels, [str(i + 1) for i in kept], None, notes)


def _holds_sets(value: Any, offsets: Any) -> bool:
    if isinstance(value, list):
        return all(getattr(cell, "ndim", 0) > 1 and cell.dtype.kind in "fiub" for cell in value)
    ragged = value.ndim == 2 and _cuts(offsets, value)
    return value.dtype.kind in "fiub" and (value.ndim > 2 or ragged)


def _cuts(offsets: Any, frames: Array) -> bool:
    """Whether set i is ``frames[offsets[i]:offsets[i + 1]]``."""
    if getattr(offsets, "ndim", 0) != 1 or len(offsets) < 2 or offsets.dtype.kind not in "fiu":
        return False
    rising = (offsets[1:] > offsets[:-1]).all() and not (offsets % 1).any()
    return bool(rising and offsets[0] == 0 and offsets[-1] == frames.shape[0])


def _from_cells(cells: list[Array], order: list[str], notes: list[str]) -> list[Array]:
    if not order:  # sets differ only in their number of frames
        last = len({cell.shape[:-1] for cell in cells}) == 1 < len({cell.shape for cell in cells})
        notes.append(f"frames: the {'last' if last else 'first'} axis of each cell; see `axes`")
        cells = [np.moveaxis(cell, -1, 0) for cell in cells] if last else cells
    sets = [_arranged(cell, order, ["frames"]) for cell in cells]
    for index, frames in enumerate(sets):
        if frames.shape[1:] != sets[0].shape[1:] or not len(frames):
            raise InputError(
                f"cell {index + 1} has {len(frames)} frames of shape {frames.shape[1:]}, but those "
                f"of cell 1 have shape {sets[0].shape[1:]}. Mend it, or set `axes`."
            )
    return sets


def _arranged(array: Array, order: list[str], leading: list[str]) -> Array:
    """With the ``leading`` axes first. The others keep their order, whatever their names."""
    if not order:
        return array
    if len(order) != array.ndim or any(order.count(name) != 1 for name in leading):
        raise InputError(
            f"`axes` must name each axis of an array of shape {array.shape}, with "
            f"{' and '.join(leading)} among them; got {','.join(order)}."
        )
    return np.moveaxis(array, [order.index(name) for name in leading], range(len(leading)))
