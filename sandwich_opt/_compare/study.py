"""The outcome of a comparison: its rows under one standard, and their summaries."""

from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .._modeling.result import Status
from ..io._writing import write_csv, write_text
from . import meter, report
from .verdict import INSTANCE, recommend
from .works import Row

ACCURACY = 1e-5
_NAMES = ["label", "method", "solver", "problem", "seed", "status"]
_NUMBERS = [
    *("objective", "violation", "excess", "iterations", "compile_time", "solve_time"),
    *("total_time", "warm_time", "peak_mb", "tol"),
]
_ADDED = ["dual_residual", "gap", "solves"]
_LISTED = 12  # labels, or reasons, that are still shown one by one
_SHIFT = 0.01  # seconds, so that the fastest runs do not rule a geometric mean


class Study:
    """What ``compare`` returns.

    ``settings`` are those of the study. ``hardware`` and ``versions`` say what it ran on.
    """

    def __init__(self, rows: list[Row], settings: dict[str, Any] | None = None) -> None:
        self._rows, self.settings = rows, settings or {"accuracy": ACCURACY}
        self.hardware, self.versions = meter.hardware(), meter.versions()

    def to_frame(self) -> pd.DataFrame:
        """One row for each run.

        ``excess`` is the relative distance from the reference, or else from the best feasible run.
        """
        last = ["reason", "data", "size", *_ADDED, "reference", "success"]
        frame = self._frame()[[*_NAMES, *_NUMBERS, *last]]
        frame.attrs["versions"] = self.versions
        return frame

    def _frame(self) -> pd.DataFrame:
        texts = ["reason", "data", "size"]
        clock = self.settings.get("rank_by", "total_time")
        numbers = [*_NUMBERS, *_ADDED, "sense", "height", "reference", "slack", "strict"]
        frame = pd.DataFrame(self._rows).reindex(columns=[*_NAMES, *numbers, *texts, "choices"])
        frame = frame.astype(dict.fromkeys(numbers, float) | {"status": str})
        frame[["method", *texts]] = frame[["method", *texts]].astype(object).fillna("")
        frame["time"] = frame[clock]
        _judge(frame, self.settings["accuracy"])
        # For a Problem, which has a sense, a method that needs no solver is the entrant's own.
        needs_solver = frame["sense"].isna() | (clock == "solve_time")
        frame["idle"] = frame["success"] & (frame["solves"] == 0) & needs_solver
        tols = frame["tol"].map(lambda tol: "default tol" if np.isnan(tol) else f"tol {tol:g}")
        with_method = frame["method"] + " on " + frame["solver"]
        pair = with_method.where(frame["method"] != "", frame["solver"])
        frame["entrant"] = pair + ", " + tols
        varied = frame.groupby(pair)["entrant"].transform("nunique") > 1
        frame["name"] = frame["entrant"].where(varied, pair)
        return frame

    @property
    def recommendation(self) -> str:
        """Which solver to use and at what tolerance, with the grounds; or why none is named."""
        return recommend(self._frame(), self.settings["accuracy"])

    def summary(self, pooled: bool = False) -> pd.DataFrame:
        """One row for each label, method, solver and tolerance: successes, accuracy and times.

        If ``pooled``, the labels are taken together, as a suite's are in the reports.
        ``mean_time`` is a geometric mean shifted by 10 ms, in which a run that did not succeed
        counts as ten times the slowest run of its problem. The other times are medians of the
        successes, and their ``_spread`` is the interquartile range.
        """
        frame = self._frame()
        if pooled:
            frame["all"] = f"{frame['label'].nunique()} problems"
        slowest = frame.groupby(INSTANCE)["time"].transform("max")
        charged = frame["time"].where(frame["success"], 10 * slowest).mask(frame["idle"])
        frame["log"] = np.log(charged + _SHIFT)
        times: dict[str, Any] = {}
        for name in ("solve", "compile", "total"):
            frame[name] = frame[f"{name}_time"].where(frame["success"] & ~frame["idle"])
            times |= {f"{name}_time": (name, "median"), f"{name}_spread": (name, _spread)}
        label = frame["all" if pooled else "label"].rename("label")
        keys = ["method", "solver", "tol"] if frame["method"].any() else ["solver", "tol"]
        table = frame.groupby([label, *keys], sort=False, dropna=False).agg(
            runs=("success", "size"),
            success_rate=("success", "mean"),
            mean_time=("log", lambda logs: np.exp(logs.mean()) - _SHIFT),
            worst_excess=("excess", "max"),
            **times,
        )
        return table.reset_index()

    def time_ratios(self) -> pd.DataFrame:
        """Each solver's time over the fastest success, for each problem; inf for no success.

        A fit that never called its solver is no success for that solver.
        """
        frame = self._frame()
        frame["time"] = frame["time"].where(frame["success"] & ~frame["idle"])
        index = [name for name in INSTANCE if name != "data" or frame["data"].any()]
        times = frame.pivot(index=index, columns="name", values="time")
        times.columns.name = "solver"
        return times.div(times.min(axis=1), axis=0).fillna(np.inf)[frame["name"].unique()]

    def histories(self) -> dict[tuple[str, str, int], np.ndarray]:
        """Rows (seconds, objective) of each whole fit, by label, solver and seed."""
        found = {}
        for run, row in zip(self._frame().itertuples(), self._rows, strict=True):
            if row.get("history"):
                label = " on ".join(filter(None, [run.label, run.data]))
                found[label, run.name, run.seed] = np.array(row["history"])
        return found

    def iterates(self) -> pd.DataFrame:
        """One row for each iterate of each method on a ``Problem``.

        ``distance`` is from the best objective of any start. ``stationarity`` is the largest
        relative residual of the first-order conditions, at up to 30 iterates of a run.
        """
        frame, tables = self._frame(), []
        is_feasible = frame["violation"] <= self.settings["accuracy"]
        costs = (frame["objective"] * frame["sense"]).where(is_feasible)
        best = costs.groupby([frame["label"], frame["data"]]).transform("min") * frame["sense"]
        for index, row in enumerate(self._rows):
            if "path" in row:
                table = pd.DataFrame(row["path"], columns=["seconds", "objective", "stationarity"])
                table["distance"] = (table["objective"] - best[index]).abs()
                names = frame.loc[index, ["label", "data", "method", "solver", "name", "seed"]]
                tables.append(table.reset_index(names="iterations").assign(**names))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the frame, with the versions. No text in it can act as a formula."""
        write_csv(self.to_frame().assign(versions=report.listed(self.versions)), path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a report that needs no other file."""
        write_text(report.page(self), path)

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """The summary as a ``tabular`` for the booktabs package, also written to any ``path``."""
        text = report.latex(self.summary(self._is_suite))
        if path is not None:
            write_text(text, path)
        return text

    def save_figures(self, path: str | PathLike[str]) -> None:
        """Write the report's figures, as SVG, PDF or PNG by the path's ending."""
        from ..plots._style import save_picture  # slow to import

        save_picture(report.figure(self), path)

    @property
    def _is_suite(self) -> bool:
        return len({row["label"] for row in self._rows}) > _LISTED

    def _brief(self) -> pd.DataFrame:
        frame = self.to_frame()
        if self._is_suite or (frame["problem"] != "fit").any() or frame["seed"].nunique() > 1:
            return report.readable(self.summary(self._is_suite))
        varied = [name for name in ("label", "data") if frame[name].nunique() > 1]
        given = [name for name in ("method", "solver", "tol") if frame[name].any()]
        numbers = ["objective", "excess", "solves", "solve_time", "total_time"]
        return frame[[*varied, *given, "status", *numbers]]

    def _reasons(self) -> list[str]:
        if self._is_suite:
            failed = self._frame().query("not success")
            is_ok = failed["status"].map(lambda status: Status(status).ok)
            failed["status"] = failed["status"].mask(is_ok, "worse than the reference")
            groups = failed.groupby(["name", "status"])["label"].unique()
            return [f"{name}, {status}: {_some(each)}" for (name, status), each in groups.items()]
        frame = self._frame().query("reason != '' or not success")
        frame = frame.drop_duplicates(["name", "status", "reason"])
        shared = frame.groupby(["status", "reason"], sort=False)["name"].agg("; ".join)
        lines = (f"{names}, {status}: {reason}" for (status, reason), names in shared.items())
        return [line.removesuffix(": ") for line in lines]

    def __repr__(self) -> str:
        table = self._brief().to_string(index=False, na_rep="-", float_format="{:.5g}".format)
        return "\n".join([self.recommendation, "", table, *self._reasons()])

    def _repr_html_(self) -> str:
        first, *rest = (f"<p>{escape(s)}</p>" for s in [self.recommendation, *self._reasons()])
        return "".join([first, report.table(self._brief()), *rest])


