"""Kernel sandwiches against scikit-learn's one-class SVM and the linear model."""

import numpy as np
import pytest
from samples import cloud
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import OneClassSVM

import sandwich_opt as so

X, NEW = cloud(80, 3), cloud(40, 3, seed=1)


def svm_scores(nu):
    svm = OneClassSVM(gamma=0.1, nu=nu, tol=1e-9).fit(X)
    alpha = svm.dual_coef_[0] / svm.dual_coef_.sum()
    return svm.score_samples(NEW) / svm.dual_coef_.sum(), alpha @ rbf_kernel(
        svm.support_vectors_, gamma=0.1
    ) @ alpha


def test_the_rbf_ball_is_the_one_class_svm():
    scores, size = svm_scores(0.2)
    model = so.Sandwich(0, kernel="rbf", gamma=0.1, nu=0.2).fit(X)
    assert model.distance(NEW) ** 2 == pytest.approx(1 - 2 * scores + size, abs=1e-3)


def test_the_rbf_line_through_the_origin_is_the_hard_one_class_svm():
    scores, size = svm_scores(1e-3)
    model = so.Sandwich(1, kernel="rbf", gamma=0.1, center=False).fit(X)
    assert model.distance(NEW) ** 2 == pytest.approx(1 - scores**2 / size, abs=1e-3)


def test_a_linear_kernel_is_the_linear_model():
    linear, kernel = so.Sandwich(1).fit(X), so.Sandwich(1, kernel=lambda a, b: a @ b.T).fit(X)
    assert kernel.distance(NEW) == pytest.approx(linear.distance(NEW), abs=5e-3)
    gram = so.Sandwich(1, kernel="precomputed").fit(X @ X.T)
    assert gram.distance(NEW @ X.T, np.sum(NEW**2, axis=1)) == pytest.approx(
        kernel.distance(NEW), abs=1e-5
    )
    with pytest.raises(ValueError, match="diagonal"):
        gram.distance(NEW @ X.T)


def test_only_support_points_are_kept():
    model = so.Sandwich(2, kernel="rbf").fit(X)
    assert np.array_equal(model.landmark_points_, X[model.support_]) and len(model.support_) < 40
    assert (model.predict(X) == 1).all() and model.lower_bound_ <= model.thickness_


def test_a_polynomial_slab_holds_a_circle():
    angles = np.linspace(0, 6, 40)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    model = so.Slab(kernel="poly", degree=2).fit(ring * (1 + 0.01 * np.sin(50 * angles))[:, None])
    assert (
        model.thickness_ < 0.05 and (model.predict(np.vstack([0.8 * ring, 1.2 * ring])) == -1).all()
    )


def test_landmarks_approximate_the_exact_model():
    points = cloud(500, 2)
    exact, rough = (
        so.Sandwich(2, kernel="rbf", nu=0.1, n_landmarks=m).fit(points) for m in (None, 100)
    )
    assert rough.result_.objective == pytest.approx(exact.result_.objective, rel=0.01)
    assert np.sum(rough.predict(points) < 0) <= 50


def test_a_float32_gram_matrix_fits():
    gram = rbf_kernel(cloud(300, 2).astype("float32"), gamma=0.001)
    model = so.Sandwich(2, kernel="precomputed").fit(gram)
    assert 0 < model.thickness_ < 0.3 and (model.predict(gram) == 1).all()


def test_an_indefinite_kernel_is_refused_with_its_eigenvalue():
    with pytest.raises(ValueError, match=r"eigenvalue -0\.2"):
        so.Sandwich(1, kernel="precomputed").fit(np.diag([1, 0.5, 0.3, -0.2]))


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
def test_a_kernel_of_two_rows_is_not_mistaken_for_one_of_matrices(rows):
    model = so.Sandwich(1, kernel=lambda x, y: (1 + np.dot(x, y) / 3) ** 2, n_init=1).fit(X[:3])
    named = so.Sandwich(1, kernel="poly", degree=2, gamma=1 / 3, n_init=1).fit(X[:3])
    assert model.distance(NEW[:rows]) == pytest.approx(named.distance(NEW[:rows]), rel=1e-4)


def test_cancellation_in_a_kernel_is_reported():
    model = so.Sandwich(0, kernel="poly", degree=2, gamma=1, coef0=0)
    with pytest.warns(ConvergenceWarning, match="precision is lost"):
        model.fit(np.c_[np.arange(1, 21), np.full(20, 1.7e9)])
    assert model.result_.status == "INACCURATE"


def test_a_precomputed_kernel_under_cross_validation():
    model = so.Sandwich(0, kernel="precomputed")
    scores = cross_val_score(model, rbf_kernel(X, gamma=0.1), cv=2)
    with pytest.warns(UserWarning, match="score does not compare across gamma"):
        named = cross_val_score(model.set_params(kernel="rbf", gamma=0.1), X, cv=2)
    assert scores == pytest.approx(named, rel=1e-4)


def test_contamination_sets_the_rate_of_false_alarms():
    known, held_out, new = np.split(cloud(4000, 8), [100, 1100])
    model = so.Sandwich("auto", kernel="rbf", contamination=0.1, tol=1e-2, n_init=1).fit(known)
    assert np.mean(model.distance(new) > model.thickness_ / 2) > 0.3
    assert 0.04 < np.mean(model.predict(new) < 0) < 0.16
    assert np.mean(model.predict(3 * new) < 0) > 0.9
    assert 0.035 < np.mean(model.calibrate(held_out, 0.05).predict(new) < 0) < 0.065
    assert np.sum(model.predict(held_out) < 0) == 1000 - np.ceil(0.95 * 1001)


def test_the_automatic_model_ignores_the_units():
    first, second = (so.Sandwich("auto", kernel="rbf", n_init=1).fit(u * X) for u in (1, 1e6))
    assert second.distance(1e6 * NEW) == pytest.approx(first.distance(NEW), abs=0.01)
