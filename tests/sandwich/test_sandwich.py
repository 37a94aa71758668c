"""The linear sandwich against independent oracles."""

from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import BACKENDS, WINE, cloud
from scipy.linalg import subspace_angles
from scipy.optimize import nnls
from scipy.spatial import ConvexHull
from scipy.stats import ortho_group
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import sandwich_opt as so
from sandwich_opt._modeling.linalg import orthonormalize
from sandwich_opt._sandwich.data.geometry import Cloud
from sandwich_opt._sandwich.data.margin import Margin
from sandwich_opt._sandwich.fitting.annealing import SoftMaximum

DATA = {
    "iris": datasets.load_iris().data,
    "wine": WINE,
    "cancer": scale(datasets.load_breast_cancer().data),
    "digits": datasets.load_digits().data,
}
# The best thickness and bound that an independent implementation found.
KNOWN = [
    ("iris", 1, 2.6649, 2.6649),
    ("iris", 2, 1.3646, 1.3079),
    ("iris", 3, 0.82209, 0.762),
    ("wine", 2, 7.6869, 7.5678),
    ("wine", 5, 4.6902, 4.612),
    ("wine", 12, 1.3397, 1.1317),
    ("cancer", 2, 16.469, 16.095),
    ("cancer", 10, 4.7755, 4.6731),
    ("digits", 2, 73.355, 71.379),
    ("digits", 10, 47.015, 46.377),
]


@pytest.mark.parametrize(("name", "k", "best", "bound"), KNOWN)
def test_defaults_reach_the_known_thickness_and_bound(name, k, best, bound):
    X, model = DATA[name], so.Sandwich(k, callback=(steps := []).append).fit(DATA[name])
    residuals = X - model.inverse_transform(model.transform(X))
    assert model.thickness_ == pytest.approx(2 * np.linalg.norm(residuals, axis=1).max())
    assert 0.99 * bound <= model.lower_bound_ <= model.thickness_ <= 1.005 * best
    assert model.result_.status == ("OPTIMAL" if best == bound else "CONVERGED")
    assert model.result_.objective == pytest.approx(min(step.objective for step in steps))
    assert (model.predict(X) == 1).all()


def test_a_gaussian_slab_is_thin_but_not_called_optimal():
    model = so.Slab().fit(np.random.default_rng(0).standard_normal((500, 10)))
    assert model.lower_bound_ < model.thickness_ <= 3.84
    assert model.result_.status == "CONVERGED" and model.gap_ > 0.01


@pytest.mark.parametrize(
    "settings",
    [{"solver": name} for name in BACKENDS] + [{"method": m} for m in ("qcqp", "selection")],
    ids=str,
)
def test_solvers_and_methods_agree(settings):
    model = so.Sandwich(2, **settings).fit(WINE)
    assert model.thickness_ == pytest.approx(7.6869, rel=0.01)
    assert model.result_.status.ok and settings.get("solver", "") in {"", *model.result_.solves}


def brute_force_line(X):
    """For unit vectors: the farthest from 0 of the convex hulls of all signings."""
    reach = 0
    for signs in product((1, -1), repeat=len(X) - 1):
        rows = np.vstack([(X * np.array([1, *signs])[:, None]).T, np.ones(len(X))])
        weights = nnls(rows, np.eye(len(rows))[-1])[0]
        reach = max(reach, np.linalg.norm(weights @ rows[:-1].T) / weights.sum())
    return 2 * np.sqrt(1 - reach**2)


def test_selection_finds_the_best_of_all_sign_patterns():
    found = []
    for seed in range(10):
        X = np.random.default_rng(seed).standard_normal((12, 5))
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        model, best = so.Sandwich(1, center=False, method="selection").fit(X), brute_force_line(X)
        assert model.lower_bound_ - 1e-9 <= best <= model.thickness_ + 1e-9
        found.append(model.thickness_ <= best * (1 + 1e-5))
    assert np.mean(found) >= 0.9


def hull_width(X):
    """Every normal that one edge (2-D) or two edges (3-D) of the hull define."""
    edges = {pair for facet in ConvexHull(X).simplices for pair in combinations(sorted(facet), 2)}
    edges = np.array([X[i] - X[j] for i, j in edges])
    normals = (
        edges[:, ::-1] * [1, -1]
        if X.shape[1] == 2
        else np.cross(edges[:, None], edges).reshape(-1, 3)
    )
    normals = normals[np.linalg.norm(normals, axis=1) > 1e-9]
    return np.min(np.ptp(X @ normals.T, axis=0) / np.linalg.norm(normals, axis=1))


@given(seed=st.integers(0, 999), size=st.sampled_from([2, 3]), n=st.integers(5, 40))
def test_slabs_in_2d_and_3d_are_exact(seed, size, n):
    X = np.random.default_rng(seed).standard_normal((n, size))
    model = so.Slab(n_init=1, schedule=()).fit(X)
    assert model.thickness_ == pytest.approx(hull_width(X), rel=2e-6)
    assert model.result_.status == "OPTIMAL"


