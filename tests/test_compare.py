"""Studies: one standard, honest rankings, and runs that survive."""

import os
import time
from functools import partial

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from samples import Liar, cloud, lit_sets

import sandwich_opt as so
from sandwich_opt._compare import compare as running
from sandwich_opt._compare import isolation
from sandwich_opt._compare.fingerprint import fingerprint

X = cloud()
MODEL = so.Sandwich(2, n_init=1)


@pytest.fixture
def started(monkeypatch):
    """Runs in this process, to save starting one, and lists the runs."""

    def here(runs, _):
        seen.extend(runs)
        return [run.names | run.measure() | {"key": run.key} for run in runs]

    seen = []
    monkeypatch.setattr(running, "isolated", here)
    return seen


class Hangs(so.Solver):
    def solve(self, subproblem):
        time.sleep(600)


class Dies(so.Solver):
    def solve(self, subproblem):
        os._exit(9)


@pytest.fixture(scope="module")
def study():
    model = {"=SUM(A1)<b>$": so.Sandwich(2, n_init=1, method="qcqp")}
    return so.compare(model, X, solvers=["clarabel", "OSQP", Dies(), "nobody"])


def test_every_run_keeps_its_row(study):
    frame = study.to_frame()
    assert frame["status"].tolist() == ["CONVERGED", "UNSUPPORTED", "FAILED", "UNSUPPORTED"]
    assert frame["objective"][0] == pytest.approx(so.Sandwich(2).fit(X).result_.objective, rel=1e-3)
    assert "second-order" in frame["reason"][1] and "code 9" in frame["reason"][2]
    assert study.summary()["success_rate"].tolist() == [1, 0, 0, 0]
    assert study.time_ratios().iloc[0].tolist() == [1, np.inf, np.inf, np.inf]
    assert "second-order" in repr(study) and study.versions["cvxpy"] == cp.__version__


def test_labels_stay_text(study, tmp_path):
    study.to_csv(tmp_path / "rows.csv")
    study.to_html(tmp_path / "report.html")
    assert pd.read_csv(tmp_path / "rows.csv")["label"][0] == "'=SUM(A1)<b>$"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (
        "&lt;b&gt;" in page
        and "<b>" not in page + study._repr_html_()
        and "http" not in page.split("base64")[0]
    )


def test_a_hang_costs_one_row():
    assert (
        so.compare(MODEL, X, solvers=[Hangs()], timeout=0.5).to_frame()["status"].item()
        == "TIME_LIMIT"
    )


def test_a_replay_exposes_a_liar_even_where_any_point_is_feasible(started):
    model = so.RLMNN(8, 2, strength=0.01, tol=0.1)
    frame = so.compare(
        model, *lit_sets(), ["direct", Liar()], mode="replay", n_subproblems=3
    ).to_frame()
    honest, liar = frame[:3], frame[3:]
    assert honest["problem"].tolist() == liar["problem"].tolist()
    assert (honest["status"] == "OPTIMAL").all() and (liar["status"] == "INACCURATE").all()
    assert (liar["excess"] > 0.01).all()


def test_an_interrupted_study_resumes(tmp_path, started):
    journal = tmp_path / "rows.jsonl"
    settings = {"solvers": ["direct"], "grid": {"n_components": [1, 2]}, "journal": journal}
    first = so.compare(MODEL, X, **settings).to_frame()
    journal.write_text(journal.read_text()[:-20])
    second = so.compare(MODEL, X, **settings).to_frame()
    assert len(started) == 3 and second["total_time"][0] == first["total_time"][0]
    assert second["objective"].tolist() == first["objective"].tolist()
    so.compare(MODEL, 2 * X, **settings)
    assert len(started) == 5
    for power in (1, 2):
        so.compare(so.Sandwich(kernel=lambda a, b, p=power: (1 + a @ b.T) ** p), X, **settings)
    assert len(started) == 9
    journal.write_text("my thesis")
    with pytest.raises(ValueError, match="not a study's journal"):
        so.compare(MODEL, X, **settings)


def test_a_study_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None),
        joblib.parallel_config("dask"),
    ):
        frame = so.compare(MODEL, X, solvers=["direct"], repeats=2, n_jobs=2).to_frame()
    assert frame["seed"].tolist() == [0, 1] and (frame["status"] == "CONVERGED").all()


def test_a_study_starts_one_process_and_one_more_after_each_abort(monkeypatch):
    launch, count = isolation.subprocess.Popen, []
    monkeypatch.setattr(
        isolation.subprocess, "Popen", lambda *a, **k: count.append(1) or launch(*a, **k)
    )
    frame = so.compare(MODEL, X, solvers=["direct", Dies(), "auto", "PIQP"]).to_frame()
    assert frame["status"].tolist() == ["CONVERGED", "FAILED", "CONVERGED", "CONVERGED"]
    assert len(count) == 2


