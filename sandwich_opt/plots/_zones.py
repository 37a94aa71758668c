"""Figures of minimum zones."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.linalg import null_space

from .._modeling.checks import Array, check_array
from ..metrology._columns import coordinates
from ._sandwich import column_names
from ._style import BLUE, GREEN, GREY, ORANGE, RED, axes, legend_below, plain

_VERDICT_COLORS = {"pass": GREEN, "fail": RED, "undecided": ORANGE}


def deviations(
    zone: Any, points: Any, ax: Any = None, *, tolerance: float | None = None, units: str = ""
) -> Any:
    """A Zone's deviations over its ``points``, in their own coordinates. Contacts are ringed.

    Roundness is a magnified polar plot, unless ``ax`` is not polar. With a ``tolerance`` the
    title gives the verdict.
    """
    points = coordinates(points, zone.kind, quiet=True)[0]
    values = check_array("points", points, 2)
    names = column_names(points) if hasattr(points, "columns") else list("xyz")
    centred = values - zone.center
    if len(centred) != len(zone.deviations):
        raise ValueError(
            f"points has {len(centred)} rows, but the zone has {len(zone.deviations)}."
        )
    units = plain(f" {units}") if units else ""
    if zone.kind == "roundness":
        ax, spots = _trace(zone, centred, ax, tolerance)
    elif zone.kind == "straightness":
        along = np.abs(zone.direction).argmax()
        ax, spots = _profile(zone, values[:, along], ax, names[along])
    else:
        spots, labels = _unrolled(zone, centred, names)
        ax, every = axes(ax, *labels), slice(None, None, 1 + len(spots) // 20_000)
        colors = {"cmap": "PuOr_r", "vmin": -zone.width / 2, "vmax": zone.width / 2}
        style = {"s": 36 if len(spots) < 2000 else 6, "edgecolors": GREY, "linewidths": 0.3}
        shading = ax.scatter(*spots[every].T, c=zone.deviations[every], **colors, **style)
        label = f"deviation from the zone's middle,{units}".removesuffix(",")
        ax.figure.colorbar(shading, ax=ax, label=label)
    rings = {"s": 130, "facecolors": "none", "edgecolors": "black", "zorder": 3}
    ax.scatter(*spots[zone.contacts[:200]].T, label="contact points", **rings)
    title, style = f"{zone.kind} {zone.width:.4g}{units}", {}
    if tolerance is not None:
        verdict = zone.verdict(tolerance)
        title += f"\n{verdict.upper()} at tolerance {tolerance:g}{units}"
        style = {"color": _VERDICT_COLORS[verdict], "fontweight": "bold"}
    ax.set_title(title, **style)
    return legend_below(ax)


def _across(direction: Array, centred: Array) -> Array:
    """Coordinates across a direction, as near to two of the machine's own as can be."""
    plane = null_space(direction[None])
    left, _, right = np.linalg.svd(np.delete(plane, np.abs(direction).argmax(), axis=0).T)
    return centred @ plane @ left @ right


def _angles(planar: Array) -> Array:
    return (np.arctan2(planar[:, 1], planar[:, 0]) + 1e-3) % (2 * np.pi) - 1e-3  # 0° stays 0°


def _unrolled(zone: Any, centred: Array, names: list[str]) -> tuple[Array, list[str]]:
    """A surface's points on a flat map, and the names of its axes."""
    if zone.kind == "cylindricity":
        around = np.degrees(_angles(_across(zone.direction, centred)))
        along = np.abs(zone.direction).argmax()
        labels = [f"angle round the axis from {'xy'[int(along == 0)]} (degrees)", names[along]]
        return np.column_stack([around, (centred + zone.center)[:, along]]), labels
    if zone.kind == "sphericity":
        latitude = np.arctan2(centred[:, 2], np.hypot(*centred.T[:2]))
        labels = ["longitude (degrees)", "latitude (degrees)"]
        return np.degrees(np.column_stack([_angles(centred), latitude])), labels
    kept = np.delete(np.arange(3), np.abs(zone.normal).argmax())
    return (centred + zone.center)[:, kept], [names[j] for j in kept]


def _profile(zone: Any, along: Array, ax: Any, label: str) -> tuple[Any, Array]:
    ax, spots = axes(ax, label, "deviation"), np.column_stack([along, zone.deviations])
    ax.scatter(*spots[:: 1 + len(spots) // 20_000].T, s=10, color=BLUE)
    for edge in (zone.deviations.max(), -zone.width / 2 * (zone.deviations.min() < 0)):
        ax.axhline(edge, color=GREY, linestyle="--")
    return ax, spots


def _trace(zone: Any, centred: Array, ax: Any, tolerance: float | None) -> tuple[Any, Array]:
    """The radius is cut down to a few zone widths, so that the deviations show."""
    angles = _angles(centred if zone.normal is None else _across(zone.normal, centred))
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(5.5, 5.5), layout="constrained").add_subplot(polar=True)
    if ax.name != "polar":
        return _profile(zone, np.degrees(angles), ax, "angle (degrees)")
    order = np.argsort(angles)[:: 1 + len(angles) // 20_000]
    gaps = np.diff(angles[order], append=angles[order[0]] + 2 * np.pi)
    order = np.roll(order, -1 - gaps.argmax())  # an arc starts after its opening
    order = np.append(order, order[:1]) if gaps.max() < min(4 * gaps.mean(), 2.2) else order
    marker = "." if len(order) < 200 else ""
    ax.plot(angles[order], zone.deviations[order], color=BLUE, linewidth=1, marker=marker)
    turn, half = np.linspace(0, 2 * np.pi, 361), zone.width / 2 or zone.resolution
    circles = [(half, "minimum zone", {"color": "black", "linestyle": "--"})]
    if tolerance is not None and tolerance <= 6 * half:  # a wider one would shrink the trace
        circles.append((tolerance / 2, "tolerance", {"color": RED, "linestyle": ":"}))
    for edge, label, style in circles:
        ax.plot(turn, np.full_like(turn, edge), linewidth=1, label=label, **style)
        ax.plot(turn, np.full_like(turn, -edge), linewidth=1, **style)
    extent = 1.25 * max(edge for edge, *_ in circles)
    ax.set_ylim(-extent, extent)
    ax.set_rorigin(-2.6 * extent)
    ax.yaxis.set_major_locator(MaxNLocator(4, symmetric=True))
    ax.tick_params(labelsize="small")
    ax.grid(alpha=0.3)
    times = float(f"{zone.radius / (2.6 * extent):.2g}")
    ax.text(0.5, 0.5, f"deviations\n× {times:,g}", transform=ax.transAxes, ha="center", va="center")
    return ax, np.column_stack([angles, zone.deviations])
