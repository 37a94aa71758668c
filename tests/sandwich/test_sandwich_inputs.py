"""Hard and bad inputs to the sandwich, and its manners as a scikit-learn estimator."""

import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from samples import BACKENDS, WINE, Liar, cloud, ctrl_c_inside, never_rises
from scipy.stats import ortho_group
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import sandwich_opt as so

X = cloud()


def spoilt(value):
    bad = X.copy()
    bad[3, 1] = value
    return bad


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, spoilt(np.nan), r"X contains NaN at index \[3, 1\]"),
        ({}, spoilt(np.inf), "X contains infinity"),
        ({}, np.zeros((0, 3)), "X is empty"),
        ({}, X[:, 0], "Expected 2D array"),
        ({}, np.ma.masked_greater(X, 2), "X has masked"),
        ({"n_components": 4}, X, "n_components.*0 to 3"),
        ({"nu": 1}, X, "nu must"),
        ({"method": "fast"}, X, "method.*'saddle'"),
        ({"init": np.ones((2, 4))}, X, "init are not independent"),
        ({"terms": ["l1"]}, X, "terms must"),
        ({"method": "qcqp", "solver": "OSQP"}, X, "second-order cone.*CLARABEL"),
        ({"method": "exact", "nu": 0.1}, X, "exact.*nu=0"),
        ({"terms": [so.Bound("l1", 0.5)]}, X, "Bound"),
    ],
)
def test_errors_name_the_argument_and_the_cause(settings, data, message):
    with pytest.raises(ValueError, match=message):
        so.Sandwich(**settings).fit(data)


@pytest.mark.parametrize(
    "data",
    [np.ones((1, 3)), np.ones((9, 3)), cloud(3, 20), np.c_[cloud(20, 2), np.ones(20)]],
    ids=["one point", "duplicates", "wide", "constant column"],
)
@pytest.mark.parametrize(
    "model", [so.Sandwich(2), so.Slab(), so.Sandwich(2, method="selection")], ids=str
)
def test_degenerate_data_has_no_thickness(data, model):
    model = clone(model).fit(data)
    assert model.thickness_ < 1e-12 and model.result_.status == "OPTIMAL"
    assert (model.predict(data) == 1).all()


