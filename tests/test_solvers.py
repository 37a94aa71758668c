"""Every solver against the declarations, and the honesty of statuses."""

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions import ConeMatrixStuffing
from samples import BACKENDS, Lazy, Liar
from sklearn.exceptions import ConvergenceWarning

import sandwich_opt as so
from sandwich_opt._solvers import backend, base, certificates, conic, direct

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


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
@pytest.mark.parametrize("name", ["SCS", "OSQP"])
def test_ctrl_c_inside_a_back_end_is_not_a_failure(name):
    endless = so.get_solver(name, tol=1e-300, max_iter=10**9, time_limit=20)
    sender = subprocess.Popen(["sh", "-c", f"sleep 0.5; kill -INT {os.getpid()}"])
    with pytest.raises(KeyboardInterrupt), sender:
        so.solve(HINGE, endless)


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_solves_in_threads_leave_ctrl_c_and_the_warning_filters_alone():
    def solve(cap):
        return so.solve(HINGE, so.get_solver("OSQP", tol=1e-300, max_iter=cap))

    caught, filters = [], list(warnings.filters)
    before = signal.signal(signal.SIGINT, lambda *_: caught.append(True))
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(solve, [10_000, 30_000]))
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
    assert caught and warnings.filters == filters


@pytest.mark.parametrize("name", BACKENDS)
def test_compiling_once_gives_the_same_answers(name, monkeypatch):
    solver, compile_, compiled = so.get_solver(name), ConeMatrixStuffing.apply, []
    monkeypatch.setattr(ConeMatrixStuffing, "apply", lambda *a: compiled.append(1) or compile_(*a))
    for shift in (0, 1, -2):
        qp = so.HingeQP(HINGE.gradient + shift, HINGE.offsets - shift, HINGE.slopes * (1 + shift))
        solution = so.solve(qp, solver)
        assert solution.objective == pytest.approx(so.solve(qp, "direct").objective, abs=1e-4)
    assert len(compiled) == 1


@dataclass(frozen=True, eq=False, repr=False)
class Declared(so.Subproblem):
    problem: object

    def declare(self):
        return self.problem(cp.Variable(3, name="x"), cp.Variable((3, 3), symmetric=True, name="M"))


C = np.array([[2.0, 1, 0], [1, 3, 0.5], [0, 0.5, -1]])
KNOWN = {
    "LP": (lambda x, M: cp.Problem(cp.Maximize(3 - cp.norm1(x)), [cp.sum(x) == 2]), 1),
    "QP": (lambda x, M: cp.Problem(cp.Minimize(cp.sum_squares(x - 2)), [x <= 1]), 3),
    "SOC": (lambda x, M: cp.Problem(cp.Minimize(cp.sum(x)), [cp.norm(x) <= 1]), -np.sqrt(3)),
    "EXP": (lambda x, M: cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), [cp.sum(x) == 1]), np.log(3)),
    "PSD": (
        lambda x, M: cp.Problem(cp.Minimize(cp.trace(C @ M)), [M >> 0, cp.trace(M) == 1]),
        np.linalg.eigvalsh(C)[0],
    ),
}


@pytest.mark.parametrize("name", [*BACKENDS, "PIQP", "HIGHS", "SCIPY"])
@pytest.mark.parametrize("cone", KNOWN)
def test_a_convex_step_is_proved_optimal_or_refused_by_its_cone(cone, name):
    step, optimum = Declared(KNOWN[cone][0]), KNOWN[cone][1]
    if name in ("SCS", "CLARABEL") or cone == "LP" or (cone == "QP" and name != "SCIPY"):
        solution = so.solve(step, name)
        assert solution.status == "OPTIMAL" and solution.gap < 1e-6 > solution.dual_residual
        assert solution.objective == pytest.approx(optimum, abs=1e-6)
    else:
        with pytest.raises(so.UnsupportedError, match=cone):
            so.solve(step, name)


@pytest.mark.parametrize("cone", ["SOC", "EXP", "PSD"])
def test_duals_outside_their_cone_prove_nothing(cone):
    problem = Declared(KNOWN[cone][0]).declare()
    data, chain, inverse = problem.get_problem_data("CLARABEL", solver_opts={})
    raw = chain.solve_via_data(problem, data, False, False, {})
    y = np.array(raw.z)
    assert conic.in_dual_cone(y, data["dims"], "CLARABEL") == pytest.approx(y, abs=1e-8)
    assert conic.in_dual_cone(-y, data["dims"], "CLARABEL") != pytest.approx(-y, abs=0.1)


@pytest.mark.parametrize("qp", [ONE_CLASS, HINGE, SELECTION], ids=repr)
def test_optimal_is_one_standard_at_every_tolerance(qp):
    best = so.solve(qp, "direct")
    assert best.status == "OPTIMAL" and len(best.duals)
    for name in BACKENDS:
        found = [so.solve(qp, so.get_solver(name, tol=tol)) for tol in (1e-1, 1e-4, 1e-9, 1e-14)]
        proved = [each.status == "OPTIMAL" for each in found]
        assert proved == sorted(proved) and proved[-1] and not proved[0]
        for each in found[proved.index(True) :]:
            assert each.objective == pytest.approx(best.objective, rel=1e-5, abs=1e-5)