def _judge(frame: pd.DataFrame, accuracy: float) -> None:
    """Hold every run to one standard: add ``excess``, ``error`` and ``success``, in place."""
    replayed, sense = frame["problem"] != "fit", frame["sense"].fillna(1)
    cost, work = frame["objective"] * sense, [frame[name] for name in INSTANCE]
    residuals = frame[["violation", "dual_residual", "gap"]]

    # The best of a convex problem is its most accurate answer: a looser one can lie lower.
    worst = residuals.max(axis=1, skipna=False)
    is_surest = (worst == worst.groupby(work).transform("min")) & (worst <= accuracy)
    surest = cost.where(replayed & is_surest)
    feasible = cost.where(frame["violation"] <= accuracy)
    best = surest.groupby(work).transform("min").fillna(feasible.groupby(work).transform("min"))

    # Near a minimum of 0 the objective is quadratic, so the accuracy counts twice.
    zero = accuracy**2 * frame["height"].groupby(work).transform("max").fillna(0) + 1e-300
    above = cost - frame["reference"] * sense
    from_reference = above / np.maximum(frame["reference"].abs(), frame["slack"] / accuracy)
    from_best = (cost - best) / np.maximum(best.abs(), np.where(replayed, 1, zero))
    frame["excess"] = from_reference.fillna(from_best)

    # Without a gap, a rival's better point can still refute a convex problem's answer.
    rivalled = frame["excess"].where(replayed & frame["gap"].isna())
    error = np.fmax(residuals.max(axis=1), rivalled)
    frame["error"] = error.where(replayed, frame["excess"])

    claimed = frame["status"].map(lambda status: Status(status).ok)
    proved = replayed & (worst <= accuracy)
    frame.loc[proved & ~claimed, ["status", "reason"]] = str(Status.CONVERGED), ""
    # A Problem has its own judge, unless its tol was loosened or the accuracy was tightened.
    trusted = (frame["strict"] == 1) & (accuracy >= ACCURACY)
    missed = claimed & ~trusted & (error > accuracy)
    reason = f"a residual or the gap is above the study's accuracy of {accuracy:g}"
    frame.loc[missed, ["status", "reason"]] = str(Status.INACCURATE), reason
    worse = claimed & ~missed & (above > frame["slack"])
    frame.loc[worse, "reason"] = "its objective is worse than the reference"
    frame["success"] = (claimed | proved) & ~missed & ~worse


def _some(labels: Any) -> str:
    return "; ".join(labels if len(labels) <= _LISTED else [*labels[:_LISTED], "…"])


def _spread(times: pd.Series) -> float:
    return float(times.quantile(0.75) - times.quantile(0.25)) if times.count() > 1 else np.nan