@pytest.mark.parametrize("solver", [*BACKENDS, "auto"])
def test_a_thin_slab_far_from_the_origin(solver):
    flat = np.random.default_rng(0).uniform(-1, 1, (100, 3)) * [1, 1, 1e-8]
    flat[:8] = np.array(list(product((-1, 1), repeat=3))) * [1, 1, 1e-8]
    points = flat @ ortho_group.rvs(3, random_state=0) + 3
    model = so.Slab(solver=solver, method="saddle").fit(points)
    assert model.thickness_ == pytest.approx(2e-8, rel=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_trimmed_fill_value_changes_nothing(kernel):
    model = so.Sandwich(2, trim=0.05, kernel=kernel)
    mild, wild = (clone(model).fit(np.vstack([X, [0, 0, size, 0]])) for size in (1e3, 1e20))
    assert wild.thickness_ == pytest.approx(mild.thickness_, rel=0.05)
    assert wild.result_.status == "CONVERGED" and wild.predict([[0, 0, 1e20, 0]]) == -1


def test_lost_digits_never_make_a_fit_optimal():
    with pytest.warns(ConvergenceWarning, match="precision is lost"):
        model = so.Sandwich(2, kernel="rbf", gamma=1e-10).fit(X)
    assert model.result_.status == "INACCURATE" and model.lower_bound_ == 0


def test_constraints_on_data_that_fit_exactly():
    model = so.Sandwich(2, terms=[so.Constraint(lambda W: W[0] == 0)], tol=1e-3).fit(X[:3])
    assert np.abs(model.components_[:, 0]).max() < 1e-6


def test_the_corners_of_a_box():
    model = so.Slab().fit(np.array(list(product((0, 4), (0, 2), (0, 1)))))
    assert (model.thickness_, model.lower_bound_) == pytest.approx((1, 1))
    assert model.result_.status == "OPTIMAL" and len(model.support_) == 8


def test_a_back_end_that_turns_bad_stalls_at_the_best_point():
    model = so.Sandwich(2, solver=Liar(honest=2), n_init=1, schedule=())
    with pytest.warns(ConvergenceWarning, match="STALLED"):
        model.set_params(callback=(steps := []).append).fit(WINE)
    assert model.thickness_ < 12.03 and never_rises(steps)


@pytest.mark.parametrize(
    "limit",
    [{"max_iter": 2}, *({"solver": so.get_solver(s, max_iter=2)} for s in BACKENDS)],
    ids=str,
)
def test_limits_give_a_valid_model_and_restarting_is_never_worse(limit):
    with pytest.warns(ConvergenceWarning, match="MAX_ITER"):
        model = so.Sandwich(2, warm_start=True, **limit).fit(WINE)
    before = model.thickness_
    assert (model.predict(WINE) == 1).all()
    assert model.set_params(max_iter=500, solver="auto").fit(WINE).thickness_ <= before


def test_only_the_last_successful_fit_is_stored():
    model = so.Sandwich(1, n_init=1)
    for kernel, data in [("linear", pd.DataFrame(X, columns=list("abcd"))), ("rbf", X)] * 2:
        fresh = clone(model.set_params(kernel=kernel))
        assert vars(model.fit(data)).keys() == vars(fresh.fit(data)).keys()
    before = dict(vars(model.set_params(method="exact", nu=0.1)))
    with pytest.raises(ValueError, match="exact"):
        model.fit(X[:, :3])
    assert all(value is before[name] for name, value in vars(model).items())


@pytest.mark.parametrize(
    ("settings", "shape", "inside"),
    [
        ({"method": "exact"}, (200, 16), "thinnest_slab"),
        ({"certificate": "moments"}, (60, 9), "SCS.solve"),
        ({"certificate": "moments"}, (100, 10), "_keeping_ctrl_c"),
        ({"certificate": "sdp"}, (130, 60), "SCS.solve"),
        ({"contamination": 0.1}, (200, 16), "MarginModel._cross_fit"),
    ],
    ids=["exact", "moments", "set-up", "sdp", "contamination"],
)
def test_ctrl_c_stores_the_best_model_and_is_raised(settings, shape, inside):
    points = np.random.default_rng(0).normal(size=shape)
    model, plain = so.Slab(n_init=1, tol=1e-3, **settings), so.Slab(n_init=1, tol=1e-3).fit(points)
    # SCS holds the handler for a moment near the start of its set-up, so aim well past that.
    sightings = 6 if inside == "_keeping_ctrl_c" else 2
    with pytest.raises(KeyboardInterrupt), ctrl_c_inside(inside, sightings):
        model.fit(points)
    assert model.result_.status == "INTERRUPTED" and (model.predict(points) == 1).all()
    assert 0 < model.lower_bound_ < model.thickness_ <= plain.thickness_ * (1 + 1e-9)


@pytest.mark.parametrize(
    "settings", [{"method": "exact"}, {"certificate": "sdp"}, {"contamination": 0.1}], ids=str
)
def test_one_deadline_covers_the_whole_fit(settings, monkeypatch):
    """On a clock that stands still during the local search, and then jumps past the limit."""
    now, phases = [0.0], []
    local = so.Slab().fit(cloud(100, 8)).result_.iterations
    monkeypatch.setattr("sandwich_opt._modeling.deadline.perf_counter", lambda: now[0])

    def watch(step):
        phases.append(step.phase)
        now[0] = 1e6 * (len(phases) > local)

    with pytest.warns(ConvergenceWarning, match="TIME_LIMIT"):
        model = so.Slab(time_limit=1000, callback=watch, **settings).fit(cloud(100, 8))
    assert phases.count("exact") <= 1 and set(model.result_.solves) == {"direct"}


def test_with_no_time_large_factorisations_take_a_sample():
    X = cloud(900, 3)
    with pytest.warns(ConvergenceWarning, match="TIME_LIMIT"):
        model = so.Sandwich(2, kernel="rbf", time_limit=1e-9).fit(X)
    assert model.choices_["n_landmarks"] < len(X) / 2
    assert model.thickness_ == pytest.approx(2 * model.distance(X).max())


def test_a_late_threshold_makes_do_with_one_fold():
    calls = []
    model = so.Sandwich(1, kernel=lambda a, b: calls.append(a.shape) or a @ b.T, time_limit=1e-9)
    with pytest.warns(ConvergenceWarning, match="TIME_LIMIT"):
        model.set_params(contamination=0.1).fit(cloud(90))
    folds = calls.count((18, 4)) + calls.count((19, 4))  # two near copies share a fold
    assert np.isfinite(model.offset_) and folds == 2


def test_a_wide_slab_needs_no_square_array():
    wide = cloud(50, 20_000)
    tracemalloc.start()
    model, peak = so.Slab(method="exact").fit(wide), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.ptp(wide @ model.normal_) < 1e-10 and peak < 5 * wide.nbytes


def test_a_fit_that_raises_is_no_fit():
    model = so.Sandwich(7)
    with pytest.raises(ValueError, match="n_components"):
        model.fit(X)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_a_loaded_model_can_be_cloned_and_refitted(tmp_path):
    with config_context(enable_metadata_routing=True):
        model = so.Sandwich(1, n_init=2, random_state=np.random.RandomState(0))
        so.save(model.set_fit_request(sample_weight=True).fit(X), tmp_path / "m")
        loaded = clone(so.load(tmp_path / "m")), so.load(tmp_path / "m")
        again = clone(loaded[1].set_fit_request(sample_weight=True)).fit(X)
    assert again.thickness_ == loaded[0].fit(X).thickness_
    assert again.get_metadata_routing().fit.requests == {"sample_weight": True}


def test_a_failed_sdp_is_recorded_and_the_bound_still_holds():
    model = so.Sandwich(2, certificate="sdp", solver=so.get_solver("SCS", max_iter=60))
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=3).fit(WINE)
    assert any("SandwichSDP: SCS ended" in note for note in model.result_.notes)
    assert 7 < model.lower_bound_ < 7.6869


