"""Every example shows its effect, and every code block of the manual runs."""

import json
import os
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
GALLERY = "".join(path.read_text("utf-8") for path in (ROOT / "examples" / "gallery").glob("*.py"))
EFFECTS = {
    "low_rank_lmnn": lambda g: (
        g["ranks"]["fantope"] == 2 and g["ranks"]["capped trace"] < g["ranks"]["plain"]
    ),
    "diagonal_metric": lambda g: g["learned"] > g["plain"] + 0.15,
    "sparse_sandwich": lambda g: (
        np.count_nonzero(g["models"]["sparse"].components_) <= 7 and g["loadings"].min() >= 0
    ),
    "own_method_dca": lambda g: (
        g["result"].status == "CONVERGED" and np.abs(g["x"].value - g["truth"]).max() < 0.1
    ),
    "own_method_admm": lambda g: (
        g["result"].status == "CONVERGED" and np.mean(np.abs(g["X"].value) < 1e-4) > 0.4
    ),
    "own_manifold": lambda g: (
        g["result"].status == "CONVERGED" and abs(g["point"].equations().value) < 1e-12
    ),
    "robust_regression": lambda g: (
        np.abs(g["robust"] - g["truth"]).max() < 0.02 < 1 < g["plain"][1]
    ),
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example(path):
    assert EFFECTS[path.stem](runpy.run_path(str(path)))


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


PAGES = [
    page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if blocks(page)
]

OPTIONAL = {"import dask": "distributed"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_code_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        assert language in ("python", "py", "sh", "console")
        for module in (module for text, module in OPTIONAL.items() if text in code):
            pytest.importorskip(module)
        if language == "py":  # an excerpt
            assert textwrap.indent(code, "    ") in GALLERY
        elif language == "python":
            exec(code, names)
        elif language == "sh" and "-m venv" not in code:  # .ci/run executes those: one runs us
            subprocess.run(["sh", "-ec", code], check=True)


def test_the_notebooks_are_built_from_their_sources():
    pytest.importorskip("jupytext")
    build = runpy.run_path(str(ROOT / "examples" / "instructor" / "build.py"))
    for path in build["SOURCES"]:
        cells = build["read"](path)
        for folder, expected in build["copies"](cells).items():
            stored = json.loads((folder / f"{path.stem}.ipynb").read_text("utf-8"))["cells"]
            assert ["".join(cell["source"]) for cell in stored] == [c.source for c in expected]
        roles = [build["role"](cell) for cell in cells if cell.cell_type == "code"]
        exercises = roles[roles.index("student") :]
        assert exercises == ["student", "wrong", "solution"] * max(3, len(exercises) // 3)
        assert "Solution" not in (build["STUDENT"] / f"{path.stem}.ipynb").read_text("utf-8")


def test_each_variant_in_the_manual_takes_at_most_15_lines():
    assert max(len(code.splitlines()) for _, code in blocks(ROOT / "docs" / "extending.md")) <= 15