def infeasible(units):
    def problem(x, M):
        y = cp.multiply(units, x)
        rows = [1e3 * y[0] >= 1e3, y[1] >= y[0], y[0] + y[1] <= 1.5, cp.abs(y[2]) <= 4]
        return cp.Problem(cp.Minimize(cp.sum(y)), rows)

    return problem


def bounded(x, M):
    return cp.Problem(cp.Minimize(x[0]), [x == cp.Variable(3, nonneg=True, name="p"), x[1] <= -1])


CONIC = ["SCS", "CLARABEL"]
POINTLESS = [
    (infeasible(np.ones(3)), "INFEASIBLE", [*BACKENDS, "HIGHS", "PIQP", "auto"]),
    (infeasible(np.array([1e-3, 1, 1e3])), "INFEASIBLE", BACKENDS),
    (bounded, "INFEASIBLE", [*BACKENDS, "HIGHS"]),
    (lambda x, M: cp.Problem(cp.Minimize(x[0]), [cp.norm(x) <= 1, x[1] >= 2]), "INFEASIBLE", CONIC),
    (lambda x, M: cp.Problem(cp.Minimize(0), [M >> 0, cp.trace(M) <= -1]), "INFEASIBLE", CONIC),
    (lambda x, M: cp.Problem(cp.Minimize(0), [cp.exp(x) <= 1, x[0] >= 1]), "INFEASIBLE", CONIC),
    (lambda x, M: cp.Problem(cp.Minimize(x[0] ** 2 - x[1]), [x >= x[2]]), "UNBOUNDED", BACKENDS),
    (lambda x, M: cp.Problem(cp.Maximize(x[0]), [cp.norm(x[1:]) <= x[0]]), "UNBOUNDED", CONIC),
    (lambda x, M: cp.Problem(cp.Minimize(cp.trace(C @ M)), [M >> 0]), "UNBOUNDED", CONIC),
]


@pytest.mark.parametrize(("problem", "status", "names"), POINTLESS)
def test_a_true_certificate_is_accepted(problem, status, names):
    for name in names:
        solution = so.solve(Declared(problem), name)
        assert (solution.status, solution.certified) == (status, True), name


def test_a_false_certificate_is_not_accepted():
    def data(cost, rows):
        return cp.Problem(cp.Minimize(cost), rows).get_problem_data("SCS", solver_opts={})[0]

    x, times = cp.Variable(2), 1.7e9 + np.arange(3)
    line = data(0, [x[0] * times + x[1] == np.arange(3)])  # Aᵀy is 1e-9 of its terms
    far = data(cp.sum_squares(x), [x >= 1e9])
    for y in (np.array([1.0, 0, -1]), np.array([-1.0, 0, 1])):
        assert not certificates.is_farkas(line, y, "SCS")
    assert not certificates.is_farkas(far, np.full(2, 1e-9), "SCS")
    assert not certificates.is_ray(
        data(cp.sum_squares(x) / 1e12 - x[0], [x >= 0]), np.ones(2), "SCS"
    )
    assert not certificates.is_ray(data(-x[0], [x[0] / 1e12 <= 1]), np.ones(2), "SCS")
    assert not so.solve(Declared(infeasible(np.ones(3))), "SCIPY").certified  # it gives none


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.parametrize("name", ["SCS", "CLARABEL", "PIQP", "direct"])
def test_a_long_solve_gives_the_same_answer_apart(name, monkeypatch):
    monkeypatch.setattr(base, "_PACE", 0)
    solution = so.solve(ONE_CLASS, so.get_solver(name, time_limit=60))
    assert solution.objective == pytest.approx(so.solve(ONE_CLASS, name).objective)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.parametrize(("fault", "status"), [(time.sleep, "TIME_LIMIT"), (os._exit, "FAILED")])
def test_a_solver_that_hangs_or_dies_leaves_nothing(fault, status, monkeypatch):
    fork, children, threads = os.fork, [], threading.active_count()
    monkeypatch.setattr(os, "fork", lambda: children.append(fork()) or children[-1])
    monkeypatch.setattr(base, "_PACE", 0)
    monkeypatch.setattr(backend.Backend, "_call", lambda *_: fault(100))
    solver = so.get_solver("CLARABEL", time_limit=0.01 if status == "TIME_LIMIT" else 60)
    assert so.solve(HINGE, solver).status == status and threading.active_count() == threads
    with pytest.raises(ProcessLookupError):
        os.kill(children[0], 0)


