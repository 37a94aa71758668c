"""Figures of a comparison. A method, or else a solver, has one colour in all of them."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from .._modeling.checks import check_choice
from ._style import GREY, axes, dots, legend_below, line, plain

_FLOOR = 1e-12  # of a logarithmic axis of errors


def _styles(frame: Any) -> dict[str, dict[str, Any]]:
    """By the entrants' short names."""
    styles, family = {}, "method" if frame["method"].nunique() > 1 else "solver"
    for rank, (_, rows) in enumerate(frame.drop_duplicates("name").groupby(family, sort=False)):
        for index, row in enumerate(rows.itertuples()):
            label = row.entrant.removesuffix(", default tol")
            own = {"color": line(rank)["color"], "label": plain(label)}
            styles[row.name] = line(index + rank // 7) | dots(index) | own
    return styles


def progress(
    study: Any, ax: Any = None, *, of: str = "distance", against: str = "iterations"
) -> Any:
    """How each method of a Study converges: each start, faint, and their median.

    ``of`` is ``"distance"`` from the best objective, or ``"stationarity"``. ``against`` is
    ``"iterations"`` or ``"seconds"``. A start that has ended stays at its last value.
    """
    check_choice("of", of, ("distance", "stationarity"))
    check_choice("against", against, ("iterations", "seconds"))
    table, styles = study.iterates(), _styles(study._frame())
    if table.empty:
        raise ValueError("study has no iterates. Compare a Problem with methods=[...].")
    ax = axes(ax, against, "distance from the best objective" if of == "distance" else of)
    floor = _FLOOR * (table["objective"].abs().median() if of == "distance" else 1)
    table = table[np.isfinite(table[of])]
    for name, rows in table.assign(y=table[of].clip(floor)).groupby("name", sort=False):
        grid, curves = np.unique(rows[against]), []
        for _, start in rows.groupby(["label", "data", "seed"]):
            ax.plot(start[against], start["y"], color=styles[name]["color"], lw=0.6, alpha=0.25)
            curves.append(np.exp(np.interp(grid, start[against], np.log(start["y"] + 1e-300))))
        ax.plot(grid, np.median(curves, axis=0), **styles[name], lw=1.8, markevery=[-1])
    if table.empty:
        return _blank(ax)
    ax.set_yscale("log")
    if against == "seconds":
        _log_seconds(ax)
    elif table[against].max() > 30:  # or a slow method would crowd the others
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.locator_params("x", integer=True)
    return legend_below(ax, 2)


def accuracy_against_time(study: Any, ax: Any = None) -> Any:
    """Each run of a Study, faint, and each solver's median at each tolerance.

    Accuracy is a recorded step's worst residual or gap, or a whole fit's excess over the best.
    """
    frame = study._frame()
    styles, replayed = _styles(frame), (frame["problem"] != "fit").any()
    what = "worst residual or gap" if replayed else "objective above the best (relative)"
    ax, frame["error"] = axes(ax, _clock(study), what), frame["error"].clip(_FLOOR)
    frame = frame[np.isfinite(frame["error"] + frame["time"]) & ~frame["idle"]]
    for _, runs in frame.groupby(["method", "solver"], sort=False):
        middles = runs.groupby("name", sort=False)[["time", "error"]].median()
        for name, middle in middles.iterrows():
            style, own = styles[name], runs[runs["name"] == name]
            ax.plot(
                own["time"],
                own["error"],
                **style | {"label": None, "linestyle": ""},
                ms=3,
                alpha=0.25,
            )
            ax.plot(*middle, **style, ms=8)
        ax.plot(*middles.to_numpy().T, color=style["color"], linewidth=1)
    if frame.empty:
        return _blank(ax)
    if replayed:
        ax.axhline(study.settings["accuracy"], color=GREY, linestyle=":", label="accuracy asked")
    ax.set_yscale("log")
    _log_seconds(ax)
    return legend_below(ax, 2)


def performance_profile(study: Any, ax: Any = None) -> Any:
    """The share of a Study's problems that each solver finishes within a factor of the fastest."""
    ratios = study.time_ratios()
    ax = axes(ax, f"{_clock(study)}, as a multiple of the fastest", "share of runs solved")
    values, styles = ratios.to_numpy(), _styles(study._frame())
    if not np.isfinite(values).any():
        return _blank(ax)
    factors = np.unique([1, *values[np.isfinite(values)]])
    factors = np.append(factors, 2 * factors[-1])
    for index, name in enumerate(ratios):
        shares = np.mean(values[:, index, None] <= factors, axis=0)
        ax.step(factors, shares, where="post", **styles[name] | {"marker": ""})
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(-0.03, 1.03)
    return legend_below(ax, 2)


def objective_against_time(study: Any, ax: Any = None) -> Any:
    """The best objective so far in each whole fit of a Study."""
    histories, ax = study.histories(), axes(ax, "seconds", "objective")
    if not histories:
        raise ValueError("study has no finished fit. A replay has no histories.")
    labels, styles = list(dict.fromkeys(key[0] for key in histories)), _styles(study._frame())
    named = set()
    for (label, name, _), history in histories.items():
        style = styles[name] | {"marker": dots(labels.index(label))["marker"], "markevery": [-1]}
        text = style.pop("label")
        text = f"{plain(label)}: {text}" if len(labels) > 1 else text
        ax.step(*history.T, where="post", label=None if text in named else text, **style)
        named.add(text)
    return legend_below(ax, 2)


def _clock(study: Any) -> str:
    return "seconds in the solver" if study.settings.get("rank_by") == "solve_time" else "seconds"


def _log_seconds(ax: Any) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=12))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())  # their labels would overlap


def _blank(ax: Any) -> Any:
    ax.text(0.5, 0.5, "No solver finished any work", ha="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax
