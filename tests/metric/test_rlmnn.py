"""RLMNN: learning, terms, robustness and use."""

import numpy as np
import pytest
from samples import BACKENDS, lit_sets, never_rises
from scipy.spatial.distance import cdist
from sklearn.base import clone

import sandwich_opt as so

SETS, Y = lit_sets()
NEW, NEW_Y = lit_sets(25, seed=1)
QUICK = {
    "n_components": 8,
    "subspace_dim": 2,
    "strength": 0.003,
    "whiten": 0,
    "classifier": "nearest",
}


def fit(**settings):
    return so.RLMNN(**QUICK | settings).fit(SETS, Y)


@pytest.mark.filterwarnings("ignore:The fit ended STALLED")  # as subgradient steps do
@pytest.mark.parametrize(
    "settings",
    [
        *({"solver": name} for name in BACKENDS),
        {"method": "conic", "tol": 0.02},
        {"search": "full"},
        {"method": "subgradient"},
        {"model": "pairwise"},
        {"model": "neighborhood"},
        {"loss": so.Loss("logistic", schedule=(9, 3, 1))},
        {"loss": {"entries": "logistic"}},
        {"loss": np.log1p},
    ],
    ids=str,
)
def test_every_variant_learns_and_descends(settings):
    model = fit(**settings, callback=(steps := []).append)
    least = 0.85 if settings == {"solver": "OSQP"} else 0.9  # its seeds score from 0.88 to 1
    assert model.score(NEW, NEW_Y) >= least and fit(strength=np.inf).score(NEW, NEW_Y) < 0.75
    assert never_rises(steps) and model.result_.status != "OPTIMAL"
    assert np.vdot(model.components_, model.init_components_) == pytest.approx(8)


def test_only_the_automatic_solver_begins_with_quasi_newton_steps():
    own, named = (fit(solver=solver, n_rounds=1) for solver in ("auto", "direct"))
    assert "L-BFGS" in {record.phase for record in own.result_.history}
    assert "L-BFGS" not in {record.phase for record in named.result_.history}
    assert 0 < own.result_.solves["direct"] < named.result_.solves["direct"] / 2
    assert own.problem(SETS, Y).objective.value == pytest.approx(own.result_.objective)


def test_cross_validation_moves_only_where_that_helps():
    model = so.RLMNN(8, 2, whiten=0).fit(SETS, Y)
    assert model.strength_ < np.inf and model.score(NEW, NEW_Y) >= 0.9
    assert np.inf in {row["strength"] for row in model.cv_results_}
    easy = so.RLMNN(4, 2).fit(SETS[:, :, :4], Y)
    assert easy.strength_ == np.inf and np.array_equal(easy.components_, easy.init_components_)


def test_algorithm_1_as_printed_only_shrinks_its_start():
    model = so.RLMNN.as_printed(6, 3, callback=(steps := []).append).fit(SETS, Y)
    assert np.array_equal(model.init_components_, np.eye(6, 16))
    assert np.linalg.norm(model.components_) < 1 and never_rises(steps)


#: What each regulariser is meant to lower, and a penalty and a bound that should.
JOBS = {
    "frobenius": (lambda P: np.sum(P**2) - 8, 0.05, 9.0),
    "l1": (np.count_nonzero, 0.01, 12.0),
    "l21": (lambda P: P.any(axis=1).sum(), 0.02, 8.03),
    "nuclear": (np.linalg.matrix_rank, 0.05, 6.0),
}


@pytest.mark.parametrize("name", JOBS)
def test_each_regulariser_does_its_job(name):
    measure, strength, limit = JOBS[name]
    free = measure(fit().components_.T)
    for term in (so.Penalty(name, strength), so.Bound(name, limit)):
        P = fit(terms=[term], tol=0.011).components_.T
        assert measure(P) < 0.85 * free
    assert term.value(P) <= limit * (1 + 1e-6)


@pytest.mark.filterwarnings("ignore:RLMNN. the map has collapsed")
@pytest.mark.parametrize("name", JOBS)
def test_the_least_bound_is_named_and_can_be_met(name):
    with pytest.raises(ValueError, match="least feasible value is") as refusal:
        fit(terms=[so.Bound(name, 1e-3)])
    bound = so.Bound(name, float(str(refusal.value).split("value is ")[1].split(",")[0]))
    assert bound.violation(fit(terms=[bound], tol=0.1).components_.T) <= 1e-6


def test_a_faint_trace_norm_leaves_the_objective_as_it_is():
    plain = fit(n_rounds=1)
    problem = clone(plain).set_params(terms=[so.Penalty("nuclear", 1e-12)]).problem(SETS, Y)
    P = plain.components_.T
    problem.variables()[0].value = P * np.sqrt(8) / np.linalg.norm(P)
    assert problem.objective.value == pytest.approx(plain.result_.objective)


