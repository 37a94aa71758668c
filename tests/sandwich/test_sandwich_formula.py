"""The fast routes against the formula, and the formula replaced by a user's objective."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from samples import cloud
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import sandwich_opt as so

X, WEIGHTS = cloud(30) + 5, np.arange(30) % 4


def largest_entry(R):
    return cp.max(cp.abs(R))


def residuals(model):
    return X - model.inverse_transform(model.transform(X))


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (so.Sandwich(2), None),
        (so.Sandwich(0), None),
        (so.Sandwich(1, center=False, method="qcqp"), None),
        (so.Sandwich(1, nu=0.25, trim=0.1), WEIGHTS),
        (so.Sandwich(1, terms=[so.Penalty("l1", 1.0), so.Constraint(lambda W: W >= 0)]), None),
        (so.Sandwich(1, kernel="poly", degree=2, nu=0.2), None),
        (so.Sandwich(2, kernel="rbf", n_landmarks=8), None),
        (so.Slab(trim=0.1), None),
        (so.Slab(kernel="rbf", kernel_components=3), None),
    ],
    ids=lambda each: str(each) if hasattr(each, "fit") else "",
)
def test_a_fit_is_a_solution_of_its_formula(model, weights):
    fitted = model.set_params(n_init=4).fit(X, sample_weight=weights).result_.objective
    problem = model.problem(X, sample_weight=weights)
    assert problem.objective.value == pytest.approx(fitted, rel=1e-6)
    assert 0.99 * fitted <= problem.solve(tol=1e-5).objective <= fitted * (1 + 1e-6)


def test_before_a_fit_the_formula_starts_from_pca():
    model, pca = so.Sandwich(2), PCA(2).fit(X)
    worst = np.sum((X - pca.inverse_transform(pca.transform(X))) ** 2, axis=1).max()
    assert model.problem(X).objective.value == pytest.approx(worst)
    assert vars(model) == vars(so.Sandwich(2))


def test_the_formula_is_that_of_the_stored_model():
    def cauchy(R):
        return cp.sum(so.robust(cp.sum(cp.square(R), axis=1), "cauchy"))

    with pytest.warns(ConvergenceWarning):
        early = so.Sandwich(2, kernel="rbf", max_iter=3).fit(X)
    for model in (early, so.Sandwich(1, objective=cauchy).fit(X)):
        assert model.problem(X).objective.value == pytest.approx(model.result_.objective)


def test_the_sum_of_squares_is_pca():
    model = so.Sandwich(2, objective=cp.sum_squares, init=np.eye(4)[[1, 3]], tol=1e-9).fit(X)
    assert subspace_angles(model.components_.T, PCA(2).fit(X).components_.T).max() < 1e-3


def test_an_objective_leaves_an_estimator(tmp_path):
    steps = []
    model = so.Sandwich(2, objective=largest_entry, callback=steps.append, n_init=2).fit(X)
    worst = np.abs(residuals(model)).max()
    assert model.result_.objective == pytest.approx(worst) == model.problem(X).objective.value
    assert worst < np.abs(residuals(so.Sandwich(2).fit(X))).max()
    assert worst == pytest.approx(min(step.objective for step in steps))
    assert np.abs(steps[-1].point.split(X)[1]).max() == pytest.approx(steps[-1].objective)
    assert (model.predict(X) == 1).all() and 0 < model.outside_bound(X=X) < 0.2
    so.save(model, tmp_path / "m")
    for each in (model, loaded := so.load(tmp_path / "m")):
        assert np.array_equal(each.transform(X), model.transform(X))
        assert "custom objective" in each._repr_mimebundle_()["text/html"]
        for name in ("lower_bound_", "gap_"):
            with pytest.raises(AttributeError, match="built-in formula"):
                getattr(each, name)
        with pytest.raises(ValueError, match="held-out"):
            each.outside_bound()
    with pytest.raises(ValueError, match="largest_entry is code"):
        loaded.fit(X)
    with pytest.warns(ConvergenceWarning, match="MAX_ITER"):
        model.set_params(warm_start=True, n_init=1, max_iter=0).fit(X)
    assert model.result_.objective == pytest.approx(worst)


def test_an_objective_with_terms_kernels_and_the_workbench():
    model = so.Sandwich(1, objective=largest_entry, tol=1e-3)
    held = clone(model).set_params(terms=[so.Constraint(lambda W: W[0] == 0)]).fit(X)
    assert abs(held.components_[0, 0]) < 1e-6
    bent = so.Sandwich(1, kernel="poly", degree=2, objective=cp.sum_squares, tol=1e-3).fit(X)
    assert bent.result_.objective == pytest.approx(np.sum(bent.distance(X) ** 2))
    search = GridSearchCV(model, {"n_components": [0, 3]}, cv=2, error_score="raise").fit(X)
    assert search.best_params_ == {"n_components": 3}
    assert so.solve(so.record(model, X)[0]).status.ok
    assert so.compare(model, X, solvers=["OSQP"]).to_frame()["status"][0] == "CONVERGED"


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({"nu": 0.1, "method": "qcqp"}, None, "nu, method would be ignored"),
        ({"schedule": ()}, None, "schedule would be ignored"),
        ({}, WEIGHTS, "sample_weight would be ignored"),
        ({"objective": cp.abs}, None, "scalar CVXPY expression"),
        ({"objective": "l1"}, None, "objective must"),
        ({"terms": [so.Bound("l1", 0.5)], "max_iter": 5}, None, "No orthonormal directions"),
    ],
)
def test_what_an_objective_cannot_use_is_refused(settings, weights, message):
    with pytest.raises(ValueError, match=message):
        so.Sandwich(1, **{"objective": largest_entry} | settings).fit(X, sample_weight=weights)


def test_the_named_steps_can_be_taken_out_and_read():
    svm, qcqp = (so.record(so.Sandwich(2, method=m, n_init=1), X)[0] for m in ("saddle", "qcqp"))
    assert type(svm) is so.OneClassQP and r"\alpha^\top Q\alpha" in svm._repr_latex_()
    assert type(qcqp) is so.SandwichQCQP and r"\|R_i - \Delta" in qcqp._repr_latex_()
    assert "gram" in str(svm) and "residuals" in str(qcqp)
    alpha, found = so.solve(svm, "SCS")["alpha"], so.solve(qcqp, "CLARABEL")
    assert alpha @ svm.gram @ alpha - svm.scores @ alpha == pytest.approx(
        svm.declare().solve("CLARABEL"), abs=1e-4
    )
    moved = qcqp.residuals - qcqp.scores @ found["step"].T
    worst = np.sum(moved**2, axis=1).max() + qcqp.damping * np.sum(found["step"] ** 2)
    assert found.objective == pytest.approx(worst, abs=1e-5) and worst < 1


@pytest.mark.parametrize("kind", ["constraint", "bound"])
def test_a_bound_on_the_features_used_against_every_subset(kind):
    X = np.random.default_rng(0).standard_normal((30, 5)) * [1, 4, 1, 3, 2]
    X[:, 3] += X[:, 1]
    term = so.Bound(lambda W: so.nonzeros(W, axis=1), 2)
    if kind == "constraint":
        term = so.Constraint(lambda W: so.nonzeros(W, axis=1) <= 2)
    model = so.Sandwich(1, center=False, terms=[term]).fit(X)
    angles = np.linspace(0, np.pi, 2000)
    lengths = (X[:, pair] @ [np.cos(angles), np.sin(angles)] for pair in combinations(range(5), 2))
    best = min(np.max(np.sum(X**2, axis=1) - each.T**2, axis=1).min() for each in lengths)
    assert np.count_nonzero(model.components_) == 2 and model.lower_bound_ < model.thickness_
    assert model.thickness_ == pytest.approx(2 * np.sqrt(best), rel=1e-3)


def test_a_robust_term_has_the_same_scale_in_the_fit_and_in_its_formula():
    points = np.random.default_rng(0).exponential(size=(20, 3))
    term = so.Penalty(lambda W: cp.sum(so.robust(cp.square(W), "welsch")), 1.0)
    model = so.Sandwich(1, terms=[term], n_init=1).fit(points)
    assert model.problem(points).objective.value == pytest.approx(model.result_.objective)


def test_a_large_fit_with_a_bound_needs_few_primal_steps():
    points = np.random.default_rng(0).standard_normal((40, 51)) * np.geomspace(3, 0.1, 51)
    bound = so.Bound("l21", 5)
    model = so.Sandwich(4, terms=[bound], n_init=1, tol=1e-3).fit(points)
    assert model.result_.status == "CONVERGED" and bound.violation(model.components_.T) <= 1e-6
    assert sum(model.result_.solves.values()) < 15 and np.mean(model.components_ == 0) > 0.5