@pytest.mark.parametrize("solver", BACKENDS)
def test_copies_predict_the_same(solver):
    model = so.Sandwich(1, solver=so.get_solver(solver)).fit(X)
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(X)):
        assert copy.distance(X) == pytest.approx(model.distance(X))


def test_pipelines_grid_search_and_frames():
    frame = pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler(), so.Sandwich()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"sandwich__n_components": [1, 3]}, cv=2, n_jobs=2).fit(frame)
    assert list(search.transform(frame)) == ["sandwich0", "sandwich1", "sandwich2"]
    with pytest.raises(ValueError, match="same order"):
        so.Slab().fit(frame).predict(frame[list("dcba")])


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"certificate": "sdp"}, (700, 600)),
        ({"certificate": "moments", "n_components": 29}, (100, 30)),
        ({"kernel": "rbf", "n_landmarks": 10**5}, (10**5, 2)),
    ],
)
def test_hopeless_requests_are_refused(settings, shape):
    with pytest.raises(so.TooLargeError, match="size.*limits"):
        so.Sandwich(1).set_params(**settings).fit(cloud(*shape))


def expected_failures(model):
    """The test below checks each reason."""
    reason = "equal up to the search's tolerance and a direction's sign, not to 1e-7"
    if isinstance(model, so.Slab):
        reason = "15 points in 30-D lie in many slabs of thickness 0, and the fits pick other ones"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.parametrize(
    ("model", "size"),
    [(so.Slab(), 30), (so.Slab(), 3), (so.Sandwich(1), 30), (so.Sandwich(1, kernel="rbf"), 30)],
    ids=str,
)
def test_weights_equal_repeats_as_far_as_the_expected_failures_say(model, size):
    rng = np.random.RandomState(42)
    points, weights = rng.rand(15, size), rng.randint(0, 5, 15)
    weighted = clone(model).set_params(nu=0.1).fit(points, sample_weight=weights)
    repeated = clone(weighted).fit(points.repeat(weights, axis=0))
    if isinstance(model, so.Slab) and size == 30:
        assert max(weighted.thickness_, repeated.thickness_) < 1e-12
    else:
        assert weighted.distance(points) == pytest.approx(repeated.distance(points), abs=5e-3)


@parametrize_with_checks(
    [
        so.Sandwich(1, nu=0.1, n_init=2),
        so.Slab(nu=0.1, n_init=2),
        so.Sandwich(1, nu=0.1, kernel="rbf", n_init=1),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
