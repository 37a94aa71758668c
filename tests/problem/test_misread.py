"""A formula means what it means on paper, or to CVXPY, or it is refused."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import sandwich_opt as so
from sandwich_opt._problem.graph.formula import Formula, Point, Written

C = np.array([[2, 1j], [-1j, 2]])
Z = np.array([[1 + 2j, 3 - 1j], [0.5j, 2]])
T = np.array([[0, 0.9], [0, 0]])


def harmless():
    """A non-convex term whose least value is 0."""
    return (cp.Variable(value=1.3) ** 2 - 1) ** 2


def solved(cost, constraints=(), **keywords):
    result = so.Problem(cp.Minimize(cost), constraints, **keywords).solve()
    assert result.status.ok
    return result.objective


def test_a_skewness_term_is_as_on_paper():
    R, w = np.random.default_rng(0).standard_normal((40, 3)), cp.Variable(3)
    solved(cp.sum_squares(R @ w) / 40 - cp.mean((R @ w) ** 3) / 9, [cp.sum(w) == 1, w >= 0])
    returns = R @ w.value
    slopes = (2 * returns - returns**2 / 3) @ R
    assert returns.min() < 0 and slopes == pytest.approx(slopes.mean(), rel=1e-5)


def test_powers_follow_cvxpy_only_in_a_dcp_formula():
    x = cp.Variable(value=-0.5)
    assert solved(x**3 + harmless(), [x >= -1]) == pytest.approx(-1)
    assert solved(x**3, [x >= -1], real_powers=True) == pytest.approx(-1)
    with pytest.warns(UserWarning, match="real_powers"):
        assert solved(x**3, [x >= -1]) == pytest.approx(0, abs=1e-6)
    W = so.UnitRows((1, 2))  # convex to CVXPY, which does not see the manifold
    W.value = np.array([[-0.96, 0.28]])
    assert solved(cp.sum(W**3)) == pytest.approx(-1)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_quadratic_form_is_classed_without_an_eigenvalue_search(kind, monkeypatch):
    monkeypatch.delattr(cp.Constant, "is_psd")
    points = np.linspace(0, 1, 60)
    gram, x = np.exp(-(np.subtract.outer(points, points) ** 2)), cp.Variable(60)
    for matrix, sign, is_dcp in [(gram, 1, True), (-gram, -1, True), (gram - 0.9, 1, False)]:
        goal = cp.Minimize(sign * cp.quad_form(x, kind(matrix)) + x[0] ** 3)
        assert Formula(Written(goal, [])).has_real_powers != is_dcp


@pytest.mark.parametrize("real_powers", [None, True, False])
def test_inverses_of_positive_numbers_keep_their_domain(real_powers):
    x = cp.Variable(2, value=[-3.0, -3.0])
    cost = cp.sum_squares(x + 3) + harmless()
    assert solved(cost, [cp.inv_pos(x) <= 1], real_powers=real_powers) == pytest.approx(32)
    x.value = np.array([-3.0, -3.0])
    assert solved(cost, [cp.inv_prod(x) <= 1], real_powers=real_powers) == pytest.approx(32)
    x.value = np.array([-2.0, -2.0])
    assert solved(cost, [1 / x <= 1], real_powers=real_powers) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "term",
    [
        lambda W: -cp.log_det(np.eye(2) - cp.square(W)),
        cp.tr_inv,
        lambda W: cp.matrix_frac(np.ones(2), W @ W),
        lambda W: cp.von_neumann_entr(cp.symmetric_wrap(W)),
    ],
)
def test_a_matrix_is_not_made_symmetric_in_silence(term):
    W = cp.Variable((2, 2))
    with pytest.raises(so.UnsupportedError, match="not symmetric"):
        solved(cp.sum_squares(W - T) + term(W))


def test_a_matrix_that_is_singular_to_round_off_has_no_value():
    L, units = np.random.default_rng(0).standard_normal((20, 4, 3)), np.logspace(-9, 0, 4)
    S, u = cp.Variable((4, 4), symmetric=True), np.ones(4)
    for atom in (cp.log_det(S), cp.matrix_frac(u, S)):
        formula = Formula(Written(cp.Minimize(atom), []))
        for gram in L @ L.mT:
            assert not Point(formula, formula.variables.pack({S: gram})).is_finite
        S.value = (gram + np.eye(4)) * np.outer(units, units)  # units do not make it singular
        point = Point(formula, formula.variables.pack({S: S.value}))
        assert point.objective == pytest.approx(atom.value)


def complex_cone():
    z, t = cp.Variable((2, 2), complex=True), cp.Variable(2)
    return cp.sum(t) + cp.sum_squares(z - Z), [cp.SOC(t, z)]


def nearest(**kind):
    return lambda: (cp.sum_squares(cp.Variable((2, 2), **kind) - Z), [])


def complex_fraction():
    z = cp.Variable(2, complex=True)
    return cp.matrix_frac(z, cp.Constant(C.real)) + cp.sum_squares(z - Z[0]), []


def entropy():
    H = cp.Variable((2, 2), hermitian=True)
    return cp.real(cp.trace(C @ H)) - cp.von_neumann_entr(H), [cp.trace(H) == 1]


def ellipse():
    A, corners = cp.Variable((2, 2)), np.array([[2.0, 1, 0], [1, -1, 3]])
    return -cp.log_det((A + A.T) / 2), [cp.norm(A @ corners, axis=0) <= 1]


def one_row():
    X = cp.Variable((1, 3))
    return cp.tv(X) + cp.sum_squares(X - np.array([[1, 5, 2]])), []


def empty_slices():
    x = cp.Variable(3)
    nothing = cp.norm(x[3:] - 1) + cp.sum(cp.exp(x[3:])) + np.ones(0) @ x[:0]
    return nothing + cp.sum_squares(cp.hstack([x[3:], x - 1, x])), []


def sparse_number():
    x = cp.Variable(3)
    return cp.sum_squares(x - sparse.csr_array([[2.0]])) + cp.sum_squares(x), []


def imaginary_round_off():
    rng, H = np.random.default_rng(0), cp.Variable((3, 3), hermitian=True)
    root = rng.standard_normal((3, 3)) + 1j * rng.standard_normal((3, 3))
    return cp.real(H[0, 1]), [cp.trace((root @ root.conj().T + np.eye(3)) @ H) == 1, H >> 0]


AS_IN_CVXPY = [complex_cone, complex_fraction, entropy, ellipse, one_row, empty_slices]
AS_IN_CVXPY += [sparse_number, imaginary_round_off, nearest(complex=True, symmetric=True)]


@pytest.mark.parametrize("make", AS_IN_CVXPY)
def test_the_answer_is_that_of_cvxpy(make):
    cost, constraints = make()
    expected = cp.Problem(cp.Minimize(cost), constraints).solve("CLARABEL").real
    for extra in (0, harmless()):
        cost, constraints = make()
        assert solved(cost + extra, constraints) == pytest.approx(expected, abs=1e-6)


def test_a_complex_semidefinite_variable():
    values = np.linalg.eigvalsh(hermitian := (Z + Z.conj().T) / 2)
    expected = np.linalg.norm(Z - hermitian) ** 2 + np.sum(values.clip(max=0) ** 2)
    for extra in (harmless(), 0):
        assert solved(nearest(complex=True, PSD=True)()[0] + extra) == pytest.approx(expected)


def test_the_duals_of_complex_cones_make_the_lagrangian_stationary():
    H, z, t = cp.Variable((2, 2), hermitian=True), cp.Variable(2, complex=True), cp.Variable()
    cones = [H >> C, cp.SOC(t, z)]
    solved(cp.real(cp.trace(C @ H)) + t + cp.sum_squares(z - Z[0]) + harmless(), cones)
    assert cones[0].dual_value == pytest.approx(C, abs=1e-5)
    assert np.ravel(cones[1].dual_value[1]) == pytest.approx(2 * (z.value - Z[0]), abs=1e-5)


@pytest.mark.parametrize(
    "target",
    [
        [-3, -3, 1],
        [1, 1, 1],
        [-1, 2, -1],
    ],
)
def test_the_dual_of_the_exponential_cone_has_every_multiplier(target):
    v = cp.Variable(3)
    cone = cp.ExpCone(v[0], v[1], v[2])
    solved(cp.sum_squares(v - np.array(target)) + harmless(), [cone])
    assert np.ravel(cone.dual_value) == pytest.approx(2 * (v.value - target), abs=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_infeasible_lp_on_a_solver_of_lps_alone():
    x = cp.Variable(3)
    problem = so.Problem(cp.Minimize(cp.sum(x)), [x >= 1, cp.sum(x) <= 0])
    assert problem.solve("SCIPY").status == "INFEASIBLE"