def test_one_standard_at_every_tolerance(started, tmp_path):
    data = {"narrow": X, "wide": (np.hstack([X, X**2]), None)}
    study = so.compare(
        MODEL,
        data,
        solvers=["OSQP", "CLARABEL"],
        mode="replay",
        tols=[1e-2, 1e-5, 1e-9],
        n_subproblems=2,
    )
    frame, summary = study.to_frame(), study.summary()
    worst = frame[["violation", "dual_residual", "gap"]].max(axis=1)
    assert (frame["status"].isin(["OPTIMAL", "CONVERGED"]) == (worst <= 1e-5)).all()
    for _, rates in summary.groupby("solver")["success_rate"]:
        assert rates.is_monotonic_increasing and rates.iloc[0] < 1 == rates.iloc[-1]
    assert set(frame["data"]) == set(data) and summary["solve_spread"].iloc[-1] > 0
    assert "0.01" not in study.recommendation.split("succeeded")[0]
    assert "OSQP, tol 1e-05" in study.time_ratios()
    for ending, opening in {"svg": b"<?xml", "pdf": b"%PDF"}.items():
        study.save_figures(tmp_path / f"figures.{ending}")
        assert (tmp_path / f"figures.{ending}").read_bytes().startswith(opening)
    assert study.to_latex().count(r"\\") == 7 and r"$\pm$" in study.to_latex()
    lines = so.plots.performance_profile(study).lines
    colours = {line.get_label(): line.get_color() for line in lines}
    assert colours["OSQP, tol 0.01"] == colours["OSQP, tol 1e-09"] != colours["CLARABEL, tol 0.01"]


def timings(**seconds):
    common = {"label": "a", "problem": "fit", "status": "CONVERGED", "objective": 1, "violation": 0}
    return so.Study(
        [
            common | {"solver": name, "seed": seed, "total_time": each, "solves": 5}
            for name, times in seconds.items()
            for seed, each in enumerate(times)
        ]
    )


def test_a_difference_inside_the_noise_is_a_tie():
    noise = np.random.default_rng(0).lognormal(0, 0.2, (20, 3, 5))
    verdicts = [timings(A=a, B=b, C=3 * c).recommendation for a, b, c in noise]
    assert sum(text.startswith("A tie: use A or B.") for text in verdicts) >= 18
    assert all("Slower: " in text and "C (" in text for text in verdicts)
    assert timings(A=[1.5, 1.52, 1.49], B=[1, 1.01, 1]).recommendation.startswith("Use B.")
    assert timings(A=[1.5], B=[1]).recommendation.startswith("A tie")


def test_solvers_that_never_ran_are_not_ranked(started):
    study = so.compare(so.RLMNN(8, 2, strength=np.inf), *lit_sets(), ["SCS", "OSQP"])
    assert repr(study).startswith("No solver ran, so none is ranked")
    assert (
        np.isinf(study.time_ratios()).all(axis=None) and study.summary()["mean_time"].isna().all()
    )


def test_equal_labels_are_told_apart(started, tmp_path):
    terms = [[so.Penalty(lambda W: cp.norm1(W), 0.1)], [so.Penalty(lambda W: cp.norm1(W[0]), 0.1)]]
    study = so.compare(so.Sandwich(1, n_init=1), X, solvers=["auto"], grid={"terms": terms})
    study.to_html(tmp_path / "report.html")
    assert study.summary()["label"].nunique() == 2


GAMMA = 1


class Kernel:
    def __init__(self, width):
        self.width = width

    def method(self, a, b):
        return self.width * a @ b.T


def test_other_code_or_state_is_other_work(monkeypatch):
    def formula(width):
        return so.Problem(cp.Minimize(cp.norm(cp.Variable(2) - width)))

    for make in [Kernel, lambda w: Kernel(w).method, lambda w: partial(np.power, w), formula]:
        assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))
    before = fingerprint(reads := lambda a, b: GAMMA * a @ b.T)
    monkeypatch.setitem(globals(), "GAMMA", 2)
    assert fingerprint(reads) != before


def leading(X):
    w = so.Orthonormal(X.shape[1], value=np.ones(X.shape[1]))
    return so.Problem(cp.Maximize(cp.sum_squares(X @ w)))


def test_a_problem_needs_no_data_and_keeps_its_values():
    problem = leading(X)
    solvers = ["SCS", "OSQP", *["nlp"] * ("UNO" in cp.installed_solvers())]
    frame = so.compare(problem, solvers=solvers).to_frame()
    assert frame["objective"].to_numpy() == pytest.approx(np.linalg.norm(X, 2) ** 2)
    assert (frame["status"] == "CONVERGED").all() and frame["excess"].between(0, 1e-6).all()
    assert (problem.variables()[0].value == 1).all()


def test_a_solved_problem_is_studied_from_its_start():
    fresh, solved = leading(X), leading(X)
    solved.solve()
    answer = solved.solve().point
    assert len(so.record(solved)) == len(so.record(fresh)) > 1
    steps = [so.compare(p, solvers=["SCS"]).to_frame()["iterations"][0] for p in (fresh, solved)]
    assert steps[0] == steps[1] > 1
    assert all((variable.value == value).all() for variable, value in answer.items())


def test_a_function_makes_a_problem_of_each_data_set(started):
    frame = so.compare(leading, {"X": X, "2X": 2 * X}, solvers=["SCS"], repeats=2).to_frame()
    assert frame["objective"].to_numpy() / frame["objective"][0] == pytest.approx([1, 1, 4, 4])
    with pytest.raises(ValueError, match="holds its own data"):
        so.compare(leading(X), ["SCS"])