@pytest.mark.parametrize(("seed", "center"), [(0, True), (1, True), (2, False)])
def test_branch_and_bound_finds_the_nearest_facet(seed, center):
    X = np.random.default_rng(seed).standard_normal((11, 6)) * [1, 1, 1, 2, 5, 50]
    body = (X[:, None] - X).reshape(-1, 6) if center else 2 * np.vstack([X, -X])
    width = -ConvexHull(body).equations[:, -1].max()
    model = so.Slab(method="exact", center=center, init=np.eye(6)[0]).fit(X)
    assert model.lower_bound_ <= width * (1 + 1e-9) and model.result_.status == "OPTIMAL"
    assert model.thickness_ == pytest.approx(width, rel=2e-6)


@pytest.mark.parametrize("steps", [20, 1000])
def test_the_moments_of_a_line_lie_between_the_sdp_and_the_optimum(steps):
    X = np.random.default_rng(4).standard_normal((12, 3))
    best = so.Sandwich(1, method="exact").fit(X).thickness_
    X = np.c_[X, X[:, 0] * 0] @ ortho_group.rvs(4, random_state=0) + 9
    model = so.Sandwich(1, certificate="moments", solver=so.get_solver("auto", max_iter=steps))
    bound = model.fit(X).lower_bound_
    assert so.Sandwich(1, certificate="sdp").fit(X).lower_bound_ < 0.99 * best
    assert bound <= best * (1 + 1e-7) and (steps < 100 or bound > 0.999 * best)


def test_a_tetrahedron_is_thinnest_from_edge_to_edge():
    X = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    assert so.Slab().fit(X).thickness_ == pytest.approx(2)


def test_the_exact_cylinder_beats_a_search_over_axes():
    X = np.random.default_rng(3).standard_normal((12, 3))
    model = so.Sandwich(1, method="exact", n_init=1, schedule=()).fit(X)
    assert model.result_.status == "OPTIMAL"
    assert model.thickness_ <= so.Sandwich(1, n_init=200).fit(X).thickness_ * (1 + 2e-6)


def test_no_directions_is_the_smallest_ball():
    X, center = cloud(), cp.Variable(4)
    radius = cp.Problem(cp.Minimize(cp.max(cp.norm(X - center[None], axis=1)))).solve(
        "CLARABEL", canon_backend="SCIPY"
    )
    model = so.Sandwich(0).fit(X)
    assert model.thickness_ == pytest.approx(2 * radius) and model.result_.status == "OPTIMAL"


@given(seed=st.integers(0, 99), k=st.integers(0, 3), unit=st.sampled_from([1e-8, 1, 1e9]))
def test_rotation_translation_and_scaling_commute_with_the_fit(seed, k, unit):
    X = cloud(30, seed=seed)
    moved = (X @ ortho_group.rvs(4, random_state=seed) + 1e5) * unit
    first, second = so.Sandwich(k).fit(X), so.Sandwich(k).fit(moved)
    assert second.thickness_ / unit == pytest.approx(first.thickness_, rel=1e-3)
    assert (second.predict(moved) == 1).all()


@pytest.mark.parametrize("nu", [0, 0.2])
def test_the_annealing_gradient_matches_finite_differences(nu):
    X, rng = cloud(), np.random.default_rng(1)
    soft = SoftMaximum(Cloud(X, 2, Margin(np.full(len(X), 1 / len(X)), nu)))
    flat, move = rng.standard_normal((2, 4, 3))
    flat[:, :2] = orthonormalize(flat[:, :2])
    move -= flat[:, :2] @ flat[:, :2].T @ move

    def at(length):
        moved = flat + length * move
        moved[:, :2] = orthonormalize(moved[:, :2])
        return soft(moved[None], 3.0)

    assert (at(1e-6)[0] - at(-1e-6)[0]) / 2e-6 == pytest.approx(
        -2 * np.sum(at(0)[1] * move), rel=1e-5
    )


def test_the_ascent_nears_the_best_weighted_pca_and_the_sdp_attains_it():
    X, alpha, scatter = DATA["iris"], cp.Variable(150), cp.Variable((4, 4), PSD=True)
    lifted = np.c_[X - X.mean(axis=0), np.ones(150)]
    # By a Schur complement, scatter lies below the weighted covariance.
    below = lifted.T @ cp.diag(alpha) @ lifted >> np.eye(5, 4) @ scatter @ np.eye(4, 5)
    smallest = cp.Maximize(cp.lambda_sum_smallest(scatter, 2))
    best = (
        2 * cp.Problem(smallest, [below, alpha >= 0, cp.sum(alpha) == 1]).solve("CLARABEL") ** 0.5
    )
    ascent, sdp = (so.Sandwich(2, certificate=c).fit(X).lower_bound_ for c in ("ascent", "sdp"))
    assert 0.995 * best < ascent < (1 - 1e-4) * best and sdp == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(("shape", "bias"), [((1000, 30), 0), ((300, 15), 0.84)])
