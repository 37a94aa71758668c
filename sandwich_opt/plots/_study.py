"""Figures of a comparison. A solver has one colour in all of them, and a tolerance one style."""

from typing import Any
from zlib import crc32

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from ._style import GREY, axes, dots, legend_below, line, plain

_ORDER = ("SCS", "OSQP", "CLARABEL", "PIQP", "HIGHS", "DIRECT", "NLP")
_AUTO = "#7B3FC4"  # the palette has no eighth colour
_FLOOR = 1e-12  # of a logarithmic axis of errors


def _styles(frame: Any) -> dict[str, dict[str, Any]]:
    """By the entrants' short names."""
    styles = {}
    for solver, rows in frame.drop_duplicates("name").groupby("solver", sort=False):
        known = solver.upper() in _ORDER
        hue = np.random.default_rng(crc32(solver.encode())).uniform(0.1, 0.75, 3)
        color = line(_ORDER.index(solver.upper()))["color"] if known else tuple(hue)
        color = _AUTO if solver == "auto" else color
        for index, row in enumerate(rows.itertuples()):
            label = row.entrant.removesuffix(", default tol")
            style = line(index) | dots(index) | {"color": color, "label": plain(label)}
            styles[row.name] = style
    return styles


def accuracy_against_time(study: Any, ax: Any = None) -> Any:
    """Each run of a Study, faint, and each solver's median at each tolerance.

    Accuracy is a recorded step's worst residual or gap, or a whole fit's excess over the best.
    """
    frame = study._frame()
    styles, replayed = _styles(frame), (frame["problem"] != "fit").any()
    what = "worst residual or gap" if replayed else "objective above the best (relative)"
    ax, frame["error"] = axes(ax, "seconds", what), frame["error"].clip(_FLOOR)
    frame = frame[np.isfinite(frame["error"] + frame["total_time"]) & ~frame["idle"]]
    for _, runs in frame.groupby("solver", sort=False):
        middles = runs.groupby("name", sort=False)[["total_time", "error"]].median()
        for name, middle in middles.iterrows():
            style, own = styles[name] | {"linestyle": ""}, runs[runs["name"] == name]
            ax.plot(own["total_time"], own["error"], **style | {"label": None}, ms=3, alpha=0.25)
            ax.plot(*middle, **style, ms=8)
        ax.plot(*middles.to_numpy().T, color=style["color"], linewidth=1)
    if frame.empty:
        return _blank(ax)
    if replayed:
        ax.axhline(study.settings["accuracy"], color=GREY, linestyle=":", label="accuracy asked")
    ax.set(xscale="log", yscale="log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=12))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())  # their labels would overlap
    return legend_below(ax, 3)


def performance_profile(study: Any, ax: Any = None) -> Any:
    """The share of a Study's problems that each solver finishes within a factor of the fastest."""
    ratios, ax = study.time_ratios(), axes(ax, "time over the fastest", "share of problems solved")
    values, styles = ratios.to_numpy(), _styles(study._frame())
    if not np.isfinite(values).any():
        return _blank(ax)
    factors = np.unique([1, *values[np.isfinite(values)]])
    factors = np.append(factors, 2 * factors[-1])
    for index, name in enumerate(ratios):
        shares = np.mean(values[:, index, None] <= factors, axis=0)
        ax.step(factors, shares, where="post", **styles[name] | {"marker": ""})
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.set_ylim(-0.03, 1.03)
    return legend_below(ax, 3)


def objective_against_time(study: Any, ax: Any = None) -> Any:
    """The best objective so far in each whole fit of a Study."""
    histories, ax = study.histories(), axes(ax, "seconds", "objective")
    if not histories:
        raise ValueError("study has no finished fit. A replay has no histories.")
    labels, styles = list(dict.fromkeys(key[0] for key in histories)), _styles(study._frame())
    named = set()
    for (label, name, _), history in histories.items():
        style = styles[name] | {"marker": dots(labels.index(label))["marker"], "markevery": [-1]}
        text = f"{plain(label)}: " * (len(labels) > 1) + str(style.pop("label"))
        ax.step(*history.T, where="post", label=None if text in named else text, **style)
        named.add(text)
    return legend_below(ax, 2 if len(labels) > 1 else 3)


def _blank(ax: Any) -> Any:
    ax.text(0.5, 0.5, "No solver finished any work", ha="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax
