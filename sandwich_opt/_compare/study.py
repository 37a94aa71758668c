"""The outcome of a comparison: tables, summaries and a report."""

import platform
from base64 import b64encode
from html import escape
from importlib.metadata import PackageNotFoundError, version
from io import BytesIO
from os import PathLike

import numpy as np
import pandas as pd

from .. import __version__
from .._modeling.result import Status
from ..io._writing import atomic, write_csv
from .runs import Row

_NAMES = ["label", "solver", "problem", "seed", "status"]
_NUMBERS = [
    "objective",
    "violation",
    "excess",
    "iterations",
    "compile_time",
    "solve_time",
    "total_time",
    "warm_time",
    "peak_mb",
    "tol",
]
_INSTANCE = ["label", "problem", "seed"]
_LIBRARIES = (
    "cvxpy",
    "scs",
    "osqp",
    "clarabel",
    "highspy",
    "piqp",
    "numpy",
    "scipy",
    "scikit-learn",
)
_SHIFT = 0.01  # seconds, so that the fastest runs do not rule a geometric mean
_STYLE = (
    "body{font-family:sans-serif;margin:2em}table{border-collapse:collapse;font-size:90%}"
    "td,th{padding:.2em .6em;text-align:right;border-bottom:1px solid #ccc}img{max-width:100%}"
)


class Study:
    """What ``compare`` returns. ``versions`` names the libraries that it ran on."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self.versions = {"python": platform.python_version(), "sandwich-opt": __version__}
        for name in _LIBRARIES:
            try:
                self.versions[name] = version(name)
            except PackageNotFoundError:
                continue

    def to_frame(self) -> pd.DataFrame:
        """One row for each run. ``excess`` is the relative distance from the best feasible one."""
        frame = pd.DataFrame(self._rows).reindex(columns=[*_NAMES, *_NUMBERS, "reason"])
        frame = frame.astype(dict.fromkeys(_NUMBERS, float) | {"status": str})
        replayed, allowed = frame["problem"] != "fit", (1e3 * frame["tol"].fillna(0)).clip(1e-3)
        feasible = frame["objective"].where(frame["violation"] <= allowed / 100)
        best = feasible.groupby([frame[name] for name in _INSTANCE]).transform("min")
        frame["excess"] = (frame["objective"] - best) / np.maximum(
            best.abs(), np.where(replayed, 1, 1e-300)
        )
        # A convex problem has one optimal value, so a rival's better point refutes a claim.
        refuted = replayed & _succeeded(frame) & (frame["excess"] > allowed)
        frame.loc[refuted, ["status", "reason"]] = (
            str(Status.INACCURATE),
            "another solver found a better point",
        )
        frame.attrs["versions"] = self.versions
        return frame

    def summary(self) -> pd.DataFrame:
        """Each label and solver's success rate, and geometric mean time shifted by 10 ms.

        A run that did not succeed counts as ten times the slowest run of its problem.
        """
        frame = self.to_frame()
        slowest = frame.groupby(_INSTANCE)["total_time"].transform("max")
        frame["success"] = _succeeded(frame)
        frame["log"] = np.log(frame["total_time"].where(frame["success"], 10 * slowest) + _SHIFT)
        table = frame.groupby(["label", "solver"], sort=False).agg(
            runs=("success", "size"),
            success_rate=("success", "mean"),
            mean_time=("log", lambda logs: np.exp(logs.mean()) - _SHIFT),
            worst_excess=("excess", "max"),
        )
        return table.reset_index()

    def time_ratios(self) -> pd.DataFrame:
        """Each solver's time over the fastest success, for each problem; inf for no success."""
        frame = self.to_frame()
        frame["time"] = frame["total_time"].where(_succeeded(frame))
        times = frame.pivot(index=_INSTANCE, columns="solver", values="time")
        return times.div(times.min(axis=1), axis=0).fillna(np.inf)[frame["solver"].unique()]

    def histories(self) -> dict[tuple[str, str, int], np.ndarray]:
        """Rows (seconds, objective) of each whole fit, by label, solver and seed."""
        fits = (row for row in self._rows if row.get("history"))
        return {
            (row["label"], row["solver"], row["seed"]): np.array(row["history"]) for row in fits
        }

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the frame, with the versions. No text in it can act as a formula."""
        write_csv(self.to_frame().assign(versions=self._versions_text()), path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report that needs no other file."""
        from matplotlib.figure import Figure

        from .. import plots

        drawings = [plots.performance_profile] + [plots.objective_against_time] * bool(
            self.histories()
        )
        figure, picture = Figure((6 * len(drawings), 4), layout="constrained"), BytesIO()
        for index, draw in enumerate(drawings, 1):
            draw(self, ax=figure.add_subplot(1, len(drawings), index))
        figure.savefig(picture, format="png")
        page = (
            '<!doctype html><meta charset="utf-8"><title>Solver '
            f"comparison</title><style>{_STYLE}</style>"
            f"<h1>Solver comparison</h1>{_html(self.summary())}"
            '<p><img alt="Profiles" '
            f'src="data:image/png;base64,{b64encode(picture.getvalue()).decode()}">'
            f"<h2>Runs</h2>{_html(self.to_frame())}<p>Times are in seconds. "
            f"{escape(self._versions_text())}"
        )
        with atomic(path) as file:
            file.write(page.encode())

    def _versions_text(self) -> str:
        return ", ".join(f"{name} {number}" for name, number in self.versions.items())

    def _brief(self) -> pd.DataFrame:
        frame = self.to_frame()
        if (frame["problem"] != "fit").any():
            return self.summary()
        columns = [
            "solver",
            "status",
            "objective",
            "excess",
            "iterations",
            "solve_time",
            "total_time",
        ]
        return frame[[name for name in ("label", "seed") if frame[name].nunique() > 1] + columns]

    def _reasons(self) -> list[str]:
        frame = self.to_frame().query("reason != ''").drop_duplicates(["solver", "reason"])
        return [f"{row.solver}, {row.status}: {row.reason}" for row in frame.itertuples()]

    def __repr__(self) -> str:
        table = self._brief().to_string(index=False, na_rep="-", float_format="{:.5g}".format)
        return "\n".join([table, *self._reasons()])

    def _repr_html_(self) -> str:
        return _html(self._brief()) + "".join(f"<p>{escape(text)}</p>" for text in self._reasons())


def _succeeded(frame: pd.DataFrame) -> pd.Series:
    return frame["status"].map(lambda status: Status(status).ok)


def _html(frame: pd.DataFrame) -> str:
    return str(frame.to_html(index=False, na_rep="", border=0, float_format="{:.5g}".format))
