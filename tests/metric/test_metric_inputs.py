"""Hard and bad inputs to metric learning, and its manners as scikit-learn estimators."""

import pickle
import tracemalloc

import numpy as np
import pytest
from samples import BACKENDS, Liar, lit_sets, never_rises
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import sandwich_opt as so

SETS, Y = lit_sets(6)
MODEL = so.RLMNN(8, 2, strength=0.01, whiten=0)
BOTH = pytest.mark.parametrize("model", [MODEL, so.LMNN()], ids=["RLMNN", "LMNN"])


@pytest.mark.parametrize(
    ("settings", "sets", "y", "message"),
    [
        ({}, [*SETS[:-1], np.full((2, 16), np.nan)], Y, r"X\[23\] contains NaN"),
        ({}, [*SETS[:-1], np.zeros((0, 16))], Y, r"X\[23\] is empty"),
        ({}, [*SETS[:-1], np.ones((3, 15))], Y, r"X\[23\] has 15 features"),
        ({}, [*SETS[:-1], np.ones(16)], Y, r"X\[23\] must be a 2-D"),
        ({}, [], [], "X is empty"),
        ({}, SETS, Y[1:], "y has 23 labels, but X has 24"),
        ({}, SETS, 0 * Y, "y has 1 class"),
        ({}, SETS, np.arange(24), "no class with two members"),
        ({}, SETS, [None, *Y[1:]], "y has no label at index 0"),
        ({"n_components": 17}, SETS, Y, "n_components.*16"),
        ({"subspace_dim": 8}, SETS, Y, "subspace_dim.*below n_components"),
        ({"loss": {"frame": "huber"}}, SETS, Y, "key of loss.*'frames'"),
        ({"method": "conic", "solver": "OSQP"}, SETS, Y, "second-order cone"),
        ({"strength": -1}, SETS, Y, "strength"),
    ],
)
def test_errors_name_the_argument_and_the_cause(settings, sets, y, message):
    with pytest.raises(ValueError, match=message):
        clone(MODEL).set_params(**settings).fit(sets, y)


@BOTH
def test_a_failed_fit_changes_nothing(model):
    model = clone(model).set_params(tol=0.05).fit(SETS[:, 0], Y)
    before = dict(vars(model))
    with pytest.raises(ValueError, match="no class with two members"):
        model.fit(SETS[:, 0, :9], np.arange(24))
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


@BOTH
def test_small_classes_get_fewer_targets_and_one_warning(model):
    y = np.repeat(["one", "three", "ten"], [1, 3, 10])
    with pytest.warns(UserWarning, match="Classes one, three have") as caught:
        triplets = clone(model).fit(SETS[:14, 0], y).triplets_
    assert len(caught) == 1 and (triplets[:, 0] != triplets[:, 1]).all()
    assert [len(set(triplets[triplets[:, 0] == i, 1])) for i in (0, 1, 4)] == [0, 2, 3]


@BOTH
def test_far_classes_have_no_active_triplet(model):
    y = np.arange(24) % 2
    model = clone(model).fit(1000 * np.eye(16)[y] + SETS[:, 0], y)
    assert np.isfinite(model.components_).all() and model.components_.any()
    assert model.n_active_ == 0 and "no triplet is active" in model.result_.notes


def test_weights_that_all_vanish():
    model = clone(MODEL).set_params(loss=so.Loss("tukey", 1e-12)).fit(SETS, Y)
    assert np.isfinite(model.components_).all() and "no triplet is active" in model.result_.notes


def test_a_short_set_gets_no_invented_direction():
    flat = np.outer([1, 2, 3], SETS[0, 0])
    assert so.Subspaces(2).fit_transform([flat])[0, 1].tolist() == [0] * 16
    model = clone(MODEL).fit([flat, SETS[1, :1], *SETS[2:]], Y)
    assert model.pairwise_distances([flat], [flat[:1]]) == pytest.approx(0, abs=1e-12)


@BOTH
def test_given_triplets_and_pairs(model):
    triplets = np.array([(i, i + 4, i + 1) for i in range(20)])
    assert np.array_equal(clone(model).fit(SETS[:, 0], triplets=triplets).triplets_, triplets)
    pairs = [(i, i + step, 1 if step == 4 else -1) for i in range(20) for step in (1, 4)]
    distances = clone(model).fit(SETS[:, 0], pairs=pairs).pairwise_distances(SETS[:, 0])
    assert np.diag(distances, 4).mean() < 0.7 * np.diag(distances, 1).mean()
    triplets[7, 2] = 24
    with pytest.raises(ValueError, match=r"triplets\[7\] = \[7, 11, 24\]"):
        clone(model).fit(SETS[:, 0], triplets=triplets)


def test_a_back_end_that_turns_bad_stalls_at_the_best_point():
    with pytest.warns(ConvergenceWarning, match="STALLED"):
        model = (
            clone(MODEL)
            .set_params(solver=Liar(honest=2), callback=(steps := []).append)
            .fit(SETS, Y)
        )
    assert never_rises(steps) and np.isfinite(model.components_).all()


