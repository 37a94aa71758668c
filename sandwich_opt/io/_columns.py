"""A table that has been read, and the choice of its columns and rows."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._modeling.checks import Array, InputError
from ._arrays import as_text
from ._cells import MISSING, either_number, is_number, to_number

LABEL_NAMES = frozenset({"label", "labels", "class", "target", "species", "category"})
GROUP_NAMES = frozenset({"group", "set", "set_id", "group_id", "clip", "video", "sequence"})
_IDENTIFIER = re.compile(  # of a name's words
    r"(row|point|pt|sample|serial|name|step|frame|subject|part)( ?id)?|id .*|unnamed"
    r"|(.* )?(#|id|no|nr|num|number|idx|index|label)"
)
_ANSWER = re.compile(  # a word in the name of a column of 0 and ±1
    r"(is)?(anomal(y|ies|ous)|outliers?|inliers?|(ab)?normal|novel(ty)?|fraud|attack|faulty?"
    r"|fail(ed|ure)?|defect(ive)?|targets?|labels?|class|truth|outcome)"
)
REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks"}
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|mittelwert|range|count"
    r"|min(imum)?|max(imum)?|std?\.? ?dev|std|all|overall):?"
)
_COORDINATE = re.compile(r"[xyzuvwt]\d*\b|.*(angle|theta|phi\b|\bdeg|azimuth|winkel|[θφ°])")
_MEASURED = re.compile(r"actual|meas|\b[xyzr]?(act|ist)\b")
_CLASSES = 20  # the most values that a column of classes is taken to have
_WITH_UNIT = re.compile(r"[$€£<>~]?\s*[+-]?\d+[.,]?\d*\s*([%€$°\"]|[µuncmk]?m|in|[mk]?g|m?s|deg)?")


@dataclass(frozen=True, eq=False)
class Table:
    """``values`` (rows × columns) and their ``names``; None if the file has no header.
    The values of a sparse file are a SciPy CSR array.

    ``carried`` holds identifier, label and text columns, as text. ``notes`` lists whatever the
    reader skipped or decided, and ``preamble`` has the cells of any lines above the data.
    """

    values: Any = field(repr=False)
    names: list[str] | None
    carried: pd.DataFrame = field(repr=False)
    notes: list[str]
    preamble: list[list[str]] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Choice:
    """The user's choice of columns and rows. See ``read_table``.

    ``categorical`` are the positions of columns that the file itself declares not to be numbers.
    """

    columns: Any = None
    carry: Any = None
    rows: Any = None
    prefer: Sequence[Sequence[str]] = ()
    categorical: Sequence[int] = ()

    def fitted(self, names: list[str] | None, samples: list[list[str]]) -> list[int]:
        """The positions of the coordinates, from some cells of each column."""
        width, keys = len(samples), [name.lower() for name in names or ()]
        offered = [list(each) for each in self.prefer if all(keys.count(key) == 1 for key in each)]
        wanted = offered[0] if self.columns is None and offered else self.columns
        carried = set(positions(self.carry, names, width))
        if wanted is None:
            fitted = sorted(self._candidates(names, samples) - carried)
        else:
            fitted = positions(wanted, names, width)
        if clash := carried & set(fitted):
            raise InputError(f"column {title(min(clash), names)} is both a coordinate and a label.")
        if not fitted:
            raise InputError("it has no column of coordinates. Choose some with `columns`.")
        return fitted

    def _candidates(self, names: list[str] | None, samples: list[list[str]]) -> set[int]:
        used = (j for j in _used(names, samples) if j not in self.categorical)
        return {j for j in used if not _is_identifier(j, names, samples[j])}

    def roles(
        self, names: list[str] | None, samples: list[list[str]], notes: list[str]
    ) -> tuple[list[int], list[int]]:
        """The positions of the coordinates, and of the other columns, which the notes list."""
        fitted = self.fitted(names, samples)
        others = [j for j in _used(names, samples) if j not in fitted]
        spare = self._candidates(names, samples) - {*positions(self.carry, names, len(samples))}
        unused = [j for j in others if j in spare]
        if names and unused and self.columns is None:  # the preferred names were taken
            varied = {j for j, cells in enumerate(samples) if len(set(cells)) > 1}
            is_ideal = len(varied & {*fitted}) < min(map(len, self.prefer))
            for j in unused:
                if j in varied and (is_ideal or _MEASURED.search(" ".join(_words(names[j])))):
                    raise InputError(
                        f"{', '.join(names[i] for i in fitted)} may be nominal values, and column "
                        f"{title(j, names)} a measured one. Which are measured? Choose `columns`."
                    )
        carried = [j for j in others if j not in spare]
        for verb, found in (("carried, not fitted", carried), ("left out", unused)):
            if found:
                notes.append(f"{verb}: {', '.join(title(j, names) for j in found)}")
        return fitted, others

    def kept_rows(self, count: int) -> Array:
        mask = np.zeros(count, dtype=bool)
        for part in ["1-"] if self.rows is None else parts(self.rows) or [""]:
            span = re.fullmatch(r"(\d+)(?:-(\d*))?", part)
            first, last = (int(end or count) for end in span.groups(span[1])) if span else (0, 0)
            if not 1 <= first <= last <= count:
                raise InputError(f"`rows` takes ranges within 1-{count}; got {part!r}.")
            mask[first - 1 : last] = True
        return np.flatnonzero(mask)

    def kept(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if self.rows is None else frame.iloc[self.kept_rows(len(frame))]

    def table(
        self, cells: Any, names: Any, notes: list[str], decimal: str = ".", lines: Any = None
    ) -> Table:
        """From the kept rows, with columns named by position. ``lines`` places a text's rows."""
        fitted, carried = self.roles(names, sample_cells(cells), notes)
        numbers = cells[fitted]
        for j in numbers.select_dtypes(exclude="number"):
            numbers[j] = np.array([_number(cell, decimal) for cell in numbers[j].tolist()], float)
        values = numbers.to_numpy(float, na_value=np.nan)
        values.flags.writeable = True
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            cell, row = _text(cells[fitted[column]]).iloc[row], cells.index[row]
            place = f"row {row + 1}" if lines is None else f"line {lines[row]} (row {row + 1})"
            missing = cell.lower() in MISSING and "inf" not in cell.lower()
            raise InputError(
                f"{place}, column {title(fitted[column], names)}: the value {cell[:40]!r} "
                f"is {'missing' if missing else 'not a finite number'}. "
                "Mend it, or choose other `columns` or `rows`."
            )
        classes = _classes(values) if self.columns is None else {}
        has_x = any(re.match(r"x\b", name.lower()) for name in names or ())  # else y is an answer
        for index, (j, column) in enumerate(zip(fitted, values.T, strict=True)):
            coordinate = names is not None and _COORDINATE.match(names[j].lower())
            rest = values[:100, 1:] if j == 0 else values[:0, :0]
            if index in classes and not (coordinate and has_x):
                *lower, top = as_text(classes[index])
                notes.append(
                    f"column {title(j, names)} holds only {', '.join(lower)} and {top}, and is "
                    "taken as a coordinate. If it is a label, name it in `carry`"
                )
            if coordinate or not _counts(column, rest):
                continue
            doubt = f"column {title(j, names)} counts the rows, so it may be an identifier"
            if self.columns is None:
                raise InputError(f"{doubt}. Choose the `columns` to fit, or name it in `carry`.")
            warnings.warn(f"{doubt}, but it was chosen as a coordinate.", stacklevel=2)
        frame = pd.DataFrame({j: _text(cells[j]) for j in carried}, cells.index)
        frame.index = range(len(frame))
        if self.rows is None and len(values) > 2:
            _refuse_summaries(values, frame)
        frame.columns = [names[j] if names and names[j] else str(j + 1) for j in carried]
        frame.attrs["positions"] = list(carried)
        return Table(values, names and [names[j] for j in fitted], frame, notes)


