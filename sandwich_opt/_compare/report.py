"""A study on paper: a page of HTML, a table in LaTeX, and figures."""

import re
from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd

_STYLE = (
    "body{font-family:sans-serif;margin:2em}table{border-collapse:collapse;font-size:90%}"
    "td,th{padding:.2em .6em;text-align:left;border-bottom:1px solid #ccc}img{max-width:100%}"
)
_MEANINGS = {
    "label, data, problem, seed": "The formulation, the data set, the whole fit or the recorded "
    "step, and the random seed. Runs that share these were given the same work.",
    "method, solver, tol": "Who ran, and the solver's tolerance. Empty is the model's own.",
    "status, reason": "Our own verdict, and why.",
    "success": "The status is OPTIMAL or CONVERGED, and the objective meets any reference.",
    "objective, violation": "Recomputed from the data. The violation is the primal residual.",
    "dual_residual, gap": "How far the duals are from proving a recorded step optimal, or a "
    "Problem's answer stationary. All three are relative, and a success has each within the "
    "study's accuracy.",
    "excess": "The relative distance of the objective from its reference, or else from the best "
    "feasible run of the same work.",
    "iterations, solves": "A fit's outer steps, or a replayed solver's own; calls to the solver.",
    "compile_time, solve_time, total_time": "Seconds in CVXPY, in the solver, and in all. The "
    "summary gives the median of the successes, ± half their interquartile range.",
    "mean_time": "The geometric mean of all runs, shifted by 10 ms. A run that failed or timed out "
    "is charged ten times the slowest run of the same work, so that giving up early cannot win.",
    "warm_time": "Seconds for a second run, from the first one's answer.",
    "peak_mb": "How far the process's memory rose, on Linux.",
}
_TEX = {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$"}
_TEX |= {"<": "$<$", ">": "$>$"}


def page(study: Any) -> str:
    from ..plots._style import html_image  # slow to import

    frame = study.to_frame()
    sizes = frame.query("size != ''")[["label", "data", "problem", "size"]].drop_duplicates()
    setting = {"settings": listed(study.settings), "hardware": study.hardware}
    sections = {
        "Recommendation": f"<p>{escape(study.recommendation)}",
        "Summary": table(readable(study.summary(study._is_suite))),
        "Figures": html_image(figure(study), "Accuracy and times"),
        "What the columns mean": _definitions(_MEANINGS),
        "Setting": _definitions(setting | {"versions": listed(study.versions)}),
        "Sizes": table(sizes),
        "Runs": table(frame),
    }
    return (
        f'<!doctype html><meta charset="utf-8"><title>Solver comparison</title><style>{_STYLE}'
        "</style><h1>Solver comparison</h1>"
        + "".join(f"<h2>{title}</h2>{body}" for title, body in sections.items())
    )


def figure(study: Any) -> Any:
    from .. import plots
    from ..plots._style import figure_of

    drawings: list[Any] = [plots.accuracy_against_time, plots.performance_profile]
    is_one_problem = len({key[0] for key in study.histories()}) == 1  # others share no axis
    if is_one_problem and len(study.iterates()):
        of, against = ("distance", "stationarity"), ("iterations", "seconds")
        curves = [partial(plots.progress, of=y, against=x) for y in of for x in against]
        drawings = [*curves[:2], drawings[1], *curves[2:], drawings[0]]
    elif is_one_problem:
        drawings.append(plots.objective_against_time)
    figure: Any = figure_of(*(partial(draw, study) for draw in drawings))
    entries: dict[str, Any] = {}  # one legend serves all the panels
    for ax in filter(lambda ax: ax.get_legend(), figure.axes):
        ax.get_legend().remove()
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    style: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "handlelength": 3}
    figure.legend(entries.values(), entries.keys(), ncols=4, **style)
    return figure


def readable(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary, with each time and its spread in one cell."""
    shown = summary.copy()
    for name in ("solve", "compile", "total"):
        pairs = zip(shown[f"{name}_time"], shown.pop(f"{name}_spread"), strict=True)
        shown[f"{name}_time"] = [_with_spread(*pair) for pair in pairs]
    return shown


def _with_spread(time: float, spread: float) -> str:
    if np.isnan(time):
        return "-"
    return f"{time:.3g}" if np.isnan(spread) else f"{time:.3g} ± {spread / 2:.2g}"


def latex(summary: pd.DataFrame) -> str:
    def cell(value: Any) -> str:
        text = ("-" if np.isnan(value) else f"{value:.3g}") if isinstance(value, float) else value
        return re.sub(r"[\\~^±<>_#%&${}]", lambda m: _TEX.get(m[0], f"\\{m[0]}"), str(text))

    shown = readable(summary)
    rows = [[name.replace("_", " ") for name in shown], *shown.itertuples(index=False)]
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in rows)
    sides = "".join("l" if name in ("label", "method", "solver") else "r" for name in shown)
    opening = rf"\begin{{tabular}}{{{sides}}}"
    lines = [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def table(frame: pd.DataFrame) -> str:
    return str(frame.to_html(index=False, na_rep="", border=0, float_format="{:.5g}".format))


def listed(facts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items())


def _definitions(terms: dict[str, str]) -> str:
    rows = (f"<tr><th>{term}<td>{escape(text)}" for term, text in terms.items())
    return f"<table>{''.join(rows)}</table>"
