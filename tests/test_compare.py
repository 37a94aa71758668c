"""Studies: one standard, honest rankings, and runs that survive."""

import json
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
from sandwich_opt._cli.main import main
from sandwich_opt._compare import compare as running
from sandwich_opt._compare import isolation
from sandwich_opt._compare.fingerprint import fingerprint
from sandwich_opt._compare.works import Replay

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


# At the top of a module, so that a worker that imported it afresh would get other variables.
COEFFICIENTS = cp.Variable(X.shape[1])
CONVEX = cp.sum_squares(X @ COEFFICIENTS - X[:, 0] ** 2) + 20 * cp.norm1(COEFFICIENTS)
CONCAVE = 20 * cp.norm(COEFFICIENTS - 0.01)
SPARSE = so.Problem(cp.Minimize(CONVEX - CONCAVE))


def dca(problem, solve):
    while True:
        solve(cp.Problem(cp.Minimize(CONVEX - so.linearize(CONCAVE)), problem.constraints))
        yield


def test_a_study_of_methods_runs_on_a_dask_cluster_and_resumes(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    journal = tmp_path / "rows.jsonl"
    settings = {"methods": ["ccp", dca], "solvers": ["CLARABEL"], "journal": journal, "n_jobs": 2}
    with (
        distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None),
        joblib.parallel_config("dask"),
    ):
        first = so.compare(SPARSE, **settings).to_frame()
        assert first["method"].tolist() == ["ccp", "dca"] and first["success"].all()
        journal.write_text(journal.read_text()[:-20])
        with SPARSE._borrowed():
            SPARSE.solve(method=dca)
            second = so.compare(SPARSE, **settings).to_frame()
    assert (first["total_time"] == second["total_time"]).sum() == 1
    assert second["objective"].tolist() == pytest.approx(first["objective"].tolist())


def test_methods_are_crossed_with_solvers_under_their_labels(started, tmp_path):
    solvers = {"SCS": so.get_solver("scs", max_iter=2), "exact": "CLARABEL"}
    methods = {"mine": dca, "Newton": so.methods.SQP(), "reweighted": "irls"}
    study = so.compare(SPARSE, methods=methods, solvers=solvers, repeats=2, grid={"max_iter": [30]})
    frame = study.to_frame().set_index(["method", "solver"]).query("seed == 0")
    assert frame["success"].tolist() == [False, True, False, True, False, False]
    refused = frame.loc["reweighted", "exact"]
    assert refused["status"] == "UNSUPPORTED" and "cannot take" in refused["reason"]
    study.to_html(tmp_path / "report.html")
    for text in (repr(study), study.to_latex(), (tmp_path / "report.html").read_text("utf-8")):
        assert all(label in text for label in [*methods, *solvers])
    start = study.iterates().query("name == 'mine on exact' and seed == 0")
    assert start["stationarity"].iloc[0] > 1e-3 > 1e-5 > start["stationarity"].iloc[-1]
    line = so.plots.progress(study, of="stationarity", against="seconds").get_legend().texts[1]
    assert line.get_text() == "mine on exact"


def test_recorded_steps_and_plain_problems_are_compared(started):
    steps = so.record(leading(X))[:2]
    frame = so.compare(steps, solvers=["SCS", "CLARABEL"]).to_frame()
    assert len(frame) == 4 and frame["success"].all()
    x, limit = cp.Variable(2), cp.Parameter(value=3.0)
    plain = cp.Problem(cp.Maximize(cp.sum(x)), [cp.norm(x) <= limit])
    frame = so.compare(plain, solvers=["CLARABEL", "OSQP"], references=[3 * 2**0.5]).to_frame()
    assert frame["status"].tolist() == ["OPTIMAL", "UNSUPPORTED"] and x.value is None
    assert frame["objective"][0] == pytest.approx(3 * 2**0.5) and frame["success"][0]
    with pytest.raises(ValueError, match="take no methods"):
        so.compare(steps, methods=["sqp"])


def test_ranking_by_the_solvers_own_time():
    rows = timings(A=[1, 1], B=[3, 3])._rows
    rows = [row | {"solve_time": 0.9 if row["solver"] == "A" else 0.1} for row in rows]
    for clock, winner in [("total_time", "A"), ("solve_time", "B")]:
        study = so.Study(rows, {"accuracy": 1e-5, "rank_by": clock})
        assert study.recommendation.startswith(f"Use {winner}.")
        assert (study.time_ratios()[winner] == 1).all()


def test_the_command_takes_methods(started, tmp_path, capsys):
    (path := tmp_path / "mine.py").write_text("from test_compare import SPARSE, dca\n")
    main(["compare", "problem", str(path), "--methods", "sqp,dca", "--solvers", "scs", "--json"])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["method"], row["success"]) for row in rows] == [("sqp", True), ("dca", True)]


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


def valleys(start):
    """Its minima are at −1.473 and 1.347, where it is −5.444192 and −2.618556."""
    x = cp.Variable(value=start)
    return so.Problem(cp.Minimize(x**4 + x - 4 * x**2))