@pytest.mark.parametrize(
    ("cost", "limit"),
    [
        (lambda x: cp.norm1(np.ones((3000, 3000)) @ cp.Variable((3000, 3))), "subproblem_entries"),
        (lambda x: cp.lambda_max(cp.Variable((101, 101))), "interior_psd_order"),
        (lambda x: sum(cp.lambda_max(cp.Variable((80, 80))) for _ in x), "interior_psd_order"),
    ],
)
def test_a_size_is_refused_before_it_is_compiled(cost, limit, monkeypatch):
    monkeypatch.delattr(ConeMatrixStuffing, "apply")
    with pytest.raises(so.UnsupportedError, match=limit):
        so.solve(Declared(lambda x, M: cp.Problem(cp.Minimize(cost(x)))), "CLARABEL")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", BACKENDS)
def test_a_solve_prints_nothing(name, capfd):
    def indefinite(x, M):
        cube = cp.sum_squares(cp.Variable((2, 2, 2), name="T"))
        return cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(1e3 * C)) + cube), [x <= 1])

    so.solve(Declared(indefinite), name)
    assert capfd.readouterr() == ("", "")


def test_a_cap_that_is_not_reached_changes_nothing():
    step = Declared(KNOWN["PSD"][0])
    free, capped = (
        so.solve(step, so.get_solver("CLARABEL", tol=1e-300, max_iter=cap)) for cap in (None, 1000)
    )
    assert free.raw_status == "AlmostSolved" and free.status == capped.status == "OPTIMAL"


@pytest.mark.parametrize(
    ("name", "option"),
    [("OSQP", "max_iters"), ("HIGHS", "timelimit"), ("SCS", "max_iter"), ("CLARABEL", "eps")],
)
def test_an_unknown_option_is_named(name, option):
    with pytest.raises(ValueError, match=f"{name} does not take the option {option}=5"):
        so.get_solver(name, options={option: 5})


def test_any_other_solver_names_the_cone_that_it_lacks():
    with pytest.raises(so.UnsupportedError, match="SCIPY.*quadratic objective"):
        so.LMNN(solver="SCIPY").fit(FACTOR, np.arange(30) % 2)


def test_cones_are_those_that_cvxpy_finds(monkeypatch):
    def least(formula):
        return Declared(lambda x, M: cp.Problem(cp.Minimize(formula(x, M)), [x >= 0.5]))

    osqp = so.get_solver("OSQP")
    assert "(EXP)" in osqp.refusal(least(lambda x, M: cp.sum(cp.xexp(cp.pos(x)))))
    whole = least(lambda x, M: cp.norm1(x - cp.Variable(3, integer=True, name="n") - 0.1) + x[0])
    assert "integer variables" in osqp.refusal(whole)
    assert so.solve(whole).objective == pytest.approx(0.9)
    monkeypatch.setattr(so.limits, "psd_order", 2)
    entropy = least(lambda x, M: -cp.von_neumann_entr(M))
    assert "psd_order" in so.get_solver("SCS").refusal(entropy)


def test_two_variables_with_one_name_are_refused():
    twice = Declared(lambda x, M: cp.Problem(cp.Minimize(cp.norm1(x - cp.Variable(name="x") - 2))))
    with pytest.raises(so.UnsupportedError, match="Two variables are named 'x'"):
        so.solve(twice, "CLARABEL")


@pytest.mark.parametrize("name", ["direct", "PIQP"])
@pytest.mark.parametrize("qp", [ONE_CLASS, HINGE, SELECTION], ids=repr)
def test_solvers_without_a_clock_keep_a_time_limit(qp, name):
    solution = so.solve(qp, so.get_solver(name, time_limit=1e-9))
    assert solution.status == "TIME_LIMIT" and solution.iterations <= 1
    assert so.solve(qp, so.get_solver(name, time_limit=60)).status == "OPTIMAL"


def test_a_failed_factorisation_is_a_failure():
    slopes = np.full((2, 2), 1e20)  # I + JᵀDJ is singular in floating point
    assert (
        so.solve(so.HingeQP(np.array([1.0, -1]), np.ones(2), slopes), "direct").status == "FAILED"
    )


@pytest.mark.parametrize("model", [so.LMNN(), so.Sandwich(2, n_init=1, method="qcqp")], ids=repr)
def test_a_fit_on_a_solver_that_does_nothing_has_stalled(model):
    with pytest.warns(ConvergenceWarning):
        model.set_params(solver=Lazy()).fit(FACTOR, np.arange(30) % 2)
    assert model.result_.status == "STALLED"


def test_a_non_convex_subproblem_is_refused():
    @dataclass(frozen=True)
    class Concave(so.Subproblem):
        def declare(self):
            return cp.Problem(cp.Minimize(-cp.square(cp.Variable(name="x"))))

    with pytest.raises(so.UnsupportedError, match="Concave is not convex.*objective"):
        so.solve(Concave())


def test_the_relaxation_refuses_points_that_are_not_lifted():
    with pytest.raises(ValueError, match="must end in a 1"):
        so.SandwichSDP(FACTOR[:, :4], np.ones(30), 1)
