"""Variants, recorded subproblems and checkers."""

import cvxpy as cp
import highspy
import numpy as np
import osqp
import pandas as pd
import pytest
import scs
from samples import Liar, cloud, lit_sets
from scipy import sparse
from scipy.io import loadmat
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sandwich_opt as so
from sandwich_opt._compare.recording import specimens

X = cloud()
MODEL = so.Sandwich(2, n_init=1)


def bumpy(P):
    return cp.sum(cp.sqrt(cp.abs(P)))


def test_a_non_convex_term_is_refused_where_only_own_steps_would_do():
    with pytest.raises(ValueError, match="not convex, leave method"):
        so.LMNN(method="conic", terms=[so.Penalty(bumpy, 1)]).fit(X, np.arange(60) % 2)


def test_a_users_subproblem_is_what_gets_solved():
    class Frozen(so.HingeQP):
        def declare(self):
            problem = super().declare()
            return cp.Problem(problem.objective, [problem.var_dict["x"] == 0])

    with pytest.warns(UserWarning, match=r"STALLED.*solve\(\) goes on"):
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
        solution, second = so.solve(subproblem, "CLARABEL"), so.solve(subproblem, "SCS")
        assert second.objective == pytest.approx(solution.objective, rel=1e-4, abs=1e-4)
        assert solution.status == "OPTIMAL"
        assert len(solution.duals) == len(subproblem.declare().constraints)
        subproblem.export(tmp_path / "data.npz")
        assert {"A_data", "b", "c"} <= set(np.load(tmp_path / "data.npz"))


def solve_mps(path):
    """HiGHS reads the file, and OSQP solves it: HiGHS's own QP method fails on some hinges."""
    (highs := highspy.Highs()).silent()
    highs.readModel(str(path))
    model = highs.getModel()
    lp, n = model.lp_, model.lp_.num_col_
    A, lower = (
        sparse.csc_matrix((m.value_, m.index_, m.start_), (rows, n))
        for m, rows in ((lp.a_matrix_, lp.num_row_), (model.hessian_, n))
    )
    (solver := osqp.OSQP()).setup(
        lower.T.tocsc(),
        np.array(lp.col_cost_),
        sparse.vstack([A, sparse.eye(n)], "csc"),
        np.r_[lp.row_lower_, lp.col_lower_],
        np.r_[lp.row_upper_, lp.col_upper_],
        eps_abs=1e-7,
        eps_rel=1e-7,
        max_iter=50_000,
        verbose=False,
    )
    return solver.solve(raise_error=True).info.obj_val


def test_an_exported_corpus_is_solved_by_the_solvers_alone(tmp_path):
    steps = list(specimens().values())
    so.export(steps, tmp_path)
    index = pd.read_csv(tmp_path / "index.csv")
    assert set(index["cone"]) == {"QP", "SOC", "PSD"}
    for step, row in zip(steps, index.itertuples(), strict=True):
        if row.cone == "QP":
            found = solve_mps(tmp_path / row.file)
        else:
            data = loadmat(tmp_path / row.file, simplify_cells=True)
            cone = {
                k: int(v) if k in ["z", "l", "ep"] else np.ravel(v).tolist()
                for k, v in data["cone"].items()
            }
            data = {name: data[name] for name in "PAbc" if name in data}
            found = scs.solve(data, cone, eps_abs=1e-6, eps_rel=1e-6, verbose=False)["info"]["pobj"]
        expected = so.solve(step, "CLARABEL").objective
        assert row.sign * found + row.offset == pytest.approx(expected, rel=1e-4, abs=1e-4), row
    with pytest.raises(ValueError, match="not an empty folder"):
        so.export(steps, tmp_path)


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


def test_a_method_that_calls_no_solver_is_recommended_once():
    x = cp.Variable(3, value=np.ones(3))
    problem = so.Problem(cp.Minimize(cp.sum_squares(x**2 - 2)))
    study = so.compare(problem, methods=["lagrangian"], solvers=["SCS", "OSQP"])
    assert len(study.to_frame()) == 2 and "OSQP" not in study.recommendation


def test_a_plain_problem_is_recorded():
    x = cp.Variable(3)
    (step,) = so.record(cp.Problem(cp.Minimize(cp.norm1(x - 1) + cp.sum_squares(x))))
    assert so.solve(step).objective == pytest.approx(2.25)
