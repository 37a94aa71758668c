"""Make the student's and the instructor's notebooks from the Markdown files in source/.

    python examples/instructor/build.py [--check] [lesson number ...]

Each lesson is run once. Every solution must pass its check, every wrong answer must be rejected,
and every bold number in the prose must be printed by the cell above it. --check writes nothing.
"""

import argparse
import os
import re
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from time import perf_counter

import jupytext
import nbformat
from joblib import Parallel, delayed
from nbclient import NotebookClient

INSTRUCTOR = Path(__file__).resolve().parent
STUDENT = INSTRUCTOR.parent / "notebooks"
SOURCES = sorted((INSTRUCTOR / "source").glob("*.md"))
VERDICTS = {"student": "Not answered yet.", "solution": "Right.", "wrong": "Not right yet."}
HEADINGS = {"solution": "# The solution", "wrong": "# A wrong answer, which the check rejects"}
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
FIND_CHECKS = 'import sys\n\nsys.path.append("../notebooks")  # for the checks'


def role(cell):
    return next(iter(cell.metadata.get("tags", [])), "lesson")


def read(path):
    """A source's cells. A solution or a wrong answer gets the check of the blank before it."""
    cells, call = jupytext.read(path).cells, ""
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
        cell.metadata = nbformat.from_dict({"tags": [role(cell)]})
        if role(cell) == "student":
            call = re.search(r"\n+[^\n]*check\..*", cell.source, re.S)[0]
        elif role(cell) in VERDICTS and cell.cell_type == "code":
            cell.source = f"{HEADINGS[role(cell)]}\n{cell.source}{call}"
    return cells


def copies(cells):
    """Each folder's cells."""
    setup = nbformat.v4.new_code_cell(FIND_CHECKS, id="setup")
    return {
        STUDENT: [cell for cell in cells if role(cell) in ("lesson", "student")],
        INSTRUCTOR: [cells[0], setup, *(cell for cell in cells[1:] if role(cell) != "student")],
    }


def printed(cell):
    outputs = cell.get("outputs", [])
    return "".join(out.get("text") or out.get("data", {}).get("text/plain", "") for out in outputs)


def faults(cells):
    """Run the student's copy, then the answers, and yield whatever is not as it should be."""
    began, student = perf_counter(), copies(cells)[STUDENT]
    book = nbformat.v4.new_notebook(metadata=KERNEL)
    book.cells = student + [cell for cell in cells if cell not in student]
    NotebookClient(book, timeout=60, record_timing=False).execute(cwd=STUDENT)
    yield from [f"it took {perf_counter() - began:.0f} s"] * (perf_counter() - began > 60)
    for cell in cells:
        if cell.cell_type == "code" and not printed(cell).startswith(VERDICTS.get(role(cell), "")):
            yield f"this {role(cell)} cell printed {printed(cell)!r}:\n{cell.source}"
        yield from (out.text for out in cell.get("outputs", []) if out.get("name") == "stderr")
    for before, cell in pairwise(cells):
        for number in re.findall(r"\*\*−?(\d[\d.]*%?)\*\*", cell.source):
            if number not in re.findall(r"\d+(?:\.\d+)?%?", printed(before)):
                yield f"the prose quotes {number}, but the cell printed {printed(before)!r}"


def build(path, write):
    cells = read(path)
    found = [f"{path.name}: {fault}" for fault in faults(cells)]
    for folder, own in copies(cells).items() if write else ():
        book = nbformat.v4.new_notebook(cells=deepcopy(own), metadata=KERNEL)
        for count, cell in enumerate((c for c in book.cells if c.cell_type == "code"), 1):
            for each in [cell, *(out for out in cell.outputs if "execution_count" in out)]:
                each.execution_count = count
        nbformat.write(book, folder / f"{path.stem}.ipynb")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*")
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)  # pictures go into the notebooks
    chosen = [path for path in SOURCES if path.name.split("-")[0] in args.lessons] or SOURCES
    runs = Parallel(min(2, len(chosen)))(delayed(build)(path, not args.check) for path in chosen)
    raise SystemExit("\n".join(fault for run in runs for fault in run) or None)
