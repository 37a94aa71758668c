"""The geometry and the objective of metric learning, against slow and obvious twins."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import lit_sets
from scipy.linalg import subspace_angles

import sandwich_opt as so
from sandwich_opt._metric.learning.gauges import Plane
from sandwich_opt._metric.learning.neighbors import pair_hinges, triplet_hinges
from sandwich_opt._metric.learning.objective import Objective
from sandwich_opt._metric.learning.printed import FrozenView
from sandwich_opt._metric.learning.proximal import by_thresholds
from sandwich_opt._metric.learning.subproblems import Proximal
from sandwich_opt._modeling.views import SubspaceView, VectorView, images_of

RNG = np.random.default_rng(0)
BASES = so.Subspaces(2).fit_transform(RNG.standard_normal((8, 3, 7)))
BASES[0, 1] = 0  # a set with one frame
MATRIX, MOVE = RNG.standard_normal((2, 7, 4))
TRIPLETS = np.array(list(permutations(range(8), 3)))[::7]
LOGISTIC = so.Loss("logistic", 0.05)
VIEWS = {
    "subspaces": SubspaceView,
    "entry weights": partial(SubspaceView, loss=LOGISTIC),
    "vectors": VectorView,
    "frozen": partial(FrozenView, earlier=SubspaceView(images_of(BASES, MOVE)), loss=LOGISTIC),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("pairwise", [False, True])
def test_derivatives_match_finite_differences(view, pairwise):
    data, trust = BASES[:, :1] if view == "vectors" else BASES, np.linspace(0.5, 1, 8)
    pairs = np.c_[TRIPLETS[:, :2], 1 - 2 * (TRIPLETS[:, 2] % 2)]
    hinges = pair_hinges(pairs, trust, 1.0) if pairwise else triplet_hinges(TRIPLETS, trust, 0.1)
    goal = Objective(data, VIEWS[view], hinges, 0.7, 0.5, so.Loss("cauchy", 1.0), Plane(MOVE), 0.3)
    ahead, here, behind = (goal.at(MATRIX + h * MOVE) for h in (1e-6, 0, -1e-6))
    assert np.vdot(here.gradient(), MOVE) == pytest.approx(
        (ahead.value - behind.value) / 2e-6, rel=1e-5
    )
    slopes = here.view.slopes(hinges.pairs, images_of(data, MOVE).reshape(8, 1, -1))[:, 0]
    assert slopes / 0.7 == pytest.approx(
        (ahead.distances - behind.distances) / 2e-6, rel=1e-4, abs=1e-6
    )


def test_the_conic_jacobian_matches_finite_differences():
    i, j = TRIPLETS[:, :2].T
    ahead, here, behind = (
        SubspaceView(images_of(BASES, MATRIX + h * MOVE)) for h in (1e-6, 0, -1e-6)
    )
    expected = (ahead.differences(i, j) - behind.differences(i, j)).reshape(len(i), -1) / 2e-6
    found = here.jacobians(i, j, images_of(BASES, MOVE).reshape(8, 1, -1))[:, 0]
    assert found * np.sqrt(2) == pytest.approx(expected, abs=1e-6)


def test_twelve_lines_in_the_plane_against_a_loop():
    angles, y = np.linspace(0, 2.9, 12) ** 1.03, np.array([0, 0, 0, 1, 0, 1, 1, 1, 2, 1, 2, 2])
    lines = np.c_[np.cos(angles), np.sin(angles)]
    model = so.RLMNN(2, 1, 2, n_impostors=None, loss="squared", strength=np.inf, init="identity")
    model.fit(lines, y)
    D, triplets = np.sin(angles[:, None] - angles) ** 2, []
    for i in range(12):
        mates = sorted((j for j in range(12) if j != i and y[j] == y[i]), key=lambda j: D[i, j])
        triplets += [(i, j, k) for j in mates[:2] for k in range(12) if y[k] != y[i]]
    D /= np.mean([D[pair] for pair in {tuple(sorted(t[:2])) for t in triplets}])
    slacks = np.array([1 + D[i, j] - D[i, k] for i, j, k in triplets])
    pulls = np.array([D[i, j] / np.sum(y != y[i]) for i, j, _ in triplets])
    assert sorted(map(tuple, model.triplets_)) == sorted(triplets)
    assert 0 < model.n_active_ == np.sum(slacks > 0) < len(triplets)
    assert model.result_.objective == pytest.approx(np.mean(pulls + 0.5 * np.maximum(slacks, 0)))
    assert model.triplet_loss(lines, y) == pytest.approx(model.result_.objective)


@given(seed=st.integers(0, 99), nearness=st.sampled_from([0, 1e-9, 1e-4, 1]))
def test_distances_are_principal_angles_whatever_the_basis(seed, nearness):
    rng = np.random.default_rng(seed)
    model = so.RLMNN(16, 3, strength=np.inf, init="identity").fit(*lit_sets(4))
    first = rng.standard_normal((3, 16))
    second = rng.standard_normal((3, 3)) @ (first + nearness * rng.standard_normal((3, 16)))
    expected = np.linalg.norm(np.sin(subspace_angles(first.T, second.T)))
    assert model.pairwise_distances([first], [second]).item() == pytest.approx(
        expected, rel=1e-3, abs=1e-11
    )
    assert model.pairwise_distances([np.eye(16)[:3]], [np.eye(16)[3:6]]) ** 2 == pytest.approx(3)


@pytest.mark.parametrize(
    "terms",
    [
        [so.Penalty("l1", 0.4)],
        [so.Bound("l21", 13.0)],
        [so.Bound("nuclear", 9.9), so.Penalty("frobenius", 0.1)],
        [so.Bound("l1", 19.0), so.Penalty("l21", 0.2)],
    ],
    ids=str,
)
def test_thresholds_solve_the_declared_proximal_step(terms):
    step = Proximal(MATRIX + MOVE, MATRIX, 1.0, tuple(terms))
    assert by_thresholds(step) == pytest.approx(so.solve(step, "CLARABEL")["matrix"], abs=2e-3)


def test_theorem_1_by_hand():
    bound = so.generalization_bound(
        12, 2, 1, strength=2, n_neighbors=1, n_impostors=2, delta=np.exp(-1)
    )
    phi = 2 * 38 / 1320 * (1 + 0.5 * 9)  # γG*/λ² = 2
    assert bound == pytest.approx(2 * 1.5 * 2 / 2 + 0.25 + np.sqrt(6) * phi)


def test_the_equal_error_rate_of_two_gaussians():
    same = np.arange(40_000) % 2 == 0
    curve = so.Verification.of(np.random.default_rng(0).standard_normal(40_000) + 2 * ~same, same)
    assert (curve.eer, curve.auc) == pytest.approx((0.1587, 0.9214), abs=0.005)


@pytest.mark.filterwarnings("ignore:The fit ended")
@pytest.mark.parametrize("model", [so.LMNN(), so.RLMNN(4, 1, strength=0.01)], ids=str)
def test_scs_solves_the_conic_step_to_six_digits(model):
    y = np.arange(120) % 3
    X = np.random.default_rng(0).standard_normal((120, 12)) + np.eye(12)[y]
    step = so.record(model.set_params(method="conic", max_iter=3), X, y)[-1]
    solution = so.solve(step, so.get_solver("SCS", tol=1e-6))
    x = solution["x"]
    bends = np.sum((step.roots @ x) ** 2, axis=1)
    hinges = np.maximum(step.offsets + step.slopes @ x + step.in_hinges @ bends, 0)
    by_hand = x @ x / 2 + step.gradient @ x + step.in_sum @ bends + hinges.sum()
    assert solution.status.ok and solution.iterations < 5000
    assert by_hand == pytest.approx(so.solve(step, "CLARABEL").objective, rel=1e-5)


def test_the_gradient_of_many_subspaces_is_the_sum_over_their_pairs():
    rng = np.random.default_rng(0)
    view = SubspaceView(rng.standard_normal((900, 3, 30)))  # summed in two blocks
    pairs, weights = rng.integers(900, size=(2000, 2)), rng.standard_normal(2000)
    assert np.allclose(view.gradient(pairs, weights), VectorView.gradient(view, pairs, weights))