@pytest.mark.parametrize(
    "limit",
    [
        {"max_iter": 2, "strength": "auto"},
        *({"solver": so.get_solver(s, max_iter=2)} for s in BACKENDS),
    ],
    ids=str,
)
def test_limits_give_a_valid_model(limit):
    with pytest.warns(ConvergenceWarning, match="MAX_ITER"):
        model = (
            clone(MODEL).set_params(n_rounds=1, callback=(steps := []).append, **limit).fit(SETS, Y)
        )
    assert model.predict(SETS).shape == Y.shape and never_rises(steps)


def test_a_warm_start_obeys_new_terms():
    model = so.RLMNN(4, 2, warm_start=True).fit(SETS[:, :, :4], Y)
    limit = 0.95 * np.abs(model.components_).sum()
    assert model.strength_ == np.inf
    model.set_params(terms=[so.Bound("l1", limit)]).fit(SETS[:, :, :4], Y)
    assert np.abs(model.components_).sum() <= limit * (1 + 1e-6)


def test_a_warm_start_is_never_worse():
    model = clone(MODEL).set_params(n_rounds=1, max_iter=2, loss="squared", warm_start=True)
    triplets = np.array([(i, i + 4, i + 1) for i in range(20)])
    with pytest.warns(ConvergenceWarning):
        before = model.fit(SETS, triplets=triplets).result_.objective
    after = model.set_params(max_iter=200).fit(SETS, triplets=triplets).result_
    assert after.objective < after.history[0].objective == pytest.approx(before)


@BOTH
@pytest.mark.parametrize("unit", [2.0**-24, 2.0**24], ids=["small", "large"])
def test_units_do_not_matter(model, unit):
    """These scale exactly. Mere round-off can lead a weak fit to another local minimum."""
    X = SETS[:, 0]
    first, second = (clone(model).fit(X * u, Y).pairwise_distances(X * u) for u in (1, unit))
    assert second == pytest.approx(first, abs=1e-6 * first.max())


@pytest.mark.parametrize("solver", BACKENDS)
def test_copies_predict_the_same(solver):
    model = clone(MODEL).set_params(solver=solver, tol=0.02).fit(SETS, Y)
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(SETS, Y)):
        assert copy.transform(SETS) == pytest.approx(model.transform(SETS))


def test_grid_search_on_ragged_sets():
    sets, y = lit_sets(20, frames=5)
    ragged = [frames[: 3 + i % 3] for i, frames in enumerate(sets)]
    pipeline = make_pipeline(so.TimeLagged(), clone(MODEL))
    search = GridSearchCV(
        pipeline, {"timelagged__lags": [1, 2]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(ragged, y).best_score_ > 0.7


def test_2000_subspaces_need_no_quadratic_memory():
    sets, y = lit_sets(500, size=400, frames=5)
    model = so.RLMNN(10, 5, strength=0.1, whiten=0, classifier="nearest", n_rounds=1, tol=0.05)
    tracemalloc.start()
    model.fit(sets, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * sets.nbytes  # one array of n×n×d×d would be 100 times the data


def test_a_full_space_step_that_cannot_fit_is_refused():
    with pytest.raises(so.TooLargeError, match="search='basis'"):
        so.RLMNN(30, 2, method="conic", search="full").fit(*lit_sets(size=576))


@BOTH
def test_a_map_whose_steps_cannot_fit_is_refused_with_their_size(model, monkeypatch):
    monkeypatch.setattr(so.limits, "kernel_entries", 3000)
    with pytest.raises(so.TooLargeError, match=r"step for a 16×\d+ map has size \d,\d{3}"):
        clone(model).fit(SETS[:, 0], Y)


NEED_ONE_COMPONENT = [
    "check_dont_overwrite_parameters",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_fit2d_predict1d",
]


def expected_failures(model):
    """The test below checks the reason."""
    reason = "it sets n_components=1, where all subspaces coincide"
    return dict.fromkeys(NEED_ONE_COMPONENT if isinstance(model, so.RLMNN) else [], reason)


class AtLeastTwoComponents(so.RLMNN):
    def __setattr__(self, name, value):
        super().__setattr__(name, 2 if (name, value) == ("n_components", 1) else value)


@pytest.mark.filterwarnings("ignore:AtLeastTwoComponents. the map has collapsed")
@pytest.mark.parametrize("name", NEED_ONE_COMPONENT)
def test_the_expected_failures_fail_only_for_their_reason(name):
    check = getattr(estimator_checks, name)
    with pytest.raises(ValueError, match="n_components must be an integer from 2"):
        check("RLMNN", so.RLMNN(strength=0.1, tol=0.05))
    check("RLMNN", AtLeastTwoComponents(strength=0.1, tol=0.5))


@pytest.mark.filterwarnings("ignore:Classes")
@parametrize_with_checks(
    [so.RLMNN(strength=0.1, tol=0.05), so.LMNN(n_rounds=1, tol=0.05)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
