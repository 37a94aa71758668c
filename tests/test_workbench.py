"""Variants, recorded subproblems, checkers and comparisons."""

import os
import time

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from samples import Liar, cloud, lit_sets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sandwich_opt as so
from sandwich_opt._compare import compare as planning
from sandwich_opt._compare.recording import specimens

X = cloud()
MODEL = so.Sandwich(2, n_init=1)


def bumpy(P):
    return cp.sum(cp.sqrt(cp.abs(P)))


@pytest.mark.parametrize("model", [so.Sandwich, so.RLMNN, so.LMNN])
def test_a_non_convex_term_is_named(model):
    with pytest.raises(ValueError, match="'bumpy'.* is not convex"):
        model(terms=[so.Penalty(bumpy, 1)]).fit(X, np.arange(60) % 2)


def test_a_users_subproblem_is_what_gets_solved():
    class Frozen(so.HingeQP):
        def declare(self):
            problem = super().declare()
            return cp.Problem(problem.objective, [problem.var_dict["x"] == 0])

    model = so.RLMNN(8, 2, subproblem=Frozen).fit(*lit_sets())
    assert model.components_ == pytest.approx(model.init_components_, abs=1e-6)


def test_a_subproblem_cannot_drop_a_constraint_unnoticed():
    class Careless(so.SandwichQP):
        def declare(self):
            problem = super().declare()
            return cp.Problem(problem.objective, problem.constraints[:2])

    with pytest.raises(ValueError, match="satisfy"):
        so.Sandwich(
            1, terms=[so.Constraint(lambda W: W[0] == 0)], subproblem=Careless, max_iter=30
        ).fit(X)


def test_recording_a_pipeline():
    posed = so.record(make_pipeline(StandardScaler(), MODEL), X)
    fitted = make_pipeline(StandardScaler(), so.Sandwich(2, n_init=1)).fit(X)[-1]
    assert len(posed) == sum(fitted.result_.solves.values()) and not hasattr(MODEL, "result_")


def test_every_kind_can_be_read_solved_alone_and_exported(tmp_path):
    assert len(kinds := specimens()) == 10
    for kind, subproblem in kinds.items():
        assert kind in str(subproblem) and r"\min" in subproblem._repr_latex_()
        solution = so.solve(subproblem, "CLARABEL")
        assert so.solve(subproblem).objective == pytest.approx(solution.objective, abs=1e-4)
        assert len(solution.duals) == len(subproblem.declare().constraints)
        subproblem.export(tmp_path / "data.npz")
        assert {"A_data", "b", "c"} <= set(np.load(tmp_path / "data.npz"))


def test_checkers_pass_good_parts_and_name_faults():
    for loss in ("squared", "huber", "cauchy", "welsch", "tukey", "logistic", np.arctan):
        so.check_loss(loss)
    so.check_regularizer(cp.tv)
    assert so.check_solver("direct") == ["HingeQP", "OneClassQP", "SelectionQP"]
    for check, part, fault in [
        (so.check_loss, np.square, "not concave"),
        (so.check_loss, np.sin, "decreases"),
        (so.check_regularizer, bumpy, "not convex"),
        (so.check_regularizer, cp.abs, "scalar"),
        (so.check_regularizer, lambda P: -cp.sum(cp.log(P)), "not finite"),
        (so.check_solver, Liar(), "Liar claims OPTIMAL on HingeQP"),
    ]:
        with pytest.raises(ValueError, match=fault):
            check(part)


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


def test_a_replay_exposes_a_liar_even_where_any_point_is_feasible():
    model = so.RLMNN(8, 2, strength=0.01, tol=0.1)
    frame = so.compare(
        model, *lit_sets(), ["direct", Liar()], mode="replay", n_subproblems=3
    ).to_frame()
    honest, liar = frame[:3], frame[3:]
    assert honest["problem"].tolist() == liar["problem"].tolist()
    assert (honest["status"] == "CONVERGED").all() and (liar["status"] == "INACCURATE").all()
    assert (liar["excess"] > 0.01).all()


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    journal, started = tmp_path / "rows.jsonl", []
    monkeypatch.setattr(
        planning,
        "isolated",
        lambda runs, _: (
            started.append(runs) or [runs[0].names | runs[0].measure() | {"key": runs[0].key}]
        ),
    )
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
