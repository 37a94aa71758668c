"""Solve each formulation of the gallery, and draw its picture for the manual."""

import runpy
from pathlib import Path

from common import header, row
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[2]

if __name__ == "__main__":
    header("Formulation", "Status", "Objective", "Steps")
    for path in sorted((ROOT / "examples" / "gallery").glob("*.py")):
        example, figure = runpy.run_path(str(path)), Figure((5, 3.2), layout="constrained")
        result, *answer = example["solve"]()
        example["draw"](figure.add_subplot(), *answer)
        figure.savefig(ROOT / "docs" / "gallery" / f"{path.stem}.png", dpi=90)
        row(path.stem, result.status, f"{result.objective:.6g}", result.iterations)
