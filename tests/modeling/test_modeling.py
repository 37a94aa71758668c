"""Terms, losses and subproblems."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sandwich_opt as so
from sandwich_opt._modeling.regularizers import REGULARIZERS

MATRIX = np.random.default_rng(0).standard_normal((6, 3))
LOSSES = ["squared", "huber", "cauchy", "welsch", "tukey", "logistic", np.log1p]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("frobenius", np.sum(MATRIX**2)),
        ("l1", np.abs(MATRIX).sum()),
        ("l21", np.linalg.norm(MATRIX, axis=1).sum()),
        ("nuclear", np.linalg.norm(MATRIX, "nuc")),
    ],
)
def test_regularizers_match_their_formulas(name, expected):
    term = so.Penalty(name, 1.0)
    assert term.value(MATRIX) == pytest.approx(expected)
    assert term.expression(cp.Constant(MATRIX)).value == pytest.approx(expected)


@pytest.mark.parametrize("name", REGULARIZERS)
def test_closed_forms_match_the_declaration(name):
    regularizer, P = REGULARIZERS[name], cp.Variable(MATRIX.shape)
    size, distance = regularizer.declare(P), cp.sum_squares(P - MATRIX) / 2
    cp.Problem(cp.Minimize(distance + 0.7 * size)).solve("CLARABEL")
    assert regularizer.shrink(MATRIX, 0.7) == pytest.approx(P.value, abs=1e-3)
    cp.Problem(cp.Minimize(distance), [size <= 2]).solve("CLARABEL")
    assert regularizer.project(MATRIX, 2) == pytest.approx(P.value, abs=1e-3)
    least = cp.Problem(cp.Minimize(size), [cp.sum(cp.multiply(P, MATRIX)) == 3]).solve("CLARABEL")
    assert regularizer.least(MATRIX, 3) == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("shape", LOSSES)
@given(cost=st.floats(0.01, 30), scale=st.floats(0.5, 5))
def test_a_weight_is_the_derivative_of_its_loss(shape, cost, scale):
    loss, costs = so.Loss(shape, scale), np.array([cost])
    slope = (loss(costs + 1e-6) - loss(costs - 1e-6)) / 2e-6
    assert loss.weight(costs) == pytest.approx(slope, abs=1e-4)


def test_the_logistic_weight_is_the_square_of_equation_14():
    eta, rho, errors = 0.8, 0.1, np.linspace(0, 3, 7)
    expected = np.exp(eta * rho - eta * errors**2) / (1 + np.exp(eta * rho - eta * errors**2))
    assert so.Loss("logistic", rho, sharpness=eta * rho).weight(errors**2) == pytest.approx(
        expected
    )


def test_a_scale_from_the_data_has_no_units():
    costs = np.arange(1.0, 20) ** 2
    assert so.Loss("tukey").weight(costs) == pytest.approx(so.Loss("tukey").weight(1e6 * costs))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: so.Penalty("l3", 1), "regularizer.*'l21'"),
        (lambda: so.Penalty("l1", -1), "strength"),
        (lambda: so.Bound("l1", np.nan), "limit"),
        (lambda: so.Loss("hubert"), "loss.*'huber'"),
        (lambda: so.Loss("huber", scale=0), "scale"),
    ],
)
def test_bad_terms_and_losses_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_subproblem_can_be_read_evaluated_copied_and_exported(tmp_path):
    qp = so.OneClassQP(np.eye(2), np.array([1.0, 0.0]), np.ones(2))
    assert qp.evaluate({"alpha": np.array([0.75, 0.25])}) == pytest.approx((-0.125, 0))
    assert qp.evaluate({"alpha": np.array([0.5, 0.0])})[1] == pytest.approx(0.5)
    assert "alpha" in str(qp) and r"\alpha" in qp._repr_latex_()
    assert so.solve(pickle.loads(pickle.dumps(qp)))["alpha"] == pytest.approx([0.75, 0.25])
    qp.export(tmp_path / "qp.npz", "osqp")
    with np.load(tmp_path / "qp.npz") as file:
        assert file["q"] == pytest.approx([-1, 0])
        assert json.loads(str(file["cones"]))["zero"] == 1
