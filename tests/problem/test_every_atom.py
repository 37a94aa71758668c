"""Every atom that CVXPY exports has CVXPY's value and the right derivatives, or is refused."""

import inspect
import warnings
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import expm

import sandwich_opt as so
from sandwich_opt._modeling.linalg import dense
from sandwich_opt._problem.graph.formula import Formula, Point, Written
from sandwich_opt._problem.step.curvature import derivatives
from sandwich_opt._problem.step.model import Multipliers

ATOMS = {
    name: each
    for module in (cp.nlp, cp.atoms)
    for name, each in vars(module).items()
    if (inspect.isclass(each) or inspect.isfunction(each))
    and each.__module__.startswith("cvxpy.atoms")
}
REFUSED = {"ceil", "floor", "sign", "length", "atan2", "dist_ratio", "condition_number"}
REFUSED |= {"gen_lambda_max", "pf_eigenvalue", "eye_minus_inv", "resolvent"}
INF = np.inf
SHAPES = [(), (3,), (3, 3), (2, 3, 3)]


def calls(u, v):
    """Ways in which an atom might be called. Those that CVXPY accepts are checked."""
    data = 1 + np.arange(u.size).reshape(u.shape) / 9
    seconds = [v, data, 2, 3, 0.5, -1, INF, "nuc", (u.size,), np.array([1.0, 2]), 2 * np.eye(3) + 1]
    yield from [((u,), {}), (([u, v],), {}), (([[u, v]],), {}), ((data, u), {}), ((u, v, v), {})]
    yield from [((u, second), {}) for second in seconds]
    yield from [((u[0], v), {}), ((u, v[0]), {}), ((u, cp.sum(v)), {})] if u.ndim else []
    yield from [((u, (3, 1), 0), {}), ((u, 0, 1), {}), ((u, [0], [1]), {}), ((u, 0.5, 2), {})]
    yield from [(("...,...->...", u, v), {}), ((u, cp.sum(v), [u == 1]), {})]
    for axis in range(u.ndim):
        yield from [(args, {"axis": axis}) for args in [(u,), (u, 2), ([u, v],)]]
    yield from [((u,), {"axis": (0, 2), "keepdims": True})]


def expressions(atom, shape):
    rng = np.random.default_rng(0)
    u, v = cp.Variable(shape), cp.Variable(shape)
    for each in (u, v):  # inside most domains
        value = rng.uniform(0.05, 0.2, shape)
        each.value = value + 0.5 * np.eye(3) if len(shape) > 1 else value
    name = atom.__name__.lower()
    is_spectral = any(word in name for word in ("lambda", "det", "inv", "neumann", "frac"))
    first, second = (
        (w + cp.transpose(w, (*range(w.ndim - 2), w.ndim - 1, w.ndim - 2))) / 2
        if is_spectral and w.ndim > 1
        else w
        for w in (u, v)
    )
    for args, keywords in calls(first, second):
        try:
            found = atom(*args, **keywords)
            is_usable = found.variables() and not found.is_complex() and found.size
            is_usable = is_usable and not ("power" in atom.__name__.lower() and args[-1] is INF)
            if (
                is_usable
                and np.shape(found.value) == found.shape
                and np.isfinite(found.value).all()
            ):
                yield found
        except Exception:  # not a way to call this atom
            continue


def check(expression, sense):
    rng = np.random.default_rng(1)
    total = cp.sum(cp.multiply(rng.uniform(1, 2, expression.shape), expression))
    written = Written(sense(total), [])
    formula, x = Formula(written), None
    x = formula.variables.pack({each: each.value for each in written.variables})
    move, none = rng.standard_normal(len(x)), Multipliers(np.zeros(formula.rows.size))

    def true(h):
        for variable, value in formula.variables.unpack(x + h * move).items():
            variable.value = value
        return formula.sign * float(total.value)

    point, slope = Point(formula, x), (true(1e-6) - true(-1e-6)) / 2e-6
    assert point.objective == pytest.approx(true(0), rel=1e-9, abs=1e-12)
    found = derivatives(point, none, np.zeros(0, dtype=int), [], "newton")
    for gradient in (point.gradient(), found.gradient):
        assert gradient @ move == pytest.approx(slope, rel=1e-5, abs=1e-6)
    if not any(
        node.cone.kind == "PSD" and hasattr(node, "face")
        for node in formula.nodes
        if getattr(node, "cone", None)
    ):
        ahead, behind = (Point(formula, x + h * move).gradient() for h in (1e-6, -1e-6))
        assert dense(found.hessian) @ move == pytest.approx(
            (ahead - behind) / 2e-6, rel=1e-3, abs=1e-4
        )