def test_the_trace_norm_lowers_the_rank_and_distances_stay_right():
    models = [fit(terms=[so.Penalty("nuclear", each)], tol=0.011) for each in (1e-4, 0.02, 0.3)]
    ranks = [np.linalg.matrix_rank(model.components_) for model in models]
    assert ranks[0] > ranks[1] > ranks[2] > 2
    model = models[-1]
    images = so.Subspaces(2).fit_transform(SETS[:6]) @ model.components_.T
    projectors = (np.linalg.pinv(images) @ images).reshape(6, -1)
    assert model.pairwise_distances(SETS[:6]) == pytest.approx(
        cdist(projectors, projectors) / 2**0.5
    )
    problem = model.problem(SETS, Y)
    assert problem.objective.value == pytest.approx(model.result_.objective)
    assert np.sum(model.components_**2) == pytest.approx(8) and problem.constraints[0].value()


def test_l1_gives_exact_zeros_and_l21_drops_features():
    assert np.mean(fit(terms=[so.Penalty("l1", 0.01)], tol=0.011).components_ == 0) > 0.3
    dropped = ~fit(terms=[so.Penalty("l21", 0.02)]).components_.any(axis=0)
    assert dropped[10:].sum() >= 4 and not dropped[:4].all()


@pytest.mark.parametrize("search", ["basis", "full"])
def test_a_users_constraint_holds(search):
    model = so.RLMNN(
        3, 1, strength=0.01, terms=[so.Constraint(lambda P: P[4] == 0)], search=search, tol=0.02
    )
    model.fit(SETS[:20, :, :5], Y[:20])
    assert np.abs(model.components_[:, 4]).max() < 1e-6 < np.abs(model.init_components_[:, 4]).max()
    assert model.result_.objective < model.result_.earlier[0][0].objective


def test_noise_frames_are_distrusted():
    rng = np.random.default_rng(0)
    planes = rng.standard_normal((6, 2, 40))
    sets = rng.standard_normal((6, 30, 2)) @ planes + 0.05 * rng.standard_normal((6, 30, 40))
    sets[:, :3] = 8 * rng.standard_normal((6, 3, 40))
    truth = so.Subspaces(2).fit_transform(planes)
    robust, plain = (so.Subspaces(2, loss).fit_transform(sets) for loss in ("welsch", "squared"))
    assert np.sum((robust @ truth.mT) ** 2) > 11.9 and np.sum((plain @ truth.mT) ** 2) < 3
    weights = np.array(so.RLMNN(8, 2, 1, strength=np.inf).fit(sets, [0, 1] * 3).frame_weights_)
    assert weights[:, :3].max() < 0.01 and np.mean(weights[:, 3:] > 0.9) > 0.95


def test_wrong_labels_are_distrusted():
    sets, wrong = SETS[:, :, :4], Y.copy()
    wrong[:8] = (Y[:8] + [1, 1, 1, 1, 2, 2, 2, 2]) % 4
    robust, plain = (
        so.RLMNN(4, 2, loss=loss, classifier="nearest").fit(sets, wrong)
        for loss in ("welsch", "squared")
    )
    assert np.flatnonzero(robust.label_weights_ < 0.5).tolist() == list(range(8))
    assert robust.score(NEW[:, :, :4], NEW_Y) > plain.score(NEW[:, :, :4], NEW_Y) + 0.05


def test_embedding_retrieval_and_verification_use_one_distance():
    model = fit()
    distances = model.pairwise_distances(NEW, SETS)
    assert cdist(model.transform(NEW), model.transform(SETS)) == pytest.approx(distances)
    found, indices = model.kneighbors(NEW, 3)
    assert np.array_equal(indices, np.argsort(distances)[:, :3])
    assert found == pytest.approx(np.sort(distances)[:, :3])
    assert np.array_equal(model.predict(NEW), Y[indices[:, 0]])
    assert model.verify(NEW, NEW_Y).eer < fit(strength=np.inf).verify(NEW, NEW_Y).eer / 2


def test_the_kernel_rule_is_kernel_ridge_regression():
    from sklearn.kernel_ridge import KernelRidge

    from sandwich_opt._metric.recognition.rules import tune_kernel_rule
    from sandwich_opt._modeling.deadline import Deadline

    points = np.random.default_rng(0).standard_normal((20, 2))
    squares, labels = cdist(points, points) ** 2, (points[:, 0] > 0).astype(int)
    rule, ridge, left_out = tune_kernel_rule(squares, np.eye(2)[labels], np.ones(20), Deadline())
    oracle = KernelRidge(ridge, kernel="rbf", gamma=rule.gamma).fit(
        points[1:], np.eye(2)[labels[1:]]
    )
    assert left_out[0] == pytest.approx(oracle.predict(points[:1])[0])


def test_representations():
    frames = np.arange(10.0).reshape(5, 2)
    assert so.TimeLagged(2).transform([frames])[0][1].tolist() == [2, 3, 4, 5]
    image = np.arange(16.0).reshape(4, 4)
    assert so.ImagePatches((2, 2), 2).transform([image])[0][3].tolist() == [10, 11, 14, 15]
    clip = image + np.arange(3)[:, None, None]
    assert so.SpaceTimePatches((3, 1, 1), 1).transform([clip])[0].tolist() == [[-1, 0, 1]] * 16
    with pytest.raises(ValueError, match=r"X\[0\].*too small"):
        so.TimeLagged(9).transform([frames])
