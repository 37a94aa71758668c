"""Colours, markers and axes that all the figures share."""

import math
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from ..io._writing import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN, RED = _COLORS[:4]
GREY = "#777777"
_MARKERS, _LINES = "os^DvP*X<>", ("-", "--", "-.", ":")


def axes(ax: Any, xlabel: str, ylabel: str, zlabel: str | None = None) -> Any:
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(6, 4.2), layout="constrained")
        ax = figure.add_subplot(projection="3d" if zlabel else None)
    if zlabel and not hasattr(ax, "set_zlabel"):
        raise ValueError("ax must be made with projection='3d' for data of three features.")
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    if zlabel:
        ax.set_zlabel(plain(zlabel))
    return ax


def figure_of(*panels: Callable[[Any], Any], in_3d: bool = False, polar: bool = False) -> Figure:
    """Draw each panel on Axes of its own, up to three in a row. ``in_3d`` applies to the first."""
    down = math.ceil(len(panels) / 3)
    across = math.ceil(len(panels) / down)
    figure = Figure((5.5 * across, (5.6 if polar else 4.6) * down), layout="constrained")
    for index, draw in enumerate(panels):
        projection = "polar" if polar else "3d" if in_3d and not index else None
        draw(figure.add_subplot(down, across, index + 1, projection=projection))
    return figure


def save_picture(figure: Figure, path: Any) -> None:
    """As SVG, PDF or PNG, by the path's ending."""
    kind = str(path).rpartition(".")[2].lower()
    if kind not in ("svg", "pdf", "png"):
        raise ValueError(f"path must end in .svg, .pdf or .png, got {str(path)!r}.")
    with atomic(path) as file, rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
        figure.savefig(file, format=kind, dpi=110)


def html_image(figure: Figure, alt: str) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return f'<img alt="{alt}" src="data:image/png;base64,{b64encode(picture.getvalue()).decode()}">'


def plain(label: Any) -> str:
    """A user's text, which matplotlib must not read as mathematics or hide."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def line(index: int) -> dict[str, str]:
    return {"color": _COLORS[index % len(_COLORS)], "linestyle": _LINES[index % len(_LINES)]}


def dots(index: int) -> dict[str, str]:
    return {"color": _COLORS[index % len(_COLORS)], "marker": _MARKERS[index % len(_MARKERS)]}


def legend_below(ax: Any, columns: int = 4) -> Any:
    """For figures whose data may be anywhere."""
    drop = ScaledTranslation(0, -0.3 if ax.name == "3d" else -0.5, ax.figure.dpi_scale_trans)
    place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": ax.transAxes + drop}
    ax.legend(loc="upper center", ncols=columns, frameon=False, fontsize="small", **place)
    return ax
