"""Colours, markers and axes that all the figures share."""

from typing import Any

from matplotlib.transforms import ScaledTranslation

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#777777"
_COLORS = (BLUE, ORANGE, GREEN, RED, PINK, SKY, "#000000")
_MARKERS, _LINES = "os^DvP*X<>", ("-", "--", "-.", ":")


def axes(ax: Any, xlabel: str, ylabel: str, zlabel: str | None = None) -> Any:
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(6, 4.2), layout="constrained")
        ax = figure.add_subplot(projection="3d" if zlabel else None)
    if zlabel and not hasattr(ax, "set_zlabel"):
        raise ValueError("ax must be made with projection='3d' for data of three features.")
    ax.set(
        xlabel=plain(xlabel), ylabel=plain(ylabel), **{"zlabel": plain(zlabel)} if zlabel else {}
    )
    return ax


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