def test_a_thin_direction_of_ordinary_variance_is_found(shape, bias):
    X = np.random.default_rng(0).normal(size=shape)
    X[:, 0] = np.sign(X[:, 0] + bias)
    model = so.Slab().fit(X @ ortho_group.rvs(shape[1], random_state=0))
    assert model.thickness_ == pytest.approx(2) and model.result_.status == "OPTIMAL"


def test_a_slab_that_is_filled_evenly_is_found():
    X = np.random.default_rng(1).normal(size=(1000, 30))
    X[:, 0] = np.random.default_rng(2).uniform(-1.73, 1.73, 1000)
    assert so.Slab().fit(X).thickness_ <= np.ptp(X[:, 0])


@pytest.mark.parametrize("steps", [5, 50, None])
def test_the_moment_bound_holds_however_inexact_the_solver(steps):
    X = np.random.default_rng(1).standard_normal((30, 3))
    model = so.Slab(method="saddle", certificate="moments", n_init=1, schedule=(), max_iter=1)
    with pytest.warns(ConvergenceWarning):
        model.set_params(solver=so.get_solver("SCS", max_iter=steps)).fit(X)
    assert model.lower_bound_ <= hull_width(X) < 0.999 * model.thickness_
    assert steps or model.lower_bound_ > 0.995 * hull_width(X)


@given(nu=st.floats(0.01, 0.6), n=st.integers(10, 120))
def test_at_most_nu_of_the_points_are_outside(nu, n):
    X = cloud(n)
    model = so.Sandwich(2, nu=nu, n_init=2).fit(X)
    assert np.sum(model.predict(X) < 0) == model.n_outside_ <= nu * n + 1e-6
    assert model.lower_bound_ <= 2 * np.sqrt(model.result_.objective) * (1 + 1e-9)


def test_weights_are_repeats():
    X, weights = cloud(40), np.random.default_rng(0).integers(0, 4, 40)
    weighted = so.Sandwich(1, nu=0.2).fit(X, sample_weight=weights)
    repeated = so.Sandwich(1, nu=0.2).fit(np.repeat(X, weights, axis=0))
    assert weighted.result_.objective == pytest.approx(repeated.result_.objective, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_trimming_recovers_a_subspace_that_others_miss(seed):
    rng = np.random.default_rng(seed)
    planted = ortho_group.rvs(8, random_state=seed)[:, :2]
    X = rng.standard_normal((400, 2)) @ planted.T + 0.02 * rng.standard_normal((400, 8))
    X[:20] = 12 * rng.standard_normal((20, 8))
    models = so.Sandwich(2, trim=0.05), so.Sandwich(2), PCA(2)
    trimmed, *others = (subspace_angles(m.fit(X).components_.T, planted).max() for m in models)
    assert trimmed < 0.03 and min(others) > 0.5
    assert models[0].lower_bound_ <= models[0].thickness_


def test_both_bounds_cover_the_true_outside_rate():
    rng, covered, bounds = np.random.default_rng(0), [], []
    for _ in range(40):
        train, held_out, fresh = (rng.standard_normal((n, 2)) * [3, 1] for n in (400, 400, 50_000))
        model = so.Slab(n_init=2).fit(train)
        bounds.append([model.outside_bound(0.1), model.outside_bound(0.1, held_out)])
        covered.append(np.mean(model.predict(fresh) < 0) <= np.array(bounds[-1]))
    assert (np.mean(covered, axis=0) >= 0.9).all() and np.max(bounds) < 0.1


def test_terms_shape_the_directions():
    plain = so.Sandwich(2).fit(WINE)
    sparse = so.Sandwich(2, terms=[so.Penalty("l1", 2.0)]).fit(WINE)
    assert np.sum(sparse.components_ == 0) >= 8 > np.sum(plain.components_ == 0)
    assert sparse.components_ @ sparse.components_.T == pytest.approx(np.eye(2), abs=1e-5)
    signed = so.Sandwich(1, terms=[so.Constraint(lambda W: W >= 0)]).fit(WINE)
    assert signed.components_.min() >= -1e-6 and signed.result_.status != "OPTIMAL"


def test_a_working_set_gives_the_answer_for_all_points():
    X = cloud(20_000, 5)
    model = so.Sandwich(2).fit(X)
    far = X[np.argsort(-model.distance(X))[:3000]]
    assert model.thickness_ == pytest.approx(2 * model.distance(X).max())
    assert model.thickness_ <= 1.005 * so.Sandwich(2).fit(far).thickness_