@pytest.mark.parametrize("name", sorted(ATOMS))
def test_an_atom_is_right_or_refused(name):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        found = [each for shape in SHAPES for each in expressions(ATOMS[name], shape)]
        for expression, sense in product(found, [cp.Minimize, cp.Maximize]):
            try:
                so.Problem(sense(cp.sum(expression)))
            except so.UnsupportedError:
                assert name in REFUSED
                continue
            check(expression, sense)
    if not found:
        pytest.skip("CVXPY cannot evaluate it on real variables")


ON_PAPER = {
    so.projector: lambda Z: Z @ np.linalg.pinv(Z),
    so.inv: np.linalg.inv,
    so.expm: expm,
    so.det: np.linalg.det,
    so.logabsdet: lambda A: np.log(np.abs(np.linalg.det(A))),
}


@pytest.mark.parametrize("atom", ON_PAPER)
def test_a_function_of_matrices_is_right_alone_in_a_stack_and_in_a_loop(atom):
    rng, width = np.random.default_rng(0), 2 if atom is so.projector else 3
    X, maps = cp.Variable((2, 3, width)), rng.standard_normal((4, 3, 3))
    X.value = rng.standard_normal(X.shape)
    assert atom(X).value == pytest.approx(ON_PAPER[atom](X.value))
    loop = sum(cp.square(atom(each @ X[0])) for each in maps)
    for expression in (atom(X[1]), atom(X), loop):
        check(expression, cp.Minimize)
    long, short = (sum(atom(each @ X[0]) for each in some) for some in (maps, maps[:2]))
    sizes = [len(Formula(Written(cp.Minimize(cp.sum(e)), [])).nodes) for e in (long, short)]
    assert sizes[0] == sizes[1]
    A, move = cp.Variable((3, width), value=X.value[0]), rng.standard_normal((3, width))
    change = ON_PAPER[atom](A.value + 1e-6 * move) - ON_PAPER[atom](A.value - 1e-6 * move)
    slopes = move.ravel("F") @ dense(np.atleast_2d(dense(atom(A).grad[A])))
    assert slopes == pytest.approx(np.ravel(change, "F") / 2e-6, rel=1e-5, abs=1e-7)
    with pytest.raises(ValueError, match="shape"):
        atom(cp.Variable((2, 3)))


def test_a_determinant_has_slopes_at_a_singular_matrix():
    check(so.det(cp.Variable((3, 3), value=np.arange(9.0).reshape(3, 3))), cp.Minimize)


@pytest.mark.parametrize("factor", [1, 2j, 0.5 - 1j])
def test_exp_takes_phases(factor):
    x = cp.Variable(3, value=np.array([0.3, -1.0, 2.0]))
    assert so.exp(factor * x).value == pytest.approx(np.exp(factor * x.value))
    check(cp.square(cp.abs(np.array([[1, 2j, 1 - 1j]]) @ so.exp(factor * x) - 1)), cp.Minimize)


def test_general_matrices_are_solved_for():
    A, target = cp.Variable((2, 2)), np.array([[0.3, -1.0], [0.8, 0.1]])
    for atom in (so.inv, so.expm):
        A.value = np.array([[0.5, -0.5], [0.5, 0.5]])
        so.Problem(cp.Minimize(cp.sum_squares(atom(A) - ON_PAPER[atom](target)))).solve()
        assert A.value == pytest.approx(target, abs=1e-6)
    A.value = np.diag([1.0, -2.0])  # the least point is a reflection
    assert so.Problem(cp.Minimize(cp.sum_squares(A) / 2 - so.logabsdet(A))).solve().status.ok
    assert A.value.T @ A.value == pytest.approx(np.eye(2), abs=1e-5)


@pytest.mark.parametrize("name", ["tanh", "sinh", "asinh", "atanh"])
def test_a_smooth_atom_is_solved(name):
    x = cp.Variable(2)
    so.Problem(cp.Minimize(cp.sum_squares(getattr(cp.nlp, name)(x) - 0.3))).solve()
    assert getattr(np, name)(x.value) == pytest.approx(0.3)


def test_kinks_and_spectra_are_solved_in_either_sense():
    x, X = cp.Variable(3), cp.Variable((2, 2), symmetric=True)
    running = so.Problem(cp.Maximize(cp.sum(cp.cummax(x))), [cp.abs(x) <= 1]).solve(n_init=4)
    assert running.objective == pytest.approx(3)
    for sense, expected in [
        (cp.Maximize, np.log(2)),
        (cp.Minimize, -0.9 * np.log(0.9) - 0.1 * np.log(0.1)),
    ]:
        problem = so.Problem(
            sense(cp.von_neumann_entr(X)), [cp.trace(X) == 1, X >> 0.1 * np.eye(2)]
        )
        assert problem.solve().objective == pytest.approx(expected, rel=1e-5)
    M = cp.Variable((2, 2))
    sorted_ = so.Problem(cp.Maximize(cp.dotsort(M, np.array([[3.0, 4]]))), [cp.norm(M, "fro") <= 1])
    assert sorted_.solve().objective == pytest.approx(5)
