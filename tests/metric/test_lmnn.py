"""LMNN against the semidefinite program, written out in full."""

import cvxpy as cp
import numpy as np
import pytest
from samples import never_rises
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sandwich_opt as so

X, Y = (part[::4] for part in load_iris(return_X_y=True))
X = X + 0.01 * np.random.default_rng(0).standard_normal(X.shape)  # no ties among neighbours


def equation_1(M):
    """Divided by the number of target pairs. M may be an array or a variable."""
    differences = (X[:, None] - X).reshape(-1, 4)
    D, total = (
        cp.reshape(cp.sum(cp.multiply(differences @ M, differences), axis=1), (len(X),) * 2, "C"),
        0,
    )
    for i, row in enumerate(cdist(X, X)):
        for j in np.argsort(np.where(Y[i] == Y, row, np.inf))[1:3]:
            total += D[i, j] + cp.sum(cp.pos(1 + D[i, j] - D[i, Y[i] != Y]))
    return total / (2 * len(X))


@pytest.fixture(scope="module")
def optimum():
    M = cp.Variable((4, 4), PSD=True)
    return cp.Problem(cp.Minimize(equation_1(M) + 0.05 * cp.trace(M))).solve("CLARABEL")


@pytest.mark.parametrize(
    ("settings", "gap"),
    [
        ({"method": "sdp"}, 1e-4),
        ({"method": "sdp", "solver": "SCS"}, 1e-3),
        ({}, 0.02),
        ({"method": "conic", "search": "full"}, 0.02),
        ({"method": "subgradient"}, 0.3),
    ],
    ids=str,
)
def test_every_method_nears_the_sdp_optimum(optimum, settings, gap):
    model = so.LMNN(n_neighbors=2, terms=[so.Penalty("frobenius", 0.05)], **settings)
    M = model.set_params(callback=(steps := []).append).fit(X, Y).get_mahalanobis_matrix()
    reached = equation_1(M).value + 0.05 * np.trace(M)
    assert optimum * (1 - 1e-6) <= reached <= optimum * (1 + gap)
    assert model.result_.objective == pytest.approx(reached, rel=1e-3) and never_rises(steps)
    assert np.isfinite(model.pairwise_distances(X)).all()


@pytest.mark.parametrize("method", ["qp", "sdp"])
def test_every_impostor_counts_when_most_margins_are_broken(method):
    model = so.LMNN(n_neighbors=2, terms=[so.Bound("frobenius", 0.1)], method=method).fit(X, Y)
    assert model.result_.objective == pytest.approx(
        equation_1(model.get_mahalanobis_matrix()).value, rel=1e-3
    )


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_an_infeasible_start_is_never_returned():
    with pytest.raises(ValueError, match="before it met the terms"):
        so.LMNN(method="sdp", max_iter=0, terms=[so.Bound("frobenius", 0.1)]).fit(X, Y)


def test_terms_on_the_metric():
    model = so.LMNN(method="sdp", metric_terms=[so.Bound("l1", 1.0)]).fit(X, Y)
    assert np.abs(model.get_mahalanobis_matrix()).sum() == pytest.approx(1, abs=1e-4)
    with pytest.raises(ValueError, match="metric_terms"):
        so.LMNN(method="sdp", terms=[so.Penalty("l1", 1)]).fit(X, Y)


def test_it_rescues_unscaled_wine():
    data = load_wine(return_X_y=True)
    learned = cross_val_score(make_pipeline(so.LMNN(), KNeighborsClassifier(3)), *data, cv=3)
    assert (
        learned.mean() > 0.92 > 0.75 > cross_val_score(KNeighborsClassifier(3), *data, cv=3).mean()
    )


def test_metric_learns_interface():
    model = so.LMNN(n_components=2, n_neighbors=2, learn_rate=1e-6).fit(X, Y)
    assert model.transform(X) == pytest.approx(X @ model.components_.T)
    expected = cdist(X[:1], X[1:2], "mahalanobis", VI=model.get_mahalanobis_matrix()).item()
    assert model.get_metric()(X[0], X[1]) == pytest.approx(expected)
    assert model.pair_distance([X[:2]]) == pytest.approx([expected])


@pytest.mark.parametrize(
    "settings", [{"terms": [so.Penalty("frobenius", 0.1)]}, {"method": "sdp"}], ids=str
)
def test_wide_data_are_fitted_in_their_own_coordinates(settings):
    rng, y = np.random.default_rng(0), np.arange(12) % 3
    own = rng.standard_normal((12, 5)) + y[:, None]
    wide = own @ np.linalg.qr(rng.standard_normal((300, 5)))[0].T
    small, large = (so.LMNN(n_neighbors=2, **settings).fit(each, y) for each in (own, wide))
    assert large.components_.shape == (300, 300)
    assert large.result_.objective == pytest.approx(small.result_.objective, rel=0.01)
    assert large.problem(wide, y).objective.value == pytest.approx(large.result_.objective)
