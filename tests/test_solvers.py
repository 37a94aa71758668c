"""Every solver against the declarations, and the honesty of statuses."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from samples import BACKENDS, Liar

import sandwich_opt as so
from sandwich_opt._solvers import backend, direct

RNG = np.random.default_rng(0)
FACTOR = RNG.standard_normal((30, 8))
ONE_CLASS = so.OneClassQP(FACTOR @ FACTOR.T, RNG.random(30), np.full(30, 0.2))
HINGE = so.HingeQP(RNG.standard_normal(8), RNG.standard_normal(30), FACTOR)
SELECTION = so.SelectionQP(FACTOR + 2, RNG.random(30))
SDP = so.SandwichSDP(FACTOR[:, :4], np.ones(30), 1, lifted=False)


@pytest.mark.parametrize("qp", [ONE_CLASS, HINGE, SELECTION], ids=repr)
@pytest.mark.parametrize("solver", ["scs", "Osqp", "clarabel", "PIQP", "HiGHS", "direct", "auto"])
def test_all_solvers_agree_with_plain_cvxpy(qp, solver):
    solution = so.solve(qp, solver)
    assert solution.status.ok and solution.raw_status
    assert solution.objective == pytest.approx(qp.declare().solve("CLARABEL"), abs=1e-5)
    assert (solution.objective, solution.violation) == pytest.approx(
        qp.evaluate(solution.values), abs=1e-8
    )


@pytest.mark.parametrize("qp", [HINGE, SELECTION], ids=repr)
def test_closed_form_updates_reach_the_optimum(qp):
    assert so.solve(qp, "coordinate").objective == pytest.approx(
        so.solve(qp, "CLARABEL").objective, abs=1e-5
    )


@pytest.mark.parametrize("solver", [*BACKENDS, "direct", "coordinate"])
def test_duals_meet_the_kkt_conditions(solver):
    solution = so.solve(SELECTION, solver)
    assert solution.duals[0] @ SELECTION.signed_points == pytest.approx(solution["w"], abs=1e-4)


def test_a_refusal_names_the_cone_and_who_has_it():
    with pytest.raises(so.UnsupportedError, match="semidefinite.*CLARABEL, SCS"):
        so.solve(SDP, "OSQP")


def test_a_fast_solver_refuses_a_subclass():
    class Other(so.HingeQP):
        pass

    with pytest.raises(so.UnsupportedError, match="implements only"):
        so.solve(Other(HINGE.gradient, HINGE.offsets, HINGE.slopes), "direct")


def test_an_unknown_solver_lists_the_known():
    with pytest.raises(ValueError, match="CLARABEL.*'gurobbi'"):
        so.get_solver("gurobbi")


@pytest.mark.parametrize("solver", [*BACKENDS, "PIQP", "HIGHS", "direct", "auto"])
def test_an_iteration_cap_means_the_same_everywhere(solver):
    assert so.solve(ONE_CLASS, so.get_solver(solver, max_iter=2)).status == "MAX_ITER"


@pytest.mark.parametrize("solver", [*BACKENDS, "auto"])
def test_infeasible_means_the_same_everywhere(solver):
    solution = so.solve(so.SelectionQP(np.array([[1.0], [-1.0]]), np.ones(2)), solver)
    assert solution.status == "INFEASIBLE"
    with pytest.raises(KeyError, match="no point"):
        solution["w"]


def test_a_false_claim_is_judged_by_residuals():
    solution = so.solve(ONE_CLASS, Liar())
    assert (solution.status, solution.raw_status) == ("INACCURATE", "OPTIMAL")
    assert solution.objective > 0 and solution.violation > 0.5


def test_auto_falls_back_and_records_it(monkeypatch):
    broken = (np.full(30, np.nan), so.Status.FAILED, 0, ())
    monkeypatch.setattr(direct.Direct, "_run", lambda *_: broken)
    solution = so.solve(ONE_CLASS)
    assert solution.status.ok and solution.fallbacks == ("direct ended FAILED",)
    assert so.solve(ONE_CLASS, "direct").status == "FAILED"


def test_ctrl_c_inside_a_back_end_is_not_a_failure(monkeypatch):
    monkeypatch.setattr(backend, "_words", lambda _: "interrupted")
    with pytest.raises(KeyboardInterrupt):
        so.solve(SDP)


@pytest.mark.parametrize("name", BACKENDS)
def test_compiling_once_gives_the_same_answers(name):
    solver = so.get_solver(name)
    for shift in (0, 1, -2):
        qp = so.HingeQP(HINGE.gradient + shift, HINGE.offsets - shift, HINGE.slopes * (1 + shift))
        solution = so.solve(qp, solver)
        assert solution.objective == pytest.approx(so.solve(qp, "direct").objective, abs=1e-4)
        assert solution.compile_time > 0 and solution.solve_time > 0


def test_a_non_convex_subproblem_is_refused():
    @dataclass(frozen=True)
    class Concave(so.Subproblem):
        def declare(self):
            return cp.Problem(cp.Minimize(-cp.square(cp.Variable(name="x"))))

    with pytest.raises(so.UnsupportedError, match="Concave is not convex.*objective"):
        so.solve(Concave())