def test_a_suite_is_judged_by_its_references_and_resumes(started, tmp_path):
    suite = [valleys(start) for start in np.linspace(-2, 2, 14)]
    settings = {"solvers": ["auto"], "journal": tmp_path / "rows.jsonl"}
    so.compare(suite[:5], **settings)
    study = so.compare(suite, references=[-5.444192] * 13 + [(-2.7, 0.1)], **settings)
    frame = study.to_frame()
    assert len(started) == 14 and (frame["status"] == "CONVERGED").all()
    assert frame["success"].tolist() == [True] * 7 + [False] * 6 + [True]
    assert frame["excess"][7] == pytest.approx(1 - 2.618556 / 5.444192)
    assert study.summary(pooled=True)["success_rate"].item() == 8 / 14
    assert so.plots.performance_profile(study).lines[0].get_ydata()[-1] == 8 / 14
    assert "auto, worse than the reference: 7; 8; 9; 10; 11; 12" in repr(study)
    study.to_html(tmp_path / "report.html")
    assert "14 problems" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("references", "fault"),
    [
        ([1, 2], "2 values, for 1"),
        ({"b": 1}, "names 'b'"),
        ({"a": "1.5"}, "finite number"),
        ({"a": np.nan}, "finite number"),
        ({"a": (1, -1)}, "slack of 'a'"),
    ],
)
def test_a_bad_reference_is_named(references, fault):
    with pytest.raises(ValueError, match=fault):
        so.compare({"a": valleys(1)}, references=references)


def test_a_reference_of_a_maximum_is_met_from_below(started):
    top = np.linalg.norm(X, 2) ** 2
    references = {"low": 0.9 * top, "high": 1.1 * top}
    study = so.compare(leading, {"low": X, "high": X}, solvers=["auto"], references=references)
    assert study.to_frame()["success"].tolist() == [True, False]


def test_a_problem_is_judged_by_its_residuals(started):
    study = so.compare(valleys(2), solvers=["auto"], grid={"tol": [0.1, 1e-7]})
    loose, tight = study.to_frame().itertuples()
    assert loose.dual_residual > 1e-5 > tight.dual_residual
    assert (loose.status, tight.status) == ("INACCURATE", "CONVERGED")


def test_a_problems_success_stands_unless_more_accuracy_is_asked(started):
    x = cp.Variable(value=0.3)
    problem = so.Problem(cp.Minimize(x**4 + x - 4 * x**2))
    for asked, status in (({}, "CONVERGED"), ({"accuracy": 1e-6}, "INACCURATE")):
        study = so.compare(problem, solvers=["auto"], methods=["ccp"], **asked)
        (run,) = study.to_frame().itertuples()
        assert run.dual_residual > 1e-5 and (run.status, run.success) == (status, not asked)


def test_a_minimum_of_zero_has_no_excess_from_round_off(started):
    x = cp.Variable(2, value=[-1.2, 1])
    problem = so.Problem(cp.Minimize(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2))
    frame = so.compare(problem, solvers=["auto"], tols=[1e-7, 1e-9]).to_frame()
    assert frame["objective"].max() < 1e-12 and frame["excess"].max() < 1e-3


def test_real_powers_are_other_work_and_a_solve_is_not():
    x = cp.Variable(value=1.0)
    plain, real = (so.Problem(cp.Minimize(x**4 + x**3), real_powers=each) for each in (False, True))
    before = fingerprint(real)
    assert fingerprint(plain) != before
    real.solve()
    assert fingerprint(real) == before


def test_every_kind_of_problem_is_compared_replayed_and_exported(tmp_path):
    x, z, V = cp.Variable(2), cp.Variable(2, complex=True), so.UnitRows((200, 4))
    distance, tanh = cp.sum_squares(x - [3, 4]), so.atom(np.tanh, lambda u: np.cosh(u) ** -2)
    deep = x[0]
    for _ in range(100):
        deep = cp.abs(deep)
    known = {
        "convex": (cp.sum_squares(z - [3j, 4]), [cp.abs(z) <= 1], 13),
        "complex": (cp.sum_squares(z - [0.5j, 0.5]), [cp.abs(z) >= 1], 0.5),
        "nonzeros": (distance, [so.nonzeros(x) <= 1], 9),
        "atom": (distance, [tanh(x) <= np.tanh(1)], 13),
        "deep": (distance, [deep <= 1], 4),
        "L-BFGS": (cp.sum_squares(V - 1), [], 200),
    }
    problems = {name: so.Problem(cp.Minimize(f), rows) for name, (f, rows, _) in known.items()}
    frame = so.compare(problems, solvers=["auto"]).to_frame()
    assert frame["objective"].tolist() == pytest.approx([each[2] for each in known.values()])
    assert frame["success"].all() and frame["solves"].iloc[-1] == 0
    steps = [so.record(problem)[0] for problem in problems.values()]
    assert all(Replay(step).measure("CLARABEL", None)["status"].ok for step in steps)
    assert so.export(steps, tmp_path)["file"].str[-3:].tolist() == ["mat", *["mps"] * 5]


def test_the_command_takes_a_suite_with_references(started, tmp_path, capsys):
    (path := tmp_path / "suite.py").write_text(
        "from test_compare import valleys\n"
        "problems = {'left': valleys(-1), 'right': valleys(1)}\n"
        "references = dict.fromkeys(problems, -5.444192)\n"
    )
    main(["compare", "problem", str(path), "--solvers", "auto", "--json"])
    assert [row["success"] for row in json.loads(capsys.readouterr().out)["rows"]] == [True, False]