def sample_cells(cells: pd.DataFrame) -> list[list[str]]:
    """Some cells of each column, from all along it."""
    words, step = set(cells.select_dtypes(exclude="number")), 1 + len(cells) // 200
    samples = cells.iloc[::step].to_numpy(str).T.tolist()
    for j in words:
        present = cells[j].dropna()
        samples[j] = _text(present.iloc[:: 1 + len(present) // 2000]).tolist()
    return samples


def _text(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return pd.Series(as_text(column), column.index).mask(column.isna(), "")
    return column.astype("string").fillna("").str.strip().astype(str)


def _number(cell: Any, decimal: str) -> float | None:
    return cell if isinstance(cell, float) else to_number(str(cell).strip(), decimal)


def _counts(column: Array, rest: Array) -> bool:
    """Whole numbers that rise by 1; or that only rise, before two or more columns of fractions."""
    if len(column) < 4 or (column[:100] % 1).any():
        return False
    steps, fractions = np.diff(column), rest.shape[1] > 1 and (rest % 1).any(axis=0).all()
    return bool((steps == 1).all() or (fractions and (steps > 0).all()))


def _classes(values: Array) -> dict[int, Array]:
    """By column, the values of the few that repeat a few whole numbers, among measurements."""
    most = min(_CLASSES, max(len(values) // 2, 2), len(values) - 1)
    whole = np.flatnonzero(~(values[:1000] % 1).any(axis=0))
    found = {int(j): np.sort(pd.unique(values[:, j])) for j in whole}
    found = {j: each for j, each in found.items() if 1 < len(each) <= most and not (each % 1).any()}
    return found if len(found) <= min(values.shape[1] / 2, 5) else {}


def _refuse_summaries(values: Array, carried: pd.DataFrame) -> None:
    """A row near the end that is labelled as one; or an outer row that sums the others."""
    count, totals = len(values), values.sum(axis=0)
    for row, last in carried.tail(5).iterrows():
        for j, cell in last.items():
            if _SUMMARY.fullmatch(str(cell).lower()) and (carried[j] == cell).sum() == 1:
                advice = f"Choose the `rows` to use, such as 1-{row}."
                raise InputError(f"row {row + 1} ({cell}) looks like a summary. {advice}")
    # Fewer terms may add up by design, as a plate's corners do. Any cell may have been rounded.
    telling = np.count_nonzero(values, axis=0) > 3
    slack = 2e-3 * np.maximum(np.abs(totals) / 2, np.abs(values[1:1000]).mean(axis=0))
    for row, rest in ((count - 1, f"1-{count - 1}"), (0, "2-")):
        sums = (np.abs(totals - 2 * values[row]) <= slack) & (np.abs(values[row]) > 10 * slack)
        if (sums & telling).sum() > max(telling.sum(), min(len(totals), 2)) / 2:
            raise InputError(
                f"row {row + 1} holds the sums of the others, so it looks like a summary. "
                f"Choose the `rows` to use, such as {rest}."
            )


def _used(names: list[str] | None, samples: list[list[str]]) -> list[int]:
    return [j for j, cells in enumerate(samples) if any(cells) or (names and names[j])]


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _is_identifier(position: int, names: list[str] | None, cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    if present and not any(is_number(cell) or _WITH_UNIT.fullmatch(cell) for cell in present):
        return True
    if names is None:
        return False
    if (name := names[position]).lower() in LABEL_NAMES | REMARKS:
        return True
    words, numbers = _words(name), map(either_number, present)
    if any(map(_ANSWER.fullmatch, words)) and set(numbers) <= {-1, 0, 1}:
        return True
    numbered = len(words) == 1 and name.lower().rstrip(".") != words[0] != "unnamed"  # as in pt1
    named = bool(_IDENTIFIER.fullmatch(" ".join(words))) and not numbered
    named |= name.lower() in GROUP_NAMES or (position == 0 and not name)
    return named and not any(either_number(cell) % 1 > 0 for cell in present)


def title(position: int, names: list[str] | None) -> str:
    return f"{position + 1} ({names[position]})" if names and names[position] else str(position + 1)


def parts(choice: Any) -> list[str]:
    """A choice as a list, whether it was one, or text with commas, or None."""
    if isinstance(choice, str | None):
        choice = choice.split(",") if choice else []
    return [str(item).strip() for item in np.ravel(np.array(choice, object))]


def positions(choice: Any, names: list[str] | None, width: int) -> list[int]:
    """Columns by name (exactly, or else in any letter case), or by position counting from 1."""
    found: list[int] = []
    exact, folded = defaultdict(list), defaultdict(list)
    for j, name in enumerate(names or []):
        exact[name].append(j)
        folded[name.lower()].append(j)
    for part in parts(choice):
        matches = exact[part] or folded[part.lower()]
        if len(matches) > 1:
            raise InputError(f"several columns are named {part!r}. Choose by position.")
        if not matches and (span := re.fullmatch(r"(\d+)(?:-(\d+))?", part)):
            first, last = int(span[1]), int(span[2] or span[1])
            matches = list(range(first - 1, last)) if 1 <= first <= last <= width else []
        if not matches:
            known = f"Its columns are {', '.join(names[:30])}" if names else "It has no header"
            raise InputError(f"it has no column {part!r}. {known}; positions are 1 to {width}.")
        found += matches
    if len(set(found)) < len(found):
        raise InputError(f"a column is chosen twice in {choice!r}.")
    return found
